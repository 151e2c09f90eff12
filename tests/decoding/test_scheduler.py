"""Requests that share a scheduler get the tokens that they would get alone."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from test_architectures import pairs, tiny

from disco_edit import Delta
from disco_edit.decoding import Pair, get_rule, scheduler
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.rules import Rule
from disco_edit.decoding.sampling import Sampling


@cache
def delta():
    change = torch.randn(16, 16, generator=torch.Generator().manual_seed(0))
    return Delta({"model.layers.0.self_attn.o_proj.weight": [change]})


PAIRS = st.builds(
    replace,
    st.sampled_from(pairs()[:5]),
    rule=st.sampled_from([get_rule(name) for name in ("disco", "regular", "cad", "coiecd")]),
    own_prefix=st.booleans(),
    delta=st.sampled_from([None, None, delta]),
) | st.just(Pair.alone(pairs()[0].plain))
PARAMS = st.builds(
    GenerationParams,
    max_new_tokens=st.sampled_from([1, 5, 9]),
    sampling=st.sampled_from([None, Sampling(top_k=9), Sampling(0.7, top_p=0.9, seed=1)]),
    stop=st.sampled_from([(), ("\n",), ("an", "e ")]),
    with_original=st.booleans(),
    explain=st.booleans(),
)
# A request, the steps that run after it is added, and perhaps an earlier request to abort.
EVENTS = st.tuples(PAIRS, PARAMS, st.integers(0, 4), st.none() | st.integers(0, 20))


@pytest.fixture(scope="module")
def models(llama_tokenizer):
    return {kind: tiny(kind, llama_tokenizer) for kind in ("llama", "mistral")}


def finish(scheduled):
    finished = []
    while scheduled.busy:
        finished += scheduled.step()
    return finished


def tokens(outcome):
    answer, original = outcome.answer, outcome.original
    steps = [step[0].token for step in outcome.steps]
    return answer.ids, answer.text, answer.finish_reason, original and original.ids, steps


@pytest.mark.parametrize("kind", ["llama", "mistral"], ids=["joining", "padded"])
@settings(max_examples=25)
@given(st.lists(EVENTS, min_size=2, max_size=8), st.sampled_from([2, 8]), st.sampled_from([1, 4]))
def test_joining_aborting_and_mixed_settings(models, llama_tokenizer, kind, events, size, sync):
    engine = Engine(models[kind], llama_tokenizer, size)
    scheduled, requests, aborted, finished = engine.scheduler(), [], set(), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scheduler, "_SYNC_ON_CPU", sync)
        for pair, params, steps, victim in events:
            requests.append(scheduled.add(pair, params))
            for _ in range(steps):
                finished += scheduled.step()
            if victim is not None and not (request := requests[victim % len(requests)]).finished:
                scheduled.abort(request)
                aborted.add(request)
        finished += finish(scheduled)
    assert sorted(map(requests.index, finished)) == [
        n for n, r in enumerate(requests) if r not in aborted
    ]
    for request, (pair, params, _, _) in zip(requests, events, strict=True):
        if request not in aborted:
            assert tokens(request.outcome) == tokens(engine.generate_with([pair], params)[0])


def test_an_edited_stream_starts_when_its_own_original_ends(models, llama_tokenizer):
    scheduled = Engine(models["llama"], llama_tokenizer).scheduler()
    short, long = (
        scheduled.add(p, GenerationParams(n, stop=()))
        for p, n in zip(pairs(), (2, 9), strict=False)
    )
    for _ in range(4):
        scheduled.step()
    assert short.outcome
    assert long.original is None


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda informed, *_: informed * torch.nan, "not finite"), (lambda *_: 1 / 0, "by zero")],
)
def test_a_bad_request_fails_alone(models, llama_tokenizer, function, message):
    scheduled = Engine(models["llama"], llama_tokenizer).scheduler()
    broken = replace(pairs()[0], rule=Rule(function))
    bad, good = (scheduled.add(pair, GenerationParams(3)) for pair in (broken, pairs()[0]))
    finish(scheduled)
    assert message in str(bad.error)
    assert good.outcome.answer.ids


def test_a_request_under_another_delta_gets_its_turn(models, llama_tokenizer):
    scheduled, params = Engine(models["llama"], llama_tokenizer).scheduler(), GenerationParams(3)
    plain = Pair.alone("Rome is in")
    scheduled.add(plain, params)
    edited = scheduled.add(replace(plain, delta=delta, demonstrations=["So "]), params)
    for _ in range(8):
        scheduled.add(plain, params)
        scheduled.step()
    assert edited.outcome


def test_editors_that_share_a_model_never_see_each_others_weights(models, llama_tokenizer):
    def answers(pair):
        engine = Engine(models["llama"], llama_tokenizer)
        return {tuple(engine.generate([pair], 4)[0].answer.ids) for _ in range(20)}

    both = [pairs()[0], replace(pairs()[0], delta=delta)]
    expected = list(map(answers, both))
    assert expected[0] != expected[1]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(answers, both)) == expected


def test_a_stop_string_may_span_tokens_and_a_cut_answer_says_so(distilgpt2):
    engine, pair = Engine(*distilgpt2), Pair.alone("one two three four " * 4 + "one")
    [stopped] = engine.generate_with([pair], GenerationParams(9, stop=("ee fo",)))
    assert (stopped.answer.text, stopped.answer.finish_reason) == ("two thr", "stop")
    [cut] = engine.generate_with([pair], GenerationParams(2))
    assert (cut.answer.text, cut.answer.finish_reason) == ("two three", "length")
