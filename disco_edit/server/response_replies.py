"""An answer as a response of OpenAI's Responses API, and a failure as an event of one."""

import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from time import time
from typing import Any
from uuid import uuid4

from fastapi import Response
from fastapi.responses import StreamingResponse

from disco_edit.answering import response_events as events
from disco_edit.answering.answer import Answer
from disco_edit.server.replies import ApiError, Json, facts_used, token_counts

_SEQUENCE_NUMBER = re.compile(rb'"sequence_number": ?(\d{1,9})')
# The parameters that a response repeats, with their defaults.
_REPEATED: Json = {
    **dict.fromkeys(("instructions", "previous_response_id")),
    **dict.fromkeys(("max_output_tokens", "temperature", "top_p", "reasoning", "user")),
    **{"metadata": {}, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []},
    **{"store": True, "text": {"format": {"type": "text"}}, "truncation": "disabled"},
}


class ResponseReply:
    """An answer as a response of one message."""

    def __init__(
        self,
        asked: Json,
        model: object,
        keep: Callable[[Json], None],
        lines: Callable[[Iterable[Json]], bytes],
    ) -> None:
        """`keep` stores the finished response, and `lines` numbers and writes events."""
        given = {name: asked[name] for name in _REPEATED if asked.get(name) is not None}
        self._head: Json = {
            "id": f"resp_{uuid4().hex}",
            "object": "response",
            "created_at": int(time()),
        }
        self._head |= {"model": model, "error": None} | _REPEATED | given
        self._keep, self._lines = keep, lines
        self._message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant"}
        self._place = events.place_of(self._message, 0, 0)

    def whole(self, answer: Answer) -> Json:
        is_cut, counts = answer.finish_reason == "length", token_counts(answer)
        status = {"status": "incomplete" if is_cut else "completed"}
        usage = {
            "input_tokens": counts["prompt"],
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": counts["completion"],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sum(counts.values()),
        }
        message = {**self._message, **status, "content": [events.text_part(answer.text)]}
        response = self._head | status | {"output": [message], "usage": usage}
        response["incomplete_details"] = {"reason": "max_output_tokens"} if is_cut else None
        self._keep(response := response | facts_used(answer))
        return response

    def opening(self) -> bytes:
        part = events.part_added(events.text_part(""), self._place)
        return self._lines([*events.begun(self._head), events.item_added(self._message, 0), part])

    def chunk(self, text: str) -> bytes:
        return self._lines([events.text_delta(text, self._place)])

    def closing(self, answer: Answer) -> bytes:
        [message] = (response := self.whole(answer))["output"]
        done = events.part_done(message["content"][0], self._place)
        return self._lines([*done, events.item_done(message, 0), events.ended(response)])


class _StreamError(ApiError):
    """Its body is a response's `error` event. The official client raises on its field `error`."""

    def __init__(self, error: ApiError, number: int) -> None:
        super().__init__(error.status, str(error), error.param, error.code)
        self._number = number

    @property
    def body(self) -> Json:
        body = super().body
        return {**body["error"], **body, "type": "error", "sequence_number": self._number}


def with_error_event(sent: Response) -> Response:
    """A stream of a response's events, whose failure becomes one more event of that kind."""

    async def chunks(given: AsyncIterable[Any]) -> AsyncIterator[bytes]:
        last = b""
        try:
            async for chunk in given:
                last = chunk if b"sequence_number" in chunk else last
                yield chunk
        except Exception as error:
            number = max(map(int, _SEQUENCE_NUMBER.findall(last)), default=-1) + 1
            raise _StreamError(ApiError.of(error), number) from error

    if isinstance(sent, StreamingResponse):
        sent.body_iterator = chunks(sent.body_iterator)
    return sent
