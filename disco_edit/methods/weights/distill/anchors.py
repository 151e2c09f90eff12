"""The texts on which the unedited model's distribution is kept."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from random import Random

from disco_edit.core.facts import Fact, normalised
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.sampling import Sampling
from disco_edit.methods.weights.distill.examples import Example, Frame
from disco_edit.methods.weights.distill.questions import UNNEEDED, shipped_names
from disco_edit.recall import DEFAULT_ENCODER
from disco_edit.recall.encoder import load_encoder
from disco_edit.recall.features import JudgeInput, passages
from disco_edit.recall.judge import default_judge
from disco_edit.recall.training.groups import written_groups

_LONGEST = 120  # characters of a shipped message
_TEXT_TOKENS, _REPLY_TOKENS = 48, 32
_OPENINGS = "The", "In", "A", "It", "On", "After", "When", "This", "He", "She", "During", "As"
_NEAREST, _RELATED = 2, 0.5  # the facts that are judged for an anchor, and their lowest cosine
_CHUNK = 1024  # anchors that are compared with all facts at once


def general(frame: Frame, count: int, seed: int) -> list[Example]:
    """A third each of the gate's example facts, its messages, and the model's own samples.

    Most samples start with a name, since names are what a new fact disturbs most.
    """
    random, third = Random(seed), count // 3
    answered, messages = (random.sample(own, min(len(own), third)) for own in _shipped())
    openings = random.choices([*_OPENINGS * 8, *shipped_names()], k=third)
    pairs = [replace(Pair.alone(word), draw=draw) for draw, word in enumerate(openings)]
    limit = min(_TEXT_TOKENS, frame.setup.engine.window.size // 2)
    params = GenerationParams(limit, Sampling(top_k=200, seed=seed), stop=())
    outcomes = frame.setup.engine.generate_with(pairs, params)
    both = zip(openings, outcomes, strict=True)
    samples = [Example("text", word, one.answer.text) for word, one in both]
    return [*answered, *with_own_replies(messages, frame), *samples]


def with_own_replies(examples: Sequence[Example], frame: Frame) -> list[Example]:
    """A chat model comes to its answer some way into the reply, so the reply is kept too."""
    if not frame.setup.chat:
        return list(examples)
    pairs = [Pair.alone(frame.prompt(example.prompt)) for example in examples]
    outcomes = frame.setup.engine.generate_with(pairs, GenerationParams(_REPLY_TOKENS, stop=()))
    return [
        replace(example, reply=one.answer.text, finished=one.answer.finish_reason == "stop")
        for example, one in zip(examples, outcomes, strict=True)
    ]


def untouched(
    anchors: Sequence[Example], facts: Sequence[Fact], taught: Sequence[Example], frame: Frame
) -> list[Example]:
    """The anchors that need none of the facts. One fact's near miss may ask for another fact."""
    device, asked = frame.setup.engine.runner.device, {normalised(one.prompt) for one in taught}
    anchors = [one for one in anchors if normalised(one.prompt) not in asked]
    encoder, stated = load_encoder(DEFAULT_ENCODER, device), [p for f in facts for p in passages(f)]
    vectors, kept = encoder.embed([passage.prompt for passage in stated]), []
    for chunk in (anchors[n : n + _CHUNK] for n in range(0, len(anchors), _CHUNK)):
        cosines = encoder.embed([one.prompt for one in chunk]) @ vectors.T
        best = cosines.topk(min(_NEAREST, len(stated)))
        near = [
            (n, int(best.indices[n, k])) for n, k in (best.values > _RELATED).nonzero().tolist()
        ]
        verdicts = default_judge(device)([JudgeInput(chunk[n].prompt, stated[p]) for n, p in near])
        both = zip(near, verdicts, strict=True)
        needing = {n for (n, _), verdict in both if verdict.score > UNNEEDED or not verdict.english}
        kept += [one for n, one in enumerate(chunk) if n not in needing]
    return kept


@cache
def _shipped() -> tuple[list[Example], list[Example]]:
    groups = written_groups()
    facts = (f for group in groups for f in group.facts if f.target and len(str(f)) <= _LONGEST)
    messages = (q.question for group in groups for q in group.questions if not q.history)
    return (
        [Example("general", fact.prompt, fact.target, finished=False) for fact in facts],
        [Example("general", text) for text in messages if len(text) <= _LONGEST],
    )
