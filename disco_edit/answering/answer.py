"""What an `Editor` answers, whole or in pieces."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

from disco_edit.core.facts import Fact
from disco_edit.decoding.pairs import FinishReason, Outcome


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
class Answer:
    text: str
    original: _LazyOriginal = _LazyOriginal()
    """What the unedited model says. After `chat`, it may be generated only when it is read."""
    facts: list[Fact]  # type: ignore[misc]
    """The stored facts that were used. Without any, `text` is `original`."""
    finish_reason: FinishReason = "stop"
    """`length` if the text was cut at `max_new_tokens`."""


class Stream(Iterator[str]):
    """The pieces of an answer's text. Nothing more is generated once they are no longer read."""

    def __init__(
        self, pieces: Generator[str, None, Outcome], answer_of: Callable[[Outcome], Answer]
    ) -> None:
        self.answer: Answer | None = None
        """The whole answer, after the last piece."""

        def each() -> Generator[str, None, None]:
            self.answer = answer_of((yield from pieces))

        self._pieces = each()

    def __next__(self) -> str:
        return next(self._pieces)

    def close(self) -> None:
        self._pieces.close()
