"""The work that the engine saves, and that saving it changes no result."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from test_architectures import LIMIT, pairs, tiny
from torch.overrides import TorchFunctionMode

from disco_edit.core.errors import InputError
from disco_edit.decoding import batch, get_rule, prefix_cache, scheduler
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.loading import load_model
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.streams import open_stream

SEQUENCES = st.lists(st.integers(5, 7), min_size=1, max_size=9).map(tuple)


@pytest.fixture(scope="module")
def model(llama_tokenizer):
    return tiny("llama", llama_tokenizer)


@pytest.fixture
def engine(model, llama_tokenizer):
    return Engine(model, llama_tokenizer)


@pytest.fixture
def passes(model):
    """The shape of each pass's input."""
    shapes = []
    with model.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: shapes.append(inputs[0].shape)
    ):
        yield shapes


@torch.no_grad()
def uncached(model, sequence):
    return model(torch.tensor([sequence])).logits[0]


def ids(outcomes):
    return [outcome.answer.ids for outcome in outcomes]


@settings(max_examples=40)
@given(st.lists(st.dictionaries(SEQUENCES, st.integers(1, 9), min_size=1), min_size=1, max_size=4))
def test_the_prefix_cache_gives_each_sequence_its_own_logits(model, llama_tokenizer, calls):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prefix_cache, "_PREFILL_TOKENS_ON_CPU", 6)
        patch.setattr(prefix_cache, "_CACHED_PASSES", 2)
        trees = prefix_cache.PrefixCache(Engine(model, llama_tokenizer).runner)
        for wanted in calls:
            tails = {sequence: min(tail, len(sequence)) for sequence, tail in wanted.items()}
            found = {done.sequence: done.logits for done in trees.prefill(tails)}
            expected = {row: uncached(model, row)[-tail:] for row, tail in tails.items()}
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@settings(max_examples=25)
@given(st.data())
def test_rows_that_join_leave_and_fork_keep_their_own_logits(model, llama_tokenizer, data):
    stream, rows = open_stream(prefix_cache.PrefixCache(Engine(model, llama_tokenizer).runner)), []
    for _ in range(4):
        stream.join(new := data.draw(st.lists(SEQUENCES, min_size=1, max_size=3)))
        rows += new
        kept = data.draw(st.lists(st.integers(0, len(rows) - 1), min_size=1, max_size=5))
        stream.keep(kept)
        stream.advance(torch.arange(len(kept)) + 10)
        rows = [(*rows[row], token) for token, row in enumerate(kept, 10)]
        expected = torch.stack([uncached(model, row)[-1] for row in rows])
        torch.testing.assert_close(torch.stack(stream.logits), expected, atol=1e-4, rtol=0)


def test_the_fallback_paths_give_the_same_answers(engine):
    def answers():
        return ids(engine.score(pairs(), ["Rome"] * 10)), ids(engine.generate(pairs(), LIMIT))

    shared = answers()
    engine.runner.supports_tree_attention = False
    assert answers() == shared
    engine.runner.supports_left_padding = False
    assert answers() == shared


def test_scoring_computes_no_padding_and_no_prefix_twice(engine, passes):
    engine.score(pairs(), ["Rome"] * 10)
    codec = engine.codec
    rows = [
        codec.prompt(p) + codec.answer("Rome")[:-1] for o in pairs() for p in (o.informed, o.plain)
    ]
    prefixes = {row[:end] for row in rows for end in range(1, len(row) + 1)}
    assert sum(shape.numel() for shape in passes) == len(prefixes)


def test_fixed_demonstrations_are_read_once(engine, passes):
    shown = [replace(pair, demonstrations=("Grass is green. " * 10,)) for pair in pairs()]
    engine.remember()
    engine.generate(shown[:1], 1)
    passes.clear()
    [again] = engine.generate(shown[2:3], 1)
    assert sum(shape.numel() for shape in passes) < len(
        engine.codec.prompt(shown[0].demonstrations[0])
    )
    fresh = Engine(engine.runner.model, engine.codec.tokenizer).generate(shown[2:3], 1)
    assert again.answer.probs == pytest.approx(fresh[0].answer.probs, abs=1e-5)


def test_a_batch_is_refilled_across_chunks(model, llama_tokenizer, passes):
    engine = Engine(model, llama_tokenizer, 4)
    params = GenerationParams(12, stop=(), end_tokens=tuple(range(0, len(llama_tokenizer), 4)))
    chunks = [[(replace(pair, rule=get_rule("regular")), params)] for pair in pairs()]
    answers = [outcome.answer for [outcome] in engine.generate_chunks(chunks)]
    steps = [shape[0] for shape in passes if shape[1] == 1]
    assert sum(steps) == sum(len(answer.ids) + len(answer.ending) - 1 for answer in answers)
    assert max(steps) > 1
    assert any(before < after for before, after in pairwise(steps))
    assert [a.ids for a in answers] == [ids(next(engine.generate_chunks([c])))[0] for c in chunks]


def test_an_accelerator_is_not_waited_for_at_each_token(engine, monkeypatch):
    class Waits(TorchFunctionMode):
        count = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.count += function.__name__ in ("tolist", "item", "__bool__", "__int__", "nonzero")
            return function(*args, **kwargs or {})

    monkeypatch.setattr(scheduler, "_SYNC_ON_CPU", scheduler._SYNC_ON_ACCELERATOR)
    with Waits() as waits:
        scheduled = engine.scheduler()
        for pair in pairs():
            scheduled.add(
                replace(pair, rule=get_rule("cad")), GenerationParams(24, None, (), (-1,))
            )
        for _ in range(23):
            scheduled.step()
    assert 0 < waits.count <= 12


def test_the_batch_shrinks_when_memory_runs_out(engine, model, caplog, monkeypatch):
    def at_most(tokens):
        def check(_, inputs):
            if inputs[0].numel() > tokens:
                raise torch.OutOfMemoryError("out of memory")

        return model.get_input_embeddings().register_forward_pre_hook(check)

    monkeypatch.setattr(batch, "_TOKENS_PER_ROW", 16)
    for ask in (lambda e: e.generate(pairs(), LIMIT), lambda e: e.score(pairs(), ["Rome"] * 10)):
        caplog.clear()
        with at_most(70):
            found = ids(ask(Engine(model, engine.codec.tokenizer)))
        assert found == ids(ask(engine))
        assert "Memory ran out" in caplog.text
    with at_most(0), pytest.raises(InputError, match="too little memory"):
        engine.score(pairs(), ["Rome"] * 10)


def test_a_small_batch_keeps_few_prefixes(model, llama_tokenizer):
    engine = Engine(model, llama_tokenizer, 1)
    engine.remember()
    many = [replace(pair, demonstrations=(f"{n} " * 20,)) for n in range(4) for pair in pairs()]
    engine.score(many, ["Rome"] * len(many))
    assert engine._shared_cache.states[0, 0].shape[1] < 3 * batch._TOKENS_PER_ROW


def test_the_batch_follows_free_memory(model, llama_tokenizer, monkeypatch, passes):
    widest = []
    for free in (2**40, 2**17):
        monkeypatch.setattr(psutil, "virtual_memory", lambda n=free: SimpleNamespace(available=n))
        passes.clear()
        Engine(model, llama_tokenizer).generate(pairs(), LIMIT)
        widest.append(max(shape[0] for shape in passes))
    assert widest[0] == 20 > widest[1]


def test_a_tuned_model_has_the_logits_and_gradients_of_transformers_own(distilgpt2):
    own, _ = load_model("distilbert/distilgpt2", "cpu", tuned=False)
    found, text = [], torch.tensor([distilgpt2[1].encode("The Louvre is in Paris")])
    for model in (distilgpt2[0], own):
        output = model(text, labels=text)
        parts = model.transformer.h[2].mlp.c_proj.parameters()
        found.append([output.logits, *torch.autograd.grad(output.loss, list(parts))])
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(distilgpt2[0].state_dict(), own.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("parallel", [False, True])
def test_a_model_in_bfloat16_has_logits_in_float32(distilgpt2, parallel):
    model, tokenizer = load_model(
        "distilbert/distilgpt2", dtype="bfloat16", model_parallel=parallel
    )
    text = tokenizer.encode("The Louvre is in")
    with torch.no_grad():
        found = model(torch.tensor([text], device=model.device)).logits[0, -1].cpu()
    assert (model.dtype, found.dtype) == (torch.bfloat16, torch.float32)
    expected = uncached(distilgpt2[0], text)[-1].softmax(-1)
    torch.testing.assert_close(found.softmax(-1), expected, atol=0.02, rtol=0)
