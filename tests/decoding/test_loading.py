"""Loading: what fits, quantised weights, PyTorch's own weight files, and `doctor`."""

import json
from pathlib import Path

import pytest
import torch
from simulated_devices import simulated
from transformers import AutoModelForCausalLM, LlamaConfig

from disco_edit import InputError
from disco_edit.decoding import products, streams
from disco_edit.decoding.loading import load_model

LOUVRE = "Which city is the Louvre in?"
CHECKS = 5 if products.available() else 3


@pytest.fixture
def folder(tmp_path, tiny_model):
    tiny_model(tmp_path)
    return tmp_path


def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_read(
    cli, tmp_path, llama_tokenizer
):
    LlamaConfig().save_pretrained(tmp_path)  # Llama-2-7b's sizes, and no weights
    llama_tokenizer.save_pretrained(tmp_path)
    with simulated(free=15 * 10**9):
        done = cli(
            "run", "--model", tmp_path, "--data_file", "demo", "--save_dir", tmp_path / "out"
        )
    assert done.status == 2
    assert "needs 27.0 GB for its weights in float32, but cuda:0 has room for 15.0 GB" in done.err
    assert "bfloat16 (13.5 GB), or --dtype int8 (7.0 GB), or --dtype nf4 (4.2 GB)" in done.err
    assert "--model_parallel" in done.err


def test_running_out_of_memory_while_loading_says_what_to_do(folder, monkeypatch):
    def fail(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", fail)
    with pytest.raises(InputError, match=r"Memory ran out .* Use --dtype bfloat16"):
        load_model(str(folder))


def test_bin_weights_load_but_run_no_code(folder):
    class Trap:
        def __reduce__(self):
            return Path.touch, (folder / "ran",)

    weights = {n: w.clone() for n, w in load_model(str(folder))[0].state_dict().items()}
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    torch.testing.assert_close(dict(load_model(str(folder), tuned=False)[0].state_dict()), weights)
    (folder / "pytorch_model.bin").unlink()
    torch.save(weights | {"trap": Trap()}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="holds more than tensors"):
        load_model(str(folder))
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("dtype", ["int8", "nf4"])
def test_a_quantised_model_takes_an_edit_in_context_but_none_in_its_weights(cli, dtype, tmp_path):
    (tmp_path / "e.csv").write_text(f"prompt,target_new\n{LOUVRE},Rome\n")
    flags = "--data_file", tmp_path / "e.csv", "--save_dir", tmp_path / "out", "--dtype", dtype
    refused = cli("run", "--hparams_dir", "hparams/FT/gpt2.yaml", *flags)
    assert f"FT changes weights, and so cannot run in {dtype}" in refused.err
    assert cli("run", "--model", "distilbert/distilgpt2", "--alpha", 0, *flags).status == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["config"]["dtype"], summary["metrics"]["reliability"]["acc"]) == (dtype, 100)


def test_doctor_passes_on_a_random_model_on_the_cpu_and_on_two_gpus(cli):
    done = cli("doctor")
    assert (done.status, done.out.count(" ok ")) == (0, CHECKS)
    assert "path: prefix trees" in done.out
    with simulated(capability=(7, 5)):
        done = cli("doctor", "--model_parallel", "--size", "Tiny")
    assert (done.status, done.out.count(" ok ")) == (0, 3)
    assert "in float16 on cuda:" in done.out


def test_doctor_checks_a_named_model(cli, folder):
    done = cli("doctor", "--model", folder, "--dtype", "float32")
    assert (done.status, done.out.count(" ok "), "(gpt2)" in done.out) == (0, CHECKS, True)


def test_doctor_fails_if_the_engine_is_wrong(cli, folder, monkeypatch):
    advance = streams._Slotted.advance
    monkeypatch.setattr(streams._Slotted, "advance", lambda own, tokens: advance(own, tokens * 0))
    done = cli("doctor", "--model", folder, "--dtype", "float32")
    assert done.status == 1
    verdicts = [line for line in done.out.splitlines() if "FAILED" in line or " ok " in line]
    assert [("FAILED" in line) for line in verdicts] == ["generation" in line for line in verdicts]


def test_the_version_is_printed(cli):
    assert cli("--version").out.startswith("disco-edit 0.")
