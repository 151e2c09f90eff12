"""The host is the installed easyeditor package, or the checkout that EASYEDIT_PATH names."""

import inspect
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from standins import standing_in
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config

from disco_edit import DISCOHyperParams
from disco_edit.easyedit import register
from disco_edit.easyedit.host import find_host


@pytest.fixture(scope="session")
def easyeditor():
    with standing_in() as checkout:
        find_host()
        import easyeditor
    if checkout:
        assert Path(easyeditor.__file__).resolve().is_relative_to(Path(checkout).resolve())
    return easyeditor


@pytest.fixture
def pristine(easyeditor, tmp_path, monkeypatch):
    """The host before `register()`, in a scratch folder for its logs. It is put back after."""
    monkeypatch.chdir(tmp_path)
    found, log = find_host(), inspect.getmodule(easyeditor.BaseEditor).LOG
    with ExitStack() as stack:
        stack.enter_context(patch.dict(found.methods))
        stack.enter_context(patch.object(log, "handlers", []))
        for owner in (found.editor, found.batch_gate):
            for name, value in list(vars(owner).items()):
                if inspect.isfunction(value) or isinstance(value, staticmethod):
                    stack.callback(setattr, owner, name, value)
        yield easyeditor
        for handler in log.handlers:
            handler.close()


@pytest.fixture
def host(pristine):
    register()
    return pristine


@pytest.fixture
def source_host(host):
    if not hasattr(host.BaseEditor, "generate_edit"):
        pytest.skip("only EasyEdit's current source has this mode; set EASYEDIT_PATH")
    return host


@cache
def _tokenizer_for_the_host(name):
    return AutoTokenizer.from_pretrained(name)


@pytest.fixture
def editor_for(host):
    """Builds the host's editor around a loaded model, with a tokenizer of its own to pad with."""

    def build(loaded, **values):
        model, tokenizer = loaded
        tokenizer = _tokenizer_for_the_host(tokenizer.name_or_path)
        tokenizer.padding_side, tokenizer.pad_token = "left", tokenizer.eos_token
        hparams = DISCOHyperParams(model_name="loaded", device="cpu", **values)
        hparams.model_name = model, tokenizer
        return host.BaseEditor.from_hparams(hparams)

    return build


@pytest.fixture
def tiny_gpt2(pristine, distilgpt2):
    """A folder with a random GPT-2. Its name is relative, since the host reads all of a path."""
    torch.manual_seed(0)
    config = GPT2Config(n_layer=2, n_head=2, n_embd=16, initializer_range=0.2)
    AutoModelForCausalLM.from_config(config).save_pretrained("tiny-gpt2")
    distilgpt2[1].save_pretrained("tiny-gpt2")
    return "tiny-gpt2"
