"""JSON replies, server-sent events, and errors in OpenAI's format."""

import json
from collections.abc import Sequence
from typing import Any

from fastapi import Response

from disco_edit.core.errors import InputError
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


def json_response(
    body: object, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def event(body: Json) -> bytes:
    return f"data: {json.dumps(body)}\n\n".encode()


def facts_used(facts: Sequence[Fact]) -> Json:
    """The field that a reply has beside OpenAI's. A fact's source is for the operator alone."""
    named = [
        {"id": f.id, "prompt": f.prompt, "target": f.target, "subject": f.subject} for f in facts
    ]
    return {"disco_edit": {"facts": named}}
