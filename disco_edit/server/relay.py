"""An upstream's corrected reply, in the upstream's own JSON or events."""

from collections.abc import Sequence
from typing import cast

from disco_edit.answering.answer import Answer
from disco_edit.answering.backend import Steps
from disco_edit.answering.remote import RemoteReply
from disco_edit.answering.upstream import Call
from disco_edit.core.errors import UpstreamError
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
    return _with_usage(body, usages) | facts_used(answer)


def events(reply: RemoteReply, steps: Steps[Answer]) -> Steps[Answer]:
    """Yields server-sent events: the corrected text, and all else that the upstream sends."""
    head: Json = {}
    answer: Answer | None
    last: dict[Call, list[Json]] = {}
    try:
        while True:
            try:
                piece, answer = next(steps), None
            except StopIteration as done:
                piece, answer = "", cast(Answer, done.value)
            out, call = [], reply.current
            while call.events:
                one = call.events.popleft()
                choice: Json = next(iter(one["choices"]), {})
                if choice and not head:  # an event without a choice may have no id
                    head = {key: one.get(key) for key in ("id", "created", "model")}
                    head["object"] = "chat.completion.chunk"
                others = _beside_text(choice)
                if call is not reply.calls[0]:
                    others.pop("role", None)
                one |= head | {"choices": [choice | {"delta": others}] if choice else []}
                # These end the reply. A tool's call after text waits, as that may be written again.
                is_late = "tool_calls" in others and (
                    call.settled_text() or call is not reply.calls[0]
                )
                if is_late or choice.get("finish_reason") or not choice:
                    last.setdefault(call, []).append(one)
                elif others:
                    out.append(one)
            if piece:
                text = {"index": 0, "delta": {"content": piece}, "finish_reason": None}
                out.append(head | {"choices": [text]})
            if answer:
                out += [
                    one | facts_used(answer) for one in last.get(call, [head | {"choices": []}])
                ]
            yield (b"".join(map(event, out)) + (DONE if answer else b"")).decode()
            if answer:
                return answer
    finally:
        steps.close()


def _beside_text(choice: Json) -> Json:
    """What a choice adds to the reply apart from text, also if the upstream sent it whole."""
    whole = choice.pop("message", None)
    delta = choice.get("delta") or whole or {}
    others = {k: v for k, v in delta.items() if v and not (k == "content" and isinstance(v, str))}
    if delta is whole and "tool_calls" in others:
        others["tool_calls"] = [{"index": n} | one for n, one in enumerate(others["tool_calls"])]
    return others


def _with_usage(body: Json, usages: Sequence[object]) -> Json:
    """Every call that has reported its tokens counts."""
    counted = [usage for usage in usages if isinstance(usage, dict)]
    if len(counted) < 2:
        return body
    names = "prompt_tokens", "completion_tokens", "total_tokens"
    return body | {"usage": {name: sum(one.get(name) or 0 for one in counted) for name in names}}
