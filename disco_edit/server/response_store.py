"""The responses that later requests may name, in RAM, each for the scope that asked for it."""

import json
import threading
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass, field
from typing import Literal, cast

from fastapi import Request, Response
from pydantic import BaseModel, Field

from disco_edit.answering.response_events import response_events
from disco_edit.core.messages import Message
from disco_edit.server.bodies import parsed
from disco_edit.server.replies import STREAM_HEADERS, ApiError, Json, event, json_response

MAX_BYTES = 64 * 2**20
_ENTRY_BYTES = 300  # what Python needs for an entry, besides its JSON


@dataclass
class Record:
    """A response, one item of its output, or a conversation."""

    turns: list[Message]
    """What the gate reads of it. For a response, that is the end of the whole conversation."""
    echoed: Json = field(default_factory=dict)
    """The fields of the response that the client sees differently from the upstream."""
    parts: list[str] = field(default_factory=list)
    """The ids of its items, which are deleted with it."""
    unsent: list[Json] | None = None
    """For what this server wrote or corrected, the items that stand for it in a later input."""
    parent: str | None = None
    """The upstream's response that those items follow."""
    response: Json | None = None
    input: list[Json] = field(default_factory=list)
    """The response and its input, if the upstream does not have them as the client got them."""
    upstream_ids: list[str] = field(default_factory=list)
    """The upstream's responses from which it was put together."""


class ResponseStore:
    """When it is full, the scope that has the most loses its least recently used records."""

    def __init__(self, has_scopes: bool, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes, self.has_scopes = max_bytes, has_scopes
        """All callers are one to the upstream, so with scopes no unknown id may reach it."""
        self._records: dict[str | None, OrderedDict[str, str]] = defaultdict(OrderedDict)
        self._bytes: Counter[str | None] = Counter()
        self._lock = threading.Lock()  # the worker's thread adds corrected responses

    def add(self, request: Request, name: str, record: Record) -> None:
        scope, text = request.state.scope, json.dumps(vars(record))
        with self._lock:
            self._drop(scope, name)
            self._records[scope][name] = text
            self._bytes[scope] += len(text) + _ENTRY_BYTES
            while self._bytes.total() > self._max_bytes:
                [(largest, _)] = self._bytes.most_common(1)
                self._drop(largest, next(iter(self._records[largest])))

    def get(self, request: Request, name: object) -> Record | None:
        with self._lock:
            own = self._records[request.state.scope]
            if not isinstance(name, str) or name not in own:
                return None
            own.move_to_end(name)
            text = own[name]
        return Record(**json.loads(text))

    def find(
        self, request: Request, name: object, must_exist: bool, param: str | None = None
    ) -> Record | None:
        """None leaves the name to the upstream, so a name that another scope has is refused.

        `param` is the field of the request's body that has the name.
        """
        record = self.get(request, name)
        with self._lock:
            if record or not (
                must_exist or any(str(name) in one for one in self._records.values())
            ):
                return record
        problem = f"{str(name)[:100]!r} was not found. It may have been deleted or have expired."
        if param is None:
            raise ApiError(404, problem, code="not_found")
        code = "previous_response_not_found" if param == "previous_response_id" else "not_found"
        raise ApiError(400, f"{problem} Send the whole conversation as 'input'.", param, code)

    def remove(self, request: Request, name: str) -> None:
        record = self.get(request, name)
        with self._lock:
            for one in (name, *record.parts) if record else ():
                self._drop(request.state.scope, one)

    def _drop(self, scope: str | None, name: str) -> None:
        if text := self._records[scope].pop(name, None):
            self._bytes[scope] -= len(text) + _ENTRY_BYTES


def store_of(request: Request) -> ResponseStore:
    return cast(ResponseStore, request.app.state.responses)


class _Query(BaseModel):
    stream: bool = False
    starting_after: int = Field(-1, ge=-1)
    after: str | None = None
    limit: int = Field(20, ge=1, le=100)
    order: Literal["asc", "desc"] = "desc"


def own_reply(request: Request, record: Record) -> Response:
    """Gives, lists or deletes a response that this server wrote or corrected."""
    name, query = request.path_params["id"], parsed(_Query, dict(request.query_params))
    if not record.response:
        raise ApiError(404, f"{name[:100]!r} is not a response.", code="not_found")
    if request.method == "POST":
        raise ApiError(400, "Only a response that runs in the background can be cancelled.")
    if request.method == "DELETE":
        store_of(request).remove(request, name)
        return json_response({"id": name, "object": "response", "deleted": True})
    if request.scope["path"].endswith("/input_items"):
        return json_response(_page(record.input, query))
    if not query.stream:
        return json_response(record.response)
    events = enumerate(response_events(record.response))
    later = (event(one | {"sequence_number": n}) for n, one in events if n > query.starting_after)
    return Response(b"".join(later), 200, STREAM_HEADERS, "text/event-stream")


def _page(items: list[Json], query: _Query) -> Json:
    items = items if query.order == "asc" else items[::-1]
    ids = [item["id"] for item in items]
    if query.after and query.after not in ids:
        raise ApiError(400, "'after' is not an item of this response's input.", "after")
    rest = items[ids.index(query.after) + 1 :] if query.after else items
    page = rest[: query.limit]
    first, last = (page[0]["id"], page[-1]["id"]) if page else (None, None)
    ends = {"first_id": first, "last_id": last, "has_more": len(rest) > len(page)}
    return {"object": "list", "data": page} | ends
