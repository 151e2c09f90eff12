"""Weight editors from the command line, on a real model."""

import json
import os
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from disco_edit.core.files import BUNDLED
from disco_edit.methods.registry import configure

# The second subject is the text's first token, where GPT-2 keeps its attention sink.
EDITS = "prompt,target_new,subject\nThe Louvre is in,Oslo,Louvre\nParis is made of,cheese,Paris\n"
SITES = """
model_name: distilbert/distilgpt2
layers: [2]
rewrite_module_tmp: transformer.h.{}.mlp.c_proj
layer_module_tmp: transformer.h.{}
max_new_tokens: 1
"""
SEARCH = "v_lr: 1\nv_weight_decay: 1e-3\n"
SETTINGS = {
    "FT": "objective_optimization: target_new\nlr: 2e-3\nnum_steps: 8",
    "ROME": f"{SEARCH}context_template_length_params: [[5, 2]]\nmom2_adjustment: false",
    "MEMIT": f"{SEARCH}mom2_dataset: corpus.txt\nmom2_update_weight: 10",
}


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (BUNDLED / "data/gate/examples/encyclopedia.txt").read_text("utf-8")
    Path("corpus.txt").write_text(text[:20_000], "utf-8")

    def run(method, *flags, edits=EDITS):
        Path("edits.csv").write_text(edits)
        Path("h.yaml").write_text(f"alg_name: {method}{SITES}{SETTINGS[method]}")
        files = "--hparams_dir", "h.yaml", "--data_file", "edits.csv", "--save_dir", "out"
        return cli("run", *files, *flags)

    return run


def rewrites():
    cases = json.loads(Path("out/results.json").read_text())
    return [[case[phase]["rewrite_acc"] for case in cases] for phase in ("pre", "post")]


@pytest.mark.parametrize(
    ("method", "flags"), [("FT", ["--protocol", "generate"]), ("ROME", ["--decoder", "disco"])]
)
def test_each_edit_takes_on_its_own(run, method, flags):
    assert run(method, *flags).status == 0
    before, after = rewrites()
    assert [entry["acc"] for entry in before] == [0, 0]
    assert [entry["ans"].lower() for entry in after] == ["oslo", "cheese"]
    assert ("target clamp" in after[0]["trace"][0]) == ("disco" in flags)


def test_edits_held_together_export_as_an_ordinary_model(run, cli, distilgpt2):
    assert run("MEMIT", "--sequential").status == 0
    assert cli("export", "out", "--save_dir", "edited").status == 0
    model, tokenizer = AutoModelForCausalLM.from_pretrained("edited"), distilgpt2[1]
    for prompt, entry in zip(["The Louvre is in", "Paris is made of"], rewrites()[1], strict=True):
        with torch.no_grad():
            best = model(**tokenizer(prompt, return_tensors="pt")).logits[0, -1].softmax(-1).max(0)
        assert tokenizer.decode(best.indices).strip() == entry["ans"] == entry["target"]
        assert float(best.values) == pytest.approx(entry["ans_prob"][0], abs=1e-3)


def test_a_subject_that_is_not_in_its_prompt_is_refused_at_once(run):
    done = run("ROME", edits=f"{EDITS}Snow is,black,Rain\n")
    assert done.status == 2
    assert "edits.csv" in done.err
    assert "'Rain'" in done.err
    assert "Loading" not in done.err


@pytest.mark.parametrize("method", SETTINGS)
def test_easyedits_files_for_the_papers_models_load_unchanged(method):
    if not (host := os.environ.get("EASYEDIT_PATH")):
        pytest.skip("EASYEDIT_PATH does not name a checkout")
    for name in ("gpt2-xl", "gpt-j-6B", "llama-7b"):
        assert configure(None, Path(host, "hparams", method, name)).hparams.alg_name == method
