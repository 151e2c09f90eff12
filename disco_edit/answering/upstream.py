"""A server that speaks OpenAI's API, as a backend. It reads the informed stream's prompt alone."""

import asyncio
import json
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import aclosing, contextmanager, suppress
from copy import copy

import httpx

from disco_edit.answering.apis import CHAT, MALFORMED, Api
from disco_edit.answering.events import Json, is_error, read_events
from disco_edit.core.errors import UpstreamError
from disco_edit.decoding.pairs import Outcome, Output, Pair, Pending
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.text import Chat

AS_IT_COMES = GenerationParams(1, stop=(), strip=False)
"""For a client's own request, whose limits the upstream applies."""

_CALLS = 8  # that a command runs at once
_PAUSE = 0.02  # the longest that `step` waits, in seconds


def client_options(url: str, key: str, timeout: float, key_header: str | None = None) -> Json:
    """The URL's query goes with every request. With no `key_header`, the key is a bearer token."""
    headers = {"content-type": "application/json"}
    if key:
        headers |= {key_header: key} if key_header else {"authorization": f"Bearer {key}"}
    # uvicorn closes a connection after 5 idle seconds, so ours must expire sooner.
    limits = httpx.Limits(max_connections=None, keepalive_expiry=2)
    base, _, query = url.partition("?")
    address = {"base_url": base, "params": query}
    return address | {"headers": headers, "timeout": timeout, "limits": limits}


def with_query(client: httpx.AsyncClient, query: str) -> httpx.QueryParams:
    """A client's own query, which cannot override the one in the upstream's URL."""
    return httpx.QueryParams(query).merge(client.params)


@contextmanager
def upstream_errors() -> Iterator[None]:
    try:
        yield
    except httpx.TimeoutException:
        raise UpstreamError("The upstream sent nothing in time.", late=True) from None
    except httpx.HTTPError as error:
        failed = f"The connection to the upstream failed ({type(error).__name__})."
        raise UpstreamError(failed) from None


class Call(Pending):
    """One reply, whole or streamed, which the upstream's event loop reads."""

    def __init__(
        self, api: Api, params: GenerationParams, opening: str = "", must_repeat: bool = False
    ) -> None:
        self.response: httpx.Response | None = None
        self.events: deque[Json] = deque()
        """What the upstream has sent, in order, and nobody has taken yet."""
        self.first: Json = {}
        self.last: Json = {}
        """The first event, and the one that ends the reply."""
        self.wrote_after_tool = False
        self.reading: Future[None] = Future()
        self._api, self._params = api, params
        self._opening, self._must_repeat = opening.lstrip(), must_repeat
        self._text, self._called_tool, self._is_whole = "", False, False

    def settled_text(self) -> str:
        """What follows the opening, which even an upstream that continues it may send again."""
        text = self._text.lstrip()
        if self._opening and text.startswith(self._opening):
            return text[len(self._opening) :]
        if self._must_repeat or (self._opening.startswith(text) and not self._is_whole):
            return ""
        return self._params.stripped(self._params.before_stop(self._text))

    async def read(
        self, client: httpx.AsyncClient, asked: httpx.Request, changed: threading.Event
    ) -> None:
        try:
            with upstream_errors():
                self.response = sent = await client.send(asked, stream=True)
                async with aclosing(sent):
                    async for event in _events(sent, self._api):
                        self._take(event)
                        changed.set()
            if self._must_repeat and not self._text.lstrip().startswith(self._opening):
                raise UpstreamError("The upstream did not start its reply as it was asked to.")
            self._is_whole = True
            is_stopped = self._params.before_stop(self._text) != self._text
            reason = "stop" if is_stopped else self._api.ending(self.last) or "stop"
            self.outcome = Outcome(Output(self.settled_text(), [], [], finish_reason=reason))
        except UpstreamError as error:  # which is a ValueError too
            self.error = error
        except MALFORMED:
            self.error = UpstreamError(f"The upstream's reply is not {self._api.name}.")
        except Exception as error:
            self.error = error
        finally:
            self.finished = True
            changed.set()

    def _take(self, event: Json) -> None:
        text = self._text + (new := self._api.text(event))
        if self._must_repeat and not self._opening.startswith(text.lstrip()[: len(self._opening)]):
            raise UpstreamError("The upstream did not start its reply as it was asked to.")
        self.wrote_after_tool |= self._called_tool and bool(new.strip())
        self._called_tool |= self._api.calls_tool(event)
        self.first = self.first or event
        self.last = event if self._api.ending(event) else self.last
        self.events.append(event)  # before its text, which another thread may read at once
        self._text = text


async def _events(sent: httpx.Response, api: Api) -> AsyncIterator[Json]:
    """No error repeats the upstream's words, which may quote the key."""

    def checked(fields: Json | None) -> Json:
        if fields is None:
            raise ValueError("not a JSON object")
        if is_error(fields):
            raise UpstreamError("The upstream sent an error in the place of its reply.")
        return fields

    if not (sent.is_success and is_stream(sent)):
        await sent.aread()
        if not sent.is_success:
            raise UpstreamError(f"The upstream answered with the status {sent.status_code}.")
        for fields in api.events_of(checked(sent.json())):
            yield fields
        return
    async for event in read_events(sent.aiter_bytes()):
        if event.data:
            yield checked(event.fields)


def is_stream(reply: httpx.Response) -> bool:
    return "text/event-stream" in reply.headers.get("content-type", "")


class Upstream:
    """Its calls run on an event loop, since only there can one be stopped before its first byte."""

    def __init__(
        self,
        url: str,
        key: str,
        timeout: float,
        continues: bool = False,
        key_header: str | None = None,
    ) -> None:
        """With `continues`, the server goes on from a last message that is the assistant's."""
        self._client = httpx.AsyncClient(**client_options(url, key, timeout, key_header))
        self.model: object = None
        self._query = ""
        self._continues = continues
        self._changed = threading.Event()
        self._calls: set[Call] = set()
        self._closed, loop = Future[None](), Future[asyncio.AbstractEventLoop]()

        async def serve() -> None:
            async with self._client:
                loop.set_result(asyncio.get_running_loop())
                await asyncio.wrap_future(self._closed)

        # A daemon, so that a silent upstream does not keep the process from ending.
        threading.Thread(target=asyncio.run, args=[serve()], name="upstream", daemon=True).start()
        self._loop = loop.result()

    def asking(self, model: object, query: str = "") -> "Upstream":
        """The same backend, with its requests addressed to another model, and a URL query."""
        other = copy(self)
        other.model, other._query = model, query
        return other

    def first_model(self) -> str:
        with upstream_errors(), suppress(ValueError, LookupError, TypeError):
            listing = asyncio.run_coroutine_threadsafe(self._client.get("models"), self._loop)
            return str(listing.result().json()["data"][0]["id"])
        raise UpstreamError("The upstream lists no model. Check its URL and key, or give --model.")

    @property
    def saturated(self) -> bool:
        return sum(not call.finished for call in self._calls) >= _CALLS

    def add(self, pair: Pair, params: GenerationParams) -> Call:
        chat = pair.informed
        assert isinstance(chat, Chat)
        messages = [{"role": role, "content": text} for role, text in chat.turns()]
        limits = {"max_tokens": params.max_new_tokens, "temperature": 0}
        return self.call(CHAT, {"model": self.model, "messages": messages} | limits, params)

    def call(self, api: Api, body: Json | bytes, params: GenerationParams = AS_IT_COMES) -> Call:
        return self._start(Call(api, params), api, body)

    def call_from(self, api: Api, body: Json, opening: str) -> Call:
        """A reply that starts with this text. A server that cannot continue one is asked to."""
        asks = not self._continues or api.has_format(body)
        if opening and asks:
            asked = f"Reply to that, and begin with exactly this text:\n{opening}"
            body = body | {api.field: _with_request(api.messages(body) or [], asked)}
        elif opening:
            used = len(opening.split())  # its tokens are not known, and a word has at least one
            limits = {n: max(1, body[n] - used) for n in api.limits if isinstance(body.get(n), int)}
            body = api.continued(body, opening) | limits
        return self._start(Call(api, AS_IT_COMES, opening, bool(opening) and asks), api, body)

    def abort(self, request: Call) -> None:
        request.finished = True
        request.reading.cancel()

    def step(self) -> None:
        self._changed.wait(_PAUSE)
        self._changed.clear()
        self._calls -= {call for call in self._calls if call.finished}

    def close(self) -> None:
        self._closed.set_result(None)

    def _start(self, call: Call, api: Api, body: Json | bytes) -> Call:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._calls.add(call)
        query = with_query(self._client, self._query)
        asked = self._client.build_request("POST", api.path, content=content, params=query)
        reading = call.read(self._client, asked, self._changed)
        call.reading = asyncio.run_coroutine_threadsafe(reading, self._loop)
        return call


def _with_request(messages: list[Json], request: str) -> list[Json]:
    """Some chat templates refuse two of the user's messages in a row."""
    last = messages[-1] if messages else {}
    if last.get("role") != "user" or not isinstance(last.get("content"), str):
        return [*messages, {"role": "user", "content": request}]
    return [*messages[:-1], last | {"content": f"{last['content']}\n\n{request}"}]
