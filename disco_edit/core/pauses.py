"""The two ways in which long work lets a server's questions go first.

A request's steps yield `PAUSE` between their pieces. Work in another thread, such as an import,
calls `give_way`. Outside a server, neither has any effect.
"""

import threading
from collections.abc import Generator, Iterable, Iterator
from contextvars import ContextVar
from time import perf_counter
from typing import Any, TypeVar, cast

T = TypeVar("T")

_SLICE, _LONGEST_WAIT = 0.002, 0.5  # seconds
_WAIT_PER_SECOND = 3  # so that background work keeps a quarter of the time


class _Pause(str):
    pass


PAUSE = _Pause()
"""Steps that yield it wait for nothing. To a caller that does not look for it, it is empty text."""
Pausing = Generator[str, Any, T]


def finished(steps: Pausing[T]) -> T:
    """The result of steps that yield nothing but pauses."""
    try:
        while next(steps) is PAUSE:
            pass
    except StopIteration as done:
        return cast(T, done.value)
    raise AssertionError("the steps wait for a model")


class AbandonedError(Exception):
    """Nobody waits for this work any more."""


class Background:
    """Work that rests while the server is not `idle`.

    Without that, the thread that answers would wait for the GIL after each of torch's operators.
    """

    def __init__(self, idle: threading.Event) -> None:
        self._idle, self._since, self._abandoned = idle, perf_counter(), False

    def abandon(self) -> None:
        self._abandoned = True

    def give_way(self) -> None:
        if (seconds := perf_counter() - self._since) > _SLICE:
            if self._abandoned:
                raise AbandonedError
            self._idle.wait(min(_WAIT_PER_SECOND * seconds, _LONGEST_WAIT))
            self._since = perf_counter()


BACKGROUND: ContextVar[Background | None] = ContextVar("background", default=None)


def give_way() -> None:
    """It may raise `AbandonedError`, so call it only where the work can stop without harm."""
    if background := BACKGROUND.get():
        background.give_way()


def giving_way(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        give_way()
        yield item
