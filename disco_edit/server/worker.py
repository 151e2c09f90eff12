"""The thread that runs the gate and the steps of all requests, on one backend."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from fastapi import Request

from disco_edit.answering.backend import Backend, Driver, Steps

T = TypeVar("T")


class PendingReply(Generic[T]):
    """One request, between its handler and the worker."""

    def __init__(self, steps: Callable[[Backend], Steps[T]]) -> None:
        self.steps, self.cancelled = steps, False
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

    The gate runs in the same thread, since two threads that each use all cores are slower.
    """

    def __init__(self, open_backend: Callable[[], Backend]) -> None:
        self._open_backend, self._driver = open_backend, Driver(open_backend())
        self._arrived: SimpleQueue[PendingReply[Any] | None] = SimpleQueue()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="worker", daemon=True)
        self._thread.start()

    def submit(self, request: Request, steps: Callable[[Backend], Steps[T]]) -> PendingReply[T]:
        """The steps are dropped when the request ends, as it does when its client leaves."""
        self._arrived.put(pending := PendingReply(steps))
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
            for pending in list(driver.running):
                self._resume(pending)
            try:
                if driver.running:
                    driver.backend.step()
            except Exception as error:  # the model failed, so no running request can go on
                for pending in driver.running:
                    pending.put(error)
                self._driver = Driver(self._open_backend())

    def _resume(self, pending: PendingReply[Any]) -> None:
        if pending.cancelled or self._stopping:
            self._driver.running.pop(pending).close()
            return
        try:
            update = self._driver.resume(pending)
        except Exception as error:
            update = error
        if update != "":
            pending.put(update)
