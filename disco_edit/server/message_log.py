"""The log of users' messages, in RAM or in an SQLite file. This module imports no web framework."""

import json
import logging
import math
import os
import sqlite3
import threading
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from time import time
from typing import Any, Literal

from disco_edit.core.errors import InputError

logger = logging.getLogger(__name__)

Outcome = Literal["hit", "near_miss", "miss"]

FORMAT_VERSION = 1
DEFAULT_DAYS = 7
MAX_IN_RAM, MAX_IN_FILE = 1000, 100_000  # entries
_APPLICATION_ID = int.from_bytes(b"DSCL", "big")
_OWNER_ONLY = 0o600
_LONGEST_PAUSE = 3600  # seconds between two purges
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, scope TEXT NOT NULL,
        outcome TEXT NOT NULL, fixed INTEGER NOT NULL DEFAULT 0, content TEXT NOT NULL
    );
    CREATE INDEX filters ON entries (id, time, scope, outcome, fixed);
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
_MATCHING = """entries INDEXED BY filters WHERE time > :oldest AND id <= IFNULL(:until, id)
    AND outcome IN (SELECT value FROM json_each(:outcomes))
    AND scope = IFNULL(:scope, scope) AND fixed = IFNULL(:fixed, fixed)"""


class LogError(InputError):
    """The log's file cannot be read or written."""


class MessageLog:
    """A thread of its own writes and purges it, so that no request waits for the disk."""

    def __init__(self, path: Path | None = None, days: float = DEFAULT_DAYS) -> None:
        if not 0 < days < math.inf:
            raise InputError(f"--log_days must be a number above 0, not {days}.")
        self.path, self.days, self.capacity = path, days, MAX_IN_FILE if path else MAX_IN_RAM
        self._seconds = days * 24 * 3600
        self._pause = min(_LONGEST_PAUSE, self._seconds / 10)
        self._waiting: deque[tuple[float, str, Outcome, str]] = deque(maxlen=MAX_IN_RAM)
        self._lock, self._wake, self._closed = threading.Lock(), threading.Event(), False
        with self._errors():
            self._db = _connect(path)
        self._purge()
        self._thread = threading.Thread(target=self._run, name="log", daemon=True)
        self._thread.start()

    def __str__(self) -> str:
        return f"Messages and replies are kept in {self.path or 'RAM'} for {self.days:g} day(s)."

    def add(self, scope: str | None, outcome: Outcome, content: dict[str, Any]) -> None:
        self._waiting.append((time(), scope or "", outcome, json.dumps(content)))
        self._wake.set()

    def page(
        self,
        outcomes: Collection[Outcome],
        scope: str | None,
        fixed: bool | None,
        until: int | None,
        offset: int,
        limit: int,
    ) -> tuple[list[dict[str, Any]], int]:
        """Some of the matching entries, newest first, and the number of all. None matches any."""
        values = {"outcomes": json.dumps(list(outcomes)), "scope": scope, "fixed": fixed}
        given = values | {"oldest": time() - self._seconds, "until": until}
        with self._using() as db:
            [[total]] = db.execute(f"SELECT COUNT(*) FROM {_MATCHING}", given)
            rows = db.execute(
                f"SELECT * FROM {_MATCHING} ORDER BY id DESC LIMIT :limit OFFSET :offset",
                given | {"limit": limit, "offset": offset},
            )
            return [_entry(*row) for row in rows], total

    def latest(self) -> int:
        """The id of the newest entry, or 0."""
        with self._using() as db:
            return int(db.execute("SELECT IFNULL(MAX(id), 0) FROM entries").fetchone()[0])

    def mark(self, number: int, fixed: bool) -> bool:
        """Record whether an entry is fixed, and say whether it exists."""
        with self._using() as db:
            marked = db.execute("UPDATE entries SET fixed = ? WHERE id = ?", (fixed, number))
            return bool(marked.rowcount)

    def erase(self, number: int) -> bool:
        """Erase an entry, and say whether it existed."""
        return self._erase_where("id = ?", number)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join()
        with self._lock:
            self._db.close()

    def _purge(self) -> None:
        """Erase what would expire before the next purge, so that nothing outlives its time."""
        self._next_purge = time() + self._pause
        self._erase_where("time <= ?", self._next_purge - self._seconds)

    def _erase_where(self, condition: str, value: float) -> bool:
        with self._using() as db:
            found = db.execute(f"DELETE FROM entries WHERE {condition}", (value,)).rowcount
            db.commit()
            db.execute("VACUUM")  # `secure_delete` misses the copies of rows that were moved
            return bool(found)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            self._wake.wait(self._next_purge - time())
            self._wake.clear()
            is_last = self._closed
            try:
                if time() >= self._next_purge:
                    self._purge()
                with self._using():
                    pass
            except LogError as error:
                logger.error("%s", error)

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        """A transaction that sees every entry added so far."""
        with self._lock, self._errors(), self._db as db:
            if rows := [self._waiting.popleft() for _ in range(len(self._waiting))]:
                insert = "INSERT INTO entries (time, scope, outcome, content) VALUES (?, ?, ?, ?)"
                db.executemany(insert, rows)
                db.execute(
                    "DELETE FROM entries WHERE id <= last_insert_rowid() - ?", [self.capacity]
                )
            yield db

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            problem = error.strerror if isinstance(error, OSError) else error
            raise LogError(f"{self.path}: cannot be used as the log ({problem}).") from error


def _connect(path: Path | None) -> sqlite3.Connection:
    """SQLite gives its journal the permissions of the file. Another kind of file is left alone."""
    if path:
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, _OWNER_ONLY))
    db = sqlite3.connect(path.resolve() if path else ":memory:", check_same_thread=False)
    try:
        if not (path and path.stat().st_size):
            db.executescript(_SCHEMA)
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise InputError(f"{path}: not a disco-edit log. Name another file.")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise InputError(
                f"{path}: log format {version} is newer than this release. Upgrade it."
            )
        if path:
            path.chmod(_OWNER_ONLY)
        db.execute("PRAGMA secure_delete = ON")
    except BaseException:
        db.close()
        raise
    return db


def _entry(
    number: int, seconds: float, scope: str, outcome: Outcome, fixed: int, content: str
) -> dict[str, Any]:
    logged = datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="seconds")
    labels = {"scope": scope or None, "outcome": outcome, "fixed": bool(fixed)}
    return {"id": number, "time": logged, **labels, **json.loads(content)}
