"""A server that speaks OpenAI's API, as a backend. It reads the informed stream's prompt alone."""

import json
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from itertools import chain
from typing import Any

import httpx

from disco_edit.core.errors import UpstreamError
from disco_edit.decoding.pairs import Outcome, Output, Pair, Pending
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.text import Chat

Json = dict[str, Any]

AS_IT_COMES = GenerationParams(1, stop=(), strip=False)
"""For a client's own request, whose limits the upstream applies."""

_CALLS = 8  # that a command runs at once
_PAUSE = 0.02  # the longest that `step` waits, in seconds
_PREFILL = {"continue_final_message": True, "add_generation_prompt": False}  # as vLLM names it
_LIMITS = "max_tokens", "max_completion_tokens"


def client_options(url: str, key: str, timeout: float) -> Json:
    headers = {"content-type": "application/json"}
    headers |= {"authorization": f"Bearer {key}"} if key else {}
    # uvicorn closes a connection after 5 idle seconds, so ours must expire sooner.
    limits = httpx.Limits(max_connections=None, keepalive_expiry=2)
    return {"base_url": url, "headers": headers, "timeout": timeout, "limits": limits}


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
    """One chat completion, whole or streamed, which a thread of its own reads."""

    def __init__(self, params: GenerationParams, opening: str, must_repeat: bool) -> None:
        self.response: httpx.Response | None = None
        self.events: deque[Json] = deque()
        """What the upstream has sent, in order: its whole reply, or each event of its stream."""
        self._params, self._opening, self._must_repeat = params, opening.lstrip(), must_repeat
        self._text, self._cut, self._is_whole = "", False, False

    def settled_text(self) -> str:
        """What follows the opening, which even an upstream that continues it may send again."""
        text = self._text.lstrip()
        if self._opening and text.startswith(self._opening):
            return text[len(self._opening) :]
        if self._must_repeat or (self._opening.startswith(text) and not self._is_whole):
            return ""
        return self._params.stripped(self._params.before_stop(self._text))

    def read(self, client: httpx.Client, body: bytes, changed: threading.Event) -> None:
        try:
            with upstream_errors(), client.stream("POST", "chat/completions", content=body) as sent:
                self.response = sent
                for event in _events(sent):
                    if self.finished:
                        return
                    self._take(event)
                    changed.set()
            if self._must_repeat and not self._text.lstrip().startswith(self._opening):
                raise UpstreamError("The upstream did not start its reply as it was asked to.")
            self._is_whole = True
            cut = self._cut and self._params.before_stop(self._text) == self._text
            reason: Any = "length" if cut else "stop"
            self.outcome = Outcome(Output(self.settled_text(), [], [], finish_reason=reason))
        except (ValueError, LookupError, TypeError, AttributeError):
            self.error = UpstreamError("The upstream's reply is not a chat completion.")
        except Exception as error:
            self.error = error
        finally:
            self.finished = True
            changed.set()

    def _take(self, event: Json) -> None:
        if event.get("error"):  # its text may quote the key
            raise UpstreamError("The upstream sent an error in the place of its reply.")
        text = self._text
        for choice in event.setdefault("choices", [])[:1]:
            content = (choice.get("delta") or choice.get("message") or {}).get("content")
            text += content if isinstance(content, str) else ""  # a list of parts is not watched
            self._cut |= choice.get("finish_reason") == "length"
        if self._must_repeat and not self._opening.startswith(text.lstrip()[: len(self._opening)]):
            raise UpstreamError("The upstream did not start its reply as it was asked to.")
        self.events.append(event)  # before its text, which another thread may read at once
        self._text = text


def _events(sent: httpx.Response) -> Iterator[Json]:
    if not (sent.is_success and "text/event-stream" in sent.headers.get("content-type", "")):
        sent.read()
        if not sent.is_success:  # its body may quote the key
            raise UpstreamError(f"The upstream answered with the status {sent.status_code}.")
        if not (whole := sent.json())["choices"]:
            raise ValueError("no choice")
        yield whole
        return
    rest, ended = b"", False
    for chunk in chain(sent.iter_bytes(), [b"\n"]):  # `iter_lines` would also split at U+2028
        *lines, rest = (rest + chunk).split(b"\n")
        for data in (line[5:].strip() for line in lines if line.startswith(b"data:")):
            if data == b"[DONE]":
                ended = True
            elif data:
                yield (event := json.loads(data))
                ended |= any(one.get("finish_reason") for one in event.get("choices", ()))
    if not ended:
        raise UpstreamError("The upstream's stream broke off before the end of its reply.")


class Upstream:
    def __init__(self, url: str, key: str, timeout: float, continues: bool = False) -> None:
        """With `continues`, the server goes on from a last message that is the assistant's."""
        self._client = httpx.Client(**client_options(url, key, timeout))
        self.model: object = None
        self._continues = continues
        self._changed = threading.Event()
        self._calls: set[Call] = set()

    def asking(self, model: object) -> "Upstream":
        """The same backend, with its requests addressed to another model."""
        other = copy(self)
        other.model = model
        return other

    def first_model(self) -> str:
        with upstream_errors(), suppress(ValueError, LookupError, TypeError):
            return str(self._client.get("models").json()["data"][0]["id"])
        raise UpstreamError("The upstream lists no model. Check its URL and key, or give --model.")

    @property
    def saturated(self) -> bool:
        return sum(not call.finished for call in self._calls) >= _CALLS

    def add(self, pair: Pair, params: GenerationParams) -> Call:
        chat = pair.informed
        assert isinstance(chat, Chat)
        messages = [{"role": role, "content": text} for role, text in chat.turns()]
        limits = {"max_tokens": params.max_new_tokens, "temperature": 0}
        return self.call({"model": self.model, "messages": messages} | limits, params)

    def call(self, body: Json | bytes, params: GenerationParams = AS_IT_COMES) -> Call:
        return self._start(Call(params, "", False), body)

    def call_from(self, body: Json, opening: str) -> Call:
        """A reply that starts with this text. A server that cannot continue one is asked to."""
        messages, asks = body["messages"], not self._continues or "response_format" in body
        if opening and asks:
            asked = f"Reply to that, and begin with exactly this text:\n{opening}"
            body = body | {"messages": _with_request(messages, asked)}
        elif opening:
            started = {"role": "assistant", "content": opening}
            used = len(opening.split())  # its tokens are not known, and a word has at least one
            limits = {n: max(1, body[n] - used) for n in _LIMITS if isinstance(body.get(n), int)}
            body = body | {"messages": [*messages, started]} | limits | _PREFILL
        return self._start(Call(AS_IT_COMES, opening, bool(opening) and asks), body)

    def abort(self, request: Call) -> None:
        request.finished = True

    def step(self) -> None:
        self._changed.wait(_PAUSE)
        self._changed.clear()
        self._calls -= {call for call in self._calls if call.finished}

    def close(self) -> None:
        self._client.close()

    def _start(self, call: Call, body: Json | bytes) -> Call:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._calls.add(call)
        reading = self._client, content, self._changed
        # A daemon, so that a silent upstream does not keep the process from ending.
        threading.Thread(target=call.read, args=reading, name="upstream", daemon=True).start()
        return call


def _with_request(messages: list[Json], request: str) -> list[Json]:
    """Some chat templates refuse two of the user's messages in a row."""
    *earlier, last = messages
    if last.get("role") != "user" or not isinstance(last.get("content"), str):
        return [*messages, {"role": "user", "content": request}]
    return [*earlier, last | {"content": f"{last['content']}\n\n{request}"}]
