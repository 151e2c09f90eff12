"""Fused layers, 8-bit weights, drafted tokens and chunked prefill, against the plain model."""

import random
from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from architectures import tiny

from disco_edit.decoding import Pair, fusion, prefix_cache, products, scheduler
from disco_edit.decoding.drafting import lookup
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.loading import load_model, precision_of
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.rules import get_rule
from disco_edit.decoding.sampling import Sampling
from disco_edit.decoding.text import Chat

needs_x86 = pytest.mark.skipif(not products.available(), reason="fusing needs an x86 CPU")

ENDLESS = GenerationParams(24, stop=(), end_tokens=(-1,))
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fused(model):
    fusion.fuse(own := deepcopy(model), torch.float32)
    return own


def passes_of(model):
    shapes = []
    model.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: shapes.append(inputs[0].shape)
    )
    return shapes


@needs_x86
@pytest.mark.parametrize("kind", ["gpt2", "llama", "mistral", "qwen2", "qwen3"])
def test_a_fused_model_has_the_logits_and_the_tokens_of_transformers_own(kind, llama_tokenizer):
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "hidden_size": 32}
    model = tiny(kind, llama_tokenizer, **heads)
    for weight in (one for one in model.parameters() if one.ndim == 1):  # biases and norms
        weight.data += 0.2 * torch.randn_like(weight)
    assert fusion.supports(model.config)
    fast, text = fused(model), torch.randint(3, 600, (2, 20))
    with torch.no_grad():
        torch.testing.assert_close(fast(text).logits, model(text).logits, atol=1e-4, rtol=1e-4)
    every = tuple(range(3, 600, 5))  # many a token has stood before, so most drafts are wrong
    pairs = [Pair(every[n:], every[n + 90 :], get_rule("cad")) for n in range(3)]
    for params in (ENDLESS, replace(ENDLESS, sampling=Sampling(top_k=3))):
        for some in ([Pair.alone(every)], pairs[:1], pairs):
            found, expected = (
                [one.answer.ids for one in Engine(m, llama_tokenizer).generate_with(some, params)]
                for m in (fast, model)
            )
            assert found == expected


@needs_x86
def test_a_copied_text_takes_fewer_passes_and_has_the_same_tokens(distilgpt2):
    model, tokenizer = distilgpt2
    fact = "The harbour ferry leaves pier nine at half past seven on weekdays."
    informed, plain = f"{fact}\n{fact}\nThe harbour", "The harbour"
    shapes = passes_of(fast := fused(model))
    for pair in (Pair.alone(informed), Pair(informed, plain, get_rule("cad", alpha=0.5))):
        shapes.clear()
        [found], [expected] = (
            Engine(one, tokenizer).generate_with([pair], ENDLESS) for one in (fast, model)
        )
        assert found.answer.ids == expected.answer.ids
        assert found.answer.probs == pytest.approx(expected.answer.probs, abs=1e-3)
        assert len(shapes) <= 12


@needs_x86
def test_a_draft_stays_inside_the_window(llama_tokenizer):
    model = tiny("gpt2", llama_tokenizer, n_positions=624)
    pair = Pair.alone(tuple(range(600)))  # every token has a draft
    found, expected = (
        Engine(one, llama_tokenizer).generate_with([pair], ENDLESS)[0].answer.ids
        for one in (fused(model), model)
    )
    assert found == expected


def test_a_draft_follows_the_latest_of_the_longest_matches():
    chance = random.Random(0)
    for _ in range(300):
        text = chance.choices(range(4), k=chance.randint(1, 30))
        matches = [
            (size, end)
            for size in range(1, 5)
            for end in range(size, len(text))
            if text[end - size : end] == text[-size:]
        ]
        draft = lookup(text, 1)
        assert bool(draft) == bool(matches)
        assert not draft or text[max(matches)[1] :][: len(draft)] == draft


@needs_x86
@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("width", [64, 24])
def test_a_product_in_8_bits_is_within_its_rounding(rows, width):
    torch.manual_seed(0)
    weight = torch.randn(10, width) * torch.logspace(-3, 1, 10)[:, None]
    weight[0] = 0
    states, bias = torch.randn(1, rows, width), torch.randn(10)
    error = products.Int8(weight, bias)(states) - (states @ weight.T + bias)
    assert (error.abs() <= 0.05 * weight.norm(dim=1) + 1e-6).all()


@needs_x86
def test_in_8_bits_neither_an_outlier_nor_another_token_drowns_a_state():
    torch.manual_seed(0)
    weight, states = torch.randn(32, 256), torch.randn(3, 256)
    weight[:, 7], states[:, 7], states[0] = 0, 100, 1e4 * states[0]
    product, exact = products.Int8(weight, None), states @ weight.T
    assert ((product(states) - exact).norm(dim=1) < 0.1 * exact.norm(dim=1)).all()
    torch.testing.assert_close(product(states)[1:2], product(states[1:2]), atol=0.3, rtol=0)


@needs_x86
def test_a_real_model_in_int8_stays_close_and_needs_no_extra(chat_model, monkeypatch):
    monkeypatch.setattr("disco_edit.decoding.loading.find_spec", lambda name: None)
    small, tokenizer = load_model(CHAT_MODEL, "cpu", "int8")
    assert precision_of(small) == "int8"
    pair = Pair.alone(Chat("What is the capital of France?"))
    [(_, found)], [(_, expected)] = (
        engine.compare([pair], [engine.codec.text("The capital of France is Paris, on the Seine.")])
        for engine in (Engine(small, tokenizer), Engine(*chat_model))
    )
    divergence = (expected.informed.exp() * (expected.informed - found.informed)).sum(-1)
    assert 0 < divergence.mean() < 0.03
    assert "Paris" in Engine(small, tokenizer).generate([pair], 10)[0].answer.text


def test_the_first_of_a_crowd_answers_before_the_last_is_read(llama_tokenizer):
    engine, chance = Engine(tiny("llama", llama_tokenizer), llama_tokenizer, 10), random.Random(0)
    pairs = [Pair.alone(tuple(chance.choices(range(3, 600), k=50))) for _ in range(10)]
    running = engine.scheduler(chunked_prefill=True)
    requests = [running.add(pair, ENDLESS) for pair in pairs]
    for _ in range(5):
        running.step()
    assert [len(request.ids) for request in requests] == [5, 5, 4, 4, 3, 3, 2, 2, 1, 1]
    while running.busy:
        running.step()
    expected = engine.generate_with(pairs, ENDLESS)
    assert [one.ids for one in requests] == [one.answer.ids for one in expected]


def test_a_long_prompt_is_read_in_chunks_while_short_ones_pass_it(llama_tokenizer, monkeypatch):
    monkeypatch.setattr(prefix_cache, "_CACHED_PASSES", 1)  # so that the short ones evict
    model, chance = tiny("llama", llama_tokenizer), random.Random(0)
    long, dropped, *short = (
        Pair.alone(tuple(chance.choices(range(3, 600), k=size))) for size in [1500, 900, *[200] * 8]
    )
    engine, params = Engine(model, llama_tokenizer), GenerationParams(1, stop=(), end_tokens=(-1,))
    expected = engine.generate_with([long, *short], params)
    shapes, running = passes_of(model), engine.scheduler(chunked_prefill=True)
    requests = [running.add(long, params)]
    running.abort(running.add(dropped, params))
    for pair in short:
        requests.append(running.add(pair, params))
        running.step()
        running.step()
        assert requests[-1].finished
    assert not requests[0].finished
    while running.busy:
        running.step()
    for request, outcome in zip(requests, expected, strict=True):
        assert request.result().answer.probs == pytest.approx(outcome.answer.probs, abs=1e-4)
    assert max(shape.numel() for shape in shapes) <= scheduler._LONG
    assert sum(shape.numel() for shape in shapes) <= 1500 + 8 * 200
