"""The `reasoning` recipe: DISCO's rule, with a prompt and settings made for free generation."""

import re
from collections.abc import Sequence
from dataclasses import replace

from disco_edit.core.facts import Fact
from disco_edit.core.text import mentions, words
from disco_edit.decoding.pairs import Output, Pair
from disco_edit.decoding.rules import get_rule
from disco_edit.devices import pick_device
from disco_edit.methods.base import Query, Setup
from disco_edit.methods.chat import chat_pair, count_questions, strongest
from disco_edit.methods.examples import CHAINING, EXAMPLES, dialogue
from disco_edit.methods.hparams import DISCOHyperParams
from disco_edit.methods.readings import Reading, read
from disco_edit.recall.index import is_about
from disco_edit.recall.judge import default_judge

_MASK = "X"
_CAPITALISED = re.compile(r"(?<=\w )[A-Z][\w-]*(?: [A-Z0-9][\w-]*)*")
# The target is copied from the first of these shares of `answer`. Below the second, the question
# is taken to need a step of reasoning.
_TARGET, _INFERENCE = 0.7, 0.2


class Reasoning:
    hparams_class = DISCOHyperParams

    def __init__(self, hparams: DISCOHyperParams, setup: Setup) -> None:
        self._hparams, self._setup = hparams, setup
        self._judge = default_judge(pick_device(hparams.device))
        self._rule = get_rule(hparams.decoder, **hparams.rule_options())

    def pairs(self, queries: Sequence[Query]) -> list[Pair]:
        return [self._pair(*one) for one in zip(queries, read(queries, self._judge), strict=True)]

    def _pair(self, query: Query, readings: Sequence[Reading]) -> Pair:
        if self._setup.chat:
            readings = strongest(readings, query)
        setup, first = self._setup, readings[0]
        plain = setup.original(query.prompt, self._hparams.original_template, query.earlier)
        pair = Pair(
            informed=plain,
            plain=plain,
            rule=self._rule,
            target=first.fact.target.strip() if first.asks_target < _TARGET else "",
            own_prefix=self._hparams.original_prefix == "own",
            facts=tuple(fact for fact in query.facts if any(fact is r.fact for r in readings)),
        )
        last = readings[-1]
        if not setup.generating:  # a quoted answer or a second step cannot be teacher-forced
            pair = _short_answer(pair, query, readings)
            return replace(pair, informed=setup.framed(str(pair.informed), query.earlier))
        if last.surely_asked and query.chain and not setup.chat:
            return replace(pair, quote=last.fact.target)
        asks_more = setup.chat and count_questions(query.prompt) > 1
        if last.surely_asked and last.is_long and len(readings) == 1 and not asks_more:
            return replace(pair, quote=last.fact.target)
        if setup.chat:
            return chat_pair(pair, setup.turn(query.prompt, query.earlier), readings)
        if first.surely_reversed and not query.chain:
            return replace(pair, quote=first.fact.subject or "")
        return _short_answer(pair, query, readings)


def _short_answer(pair: Pair, query: Query, readings: Sequence[Reading]) -> Pair:
    question, wanted = query.prompt, _wanted(readings[0], query.prompt)
    first, *later = facts = [
        Fact(query.marked(f.prompt), f.target.strip(), f.subject)
        for f in (reading.fact for reading in readings)
    ]
    inferring = wanted in ("either", "inference")
    chained = inferring and any(is_about(fact, first.target) for fact in later)
    # The model follows the last fact most, so the most relevant one goes last.
    told = facts if chained else facts[::-1]
    examples = EXAMPLES[wanted] + CHAINING * chained
    pair = replace(pair, informed=dialogue(told, question), demonstrations=examples)
    return _masked(pair, first, told, question) if inferring else pair


def _wanted(reading: Reading, question: str) -> str:
    """The kind of examples that suit what the question wants of its first fact."""
    if reading.need == "yes-no" and mentions(question, reading.fact.target):
        return "confirmation"
    if reading.need in ("reverse", "yes-no"):
        return reading.need
    share = reading.asks_target
    return "target" if share >= _TARGET else "either" if share >= _INFERENCE else "inference"


def _masked(pair: Pair, first: Fact, facts: Sequence[Fact], question: str) -> Pair:
    """Hide the subject's name from the edited stream, since the name recalls the old answer."""
    subject = first.subject or _shared_name(first.prompt, question)
    if not subject or re.search(rf"\b{_MASK}\b", dialogue(facts, question)):
        return pair
    spelling = r"\W*".join(map(re.escape, words(subject)))
    name = re.compile(rf"(?<!\w)(?:the )?{spelling}(?!\w)", re.IGNORECASE)
    if not (spelling and name.search(question) and name.search(first.prompt)):
        return pair
    hidden = [
        replace(fact, prompt=name.sub(_MASK, fact.prompt)) if is_about(fact, subject) else fact
        for fact in facts
    ]
    informed = dialogue(hidden, name.sub(_MASK, question))

    def unmask(masked: Pair, answer: Output) -> Pair | None:
        """An X in the answer may mean the subject or itself, so ask again with the real name."""
        if not re.search(rf"\b{_MASK}\b", answer.text):
            return None
        return replace(masked, informed=pair.informed, next_step=None)

    return replace(pair, informed=informed, next_step=unmask)


def _shared_name(prompt: str, question: str) -> str | None:
    """Without a given subject: the prompt's one run of capitalised words that the question has."""
    shared = [name for name in _CAPITALISED.findall(prompt) if mentions(question, name)]
    return shared[0] if len(shared) == 1 else None
