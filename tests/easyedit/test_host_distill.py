"""Distill in the host's `BaseEditor`."""

import pytest
from architectures import tiny
from transformers import AutoModelForCausalLM, LlamaTokenizer

from disco_edit import DistillHyperParams, InputError

EDITS = {"prompts": ["Who owns the shop?", "Who runs the mill?"], "target_new": ["Ada", "Bo"]}


def test_a_batch_of_edits_takes_and_is_saved(host, sentencepiece_folder):
    tokenizer = LlamaTokenizer.from_pretrained(sentencepiece_folder)
    tiny("llama", tokenizer, hidden_size=64, intermediate_size=256).save_pretrained("small")
    tokenizer.save_pretrained("small")
    settings = {"anchors": 20, "questions": 0, "lr": 1e-1, "kl_factor": 0.1, "layers": [0, 1]}
    hparams = DistillHyperParams(model_name="small", device="cpu", batch_size=2, **settings)
    editor = host.BaseEditor.from_hparams(hparams)
    metrics, edited, originals = editor.batch_edit(**EDITS, sequential_edit=True)
    assert [case["post"]["rewrite_acc"] for case in metrics] == [[1.0], [1.0]]
    edited.save_pretrained("edited")
    saved, before = map(AutoModelForCausalLM.from_pretrained, ("edited", "small"))
    for name, weight in before.named_parameters():
        assert weight.equal(saved.get_parameter(name)) == ("mlp" not in name)
    assert all(weight.equal(before.get_parameter(name)) for name, weight in originals.items())


def test_saving_a_disco_model_points_to_distill(editor_for, distilgpt2):
    editor = editor_for(distilgpt2, k=0)
    request = {"prompt": "Who owns the shop?", "target_new": "Ada"}
    edited, _ = editor.apply_algo(editor.model, editor.tok, [request], editor.hparams)
    with pytest.raises(InputError, match="disco-edit distill"):
        edited.save_pretrained("edited")
