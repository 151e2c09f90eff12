"""The generation options of a harness task, on a tiny model, beside the harness's HFLM."""

from copy import deepcopy

import pytest
import torch
from architectures import tiny
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from disco_edit import Delta, Editor
from disco_edit.core.errors import InputError
from disco_edit.harness import EditedLM

PROMPTS = "The Louvre is", "Q: Who wrote Hamlet?\nA:"


@pytest.fixture(scope="module")
def tokenizer(distilgpt2):
    return distilgpt2[1].train_new_from_iterator(PROMPTS, 300)


@pytest.fixture
def edited(tokenizer):
    model = tiny("gpt2", tokenizer)
    return model, tokenizer, Delta({"transformer.h.0.mlp.c_proj.bias": [torch.randn(16)]})


def texts(model, prompts=PROMPTS, **options):
    return model.generate_until([Instance("generate_until", {}, (p, options), 0) for p in prompts])


def in_hflm(edited, **options):
    model, tokenizer, delta = edited
    with delta.applied(model):
        return texts(HFLM(model, tokenizer=deepcopy(tokenizer)), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 3},
        {"max_completion_tokens": 3},
        {"max_length": 12},
        {"max_tokens": 12, "num_beams": 3},
        {"max_tokens": 12, "num_beams": 3, "until": ["a", "e"]},
        {"max_tokens": 12, "repetition_penalty": 3.0},
        {"max_tokens": 12, "no_repeat_ngram_size": 1},
    ],
    ids=str,
)
def test_an_option_acts_as_in_hflm(edited, options):
    ours = EditedLM(*edited)
    assert texts(ours, **options) == in_hflm(edited, **options) != texts(ours, max_gen_toks=12)
    assert texts(ours, **options) != texts(EditedLM(*edited[:2]), **options)


def test_the_models_own_config_gives_the_defaults_and_dropout_stays_off(edited):
    ours = EditedLM(*edited)
    plain = texts(ours, max_tokens=12)
    edited[0].generation_config.repetition_penalty = 3.0
    edited[0].train()
    found = texts(ours, max_tokens=12)
    assert edited[0].training
    assert found == in_hflm(edited, max_tokens=12) != plain
    assert texts(ours, max_tokens=12, repetition_penalty=1.0) == plain


@pytest.mark.parametrize("others", [{}, {"repetition_penalty": 1.2}], ids=["engine", "generate"])
def test_repeats_are_different_samples_that_the_harness_seed_decides(edited, others):
    def samples(seed, **options):
        torch.manual_seed(seed)
        options = {"do_sample": True, "temperature": 1.0, "max_tokens": 6} | others | options
        return texts(EditedLM(*edited), PROMPTS[:1] * 4, **options)

    with torch.random.fork_rng():
        assert len(set(samples(0))) == 4
        assert samples(0) == samples(0) != samples(1)
        assert set(samples(0, top_k=1)) == set(samples(0, do_sample=False, temperature=0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_beam": 2}, "Did you mean 'num_beams'"),
        ({"num_return_sequences": 2}, "Use `repeats`"),
        ({"repetition_penalty": -1.0}, "`generate` refuses .*repetition_penalty"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(edited, options, message):
    with pytest.raises(InputError, match=message):
        texts(EditedLM(*edited), **options)


def test_repeating_a_memorys_fact_is_not_penalised(distilgpt2):
    editor, prompts = Editor(*distilgpt2), ["The Louvre is in the city of"]
    editor.add(prompts[0], "Oslo", "Louvre")
    for options in ({"repetition_penalty": 3.0}, {"no_repeat_ngram_size": 2}):
        [text] = texts(EditedLM(editor), prompts, max_tokens=12, **options)
        assert text.startswith(" Oslo") and "The Louvre is" not in text
