"""Keeping the index in RAM the same as the store, also while the file cannot be read."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from time import monotonic

import torch

from disco_edit.core.errors import InputError
from disco_edit.core.pauses import BACKGROUND, AbandonedError, Background
from disco_edit.recall.encoder import Encoder, load_encoder
from disco_edit.recall.index import Index
from disco_edit.recall.vectors import unpacked
from disco_edit.store.database import LockedError, State
from disco_edit.store.store import Store

logger = logging.getLogger(__name__)

_FEW = 256  # the changed facts that a server's question reads itself
_POLL_SECONDS = 0.2


class Replica:
    """Hold `lock` to read the index. A few changes are made in it, and many in a new one."""

    def __init__(self, store: Store, device: torch.device) -> None:
        self._store, self._device = store, device
        self._encoder_name = store.state().encoder
        self.encoder = load_encoder(self._encoder_name, device)
        self.index, self.lock = Index(0), threading.RLock()
        self.read_at = monotonic()
        """When the index was last known to be the same as the store."""
        self._seen: State | None = None
        self._updating = threading.Lock()
        self._is_followed = self._is_behind = False

    def encoder_named(self, name: str) -> Encoder:
        """Another process may have moved the store to another encoder."""
        with self.lock:
            if name == self._encoder_name:
                return self.encoder
        return load_encoder(name, self._device)

    def catch_up(self) -> None:
        """Before a question. In a server, it waits neither for the file nor for a large change."""
        if self._is_followed:
            with suppress(InputError):  # the thread that follows the store reports it
                self._took_few_changes()
        else:
            self._update()

    @contextmanager
    def following(self, idle: threading.Event) -> Iterator[None]:
        """A thread reads the changes, on a connection of its own that waits for no lock."""
        if not self._store.path:
            yield
            return
        written, reader, stop = self._store, self._store.reader(), threading.Event()
        self._update()
        self._store, self._is_followed, written.after_write = reader, True, self._after_write
        thread = threading.Thread(target=self._follow, args=(idle, stop), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            self._store, self._is_followed, written.after_write = written, False, None

    def _follow(self, idle: threading.Event, stop: threading.Event) -> None:
        reported = ""
        while not stop.wait(_POLL_SECONDS):
            BACKGROUND.set(Background(idle))
            try:
                self._update()
                reported = ""
            except LockedError:
                pass
            except Exception as error:
                if reported != (reported := str(error)):
                    logger.error("%s Questions get the facts that were last read.", error)

    def _after_write(self) -> None:
        """The writer waits for the index, so that its change applies to the next question."""
        with suppress(InputError, AbandonedError):
            self._update()

    def _update(self) -> None:
        with self._updating:
            if not self._took_few_changes():
                self._read_all()

    def _took_few_changes(self) -> bool:
        with self.lock:
            if not self._is_behind:
                # In an empty context, nothing gives way while it holds the lock.
                self._is_behind = not Context().run(self._change_index)
            return not self._is_behind

    def _change_index(self) -> bool:
        """Read what has changed, unless that is too much to do under the lock."""
        store, seen, index = self._store, self._seen, self.index
        if len(index.by_id) > _FEW and store.is_replaced():  # checking the new file takes long
            return False
        with store.transaction():
            if (state := store.state()) == seen:
                self.read_at = monotonic()
                return True
            if state.encoder != self._encoder_name:
                return False
            sparse = 2 * len(index.removed_rows) > len(index.owners) + _FEW
            continues = seen and seen.edition == state.edition and seen.revision <= state.revision
            after = seen.revision if seen and continues and not sparse else None
            if self._is_followed and store.count_since(after or 0) > _FEW:
                return False
            if after is None:
                index = Index(self.encoder.width)
            changed = store.since(after or 0)
            held = index.by_id.keys()
            total = len(held) + sum(fact.id not in held for fact, _ in changed)
            gone = held - store.ids() if total != store.count() else set()
        added = list(unpacked(store, self.encoder, changed))  # a damaged one changes nothing
        self._seen = None  # after an interrupt, everything is read again
        for number in gone:
            index.discard(number)
        for fact, vectors in added:
            index.add(fact, vectors)
        self.index, self._seen, self.read_at = index, state, monotonic()
        return True

    def _read_all(self) -> None:
        with self._store.transaction():
            state, stored, now = self._store.state(), self._store.since(0), monotonic()
        encoder = self.encoder_named(state.encoder)
        index = Index(encoder.width)
        for fact, vectors in unpacked(self._store, encoder, stored):
            index.add(fact, vectors)
        if self._is_followed:
            index.phrases()
        with self.lock:
            self.index, self.encoder, self._encoder_name = index, encoder, state.encoder
            self._seen, self.read_at, self._is_behind = state, now, False
