"""What writes the text, and the one driver that runs many answers' steps on it together."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import count
from typing import Any, Protocol, TypeVar

from disco_edit.core.pauses import PAUSE
from disco_edit.decoding.pairs import Outcome, Pair, Pending
from disco_edit.decoding.requests import GenerationParams

T = TypeVar("T")
Steps = Generator[str, None, T]
"""Straight-line code that yields whenever it waits for its backend: the new text of the reply,
which is often empty. Between the pieces of its own work it yields `PAUSE`. Closing it
aborts what it has asked for."""


class Backend(Protocol):
    """The local engine's `Scheduler`, or an `Upstream`. Only the first can pair two streams."""

    @property
    def saturated(self) -> bool:
        """Whether a further request would only wait."""

    def add(self, pair: Pair, params: GenerationParams) -> Pending: ...

    def abort(self, request: Any) -> None: ...

    def step(self) -> object:
        """Let the requests advance."""


def generate(
    backend: Backend, pair: Pair, params: GenerationParams, streaming: bool = False
) -> Steps[Outcome]:
    request, sent = backend.add(pair, params), 0
    try:
        while not request.finished:
            piece = request.settled_text()[sent:] if streaming else ""
            sent += len(piece)
            yield piece
    finally:
        if not request.finished:
            backend.abort(request)
    outcome = request.result()
    if streaming:
        yield outcome.answer.text[sent:]
    return outcome


def together(jobs: Iterable[Steps[None]]) -> Steps[None]:
    """Run several jobs side by side, so that their requests share a batch."""
    with ExitStack() as stack:
        running = [stack.enter_context(closing(job)) for job in jobs]
        while running := [job for job in running if next(job, None) is not None]:
            yield ""


class Driver:
    """The steps that are in progress on one backend, each under a key of the caller's."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.running: dict[Any, Steps[Any]] = {}

    def resume(self, key: object) -> Any:
        """Run these steps until they wait or end. Return their new text, or else their result."""
        steps = self.running.pop(key)
        try:
            piece = next(steps)
        except StopIteration as done:
            return done.value
        self.running[key] = steps
        return piece


def results(backend: Backend, jobs: Iterable[Steps[T]]) -> Iterator[T]:
    """Each job's result, in order. Later jobs start early, to keep the batch full."""
    driver, unread, done = Driver(backend), enumerate(jobs), dict[int, T]()

    def resume(number: int) -> None:
        while (update := driver.resume(number)) is PAUSE:
            pass
        if number not in driver.running:
            done[number] = update

    try:
        for wanted in count():
            while wanted not in done:
                while not (backend.saturated and driver.running) and (job := next(unread, None)):
                    driver.running[job[0]] = job[1]
                    resume(job[0])
                if driver.running:
                    backend.step()
                elif wanted not in done:
                    return
                for number in list(driver.running):
                    resume(number)
            yield done.pop(wanted)
    finally:
        for steps in driver.running.values():
            steps.close()
