"""Each of EasyEdit's methods from its own published file, on a tiny random model and offline."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import yaml
from architectures import tiny
from transformers import AutoModel, DistilBertConfig

from disco_edit.core.errors import InputError
from disco_edit.datasets import read_edits, read_pool
from disco_edit.decoding.loading import load_model
from disco_edit.easyedit.host import find_host
from disco_edit.editor import Editor
from disco_edit.methods.registry import configure

EDITS = read_edits("demo")[:3]
GPT2, LLAMA = "gpt2-xl", "llama-7b"
FILES = {
    **dict.fromkeys(("FT", "LoRA", "GRACE", "WISE", "KN", "DINM", "MELO", "MEND", "SERAC"), GPT2),
    **dict.fromkeys(("ROME", "R-ROME", "MEMIT", "MEMIT-FE", "EMMET", "CORE", "SimIE"), GPT2),
    **dict.fromkeys(("AlphaEdit", "SPHERE"), GPT2),
    **dict.fromkeys(("DPO", "DEFER", "PMET"), LLAMA),
    **dict.fromkeys(("EAMET", "ULTRAEDIT"), "qwen2.5-7b"),
}
FOLDERS = {"CORE": "MEMIT", "ULTRAEDIT": "UltraEdit"}  # CORE has no file of its own
SMALL = {"layers": [0], "v_loss_layer": 1, "mom2_n_samples": 100, "nullspace_threshold": 1}
SMALL |= {"v_num_grad_steps": 5, "num_steps": 5, "n_iter": 5, "mom2_update_weight": 1}
CHANGES = {
    "CORE": {"context": "all", "layer_range": 1, "reg_lambda": 0.04},
    "EAMET": {"mom2_update_weight": [1]},
    "DPO": {"lr": 5e-3},
    "DEFER": {"edit_lr": 1e-2, "n_iter": 20},
    "MEND": {"rank": 4, "edit_lr": 1e-2, "norm": False},
    "LoRA": {"lora_type": "lora"},
    "ULTRAEDIT": {"lr": 1e-3},
}


@pytest.fixture(scope="module")
def tokenizer(distilgpt2):
    """GPT-2's kind, with few tokens."""
    texts = [f"{edit.prompt} {edit.target}" for edit in (*EDITS, *read_pool())]
    return distilgpt2[1].train_new_from_iterator(texts, 600)


@pytest.fixture
def settings(pristine, tokenizer, monkeypatch):
    """Writes a method's file and its model, whose name says nothing of the architecture."""
    published = Path(pristine.__file__).parents[1] / "hparams"
    if not published.is_dir():
        pytest.skip("only EasyEdit's current source has these files; set EASYEDIT_PATH")
    corpus = {"train": [{"text": f"{edit.prompt} {edit.target}"} for edit in read_pool()]}
    for name in ("rome", "r_rome"):  # in place of Wikipedia
        module = sys.modules[f"easyeditor.models.{name}.layer_stats"]
        monkeypatch.setattr(module, "load_dataset", lambda *_: corpus)

    def write(method):
        kind = "gpt2" if FILES[method] == GPT2 else "llama"
        for part in (tiny(kind, tokenizer), tokenizer):
            part.save_pretrained("model")
        path = published / FOLDERS.get(method, method) / f"{FILES[method]}.yaml"
        text = re.sub(r"\b(h|layers)([.\[])\d+", r"\1\g<2>0", path.read_text())
        text = re.sub(r"\./hugging_cache/(gpt2(-xl)?)", "model", text)
        values = yaml.safe_load(text.replace("./hugging_cache/", ""))
        values |= {key: value for key, value in SMALL.items() if key in values}
        values |= {"alg_name": method, "model_name": "model", "device": "cpu"}
        values |= {"model_parallel": False} if "model_parallel" in values else {}
        values |= CHANGES.get(method, {})
        if "inner_params" in values:
            values["inner_params"] = list(dict.fromkeys(values["inner_params"]))
        if method in ("MELO", "SERAC"):
            classifier(tokenizer)
        if method == "MELO":
            values["model"]["target_modules"] = ["transformer.h.1.mlp.c_fc"]
            values["grace"] |= {"num_iter": 5, "num_block": 4}
        if method == "SimIE":
            write("ROME")
        if "archive" in values:
            values["archive"] = "archive.pt"
        (file := Path(method, "h.yaml")).parent.mkdir(exist_ok=True)
        file.write_text(yaml.safe_dump(values))
        if "archive" in values:
            untrained_archive(pristine, method, file, tiny(kind, tokenizer))
        return file

    return write


def classifier(tokenizer):
    sizes = {"dim": 8, "n_layers": 1, "n_heads": 1, "hidden_dim": 8}
    config = DistilBertConfig(vocab_size=len(tokenizer), **sizes)
    AutoModel.from_config(config).save_pretrained("distilbert-base-cased")
    tokens = dict.fromkeys(("pad_token", "sep_token"), tokenizer.eos_token)
    own = type(tokenizer).from_pretrained("model", **tokens)
    own.save_pretrained("distilbert-base-cased")


def untrained_archive(host, method, file, model):
    kind = host.MENDHyperParams if method == "MEND" else host.SERACHparams
    module = sys.modules[f"easyeditor.trainer.algs.{method}"]
    editor = getattr(module, method)(model, kind.from_hparams(str(file)), lambda: model)
    torch.save({"model": editor.state_dict()}, "archive.pt")


def run(cli, method, file, *flags):
    files = "--hparams_dir", file, "--data_file", "demo", "--save_dir", "out", "--overwrite"
    done = cli("run", "--editing_method", f"easyedit:{method}", *files, "--no-success", *flags)
    assert done.status == 0, done.err
    return json.loads(Path("out/results.json").read_text())


def bridged(method, file, **keys):
    config = replace(configure(f"easyedit:{method}", file, **keys), generating=False)
    return Editor(*load_model("model", "cpu"), chat=False, config=config).method


def logits(bridge, runner, edit):
    codec = bridge.setup.engine.codec
    return runner.forced(codec.prompt(edit.prompt), codec.answer(edit.target)).float()


def alone(bridge, edit):
    return logits(bridge, bridge.change((bridge.group(edit),), 0), edit)


def test_every_registered_method_is_tried_here_or_refused(settings):
    assert find_host().methods.keys() - FILES.keys() == {"IKE", "FT-Api", "DeepEdit-Api", "QLoRA"}


@pytest.mark.parametrize("method", FILES)
def test_a_single_edit_changes_the_model_and_leaves_no_trace(settings, method):
    bridge = bridged(method, settings(method))
    unedited = logits(bridge, bridge.runner, EDITS[0])
    if "P_loc" in bridge.hparams.easyedit:  # computing the projection draws random numbers
        alone(bridge, EDITS[2])
    first, _, again = (alone(bridge, edit) for edit in (*EDITS[:2], EDITS[0]))
    assert first.isfinite().all() and not torch.allclose(first, unedited, atol=1e-4)
    assert torch.equal(again, first)
    assert torch.equal(logits(bridge, bridge.runner, EDITS[0]), unedited)


@pytest.mark.parametrize("method", FILES)
def test_a_sequence_holds_more_than_its_last_edit(cli, settings, method):
    bridge = bridged(method, file := settings(method))
    last_alone = logits(bridge, bridge.change((bridge.group(EDITS[1]),), 0), EDITS[0])
    bridge.apply(EDITS[:1])
    assert not torch.allclose(logits(bridge, bridge.apply(EDITS[:2]), EDITS[0]), last_alone)
    cases = run(cli, method, file, "--ds_size", 3, "--sequential", "--protocol", "generate")
    assert [case["requested_rewrite"]["prompt"] for case in cases] == [e.prompt for e in EDITS]


@pytest.mark.parametrize("count", [100, 113])
def test_ultraedit_takes_its_published_batches_and_a_short_last_one(pristine, settings, count):
    """The reference is EasyEdit's own call, on a model whose name it knows."""
    file, edits = (
        settings("ULTRAEDIT"),
        [edit.stripped() for edit in (list(read_pool()) * 9)[:count]],
    )
    own, (model, tokenizer) = pristine.UltraEditHyperParams, load_model("model", "cpu")
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    requests = [{"prompt": edit.prompt, "target_new": edit.target} for edit in edits]
    published = replace(own.from_hparams(str(file)), model_name="llama")
    assert (published.batch_size, published.batch_size_once) == (100, 10)
    apply = find_host().methods["ULTRAEDIT"]
    apply(model, tokenizer, requests[:100], published)
    if requests[100:]:
        apply(
            model, tokenizer, requests[100:], replace(published, batch_size=13, batch_size_once=1)
        )
    edited = bridged("ULTRAEDIT", file).apply(edits).core
    assert all(map(torch.equal, edited.parameters(), model.parameters()))


def test_serac_remembers_every_edit_of_a_sequence(settings):
    edited = bridged("SERAC", settings("SERAC")).apply(EDITS).model
    assert edited.cache_labels == [edit.target for edit in EDITS]


@pytest.mark.parametrize(
    ("method", "keys", "message"),
    [
        ("MEND", {"archive": "none.pt"}, "key 'archive': there is no file none.pt"),
        ("DINM", {"layers": []}, "key 'layers' is empty"),
    ],
)
def test_a_file_that_lacks_what_its_method_needs_is_refused(settings, method, keys, message):
    with pytest.raises(InputError, match=message):
        bridged(method, settings(method), **keys)
