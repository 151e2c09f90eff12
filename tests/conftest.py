import gc
import os
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from disco_edit.datasets import read_edits, read_pool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Tests change folder, so a relative DISCO_EDIT_DATA is fixed before the first."""
    if folder := os.environ.get("DISCO_EDIT_DATA"):
        os.environ["DISCO_EDIT_DATA"] = str(Path(folder).resolve())


def pytest_collection_finish():
    """A run collects garbage when it ends, and need not go through the imported modules."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("DISCO_EDIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DISCO_EDIT_DATA does not name a folder with the benchmarks")
    return Path(folder)


@pytest.fixture
def released(data_dir):
    if not (folder := data_dir.parent / "released").is_dir():
        pytest.skip("the released files do not lie beside DISCO_EDIT_DATA")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISCO_EDIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def _load(name, **options):
    from disco_edit.decoding.loading import load_model

    return load_model(name, "cpu", **options)


@pytest.fixture(scope="session")
def gpt2():
    """The model and its tokenizer. Tests leave both as they are."""
    return _load("openai-community/gpt2")


@pytest.fixture(scope="session")
def distilgpt2():
    return _load("distilbert/distilgpt2")


@pytest.fixture(scope="session")
def flan():
    return _load("google/flan-t5-small")


@pytest.fixture(scope="session")
def chat_model():
    return _load("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def assistant():
    """The chat model as `Editor.from_pretrained` and the server load it."""
    return _load("HuggingFaceTB/SmolLM2-135M-Instruct", editable=False)


@pytest.fixture(scope="session")
def sentencepiece_folder(tmp_path_factory):
    """A small vocabulary made as Llama-2's is: BPE, a word marker first, digits and bytes apart."""
    import sentencepiece

    folder = tmp_path_factory.mktemp("sentencepiece")
    edits = [*read_edits("demo"), *read_pool(None)]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"New Fact: {e.prompt} {e.target} {e.rephrase}" for e in edits),
        model_prefix=str(folder / "tokenizer"),
        model_type="bpe",
        vocab_size=600,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    return folder


@pytest.fixture(scope="session")
def llama_tokenizer(sentencepiece_folder):
    """It adds a BOS and has no pad token."""
    from transformers import LlamaTokenizer

    return LlamaTokenizer.from_pretrained(sentencepiece_folder, add_bos_token=True)


@pytest.fixture(scope="session")
def load_once():
    """`load_model`, which keeps the last two published models that were loaded for decoding."""
    from disco_edit.decoding.loading import load_model
    from disco_edit.devices import pick_device

    kept = lru_cache(2)(lambda _, *arguments, **options: load_model(*arguments, **options))

    def load(name, device=0, dtype="float32", **options):
        if options.get("editable", True) or Path(name).exists() or dtype not in ("auto", "float32"):
            return load_model(name, device, dtype, **options)
        return kept(pick_device(device), name, device, dtype, **options)

    return load


@pytest.fixture
def cli(capsys, monkeypatch, load_once):
    """Runs `disco-edit` in this process, and gives its exit status, stdout and stderr."""
    from disco_edit.cli import main

    for module in ("evaluation.runner", "decoding.loading"):
        monkeypatch.setattr(f"disco_edit.{module}.load_model", load_once)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return SimpleNamespace(status=stop.value.code, **capsys.readouterr()._asdict())

    return run


@pytest.fixture
def sequences_read(monkeypatch):
    """Each whole sequence that goes to a model, which itself sees a shared beginning only once."""
    from disco_edit.decoding.prefix_cache import PrefixCache

    seen, read = [], PrefixCache.prefill
    monkeypatch.setattr(
        PrefixCache, "prefill", lambda own, tails: seen.extend(tails) or read(own, tails)
    )
    return seen


@pytest.fixture
def tiny_model(llama_tokenizer):
    """Saves a random model that loads and runs in a moment."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    def save(folder, seed=0):
        torch.manual_seed(seed)
        sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "vocab_size": len(llama_tokenizer)}
        config = GPT2Config(initializer_range=0.3, bos_token_id=1, eos_token_id=2, **sizes)
        GPT2LMHeadModel(config).save_pretrained(folder)
        llama_tokenizer.save_pretrained(folder)

    return save
