"""`register()` adds DISCO, and changes nothing else."""

import runpy
import sys

import pytest
import torch
from asking import EDITS, EXAMPLE_FILE, arguments, weights
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, LlamaConfig, modeling_utils

from disco_edit import DISCOHyperParams, IKEHyperParams, InputError
from disco_edit.datasets import read_pool
from disco_edit.easyedit import any_device, register
from disco_edit.easyedit.host import find_host
from disco_edit.easyedit.model import EditedModel

EXAMPLE = runpy.run_path(EXAMPLE_FILE)


def test_only_the_first_call_changes_the_host(pristine):
    found = find_host()
    methods = dict(found.methods)
    batchable = {name: found.batch_gate.is_batchable_method(name) for name in methods}
    register()
    once = dict(vars(found.editor)), dict(vars(found.batch_gate))
    register()
    assert (vars(found.editor), vars(found.batch_gate)) == once
    assert found.methods == methods | {name: found.methods[name] for name in ("DISCO", "Distill")}
    assert {name: found.batch_gate.is_batchable_method(name) for name in methods} == batchable


def test_the_names_lent_for_the_import_are_taken_back(easyeditor):
    assert not hasattr(modeling_utils, "find_pruneable_heads_and_indices")


@pytest.mark.parametrize("method", ["IKE", "FT", "ROME"])
def test_the_hosts_own_methods_do_what_they_did(pristine, tiny_gpt2, tmp_path, method):
    """A random model scores 0 whatever happens, so its inputs and weights are compared too."""
    train_ds = [EXAMPLE["training_record"](edit) for edit in read_pool()[:6]]
    hparams = EXAMPLE["host_hparams"](method, tiny_gpt2, str(tmp_path))
    hparams.num_steps = hparams.v_num_grad_steps = hparams.k = 2
    hparams.context_template_length_params = [[3, 5]]
    if method == "IKE":
        encoder = SentenceTransformer(hparams.sentence_model_name)
        pristine.encode_ike_facts(encoder, train_ds, hparams)

    def run():
        inputs = []
        torch.manual_seed(0)
        with any_device():
            editor = pristine.BaseEditor.from_hparams(hparams)
            original = weights(editor.model)
            editor.model.get_input_embeddings().register_forward_pre_hook(
                lambda _, given: inputs.append(given[0].tolist())
            )
            metrics, model, _ = editor.edit(
                **EXAMPLE["edit_arguments"](EDITS[:2]), train_ds=train_ds, sequential_edit=True
            )
        assert inputs and (weights(model) == original) == (method == "IKE")
        return [(case["pre"], case["post"]) for case in metrics], inputs, weights(model)

    if method == "ROME":
        run()  # it samples its templates once in a process
    before = run()
    register()
    assert run() == before


def test_an_edit_leaves_the_base_model_as_it_was(host, tiny_gpt2):
    editor = host.BaseEditor.from_hparams(DISCOHyperParams(model_name=tiny_gpt2))
    base, ids = editor.model, editor.tok(EDITS[0].prompt, return_tensors="pt").input_ids
    before, logits = weights(base), base(ids).logits
    _, edited, to_restore = editor.edit(**arguments(EDITS[:2]))
    edited.generate(ids, max_new_tokens=2)
    assert editor.model is base is edited.base and to_restore == {}
    assert weights(base) == before
    assert torch.equal(base(ids).logits, logits)
    assert not torch.equal(edited(ids).logits, logits)


def test_the_table_entry_works_when_it_is_called_directly(host, distilgpt2):
    request = {"prompt": EDITS[0].prompt, "target_new": "Oslo"}
    hparams = DISCOHyperParams(model_name="loaded", device="cpu")
    edited, _ = find_host().methods["DISCO"](*distilgpt2, [request], hparams, copy=False)
    ids = distilgpt2[1](request["prompt"], return_tensors="pt").input_ids
    assert distilgpt2[1].decode(edited.generate(ids, max_new_tokens=1)[0, -1]) == " Oslo"


def test_a_model_that_the_host_has_no_loader_for_is_loaded(host, distilgpt2):
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(distilgpt2[1]), num_hidden_layers=1, **sizes)
    for part in (AutoModelForCausalLM.from_config(config), distilgpt2[1]):
        part.save_pretrained("unheard-of")
    editor = host.BaseEditor.from_hparams(DISCOHyperParams(model_name="unheard-of"))
    metrics, edited, _ = editor.edit(**arguments(EDITS[:1]))
    assert isinstance(edited, EditedModel) and edited.config.model_type == "llama"
    assert editor.hparams.model_name == "unheard-of" and len(metrics[0]["post"]["rewrite_acc"]) == 1


def test_an_encoder_decoder_model_is_refused(editor_for, flan):
    with pytest.raises(InputError, match=r"encoder-decoder.*disco-edit run"):
        editor_for(flan)


@pytest.mark.parametrize(
    ("hparams", "message"),
    [
        (IKEHyperParams(alg_name="DISCO", model_name="gpt2"), "needs disco_edit.DISCOHyperParams"),
        (DISCOHyperParams(model_name="gpt2", decoder="disko"), "Did you mean 'disco'"),
        (DISCOHyperParams(model_name="gpt2", device="abacus"), "Unknown device"),
    ],
)
def test_wrong_hyperparameters_are_refused(host, hparams, message):
    with pytest.raises(InputError, match=message):
        host.BaseEditor.from_hparams(hparams)


def test_another_method_of_the_same_name_is_not_replaced(pristine):
    methods = find_host().methods
    methods["DISCO"] = methods["IKE"]
    with pytest.raises(InputError, match="already has a method DISCO"):
        register()
    assert methods["DISCO"] is methods["IKE"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "is not installed"),
        ("import a_library_that_is_absent", "does not import.*a_library_that_is_absent"),
        ("", "is not a supported version.*BaseEditor"),
    ],
)
def test_a_missing_or_unknown_host_says_what_to_install(monkeypatch, tmp_path, source, message):
    monkeypatch.setitem(sys.modules, "easyeditor", None)
    if source is not None:
        del sys.modules["easyeditor"]
        (tmp_path / "easyeditor.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=f"{message}.*pip install"):
        register()
    sys.modules["easyeditor"] = None  # for monkeypatch to undo
