"""The thread that runs the gate and the steps of all requests, on one backend."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from time import perf_counter
from typing import Any, Generic, TypeVar

from fastapi import Request

from disco_edit.answering.backend import Backend, Driver, Steps
from disco_edit.core.pauses import PAUSE

T = TypeVar("T")

_SHORT_TURNS = 12  # a request that has paused more often than this is a long one
# How fast the clock of each kind of work runs. The kind whose clock is furthest behind goes next,
# so long requests get a quarter of the time beside decoding, and less beside short questions.
_PACES = {"short": 0.25, "backend": 1, "long": 3}


@dataclass
class Turns:
    """They are counted for a whole request, which may submit steps for each of many prompts."""

    count: int = 0


class PendingReply(Generic[T]):
    """One request, between its handler and the worker."""

    def __init__(self, steps: Callable[[Backend], Steps[T]], turns: Turns) -> None:
        self.steps, self.turns, self.cancelled = steps, turns, False
        self.paused = True
        """Whether it has work of its own to do. Otherwise it waits for the backend."""
        self._loop = asyncio.get_running_loop()
        self._updates: asyncio.Queue[str | T | Exception] = asyncio.Queue()

    def cancel(self) -> None:
        self.cancelled = True

    def put(self, update: str | T | Exception) -> None:
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(self._updates.put_nowait, update)

    async def next(self) -> str | T:
        """Each piece of the reply, and then the result."""
        if isinstance(update := await self._updates.get(), Exception):
            raise update
        return update

    async def result(self) -> T:
        while isinstance(update := await self.next(), str):
            pass
        return update


class Worker:
    """Requests join and leave the batch between the backend's steps.

    The gate runs in the same thread, since two threads that each use all cores are slower. It runs
    in short pieces, so that no request holds up another for long.
    """

    def __init__(self, open_backend: Callable[[], Backend]) -> None:
        self._open_backend, self._driver = open_backend, Driver(open_backend())
        self._arrived: SimpleQueue[PendingReply[Any] | None] = SimpleQueue()
        self._stopping, self._clocks = False, dict.fromkeys(_PACES, 0.0)
        self._thread = threading.Thread(target=self._run, name="worker", daemon=True)
        self._thread.start()

    def submit(self, request: Request, steps: Callable[[Backend], Steps[T]]) -> PendingReply[T]:
        """The steps are dropped when the request ends, as it does when its client leaves."""
        turns = request.scope.setdefault("disco_edit.turns", Turns())
        self._arrived.put(pending := PendingReply(steps, turns))
        request.state.cleanup.callback(pending.cancel)
        return pending

    def stop(self) -> None:
        self._stopping = True
        self._arrived.put(None)
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping:
            driver = self._driver
            for _ in range(max(self._arrived.qsize(), not driver.running)):
                if pending := self._arrived.get():
                    driver.running[pending] = pending.steps(driver.backend)
            for pending in [one for one in driver.running if one.cancelled or self._stopping]:
                driver.running.pop(pending).close()
            if driver.running:
                self._take_turn()

    def _take_turn(self) -> None:
        ready: dict[str, list[PendingReply[Any]]] = {kind: [] for kind in _PACES}
        for one in self._driver.running:
            own = "long" if one.turns.count > _SHORT_TURNS else "short"
            ready[own if one.paused else "backend"].append(one)
        kind = min((kind for kind in _PACES if ready[kind]), key=self._clocks.__getitem__)
        for idle in (other for other in _PACES if not ready[other]):  # it saves up no time
            self._clocks[idle] = self._clocks[kind]
        started = perf_counter()
        if kind == "backend":
            self._step(ready[kind])
        else:
            # Short requests keep in step, so that they share the gate's batches. Long ones rotate.
            pending = min(ready[kind], key=lambda one: one.turns.count * (kind == "short"))
            pending.turns.count += 1
            self._resume(pending)
        self._clocks[kind] += _PACES[kind] * (perf_counter() - started)

    def _step(self, waiting: list[PendingReply[Any]]) -> None:
        try:
            self._driver.backend.step()
        except Exception as error:  # the model failed, so no running request can go on
            for pending, steps in self._driver.running.items():
                pending.put(error)
                with suppress(Exception):
                    steps.close()
            self._driver = Driver(self._open_backend())
            return
        for pending in waiting:
            self._resume(pending)

    def _resume(self, pending: PendingReply[Any]) -> None:
        try:
            update = self._driver.resume(pending)
        except Exception as error:
            update = error
        pending.paused = update is PAUSE
        if update != "":
            pending.put(update)
