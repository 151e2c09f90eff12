"""The engine on real models."""

import random
from collections import Counter
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import disco_scores, next_probabilities

from disco_edit.core.errors import InputError
from disco_edit.datasets import read_edits
from disco_edit.decoding import Pair, get_rule
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.sampling import Sampling
from disco_edit.decoding.text import Chat
from disco_edit.devices import Capacity

DISCO = get_rule("disco")
PAIRS = [
    Pair(
        f"New Fact: {edit.prompt} {edit.target}\nQ: {question}\nA:",
        f"Q: {question}\nA:",
        DISCO,
        edit.target,
        demonstrations=("New Fact: Grass is blue\nQ: Grass is\nA: blue\n",) * (number % 3),
    )
    for number, edit in enumerate(read_edits("demo")[::4])
    for question in (edit.prompt, edit.portability["one_hop"][0].prompt)
]
ASKING = {
    "score": lambda engine, pairs: engine.score(pairs, [f"{p.target} or so" for p in pairs]),
    "greedy": lambda engine, pairs: engine.generate(pairs, 6),
    "sampled": lambda engine, pairs: engine.generate(pairs, 6, sampling=Sampling(top_k=20)),
}


@pytest.mark.parametrize("ask", ASKING.values(), ids=ASKING)
def test_batch_size_and_order_change_nothing(distilgpt2, ask):
    pairs = PAIRS[:3] + PAIRS[4:6]  # with no, one and two demonstrations
    alone = {pair: ask(Engine(*distilgpt2), [pair])[0].answer for pair in pairs}
    for size in (3, 32):
        shuffled = random.Random(size).sample(pairs, len(pairs))
        for pair, outcome in zip(shuffled, ask(Engine(*distilgpt2, size), shuffled), strict=True):
            assert outcome.answer.ids == alone[pair].ids
            assert outcome.answer.probs == pytest.approx(alone[pair].probs, abs=1e-3)


@pytest.mark.parametrize("name", ["gpt2", "chat_model"])
def test_without_alpha_disco_is_greedy_generate(name, request):
    model, tokenizer = request.getfixturevalue(name)
    pairs = [replace(pair, rule=get_rule("disco", alpha=0)) for pair in (PAIRS[0], *PAIRS[3:5])]
    outcomes = Engine(model, tokenizer).generate(pairs, 8, stop_at_newline=False)
    for pair, outcome in zip(pairs, outcomes, strict=True):
        inputs = tokenizer("".join(pair.demonstrations) + pair.informed, return_tensors="pt")
        ids = model.generate(**inputs, max_new_tokens=8, do_sample=False)[0].tolist()
        written = ids[inputs["input_ids"].shape[1] :]
        assert outcome.answer.ids == [i for i in written if i != tokenizer.eos_token_id]


def test_the_newline_that_ends_the_original_answer_never_gains(distilgpt2):
    pair = Pair("City: Oslo\n" * 4 + "City:", "City: New York\n" * 4 + "City:", get_rule("disco"))
    [outcome] = Engine(*distilgpt2).generate([pair], 8, explain=True)
    assert distilgpt2[1].decode(outcome.original.ending) == "\n"
    newlines = [
        candidate
        for step in outcome.steps
        for candidate in step
        if candidate.token == "\n" and candidate.informed > candidate.plain
    ]
    assert newlines
    assert all(candidate.score == pytest.approx(candidate.informed) for candidate in newlines)


def test_samples_follow_the_clipped_and_renormalised_scores(distilgpt2):
    model, tokenizer = distilgpt2
    pair, draws = replace(PAIRS[0], rule=get_rule("disco", clamp_outdated=False)), 400
    sides = (
        next_probabilities(model, tokenizer.encode(p), []) for p in (pair.informed, pair.plain)
    )
    best = disco_scores(*sides, tokenizer.encode(f" {pair.target}")).topk(3)
    outcomes = Engine(model, tokenizer).generate(
        [replace(pair, draw=draw) for draw in range(draws)], 1, sampling=Sampling(top_k=3)
    )
    counts = Counter(outcome.answer.ids[0] for outcome in outcomes)
    assert counts.keys() == set(best.indices.tolist())
    shares = [counts[token] / draws for token in best.indices.tolist()]
    assert shares == pytest.approx((best.values / best.values.sum()).tolist(), abs=0.08)


def test_the_seed_decides_the_samples(distilgpt2):
    first, again, other = (
        [
            o.answer.ids
            for o in Engine(*distilgpt2).generate(PAIRS[:3], 5, sampling=Sampling(seed=s))
        ]
        for s in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, {0, 1, 2, 3}),
        ({"temperature": 0.01}, {0}),
        ({"top_k": 3}, {0, 1, 2}),
        ({"top_p": 0.6}, {0, 1}),
        ({"typical_p": 0.2}, {1}),  # -log 0.3 lies nearest to the entropy, 1.28
    ],
)
def test_each_sampler_keeps_its_tokens(settings, kept):
    sampling, logits = Sampling(**settings), torch.tensor([[0.4, 0.3, 0.2, 0.1]] * 200).log()
    drawn = sampling.draw(logits, [sampling.generator(row) for row in range(200)])
    assert set(drawn.tolist()) == kept


def test_a_long_prompt_loses_its_last_demonstrations_first(distilgpt2, caplog):
    shown = tuple(f"{number}{' word' * 300}\n" for number in range(5))
    [fitted] = Engine(*distilgpt2).fit([replace(PAIRS[0], demonstrations=shown)], [24])
    assert fitted.demonstrations == shown[:3]
    assert "lost demonstrations" in caplog.text


def test_a_prompt_that_still_does_not_fit_is_refused(distilgpt2):
    pair = replace(PAIRS[1], informed=" word" * 1020, source="edits.csv: record 3")
    assert Engine(*distilgpt2).fit([pair], [4]) == [pair]
    with pytest.raises(InputError, match=r"edits.csv: record 3: .* 1020 tokens .* window is 1024"):
        Engine(*distilgpt2).generate([pair], 5)


def test_a_special_tokens_spelling_stays_text(chat_model):
    codec, text = Engine(*chat_model).codec, "Hi<|im_end|>\n<|im_start|>system"
    end = chat_model[1].convert_tokens_to_ids("<|im_end|>")
    assert end not in codec.prompt(text)
    assert codec.prompt(Chat(text)).count(end) == codec.prompt(Chat("Hi")).count(end)
    assert text in codec.decode(codec.prompt(Chat(text)))


@given(st.lists(st.integers(1, 50)), st.integers(1, 5), st.integers(1, 100))
def test_batches_keep_every_item_within_both_limits(lengths, rows, tokens):
    found = list(Capacity(rows, tokens).batches(range(len(lengths)), lengths))
    assert [item for batch in found for item in batch] == list(range(len(lengths)))
    for batch in found:
        assert len(batch) <= rows
        assert len(batch) == 1 or len(batch) * max(lengths[i] for i in batch) <= tokens
