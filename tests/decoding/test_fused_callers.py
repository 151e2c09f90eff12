"""Which callers get a fused model, and that it serves those who do."""

import pytest
import torch
from architectures import tiny
from lm_eval.api.instance import Instance
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from disco_edit import Delta, InputError
from disco_edit.caching import fingerprint
from disco_edit.decoding import Pair, fusion, get_rule, products
from disco_edit.decoding.loading import load_model
from disco_edit.harness import EditedLM

pytestmark = pytest.mark.skipif(not products.available(), reason="fusing needs an x86 CPU")


@pytest.fixture
def saved(tmp_path, llama_tokenizer):
    def save(model):
        model.save_pretrained(tmp_path)
        llama_tokenizer.save_pretrained(tmp_path)
        return str(tmp_path)

    return save


class Steering:
    """A user's method that is no weight method, and yet needs the weights."""

    def __init__(self, hparams, setup):
        name = "model.layers.0.mlp.down_proj.weight"
        self._delta = Delta({name: [setup.engine.runner.model.get_parameter(name).detach()]})

    def _change(self):
        return self._delta

    def pairs(self, queries):
        return [Pair(q.prompt, q.prompt, get_rule("regular"), delta=self._change) for q in queries]


def test_an_adapter_in_the_models_folder_is_not_lost(saved, llama_tokenizer, tmp_path):
    base, text = tiny("llama", llama_tokenizer), torch.tensor([[5, 6, 7]])
    saved(base)
    config = LoraConfig(target_modules=["v_proj"], init_lora_weights=False, lora_alpha=64)
    adapted = get_peft_model(base, config)
    loaded, _ = load_model(saved(adapted), "cpu", editable=False)
    with torch.no_grad():
        torch.testing.assert_close(loaded(text).logits, adapted(text).logits, atol=1e-4, rtol=1e-4)
    (tmp_path / "config.json").unlink()
    with pytest.raises(InputError, match="holds an adapter, and no whole model"):
        load_model(str(tmp_path))


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_checkpoint_can_tell_that_a_fused_layer_has_changed(saved, llama_tokenizer, kind):
    def of(model):
        loaded, _ = load_model(saved(model), "cpu", editable=False)
        assert fusion.is_fused(loaded)
        return fingerprint(loaded)

    before = of(model := tiny(kind, llama_tokenizer))
    assert of(model) == before
    next(w for name, w in model.named_parameters() if "mlp" in name and w.ndim == 2).data *= 2
    assert of(model) != before


def test_a_users_own_method_gets_the_weights(cli, saved, llama_tokenizer, tmp_path):
    flags = "--model", saved(tiny("llama", llama_tokenizer)), "--data_file", "demo", "--ds_size", 1
    method = f"{__name__}:Steering"
    done = cli("run", *flags, "--editing_method", method, "--save_dir", tmp_path / "out")
    assert done.status == 0, done.err


@pytest.mark.parametrize("kind", ["gpt2", "mistral"])
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_the_harness_searches_a_fused_models_beams(saved, llama_tokenizer, kind, attention):
    folder = saved(tiny(kind, llama_tokenizer))
    plain, fast = (
        AutoModelForCausalLM.from_pretrained(folder, attn_implementation=attention)
        for _ in range(2)
    )
    fusion.fuse(fast, torch.float32)
    asked = [
        Instance("generate_until", {}, ("Who wrote Hamlet?", {"max_tokens": 12} | options), 0)
        for options in ({}, {"num_beams": 3})
    ]
    found, expected = (EditedLM(m, llama_tokenizer).generate_until(asked) for m in (fast, plain))
    assert found == expected


def test_doctor_checks_the_int8_that_a_cpu_runs(cli, monkeypatch):
    monkeypatch.setattr("disco_edit.decoding.loading.find_spec", lambda name: None)
    done = cli("doctor", "--dtype", "int8")
    assert (done.status, done.out.count(" ok ")) == (0, 5), done.out + done.err
    product = products.Int8.__call__
    monkeypatch.setattr(products.Int8, "__call__", lambda own, x: product(own, x).flip(-1))
    done = cli("doctor", "--dtype", "int8")
    assert done.status == 1
    assert "fused scoring" in next(line for line in done.out.splitlines() if "FAILED" in line)
