"""What an `Editor` answers, whole or in pieces."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from disco_edit.answering.backend import Backend, Steps
from disco_edit.core.facts import Fact
from disco_edit.core.pauses import PAUSE
from disco_edit.decoding.pairs import FinishReason, Outcome
from disco_edit.recall.gate import Candidate


class _LazyOriginal:
    """A field that is given a text, or a function that generates it when it is first read."""

    def __set__(self, answer: object, value: str | Callable[[], str]) -> None:
        vars(answer)["original"] = value

    def __get__(self, answer: object, owner: type) -> str:
        if answer is None:
            raise AttributeError("original")  # so that the field has no default
        value = vars(answer)["original"]
        self.__set__(answer, text := value() if callable(value) else value)
        return str(text)


@dataclass(frozen=True)
class Correction:
    """Outdated words that were caught in a reply."""

    fact: Fact
    outdated: str
    corrected: bool = True
    """False if the words are still in the reply."""

    def __str__(self) -> str:
        verb = "corrected" if self.corrected else "could not correct"
        fact = f"fact {self.fact.id}" if self.fact.id else "the given fact"
        return f"{verb} {self.outdated!r}, which {fact} outdates"


@dataclass(frozen=True)
class Answer:
    text: str
    original: _LazyOriginal = _LazyOriginal()
    """What the unedited model says. After `chat`, it may be generated only when it is read."""
    facts: list[Fact]  # type: ignore[misc]
    """The stored facts that were used. Without any, `text` is `original`."""
    finish_reason: FinishReason = "stop"
    """`length` if the text was cut at `max_new_tokens`."""
    candidates: list[Candidate] = field(default_factory=list, repr=False, compare=False)
    """Every fact that the gate judged, with the reason that it was or was not used."""
    corrections: list[Correction] = field(default_factory=list)
    quoted: bool = False
    """Whether the text is a `verbatim` fact's own, which no model wrote."""
    outcome: Outcome | None = field(default=None, repr=False, compare=False)
    """The tokens of a text that the model wrote."""


class Stream(Iterator[str]):
    """The pieces of an answer's text. Nothing more is generated once they are no longer read."""

    def __init__(self, backend: Backend, steps: Steps[Answer]) -> None:
        self.answer: Answer | None = None
        """The whole answer, after the last piece."""

        def pieces() -> Generator[str, None, None]:
            with closing(steps):
                try:
                    while True:
                        if piece := next(steps):
                            yield piece
                        if piece is not PAUSE:
                            backend.step()
                except StopIteration as done:
                    self.answer = done.value

        self._pieces = pieces()

    def __next__(self) -> str:
        return next(self._pieces)

    def close(self) -> None:
        self._pieces.close()
