"""A fact as tokens: its prompt behind each context prefix, and the position of its subject."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice

from disco_edit.core.errors import InputError
from disco_edit.datasets.records import Edit
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.sampling import Sampling
from disco_edit.decoding.text import Tokens, shared_length
from disco_edit.methods.base import Setup

_OPENINGS = "The", "Therefore", "Because", "I", "You"


@dataclass(frozen=True)
class SubjectPosition:
    tokens: Tokens
    index: int


@dataclass(frozen=True)
class Rewrite:
    prompts: tuple[SubjectPosition, ...]
    """The bare prompt comes first."""
    target: Tokens
    essence: SubjectPosition
    """`{subject} is a`, whose continuation the edit should keep."""
    source: str = field(compare=False)


def context_prefixes(engine: Engine, sizes: Sequence[tuple[int, int]], seed: int) -> list[str]:
    """The empty prefix, then for each (tokens, count) that many of the model's top-5 samples."""
    prefixes = [""]
    for length, count in sizes:
        openings = list(islice(cycle(_OPENINGS), count))
        pairs = [replace(Pair.alone(word), draw=draw) for draw, word in enumerate(openings)]
        sampling = Sampling(top_k=5, seed=seed + length)
        outcomes = engine.generate(pairs, length - 1, sampling=sampling, stop_at_newline=False)
        prefixes += [
            engine.codec.decode([*engine.codec.prompt(word), *outcome.answer.ids]) + ". "
            for word, outcome in zip(openings, outcomes, strict=True)
        ]
    return prefixes


def subject_span(fact: Edit, source: str) -> tuple[int, int]:
    """Where the subject first occurs as whole words, or else at all."""
    if not (subject := (fact.subject or "").strip()):
        raise InputError(
            f"{source}: field 'subject' is missing. This method edits at the subject, so give "
            "it, or set 'fact_token: last'."
        )
    for pattern in (rf"(?<!\w){re.escape(subject)}(?!\w)", re.escape(subject)):
        if found := re.search(pattern, fact.prompt):
            return found.span()
    raise InputError(
        f"{source}: field 'subject': {subject!r} is not in the prompt {fact.prompt!r}. "
        "Spell it as the prompt does."
    )


def rewrite(
    setup: Setup, fact: Edit, source: str, prefixes: Sequence[str], fact_token: str
) -> Rewrite:
    """In a chat, the prompt is the user's turn, and the target is the assistant's whole reply."""
    engine = setup.engine

    def encode(text: str) -> Tokens:
        return engine.codec.prompt(setup.framed(text))

    # The tokens that a chat template puts after the user's text.
    closing = shared_length(encode("a")[::-1], encode("7")[::-1])

    def through(text: str) -> Tokens:
        return encode(text)[: -closing or None]

    start, end = (0, len(fact.prompt)) if fact_token == "last" else subject_span(fact, source)
    subject = fact.subject if fact_token == "last" and fact.subject else fact.prompt[start:end]

    def position_of(before: str, subject: str, after: str) -> SubjectPosition:
        tokens = encode(before + subject + after)
        if fact_token == "last":
            return SubjectPosition(tokens, len(tokens) - 1)
        if fact_token == "subject_first":
            preceding = through(before.rstrip() or "7" * setup.chat)  # a turn cannot be empty
            return SubjectPosition(tokens, shared_length(preceding, tokens))
        opening = through(before + subject)  # its last token may merge with the next
        return SubjectPosition(tokens, min(len(opening) - 1, shared_length(opening, tokens)))

    before, inside, after = fact.prompt[:start], fact.prompt[start:end], fact.prompt[end:]
    prompts = tuple(position_of(prefix + before, inside, after) for prefix in prefixes)
    essence = position_of("", subject, " is a")
    if not (setup.chat or encode(before)) and prompts[0].index <= 1:
        prompts, essence = _avoid_attention_sink(prompts, essence)
    if not (target := engine.codec.answer(fact.target, setup.chat)):
        raise InputError(f"{source}: field 'target_new' is empty, and a weight edit needs one.")
    if setup.chat:
        target += engine.codec.end_of_turn
    if (needed := max(len(prompt.tokens) for prompt in prompts) + len(target)) > engine.window.size:
        raise InputError(
            f"{source}: the prompt and its target need {needed} tokens, but the model's window "
            f"is {engine.window.size}. Shorten them."
        )
    return Rewrite(prompts, target, essence, source)


def _avoid_attention_sink(
    prompts: Sequence[SubjectPosition], essence: SubjectPosition
) -> tuple[tuple[SubjectPosition, ...], SubjectPosition]:
    """For a short subject that opens a text with no start token before it.

    The first position is an attention sink, with much the same huge state in any text, so an
    edit there moves to the next token. That one's key is unlike its key after a prefix, so the
    bare prompt takes the place of half of the others.
    """
    bare, half = prompts[0], len(prompts) // 2
    step = int(bare.index == 0 and len(bare.tokens) > 1)
    positions = [*[bare] * (len(prompts) - half), *prompts[1 : half + 1], essence]
    *moved, essence = (replace(one, index=one.index + step) for one in positions)
    return tuple(moved), essence
