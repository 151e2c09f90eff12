"""OpenAI's Responses API: the earlier responses that a request names, and its own response.

llama.cpp's server (build 9222) refuses a `previous_response_id` of its own. Its events also lack
the indices that the openai client's `responses.stream()` needs, with or without the proxy.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from uuid import uuid4

from fastapi import Request

from disco_edit.answering import response_events as events
from disco_edit.answering.answer import Answer
from disco_edit.answering.apis import MALFORMED, RESPONSES, item_turns
from disco_edit.answering.events import LAST_EVENTS
from disco_edit.answering.remote import RemoteReply
from disco_edit.core.errors import UpstreamError
from disco_edit.core.messages import MAX_QUESTION, Message
from disco_edit.core.text import both_ends
from disco_edit.server.bodies import json_object
from disco_edit.server.exchanges import Exchange
from disco_edit.server.replies import ApiError, Json, Reply, event, facts_used
from disco_edit.server.response_relay import ResponseRelay
from disco_edit.server.response_replies import ResponseReply
from disco_edit.server.response_store import Record, store_of
from disco_edit.server.sizes import SMALL, refuse_crowded

_TURNS = 8  # that are kept for the gate, before the user's last message and after it
_MAX_CONVERSATION = 16 * 2**20  # bytes


class ResponseExchange(Exchange):
    """What this server wrote or corrected is unknown to the upstream, and is sent in full."""

    api = RESPONSES

    def __init__(self, request: Request, has_upstream: bool = True) -> None:
        self._request, self._store = request, store_of(request)
        self._must_exist = self._store.has_scopes or not has_upstream
        self.sent, given = request.state.body, json_object(request.state.body)
        self.fields, instructions = dict(given), given.get("instructions")
        self._echoed = {name: given.get(name) for name in ("instructions", "previous_response_id")}
        self._numbers, self._history, self._input = count(), list[Message](), list[Json]()
        self._conversation, earlier = self._joined_conversation(), self._previous_items()
        self._take(items := RESPONSES.messages(given))
        if items is not None and (earlier or self._input != items):
            self.fields = {name: value for name, value in self.fields.items() if value is not None}
            self.fields["input"] = earlier + self._input
            self.sent = json.dumps(self.fields).encode()
            if len(self.sent) > _MAX_CONVERSATION:
                problem = f"With its earlier turns, 'input' has over {_MAX_CONVERSATION} bytes."
                raise ApiError(400, problem, "input", "context_length_exceeded")
            refuse_crowded(self.sent)
            if len(self.sent) > SMALL:
                request.state.bodies.hold(request, len(self.sent))
        system = item_turns([{"role": "system", "content": instructions}] if instructions else [])
        is_valid = items is not None and isinstance(instructions, str | None)
        self.turns = system + self._history if is_valid else None

    def with_items(self) -> Json:
        """The request with a list as its input."""
        items = RESPONSES.messages(self.fields)
        return self.fields | {"input": items} if items else self.fields

    def reply(self, model: object) -> Reply:
        return ResponseReply(self.fields | self._echoed, model, self._keep, self._lines)

    def amended(self, fields: Json, own: Json) -> Json | None:
        if not (response := _response_in(fields)):
            return None if "type" in fields else fields | own
        echoed = {k: v for k, v in self._echoed.items() if k in response} | own
        self._add(response, Record(self._history, echoed))
        return _with_response(fields, response | echoed)

    def whole(self, reply: RemoteReply, answer: Answer) -> Json:
        *_, last = self._corrected(reply, ResponseRelay(reply), answer.text, answer)
        return dict(last["response"])

    def relay(self, reply: RemoteReply) -> Callable[[str, Answer | None], bytes]:
        relay = ResponseRelay(reply)
        return lambda piece, answer: self._lines(self._corrected(reply, relay, piece, answer))

    def _joined_conversation(self) -> object:
        """The id of the upstream's conversation, if the request names one."""
        if not (given := self.fields.get("conversation")):
            return None
        if self._must_exist:
            problem = "'conversation' is not supported here. Use 'previous_response_id'."
            raise ApiError(400, problem, "conversation", "unsupported_parameter")
        name = given.get("id") if isinstance(given, dict) else given
        if record := self._store.find(self._request, name, False, "conversation"):
            self._history = record.turns
        return name

    def _previous_items(self) -> list[Json]:
        """What has to be sent again of the response that the request follows."""
        name = self.fields.get(param := "previous_response_id")
        if name and (record := self._store.find(self._request, name, self._must_exist, param)):
            self._history = record.turns
            if record.unsent:
                self.fields[param] = record.parent
                return record.unsent
        return []

    def _take(self, items: list[Json] | None) -> None:
        """An item of the input may be only the id of an earlier one."""
        named = set[str]()
        for item in items or ():
            name, record, is_reference = item.get("id"), None, _is_reference(item)
            if name:
                if is_reference and str(name) in named:
                    raise ApiError(400, f"'input' names {str(name)[:100]!r} twice.", "input")
                named.add(str(name))
                must_exist = is_reference and self._must_exist
                record = self._store.find(self._request, name, must_exist, "input")
            record = record if is_reference else None
            self._history += record.turns if record else item_turns([item])
            self._input += record.unsent if record and record.unsent else [item]

    def _corrected(
        self, reply: RemoteReply, relay: ResponseRelay, piece: str, answer: Answer | None
    ) -> list[Json]:
        try:
            out = list(relay.events(piece, bool(answer)))
        except MALFORMED:
            raise UpstreamError("The upstream's reply is not a response.") from None
        for number, one in enumerate(out):
            own = facts_used(answer) if answer and one.get("type") in LAST_EVENTS else {}
            if own and relay.is_rewritten:
                begun = filter(None, (_response_in(call.first) for call in reply.calls))
                response = one["response"] | self._echoed | own
                self._keep(response, [other["id"] for other in begun])
                out[number] = one | {"response": response}
            else:
                out[number] = self.amended(one, own) or one
        return out

    def _lines(self, out: Iterable[Json]) -> bytes:
        return b"".join(event(one | {"sequence_number": next(self._numbers)}) for one in out)

    def _keep(self, response: Json, upstream_ids: Sequence[str] = ()) -> None:
        """Store a response that the upstream does not have as it is."""
        unsent = [*(RESPONSES.messages(self.fields) or ()), *_replayed(response["output"])]
        record = Record(self._history, unsent=unsent, response=response)
        record.parent, record.upstream_ids = (
            self.fields.get("previous_response_id"),
            [*upstream_ids],
        )
        record.input = list(map(_listed, self._input))
        self._add(response, record)

    def _add(self, response: Json, record: Record) -> None:
        if self.fields.get("store") is not False or RESPONSES.is_kept_upstream(self.fields):
            _add(self._request, response, record, self._conversation)


def as_asked(request: Request, fields: Json, record: Record) -> Json | None:
    """A response that the upstream has kept, or an event of it, as the client first got it."""
    if not (response := _response_in(fields)) or response.get("deleted"):
        return None
    if not record.parts:  # it ran in the background, so its output is new
        _add(request, response, record)
    return _with_response(fields, response | record.echoed)


def _add(request: Request, response: Json, record: Record, conversation: object = None) -> None:
    store, output = store_of(request), list[Json]()
    if response.get("status") not in ("queued", "in_progress"):
        with suppress(*MALFORMED):
            output = [item for item in response["output"] if isinstance(item.get("type"), str)]
    items = {item["id"]: item for item in output if isinstance(item.get("id"), str)}
    for name, item in items.items():
        unsent = _replayed([item]) if record.response else None
        store.add(request, name, Record(_recent(item_turns([item])), unsent=unsent))
    turns = _recent([*record.turns, *item_turns(output)])
    store.add(request, response["id"], replace(record, turns=turns, parts=list(items)))
    if isinstance(conversation, str):
        store.add(request, conversation, Record(turns))


def _is_reference(item: Json) -> bool:
    if (kind := item.get("type")) == "reasoning":
        return not (item.get("encrypted_content") or item.get("content"))
    return kind == "item_reference" or not (kind or "role" in item)


def _response_in(fields: Json) -> Json | None:
    response = fields.get("response") if "type" in fields else fields
    return response if isinstance(response, dict) and isinstance(response.get("id"), str) else None


def _with_response(fields: Json, response: Json) -> Json:
    return fields | {"response": response} if "type" in fields else response


def _recent(turns: list[Message]) -> list[Message]:
    asked = max((n for n, turn in enumerate(turns, 1) if turn["role"] == "user"), default=0)
    return [
        {"role": turn["role"], "content": both_ends(turn["content"], MAX_QUESTION)}
        for turn in (*turns[:asked][-_TURNS:], *turns[asked:][-_TURNS:])
    ]


def _replayed(output: list[Json]) -> list[Json]:
    """Items as input that needs no stored response: messages and calls, without their ids."""
    kept = (item for item in output if item["type"] == "message" or "call_id" in item)
    return [{name: value for name, value in item.items() if name != "id"} for item in kept]


def _listed(item: Json) -> Json:
    """An item of the input as `input_items` gives it."""
    if isinstance(text := item.get("content"), str):
        is_said = item.get("role") == "assistant"
        part = events.text_part(text) if is_said else {"type": "input_text", "text": text}
        item = item | {"content": [part]}
    return {"id": f"msg_{uuid4().hex}", "type": "message", "status": "completed"} | item
