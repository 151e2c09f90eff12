"""Completions, server-sent events and errors in OpenAI's format."""

import json
from time import time
from typing import Any, Protocol
from uuid import uuid4

from fastapi import Response

from disco_edit.answering.answer import Answer
from disco_edit.core.errors import ContextLengthError, InputError, UpstreamError
from disco_edit.core.facts import Fact
from disco_edit.store.database import StoreError
from disco_edit.store.store import UnknownIdError

Json = dict[str, Any]

DONE = b"data: [DONE]\n\n"
STREAM_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        """An unexpected error's text may hold anything, so it stays in the server's log."""
        if isinstance(error, ApiError):
            return error
        if isinstance(error, StoreError):
            return cls(503, "The memory's file cannot be used. The server's log says why.")
        if isinstance(error, UpstreamError):
            status, code = (504, "timeout") if error.late else (502, "unavailable")
            return cls(status, str(error), code=f"upstream_{code}")
        if isinstance(error, ContextLengthError):
            return cls(400, str(error), code="context_length_exceeded")
        if isinstance(error, InputError):
            return cls(404 if isinstance(error, UnknownIdError) else 400, str(error))
        return cls(500, "The server failed. Its log says why.")

    @property
    def body(self) -> Json:
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = _TYPES.get(self.status, usual)
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }

    def response(self) -> Response:
        headers = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}
        return json_response(self.body, self.status, headers.get(self.status))


class Reply(Protocol):
    """Writes an answer in one of OpenAI's formats: whole, or as the events of a stream."""

    def whole(self, answer: Answer) -> Json: ...

    def opening(self) -> bytes: ...

    def chunk(self, text: str) -> bytes: ...

    def closing(self, answer: Answer) -> bytes: ...


class Completion:
    """An answer as a completion, whole or as the events of a stream."""

    def __init__(
        self, model: object, is_chat: bool, streams: bool, with_usage: bool = False
    ) -> None:
        self._is_chat, self.with_usage = is_chat, with_usage
        chat_kind = "chat.completion.chunk" if streams else "chat.completion"
        prefix, kind = ("chatcmpl", chat_kind) if is_chat else ("cmpl", "text_completion")
        self._head: Json = {"id": f"{prefix}-{uuid4().hex}", "object": kind, "model": model}
        self._head |= {"created": int(time())}

    def whole(self, answer: Answer) -> Json:
        message = {"role": "assistant", "content": answer.text, "refusal": None}
        said: Json = {"message": message} if self._is_chat else {"text": answer.text}
        return self._with_choice(said, answer) | _usage(answer)

    def opening(self) -> bytes:
        return self._event({"role": "assistant", "content": ""}) if self._is_chat else b""

    def chunk(self, text: str) -> bytes:
        return self._event({"content": text})

    def closing(self, answer: Answer) -> bytes:
        usage = event(self._head | {"choices": []} | _usage(answer)) if self.with_usage else b""
        return self._event({}, answer) + usage + DONE

    def _event(self, delta: Json, answer: Answer | None = None) -> bytes:
        said = {"delta": delta} if self._is_chat else {"text": delta.get("content", "")}
        return event(self._with_choice(said, answer) | ({"usage": None} if self.with_usage else {}))

    def _with_choice(self, said: Json, answer: Answer | None) -> Json:
        choice = {"index": 0, **said, "logprobs": None}
        choice["finish_reason"] = answer and answer.finish_reason
        used = facts_used(answer) if answer else {}
        return self._head | {"choices": [choice]} | used


def token_counts(answer: Answer) -> dict[str, int]:
    """No model has read or written a quoted answer."""
    if not (outcome := answer.outcome):
        return {"prompt": 0, "completion": 0}
    return {"prompt": outcome.prompt_tokens, "completion": len(outcome.answer.ids)}


def _usage(answer: Answer) -> Json:
    counts = token_counts(answer)
    counts["total"] = sum(counts.values())
    return {"usage": {f"{kind}_tokens": count for kind, count in counts.items()}}


def json_response(
    body: object, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def event(body: Json) -> bytes:
    """A response's events have a type, which is also their name."""
    name = f"event: {kind}\n" if (kind := body.get("type")) else ""
    return f"{name}data: {json.dumps(body)}\n\n".encode()


def facts_used(answer: Answer) -> Json:
    """The field that a reply has beside OpenAI's. A fact's source is for the operator alone."""

    def named(fact: Fact) -> Json:
        return {name: getattr(fact, name) for name in ("id", "prompt", "target", "subject")}

    corrections = [vars(one) | {"fact": named(one.fact)} for one in answer.corrections]
    further = {"corrections": corrections, "quoted": answer.quoted}
    own = {name: value for name, value in further.items() if value}
    return {"disco_edit": {"facts": list(map(named, answer.facts))} | own}
