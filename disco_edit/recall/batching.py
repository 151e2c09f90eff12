"""The calls of the gate's models: a long one runs in pieces, and short ones run together."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from disco_edit.core.pauses import BACKGROUND, PAUSE, Pausing, giving_way
from disco_edit.core.text import tokens
from disco_edit.devices import batches_by_length

Input = TypeVar("Input")
Output = TypeVar("Output")

_BATCH, _IN_BACKGROUND, _SHARED = 1024, 320, 1536  # tokens
_LONGEST = 256  # the models cut a text at about this many tokens


def estimated_tokens(text: str) -> int:
    return min(max(len(tokens(text)), len(text) // 5) + 2, _LONGEST)


def batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """A question shares the cores with a batch of background work, so that is a small one."""
    return giving_way(batches_by_length(lengths, _IN_BACKGROUND if BACKGROUND.get() else _BATCH))


@dataclass(eq=False)
class _Call(Generic[Input, Output]):
    inputs: Sequence[Input]
    tokens: int
    outputs: list[Output] | None = None


class Batcher(Generic[Input, Output]):
    """A short call pauses once. The first to go on runs the others of its thread with its own."""

    def __init__(self, piece: int) -> None:
        """A `piece` of this many tokens should take no longer than a short question does."""
        self._piece, self._thread = piece, threading.local()

    def outputs(
        self, model: Callable[[Sequence[Input]], Sequence[Output]], inputs: Sequence[Input]
    ) -> Pausing[list[Output]]:
        sizes = [estimated_tokens(str(one)) for one in inputs]
        if sum(sizes) > self._piece:
            found: dict[int, Output] = {}
            for piece in batches_by_length(sizes, self._piece):
                yield PAUSE
                found.update(zip(piece, model([inputs[number] for number in piece]), strict=True))
            return [found[number] for number in range(len(inputs))]
        waiting: list[_Call[Input, Output]] = vars(self._thread).setdefault("waiting", [])
        waiting.append(own := _Call[Input, Output](inputs, sum(sizes)))
        try:
            yield PAUSE
        finally:
            waiting.remove(own)
        if own.outputs is None:
            calls, room = [own], _SHARED - own.tokens
            for other in waiting:
                if other.outputs is None and (room := room - other.tokens) >= 0:
                    calls.append(other)
            outputs = iter(model([one for call in calls for one in call.inputs]))
            for call in calls:
                call.outputs = list(islice(outputs, len(call.inputs)))
        return own.outputs or []
