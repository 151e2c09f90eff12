"""An upstream's corrected chat completion, in the upstream's own JSON or events."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import cast

from disco_edit.answering.answer import Answer
from disco_edit.answering.apis import CHAT
from disco_edit.answering.backend import Steps
from disco_edit.answering.remote import RemoteReply
from disco_edit.answering.upstream import Call
from disco_edit.core.errors import UpstreamError
from disco_edit.core.pauses import PAUSE
from disco_edit.server.replies import DONE, Json, event, facts_used


def whole(reply: RemoteReply, answer: Answer) -> Json:
    """The last call's reply with the whole text. Its tool calls and other fields stay."""
    body: Json = next(iter(reply.current.events), {})
    choice: Json = next(iter(body.get("choices", ())), {})
    if not isinstance(message := choice.get("message"), dict):
        raise UpstreamError("The upstream's reply is not a chat completion.")
    if answer.corrections:
        message["content"] = answer.text
    usages = [one.get("usage") for call in reply.calls for one in call.events]
    return with_usage(body, usages) | facts_used(answer)


def streamed(steps: Steps[Answer], events: Callable[[str, Answer | None], bytes]) -> Steps[Answer]:
    """Yields the `events` for each new piece of the corrected text, and last for the answer."""
    with closing(steps):
        try:
            while True:
                piece = next(steps)
                yield piece if piece is PAUSE else events(piece, None).decode()
        except StopIteration as done:
            answer = cast(Answer, done.value)
    yield events("", answer).decode()
    return answer


class ChatRelay:
    """The chunks of a stream: the corrected text, and all else that the upstream sends."""

    def __init__(self, reply: RemoteReply) -> None:
        self._reply = reply
        self._head: Json = {}
        self._last: dict[Call, list[Json]] = {}
        """The chunks with which each call would end the reply."""

    def events(self, piece: str, answer: Answer | None) -> bytes:
        out = list(self._others(call := self._reply.current))
        if piece:
            text = {"index": 0, "delta": {"content": piece}, "finish_reason": None}
            out.append(self._head | {"choices": [text]})
        if answer:
            last = self._last.get(call, [self._head | {"choices": []}])
            out += [one | facts_used(answer) for one in last]
        return b"".join(map(event, out)) + (DONE if answer else b"")

    def _others(self, call: Call) -> Iterator[Json]:
        is_first = call is self._reply.calls[0]
        while call.events:
            one = call.events.popleft()
            calls_tool = CHAT.calls_tool(one)
            choice: Json = next(iter(one.get("choices") or ()), {})
            if choice and not self._head:  # an event without a choice may have no id
                self._head = {key: one.get(key) for key in ("id", "created", "model")}
                self._head["object"] = "chat.completion.chunk"
            others = _beside_text(choice)
            if not is_first:
                others.pop("role", None)
            one = one | self._head | {"choices": [choice | {"delta": others}] if choice else []}
            # A tool's call after text waits, as that text may be written again.
            is_late = calls_tool and (call.settled_text() or not is_first)
            if is_late or choice.get("finish_reason") or not choice:
                self._last.setdefault(call, []).append(one)
            elif others:
                yield one


def _beside_text(choice: Json) -> Json:
    """What a choice adds to the reply apart from text, also if the upstream sent it whole."""
    whole = choice.pop("message", None)
    delta = choice.get("delta") or whole or {}
    others = {k: v for k, v in delta.items() if v and not (k == "content" and isinstance(v, str))}
    if delta is whole and "tool_calls" in others:
        others["tool_calls"] = [{"index": n} | one for n, one in enumerate(others["tool_calls"])]
    return others


def with_usage(body: Json, usages: Sequence[object]) -> Json:
    """Every call that has reported its tokens counts."""
    counted = [usage for usage in usages if isinstance(usage, dict)]
    if len(counted) < 2:
        return body
    names = [name for name, count in counted[-1].items() if isinstance(count, int)]
    sums = {name: sum(one.get(name) or 0 for one in counted) for name in names}
    return body | {"usage": counted[-1] | sums}
