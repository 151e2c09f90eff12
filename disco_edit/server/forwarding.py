"""Passing one request to the upstream, and its reply back as it comes."""

import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable

import httpx
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from disco_edit.answering.events import is_error, json_fields, read_events
from disco_edit.answering.upstream import client_options, is_stream, upstream_errors, with_query
from disco_edit.server.replies import STREAM_HEADERS, Json

_RETURNED_HEADERS = "retry-after", "x-should-retry", "location", "x-request-id", "x-ratelimit-"
_SECRET_LENGTH = 16  # a shorter key may be a word, such as "ollama", which a reply may use

_Amended = Callable[[Json, bool], Awaitable[Json | None]]
"""Given an event, or else a whole reply, gives what the client gets instead. None keeps it."""


class Forwarder:
    def __init__(self, url: str, key: str, timeout: float, key_header: str | None) -> None:
        self._client = httpx.AsyncClient(**client_options(url, key, timeout, key_header))
        self._key, self._is_secret = _spellings(key), len(key) >= _SECRET_LENGTH

    async def close(self) -> None:
        await self._client.aclose()

    async def forward(
        self, request: Request, path: str, body: bytes | None, amended: _Amended | None = None
    ) -> Response:
        with upstream_errors():
            query = with_query(self._client, request.url.query)
            sent = self._client.build_request(request.method, path, content=body, params=query)
            reply = await self._client.send(sent, stream=True)
            request.state.cleanup.push_async_callback(reply.aclose)
            if reply.is_success and is_stream(reply):
                headers = self.headers(reply, "content-type") | STREAM_HEADERS
                return StreamingResponse(self._events(reply, amended), reply.status_code, headers)
            content = await reply.aread()
        fields = json_fields(content) if reply.is_success else None
        if amended and fields is not None and (changed := await amended(fields, True)):
            content = json.dumps(changed).encode()
        return self.relayed(reply, content, fields is None or is_error(fields))

    def relayed(self, reply: httpx.Response, content: bytes, failed: bool = True) -> Response:
        headers = self.headers(reply, "content-type")
        return Response(self.without_key(content, failed), reply.status_code, headers)

    def headers(self, reply: httpx.Response | None, *further: str) -> dict[str, str]:
        """Those of the upstream's that the client gets."""
        if reply is None:
            return {}
        given = ((name.decode("latin-1").lower(), value) for name, value in reply.headers.raw)
        return {
            name: self.without_key(value, not reply.is_success).decode("latin-1")
            for name, value in given
            if name.startswith((*_RETURNED_HEADERS, *further))
        }

    def without_key(self, content: bytes, failed: bool = False) -> bytes:
        """An error may quote the operator's key, even in a reply whose status is 200."""
        return self._key.sub(b"***", content) if failed or self._is_secret else content

    async def _events(
        self, reply: httpx.Response, amended: _Amended | None
    ) -> AsyncIterator[bytes]:
        with upstream_errors():
            async for event in read_events(reply.aiter_bytes()):
                changed = await amended(event.fields, False) if amended and event.fields else None
                failed = event.fields is None or is_error(event.fields)
                yield self.without_key(event.with_fields(changed) if changed else event.raw, failed)


def _spellings(key: str) -> re.Pattern[bytes]:
    """The key as it is, or with its punctuation escaped as in JSON, a URL or HTML."""

    def spelled(sign: str) -> str:
        code = ord(sign)
        escapes = rf"\\+u{code:04x}|%{code:02x}|&#x{code:x};|&#{code};"
        return sign if sign.isalnum() else rf"(?:\\*{re.escape(sign)}|(?i:{escapes}))"

    return re.compile("".join(map(spelled, key)).encode() or b"(?!)")
