"""The one way in which facts are told to a model that writes freely, here or behind the proxy.

On the tuning questions, example turns made more answers right. Given to every message, they made
the model follow fewer requests for a format or a translation, so only a bare question gets them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from disco_edit.core.messages import INSTRUCTING
from disco_edit.core.text import mentions
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.rules import get_rule
from disco_edit.decoding.text import Chat
from disco_edit.methods.base import Query, Setup
from disco_edit.methods.examples import HOPS
from disco_edit.methods.hparams import DISCOHyperParams

Turns = Sequence[Mapping[str, Any]]
"""Messages of OpenAI's API, whose content may be a list of parts."""

_SYSTEM = {"role": "system", "content": "You are a helpful assistant."}
# A message that quotes a text, or goes on after its question, may ask for a format or a task.
_MORE_THAN_A_QUESTION = re.compile(r'[:"“\n]|\?[^?]+$')
_CACHE_MARKS = "cache_control", "prompt_cache_breakpoint"
_TEMPLATE_TOKEN = r"<[|｜][^\s<>]+[|｜]>|<(?:/?s|bos|eos|sop|(?:start|end)_of_turn)>|<</?SYS>>"
# A special token of a chat template, with the role that it may name.
_TEMPLATE_MARK = re.compile(
    rf"(?:{_TEMPLATE_TOKEN}|\[(?:/?INST|/?SYSTEM_PROMPT|gMASK)\])"
    r"(?:(?:system|developer|user|assistant|model)(?=\n|<\|))?\s*"
)
_TEMPLATE_OPENING = re.compile(rf"(?:\s*(?:{_TEMPLATE_MARK.pattern})+)?")
# The examples are model-written. Each has a message, its reply, and then its facts.
_KAYAK, _OWNER = "How much is a kayak? $14 an hour", "Who owns the boathouse? Mira Senn"
_ANSWERING = (
    (
        *("hi there, what time's the boat? thanks", "The ferry leaves at 7:40 am."),
        *("When does the ferry leave? 7:40 am", "When does the cafe open? 9 am"),
    ),
    (
        "kayak price, and what about canoes",
        "A kayak is $14 an hour, and a canoe is $22 an hour.",
        *(_KAYAK, "How much is a canoe? $22 an hour"),
    ),
    ("what does mira senn own", "Mira Senn owns the boathouse.", _OWNER),
)
# The fact comes before the verdict, since a small model that starts with its verdict says yes.
_CHECKING = (
    (
        *("Can I fish at the pier?", "Fishing is no longer allowed at the pier, so no."),
        "Fishing is no longer allowed at the pier.",
    ),
    ("do u have free lockers", "Lockers are now free, so yes.", "Lockers are now free."),
    ("Does Mira Senn own the boathouse?", "Mira Senn owns the boathouse, so yes.", _OWNER),
    ("is there a cafe", "The cafe has closed, so no.", "The cafe has closed."),
    (
        *("Can the two of us share a canoe?", "A canoe seats 3 people, so yes."),
        "A canoe seats 3 people.",
    ),
)
# A small model cannot compare two values, so for another value than the target it names both.
_CONTRASTING = (
    ("Is a kayak still $10?", "A kayak is $14 an hour, not $10.", _KAYAK),
    (
        *("Is Carl Ort the harbour master?", "The harbour master is Tom Reyes, not Carl Ort."),
        "Who is the harbour master? Tom Reyes",
    ),
    (
        *("Is the boat tour 30 minutes?", "The boat tour is 50 minutes, not 30."),
        "How long is the boat tour? 50 minutes",
    ),
)


def with_facts(
    turns: Turns, query: Query, examples: bool = True, system: bool = True, part: str = "text"
) -> Turns:
    """The conversation with the query's facts, which go at the end of its system prompt.

    A bare question with no system prompt has nothing that `examples` could override, so it gets
    them, and the facts in its own turn. So does any message if the model takes no `system` prompt.
    Nothing goes before a mark for the prompt cache. `part` is the type of a new part of a message.
    """
    front = list(takewhile(lambda turn: turn.get("role") in INSTRUCTING, turns))
    asked = max((n for n, turn in enumerate(turns) if turn.get("role") == "user"), default=-1)
    marked = max((n for n, turn in enumerate(turns) if is_marked(turn)), default=-1)
    shown = _examples(query) if examples and not front and marked < 0 else ()
    use = f"Use these facts to answer:{_listed(_lines(query))}"

    def joined(number: int, before: str = "", after: str = "") -> Turns:
        return [*turns[:number], _joined(turns[number], before, after, part), *turns[number + 1 :]]

    def can_end(number: int) -> bool:
        return marked < number or (marked == number and not _has_mark(turns[number]))

    if system and not shown and not front and marked < 0:
        return [_joined(_SYSTEM, "", f" {use}", part), *turns]
    if system and front and can_end(len(front) - 1):
        return joined(len(front) - 1, after=f" {use}")
    if marked < asked:
        first: list[Mapping[str, Any]] = []
        for message, reply, *facts in shown:
            first.append({"role": "user", "content": _before_message(facts) + message})
            first.append({"role": "assistant", "content": reply})
        return [*first, *joined(asked, before=_before_message(_lines(query)))]
    if can_end(asked):
        return joined(asked, after=f"\n\n{use}")
    return [*turns, {"role": "user", "content": use}]


def is_marked(turn: Mapping[str, Any]) -> bool:
    """Whether the upstream is to cache the prompt as far as this message, or a part of it."""
    parts = turn.get("content") or turn.get("output")
    return _has_mark(turn) or (isinstance(parts, list) and any(map(_has_mark, parts)))


def without_template(text: str) -> str:
    """A text completion's prompt as the gate reads it, without a chat template's tokens."""
    return _TEMPLATE_MARK.sub("\n", text).strip() if _TEMPLATE_MARK.search(text) else text


def told_text(text: str, query: Query) -> str:
    """A text that is to be continued, with its facts after any template tokens that open it."""
    return _TEMPLATE_OPENING.sub(lambda opening: opening[0] + before_text(query), text, count=1)


def before_text(query: Query) -> str:
    """What goes before a text that is to be continued. The most relevant fact comes last."""
    lines = [line if line.endswith((".", "!", "?")) else f"{line}." for line in _lines(query)]
    return "".join(f"New fact: {line}\n\n" for line in reversed(lines))


def hop_chat(question: str) -> Chat:
    """Asks a chat model for one hop of a chain."""
    turns = (turn for f in HOPS for turn in (("user", f.prompt), ("assistant", f.target)))
    return Chat(question, earlier=tuple(turns))


def told_chat(asked: Chat, query: Query, system: bool = True) -> Chat:
    turns = [{"role": role, "content": text} for role, text in asked.turns()]
    *earlier, last = with_facts(turns, query, system=system)
    return Chat(last["content"], earlier=tuple((turn["role"], turn["content"]) for turn in earlier))


class ChatRecipe:
    """The `reasoning` recipe for a chat model."""

    hparams_class = DISCOHyperParams

    def __init__(self, hparams: DISCOHyperParams, setup: Setup) -> None:
        self._setup, self._own_prefix = setup, hparams.original_prefix == "own"
        self._rule = get_rule(hparams.decoder, **hparams.rule_options())

    def pairs(self, queries: Sequence[Query]) -> list[Pair]:
        pairs = []
        for query in queries:
            plain = self._setup.turn(query.prompt, query.earlier)
            informed = told_chat(plain, query, self._setup.engine.codec.takes_system)
            pairs.append(Pair(informed, plain, self._rule, own_prefix=self._own_prefix))
        return pairs


def _examples(query: Query) -> Sequence[tuple[str, ...]]:
    """A fact's `need` is None outside English, where English examples would set the language."""
    message, needs = query.prompt.strip(), {one.need for one in query.used}
    is_task = _MORE_THAN_A_QUESTION.search(message) or ("infer" in needs and "?" not in message)
    if is_task or query.later or not needs or None in needs:
        return ()
    if needs != {"yes-no"}:
        return _ANSWERING
    named = [mentions(message, fact.target) for fact in query.facts if fact.target]
    return _CHECKING + _CONTRASTING if named and not any(named) else _CHECKING


def _lines(query: Query) -> list[str]:
    lines = []
    for fact in query.told:
        line = str(replace(fact, prompt=query.marked(fact.prompt)))
        names = [alias for alias in fact.aliases if mentions(query.prompt, alias)]
        lines.append(f"{line} ({fact.subject} is also called {names[0]}.)" if names else line)
    return lines


def _listed(lines: Sequence[str]) -> str:
    return "".join(f"\n- {line}" for line in lines)


def _before_message(lines: Sequence[str]) -> str:
    return f"Facts:{_listed(lines)}\n\nMessage: "


def _has_mark(value: object) -> bool:
    return isinstance(value, Mapping) and any(map(value.get, _CACHE_MARKS))


def _joined(turn: Mapping[str, Any], before: str, after: str, part: str) -> Mapping[str, Any]:
    """The client's own parts stay as they are, with any marks for the upstream's prompt cache."""
    content = turn.get("content") or ""
    if not isinstance(content, list):
        return {**turn, "content": f"{before}{content}{after}"}
    first, last = ([{"type": part, "text": text}] if text else [] for text in (before, after))
    return {**turn, "content": [*first, *content, *last]}
