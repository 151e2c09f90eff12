"""Logging each message with the reply that its client was sent, whatever the route or backend."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import Any

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from disco_edit.answering.apis import MALFORMED
from disco_edit.answering.events import LAST_EVENTS
from disco_edit.core.facts import Fact, checksum
from disco_edit.core.text import both_ends
from disco_edit.methods.base import Query
from disco_edit.recall.memory import Memory
from disco_edit.server.explain import candidate_fields
from disco_edit.server.message_log import MessageLog, Outcome
from disco_edit.server.replies import ApiError, Json

MAX_TURNS = 12  # of a conversation, besides its system prompt
MAX_CHARACTERS = 4000  # of each turn, and of the reply
_UNUSED = 5  # the candidates that are kept besides the used ones


class Recorder:
    """A middleware inside the guard. `Observer.asked` gives it the queries of a request."""

    def __init__(self, app: ASGIApp, log: MessageLog, memory: Memory) -> None:
        self._app, self._log, self._memory = app, log, memory

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/v1/"):
            return await self._app(scope, receive, send)
        queries: list[Query] = scope["state"].setdefault("queries", [])
        reply = _Reply()

        def record() -> None:
            for number, query in enumerate(queries):
                if query.prompt:
                    self._record(query, reply.to(number, len(queries)))
            queries.clear()

        async def sending(message: Message) -> None:
            if queries and reply.read(message):
                record()
            await send(message)

        try:
            await self._app(scope, receive, sending)
        except Exception as error:
            reply.error = str(ApiError.of(error))
            raise
        finally:
            if not (reply.error or reply.has_ended):
                reply.error = "The client left before the end of the reply."
            record()

    def _record(self, query: Query, reply: Json) -> None:
        found = list(query.candidates or ())
        kept = [*query.used, *[one for one in found if not one.used][:_UNUSED]]
        candidates = [
            candidate_fields(one, self._memory.threshold) | {"fact": _reference(one.fact)}
            for one in kept
        ]
        outcome: Outcome = "near_miss" if any(one["near"] for one in candidates) else "miss"
        turns = [{"role": turn["role"][:20], "content": turn["content"]} for turn in query.messages]
        system = [turn for turn in turns[:-MAX_TURNS][:1] if turn["role"] != "user"]
        messages = [
            turn | {"content": both_ends(turn["content"], MAX_CHARACTERS)}
            for turn in (*system, *turns[-MAX_TURNS:])
        ]
        content = {"messages": messages, "shortened": messages != turns, "candidates": candidates}
        is_hit = query.facts or reply["corrections"]
        self._log.add(query.scope, "hit" if is_hit else outcome, content | reply)


def _reference(fact: Fact) -> Json:
    """The log has no copy of a stored fact, which would outlast its removal."""
    if fact.id:
        return {"id": fact.id, "checksum": checksum(fact)}
    return {"id": 0, "prompt": fact.prompt, "target": fact.target}


class _Reply:
    """Reads a completion or a response, whole or as events. An upstream may send anything."""

    def __init__(self) -> None:
        self.error: str | None = None
        self.has_ended = False
        """A client may leave at the last event, before the upstream has closed its stream."""
        self._texts: dict[int, str] = defaultdict(str)
        self._cut: set[int] = set()
        self._corrections: list[Json] = []
        self._model, self._status, self._streams, self._rest = "", 200, False, b""

    def read(self, message: Message) -> bool:
        """Take an ASGI message, and say whether the reply ends with it."""
        if message["type"] == "http.response.start":
            kind = Headers(raw=message["headers"]).get("content-type", "")
            self._status, self._streams = message["status"], "text/event-stream" in kind
            return False
        self._rest += message.get("body", b"")
        if self._streams:
            *lines, self._rest = self._rest.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self._take(line[5:])
        if message.get("more_body"):
            return False
        self._take(self._rest.removeprefix(b"data:"))
        if self._status >= 300:
            self.error = f"Status {self._status}. {self.error or ''}".strip()
        elif not (self._texts or self.error):
            self.error = "The reply is not a completion."
        return True

    def to(self, number: int, prompts: int) -> Json:
        """The reply to one of a request's prompts. Of several choices, it is the first."""
        index = number * max(1, len(self._texts) // prompts)
        return {
            "reply": self._texts.get(index, ""),
            "cut": index in self._cut,
            "error": self.error and self.error[:MAX_CHARACTERS],
            "model": self._model,
            "corrections": self._corrections,
        }

    def _take(self, data: bytes) -> None:
        self.has_ended |= data.strip() == b"[DONE]"
        with suppress(*MALFORMED, RecursionError):
            event = json.loads(data)
            self.has_ended |= event.get("type") in LAST_EVENTS
            body = event.get("response") or event
            if error := event if event.get("type") == "error" else body.get("error"):
                self.error = str(error.get("message", error) if isinstance(error, dict) else error)
            self._model = str(body.get("model") or self._model)[:200]
            if caught := (event.get("disco_edit") or body.get("disco_edit", {})).get("corrections"):
                self._corrections = [one | {"fact": {"id": one["fact"]["id"]}} for one in caught]
            for choice in body.get("choices") or ():
                said = choice.get("delta") or choice.get("message") or {}
                text = choice.get("text") or said.get("content") or said.get("refusal")
                self._append(int(choice.get("index") or 0), text)
                if choice.get("finish_reason") == "length":
                    self._cut.add(choice.get("index") or 0)
            if event.get("type") in ("response.output_text.delta", "response.refusal.delta"):
                self._append(0, event["delta"])
            if body.get("status") == "incomplete":
                self._cut.add(0)
            if body.get("output") and not self._texts:
                messages = (one for one in body["output"] if one.get("type") == "message")
                self._append(0, [part for one in messages for part in one["content"]])

    def _append(self, index: int, content: Any) -> None:
        if isinstance(content, list):
            content = "".join(part.get("text") or part.get("refusal") or "" for part in content)
        self._texts[index] = both_ends(self._texts[index] + (content or ""), MAX_CHARACTERS)
