"""The gate in front of another server that speaks OpenAI's API."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from urllib.parse import quote

import httpx
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from disco_edit.answering.answer import Answer, Correction
from disco_edit.answering.backend import Backend, Steps
from disco_edit.answering.corrections import OwnAnswers
from disco_edit.answering.prompts import before_text, hop_chat
from disco_edit.answering.remote import RemoteReply, takes_any_text, told
from disco_edit.answering.steps import quoted, recall, watch_of
from disco_edit.answering.upstream import Upstream
from disco_edit.core.errors import UpstreamError
from disco_edit.core.facts import Fact
from disco_edit.core.messages import as_text
from disco_edit.methods.base import Query
from disco_edit.recall.memory import Memory
from disco_edit.server import relay
from disco_edit.server.bodies import json_object
from disco_edit.server.forwarding import Forwarder, returned_headers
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

_MAX_PROMPTS = 64
_MODELS = 16  # whose own answers are remembered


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
        continues: bool = False,
    ) -> None:
        """With `extra_calls`, one request may cost the upstream more than one call."""
        self._forwarder = Forwarder(url, key, timeout)
        self._upstream = upstream = Upstream(url, key, timeout, continues=continues)
        self._worker, self._extra_calls = Worker(lambda: upstream), extra_calls
        self._own_answers = lru_cache(_MODELS)(lambda model: OwnAnswers(hop_chat))
        self._memory, self._observer = memory, observer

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
        if (answer := quoted(query)) and takes_any_text(fields):
            return _quoting(fields, answer)
        if self._extra_calls and fields.get("n") in (None, 1) and not fields.get("logprobs"):
            return await self._corrected(request, fields, query)
        body = told(fields, query)
        return await self._forward_edited(request, "chat/completions", body, query.facts, query)

    async def complete(self, request: Request) -> Response:
        given = (fields := json_object(request.state.body)).get("prompt")
        prompts = [given] if isinstance(given, str) else given
        if not isinstance(prompts, list) or not all(isinstance(one, str) for one in prompts):
            prompts = []
        if len(prompts) > _MAX_PROMPTS:
            raise ApiError(400, f"'prompt' may have {_MAX_PROMPTS} texts at most.", "prompt")
        texts, facts = [], dict[Fact, None]()
        for text in prompts:
            asked = Query([{"role": "user", "content": text}], scope=request.state.scope)
            steps = partial(recall, memory=self._memory, query=asked, model=None)
            self._observer.asked(query := await self._worker.submit(request, steps).result())
            texts.append(before_text(query) + text)
            facts |= dict.fromkeys(query.facts)
        fields["prompt"] = texts[0] if isinstance(given, str) else texts
        return await self._forward_edited(request, "completions", fields, list(facts))

    async def recalled(self, request: Request, query: Query, model: object) -> Query:
        def steps(_: Backend) -> Steps[Query]:
            hops = self._own_answers(str(model)) if self._extra_calls else None
            return recall(self._upstream.asking(model), self._memory, query, hops)

        return await self._worker.submit(request, steps).result()

    async def other(self, request: Request) -> Response:
        if request.method == "POST":
            return await self._forwarder.forward(request, "embeddings", request.state.body)
        if (name := request.path_params.get("name")) is None:
            return await self._forwarder.forward(request, "models", None)
        if ".." in name:  # it would lead to other routes of the upstream, with the operator's key
            raise ApiError(404, "There is no such model.", "model", "model_not_found")
        return await self._forwarder.forward(request, f"models/{quote(name, safe='')}", None)

    async def close(self) -> None:
        await self._forwarder.close()
        await asyncio.to_thread(self._worker.stop)
        self._upstream.close()

    async def _corrected(self, request: Request, fields: Json, query: Query) -> Response:
        model = fields.get("model")
        reply = RemoteReply(
            self._upstream.asking(model), self._memory, self._own_answers(str(model))
        )
        steps, streams = reply.corrected(fields, query, request.state.body), fields.get("stream")
        pending = self._worker.submit(
            request, lambda _: relay.events(reply, steps) if streams else steps
        )
        try:
            first = await (pending.next() if streams else pending.result())
        except UpstreamError:
            if (sent := reply.calls[0].response) and not sent.is_success:
                with suppress(httpx.ResponseNotRead):  # the body of the error never came
                    return self._forwarder.relayed(sent, sent.content)
            raise
        headers = returned_headers(reply.calls[0].response)
        if not streams:
            assert isinstance(first, Answer)
            return json_response(relay.whole(reply, first), 200, headers)

        async def events(update: str | Answer) -> AsyncIterator[str]:
            while isinstance(update, str):
                yield update
                update = await pending.next()

        return StreamingResponse(events(first), 200, headers | STREAM_HEADERS, "text/event-stream")

    async def _forward_edited(
        self,
        request: Request,
        path: str,
        fields: Json,
        facts: Sequence[Fact],
        watched: Query | None = None,
    ) -> Response:
        async def added(text: str) -> Json:
            """The reply cannot be changed, so it only names the outdated values that it has."""

            def seen(_: Backend) -> Steps[list[Correction]]:
                if not watched:
                    return []
                found = yield from watch_of(watched, self._memory).reading_all(text)
                return [Correction(one.fact, text[one.start : one.end], False) for one in found]

            caught = await self._worker.submit(request, seen).result() if text else []
            return facts_used(Answer(text, "", list(facts), corrections=caught))

        body = json.dumps(fields).encode() if facts else request.state.body
        return await self._forwarder.forward(request, path, body, added)


def _quoting(fields: Json, answer: Answer) -> Response:
    reply = Completion(fields.get("model", ""), True, streams := bool(fields.get("stream")))
    if not streams:
        return json_response(reply.whole(answer))
    options = fields.get("stream_options")
    reply.with_usage = isinstance(options, dict) and bool(options.get("include_usage"))
    events = reply.opening() + reply.chunk(answer.text) + reply.closing(answer)
    return Response(events, 200, STREAM_HEADERS, "text/event-stream")
