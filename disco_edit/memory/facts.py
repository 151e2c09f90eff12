"""A fact as the memory holds it, and the ways in which users give one."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from disco_edit.datasets import Edit
from disco_edit.datasets.fields import optional_text
from disco_edit.datasets.validation import field_error
from disco_edit.errors import InputError

MAX_CHARACTERS = 2000
MAX_ALIASES = 100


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
    aliases: Iterable[str] = (),
    source: str | None = None,
) -> Fact:
    """A checked fact, without outer spaces. `where` is how a message names it."""
    checked = partial(checked_text, where)
    given = aliases if isinstance(aliases, Iterable) and not isinstance(aliases, str) else [aliases]
    names = dict.fromkeys(checked("aliases", name) for name in given)
    fact = Fact(
        checked("prompt", prompt, required=True),
        checked("target", target, required=target is not None),
        checked("subject", subject) or None,
        aliases=tuple(filter(None, names)),
        source=checked("source", source) or None,
    )
    if fact.aliases and not fact.subject:
        problem = "these are other names of the subject, but 'subject' is empty. Fill it in."
        raise field_error(where, ("aliases",), problem)
    if len(fact.aliases) > MAX_ALIASES:
        problem = f"has {len(fact.aliases)} names, and the limit is {MAX_ALIASES}."
        raise field_error(where, ("aliases",), f"{problem} Keep the usual ones.")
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
            options = {"aliases": fact.aliases, "source": fact.source}
        if not isinstance(fields, Sequence) or not 1 <= len(fields) <= 3:
            raise InputError(f"fact {number}: give a sentence or (prompt, target[, subject]).")
        target, subject = (*fields[1:], None, None)[:2]
        checked.append(new_fact(fields[0], target, subject, f"fact {number}", **options))
    return checked


def facts_of(edits: Iterable[Edit]) -> list[Fact]:
    return [
        new_fact(fact.prompt, fact.target or None, fact.subject, edit.source, aliases=fact.aliases)
        for edit in edits
        for fact in edit.facts
    ]


def normalised(prompt: str) -> str:
    """A fact's key: its prompt without letter case, extra spaces or final punctuation."""
    return " ".join(unicodedata.normalize("NFC", prompt).casefold().split()).rstrip(" ?.!:。？！")
