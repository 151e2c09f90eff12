"""The connection to a memory's SQLite file: opening, checking and transactions."""

import json
import os
import sqlite3
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from disco_edit.core.errors import InputError
from disco_edit.store import schema

_WAIT_SECONDS = 60  # for another process's write


class StoreError(InputError):
    """The file cannot be read or written, whatever was asked of it."""


class LockedError(StoreError):
    """Another connection holds the file."""


class State(NamedTuple):
    encoder: str
    model: str | None
    edition: str
    """A random id, which changes when every row must be read again."""
    revision: int
    """It grows with each change. Facts are ordered by the revision that wrote them."""


class Database:
    """Threads and processes may share it. A write is on the disk when its method returns.

    Queries always see the current format. A file in an earlier one is read through a migrated
    copy in RAM, until the first write migrates the file itself. A file that is renamed or linked
    into the path's place is opened at the next transaction.
    """

    after_write: Callable[[], None] | None = None
    """It is called after each commit, before the next write of this object can begin."""

    def __init__(self, path: Path | None, create_for: str | None = None) -> None:
        """Open a file, or for None a store in RAM. `create_for` names a new memory's encoder."""
        self.name, self._link = str(path or "the memory"), path and path.absolute()
        if path and not create_for and not os.access(path, os.F_OK):
            raise InputError(f"{path}: no such memory. Check the path, or add a fact to make one.")
        self._lock, self._wait, self._opening = threading.RLock(), _WAIT_SECONDS, ""
        self._writers_lock = self._lock
        self._connect(create_for)

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._close()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        """Reads in the block see one consistent state, and its writes are atomic."""
        with self._lock, self._errors():
            if self._file.in_transaction:
                yield
                return
            if self.is_replaced():
                self._reconnect()
            with self._file_transaction(write):
                if write:
                    schema.migrate(self._file)
                self._follow_file()
                yield
                if write and self.is_replaced():
                    raise StoreError(
                        f"{self.name}: the file was replaced during a write, which is not stored. "
                        "Try again."
                    )
            if write and self.after_write:
                self.after_write()

    def is_replaced(self) -> bool:
        """Whether the path names another file than the open one. If it names none, that stays."""
        return self._identity_now() not in (None, self._identity)

    def read_beside(self, writer: "Database") -> None:
        """From now on, a locked file gives a `LockedError` at once."""
        self._wait, self._writers_lock = 0, writer._lock
        self._pragma("busy_timeout = 0")

    def state(self) -> State:
        if not (rows := self.query("SELECT encoder, model, edition, revision FROM state")):
            raise self.damaged("its encoder is not recorded")
        state = State(*rows[0])
        # Two copies of one file may have reached the same revision by different writes.
        return state._replace(edition=f"{state.edition}{self._opening}")

    def erase_remnants(self) -> None:
        """Rewrite the file. `secure_delete` misses the copies that moving a row has left behind."""
        try:
            with self._lock:
                if self.path:
                    self._file.execute("VACUUM")
                    if self._pragma("wal_checkpoint(TRUNCATE)"):
                        raise sqlite3.OperationalError("a reader holds its write-ahead log")
        except sqlite3.OperationalError as error:
            warnings.warn(
                f"{self.name}: the change is made, but the file could not be rewritten ({error}). "
                "Traces of the text may stay in it until the next remove.",
                stacklevel=2,
            )

    def damaged(self, how: str) -> StoreError:
        return StoreError(f"{self.name}: the memory is damaged ({how}). Restore it from a copy.")

    def query(self, sql: str, *values: object) -> list[Any]:
        with self.transaction():
            return self._db.execute(sql, values).fetchall()

    def _connect(self, create_for: str | None = None) -> None:
        identity = self._identity_now()
        self.path = self._link and Path(os.path.realpath(self._link))
        with self._errors():
            self._refuse_foreign_log()
            self._file = self._db = sqlite3.connect(
                self.path or ":memory:",
                timeout=self._wait,
                isolation_level=None,
                check_same_thread=False,
            )
            self._copied_at: int | None = None
            self._identity = identity or self._identity_now()
            try:
                self._open(create_for)
            except BaseException:
                self._close()
                raise

    def _reconnect(self) -> None:
        """If the new file is refused, the old one stays open, and the next call tries again."""
        # SQLite would play the journal of a write to the old file back into the new one.
        if not self._writers_lock.acquire(blocking=False):
            raise LockedError(f"{self.name}: the file that it replaces is still in use.")
        before = dict(vars(self))
        try:
            self._connect()
        except BaseException as error:
            vars(self).update(before)
            if type(error) is InputError:  # it is no fault of what was asked
                raise StoreError(*error.args) from error
            raise
        finally:
            self._writers_lock.release()
        self._opening = uuid4().hex
        before["_db"].close()
        before["_file"].close()

    def _identity_now(self) -> tuple[int, int] | None:
        with suppress(OSError):
            if self._link:
                found = self._link.stat()
                return found.st_dev, found.st_ino
        return None

    @contextmanager
    def _file_transaction(self, write: bool = False) -> Iterator[None]:
        self._file.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with self._file:
            yield

    def _follow_file(self) -> None:
        """Point `_db` at the file, or at a copy that is made again after any other's write."""
        wanted = self._pragma("data_version") if schema.is_earlier(self._file) else None
        if wanted != self._copied_at:
            previous, self._db = self._db, self._file if wanted is None else self._migrated_copy()
            self._copied_at = wanted
            if previous is not self._file:
                previous.close()

    def _migrated_copy(self) -> sqlite3.Connection:
        copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        try:
            self._file.backup(copy)
            schema.migrate(copy)
            copy.execute("VACUUM")  # it frees the room of the old vectors
            copy.execute("PRAGMA query_only = ON")  # a write to the copy would be lost
        except BaseException:
            copy.close()
            raise
        return copy

    def _close(self) -> None:
        self._db.close()
        self._file.close()

    def _foreign(self) -> InputError:
        return InputError(f"{self.name}: not a disco-edit memory. Name another file.")

    def _refuse_foreign_log(self) -> None:
        """An ordinary connection would merge another program's write-ahead log into its file."""
        if self.path and os.access(f"{self.path}-wal", os.F_OK):
            with closing(sqlite3.connect(f"{self.path.as_uri()}?immutable=1", uri=True)) as db:
                if db.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
                    raise self._foreign()

    def _open(self, create_for: str | None) -> None:
        for setting in ("synchronous = EXTRA", "fullfsync = ON", "secure_delete = ON"):
            self._file.execute(f"PRAGMA {setting}")
        with self._file_transaction():  # SQLite counts no page in a file of one byte, either
            empty = not (self._pragma("page_count") or (self.path and self.path.stat().st_size))
        if create_for and empty:
            with self._file_transaction(write=True):
                if not self._pragma("schema_version"):  # else another process was first
                    schema.create(self._file)
                    first = State(create_for, None, uuid4().hex, 0)
                    self._file.execute("INSERT INTO state VALUES (?, ?, ?, ?)", first)
        if self._pragma("application_id") != schema.APPLICATION_ID:
            raise self._foreign()
        if (version := self._pragma("user_version")) > schema.FORMAT_VERSION:
            raise InputError(
                f"{self.name}: memory format {version} is newer than this release. Upgrade it."
            )
        with self._file_transaction():  # SQLite reads what is missing of the last page as zeros
            page, size = self._pragma("page_size"), self.path.stat().st_size if self.path else 0
            if size % page and size < page * self._pragma("page_count"):
                raise self.damaged("its end is cut off")
        if (verdict := self._pragma("quick_check(1)")) != "ok":
            raise self.damaged(str(verdict).splitlines()[-1])
        with self._file_transaction():
            self._follow_file()
            self.state()

    def _pragma(self, name: str) -> Any:
        return self._file.execute(f"PRAGMA {name}").fetchall()[0][0]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            kind = LockedError if "locked" in str(error) else StoreError
            raise kind(f"{self.name}: cannot use the memory: {error}.") from error
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            raise StoreError(
                f"{self.name}: damaged, or not a disco-edit memory ({error}). "
                "Restore it from a copy, or name another file."
            ) from error
