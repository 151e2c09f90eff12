"""An upstream's corrected reply, in the upstream's own JSON or events."""

from collections.abc import Sequence

from disco_edit.answering.answer import Answer
from disco_edit.answering.backend import Steps
from disco_edit.answering.remote import RemoteReply
from disco_edit.answering.upstream import Call
from disco_edit.server.replies import DONE, Json, event, facts_used


def whole(reply: RemoteReply, answer: Answer) -> Json:
    """The last call's reply with the whole text. Its tool calls and other fields stay."""
    body: Json = reply.current.events[0]
    if (message := body["choices"][0].get("message") or {}).get("content") or answer.text:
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
                piece, answer = "", done.value
            out, call = [], reply.current
            while call.events:
                one = call.events.popleft()
                head = head or {key: one.get(key) for key in ("id", "object", "created", "model")}
                choice: Json = next(iter(one["choices"]), {})
                others = {
                    k: v for k, v in (choice.get("delta") or {}).items() if k != "content" and v
                }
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


def _with_usage(body: Json, usages: Sequence[object]) -> Json:
    """Every call that has reported its tokens counts."""
    counted = [usage for usage in usages if isinstance(usage, dict)]
    if len(counted) < 2:
        return body
    names = "prompt_tokens", "completion_tokens", "total_tokens"
    return body | {"usage": {name: sum(one.get(name) or 0 for one in counted) for name in names}}
