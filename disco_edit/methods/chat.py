"""The `reasoning` recipe for a chat model: the facts go into the user's last turn."""

import re
from collections.abc import Sequence
from dataclasses import replace

from disco_edit.core.facts import Fact, normalised
from disco_edit.core.text import mentions, sentences, words
from disco_edit.decoding.pairs import Output, Pair
from disco_edit.decoding.rules import RULES
from disco_edit.decoding.text import Chat
from disco_edit.methods.base import NEWEST, Query
from disco_edit.methods.readings import Reading

_WEAKER = 8  # a fact is left out if it is this many times as likely as another not to be needed
_CERTAIN = 0.96
_SENTENCE = 4  # a target of fewer words, such as "8 a.m.", is not taken for a sentence
_THEREFORE = ", so"


def _turn(facts: Sequence[str], message: str) -> str:
    listed = "".join(f"- {fact}\n" for fact in facts)
    return f"Facts:\n{listed}\nMessage: {message}"


# The examples are model-written, and drawn from no benchmark.
_ANSWERING = (
    (
        _turn(
            ["When does the ferry leave? 7:40 am", "When does the cafe open? 9 am"],
            "hi there, what time's the boat? thanks",
        ),
        "The ferry leaves at 7:40 am.",
    ),
    (
        _turn(
            ["How much is a kayak? $14 an hour", "How much is a canoe? $22 an hour"],
            "kayak price, and what about canoes",
        ),
        "A kayak is $14 an hour, and a canoe is $22 an hour.",
    ),
    (
        _turn(["Who owns the boathouse? Mira Senn"], "what does mira senn own"),
        "Mira Senn owns the boathouse.",
    ),
)
_CHECKING = tuple(
    (_turn([f"{fact}."], question), f"{fact}{_THEREFORE} {verdict}.")
    for fact, question, verdict in (
        ("Fishing is no longer allowed at the pier", "Can I fish at the pier?", "no"),
        ("Lockers are now free", "do u have free lockers", "yes"),
        ("A kayak costs $14 an hour", "Is a kayak still $10?", "no"),
        ("Mira Senn owns the boathouse", "Does Mira Senn own the boathouse?", "yes"),
        ("The harbour master is Tom Reyes", "Is Carl Ort the harbour master?", "no"),
        ("A canoe seats 3 people", "Can the two of us share a canoe?", "yes"),
        ("The cafe has closed", "is there a cafe", "no"),
    )
)


def strongest(readings: Sequence[Reading], query: Query) -> list[Reading]:
    """Without the facts that are far less likely than another, since a model uses all it is told.

    A message of several questions keeps its facts, and so do facts in conflict.
    """
    if count_questions(query.prompt) > 1:
        return list(readings)

    def score(reading: Reading) -> float:
        found = query.found.get(reading.fact)
        return found.score if found and not query.chain else reading.score

    best = max(readings, key=score)
    lowest = min(score(best), 1 - _WEAKER * (1 - score(best)))
    if best.need != "yes-no" and not any(turn["role"] == "user" for turn in query.earlier):
        lowest = min(lowest, _CERTAIN)  # one question may ask for two things
    return [one for one in readings if score(one) >= lowest or one.in_conflict]


def count_questions(message: str) -> int:
    return len(re.findall(r"\?+", message))


def chat_pair(pair: Pair, asked: Chat, readings: Sequence[Reading]) -> Pair:
    """The pair with the facts in its informed turn. `asked` is the user's own turn."""
    first, *others = readings
    if first.need == "yes-no" and first.is_sure and not others:
        return _yes_or_no(pair, asked, first)
    examples = _CHECKING if all(one.need == "yes-no" for one in readings) else _ANSWERING
    turn = _turn([reading.text for reading in readings], asked.text)
    wanted = [reading.fact for reading in readings if reading.surely_asked]

    def gives_targets(text: str) -> bool:
        return all(_states(text, fact) for fact in wanted)

    def settled(text: str) -> bool:
        whole = text.rpartition(" ")[0]  # the last word may still grow, as 21 into 21,000
        return gives_targets(whole) and not normalised(asked.text).startswith(normalised(whole))

    def check(checked: Pair, answer: Output) -> Pair | None:
        """An answer that repeats the message, or lacks what it asks for, gives way to the facts."""
        if gives_targets(answer.text) and normalised(answer.text) != normalised(asked.text):
            return None
        current = [one for one in readings if not one.outdated]
        told = [one for one in current if one.is_sure] or current
        lines = [one.text.removeprefix(NEWEST) for one in told]
        if wanted and len(told) == 1:
            lines = [wanted[0].target]
        return replace(checked, quote="\n".join(lines), next_step=None)

    informed = replace(asked, text=turn, history=examples)
    return replace(pair, informed=informed, next_step=check, settled=settled)


def _yes_or_no(pair: Pair, asked: Chat, reading: Reading) -> Pair:
    """The reply states the fact before its verdict, or a small model would always say yes."""
    fact, pair = reading.fact, replace(pair, rule=RULES["regular"])

    def verdict(sentence: str, told: str) -> Pair:
        opening = sentence.rstrip(".") + _THEREFORE
        turn = _turn([told], asked.text)

        def joined(step: Pair, answer: Output) -> Pair:
            """A verdict that ran to the limit keeps its whole sentences, or else is left out."""
            cut = answer.finish_reason == "length"
            said = "".join(answer.text.rpartition(".")[:2]) if cut else answer.text
            return replace(step, quote=f"{opening} {said}" if said else sentence, next_step=None)

        informed = replace(asked, text=turn, history=_CHECKING, opening=opening)
        return replace(pair, informed=informed, next_step=joined)

    def restated(_: Pair, answer: Output) -> Pair:
        whole = answer.finish_reason == "stop" and _states(answer.text, fact)
        sentence = answer.text if whole else reading.text
        return verdict(sentence, sentence)

    if not fact.target or (fact.target.endswith(".") and len(fact.target.split()) >= _SENTENCE):
        return verdict(fact.target or reading.text, reading.text)
    as_sentence = Chat(_turn([reading.text], fact.prompt), history=_ANSWERING)
    return replace(pair, informed=as_sentence, next_step=restated)


def _states(text: str, fact: Fact) -> bool:
    """Whether a text has the target's numbers and addresses, and most words of each sentence."""
    said, asked = set(words(text)), set(words(fact.prompt))
    parts = [set(words(sentence)) - asked for sentence in sentences(fact.target)]
    addresses = [one for one in fact.target.split() if "@" in one or "://" in one]
    return (
        all(word in said for own in parts for word in own if word[0].isdigit())
        and all(mentions(text, address) for address in addresses)
        and all(2 * len(own & said) > len(own) for own in parts if own)
    )
