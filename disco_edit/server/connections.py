"""Running the server: connections that do nothing are closed, and a stop ends in time."""

import asyncio
import gc
import os
import signal
import socket
import sys
import threading
from types import FrameType
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

QUIET_SECONDS = 15
_GRACE_SECONDS = 25  # for running requests, inside the 30 that Kubernetes allows
_FILES = 10_240  # the most that macOS allows
_SWITCH_SECONDS = 0.0002  # Python's 5 ms can be spent waiting for the GIL after each operator


def protocol(most_waiting: int, quiet_seconds: float = QUIET_SECONDS) -> type[H11Protocol]:
    """uvicorn sets no limit on the wait for a request's headers, or for a client to read."""
    waiting: dict[H11Protocol, None] = {}  # for a request, the oldest first

    class Connection(H11Protocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._progress: object = None
            self._check()
            self._wait_for_request()

        def on_response_complete(self) -> None:
            self._wait_for_request()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._timer.cancel()
            waiting.pop(self, None)
            super().connection_lost(exc)

        def _is_answering(self) -> bool:
            return bool(self.cycle and not self.cycle.response_complete)

        def _wait_for_request(self) -> None:
            waiting.pop(self, None)
            waiting[self] = None
            if len(waiting) > most_waiting:
                del waiting[oldest := next(iter(waiting))]
                if isinstance(oldest, Connection) and not oldest._is_answering():
                    oldest.transport.close()

        def _check(self) -> None:
            """Close the connection if it has been the client's turn since the last check."""
            unsent, answering = self.transport.get_write_buffer_size(), self._is_answering()
            progress = self.cycle, answering, unsent
            if progress == self._progress and (unsent or not answering):
                self.transport.abort()
            self._progress = progress
            self._timer: asyncio.TimerHandle = self.loop.call_later(quiet_seconds, self._check)

    return Connection


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A thread that waits for the file cannot be stopped. No write is left half done."""
        deadline = threading.Timer(_GRACE_SECONDS + 1, os._exit, [0])
        deadline.daemon = True
        deadline.start()
        super().handle_exit(sig, frame)


def run(app: Any, listening: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C. There is no access log, since an address may hold a query."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        ws="none",
        http=protocol(_open_files() // 2),
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises it again after it has stopped
        signal.signal(number, server.handle_exit)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # a collection that went through all that was imported would stop every request
    gc.set_threshold(2000)  # the command raised it for its imports
    server.run([listening])


def _open_files() -> int:
    """Raise the process's limit, which is often 1,024, and return it."""
    if sys.platform == "win32":
        return 512  # the sockets that `select` takes
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES if hard == resource.RLIM_INFINITY else min(hard, _FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted
