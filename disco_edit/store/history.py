"""The writes that made a memory. Taking one back, or restoring a version, is a write too."""

from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote

from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact, identity
from disco_edit.store import schema
from disco_edit.store.store import Change, Store, UnknownIdError, as_list

_CHANGES = "changes JOIN claims ON claims.id = claim"
_WRITES = f"""
    WITH counted AS (
        SELECT changes.write AS id,
            COUNT(DISTINCT CASE WHEN opened AND moved THEN fact END) AS stored,
            COUNT(DISTINCT CASE WHEN moved AND NOT opened THEN fact END) AS replaced,
            COUNT(DISTINCT CASE WHEN opened AND NOT moved THEN fact END) AS unchanged,
            COALESCE(MIN(CASE WHEN opened AND moved THEN fact END), MIN(fact)) AS first
        FROM {_CHANGES} GROUP BY changes.write
    )
    SELECT writes.id, writes.time, writes.source, IFNULL(stored, 0), IFNULL(replaced, 0),
        IFNULL(unchanged, 0), IFNULL(TRIM(prompt || ' ' || target), ''), undoes
    FROM writes LEFT JOIN counted USING (id) LEFT JOIN versions ON versions.id = first
    ORDER BY writes.id DESC
"""
_MOVED = f"""versions WHERE id IN (
    SELECT fact FROM {_CHANGES} WHERE changes.write = ? AND moved AND opened = ?
) ORDER BY id"""
_SWITCHED = f"""
    SELECT claim, opened, open, fact, replaced_by
    FROM {_CHANGES} JOIN versions ON versions.id = fact WHERE changes.write = ?
"""
_LAST_TO_CLOSE = f"SELECT MAX(write) FROM changes WHERE NOT opened AND claim IN {schema.LIST}"
_OTHER_WRITES = f"SELECT write FROM claims WHERE open AND fact = ? AND id NOT IN {schema.LIST}"


class Write(NamedTuple):
    id: int
    time: str
    source: str | None
    stored: int
    replaced: int
    """The number of facts that it took out of use, with or without a new version."""
    unchanged: int
    first: str
    """The text of its first fact."""
    undoes: int | None
    undone: bool = False


class Contents(NamedTuple):
    """The facts that a write brought into use, and those that it took out of use."""

    stored: list[Fact]
    replaced: list[Fact]


def writes(store: Store) -> list[Write]:
    """Newest first. Erased facts are not counted, and facts from format 1 have no write."""
    found, undone = [], set()
    for write in (Write(*row) for row in store.query(_WRITES)):
        found.append(write._replace(undone=write.id in undone))
        if write.id not in undone:
            undone.add(write.undoes)
    return found


def imported_files(store: Store) -> dict[int, str]:
    """By write, the name of the file or folder that it read. Its facts may name other sources."""
    rows = store.query("SELECT id, path FROM writes WHERE path NOT NULL")
    return {write: unquote(uri.rpartition("/")[2]) for write, uri in rows}


def current_version(store: Store, fact_id: int) -> Fact | None:
    """The fact with this id if it is in use, or else the version that is in use in its place."""
    with store.transaction():
        if in_use := store.among("in_use", [fact_id]):
            return in_use[0]
        for old in store.among("versions", [fact_id]):
            for version in reversed(store.other_versions(old, "in_use")):
                return version
        return None


def next_to_undo(store: Store) -> Write:
    """The newest write that stands and is no undo, so that undoing again goes further back."""
    for write in writes(store):
        if not (write.undone or write.undoes):
            return write
    raise UnknownIdError(f"{store.name}: its history has nothing left to undo.")


def contents(store: Store, write: int) -> Contents:
    with store.transaction():
        if not store.query("SELECT 1 FROM writes WHERE id = ?", str(write)):
            raise UnknownIdError(f"{store.name}: its history has no write {write}.")
        return Contents(*(store.facts_from(_MOVED, write, opened) for opened in (True, False)))


def undo_write(store: Store, write: int | None = None) -> tuple[int, Contents]:
    """Take a write back, and give the id and the contents of the write that does so.

    A fact that another write also has stays in use, and what it replaced stays out of use.
    """
    with store.transaction(write=True):
        write = next_to_undo(store).id if write is None else write
        contents(store, write)
        if any(one.id == write and one.undone for one in writes(store)):
            raise InputError(f"{store.name}: write {write} is undone already.")
        rows = store.query(_SWITCHED, write)
        if lost := [claim for claim, opened, is_open, *_ in rows if opened and not is_open]:
            [[later]] = store.query(_LAST_TO_CLOSE, as_list(lost))
            raise InputError(
                f"{store.name}: write {later} changed the same facts after write {write}. "
                "Undo that one first."
            )
        to_close: dict[int, list[int]] = {}
        for claim, _, _, fact, _ in (row for row in rows if row[1]):
            to_close.setdefault(fact, []).append(claim)
        to_open = []
        for claim, *_, successor in (row for row in rows if not (row[1] or row[2])):
            keepers = store.query(_OTHER_WRITES, successor, as_list(to_close.get(successor, ())))
            if successor not in to_close or not keepers:
                to_open.append(claim)
                continue
            for [keeper] in keepers:  # undoing the last of these will bring the old version back
                store.query("INSERT OR IGNORE INTO changes VALUES (?, ?, 0, 0)", keeper, claim)
        undo, _ = store.start_write(None, undoes=write)
        store.switch(undo, to_open, [claim for own in to_close.values() for claim in own])
        done = contents(store, undo)
        restored = {identity(fact): fact.id for fact in done.stored}
        for fact in {identity(replace(one, subject=None)): one for one in done.stored}.values():
            for other in store.alike(fact):
                if restored.get(identity(other), other.id) != other.id:
                    raise InputError(
                        f"{store.name}: fact {other.id} has the prompt of a fact that write "
                        f"{write} replaced. Undo or remove it first."
                    )
        store.start_edition()  # a restored fact keeps its old revision
        return undo, done


def restore(store: Store, fact_id: int) -> Change:
    """Bring a version back into use with its old id, in the place of any other that is in use."""
    with store.transaction(write=True):
        fact = store.get(fact_id, "versions")
        if store.among("in_use", [fact.id]):
            raise InputError(f"{store.name}: fact {fact.id} is in use already.")
        change = Change(fact, tuple(store.other_versions(fact, "in_use")), (fact.source,))
        write, _ = store.start_write(fact.source)
        store.switch(write, store.claim(write, change), store.succeed(change))
        store.start_edition()
        return change
