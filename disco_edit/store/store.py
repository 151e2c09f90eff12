"""The facts in a memory's file. Nothing here loads a model."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any
from uuid import uuid4

from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact, completed, normalised
from disco_edit.store import schema
from disco_edit.store.database import Database


class UnknownIdError(InputError):
    """No fact or write has the id that was given."""


@dataclass(frozen=True)
class Change:
    """A fact that was stored, and those that it replaced."""

    fact: Fact
    replaced: tuple[Fact, ...]


class Store(Database):
    _offered_model: str | None = None

    def facts(self) -> list[Fact]:
        """Oldest first."""
        return self._facts("ORDER BY revision")

    def replaced(self) -> dict[int, list[Fact]]:
        """By a fact's id, the facts that it replaced. Those may have replaced others in turn."""
        found: dict[int, list[Fact]] = {}
        with self.transaction():
            query = f"SELECT replaced_by, {schema.FACT} FROM replaced ORDER BY revision"
            for successor, *row in self._db.execute(query):
                found.setdefault(successor, []).append(fact_of(row))
        return found

    def ids(self) -> set[int]:
        return {number for [number] in self.query("SELECT id FROM facts")}

    def count(self) -> int:
        return int(self.query("SELECT COUNT(*) FROM facts")[0][0])

    def since(self, revision: int) -> list[tuple[Fact, bytes]]:
        """The facts written after a revision, oldest first, and their vectors if they have any."""
        columns, clause = f"{schema.FACT}, vector", "WHERE revision > ? ORDER BY revision"
        with self.transaction():
            rows = self._select(columns, clause, revision)
            return [(fact_of(row), vectors) for *row, vectors in rows]

    def holder(self, prompt: str) -> Fact | None:
        """The fact that has this prompt, once normalised."""
        return next(iter(self._facts("WHERE key = ?", normalised(prompt))), None)

    def put(self, facts: Sequence[tuple[Fact, bytes]], replaces: int | None = None) -> list[Change]:
        """Store facts with their vectors as the newest, in one write that `undo` can take back."""
        with self.transaction(write=True):
            if self._offered_model:
                self.query("UPDATE state SET model = IFNULL(model, ?)", self._offered_model)
            now = datetime.now(timezone.utc).isoformat(timespec="seconds")
            sources = {fact.source for fact, _ in facts}
            source = sources.pop() if len(sources) == 1 else None
            self.query("INSERT INTO writes (time, source) VALUES (?, ?)", now, source)
            [[write]] = self.query("SELECT last_insert_rowid()")
            return [self._put(fact, vectors, replaces, write, now) for fact, vectors in facts]

    def _put(
        self, fact: Fact, vectors: bytes, replaces: int | None, write: int, now: str
    ) -> Change:
        """A fact that is there already keeps its id, and stays with the write that added it."""
        same = self.holder(fact.prompt)
        kept = same.id if same is not None and same == fact else None
        old = [self.get(replaces)] if replaces is not None else []
        old = list({one.id: one for one in (*old, same) if one and one.id != kept}.values())
        time = fact.time if fact.time and not same else now  # an exported fact brings its own
        source = fact.source or (same.source if same and kept else None)
        fact = replace(fact, id=kept or self._last_id() + 1, source=source, time=time)
        for one in old:
            self._db.execute(schema.KEEP_REPLACED, (fact.id, write, one.id))
            self._db.execute("DELETE FROM facts WHERE id = ?", (one.id,))
        [[added_in]] = self._select("added_in", "WHERE id = ?", kept) or [[write]]
        row = (*_row(fact), normalised(fact.prompt), self._next_revision(), vectors, added_in)
        values = ", ".join("?" * len(row))
        self._db.execute(f"REPLACE INTO facts ({schema.WRITTEN}) VALUES ({values})", row)
        return Change(fact, tuple(old))

    def remove(self, ids: Iterable[int]) -> list[Fact]:
        """Erase all of these facts and what they replaced, or nothing if one is unknown."""
        with self.transaction(write=True):
            removed = [self.get(number) for number in dict.fromkeys(ids)]
            for fact in removed:
                self._db.execute("DELETE FROM facts WHERE id = ?", (fact.id,))
                self._db.execute(schema.DELETE_REPLACED, (fact.id,))
            self._db.execute(schema.DELETE_EMPTY_WRITES)
            self._next_revision()
        self.erase_remnants()
        return removed

    def without_vectors(self) -> list[Fact]:
        """The facts that came from an earlier format and have not been embedded since."""
        return self._facts("WHERE vector = x''")

    def offer_model(self, name: str) -> None:
        """Record the model of a memory that names none.

        Opening a file must not migrate it, so in an earlier format this waits for the next `put`.
        """
        if self.in_earlier_format:
            self._offered_model = name
        elif self.writable and self.state().model is None:
            self.set_model(name)

    def set_model(self, name: str | None) -> None:
        with self.transaction(write=True):
            self._db.execute("UPDATE state SET model = ?", (name,))

    def set_vectors(self, vectors: Iterable[tuple[bytes, int]]) -> None:
        """Each item has the vectors and the id of one fact."""
        with self.transaction(write=True):
            self._db.executemany("UPDATE facts SET vector = ? WHERE id = ?", vectors)

    def set_encoder(self, name: str) -> None:
        """Call it in the same write that gives every fact its new vectors."""
        with self.transaction(write=True):
            self._db.execute("UPDATE replaced SET vector = x''")
            self._db.execute("UPDATE state SET encoder = ?, edition = ?", (name, uuid4().hex))

    def copy_from(self, other: "Store") -> None:
        """Copy all of `other` in one write. Later facts get ids that neither has used."""
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
            with other.transaction():
                state = other.state()._replace(edition=uuid4().hex)
                last_id = other._last_id()
                other._db.backup(copy)
            with self.transaction(write=True):
                last_id = max(last_id, self._last_id())
                for table in ("state", "facts", "replaced", "writes", "sqlite_sequence"):
                    self._db.execute(f"DELETE FROM {table}")
                self._db.execute("INSERT INTO state VALUES (?, ?, ?, ?)", state)
                self._db.execute("INSERT INTO sqlite_sequence VALUES ('facts', ?)", (last_id,))
                for table in ("facts", "replaced", "writes"):
                    rows = copy.execute(f"SELECT * FROM {table}")
                    values = ", ".join("?" * len(rows.description))
                    self._db.executemany(f"INSERT INTO {table} VALUES ({values})", rows)

    def _select(self, columns: str, clause: str, *values: object) -> list[Any]:
        return self.query(f"SELECT {columns} FROM facts {clause}", *values)

    def _facts(self, clause: str, *values: object) -> list[Fact]:
        with self.transaction():  # it reports a list that does not parse as damage
            return [fact_of(row) for row in self._select(schema.FACT, clause, *values)]

    def get(self, fact_id: int) -> Fact:
        if not (found := self._facts("WHERE id = ?", str(fact_id))):
            raise UnknownIdError(f"{self.name}: no fact has the id {fact_id!r}.")
        return found[0]

    def _last_id(self) -> int:
        return int(self.query("SELECT TOTAL(seq) FROM sqlite_sequence WHERE name = 'facts'")[0][0])

    def _next_revision(self) -> int:
        self._db.execute("UPDATE state SET revision = revision + 1")
        return self.state().revision


def _row(fact: Fact) -> tuple[object, ...]:
    """The values of `schema.FACT`, with each list as JSON."""
    values = (getattr(fact, name) for name in schema.FACT.split(", "))
    return tuple(json.dumps(v, ensure_ascii=False) if isinstance(v, tuple) else v for v in values)


def fact_of(row: Sequence[Any]) -> Fact:
    prompt, target, subject, number, aliases, source, time, wordings = row
    aliases, wordings = tuple(json.loads(aliases)), tuple(json.loads(wordings))
    return Fact(prompt, target, subject, number, aliases, source, time, wordings)


@dataclass(frozen=True)
class ImportPlan:
    changes: list[Change]
    unchanged: int
    """The number of facts that are stored already."""
    skipped: list[tuple[Fact, Fact]]
    """Each fact that is left out, and the later one that has the same prompt."""


def plan_import(facts: Iterable[Fact], store: Store | None) -> ImportPlan:
    """Where several facts have one prompt, the last is kept. None is a memory not yet made."""
    keyed, latest = [(normalised(fact.prompt), fact) for fact in facts], dict[str, Fact]()
    for key, fact in keyed:
        latest.pop(key, None)
        latest[key] = fact
    with store.transaction() if store else nullcontext():
        held = [(fact, store.holder(fact.prompt) if store else None) for fact in latest.values()]
    held = [(completed(fact, old), old) for fact, old in held]
    changes = [Change(fact, (old,) if old else ()) for fact, old in held if old != fact]
    skipped = [(fact, latest[key]) for key, fact in keyed if fact != latest[key]]
    return ImportPlan(changes, len(held) - len(changes), skipped)
