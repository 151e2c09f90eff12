"""Sentences that give one thing different values, and which release of a changelog each is from.

The judge compares a question with a fact, and cannot do this for two statements.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from packaging.version import Version

from disco_edit.core.facts import Fact
from disco_edit.core.text import folded, sentences
from disco_edit.ingest.changelogs import entry_of

_FORMS = (
    re.compile(
        r"(?:changed?|set|raised?|increased?|lower(?:ed)?|reduced?|decreased?) "
        r"(?P<topic>.+?)(?: from .+?)? (?P<verb>to) (?P<rest>.+)"
    ),
    re.compile(
        r"(?P<topic>.+?) (?P<verb>is|are|defaults? to|has|have|costs?|lasts?|takes?) (?P<rest>.+)"
    ),
)
_BEING = "to", "is", "are", "default to", "defaults to"
_FILLER = re.compile(r"\b(?:the|now) |[`*]|[.!]$")
_UNIT = r"(?:(?:milli)?second|minute|hour|day|week|month|year)s?|m?s|[kmgt]i?b"
_VALUE = re.compile(
    rf"[$€£-]?\d+(?:[.,:]\d+)*(?: ?(?:{_UNIT})\b)?|\b(?:(?:en|dis)abled|true|false)\b"
    r"|^(?:on|off)(?= by default|$)"
)
_ADDED_OR_REMOVED = re.compile(r"(?:Added|Removed)(?= \()")
_NEGATION = re.compile(r"(?:not|no longer) ")


class Statement(NamedTuple):
    topic: str
    predicate: str
    """What it says of the topic, without the value."""
    value: str


def releases(fact: Fact, other: Fact) -> tuple[Version, Version] | None:
    """Their releases, if they are entries of one changelog, apart from its own sections."""
    if not fact.source or (fact.source, fact.scope) != (other.source, other.scope):
        return None
    first, second = (None if f.target else entry_of(f.prompt, fact.source) for f in (fact, other))
    if first and second and first.section == second.section and first.release != second.release:
        return first.release, second.release
    return None


def statement_of(fact: Fact) -> Statement | None:
    """What a fact of one sentence states, after its headings."""
    headings, text = _split(fact)
    if fact.target:
        return None
    kind = _ADDED_OR_REMOVED.match(headings)
    return _statement(text) or (Statement(_plain(text), "", kind[0]) if kind else None)


def restates(fact: Fact, other: Fact) -> bool:
    """Whether they say the same of one thing under the same headings, but for its value."""
    first, second = statement_of(fact), statement_of(other)
    if not (first and second and first[:2] == second[:2] and first.value != second.value):
        return False
    return _split(fact)[0] == _split(other)[0] or releases(fact, other) is not None


def _split(fact: Fact) -> tuple[str, str]:
    headings, colon, text = fact.prompt.partition(": ")
    return (headings, text) if colon else ("", headings)


def _plain(text: str) -> str:
    return _FILLER.sub("", folded(text))


@lru_cache(4096)
def _statement(text: str) -> Statement | None:
    plain = _plain(text)
    if len(sentences(text)) > 1 or not (found := _FORMS[0].match(plain) or _FORMS[1].match(plain)):
        return None
    topic, verb, rest = found.group("topic", "verb", "rest")
    stated = _NEGATION.sub("", rest, count=1) if _NEGATION.match(rest) else rest
    is_one_word = "default" in f"{topic} {verb}" and " " not in stated
    predicate = "_" if is_one_word else _VALUE.sub("_", stated, count=1)
    return Statement(topic, f"{'is' if verb in _BEING else verb} {predicate}", rest)
