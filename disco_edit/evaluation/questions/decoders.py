"""Answering questions about a context, under several decoders at once."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

from disco_edit.core.errors import InputError, suggest
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Outcome, Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.rules import RULES, Rule, get_rule
from disco_edit.decoding.sampling import Sampling
from disco_edit.evaluation.metrics import normalise
from disco_edit.evaluation.questions.predictions import Prediction
from disco_edit.methods.context import QuestionPrompts
from disco_edit.options import ContextFlags

logger = logging.getLogger(__name__)

NAMES = ("sc", *(name for name in RULES if name != "disco"))
_SC_TEMPERATURE = 0.5


@dataclass(frozen=True)
class Decoder:
    """A rule and how to draw from it. With several draws, as in SC, the majority wins."""

    rule: Rule
    sampling: Sampling | None = None
    draws: int = 1

    def settings(self) -> dict[str, Any]:
        drawing = {"sampling": self.sampling and asdict(self.sampling), "samples": self.draws}
        return self.rule.defaults() | dict(self.rule.options) | drawing

    def pairs(self, prompts: QuestionPrompts) -> list[Pair]:
        pair = Pair(prompts.informed, prompts.plain, self.rule, source=prompts.question.source)
        if prompts.informed == prompts.plain or self.rule.function is RULES["closed-book"].function:
            pair = replace(pair, informed=prompts.plain, rule=RULES["regular"])
        return [replace(pair, draw=draw) for draw in range(self.draws)]


CLOSED_BOOK = Decoder(RULES["closed-book"])


def get_decoder(name: str, flags: ContextFlags) -> Decoder:
    """Decoding is greedy, unless a flag asks for sampling or the decoder is SC."""
    if ":" not in name and name.lower() not in NAMES:
        raise InputError(f"Unknown decoder {name!r} for a context. {suggest(name, NAMES)}")
    if name.lower() == "sc":
        rule = get_rule("regular", **flags.rule_options())
        return Decoder(rule, flags.sampling(temperature=_SC_TEMPERATURE), flags.samples)
    return Decoder(get_rule(name, **flags.rule_options()), flags.sampling())


def vote(outcomes: Sequence[Outcome]) -> Outcome:
    """The first outcome with the most frequent normalised answer."""
    answers = [normalise(outcome.answer.text) for outcome in outcomes]
    return outcomes[answers.index(Counter(answers).most_common(1)[0][0])]


def decode(
    engine: Engine,
    chunks: Sequence[Sequence[QuestionPrompts]],
    decoders: Sequence[Decoder],
    params: GenerationParams,
) -> Iterator[list[dict[Decoder, Outcome]]]:
    """Yield each chunk's outcomes. Decoders run together, so a prompt is read once for them all."""
    own = {decoder: replace(params, sampling=decoder.sampling) for decoder in decoders}
    submitted = ([(p, own[d]) for q in chunk for d in own for p in d.pairs(q)] for chunk in chunks)
    for chunk, outcomes in zip(chunks, map(iter, engine.generate_chunks(submitted)), strict=True):
        yield [{d: vote(list(islice(outcomes, d.draws))) for d in own} for _ in chunk]


def warn_of_contexts(prompts: Sequence[QuestionPrompts], empty_is_fine: bool = False) -> None:
    if empty := [one for one in prompts if one.informed == one.plain and not empty_is_fine]:
        logger.warning(
            "%d question(s) have an empty context and are answered closed-book, first %s.",
            *(len(empty), empty[0].question.source),
        )
    if cut := [one for one in prompts if one.cut]:
        logger.warning(
            "%d context(s) are cut at the end to fit the model's window, first %s.",
            *(len(cut), cut[0].question.source),
        )


def predict(
    engine: Engine,
    chunks: Sequence[Sequence[QuestionPrompts]],
    decoders: Sequence[Decoder],
    max_new_tokens: int,
) -> Iterator[list[list[Prediction]]]:
    """Yield each chunk's predictions. A question that cannot fit is refused before the first."""
    closed = [CLOSED_BOOK.pairs(one)[0] for chunk in chunks for one in chunk]
    engine.fit(closed, [max_new_tokens] * len(closed))
    decoded = decode(engine, chunks, [CLOSED_BOOK, *decoders], GenerationParams(max_new_tokens))
    for chunk, outcomes in zip(chunks, decoded, strict=True):
        answered = zip(chunk, outcomes, strict=True)
        yield [[_prediction(one, own, decoder) for decoder in decoders] for one, own in answered]


def _prediction(
    one: QuestionPrompts, outcomes: Mapping[Decoder, Outcome], decoder: Decoder
) -> Prediction:
    return Prediction(
        id=one.question.id,
        question=one.question.question,
        answers=one.question.answers,
        prediction=outcomes[decoder].answer.text,
        closed_book=outcomes[CLOSED_BOOK].answer.text,
        yes_no=one.question.yes_no,
        context="cut" if one.cut else "empty" if one.informed == one.plain else "whole",
        cut=outcomes[decoder].answer.finish_reason == "length",
    )
