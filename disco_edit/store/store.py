"""The facts in a memory's file. Nothing here loads a model."""

import json
import os
import shutil
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import cached_property
from typing import Any
from uuid import uuid4

from disco_edit.core.errors import InputError
from disco_edit.core.facts import FIELDS, LISTS, Fact, identity, normalised
from disco_edit.core.files import cache_dir
from disco_edit.core.pauses import giving_way
from disco_edit.store import schema
from disco_edit.store.database import Database

VECTOR_CACHE = "fact-vectors"
"""The cache's folder for the vectors of facts that are read from an earlier format."""

_FORMAT_1_CACHE = "embeddings-v1"  # where earlier releases kept those vectors
_TABLES = "versions", "claims", "writes", "changes"


class UnknownIdError(InputError):
    """No fact or write has the id that was given."""


@dataclass(frozen=True)
class Change:
    fact: Fact
    """In a plan, it has an id only if it is stored already."""
    replaced: tuple[Fact, ...] = ()
    sources: tuple[str | None, ...] = ()
    """The sources that have the fact. Each gets a claim on it."""


@dataclass(frozen=True)
class Plan:
    """What one write does."""

    changes: list[Change]
    unchanged: list[Change] = field(default_factory=list)
    """The facts that are stored already."""
    skipped: list[tuple[Fact, Fact]] = field(default_factory=list)
    """Each fact that is left out, and its later version in the same file."""
    superseded: list[tuple[Fact, Fact]] = field(default_factory=list)
    """Each exported fact that is left out, and the newer stored one that stays."""
    withdrawn: list[int] = field(default_factory=list)
    """The claims of documents on passages that they no longer have."""
    removed: list[Fact] = field(default_factory=list)
    """Those of these passages that no other source has."""
    repeated: bool = False
    """Whether an earlier write has done all of this, so that nothing needs to be written."""
    path: str | None = None
    """The file or folder that is imported, as a URI."""


class Store(Database):
    _offered_model: str | None = None

    def reader(self) -> "Store":
        """A second connection to the file, which waits for no lock."""
        other = Store(self._link)
        other.read_beside(self)
        return other

    def facts(self) -> list[Fact]:
        """Oldest first."""
        return self.facts_from("in_use ORDER BY revision")

    def facts_from(self, rows: str, *values: object) -> list[Fact]:
        """`rows` is what follows FROM in a query."""
        with self.transaction():  # it reports a list that does not parse as damage
            found = self.query(f"SELECT {schema.FACT} FROM {rows}", *values)
            return list(map(_fact, giving_way(found)))

    def among(self, table: str, ids: Iterable[int]) -> list[Fact]:
        return self.facts_from(f"{table} WHERE id IN {schema.LIST} ORDER BY id", as_list(ids))

    def replaced(self) -> dict[int, list[Fact]]:
        """By a fact's id, the facts that it replaced. Those may have replaced others in turn."""
        found: dict[int, list[Fact]] = {}
        query = f"SELECT replaced_by, {schema.FACT} FROM retired WHERE replaced_by ORDER BY id"
        with self.transaction():
            for successor, *row in self.query(query):
                found.setdefault(successor, []).append(_fact(row))
        return found

    def ids(self) -> set[int]:
        return {number for [number] in self.query("SELECT fact FROM claims WHERE open")}

    def count(self) -> int:
        return int(self.query("SELECT COUNT(DISTINCT fact) FROM claims WHERE open")[0][0])

    def since(self, revision: int) -> list[tuple[Fact, bytes]]:
        """The facts written after a revision, oldest first, and their vectors if they have any."""
        query = f"SELECT {schema.FACT}, vector FROM in_use WHERE revision > ? ORDER BY revision"
        with self.transaction():
            rows = giving_way(self.query(query, revision))
            return [(_fact(row), vectors) for *row, vectors in rows]

    def count_since(self, revision: int) -> int:
        return int(self.query("SELECT COUNT(*) FROM in_use WHERE revision > ?", revision)[0][0])

    def get(self, fact_id: int, table: str = "in_use") -> Fact:
        if not (found := self.facts_from(f"{table} WHERE id = ?", str(fact_id))):
            raise UnknownIdError(f"{self.name}: no fact has the id {fact_id!r}.")
        return found[0]

    def alike(self, fact: Fact, table: str = "in_use") -> list[Fact]:
        """The facts with the same prompt, once normalised, and the same scope and dates."""
        same = "key = ? AND scope IS ? AND valid_from IS ? AND valid_until IS ?"
        values = normalised(fact.prompt), fact.scope, fact.valid_from, fact.valid_until
        return self.facts_from(f"{table} WHERE {same}", *values)

    def linked(self, fact: Fact, table: str) -> list[Fact]:
        """The fact's earlier and later versions, among those `in_use` or the `retired` ones."""
        with self.transaction():
            ids = {number for [number] in self.query(schema.LINKED, fact.id, fact.id)}
            return self.among(table, ids - {fact.id})

    def other_versions(self, fact: Fact, table: str) -> list[Fact]:
        """As `linked`, and also those that were stored while no version was in use."""
        with self.transaction():
            same = [one for one in self.alike(fact, table) if identity(one) == identity(fact)]
            return self.among(table, {f.id for f in (*self.linked(fact, table), *same)} - {fact.id})

    def put(self, plan: Plan, vectors: Mapping[Fact, bytes]) -> Plan:
        """Carry out a plan that was made in this transaction, and give its facts their ids."""
        if plan.repeated:
            return plan
        with self.transaction(write=True):
            if self._offered_model:
                self.query("UPDATE state SET model = IFNULL(model, ?)", self._offered_model)
            sources = {source for one in (*plan.changes, *plan.unchanged) for source in one.sources}
            write, now = self.start_write(_common(sources), path=plan.path)
            done = [self._put(one, vectors[one.fact], now) for one in giving_way(plan.changes)]
            claiming = giving_way((*done, *plan.unchanged))
            opened = [claim for one in claiming for claim in self.claim(write, one)]
            closed = [claim for one in done for claim in self.succeed(one)]
            unlink = f"UPDATE versions SET replaced_by = NULL WHERE id IN {schema.LIST}"
            self.query(unlink, as_list(fact.id for fact in plan.removed))
            self.switch(write, opened, {*closed, *plan.withdrawn})
            return replace(plan, changes=done)

    def amend(self, versions: Sequence[Fact]) -> list[Change]:
        """Replace facts in one write, by versions that keep their vectors and their places."""
        query = "SELECT vector, revision FROM versions WHERE id = ?"
        with self.transaction(write=True):
            old = {fact: self.query(query, fact.id)[0] for fact in versions}
            planned = [
                Change(replace(fact, id=0, time=None), (self.get(fact.id),), (fact.source,))
                for fact in versions
            ]
            changes = self.put(Plan(planned), {fact: own[0] for fact, own in old.items()}).changes
            for new in (change.fact for change in changes):
                self.query("UPDATE versions SET revision = ? WHERE id = ?", old[new][1], new.id)
            self.start_edition()
            return changes

    def start_write(
        self, source: str | None, undoes: int | None = None, path: str | None = None
    ) -> tuple[int, str]:
        """The new write's id and time."""
        now = datetime.now(timezone.utc).isoformat(timespec="seconds")
        self.query("INSERT INTO writes VALUES (NULL, ?, ?, ?, ?)", now, source, undoes, path)
        return self.query("SELECT last_insert_rowid()")[0][0], now

    def claim(self, write: int, change: Change) -> list[int]:
        """New claims, still closed. A version with the same text keeps the old one's sources."""
        sources = list(change.sources)
        for old in (old for old in change.replaced if str(old) == str(change.fact)):
            rows = self.query("SELECT source FROM claims WHERE open AND fact = ?", old.id)
            sources += [source for [source] in rows]
        insert = "INSERT INTO claims (fact, source, write, open) VALUES (?, ?, ?, 0)"
        values = ((change.fact.id, source, write) for source in dict.fromkeys(sources))
        return [self._db.execute(insert, row).lastrowid or 0 for row in values]

    def succeed(self, change: Change) -> list[int]:
        """Record what a fact replaces, and give the claims that must close for it."""
        if not change.replaced:
            return []
        old = as_list(fact.id for fact in change.replaced)
        link = f"UPDATE versions SET replaced_by = ? WHERE id IN {schema.LIST}"
        self.query(link, change.fact.id, old)
        claims = self.query(f"SELECT id FROM claims WHERE open AND fact IN {schema.LIST}", old)
        return [claim for [claim] in claims]

    def switch(self, write: int, opened: Collection[int], closed: Collection[int]) -> None:
        """Open and close claims, which is all that a write does to the facts in use."""
        claims = f"claims WHERE id IN {schema.LIST}"
        touched = as_list([*opened, *closed])
        used = f"SELECT id FROM in_use WHERE id IN (SELECT fact FROM {claims})"
        before = {number for [number] in self.query(used, touched)}
        for state, own in ((True, opened), (False, closed)):
            self.query(f"UPDATE claims SET open = ? WHERE id IN {schema.LIST}", state, as_list(own))
        moved = as_list(before ^ {number for [number] in self.query(used, touched)})
        record = f"INSERT INTO changes SELECT ?, id, open, fact IN {schema.LIST} FROM {claims}"
        self.query(record, write, moved, touched)
        self._next_revision()
        if self._db.execute(schema.NAME_A_REMAINING_SOURCE, (as_list(closed),)).rowcount:
            self.start_edition()

    def remove(self, ids: Iterable[int], history: bool = False) -> tuple[list[Fact], list[Fact]]:
        """Erase these facts, or none if one is unknown. Give them, and the versions that remain.

        With `history`, their other versions that are out of use are erased too, and an id may be
        that of such a version.
        """
        with self.transaction(write=True):
            erased = [self.get(n, "versions" if history else "in_use") for n in dict.fromkeys(ids)]
            others = {old.id: old for one in erased for old in self.other_versions(one, "retired")}
            if history:
                erased, others = list(({f.id: f for f in erased} | others).values()), {}
            numbers = as_list(fact.id for fact in erased)
            unwritten = f"SELECT 1 FROM claims WHERE write IS NULL AND fact IN {schema.LIST}"
            caches = [VECTOR_CACHE, *([_FORMAT_1_CACHE] if self.query(unwritten, numbers) else [])]
            for statement in schema.ERASE:
                self.query(statement, numbers)
            self.query(schema.DELETE_EMPTY_WRITES)
            self._next_revision()
        self._erased.update(map(hash, erased))
        self.erase_remnants()
        for folder in caches:
            shutil.rmtree(cache_dir() / folder, ignore_errors=True)
        return erased, list(others.values())

    def never_held(self, other: "Store") -> list[Fact]:
        """The other's facts, in use or not, that this store neither has nor has erased."""
        held = self._erased | set(map(hash, self.facts_from("versions")))
        return [fact for fact in other.facts_from("versions") if hash(fact) not in held]

    def without_vectors(self) -> list[Fact]:
        """The facts that came from an earlier format and have not been embedded since."""
        return self.facts_from("in_use WHERE vector = x''")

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
            self._db.executemany("UPDATE versions SET vector = ? WHERE id = ?", vectors)

    def set_encoder(self, name: str) -> None:
        """Call it in the same write that gives every fact its new vectors."""
        with self.transaction(write=True):
            self.query("UPDATE versions SET vector = x'' WHERE id IN (SELECT id FROM retired)")
            self.query("UPDATE state SET encoder = ?", name)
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
                for table in ("state", *_TABLES, "sqlite_sequence"):
                    self._db.execute(f"DELETE FROM {table}")
                self._db.execute("INSERT INTO state VALUES (?, ?, ?, ?)", state)
                self._db.execute("INSERT INTO sqlite_sequence VALUES ('versions', ?)", (last_id,))
                for table in _TABLES:
                    rows = copy.execute(f"SELECT * FROM {table}")
                    values = ", ".join("?" * len(rows.description))
                    self._db.executemany(f"INSERT INTO {table} VALUES ({values})", rows)

    @cached_property
    def _erased(self) -> set[int]:
        """The hashes of the facts that this object has erased."""
        return set()

    def _put(self, change: Change, vectors: bytes, now: str) -> Change:
        """A fact that is there already keeps its id, and becomes the newest."""
        fact = change.fact
        fact = replace(fact, id=fact.id or self._last_id() + 1, time=fact.time or now)
        row = (*_row(fact), normalised(fact.prompt), self._next_revision(), vectors)
        self._db.execute(schema.STORE_VERSION, row)
        return replace(change, fact=fact)

    def _last_id(self) -> int:
        query = "SELECT TOTAL(seq) FROM sqlite_sequence WHERE name = 'versions'"
        return int(self.query(query)[0][0])

    def _next_revision(self) -> int:
        self._db.execute("UPDATE state SET revision = revision + 1")
        return self.state().revision


def as_list(ids: Iterable[int]) -> str:
    """The value of a `schema.LIST`."""
    return json.dumps(list(ids))


def _common(sources: Collection[str | None]) -> str | None:
    """The one source of a write, or the one folder that holds all of its sources."""
    if len(sources) > 1:
        sources = {source and "".join(source.partition("/")[:2]) for source in sources}
    return next(iter(sources)) if len(sources) == 1 else None


def _row(fact: Fact) -> tuple[object, ...]:
    """The values of `schema.FACT`, with each list as JSON."""
    values = (getattr(fact, name) for name in FIELDS)
    return tuple(json.dumps(v, ensure_ascii=False) if isinstance(v, tuple) else v for v in values)


def _fact(row: Sequence[Any]) -> Fact:
    values = dict(zip(FIELDS, row, strict=True))
    values |= {name: tuple(json.loads(values[name])) for name in LISTS}
    values["verbatim"] = bool(values["verbatim"])
    return Fact(**values)
