"""The batched, cached engine against the uncached reference, on tiny random models."""

import copy
from functools import cache, partial

import pytest
import torch
from architectures import ARCHITECTURES, ROWS, tiny
from peft import LoraConfig, PromptTuningConfig, get_peft_model
from reference import decode, disco_scores, next_probabilities
from sentencepiece import SentencePieceProcessor
from transformers import AutoTokenizer, LlamaTokenizer

from disco_edit.core.errors import InputError
from disco_edit.datasets import read_edits
from disco_edit.decoding import Pair, get_rule, prefix_cache, scheduler
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.text import Codec

LIMIT = 6
EDITS = read_edits("demo")[:5]


def pairs(own_prefix=False):
    return [
        Pair(
            f"New Fact: {edit.prompt} {edit.target}\nPrompt: {question}",
            question,
            get_rule("disco"),
            edit.target,
            own_prefix=own_prefix,
        )
        for edit in EDITS
        for question in (edit.prompt, edit.rephrase)
    ]


def past(tokenizer, prompt, answer):
    return tokenizer.encode(f"{prompt} {answer}")[len(tokenizer.encode(prompt)) :]


def remembering(model):
    """`next_probabilities`, with one pass for each distinct sequence."""
    after = cache(partial(next_probabilities, model, answer=[]))
    return lambda prompt, answer: after((*prompt, *answer))


def scored(predict, tokenizer, pair, answer):
    gold = past(tokenizer, pair.plain, answer)
    edited, original = (
        [predict(tokenizer.encode(prompt), gold[:n]) for n in range(len(gold))]
        for prompt in (pair.informed, pair.plain)
    )
    clamped = [int(p.argmax()) for p in original] + past(tokenizer, pair.plain, pair.target)
    return [disco_scores(*both, clamped).max(0) for both in zip(edited, original, strict=True)]


def generated(predict, tokenizer, pair):
    informed, plain = tokenizer.encode(pair.informed), tokenizer.encode(pair.plain)
    old, ended = (
        decode(lambda a: predict(plain, a).argmax(), tokenizer, LIMIT, ending)
        for ending in (False, True)
    )
    clamped = ended + past(tokenizer, pair.plain, pair.target)

    def choose(answer):
        p_edited = predict(informed, answer)
        if pair.own_prefix and len(answer) >= len(old):
            return p_edited.argmax()
        prefix = old[: len(answer)] if pair.own_prefix else answer
        return disco_scores(p_edited, predict(plain, prefix), clamped).argmax()

    return decode(choose, tokenizer, LIMIT)


def assert_as_reference(model, tokenizer):
    engine, asked = Engine(model, tokenizer, batch_size=8), pairs() + pairs(own_prefix=True)[:4]
    answers = [EDITS[n % len(EDITS)].old_target for n in range(len(asked))]
    predict = remembering(model)
    for pair, answer, outcome in zip(asked, answers, engine.score(asked, answers), strict=True):
        expected = scored(predict, tokenizer, pair, answer)
        assert outcome.answer.ids == [int(best.indices) for best in expected]
        assert outcome.answer.probs == pytest.approx([float(b.values) for b in expected], abs=1e-4)
    found = [outcome.answer.ids for outcome in engine.generate(asked, LIMIT)]
    assert found == [generated(predict, tokenizer, pair) for pair in asked]


@pytest.mark.parametrize("kind", sorted(ARCHITECTURES.keys() - {"phi3"}))
def test_each_architecture(kind, llama_tokenizer, monkeypatch, caplog):
    monkeypatch.setattr(
        prefix_cache, "_PREFILL_TOKENS_ON_CPU", 40
    )  # so that passes share and forget nodes
    monkeypatch.setattr(scheduler, "_SYNC_ON_CPU", 1 + len(kind) % 4)  # as on an accelerator
    model, path = tiny(kind, llama_tokenizer), ARCHITECTURES[kind][0]
    assert_as_reference(model, llama_tokenizer)
    if kind != "gptj" or model._supports_attention_backend:  # transformers 5.5 lacks it there
        assert Engine(model, llama_tokenizer).runner.path == path
    assert caplog.text.count("cannot be batched") == (path == ROWS)


def test_a_sliding_window_that_the_architecture_ignores_is_not_applied(llama_tokenizer):
    model = tiny("llama", llama_tokenizer, sliding_window=4)
    [outcome] = Engine(model, llama_tokenizer).score(pairs()[:1], ["Rome"])
    expected = scored(remembering(model), llama_tokenizer, pairs()[0], "Rome")
    assert outcome.answer.probs == pytest.approx([float(b.values) for b in expected], abs=1e-4)


def test_with_longrope_a_long_row_changes_no_other(llama_tokenizer):
    """The rows stay under the 40 positions of the short frequencies, pass them, or start past."""
    model, text = tiny("phi3", llama_tokenizer), " ".join(edit.prompt for edit in EDITS)
    tokens = tuple(llama_tokenizer.encode(text))
    prompts = [tokens[:length] for length in (5, 20, 37, 60)]
    engine, alone = Engine(model, llama_tokenizer), [Pair.alone(prompt) for prompt in prompts]
    for prompt, outcome in zip(prompts, engine.generate(alone, LIMIT), strict=True):
        ids = outcome.answer.ids
        steps = [next_probabilities(model, prompt, ids[:n]).max(0) for n in range(LIMIT)]
        assert ids == [int(step.indices) for step in steps]
        assert outcome.answer.probs == pytest.approx([float(s.values) for s in steps], abs=1e-4)
    for prompt, outcome in zip(prompts, engine.score(alone, ["a"] * 4), strict=True):
        expected = float(next_probabilities(model, prompt, []).max())
        assert outcome.answer.probs == pytest.approx([expected], abs=1e-4)


def test_a_token_that_the_model_lacks_is_named(sentencepiece_folder):
    tokenizer = LlamaTokenizer.from_pretrained(sentencepiece_folder)
    model = tiny("llama", tokenizer)
    tokenizer.add_tokens(["Zorblax"])
    engine = Engine(model, tokenizer)
    assert engine.generate([Pair.alone("Who is it?")], 1)
    for prompt, answer in (("Who is Zorblax?", "a"), ("Who is it?", "Zorblax")):
        with pytest.raises(InputError, match=r"'Zorblax' the number 600.*only 600 tokens"):
            engine.score([Pair.alone(prompt)], [answer])


@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("byte_level", [False, True])
def test_each_kind_of_tokenizer(byte_level, pad, bos, sentencepiece_folder):
    kind, name = (
        (AutoTokenizer, "openai-community/gpt2")
        if byte_level
        else (LlamaTokenizer, sentencepiece_folder)
    )
    tokenizer = kind.from_pretrained(name, **({"pad_token": "<pad>"} if pad else {}))
    tokenizer.add_bos_token = bos
    assert (tokenizer.encode("a")[0] == tokenizer.bos_token_id) == bos
    assert (tokenizer.pad_token is not None) == pad
    assert_as_reference(tiny("llama", tokenizer), tokenizer)


@pytest.mark.parametrize("answer", ["Rome", "1945", "New York", "Zürich", "東京", "(a)", "Rome "])
def test_the_answer_boundary_is_sentencepieces_own(answer, sentencepiece_folder, llama_tokenizer):
    pieces = SentencePieceProcessor(str(sentencepiece_folder / "tokenizer.model"))
    codec, prompt = Codec(llama_tokenizer), "Which city is it in?"
    joined = [*codec.prompt(prompt), *codec.answer(answer)]
    assert joined == pieces.encode(f"{prompt} {answer}", add_bos=True)


def test_a_lora_model_decodes_with_its_adapter(llama_tokenizer):
    base = tiny("llama", llama_tokenizer)
    before = Engine(base, llama_tokenizer).generate(pairs(), LIMIT)
    config = LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, lora_alpha=64)
    model = get_peft_model(base, config).eval()
    assert_as_reference(model, llama_tokenizer)
    after = Engine(model, llama_tokenizer).generate(pairs(), LIMIT)
    assert [o.answer.ids for o in after] != [o.answer.ids for o in before]


def test_prompt_tuning_is_refused_by_name(llama_tokenizer):
    config = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    with pytest.raises(InputError, match="Prompt-tuning"):
        Engine(get_peft_model(tiny("llama", llama_tokenizer), config), llama_tokenizer)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_each_device_and_precision_leaves_the_model_as_it_was(device, dtype, llama_tokenizer):
    if not getattr(torch, device).is_available():
        pytest.skip(f"no {device} device")
    exact = tiny("llama", llama_tokenizer)
    model = copy.deepcopy(exact).to(device, dtype).train()
    weights, config = copy.deepcopy(model.state_dict()), model.config.to_dict()
    answers = ["Rome"] * len(pairs())
    found, expected = (
        [p for o in Engine(m, llama_tokenizer).score(pairs(), answers) for p in o.original.probs]
        for m in (model, exact)
    )
    assert found == pytest.approx(expected, rel=0.1)
    assert all(o.answer.ids for o in Engine(model, llama_tokenizer).generate(pairs(), LIMIT))
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert model.training
    assert model.config.to_dict() == config
