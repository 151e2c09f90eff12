"""The gate in front of another server that speaks OpenAI's API."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import quote

import httpx
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from disco_edit.answering.answer import Answer
from disco_edit.answering.backend import Backend, Steps
from disco_edit.answering.prompts import before_text, hop_chat, with_facts
from disco_edit.answering.steps import quoted, recall
from disco_edit.answering.upstream import Upstream, client_options, upstream_errors
from disco_edit.core.facts import Fact
from disco_edit.core.messages import as_text
from disco_edit.methods.base import Query
from disco_edit.recall.memory import Memory
from disco_edit.server.bodies import json_object
from disco_edit.server.observer import Observer
from disco_edit.server.replies import (
    STREAM_HEADERS,
    ApiError,
    Completion,
    Json,
    facts_used,
    json_response,
)
from disco_edit.server.worker import Worker

_RETURNED_HEADERS = "content-type", "retry-after", "x-request-id", "x-ratelimit-"
_MAX_PROMPTS = 64


class Proxy:
    """None of a client's headers is forwarded, so its key never leaves this process."""

    def __init__(
        self,
        url: str,
        key: str,
        timeout: float,
        memory: Memory,
        observer: Observer,
        extra_calls: bool = False,
    ) -> None:
        """With `extra_calls`, one request may cost the upstream more than one call."""
        self._client = httpx.AsyncClient(**client_options(url, key, timeout))
        self._upstream = upstream = Upstream(url, key, timeout)
        self._worker, self._hop = Worker(lambda: upstream), hop_chat if extra_calls else None
        self._memory, self._observer, self._key = memory, observer, key

    async def chat(self, request: Request, edit: bool = True) -> Response:
        """The upstream judges a malformed request."""
        turns = (fields := json_object(request.state.body)).get("messages")
        if not (edit and isinstance(turns, list) and all(isinstance(t, dict) for t in turns)):
            return await self._forward_edited(request, "chat/completions", fields, [])
        query = await self.recalled(
            request,
            Query.of(list(map(as_text, turns)), scope=request.state.scope),
            fields.get("model"),
        )
        self._observer.asked(query)
        if (fact := quoted(query)) and _takes_any_text(fields):
            return _quoting(fields, Answer(fact.target or fact.prompt, "", [fact], quoted=True))
        if query.facts:
            examples = _takes_any_text(fields) and not fields.get("tools")
            fields["messages"] = with_facts(turns, query, examples)
        return await self._forward_edited(request, "chat/completions", fields, query.facts)

    async def complete(self, request: Request) -> Response:
        given = (fields := json_object(request.state.body)).get("prompt")
        prompts = [given] if isinstance(given, str) else given
        if not isinstance(prompts, list) or not all(isinstance(one, str) for one in prompts):
            prompts = []
        if len(prompts) > _MAX_PROMPTS:
            raise ApiError(400, f"'prompt' may have {_MAX_PROMPTS} texts at most.", "prompt")
        told, facts = [], dict[Fact, None]()
        for text in prompts:
            asked = Query([{"role": "user", "content": text}], scope=request.state.scope)
            steps = partial(recall, memory=self._memory, query=asked, hop_prompt=None)
            self._observer.asked(query := await self._worker.submit(request, steps).result())
            told.append(before_text(query) + text)
            facts |= dict.fromkeys(query.facts)
        fields["prompt"] = told[0] if isinstance(given, str) else told
        return await self._forward_edited(request, "completions", fields, list(facts))

    async def recalled(self, request: Request, query: Query, model: object) -> Query:
        def steps(_: Backend) -> Steps[Query]:
            return recall(self._upstream.asking(model), self._memory, query, self._hop)

        return await self._worker.submit(request, steps).result()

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
        await asyncio.to_thread(self._worker.stop)
        self._upstream.close()

    async def _forward_edited(
        self, request: Request, path: str, fields: Json, facts: Sequence[Fact]
    ) -> Response:
        body = json.dumps(fields).encode() if facts else request.state.body
        return await self._forward(request, path, body, facts_used(facts))

    async def _forward(
        self, request: Request, path: str, body: bytes | None, added: Json | None = None
    ) -> Response:
        with upstream_errors():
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
        with upstream_errors():
            async for chunk in reply.aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                for number, line in enumerate(lines):
                    if added and line.startswith(b"data:"):
                        lines[number], added = b"data: " + _with(added, line[5:].strip()), None
                yield b"".join(line + b"\n" for line in lines)
        yield rest


def _takes_any_text(fields: Json) -> bool:
    """A request for JSON, a tool's call or several choices needs the model."""
    return (
        fields.get("response_format") in (None, {"type": "text"})
        and fields.get("tool_choice") in (None, "auto", "none")
        and fields.get("n") in (None, 1)
    )


def _quoting(fields: Json, answer: Answer) -> Response:
    reply = Completion(fields.get("model", ""), True, streams := bool(fields.get("stream")))
    if not streams:
        return json_response(reply.whole(answer))
    options = fields.get("stream_options")
    reply.with_usage = isinstance(options, dict) and bool(options.get("include_usage"))
    events = reply.opening() + reply.chunk(answer.text) + reply.closing(answer)
    return Response(events, 200, STREAM_HEADERS, "text/event-stream")


def _with(added: Json | None, body: bytes) -> bytes:
    """A JSON object with more fields. Any other body stays as it is."""
    with suppress(ValueError):
        if added and isinstance(fields := json.loads(body), dict):
            return json.dumps(fields | added).encode()
    return body
