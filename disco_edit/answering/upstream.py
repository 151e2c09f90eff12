"""A server that speaks OpenAI's API, as a backend. It reads the informed stream's prompt alone."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from typing import Any

import httpx

from disco_edit.core.errors import UpstreamError
from disco_edit.decoding.pairs import Outcome, Output, Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.text import Chat

_CALLS = 8  # that run at once
_PAUSE = 0.02  # the longest that `step` waits, in seconds


def client_options(url: str, key: str, timeout: float) -> dict[str, Any]:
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
        raise UpstreamError("The upstream sent nothing within --timeout.", late=True) from None
    except httpx.HTTPStatusError as error:  # its body may quote the key
        raise UpstreamError(f"The upstream answered {error.response.status_code}.") from None
    except httpx.HTTPError as error:
        failed = f"The connection to the upstream failed ({type(error).__name__})."
        raise UpstreamError(failed) from None


class Call:
    """One chat completion."""

    def __init__(self, future: Future[Outcome]) -> None:
        self.future, self.finished = future, False
        self.outcome: Outcome | None = None
        self.error: Exception | None = None

    def settled_text(self) -> str:
        return ""


class Upstream:
    def __init__(self, url: str, key: str, timeout: float, model: object = None) -> None:
        self._client, self._model = httpx.Client(**client_options(url, key, timeout)), model
        self._threads, self._done = ThreadPoolExecutor(_CALLS, "upstream"), threading.Event()
        self._calls: set[Call] = set()

    def asking(self, model: object) -> "Upstream":
        """The same backend, with its requests addressed to another model."""
        other = copy(self)
        other._model = model
        return other

    @property
    def saturated(self) -> bool:
        return len(self._calls) >= _CALLS

    def add(self, pair: Pair, params: GenerationParams) -> Call:
        assert isinstance(pair.informed, Chat)
        self._calls.add(call := Call(self._threads.submit(self._complete, pair.informed, params)))
        call.future.add_done_callback(lambda _: self._done.set())
        return call

    def abort(self, request: Call) -> None:
        request.future.cancel()
        self._calls.discard(request)

    def step(self) -> None:
        self._done.wait(_PAUSE)
        self._done.clear()
        for call in [call for call in self._calls if call.future.done()]:
            self._calls.remove(call)
            call.finished = True
            try:
                call.outcome = call.future.result()
            except Exception as error:
                call.error = error

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    def _complete(self, chat: Chat, params: GenerationParams) -> Outcome:
        messages = [{"role": role, "content": text} for role, text in chat.turns()]
        body = {"messages": messages, "max_tokens": params.max_new_tokens, "temperature": 0}
        with upstream_errors():
            sent = self._client.post("chat/completions", json=body | {"model": self._model})
            sent.raise_for_status()
        try:
            choice = sent.json()["choices"][0]
            whole, cut = choice["message"]["content"] or "", choice["finish_reason"] == "length"
            text = params.before_stop(whole.lstrip())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise UpstreamError("The upstream's reply is not a chat completion.") from None
        cut = cut and text == whole.lstrip()
        return Outcome(Output(text.strip(), [], [], finish_reason="length" if cut else "stop"))
