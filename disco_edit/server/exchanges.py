"""One request for a reply to a conversation, as the proxy needs it whichever API it is in."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable

from fastapi import Request

from disco_edit.answering.answer import Answer
from disco_edit.answering.apis import CHAT, Api
from disco_edit.answering.remote import RemoteReply
from disco_edit.core.messages import Message, as_text
from disco_edit.methods.base import Query
from disco_edit.server import relay
from disco_edit.server.bodies import json_object
from disco_edit.server.replies import Completion, Json, Reply


class Exchange(ABC):
    api: Api
    fields: Json
    """The request for the upstream, without facts."""
    sent: bytes
    """The same as JSON. They are the client's own bytes unless a field had to change."""
    turns: list[Message] | None
    """The conversation as the gate reads it, or None if it is malformed."""

    def body(self, query: Query) -> bytes:
        return json.dumps(self.api.told(self.fields, query)).encode() if query.facts else self.sent

    @abstractmethod
    def reply(self, model: object) -> Reply:
        """For an answer that no upstream writes."""

    @abstractmethod
    def amended(self, fields: Json, own: Json) -> Json | None:
        """A forwarded reply or event with our `own` field, or None if it is to stay as it is."""

    @abstractmethod
    def whole(self, reply: RemoteReply, answer: Answer) -> Json:
        """The corrected reply."""

    @abstractmethod
    def relay(self, reply: RemoteReply) -> Callable[[str, Answer | None], bytes]:
        """What gives the events for each piece of the corrected reply, and then for its answer."""


class ChatExchange(Exchange):
    api = CHAT

    def __init__(self, request: Request) -> None:
        self.sent, self.fields = request.state.body, json_object(request.state.body)
        messages = CHAT.messages(self.fields)
        self.turns = None if messages is None else list(map(as_text, messages))
        self._has_begun = False

    def reply(self, model: object) -> Reply:
        options = self.fields.get("stream_options")
        with_usage = isinstance(options, dict) and bool(options.get("include_usage"))
        return Completion(model, True, bool(self.fields.get("stream")), with_usage)

    def amended(self, fields: Json, own: Json) -> Json | None:
        """The first event names the facts, and the last one too if there is an outdated value."""
        is_first, self._has_begun = not self._has_begun, True
        return fields | own if is_first or "corrections" in own["disco_edit"] else None

    def whole(self, reply: RemoteReply, answer: Answer) -> Json:
        return relay.whole(reply, answer)

    def relay(self, reply: RemoteReply) -> Callable[[str, Answer | None], bytes]:
        return relay.ChatRelay(reply).events
