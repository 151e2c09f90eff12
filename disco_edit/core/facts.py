"""A fact as the memory holds it, and the ways in which users give one."""

import math
import reprlib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from disco_edit.core.errors import InputError, field_error
from disco_edit.core.files import HALF_A_CHARACTER, SURROGATE
from disco_edit.core.text import folded

MAX_CHARACTERS = 2000
MAX_ALIASES = 100
MAX_WORDINGS = 100


@dataclass(frozen=True)
class Fact:
    """A prompt and its target, or a plain sentence in `prompt` with an empty target."""

    prompt: str
    target: str = ""
    subject: str | None = None
    id: int = field(default=0, compare=False)
    """The memory assigns it, and never reuses one."""
    aliases: tuple[str, ...] = ()
    """Other names of the subject."""
    source: str | None = field(default=None, compare=False)
    """Where the fact came from, such as the file that was imported."""
    time: str | None = field(default=None, compare=False)
    """When it was stored, in ISO 8601 and UTC. A file in format 1 has no times."""
    wordings: tuple[str, ...] = ()
    """Other questions that this fact answers."""

    def __str__(self) -> str:
        return f"{self.prompt} {self.target}".strip()


FactLike = Fact | str | Sequence[str | None]


class Omitted(tuple[str, ...]):
    """An empty list that the user left out, and which `completed` may take from a stored fact."""


def checked_text(where: str, name: str, value: object, required: bool = False) -> str:
    """A field's text, without outer spaces."""
    try:
        text = (optional_text(value) or "").strip()
    except ValueError as error:
        raise field_error(where, (name,), str(error)) from None
    if required and not text:
        raise field_error(where, (name,), "is empty. Fill it in.")
    if len(text) > MAX_CHARACTERS:
        problem = f"has {len(text)} characters, and the limit is {MAX_CHARACTERS}."
        raise field_error(where, (name,), f"{problem} Split it into several facts.")
    return text


def new_fact(
    prompt: str,
    target: str | None = None,
    subject: str | None = None,
    where: str = "the fact",
    *,
    aliases: Iterable[str] | None = None,
    wordings: Iterable[str] | None = None,
    source: str | None = None,
) -> Fact:
    """A checked fact, without outer spaces. `where` is how a message names it."""
    checked = partial(checked_text, where)
    prompt = checked("prompt", prompt, required=True)
    fact = Fact(
        prompt,
        checked("target", target, required=target is not None),
        checked("subject", subject) or None,
        aliases=_checked_list(where, "aliases", aliases),
        source=checked("source", source) or None,
        wordings=_other_than(prompt, _checked_list(where, "wordings", wordings)),
    )
    if fact.aliases and not fact.subject:
        problem = "these are other names of the subject, but 'subject' is empty. Fill it in."
        raise field_error(where, ("aliases",), problem)
    if len(fact.aliases) > MAX_ALIASES:
        problem = f"has {len(fact.aliases)} names, and the limit is {MAX_ALIASES}."
        raise field_error(where, ("aliases",), f"{problem} Keep the usual ones.")
    if len(fact.wordings) > MAX_WORDINGS:
        problem = f"has {len(fact.wordings)} questions, and the limit is {MAX_WORDINGS}."
        raise field_error(where, ("wordings",), f"{problem} Keep the usual ones.")
    return fact


def _checked_list(where: str, name: str, given: object) -> tuple[str, ...]:
    """A field's distinct texts. One text is taken as a list of one."""
    if given is None or isinstance(given, Omitted):
        return Omitted()
    is_list = isinstance(given, Iterable) and not isinstance(given, (str, bytes, Mapping))
    items: Any = given if is_list else [given]
    return tuple(filter(None, dict.fromkeys(checked_text(where, name, item) for item in items)))


def _other_than(prompt: str, wordings: tuple[str, ...]) -> tuple[str, ...]:
    """The wordings that repeat neither the prompt nor an earlier wording, once normalised."""
    if not wordings:
        return wordings
    first: dict[str, str] = {}
    for text in (prompt, *wordings):
        first.setdefault(normalised(text), text)
    return tuple(first.values())[1:]


def with_wordings(fact: Fact, wordings: Iterable[str]) -> Fact:
    """A stored fact with more wordings after its own, checked."""
    where = f"fact {fact.id}"
    if not (given := _checked_list(where, "wordings", wordings)):
        raise field_error(where, ("wordings",), "is empty. Give at least one question.")
    checked = new_fact(fact.prompt, where=where, wordings=(*fact.wordings, *given))
    return replace(fact, wordings=checked.wordings)


def completed(fact: Fact, stored: Fact | None) -> Fact:
    """The fact, with what it keeps of the stored one that has the same prompt.

    Leaving the wordings out does not drop them, and giving wordings does not drop the subject,
    aliases and source that are left out. A fact about another subject keeps nothing.
    """
    if (
        stored is None
        or len({normalised(one.subject) for one in (fact, stored) if one.subject}) > 1
    ):
        return fact
    if isinstance(fact.wordings, Omitted):
        return replace(fact, wordings=stored.wordings)
    if isinstance(fact.aliases, Omitted):
        subject, source = fact.subject or stored.subject, fact.source or stored.source
        return replace(fact, subject=subject, aliases=stored.aliases, source=source)
    return fact


def new_facts(facts: Iterable[FactLike]) -> list[Fact]:
    """Checked facts from sentences, `Fact`s and `(prompt, target[, subject])`."""
    if isinstance(facts, str) or not isinstance(facts, Iterable):
        raise InputError("add_all takes a list of facts. Use `add` for one.")
    if isinstance(facts, Mapping):
        raise InputError("add_all takes a list of facts. For a dictionary, give its `.items()`.")
    checked = []
    for number, fact in enumerate(facts, start=1):
        fields: Any = (fact,) if isinstance(fact, str) else fact
        options: dict[str, Any] = {}
        if isinstance(fact, Fact):
            fields = fact.prompt, fact.target or None, fact.subject
            options = {"aliases": fact.aliases, "wordings": fact.wordings, "source": fact.source}
        if not isinstance(fields, Sequence) or not 1 <= len(fields) <= 3:
            raise InputError(f"fact {number}: give a sentence or (prompt, target[, subject]).")
        target, subject = (*fields[1:], None, None)[:2]
        checked.append(new_fact(fields[0], target, subject, f"fact {number}", **options))
    return checked


def normalised(prompt: str) -> str:
    """A fact's key: its prompt without letter case, extra spaces or final punctuation.

    A short command-line flag keeps its case, since `-v` and `-V` are different flags. Files hold
    these keys, so a change here needs a new format.
    """
    return " ".join(folded(unicodedata.normalize("NFC", prompt)).split()).rstrip(" ?.!:。？！")


def optional_text(value: object) -> str | None:
    """Text exactly as it is written, or None for a blank."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        raise ValueError(f"must be text, not {reprlib.repr(value)}. Give one quoted string.")
    if SURROGATE.search(text := str(value)):
        raise ValueError(HALF_A_CHARACTER)
    return text if text.strip() else None
