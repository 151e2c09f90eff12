"""OpenAI's API on an edited model in this process."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter, time

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from disco_edit.answering.answer import Answer
from disco_edit.answering.backend import Backend, Steps, generate
from disco_edit.answering.steps import recall, written
from disco_edit.core.messages import Conversation, Message
from disco_edit.decoding.requests import GenerationParams
from disco_edit.editor import Editor
from disco_edit.methods.base import Query
from disco_edit.server.bodies import (
    ChatCompletion,
    Generation,
    ResponseBody,
    TextCompletion,
    generation_request,
    json_object,
)
from disco_edit.server.observer import Observer
from disco_edit.server.replies import (
    STREAM_HEADERS,
    ApiError,
    Completion,
    Reply,
    json_response,
    token_counts,
)
from disco_edit.server.response_replies import with_error_event
from disco_edit.server.response_store import own_reply, store_of
from disco_edit.server.responses import ResponseExchange
from disco_edit.server.worker import Worker

_CHARACTERS_PER_TOKEN = 16  # a text of more than this cannot fit, and is not tokenised


class LocalModel:
    def __init__(self, editor: Editor, name: str, observer: Observer) -> None:
        self._editor, self._name, self._observer = editor, name, observer
        self._worker, self._created = Worker(partial(editor.engine.scheduler, True)), int(time())

    async def chat(self, request: Request, edit: bool = True) -> Response:
        body = generation_request(ChatCompletion, json_object(request.state.body))
        self._check_length(messages := body.turns(), "messages")
        return await self._chat(request, body, messages, self._completion(body), edit)

    async def respond(self, request: Request) -> Response:
        exchange = ResponseExchange(request, has_upstream=False)
        body = generation_request(ResponseBody, exchange.with_items())
        self._check_length(messages := body.turns(), "input")
        reply = exchange.reply(self._name)
        return with_error_event(await self._chat(request, body, messages, reply, True))

    async def stored(self, request: Request) -> Response:
        record = store_of(request).find(request, request.path_params["id"], must_exist=True)
        assert record
        return own_reply(request, record)

    async def read_input(self, request: Request) -> Response:
        raise ApiError(404, f"{request.url.path} is not supported without --upstream.")

    async def _chat(
        self, request: Request, body: Generation, messages: list[Message], reply: Reply, edit: bool
    ) -> Response:
        editor = self._editor
        asked = Query(
            Conversation.to_reply_to(messages).messages,
            source="the conversation",
            scope=request.state.scope,
        )
        params = _with_options(editor.params, body)

        def steps(backend: Backend) -> Steps[Answer]:
            if not edit:
                [pair] = editor.pairs([asked.with_candidates([])])
                return written(asked, (yield from generate(backend, pair, params, body.stream)), "")
            self._observer.asked(query := (yield from editor.recalling(backend, asked)), request)
            return (yield from editor.answering(backend, query, params, body.stream))

        return await self._answer(request, body, reply, steps)

    async def complete(self, request: Request) -> Response:
        body = generation_request(TextCompletion, json_object(request.state.body))
        asked = Query([{"role": "user", "content": body.prompt}], scope=request.state.scope)
        self._check_length(asked.messages, "prompt")
        params = _with_options(GenerationParams(1, stop=(), strip=False), body)

        def steps(backend: Backend) -> Steps[Answer]:
            query = yield from recall(backend, self._editor.memory, asked, None)
            self._observer.asked(query, request)
            return (yield from self._editor.completing(backend, query, params, body.stream))

        return await self._answer(request, body, self._completion(body), steps)

    async def recalled(self, request: Request, query: Query, model: object) -> Query:
        return await self._worker.submit(
            request, partial(self._editor.recalling, query=query)
        ).result()

    async def other(self, request: Request) -> Response:
        model = {"id": self._name, "object": "model", "created": self._created}
        model |= {"owned_by": "disco-edit"}
        if request.method == "POST":
            raise ApiError(404, f"{request.url.path} is not supported without --upstream.")
        if (name := request.path_params.get("name")) is None:
            return json_response({"object": "list", "data": [model]})
        if name != self._name:
            raise ApiError(404, f"The model is {self._name!r}.", "model", "model_not_found")
        return json_response(model)

    async def close(self) -> None:
        await asyncio.to_thread(self._worker.stop)

    def _check_length(self, messages: Sequence[Message], param: str) -> None:
        size = self._editor.engine.window.size
        if (length := sum(len(m["content"]) for m in messages)) > _CHARACTERS_PER_TOKEN * size:
            problem = f"'{param}' has {length} characters, and the model's window {size} tokens."
            raise ApiError(400, problem, param, "context_length_exceeded")

    def _completion(self, body: Generation) -> Completion:
        with_usage = bool(body.stream_options.include_usage)
        return Completion(self._name, isinstance(body, ChatCompletion), body.stream, with_usage)

    async def _answer(
        self,
        request: Request,
        body: Generation,
        reply: Reply,
        steps: Callable[[Backend], Steps[Answer]],
    ) -> Response:
        pending = self._worker.submit(request, steps)
        if not body.stream:
            return json_response(reply.whole(self._counted(await pending.result())))
        first = await pending.next()  # a refusal comes here, while it can still be the status
        self._observer.metrics.first_token.observe(perf_counter() - request.state.started)

        async def events(update: str | Answer) -> AsyncIterator[bytes]:
            yield reply.opening()
            while isinstance(update, str):
                yield reply.chunk(update)
                update = await pending.next()
            yield reply.closing(self._counted(update))

        return StreamingResponse(events(first), 200, STREAM_HEADERS, "text/event-stream")

    def _counted(self, answer: Answer) -> Answer:
        for kind, count in token_counts(answer).items():
            self._observer.metrics.tokens.labels(kind).inc(count)
        return answer


def _with_options(params: GenerationParams, body: Generation) -> GenerationParams:
    """The server's own limit on an answer shrinks to what the window has left."""
    options = body.options()
    return replace(params.changed(**options), shrinks=not options["max_new_tokens"])
