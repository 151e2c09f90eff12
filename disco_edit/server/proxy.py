"""The gate in front of another server that speaks OpenAI's API."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.parse import quote

import httpx
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from disco_edit.core.facts import Fact
from disco_edit.core.messages import Message, as_text
from disco_edit.methods.base import Query
from disco_edit.methods.told import before_message, before_text, recalled
from disco_edit.recall.memory import Memory
from disco_edit.server.bodies import json_object
from disco_edit.server.observer import Observer
from disco_edit.server.replies import STREAM_HEADERS, ApiError, Json, facts_used

_RETURNED_HEADERS = "content-type", "retry-after", "x-request-id", "x-ratelimit-"
_MAX_PROMPTS = 64


class Proxy:
    """None of a client's headers is forwarded, so its key never leaves this process."""

    def __init__(
        self, url: str, key: str, timeout: float, memory: Memory, observer: Observer
    ) -> None:
        headers = {"content-type": "application/json"}
        headers |= {"authorization": f"Bearer {key}"} if key else {}
        # uvicorn closes a connection after 5 idle seconds, so ours must expire sooner.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=2)
        self._client = httpx.AsyncClient(
            base_url=url, headers=headers, timeout=timeout, limits=limits
        )
        self._memory, self._observer, self._timeout = memory, observer, timeout
        self._key = key
        self._gate_thread = ThreadPoolExecutor(1, "gate")

    async def chat(self, request: Request, edit: bool = True) -> Response:
        return await self._edited(request, "chat/completions", self._edit_chat if edit else None)

    async def complete(self, request: Request) -> Response:
        return await self._edited(request, "completions", self._edit_prompts)

    async def other(self, request: Request) -> Response:
        if request.method == "POST":
            return await self._forward(request, "embeddings", request.state.body)
        if (name := request.path_params.get("name")) is None:
            return await self._forward(request, "models", None)
        if ".." in name:  # it would lead to other routes of the upstream, with the operator's key
            raise ApiError(404, "There is no such model.", "model", "model_not_found")
        return await self._forward(request, f"models/{quote(name, safe='')}", None)

    async def close(self) -> None:
        await self._client.aclose()
        self._gate_thread.shutdown(cancel_futures=True)

    async def _edited(
        self, request: Request, path: str, edit: Callable[[Json], Sequence[Fact]] | None
    ) -> Response:
        fields, loop = json_object(request.state.body), asyncio.get_running_loop()
        facts = await loop.run_in_executor(self._gate_thread, edit, fields) if edit else ()
        body = json.dumps(fields).encode() if facts else request.state.body
        return await self._forward(request, path, body, facts_used(facts))

    def _recalled(self, messages: Sequence[Message]) -> Query:
        query = recalled(messages, self._memory)
        self._observer.asked(messages, query.facts)
        return query

    def _edit_chat(self, fields: Json) -> Sequence[Fact]:
        """Put the facts into the user's last message. The upstream judges a malformed request."""
        turns = fields.get("messages")
        if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
            return ()
        if facts := (query := self._recalled(list(map(as_text, turns)))).facts:
            last = next(turn for turn in reversed(turns) if turn.get("role") == "user")
            told, content = before_message(query), last["content"]
            part = {"type": "text", "text": told}
            last["content"] = told + content if isinstance(content, str) else [part, *content]
        return facts

    def _edit_prompts(self, fields: Json) -> Sequence[Fact]:
        given = fields.get("prompt")
        prompts = [given] if isinstance(given, str) else given
        if not isinstance(prompts, list) or not all(isinstance(one, str) for one in prompts):
            return ()
        if len(prompts) > _MAX_PROMPTS:
            raise ApiError(400, f"'prompt' may have {_MAX_PROMPTS} texts at most.", "prompt")
        queries = [self._recalled([{"role": "user", "content": text}]) for text in prompts]
        told = [before_text(query) + text for query, text in zip(queries, prompts, strict=True)]
        fields["prompt"] = told[0] if isinstance(given, str) else told
        return list(dict.fromkeys(fact for query in queries for fact in query.facts))

    async def _forward(
        self, request: Request, path: str, body: bytes | None, added: Json | None = None
    ) -> Response:
        with self._upstream_errors():
            sent = self._client.build_request(request.method, path, content=body)
            reply = await self._client.send(sent, stream=True)
            request.state.cleanup.push_async_callback(reply.aclose)
            headers = {k: v for k, v in reply.headers.items() if k.startswith(_RETURNED_HEADERS)}
            added = added if reply.is_success else None
            if "text/event-stream" in headers.get("content-type", ""):
                events = self._events(reply, added)
                return StreamingResponse(events, reply.status_code, headers | STREAM_HEADERS)
            content = await reply.aread()
            if self._key and reply.status_code in (401, 403):  # it may quote the operator's key
                content = content.replace(self._key.encode(), b"***")
            return Response(_with(added, content), reply.status_code, headers)

    async def _events(self, reply: httpx.Response, added: Json | None) -> AsyncIterator[bytes]:
        """The upstream's lines as they come. Its first event also names the facts."""
        rest = b""
        with self._upstream_errors():
            async for chunk in reply.aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                for number, line in enumerate(lines):
                    if added and line.startswith(b"data:"):
                        lines[number], added = b"data: " + _with(added, line[5:].strip()), None
                yield b"".join(line + b"\n" for line in lines)
        yield rest

    @contextmanager
    def _upstream_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx.TimeoutException:
            late = f"The upstream sent nothing for {self._timeout:g} seconds."
            raise ApiError(504, late, code="upstream_timeout") from None
        except httpx.HTTPError as error:
            failed = f"The connection to the upstream failed ({type(error).__name__})."
            raise ApiError(502, failed, code="upstream_unavailable") from None


def _with(added: Json | None, body: bytes) -> bytes:
    """A JSON object with more fields. Any other body stays as it is."""
    with suppress(ValueError):
        if added and isinstance(fields := json.loads(body), dict):
            return json.dumps(fields | added).encode()
    return body
