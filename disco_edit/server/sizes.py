"""The limits on a body, which are checked before it takes the server's time or memory."""

import asyncio
import threading

import numpy as np
from starlette.requests import Request

from disco_edit.server.replies import ApiError

MAX_BODY = 8 * 2**20
MAX_OBJECTS, MAX_VALUES = 20_000, 400_000  # in a JSON body; a list counts as an object
_ALL_BODIES = 128 * 2**20  # of the requests in progress
SMALL = 2**16  # the bytes of each body that are not counted, so that large ones cannot bar it
_BODY_SECONDS = 30
_BYTES_A_SECOND = 16 * 2**20  # of a large body, while questions are being answered


class Bodies:
    def __init__(self, idle: threading.Event) -> None:
        self._idle, self._held = idle, 0

    async def read(self, request: Request) -> bytes:
        try:
            return await asyncio.wait_for(self._read(request), _BODY_SECONDS)
        except asyncio.TimeoutError:
            raise ApiError(408, f"The body took over {_BODY_SECONDS} seconds.") from None

    def hold(self, request: Request, size: int) -> None:
        """Count these bytes until the request ends."""
        if self._held + size > _ALL_BODIES:
            full = f"The server holds its limit of {_ALL_BODIES // 2**20} MiB. Try again."
            raise ApiError(429, full, code="rate_limit_exceeded")
        self._held += size
        request.state.cleanup.callback(self._release, size)

    def _release(self, size: int) -> None:
        self._held -= size

    async def _read(self, request: Request) -> bytes:
        too_large = ApiError(413, f"The body has over {MAX_BODY // 2**20} MiB, which is the limit.")
        if int(request.headers.get("content-length", 0)) > MAX_BODY:
            raise too_large
        body, counted = bytearray(), 0
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY:
                raise too_large
            if (new := len(body) - counted) > SMALL:
                self.hold(request, new)
                counted += new
                if not self._idle.is_set():
                    await asyncio.sleep(new / _BYTES_A_SECOND)
        return bytes(body)


def refuse_crowded(body: bytes) -> None:
    """Parsed, an empty message takes a hundred times its size. What strings hold is not counted."""
    if len(body) > 2 * MAX_OBJECTS and _is_crowded(body):
        unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in body else body
        too_many = _count(unescaped, b'"') > 4 * MAX_VALUES  # a value and its key have four
        if too_many or _is_crowded(b"".join(unescaped.split(b'"')[::2])):
            limit = f"{MAX_OBJECTS} objects and lists, or {MAX_VALUES} values"
            raise ApiError(413, f"The body has over {limit}, which is the limit.")


def _is_crowded(text: bytes) -> bool:
    return _count(text, b"{[") > MAX_OBJECTS or _count(text, b",") > MAX_VALUES


def _count(text: bytes, marks: bytes) -> int:
    """NumPy is several times as fast as `bytes.count`, and lets other threads run."""
    return sum(int(np.count_nonzero(np.frombuffer(text, np.uint8) == mark)) for mark in marks)
