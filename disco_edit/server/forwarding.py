"""Passing one request to the upstream, and its reply back as it comes."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

import httpx
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from disco_edit.answering.upstream import client_options, upstream_errors
from disco_edit.server.replies import STREAM_HEADERS, Json

_RETURNED_HEADERS = "retry-after", "x-request-id", "x-ratelimit-"

_Added = Callable[[str], Awaitable[Json]]
"""Gives the fields that a reply with this text gets."""


class Forwarder:
    def __init__(self, url: str, key: str, timeout: float) -> None:
        self._client, self._key = httpx.AsyncClient(**client_options(url, key, timeout)), key

    async def close(self) -> None:
        await self._client.aclose()

    async def forward(
        self, request: Request, path: str, body: bytes | None, added: _Added | None = None
    ) -> Response:
        with upstream_errors():
            sent = self._client.build_request(request.method, path, content=body)
            reply = await self._client.send(sent, stream=True)
            request.state.cleanup.push_async_callback(reply.aclose)
            added = added if reply.is_success else None
            if "text/event-stream" in reply.headers.get("content-type", ""):
                headers = returned_headers(reply, "content-type") | STREAM_HEADERS
                return StreamingResponse(self._events(reply, added), reply.status_code, headers)
            content = await reply.aread()
        return self.relayed(
            reply, _with(await added(_said(content)[0]), content) if added else content
        )

    def relayed(self, reply: httpx.Response, content: bytes) -> Response:
        headers = returned_headers(reply, "content-type")
        return Response(self._without_key(reply, content), reply.status_code, headers)

    def _without_key(self, reply: httpx.Response, content: bytes) -> bytes:
        """An error may quote the operator's key, even in a reply whose status is 200."""
        is_error = not reply.is_success or b'"error"' in content
        return content.replace(self._key.encode(), b"***") if self._key and is_error else content

    async def _events(self, reply: httpx.Response, added: _Added | None) -> AsyncIterator[bytes]:
        """The upstream's lines as they come. The first event names the facts, and the last one too
        if the reply has an outdated value."""
        rest, texts = b"", list[str]()
        with upstream_errors():
            async for chunk in reply.aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                for number, line in enumerate(lines):
                    if added and line.startswith(b"data:"):
                        is_first, (text, ends) = not texts, _said(line[5:])
                        texts.append(text)
                        own = (
                            await added("".join(texts) if ends else "") if is_first or ends else {}
                        )
                        if is_first or "corrections" in own.get("disco_edit", ()):
                            lines[number] = b"data: " + _with(own, line[5:].strip())
                yield b"".join(self._without_key(reply, line) + b"\n" for line in lines)
        yield self._without_key(reply, rest)


def returned_headers(reply: httpx.Response | None, *further: str) -> dict[str, str]:
    headers, kept = reply.headers.items() if reply else (), (*_RETURNED_HEADERS, *further)
    return {name: value for name, value in headers if name.startswith(kept)}


def _said(body: bytes) -> tuple[str, bool]:
    """The text of a chat completion or of one event, and whether the reply ends there."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        choice = json.loads(body)["choices"][0]
        text = (choice.get("delta") or choice.get("message") or {}).get("content")
        if not choice.get("index"):
            return text if isinstance(text, str) else "", bool(choice.get("finish_reason"))
    return "", False


def _with(added: Json | None, body: bytes) -> bytes:
    """A JSON object with more fields. Any other body stays as it is."""
    with suppress(ValueError):
        if added and isinstance(fields := json.loads(body), dict):
            return json.dumps(fields | added).encode()
    return body
