"""OpenAI's API on an edited model in this process."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from time import perf_counter, time
from uuid import uuid4

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from disco_edit.core.messages import Conversation, Message
from disco_edit.decoding import requests
from disco_edit.decoding.engine import Submission
from disco_edit.decoding.pairs import Outcome, Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.editor import Editor
from disco_edit.methods.base import Query
from disco_edit.server.bodies import ChatCompletion, Generation, TextCompletion, generation_request
from disco_edit.server.observer import Observer
from disco_edit.server.replies import (
    DONE,
    STREAM_HEADERS,
    ApiError,
    Json,
    event,
    facts_used,
    json_response,
)
from disco_edit.server.worker import PendingReply, Worker

_CHARACTERS_PER_TOKEN = 16  # a text of more than this cannot fit, and is not tokenised


class Completion:
    def __init__(self, model: str, body: Generation) -> None:
        self.is_chat = isinstance(body, ChatCompletion)
        self._with_usage = body.stream_options.include_usage
        chat_kind = "chat.completion.chunk" if body.stream else "chat.completion"
        prefix, kind = ("chatcmpl", chat_kind) if self.is_chat else ("cmpl", "text_completion")
        self._head: Json = {"id": f"{prefix}-{uuid4().hex}", "object": kind, "model": model}
        self._head |= {"created": int(time())}

    def whole(self, outcome: Outcome, usage: Json) -> Json:
        answer, facts = outcome.answer, outcome.facts or ()
        message = {"role": "assistant", "content": answer.text, "refusal": None}
        said: Json = {"message": message} if self.is_chat else {"text": answer.text}
        return self._with_choice(said, answer.finish_reason) | {"usage": usage} | facts_used(facts)

    def chunk(self, text: str | None, finish_reason: str | None = None, **more: str) -> Json:
        delta = more | ({} if text is None else {"content": text})
        said: Json = {"delta": delta} if self.is_chat else {"text": text or ""}
        return self._with_choice(said, finish_reason) | (
            {"usage": None} if self._with_usage else {}
        )

    def last_chunks(self, outcome: Outcome, usage: Json) -> list[Json]:
        answer, facts = outcome.answer, outcome.facts or ()
        last = self.chunk(None, answer.finish_reason) | facts_used(facts)
        return [last, self._head | {"choices": [], "usage": usage}] if self._with_usage else [last]

    def _with_choice(self, said: Json, finish_reason: str | None) -> Json:
        choice = {"index": 0, **said, "logprobs": None, "finish_reason": finish_reason}
        return self._head | {"choices": [choice]}


class LocalModel:
    def __init__(self, editor: Editor, name: str, observer: Observer) -> None:
        self._editor, self._name, self._observer = editor, name, observer
        self._worker, self._created = Worker(editor.engine), int(time())

    async def chat(self, request: Request, edit: bool = True) -> Response:
        body = generation_request(ChatCompletion, request.state.body)
        messages, options, editor = body.turns(), body.options(), self._editor
        self._check_length(messages, "messages")
        Conversation.to_reply_to(messages)

        def prepare() -> Submission:
            if not edit:
                return editor.unedited(Query(messages)), editor.params.changed(**options)
            pair, params = editor.submission(messages, options)
            self._observer.asked(messages, pair.facts or ())
            return pair, params

        return await self._answer(request, body, prepare)

    async def complete(self, request: Request) -> Response:
        body = generation_request(TextCompletion, request.state.body)
        messages = [{"role": "user", "content": body.prompt}]
        self._check_length(messages, "prompt")

        def prepare() -> Submission:
            pair = self._editor.continuing(body.prompt)
            self._observer.asked(messages, pair.facts or ())
            params = GenerationParams(1, stop=(), strip=False).changed(**body.options())
            return replace(pair, source="the prompt"), params

        return await self._answer(request, body, prepare)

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

    def _in_window(self, pair: Pair, params: GenerationParams, required: int | None) -> Submission:
        """The server's own limit on an answer shrinks to what the window has left."""
        window = self._editor.engine.window
        length = len(window.informed_tokens(pair, 0))
        room = window.size - length if window.holds_answer else window.size
        if room < (required or 1) or length > window.size:
            problem = (
                f"The prompt has {length} tokens and the answer needs {required or 1}, but the "
                f"model's window is {window.size}. Shorten the text, or lower max_tokens."
            )
            raise ApiError(400, problem, code="context_length_exceeded")
        return pair, replace(params, max_new_tokens=min(params.max_new_tokens, room))

    async def _answer(
        self, request: Request, body: Generation, prepare: Callable[[], Submission]
    ) -> Response:
        required = body.options()["max_new_tokens"]
        job = PendingReply(lambda: self._in_window(*prepare(), required), body.stream)
        request.state.cleanup.callback(job.cancel)
        self._worker.submit(job)
        await job.next()  # a refusal comes here, while it can still be the reply's status
        reply = Completion(self._name, body)
        if body.stream:
            events = self._events(job, reply, request.state.started)
            return StreamingResponse(events, 200, STREAM_HEADERS, "text/event-stream")
        finished = await job.next()
        assert isinstance(finished, requests.Request)
        return json_response(reply.whole(*self._result(finished)))

    async def _events(
        self, job: PendingReply, reply: Completion, started: float
    ) -> AsyncIterator[bytes]:
        if reply.is_chat:
            yield event(reply.chunk("", role="assistant"))
        first = True
        while isinstance(update := await job.next(), str):
            if first:
                self._observer.metrics.first_token.observe(perf_counter() - started)
                first = False
            yield event(reply.chunk(update))
        for chunk in reply.last_chunks(*self._result(update)):
            yield event(chunk)
        yield DONE

    def _result(self, finished: requests.Request) -> tuple[Outcome, Json]:
        """The outcome, and its `usage`."""
        assert finished.outcome
        counts = {"prompt": len(finished.informed), "completion": len(finished.outcome.answer.ids)}
        for kind, count in counts.items():
            self._observer.metrics.tokens.labels(kind).inc(count)
        counts["total"] = sum(counts.values())
        return finished.outcome, {f"{kind}_tokens": count for kind, count in counts.items()}
