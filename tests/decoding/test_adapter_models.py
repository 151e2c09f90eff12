"""A processor in the `generate` of a model that it was not made for."""

from copy import deepcopy

import pytest
from architectures import tiny

from disco_edit.core.errors import InputError
from disco_edit.decoding import ContrastiveLogitsProcessor


@pytest.fixture
def generate(llama_tokenizer):
    own = tiny("gpt2", llama_tokenizer)
    own.name_or_path = "own"
    rule = ContrastiveLogitsProcessor(own, llama_tokenizer, "cad", ["Rome. It is"], ["It is"])
    inputs = llama_tokenizer("Rome. It is", return_tensors="pt")

    def run(model=None):
        return (model or deepcopy(own)).generate(**inputs, logits_processor=[rule], max_length=12)

    return run


def test_a_model_with_other_tokens_is_refused(generate, llama_tokenizer):
    with pytest.raises(InputError, match=r"made for 'own', which has 600 tokens, .* with 640"):
        generate(tiny("gpt2", llama_tokenizer, vocab_size=640))


def test_another_model_with_the_same_tokens_gets_one_warning(generate, llama_tokenizer, caplog):
    generate()
    assert "plain stream" not in caplog.text
    generate(tiny("llama", llama_tokenizer))
    assert caplog.text.count("plain stream runs 'own'") == 1
