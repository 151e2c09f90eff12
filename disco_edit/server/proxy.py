"""The gate in front of another server that speaks OpenAI's API."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import lru_cache, partial
from urllib.parse import quote

import httpx
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from disco_edit.answering.answer import Answer, Correction
from disco_edit.answering.apis import MALFORMED
from disco_edit.answering.backend import Backend, Steps
from disco_edit.answering.corrections import OwnAnswers
from disco_edit.answering.prompts import hop_chat, told_text, without_template
from disco_edit.answering.remote import RemoteReply
from disco_edit.answering.steps import quoted, recall, watch_of
from disco_edit.answering.upstream import Upstream
from disco_edit.core.errors import UpstreamError
from disco_edit.core.facts import Fact
from disco_edit.core.messages import MAX_QUESTION
from disco_edit.core.text import both_ends
from disco_edit.methods.base import Query
from disco_edit.recall.memory import Memory
from disco_edit.server.exchanges import ChatExchange, Exchange
from disco_edit.server.forwarding import Forwarder
from disco_edit.server.observer import Observer
from disco_edit.server.relay import streamed
from disco_edit.server.replies import STREAM_HEADERS, ApiError, Json, facts_used, json_response
from disco_edit.server.response_replies import with_error_event
from disco_edit.server.response_store import own_reply, store_of
from disco_edit.server.responses import ResponseExchange, as_asked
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
        key_header: str | None = None,
    ) -> None:
        """With `extra_calls`, one request may cost the upstream more than one call."""
        self._forwarder = Forwarder(url, key, timeout, key_header)
        self._upstream = upstream = Upstream(url, key, timeout, continues, key_header)
        self._worker, self._extra_calls = Worker(lambda: upstream), extra_calls
        self._own_answers = lru_cache(_MODELS)(lambda model: OwnAnswers(hop_chat))
        self._memory, self._observer = memory, observer

    async def chat(self, request: Request, edit: bool = True) -> Response:
        return await self._answer(request, ChatExchange(request), edit)

    async def respond(self, request: Request) -> Response:
        return with_error_event(await self._answer(request, ResponseExchange(request), True))

    async def read_input(self, request: Request) -> Response:
        """Compacts a response's input, or counts its tokens, which include those of its facts."""
        exchange, path = ResponseExchange(request), request.url.path.removeprefix("/v1/")
        query = Query([])
        if path.endswith("/input_tokens") and exchange.turns:
            asked = Query.of(exchange.turns, scope=request.state.scope)
            query = await self.recalled(request, asked, exchange.fields.get("model"))
        return await self._forwarder.forward(request, path, exchange.body(query))

    async def stored(self, request: Request) -> Response:
        """Gives, lists, cancels or deletes a response."""
        store, name = store_of(request), request.path_params["id"]
        record, route = store.find(request, name, store.has_scopes), request.scope["path"]
        if record and record.response:
            for other in record.upstream_ids if request.method == "DELETE" else ():
                deleted = await self._forwarder.forward(request, _path("responses", other), None)
                if deleted.status_code >= 400 and deleted.status_code != 404:
                    return deleted
            own = own_reply(request, record)
            body = self._forwarder.without_key(bytes(own.body))
            return Response(body, media_type=own.media_type)

        async def amended(fields: Json, is_whole: bool) -> Json | None:
            return as_asked(request, fields, record) if record else None

        path = _path("responses", name) + route.removeprefix(f"/v1/responses/{name}")
        sent = await self._forwarder.forward(request, path, None, amended)
        if request.method == "DELETE" and sent.status_code < 300:
            store.remove(request, name)
        return with_error_event(sent)

    async def complete(self, request: Request) -> Response:
        given = (exchange := ChatExchange(request)).fields.get("prompt")
        prompts = [given] if isinstance(given, str) else given
        if not isinstance(prompts, list) or not all(isinstance(one, str) for one in prompts):
            prompts = []
        if len(prompts) > _MAX_PROMPTS:
            raise ApiError(400, f"'prompt' may have {_MAX_PROMPTS} texts at most.", "prompt")
        texts, facts = [], dict[Fact, None]()
        for text in prompts:
            message = {"role": "user", "content": without_template(both_ends(text, MAX_QUESTION))}
            asked = Query([message], scope=request.state.scope)
            steps = partial(recall, memory=self._memory, query=asked, model=None)
            query = await self._worker.submit(request, steps).result()
            self._observer.asked(query, request)
            texts.append(told_text(text, query))
            facts |= dict.fromkeys(query.facts)
        fields = exchange.fields | {"prompt": texts[0] if isinstance(given, str) else texts}
        body = json.dumps(fields).encode() if facts else request.state.body
        own = facts_used(Answer("", "", list(facts)))

        async def amended(fields: Json, is_whole: bool) -> Json | None:
            return exchange.amended(fields, own)

        return await self._forwarder.forward(request, "completions", body, amended)

    async def recalled(self, request: Request, query: Query, model: object) -> Query:
        def steps(_: Backend) -> Steps[Query]:
            hops = self._own_answers(str(model)) if self._extra_calls else None
            return recall(
                self._upstream.asking(model, request.url.query), self._memory, query, hops
            )

        return await self._worker.submit(request, steps).result()

    async def other(self, request: Request) -> Response:
        if request.method == "POST":
            return await self._forwarder.forward(request, "embeddings", request.state.body)
        if (name := request.path_params.get("name")) is None:
            return await self._forwarder.forward(request, "models", None)
        return await self._forwarder.forward(request, _path("models", name), None)

    async def close(self) -> None:
        await self._forwarder.close()
        await asyncio.to_thread(self._worker.stop)
        self._upstream.close()

    async def _answer(self, request: Request, exchange: Exchange, edit: bool) -> Response:
        """The upstream judges a malformed request."""
        api, fields = exchange.api, exchange.fields
        if not edit or exchange.turns is None:
            return await self._forwarded(request, exchange, Query([]), is_watched=False)
        asked = Query.of(exchange.turns, scope=request.state.scope)
        query = await self.recalled(request, asked, fields.get("model"))
        self._observer.asked(query, request)
        may_quote = api.takes_any_text(fields) and not api.is_kept_upstream(fields)
        if may_quote and (answer := quoted(query)):
            reply = exchange.reply(fields.get("model", ""))
            if not fields.get("stream"):
                return json_response(reply.whole(answer))
            events = reply.opening() + reply.chunk(answer.text) + reply.closing(answer)
            return Response(events, 200, STREAM_HEADERS, "text/event-stream")
        if self._extra_calls and api.is_correctable(fields):
            return await self._corrected(request, exchange, query)
        return await self._forwarded(request, exchange, query, is_watched=True)

    async def _corrected(self, request: Request, exchange: Exchange, query: Query) -> Response:
        model, streams = exchange.fields.get("model"), exchange.fields.get("stream")
        upstream, forwarder = self._upstream.asking(model, request.url.query), self._forwarder
        reply = RemoteReply(upstream, self._memory, self._own_answers(str(model)), exchange.api)
        steps = reply.corrected(exchange.fields, query, exchange.sent)
        pending = self._worker.submit(
            request, lambda _: streamed(steps, exchange.relay(reply)) if streams else steps
        )
        try:
            first = await (pending.next() if streams else pending.result())
        except UpstreamError:
            if (sent := reply.calls[0].response) and not sent.is_success:
                with suppress(httpx.ResponseNotRead):  # the body of the error never came
                    return forwarder.relayed(sent, sent.content)
            raise
        headers = forwarder.headers(reply.calls[0].response)
        if not streams:
            assert isinstance(first, Answer)
            whole = forwarder.without_key(json.dumps(exchange.whole(reply, first)).encode())
            return Response(whole, 200, headers, "application/json")

        async def events(update: str | Answer) -> AsyncIterator[bytes]:
            while isinstance(update, str):
                yield forwarder.without_key(update.encode())
                update = await pending.next()

        return StreamingResponse(events(first), 200, headers | STREAM_HEADERS, "text/event-stream")

    async def _forwarded(
        self, request: Request, exchange: Exchange, query: Query, is_watched: bool
    ) -> Response:
        """The reply cannot be changed, so it only names the outdated values that it has."""
        api, texts = exchange.api, list[str]()

        def seen(_: Backend) -> Steps[list[Correction]]:
            found = yield from watch_of(query, self._memory).reading_all(text := "".join(texts))
            return [Correction(one.fact, text[one.start : one.end], False) for one in found]

        async def amended(fields: Json, is_whole: bool) -> Json | None:
            ends = False
            with suppress(*MALFORMED):
                texts.extend(map(api.text, api.events_of(fields) if is_whole else [fields]))
                ends = is_watched and (is_whole or bool(api.ending(fields))) and any(texts)
            caught = await self._worker.submit(request, seen).result() if ends else []
            answer = Answer("", "", list(query.facts), corrections=caught)
            return exchange.amended(fields, facts_used(answer))

        return await self._forwarder.forward(request, api.path, exchange.body(query), amended)


def _path(collection: str, name: str) -> str:
    if ".." in name or name == ".":  # it would lead to other routes, with the operator's key
        kind = collection.removesuffix("s")
        raise ApiError(404, f"There is no such {kind}.", kind, f"{kind}_not_found")
    return f"{collection}/{quote(name, safe='')}"
