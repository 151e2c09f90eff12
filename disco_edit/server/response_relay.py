"""An upstream's corrected response, as events."""

from collections.abc import Iterator

from disco_edit.answering import response_events as events
from disco_edit.answering.apis import PART_END, RESPONSES
from disco_edit.answering.remote import RemoteReply
from disco_edit.server.relay import with_usage
from disco_edit.server.replies import Json


class ResponseRelay:
    """Passes on the first call's own events, each as soon as its text is final.

    From a correction on, it writes the events itself. The part that is open takes the rest of
    the text, and the other items of the call that wrote that text follow it.
    """

    def __init__(self, reply: RemoteReply) -> None:
        self.is_rewritten, self._reply = False, reply
        self._said, self._sent = "", 0
        """The corrected text so far, and how much of it the client has."""
        self._items: list[Json] = []
        self._done: set[int] = set()
        """The items that the client has been told of, and which of them are complete."""
        self._parts: list[Json] = []
        self._part = events.text_part("")
        """The last message's complete parts, and its open one."""

    def events(self, piece: str, is_finished: bool) -> Iterator[Json]:
        self._said += piece
        if not self.is_rewritten:
            yield from self._passed_on(is_finished)
        if not self.is_rewritten:
            return
        index = max(n for n, item in enumerate(self._items) if item["type"] == "message")
        place = events.place_of(self._items[index], index, len(self._parts))
        said = self._said.removesuffix(PART_END) if is_finished else self._said.rstrip()
        if new := said[self._sent :]:
            self._sent, self._part["text"] = len(said), self._part["text"] + new
            yield events.text_delta(new, place)
        if is_finished:
            yield from events.part_done(self._part, place)
            yield from self._ending(index)

    def _passed_on(self, is_finished: bool) -> Iterator[Json]:
        first = self._reply.calls[0]
        self.is_rewritten = has_changed_call = self._reply.current is not first
        while first.events:
            text, ends = RESPONSES.text(first.events[0]), RESPONSES.ending(first.events[0])
            if not self._said.startswith(text, self._sent):
                self.is_rewritten |= is_finished or not text.startswith(self._said[self._sent :])
                return
            if (has_changed_call and (ends or text == PART_END)) or (ends and not is_finished):
                return
            self._sent += len(text)
            yield self._noted(first.events.popleft())

    def _noted(self, event: Json) -> Json:
        kind = str(event.get("type")).removeprefix("response.")
        if kind == "output_item.added":
            self._items.append(event["item"])
            self._parts = [] if event["item"]["type"] == "message" else self._parts
        elif kind == "output_item.done":
            for index in self._indices(event["item"])[-1:]:
                self._items[index] = event["item"]
                self._done.add(index)
        elif kind == "content_part.added":
            self._part = events.text_part("")
        elif kind == "content_part.done" and event["part"]["type"] != "reasoning_text":
            self._parts.append(event["part"])
        elif kind == "output_text.delta":
            self._part["text"] += event["delta"]
        elif kind == "output_text.annotation.added":
            self._part["annotations"].append(event["annotation"])
        return event

    def _ending(self, index: int) -> Iterator[Json]:
        calls, items = self._reply.calls, self._items
        response = self._reply.current.last["response"]
        status = "incomplete" if response.get("status") == "incomplete" else "completed"
        items[index] = items[index] | {"content": [*self._parts, self._part], "status": status}
        for item in (item for item in response["output"] if item["type"] != "message"):
            for number in self._indices(item)[-1:]:  # llama.cpp completes every item at the end
                items[number] = item
        for number in sorted(set(range(len(items))) - self._done):
            yield events.item_done(items[number], number)
        for item in [one for one in response["output"] if one["type"] != "message"]:
            if item not in items:
                yield from events.item_events(item, len(items))
                items.append(item)
        usages = [call.last.get("response", {}).get("usage") for call in calls]
        own = {"id": calls[0].first["response"]["id"], "output": items}
        yield events.ended(with_usage(response | own, usages))

    def _indices(self, item: Json) -> list[int]:
        names = "type", "id", "call_id"
        return [
            index
            for index, own in enumerate(self._items)
            if all(own.get(name) == item.get(name) for name in names)
        ]
