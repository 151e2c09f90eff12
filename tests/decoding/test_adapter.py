"""The rules inside transformers' own `generate` and `pipeline`."""

from functools import cache

import pytest
import torch
from architectures import tiny
from reference import next_probabilities
from transformers import AutoTokenizer, TextIteratorStreamer, pipeline

from disco_edit.core.errors import InputError
from disco_edit.decoding import ContrastiveLogitsProcessor, Pair, get_rule
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.rules import RULES

LIMIT = 5
PLAIN = ["Q: Where is the Louvre?\nA:", "Q: Who was it that wrote the play Hamlet?\nA:"]
PROMPTS = [f"The Louvre is in Rome, Italy.\n{PLAIN[0]}", f"Ada wrote Hamlet.\n{PLAIN[1]}"]
TARGETS = ["Rome", "Ada"]


@pytest.fixture(scope="module")
def causal(distilgpt2):
    model, name = distilgpt2[0], distilgpt2[1].name_or_path
    return model, AutoTokenizer.from_pretrained(
        name, padding_side="left", pad_token="<|endoftext|>"
    )


@pytest.fixture(scope="module")
def small(causal):
    """A random model, for the tests in which any text will do."""
    return tiny("gpt2", causal[1]), causal[1]


def processor(loaded, decoder="cad", **options):
    return ContrastiveLogitsProcessor(*loaded, decoder, PROMPTS, PLAIN, TARGETS, **options)


def generate(loaded, rule, prompts=PROMPTS, **settings):
    model, tokenizer = loaded
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    output = model.generate(**inputs, logits_processor=[rule], max_new_tokens=LIMIT, **settings)
    start = 0 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    return [t.strip() for t in tokenizer.batch_decode(output[:, start:], skip_special_tokens=True)]


def first_lines(texts):
    return [text.partition("\n")[0] for text in texts]


@cache
def by_engine(loaded, decoder="cad"):
    engine, rule = Engine(*loaded), get_rule(decoder)
    pairs = [Pair(a, b, rule, target) for a, b, target in zip(PROMPTS, PLAIN, TARGETS, strict=True)]
    one_line = decoder == "disco"  # V_out is the first line of the original answer
    outcomes = engine.generate(pairs, 24 if one_line else LIMIT, stop_at_newline=one_line)
    return [engine.codec.decode(o.answer.ids[:LIMIT]).strip() for o in outcomes]


@pytest.mark.parametrize("decoder", RULES)
@pytest.mark.parametrize("name", ["causal", "flan"])
def test_a_batch_decodes_as_in_the_engine(name, decoder, request):
    loaded = request.getfixturevalue(name)
    found = generate(loaded, processor(loaded, decoder))
    expected = by_engine(loaded, decoder)
    assert (first_lines(found) if decoder == "disco" else found) == expected


def test_one_processor_serves_many_calls_in_any_order(small):
    rule, expected = processor(small), by_engine(small)
    assert expected != by_engine(small, "regular")
    assert generate(small, rule, PROMPTS[::-1]) == expected[::-1]
    assert [generate(small, rule, [prompt])[0] for prompt in PROMPTS] == expected


def test_a_streamer_gets_the_same_text(small):
    streamer = TextIteratorStreamer(small[1], skip_prompt=True)
    generate(small, processor(small), PROMPTS[:1], streamer=streamer)
    assert "".join(streamer).strip() == by_engine(small)[0]


@pytest.mark.parametrize("batch_size", [1, 2])
def test_the_text_generation_pipeline(small, batch_size):
    pipe = pipeline("text-generation", model=small[0], tokenizer=small[1], device="cpu")
    rows = pipe(
        PROMPTS,
        logits_processor=[processor(small, "coiecd")],
        batch_size=batch_size,
        max_new_tokens=LIMIT,
        do_sample=False,
        return_full_text=False,
    )
    assert [row[0]["generated_text"].strip() for row in rows] == by_engine(small, "coiecd")


def test_each_beam_is_scored_against_its_own_plain_stream(small):
    model, tokenizer = small
    output = model.generate(
        **tokenizer(PROMPTS, return_tensors="pt", padding=True),
        logits_processor=[processor(small)],
        max_new_tokens=LIMIT,
        num_beams=3,
        num_return_sequences=3,
        length_penalty=0,
        output_scores=True,
        return_dict_in_generate=True,
    )
    for row, written in enumerate(output.sequences[:, -LIMIT:].tolist()):
        prompts, total = [tokenizer.encode(side[row // 3]) for side in (PLAIN, PROMPTS)], 0
        for step, token in enumerate(written):
            p1, p2 = (next_probabilities(model, prompt, written[:step]) for prompt in prompts)
            total += float((2 * p2.log() - p1.log()).log_softmax(-1)[token])
        assert float(output.sequences_scores[row]) == pytest.approx(total, abs=1e-2)


def test_sampling_and_banned_words_still_apply(causal):
    rule, greedy = processor(causal, "disco"), by_engine(causal, "disco")
    with torch.random.fork_rng():
        assert first_lines(generate(causal, rule, do_sample=True, top_k=1)) == greedy
    first = greedy[0].split()[0]
    banned = [causal[1].encode(f" {first}")]
    assert first not in generate(causal, rule, bad_words_ids=banned)[0].split()


def test_misuse_is_refused(small):
    with pytest.raises(InputError, match="none of this processor's prompts"):
        generate(small, processor(small), ["Something else"])
    overlong = ContrastiveLogitsProcessor(*small, "cad", PROMPTS, [PLAIN[0], "why " * 1100])
    with pytest.raises(InputError, match=r"plain_prompts\[1\]: .* window"):
        generate(small, overlong)
    with pytest.raises(InputError, match="Did you mean 'alpha'"):
        processor(small, alfa=1)
    with pytest.raises(InputError, match="lists of one length"):
        ContrastiveLogitsProcessor(*small, "cad", PROMPTS, PLAIN[:1])


@pytest.mark.parametrize(
    "settings",
    [
        {"repetition_penalty": 1.1},
        {"repetition_penalty": 2.0, "no_repeat_ngram_size": 2},
        {"encoder_repetition_penalty": 1.5},
        {"sequence_bias": [[[10598], -2.0], [[47395], 3.0]], "repetition_penalty": 1.2},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_cad_is_transformers_guidance_under_options_that_change_scores(causal, settings):
    model, tokenizer = causal
    plain = "The Louvre is in the city of"
    prompt = f"The Louvre has moved to Oslo. {plain}"
    inputs = tokenizer(prompt, return_tensors="pt") | settings | {"max_new_tokens": 8}
    rule = ContrastiveLogitsProcessor(*causal, "cad", [prompt], [plain], alpha=1.0)
    negative = tokenizer(plain, return_tensors="pt").input_ids
    expected = model.generate(**inputs, guidance_scale=2, negative_prompt_ids=negative)
    assert model.generate(**inputs, logits_processor=[rule]).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "settings", [{"guidance_scale": 2}, {"exponential_decay_length_penalty": (1, 1.5)}]
)
def test_an_option_that_cannot_be_undone_is_refused_by_name(small, settings):
    with pytest.raises(InputError, match=f"cannot be combined with {next(iter(settings))}"):
        generate(small, processor(small), PROMPTS[:1], **settings)
