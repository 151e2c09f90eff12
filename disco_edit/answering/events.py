"""Reading an upstream's server-sent events, of a completion or of a response."""

import json
import re
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from disco_edit.core.errors import UpstreamError

Json = dict[str, Any]

LAST_EVENTS = "response.completed", "response.incomplete", "response.failed"

_DONE = b"[DONE]"
_BLANK_LINE = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}")
_CUT = "The upstream's stream broke off before the end of its reply."


def json_fields(data: bytes) -> Json | None:
    with suppress(ValueError):
        if isinstance(fields := json.loads(data), dict):
            return fields
    return None


def is_error(fields: Json) -> bool:
    """Whether a whole reply or an event reports a failure, which it may under the status 200."""
    kinds = fields.get("type"), fields.get("object")
    return bool(fields.get("error")) or "error" in kinds or "response.failed" in kinds


class Event(NamedTuple):
    raw: bytes
    """Its lines, and the blank line after them."""
    data: bytes
    """Empty for a comment, and for `[DONE]`."""
    fields: Json | None
    """None unless the data is a JSON object."""

    def with_fields(self, fields: Json) -> bytes:
        others = (line for line in self.raw.splitlines() if line and not line.startswith(b"data:"))
        return b"\n".join([*others, b"data: " + json.dumps(fields).encode(), b"\n"])


class EventReader:
    """Gives only whole events, and raises an error if they stop before the reply has ended."""

    def __init__(self) -> None:
        self._rest, self._ended, self._is_response = bytearray(), False, False
        self._finished: dict[str, bool] = {}
        """For each choice of a completion, whether it has had its `finish_reason`."""

    def read(self, chunk: bytes) -> Iterator[Event]:
        start = max(0, len(self._rest) - 3)
        self._rest += chunk
        while blank := _BLANK_LINE.search(self._rest, start):
            raw, start = bytes(self._rest[: blank.end()]), 0
            del self._rest[: len(raw)]
            yield self._event(raw)

    def close(self) -> Iterator[Event]:
        """The last event may lack its blank line. Half of one is dropped."""
        last = self._event(bytes(self._rest).rstrip() + b"\n\n")
        if not (self._ended or (self._finished and all(self._finished.values()))):
            if last.fields:
                yield last
            raise UpstreamError(_CUT)
        if last.fields or last.raw.rstrip().endswith(_DONE):
            yield last

    def _event(self, raw: bytes) -> Event:
        lines = (line[5:].strip() for line in raw.splitlines() if line.startswith(b"data:"))
        if (data := b"\n".join(lines)) == _DONE:
            if self._is_response and not self._ended:  # a client would read no further
                raise UpstreamError(_CUT)
            self._ended = True
            return Event(raw, b"", None)
        if fields := json_fields(data):
            self._is_response |= str(fields.get("type")).startswith("response.")
            self._ended |= is_error(fields) or fields.get("type") in LAST_EVENTS
            with suppress(TypeError, AttributeError):
                for choice in fields.get("choices", ()):
                    index, reason = str(choice.get("index") or 0), choice.get("finish_reason")
                    self._finished[index] = bool(reason or self._finished.get(index))
        return Event(raw, data, fields)


async def read_events(chunks: AsyncIterable[bytes]) -> AsyncIterator[Event]:
    reader = EventReader()
    async for chunk in chunks:
        for event in reader.read(chunk):
            yield event
    for event in reader.close():
        yield event
