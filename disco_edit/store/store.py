"""The facts in a memory's file. Nothing here loads a model."""

import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any
from uuid import uuid4

from disco_edit.core.errors import InputError
from disco_edit.core.facts import FIELDS, LISTS, Fact, completed, normalised
from disco_edit.store import schema
from disco_edit.store.database import Database


class UnknownIdError(InputError):
    """No fact or write has the id that was given."""


@dataclass(frozen=True)
class Change:
    fact: Fact
    replaced: tuple[Fact, ...]


@dataclass(frozen=True)
class ImportPlan:
    changes: list[Change]
    unchanged: int
    """The number of facts that are stored already."""
    skipped: list[tuple[Fact, Fact]]
    """Each fact that is left out, and the later one that has the same prompt."""


class Store(Database):
    _offered_model: str | None = None

    def facts(self) -> list[Fact]:
        """Oldest first."""
        return self.facts_from("facts ORDER BY revision")

    def facts_from(self, rows: str, *values: object) -> list[Fact]:
        """`rows` is what follows FROM in a query."""
        with self.transaction():  # it reports a list that does not parse as damage
            return list(map(_fact, self.query(f"SELECT {schema.FACT} FROM {rows}", *values)))

    def replaced(self) -> dict[int, list[Fact]]:
        """By a fact's id, the facts that it replaced. Those may have replaced others in turn."""
        found: dict[int, list[Fact]] = {}
        with self.transaction():
            query = f"SELECT replaced_by, {schema.FACT} FROM replaced ORDER BY revision"
            for successor, *row in self._db.execute(query):
                found.setdefault(successor, []).append(_fact(row))
        return found

    def ids(self) -> set[int]:
        return {number for [number] in self.query("SELECT id FROM facts")}

    def count(self) -> int:
        return int(self.query("SELECT COUNT(*) FROM facts")[0][0])

    def since(self, revision: int) -> list[tuple[Fact, bytes]]:
        """The facts written after a revision, oldest first, and their vectors if they have any."""
        query = f"SELECT {schema.FACT}, vector FROM facts WHERE revision > ? ORDER BY revision"
        with self.transaction():
            return [(_fact(row), vectors) for *row, vectors in self.query(query, revision)]

    def get(self, fact_id: int) -> Fact:
        if not (found := self.facts_from("facts WHERE id = ?", str(fact_id))):
            raise UnknownIdError(f"{self.name}: no fact has the id {fact_id!r}.")
        return found[0]

    def holder(self, prompt: str) -> Fact | None:
        """The fact that has this prompt, once normalised."""
        return next(iter(self.facts_from("facts WHERE key = ?", normalised(prompt))), None)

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

    def amend(self, facts: Sequence[Fact]) -> list[Change]:
        """Replace facts in one write, by versions that keep their vectors and their places."""
        query = "SELECT vector, revision FROM facts WHERE id = ?"
        with self.transaction(write=True):
            old = [self.query(query, fact.id)[0] for fact in facts]
            changes = self.put([(f, vectors) for f, (vectors, _) in zip(facts, old, strict=True)])
            for change, (_, revision) in zip(changes, old, strict=True):
                self.query("UPDATE facts SET revision = ? WHERE id = ?", revision, change.fact.id)
            self.start_edition()
            return changes

    def remove(self, ids: Iterable[int]) -> list[Fact]:
        """Erase all of these facts and what they replaced, or nothing if one is unknown."""
        with self.transaction(write=True):
            removed = [self.get(number) for number in dict.fromkeys(ids)]
            for fact in removed:
                self._db.execute("DELETE FROM facts WHERE id = ?", (fact.id,))
                self._db.execute(f"DELETE FROM {schema.EARLIER_VERSIONS}", (fact.id,))
            self._db.execute(schema.DELETE_EMPTY_WRITES)
            self._next_revision()
        self.erase_remnants()
        return removed

    def without_vectors(self) -> list[Fact]:
        """The facts that came from an earlier format and have not been embedded since."""
        return self.facts_from("facts WHERE vector = x''")

    def offer_model(self, name: str) -> None:
        """Record the model of a memory that names none.

        Opening a file must not migrate it, so in an earlier format this waits for the next `put`.
        """
        with self.transaction():
            earlier = schema.is_earlier(self._file)
        places = (self.path, self.path.parent) if self.path else ()
        if earlier:
            self._offered_model = name
        elif all(os.access(place, os.W_OK) for place in places) and self.state().model is None:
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
            self._db.execute("UPDATE state SET encoder = ?", (name,))
            self.start_edition()

    def start_edition(self) -> None:
        """Make readers read every row again, after a change that no newer revision shows."""
        self.query("UPDATE state SET revision = revision + 1, edition = ?", uuid4().hex)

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

    def _put(
        self, fact: Fact, vectors: bytes, replaces: int | None, write: int, now: str
    ) -> Change:
        """A fact that is there already keeps its id, and stays with the write that added it."""
        same = self.holder(fact.prompt)
        kept = same.id if same is not None and same == fact else None
        old = [self.get(replaces)] if replaces is not None else []
        old = list({one.id: one for one in (*old, same) if one and one.id != kept}.values())
        time = fact.time if fact.time and not same else now  # an exported fact brings its own
        fact = replace(fact, id=kept or self._last_id() + 1, time=time)
        for one in old:
            self._db.execute(schema.KEEP_REPLACED, (fact.id, write, one.id))
            self._db.execute("DELETE FROM facts WHERE id = ?", (one.id,))
        [[added_in]] = self.query("SELECT added_in FROM facts WHERE id = ?", kept) or [[write]]
        row = (*_row(fact), normalised(fact.prompt), self._next_revision(), vectors, added_in)
        values = ", ".join("?" * len(row))
        self._db.execute(f"REPLACE INTO facts ({schema.WRITTEN}) VALUES ({values})", row)
        return Change(fact, tuple(old))

    def _last_id(self) -> int:
        return int(self.query("SELECT TOTAL(seq) FROM sqlite_sequence WHERE name = 'facts'")[0][0])

    def _next_revision(self) -> int:
        self._db.execute("UPDATE state SET revision = revision + 1")
        return self.state().revision


def plan_import(facts: Iterable[Fact], store: Store | None) -> ImportPlan:
    """Where several facts have one prompt, the last is kept. None is a memory not yet made."""
    keyed, latest = [(normalised(fact.prompt), fact) for fact in facts], dict[str, Fact]()
    for key, fact in keyed:
        latest.pop(key, None)
        latest[key] = fact
    with store.transaction() if store else nullcontext():
        planned = [_planned(fact, store) for fact in latest.values()]
    changes = [change for change in planned if change.fact not in change.replaced]
    skipped = [(fact, latest[key]) for key, fact in keyed if fact != latest[key]]
    return ImportPlan(changes, len(planned) - len(changes), skipped)


def _planned(fact: Fact, store: Store | None) -> Change:
    """A file does not list what its first import made outdated, and a second must keep that."""
    if not (store and (old := store.holder(fact.prompt))):
        return Change(fact, ())
    earlier = store.facts_from(schema.EARLIER_VERSIONS, old.id) if old.outdated else []
    return Change(completed(fact, old, earlier=earlier), (old,))


def _row(fact: Fact) -> tuple[object, ...]:
    """The values of `schema.FACT`, with each list as JSON."""
    values = (getattr(fact, name) for name in FIELDS)
    return tuple(json.dumps(v, ensure_ascii=False) if isinstance(v, tuple) else v for v in values)


def _fact(row: Sequence[Any]) -> Fact:
    values = dict(zip(FIELDS, row, strict=True))
    values |= {name: tuple(json.loads(values[name])) for name in LISTS}
    values["verbatim"] = bool(values["verbatim"])
    return Fact(**values)
