"""Under `generate`, a weight method learns where its answer ends. Under `paper` it does not."""

import json
from dataclasses import replace

import pytest

from disco_edit import Editor
from disco_edit.datasets import Edit
from disco_edit.methods.registry import configure

EDIT = Edit("When was the Louvre built?", "2006", subject="Louvre")


def own_method(model, tokenizer, facts):
    raise NotImplementedError


def learnt(loaded, generating, name, file):
    config = replace(configure(name, file, model_name="gpt2"), generating=generating)
    kind = config.method_class
    method = kind.__new__(kind)  # without the prefixes and key statistics, which take long
    method.hparams = config.hparams
    method.setup = Editor(*loaded, config=replace(config, method_class=lambda *_: None)).setup
    [fact] = method.group(EDIT)
    return fact


@pytest.mark.parametrize("generating", [False, True])
@pytest.mark.parametrize("name", ["FT", "ROME", "MEMIT", "AlphaEdit"])
def test_each_method_is_given_the_ending_of_its_protocol(distilgpt2, name, generating):
    fact = learnt(distilgpt2, generating, name, f"hparams/{name}/gpt2.yaml")
    assert distilgpt2[1].decode(fact.prompts[0].tokens) == EDIT.prompt + "\nA:" * generating
    assert distilgpt2[1].decode(fact.target) == " 2006" + "\n" * generating


@pytest.mark.parametrize("generating", [False, True])
def test_so_is_a_users_own(distilgpt2, generating):
    fact = learnt(distilgpt2, generating, f"{__name__}:own_method", None)
    assert distilgpt2[1].decode(fact.prompt_ids) == fact.prompt == EDIT.prompt + "\nA:" * generating
    assert distilgpt2[1].decode(fact.target_ids) == f" {fact.target}" == " 2006" + "\n" * generating


def test_ft_l_is_not_taught_to_stop_before_it_answers(distilgpt2):
    fact = learnt(distilgpt2, True, "FT", "hparams/FT/gpt2_ft_l.yaml")
    assert distilgpt2[1].decode(fact.target) == " 2006"


def test_ft_writes_its_target_once(cli, tmp_path):
    (tmp_path / "e.csv").write_text(f"prompt,target\n{EDIT.prompt},{EDIT.target}")
    (tmp_path / "h.yaml").write_text(
        "alg_name: FT\nmodel_name: distilbert/distilgpt2\nlayers: [4]\nlr: 2e-3\nnum_steps: 10\n"
        "rewrite_module_tmp: transformer.h.{}.mlp.c_proj\nlayer_module_tmp: transformer.h.{}"
    )
    files = "--hparams_dir", tmp_path / "h.yaml", "--data_file", tmp_path / "e.csv"
    assert cli("run", *files, "--protocol", "generate", "--save_dir", tmp_path).status == 0
    [case] = json.loads((tmp_path / "results.json").read_text())
    assert (case["post"]["rewrite_acc"]["ans"], case["post"]["rewrite_acc"]["cut"]) == (
        "2006",
        False,
    )
