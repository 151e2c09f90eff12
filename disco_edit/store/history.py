"""The writes that made a memory, each an add or an import, and taking one back."""

from typing import NamedTuple

from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact
from disco_edit.store import schema
from disco_edit.store.store import Store, UnknownIdError

_WRITES = """
    WITH added AS (
        SELECT added_in AS id, COUNT(*) AS stored, MIN(id), prompt, target FROM (
            SELECT added_in, id, prompt, target FROM facts
            UNION ALL SELECT added_in, id, prompt, target FROM replaced
        ) GROUP BY added_in
    ), retired AS (SELECT replaced_in AS id, COUNT(*) AS retired FROM replaced GROUP BY replaced_in)
    SELECT id, time, source, IFNULL(stored, 0), IFNULL(retired, 0),
        IFNULL(TRIM(prompt || ' ' || target), '')
    FROM writes LEFT JOIN added USING (id) LEFT JOIN retired USING (id)
    WHERE stored OR retired ORDER BY id DESC
"""
# The later writes that replaced one of a write's facts, or put one in the place of another.
_LATER_WRITES = """
    SELECT replaced_in FROM replaced WHERE replaced_in != ? AND (
        added_in = ? OR replaced_by IN (SELECT id FROM facts WHERE added_in = ?)
    ) ORDER BY 1 DESC
"""
# The facts of other writes that hold the prompt of a fact that is to be restored.
_HOLDERS = """
    SELECT facts.id FROM replaced JOIN facts USING (key)
    WHERE replaced_in = ? AND facts.added_in IS NOT replaced_in
"""


class Write(NamedTuple):
    id: int
    time: str
    source: str | None
    stored: int
    replaced: int
    first: str
    """The text of its first fact."""


class Contents(NamedTuple):
    stored: list[Fact]
    replaced: list[Fact]


def writes(store: Store) -> list[Write]:
    """Newest first. Erased facts are not counted, and facts from format 1 have no write."""
    return [Write(*row) for row in store.query(_WRITES)]


def contents(store: Store, write: int) -> Contents:
    def facts(table: str, column: str) -> list[Fact]:
        return store.facts_from(f"{table} WHERE {column} = ? ORDER BY id", write)

    with store.transaction():
        if write not in (one.id for one in writes(store)):
            raise UnknownIdError(f"{store.name}: its history has no write {write}.")
        stored = facts("facts", "added_in") + facts("replaced", "added_in")
        return Contents(stored, facts("replaced", "replaced_in"))


def undo_write(store: Store, write: int | None = None) -> Contents:
    """Erase a write's facts, by default the newest write's, and restore those that it replaced."""
    with store.transaction(write=True):
        if write is None and (write := next((one.id for one in writes(store)), None)) is None:
            raise UnknownIdError(f"{store.name}: its history is empty, so nothing can be undone.")
        undone = contents(store, write)
        if later := store.query(_LATER_WRITES, write, write, write):
            raise InputError(
                f"{store.name}: write {later[0][0]} changed the same facts after write {write}. "
                "Undo that one first."
            )
        if holders := store.query(_HOLDERS, write):
            raise InputError(
                f"{store.name}: fact {holders[0][0]} has the prompt of a fact that write {write} "
                "replaced, so that one cannot be restored. Undo or remove it first."
            )
        store.query("DELETE FROM facts WHERE added_in = ?", write)
        restore = f"INSERT INTO facts ({schema.ROW}) SELECT {schema.ROW} FROM replaced"
        store.query(f"{restore} WHERE replaced_in = ?", write)
        store.query("DELETE FROM replaced WHERE replaced_in = ?", write)
        store.query(schema.DELETE_EMPTY_WRITES)
        store.start_edition()  # a restored fact keeps its old revision
    store.erase_remnants()
    return undone
