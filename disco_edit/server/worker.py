"""The thread that runs the gate and the scheduler for all requests."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from disco_edit.decoding.engine import Engine, Submission
from disco_edit.decoding.requests import Request


class PendingReply:
    """One request, between its handler and the worker."""

    def __init__(self, prepare: Callable[[], Submission], streaming: bool) -> None:
        self.prepare, self.streaming = prepare, streaming
        self.cancelled = False
        self._loop = asyncio.get_running_loop()
        self._updates: asyncio.Queue[str | Request | Exception] = asyncio.Queue()
        self._sent = 0

    def cancel(self) -> None:
        self.cancelled = True

    def put(self, update: str | Request | Exception) -> None:
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(self._updates.put_nowait, update)

    def put_text(self, text: str) -> None:
        """Send what is new of the answer so far."""
        if piece := text[self._sent :]:
            self._sent = len(text)
            self.put(piece)

    async def next(self) -> str | Request:
        """An empty text when the job is accepted, then any pieces, then the finished request."""
        if isinstance(update := await self._updates.get(), Exception):
            raise update
        return update


class Worker:
    """Jobs join and leave the batch between decode steps.

    The gate runs in the same thread, since two threads that each use all cores are slower.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._scheduler = engine, engine.scheduler()
        self._arrived: SimpleQueue[PendingReply | None] = SimpleQueue()
        self._jobs: dict[Request, PendingReply] = {}
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="scheduler", daemon=True)
        self._thread.start()

    def submit(self, job: PendingReply) -> None:
        self._arrived.put(job)

    def stop(self) -> None:
        self._stopping = True
        self._arrived.put(None)
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping:
            if not self._jobs:
                self._accept(self._arrived.get())
            for _ in range(self._arrived.qsize()):
                self._accept(self._arrived.get())
            try:
                self._step()
            except Exception as error:  # the model failed, so no running request can go on
                for job in self._jobs.values():
                    job.put(error)
                self._jobs, self._scheduler = {}, self._engine.scheduler()

    def _accept(self, job: PendingReply | None) -> None:
        if job and not (job.cancelled or self._stopping):
            try:
                self._jobs[self._scheduler.add(*job.prepare())] = job
                job.put("")
            except Exception as error:
                job.put(error)

    def _step(self) -> None:
        for request in [request for request, job in self._jobs.items() if job.cancelled]:
            self._scheduler.abort(request)
            del self._jobs[request]
        self._scheduler.step()
        for request, job in list(self._jobs.items()):
            if job.streaming and not request.error:
                job.put_text(request.settled_text())
            if request.finished:
                self._jobs.pop(request).put(request.error or request)
