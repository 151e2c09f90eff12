"""What differs between OpenAI's two APIs for a conversation: chat completions and responses.

Reading a malformed reply or event raises one of `MALFORMED`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from disco_edit.answering.events import LAST_EVENTS, Json
from disco_edit.answering.prompts import is_marked, with_facts
from disco_edit.answering.response_events import response_events
from disco_edit.core.messages import Message, as_text
from disco_edit.decoding.pairs import FinishReason
from disco_edit.methods.base import Query

MALFORMED = ValueError, LookupError, TypeError, AttributeError
PART_END = "\n\n"
"""A response may have several texts. They are watched as one, in which this follows each."""


class Api(ABC):
    name: str
    path: str
    field: str
    """The field of a request that has its messages."""
    limits: tuple[str, ...]
    """The fields that limit a reply's tokens."""

    def messages(self, body: Json) -> list[Json] | None:
        """None if they are malformed."""
        given = body.get(self.field)
        is_valid = isinstance(given, list) and all(isinstance(one, dict) for one in given)
        return given if is_valid else None

    def takes_any_text(self, body: Json) -> bool:
        """A request for JSON, a tool's call or several choices needs the model, and no examples."""
        return (
            not self.has_format(body)
            and body.get("tool_choice") in (None, "auto", "none")
            and body.get("n") in (None, 1)
        )

    def is_kept_upstream(self, body: Json) -> bool:
        """Whether the client will read the upstream's own copy of the reply."""
        return False

    @abstractmethod
    def has_format(self, body: Json) -> bool: ...

    @abstractmethod
    def is_correctable(self, body: Json) -> bool:
        """A corrected reply is one text, and has no log-probabilities."""

    @abstractmethod
    def told(self, body: Json, query: Query) -> Json:
        """The request with the query's facts."""

    @abstractmethod
    def continued(self, body: Json, opening: str) -> Json:
        """The request for the rest of a reply, in the form that vLLM and llama.cpp both take."""

    @abstractmethod
    def events_of(self, whole: Json) -> list[Json]:
        """What stands for a whole reply among the events of a stream."""

    @abstractmethod
    def text(self, event: Json) -> str: ...

    @abstractmethod
    def calls_tool(self, event: Json) -> bool: ...

    @abstractmethod
    def ending(self, event: Json) -> FinishReason | None: ...


class ChatApi(Api):
    name, path, field = "a chat completion", "chat/completions", "messages"
    limits = "max_tokens", "max_completion_tokens"

    def has_format(self, body: Json) -> bool:
        return body.get("response_format") not in (None, {"type": "text"})

    def is_correctable(self, body: Json) -> bool:
        return body.get("n") in (None, 1) and not body.get("logprobs")

    def told(self, body: Json, query: Query) -> Json:
        examples = self.takes_any_text(body) and not body.get("tools")
        return body | {"messages": with_facts(body["messages"], query, examples)}

    def continued(self, body: Json, opening: str) -> Json:
        messages = [*body["messages"], {"role": "assistant", "content": opening}]
        prefill = {"continue_final_message": True, "add_generation_prompt": False}
        return body | {"messages": messages} | prefill

    def events_of(self, whole: Json) -> list[Json]:
        if not whole["choices"]:
            raise ValueError("no choice")
        return [whole]

    def text(self, event: Json) -> str:
        content = self._said(event).get("content")
        return content if isinstance(content, str) else ""  # a list of parts is not watched

    def calls_tool(self, event: Json) -> bool:
        return any(map(self._said(event).get, ("tool_calls", "function_call")))

    def ending(self, event: Json) -> FinishReason | None:
        if not (reason := self._choice(event).get("finish_reason")):
            return None
        return "length" if reason == "length" else "stop"

    def _said(self, event: Json) -> Json:
        return (choice := self._choice(event)).get("delta") or choice.get("message") or {}

    def _choice(self, event: Json) -> Json:
        return next((one for one in event.get("choices") or () if not one.get("index")), {})


class ResponsesApi(Api):
    name, path, field = "a response", "responses", "input"
    limits = ("max_output_tokens",)

    def messages(self, body: Json) -> list[Json] | None:
        if isinstance(given := body.get("input"), str):
            return [{"role": "user", "content": given}]
        return [] if given is None else super().messages(body)

    def is_kept_upstream(self, body: Json) -> bool:
        return bool(body.get("background") or body.get("conversation"))

    def has_format(self, body: Json) -> bool:
        text = body.get("text")
        return isinstance(text, dict) and text.get("format") not in (None, {"type": "text"})

    def is_correctable(self, body: Json) -> bool:
        has_logprobs = body.get("top_logprobs") or "logprobs" in str(body.get("include"))
        return not (has_logprobs or self.is_kept_upstream(body))

    def told(self, body: Json, query: Query) -> Json:
        """The upstream carries `input` over to later turns, where a fact may have changed.

        So the facts go into `instructions`, unless those precede a mark for the prompt cache.
        """
        if any(map(is_marked, items := self.messages(body) or [])):
            return body | {"input": with_facts(items, query, examples=False, part="input_text")}
        own = [{"role": "system", "content": text} for text in [body.get("instructions")] if text]
        [system] = with_facts(own, query, examples=False, part="input_text")
        return body | {"instructions": system["content"]}

    def continued(self, body: Json, opening: str) -> Json:
        started = {"type": "message", "role": "assistant", "status": "incomplete"}
        content = [{"type": "output_text", "text": opening, "annotations": []}]
        return body | {"input": [*(self.messages(body) or []), started | {"content": content}]}

    def events_of(self, whole: Json) -> list[Json]:
        return list(response_events(whole))

    def text(self, event: Json) -> str:
        if (kind := event.get("type")) == "response.output_text.delta":
            return str(event["delta"])
        return PART_END if kind == "response.output_text.done" else ""

    def calls_tool(self, event: Json) -> bool:
        return (event.get("item") or {}).get("type") not in (None, "message", "reasoning")

    def ending(self, event: Json) -> FinishReason | None:
        if event.get("type") not in LAST_EVENTS:
            return None
        return "length" if event["response"].get("status") == "incomplete" else "stop"


CHAT, RESPONSES = ChatApi(), ResponsesApi()


def item_turns(items: Iterable[Json]) -> list[Message]:
    """A response's items as the gate reads them: messages, tools' arguments and their outputs."""
    turns: list[Json] = []
    for item in items:
        if "role" in item:
            turns.append(item)
        elif "output" in item:
            turns.append({"role": "tool", "content": item["output"]})
        elif arguments := item.get("arguments") or item.get("input"):
            turns.append({"role": "assistant", "content": arguments})
    return list(map(as_text, turns))
