"""What an add or an import would change. Nothing here writes."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from disco_edit.core.facts import (
    REACH,
    Fact,
    checksum,
    completed,
    exported_checksum,
    identity,
    inheriting,
    normalised,
    omitted_fields,
)
from disco_edit.core.pauses import giving_way
from disco_edit.core.text import mentions
from disco_edit.store.store import Change, Plan, Store

_OPEN_CLAIMS = """
    SELECT claims.id, fact, claims.source, target = '', scope, valid_from, valid_until
    FROM claims JOIN versions ON versions.id = fact WHERE open ORDER BY fact
"""
_FIRST_PATH = """
    SELECT path FROM claims LEFT JOIN writes ON writes.id = write WHERE fact = ?
    ORDER BY claims.id LIMIT 1
"""


class _Alike:
    """Facts by prompt, scope and dates, and then by subject. One prompt may have thousands."""

    def __init__(self, store: Store | None = None) -> None:
        self._store, self._groups = store, dict[tuple[str | None, ...], dict[str | None, Fact]]()

    def group(self, fact: Fact) -> dict[str | None, Fact]:
        if (key := identity(replace(fact, subject=None))) not in self._groups:
            stored = self._store.alike(fact) if self._store else ()
            self._groups[key] = {_subject(old): old for old in stored}
        return self._groups[key]

    def candidates(self, fact: Fact) -> list[Fact]:
        """Those whose subject is the fact's own, or is missing from one of the two."""
        group = self.group(fact)
        subjects = (_subject(fact), "") if _subject(fact) else group
        return [group[subject] for subject in subjects if subject in group]


def plan_add(fact: Fact, store: Store, replaces: int | None = None) -> Plan:
    """The fact becomes the newest, even if it is there already."""
    with store.transaction():
        named = None if replaces is None else store.get(replaces)
        given = inheriting(replace(fact, id=0, time=None), named, REACH)
        alike = store.alike(given)
    same = _version(given, alike, named)
    fact, old = completed(given, same, named), _distinct(named, same)
    if old == (fact,):
        return Plan([Change(replace(fact, id=old[0].id), (), (given.source,))])
    return Plan([Change(fact, old, (fact.source,))])


def plan_import(
    facts: Iterable[Fact],
    store: Store | None,
    matching: Collection[str] = (),
    path: Path | None = None,
) -> Plan:
    """Of several versions of one fact, the last is kept. None is a memory not yet made.

    The stored passages of the `matching` documents and folders go if `facts` lacks them. A folder's
    name ends with a slash. `path` is where the facts were read.
    """
    store, facts = store or Store(None, create_for="a preview"), list(facts)
    plan = Plan([], path=path.resolve().as_uri() if path else None)
    with store.transaction():
        rows, origins = [], {}
        for fact in giving_way(facts):
            origin = _origin(fact, store)
            fact = inheriting(fact, origin, ("subject", *REACH))
            if origin and store.among("in_use", [origin.id]):
                origins[identity(fact)] = origin
            elif origin and (later := store.other_versions(origin, "in_use")):
                is_own_edit = plan.path and store.query(_FIRST_PATH, later[-1].id) == [(plan.path,)]
                if fact == origin or not is_own_edit:
                    _add_row(plan, store, fact, (fact.source,), later[-1], superseded=True)
                    continue
                origins[identity(fact)] = later[-1]
            rows.append(fact)
        latest, skipped = _latest(rows)
        listed, taken = {identity(fact) for fact, _ in giving_way(latest)}, set[int]()
        stored = _Alike(store)
        for fact, sources in giving_way(latest):
            # A stored fact that has a row of its own is no version of any other row.
            origin, alike = origins.get(identity(fact)), stored.candidates(fact)
            free = {
                old.id
                for old in filter(None, (origin, *alike))
                if identity(old) == identity(fact)
                or (old.id not in taken and identity(old) not in listed)
            }
            origin = origin if origin and origin.id in free else None
            same = _version(fact, [old for old in alike if old.id in free], origin)
            taken.update(old.id for old in _distinct(origin, same))
            is_older = bool(same and not origin and _is_before(fact.time, same.time))
            _add_row(plan, store, fact, sources, same, origin, is_older)
        if matching:
            _withdraw(plan, store, matching, facts)
        return replace(plan, skipped=skipped, repeated=_is_repeated(plan, store))


def _add_row(
    plan: Plan,
    store: Store,
    given: Fact,
    sources: tuple[str | None, ...],
    same: Fact | None,
    origin: Fact | None = None,
    superseded: bool = False,
) -> None:
    """A file does not list what its first import made outdated, and a second must keep that."""
    old, stored = _distinct(origin, same), origin or same
    earlier = store.linked(stored, "retired") if stored and stored.outdated else []
    keeps_time = not stored or (not origin and _is_before(stored.time, given.time))
    fact = completed(given, stored, earlier=earlier) if stored else given
    fact = replace(fact, id=0, time=given.time if keeps_time else None)
    if old == (fact,):
        plan.unchanged.append(Change(old[0], (), sources))
    elif superseded:
        plan.superseded.append((given, old[0]))
    else:
        plan.changes.append(Change(fact, old, (*filter(None, sources), fact.source)))


def _version(fact: Fact, alike: Sequence[Fact], named: Fact | None) -> Fact | None:
    """Of the facts with its prompt, scope and dates, the one that this fact is a version of.

    A missing subject agrees with one that the prompt names, or whose fact has the same target.
    A subject that is left out also agrees with that of the only such fact.
    """
    left_out = not fact.subject and "subject" in omitted_fields(fact)
    if left_out and named in alike:
        return named
    if exact := [old for old in alike if identity(old) == identity(fact)]:
        return exact[0]
    unnamed = [old for old in alike if not (old.subject and fact.subject)]
    same_target = [old for old in unnamed if normalised(old.target) == normalised(fact.target)]
    found = same_target or [old for old in unnamed if left_out or _names_subject(old, fact)]
    return found[0] if len(found) == 1 else None


def _names_subject(fact: Fact, other: Fact) -> bool:
    """Whether only one of the two has a subject, which their prompt names."""
    subjects = [one.subject for one in (fact, other) if one.subject]
    return len(subjects) == 1 and mentions(fact.prompt, subjects[0])


def _latest(
    facts: Sequence[Fact],
) -> tuple[list[tuple[Fact, tuple[str | None, ...]]], list[tuple[Fact, Fact]]]:
    """The last version of each fact with the sources that have it, and the versions left out."""
    seen, groups = _Alike(), dict[tuple[str | None, ...], list[Fact]]()
    for fact in giving_way(facts):
        loose = (old for old in seen.candidates(fact) if not fact.id and _names_subject(old, fact))
        earlier = (group := seen.group(fact)).get(_subject(fact)) or next(loose, None)
        before = groups.pop(identity(group.pop(_subject(earlier)))) if earlier else []
        before.append(fact)
        group[_subject(fact)], groups[identity(fact)] = fact, before
    latest, skipped = [], []
    for versions in groups.values():
        last = versions[-1]
        latest.append((last, tuple(one.source for one in versions if str(one) == str(last))))
        skipped += [(one, last) for one in versions if one != last]
    return latest, skipped


def _origin(fact: Fact, store: Store) -> Fact | None:
    """The stored version that a row was exported from. Another memory's ids mean nothing here."""
    for stored in store.among("versions", [fact.id]) if fact.id else ():
        if given := exported_checksum(fact):
            return stored if given == checksum(stored) else None
        if (identity(fact), fact.time) == (identity(stored), stored.time):
            return stored
    return None


def _withdraw(plan: Plan, store: Store, matching: Collection[str], facts: Sequence[Fact]) -> None:
    """Passages of another scope or period stay, as do questions that cite the document."""
    folders = tuple(source for source in matching if source.endswith("/"))
    reaches = {(one.scope, one.valid_from, one.valid_until): one for one in facts}.values()
    kept = {(one.fact.id, source) for one in plan.unchanged for source in one.sources}
    staying = {one.fact.id for one in plan.unchanged}
    staying |= {old.id for one in plan.changes for old in one.replaced}
    documents, lost = set(matching), set()
    for claim, fact, source, is_passage, scope, *dates in store.query(_OPEN_CLAIMS):
        is_theirs = source in documents or (source or "").startswith(folders)
        is_met = any(one.scope == scope and one.is_valid(*dates) for one in reaches)
        if is_theirs and is_passage and is_met and (fact, source) not in kept:
            plan.withdrawn.append(claim)
            lost.add(fact)
        else:
            staying.add(fact)
    plan.removed.extend(store.among("in_use", lost - staying))


def _is_repeated(plan: Plan, store: Store) -> bool:
    if plan.changes or plan.withdrawn:
        return False
    if not plan.unchanged:
        return True
    wanted = {(one.fact.id, source) for one in plan.unchanged for source in one.sources}
    ids = {one.fact.id for one in plan.unchanged}
    for [write] in store.query("SELECT write FROM claims WHERE open AND fact = ?", min(ids)):
        claims = set(store.query("SELECT fact, source FROM claims WHERE open AND write = ?", write))
        if wanted <= claims and ids == {fact for fact, _ in claims}:
            return True
    return False


def _is_before(time: str | None, other: str | None) -> bool:
    """False if either is unknown, as it is after a spreadsheet has rewritten it."""
    with suppress(ValueError, TypeError):
        return datetime.fromisoformat(time or "") < datetime.fromisoformat(other or "")
    return False


def _subject(fact: Fact) -> str:
    return normalised(fact.subject or "")


def _distinct(*facts: Fact | None) -> tuple[Fact, ...]:
    return tuple({fact.id: fact for fact in facts if fact}.values())
