"""A fact as the memory holds it, and the ways in which users give one."""

import hashlib
import json
import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, fields, replace
from typing import Any, TypeVar

from disco_edit.core.dates import FIRST_DAY, LAST_DAY, optional_date
from disco_edit.core.errors import InputError, field_error, suggest
from disco_edit.core.files import HALF_A_CHARACTER, SURROGATE
from disco_edit.core.text import QUESTION_WORD, folded

MAX_CHARACTERS = 2000
MAX_ITEMS = 100
LISTS = {"aliases": "names", "wordings": "questions", "outdated": "values"}
"""The fields that are lists, and what a message calls their items."""
REACH = "scope", "valid_from", "valid_until"
"""The fields that say for whom and when a fact is used."""
OPTIONAL = frozenset({"subject", "source", "verbatim", *LISTS, *REACH})

_QUESTION_END = re.compile(r"[?？؟]$")
_STATEMENT = re.compile(r"[.!。！][\"'”’)]*$|[:\n]")
_YES, _NO = ("yes", "true", "1", "x"), ("no", "false", "0", "")

Value = TypeVar("Value")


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
    verbatim: bool = False
    """Whether a message that plainly asks this question gets the target itself as its reply."""
    outdated: tuple[str, ...] = ()
    """What a model says in the target's place, oldest first."""
    scope: str | None = None
    """The customer, product or tenant that alone sees this fact."""
    valid_from: str | None = None
    valid_until: str | None = None
    """The first and the last day on which it is used, in ISO 8601 and UTC."""
    omitted: InitVar[frozenset[str]] = frozenset()
    """The fields that the user left out. It is no field, so it is never compared or stored."""
    checksum: InitVar[str] = ""
    """For a row of an export, the checksum of the version that it was made from."""

    def __post_init__(self, omitted: frozenset[str], checksum: str) -> None:
        vars(self).update(omitted=omitted, checksum=checksum)

    def is_valid(self, first: str | None, last: str | None) -> bool:
        """Whether it is valid on any day of a period. None leaves that end open."""
        start = max(self.valid_from or FIRST_DAY, first or FIRST_DAY)
        return start <= min(self.valid_until or LAST_DAY, last or LAST_DAY)

    def __str__(self) -> str:
        return f"{self.prompt} {self.target}".strip()


FIELDS = tuple(one.name for one in fields(Fact))
FactLike = Fact | str | Sequence[str | None]


def normalised(prompt: str) -> str:
    """A fact's key: its prompt without letter case, extra spaces or final punctuation.

    A short command-line flag keeps its case, since `-v` and `-V` are different flags. Files hold
    these keys, so a change here needs a new format.
    """
    return " ".join(folded(unicodedata.normalize("NFC", prompt)).split()).rstrip(" ?.!:。？！")


def identity(fact: Fact) -> tuple[str | None, ...]:
    """No two facts in use agree in all of this."""
    prompt, subject = normalised(fact.prompt), normalised(fact.subject or "")
    return prompt, subject, fact.scope, fact.valid_from, fact.valid_until


def checksum(fact: Fact) -> str:
    """It tells a stored version from another memory's with its id. The letter keeps it text."""
    values = json.dumps([fact.id, fact.target, *identity(fact)])
    return f"v{hashlib.sha256(values.encode()).hexdigest()[:12]}"


def exported_checksum(fact: Fact) -> str:
    return str(vars(fact)["checksum"])  # to a type checker, an InitVar is no attribute


def omitted_fields(fact: Fact) -> frozenset[str]:
    return frozenset(vars(fact)["omitted"])


def new_fact(
    prompt: str,
    target: str | None = None,
    subject: str | None = None,
    where: str = "the fact",
    **given: object,
) -> Fact:
    """A checked fact, without outer spaces. `where` is how a message names it.

    `given` has the other `OPTIONAL` fields. One that is absent or None is left out.
    """
    for name in given.keys() - OPTIONAL:
        raise TypeError(f"A fact has no field {name!r}. {suggest(name, sorted(OPTIONAL))}")
    given["subject"] = subject
    prompt = checked_text(where, "prompt", prompt, required=True)
    target = checked_text(where, "target", target, required=target is not None)
    fact = Fact(
        prompt,
        target,
        checked_text(where, "subject", subject) or None,
        aliases=_checked_list(where, "aliases", given.get("aliases")),
        source=checked_text(where, "source", given.get("source")) or None,
        wordings=_checked_list(where, "wordings", given.get("wordings"), prompt),
        verbatim=_checked(where, "verbatim", given.get("verbatim"), boolean),
        outdated=_checked_list(where, "outdated", given.get("outdated"), target),
        **checked_reach(where, given),
        omitted=frozenset(name for name in OPTIONAL if given.get(name) is None),
    )
    if fact.aliases and not fact.subject:
        problem = "these are other names of the subject, but 'subject' is empty. Fill it in."
        raise field_error(where, ("aliases",), problem)
    return fact


def checked_reach(where: str, given: Mapping[str, object]) -> dict[str, Any]:
    """The scope and the dates among the given values."""
    first, last = (_checked(where, name, given.get(name), _optional_day) for name in REACH[1:])
    if first and last and last < first:
        problem = f"{last} is before 'valid_from', {first}. Correct one of the dates."
        raise field_error(where, ("valid_until",), problem)
    scope = checked_text(where, "scope", given.get("scope")) or None
    return {"scope": scope, "valid_from": first, "valid_until": last}


def is_question(text: str) -> bool:
    starts_as_one = QUESTION_WORD.match(text) and not _STATEMENT.search(text)
    return bool(_QUESTION_END.search(text) or starts_as_one)


def answered(fact: Fact, where: str = "the fact") -> Fact:
    """The fact, unless it is a question alone, which would be found in the place of its answer."""
    if not fact.target and is_question(fact.prompt):
        problem = "is empty, and the prompt is a question. Give the answer, or end a sentence"
        raise field_error(where, ("target",), f"{problem} with a full stop.")
    return fact


def inheriting(fact: Fact, old: Fact | None, names: Iterable[str]) -> Fact:
    """The fact, with the old one's values for those of these fields that it leaves out."""
    if not old:
        return fact
    left_out = omitted_fields(fact).intersection(names)
    fact = replace(fact, **{name: getattr(fact, name) or getattr(old, name) for name in left_out})
    checked_reach(f"the new version of fact {old.id}", vars(fact))
    return fact


def relabelled(
    facts: Sequence[Fact], documents: Sequence[str], where: str, **given: str | None
) -> tuple[list[Fact], list[str]]:
    """A file's facts and the sources of its documents, with the `source` and `REACH` of an import.

    For a folder, `source` takes the place of the folder's name.
    """
    name = checked_text(where, "source", given.get("source"))
    reach = {field: value for field, value in checked_reach(where, given).items() if value}
    folder = next((one for one in documents if one.endswith("/")), None)
    name = name.rstrip("/") if documents else name  # a final slash marks a folder

    def renamed(source: str) -> str:
        if name and folder and source.startswith(folder):
            return f"{name}/{source.removeprefix(folder)}"
        return name or source

    def with_labels(fact: Fact) -> Fact:
        for key, value in reach.items():
            if (own := getattr(fact, key)) not in (None, value):
                problem = f"is {own!r} for {fact.prompt[:80]!r}, and {value!r} for the import."
                raise field_error(where, (key,), f"{problem} Give only one of them.")
        if fact.scope != reach.get("scope", fact.scope):  # an export is copied into the scope
            fact = replace(fact, id=0)
        labels = checked_reach(f"{where}: {fact.prompt[:80]!r}", vars(fact) | reach)
        return replace(fact, source=renamed(fact.source or "") or None, **labels)

    return list(map(with_labels, facts)), list(map(renamed, documents))


def new_facts(facts: Iterable[FactLike]) -> list[Fact]:
    """Checked facts from sentences, `Fact`s and `(prompt, target[, subject])`."""
    if isinstance(facts, str) or not isinstance(facts, Iterable):
        raise InputError("add_all takes a list of facts. Use `add` for one.")
    if isinstance(facts, Mapping):
        raise InputError("add_all takes a list of facts. For a dictionary, give its `.items()`.")
    named = ((fact, f"fact {number}") for number, fact in enumerate(facts, start=1))
    return [answered(_checked_fact(fact, where), where) for fact, where in named]


def completed(
    fact: Fact, stored: Fact | None, replaced: Fact | None = None, earlier: Sequence[Fact] = ()
) -> Fact:
    """The fact, with what it keeps of the `stored` one with its prompt and of the `replaced` one.

    A field that is left out keeps its stored value, unless the subjects differ. A replaced target
    becomes outdated. What the stored fact inherited from its `earlier` versions stays as well.
    """
    kept: dict[str, Any] = {}
    older: Sequence[str] = ()
    if stored and same_subject(fact, stored):
        kept = {
            name: getattr(stored, name) for name in omitted_fields(fact) if not getattr(fact, name)
        }
        if not _same_target(fact, stored):
            kept.pop("source", None)  # it says where the old target came from
        if not (fact.subject or kept.get("subject")):
            kept.pop("aliases", None)
        inherited = set(map(normalised, _former_answers(fact, earlier)))
        older = kept.pop("outdated", [v for v in stored.outdated if normalised(v) in inherited])
    fact = replace(fact, omitted=frozenset(), **kept)
    return _with_older(fact, [*older, *_former_answers(fact, filter(None, (replaced, stored)))])


def with_wordings(fact: Fact, wordings: Iterable[str]) -> Fact:
    """A stored fact with more wordings after its own, checked."""
    where = f"fact {fact.id}"
    if not (given := _checked_list(where, "wordings", wordings)):
        raise field_error(where, ("wordings",), "is empty. Give at least one question.")
    merged = _checked_list(where, "wordings", (*fact.wordings, *given), fact.prompt)
    return replace(fact, wordings=merged)


def with_outdated(fact: Fact, values: Iterable[str]) -> Fact:
    """A stored fact with more outdated values after its own, checked."""
    new = _checked_list(f"fact {fact.id}", "outdated", values, fact.target, *fact.outdated)
    return _with_older(replace(fact, outdated=new), fact.outdated)


def checked_text(where: str, name: str, value: object, required: bool = False) -> str:
    """A field's text, without outer spaces."""
    text = (_checked(where, name, value, optional_text) or "").strip()
    if required and not text:
        raise field_error(where, (name,), "is empty. Fill it in.")
    if len(text) > MAX_CHARACTERS:
        problem = f"has {len(text)} characters, and the limit is {MAX_CHARACTERS}."
        raise field_error(where, (name,), f"{problem} Split it into several facts.")
    return text


def optional_text(value: object) -> str | None:
    """Text exactly as it is written, or None for a blank."""
    if _is_missing(value):
        return None
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        raise ValueError(f"must be text, not {reprlib.repr(value)}. Give one quoted string.")
    if SURROGATE.search(text := str(value)):
        raise ValueError(HALF_A_CHARACTER)
    return text if text.strip() else None


def boolean(value: object) -> bool:
    """A yes or a no, as people type it. A blank is a no."""
    word = "" if _is_missing(value) else str(value).strip().lower()
    if word not in (*_YES, *_NO):
        raise ValueError(f"must be yes or no, not {reprlib.repr(value)}. Write one of those.")
    return word in _YES


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _optional_day(value: object) -> str | None:
    return None if _is_missing(value) else optional_date(value)


def _checked(where: str, name: str, value: object, read: Callable[[object], Value]) -> Value:
    try:
        return read(value)
    except ValueError as error:
        raise field_error(where, (name,), str(error)) from None


def _checked_list(where: str, name: str, given: Any, *taken: str) -> tuple[str, ...]:
    """A field's distinct texts, without any that is `taken`. One text is a list of one."""
    is_list = isinstance(given, Iterable) and not isinstance(given, (str, bytes, Mapping))
    texts = (checked_text(where, name, item) for item in (given if is_list else [given]))
    items = tuple(filter(None, dict.fromkeys(texts)))
    if taken and items:
        items = _other_than(taken, items)
    if len(items) > MAX_ITEMS:
        problem = f"has {len(items)} {LISTS[name]}, and the limit is {MAX_ITEMS}."
        raise field_error(where, (name,), f"{problem} Keep the usual ones.")
    return items


def _checked_fact(given: FactLike, where: str) -> Fact:
    if isinstance(given, Fact):
        others = {name: getattr(given, name) for name in OPTIONAL}
        fact = new_fact(given.prompt, given.target or None, where=where, **others)
        return replace(fact, omitted=omitted_fields(given))
    parts: Any = (given,) if isinstance(given, str) else given
    if not isinstance(parts, Sequence) or not 1 <= len(parts) <= 3:
        raise InputError(f"{where}: give a sentence or (prompt, target[, subject]).")
    target, subject = (*parts[1:], None, None)[:2]
    return new_fact(parts[0], target, subject, where)


def _other_than(taken: Iterable[str], texts: Iterable[str]) -> tuple[str, ...]:
    """The texts that repeat neither a taken one nor an earlier one, once normalised."""
    first = dict.fromkeys(map(normalised, taken), "")
    for text in texts:
        first.setdefault(normalised(text), text)
    return tuple(filter(None, first.values()))


def same_subject(fact: Fact, other: Fact) -> bool:
    return len({normalised(one.subject) for one in (fact, other) if one.subject}) < 2


def _same_target(fact: Fact, other: Fact) -> bool:
    return normalised(fact.target) == normalised(other.target)


def _former_answers(fact: Fact, replaced: Iterable[Fact]) -> list[str]:
    """The outdated values and targets of those replaced facts that gave another answer."""
    visible = (old for old in replaced if old.scope in (None, fact.scope))
    others = (old for old in visible if old.target and not _same_target(fact, old))
    return [v for old in others if same_subject(fact, old) for v in (*old.outdated, old.target)]


def _with_older(fact: Fact, older: Iterable[str]) -> Fact:
    """The fact with older outdated values before its own. Past the limit, the oldest go."""
    values = (*_other_than((fact.target, *fact.outdated), older), *fact.outdated)
    return replace(fact, outdated=values[-MAX_ITEMS:])
