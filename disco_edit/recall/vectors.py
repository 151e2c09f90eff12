"""The vectors of facts, as the file holds them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from disco_edit.core.facts import Fact
from disco_edit.core.pauses import giving_way
from disco_edit.recall.encoder import Encoder, Vectors
from disco_edit.recall.features import embedded_texts
from disco_edit.store.store import VECTOR_CACHE, Store

_CHUNK = 256  # facts that are embedded at once
_STORED = np.dtype("<f4")

Track = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Shows the progress through some items, from a label and their number."""


def embedded(
    encoder: Encoder, facts: Sequence[Fact], track: Track | None = None, cached: bool = False
) -> list[bytes]:
    """For each fact, the vectors of its prompts and passages."""

    def each() -> Iterable[bytes]:
        embed: Callable[[list[str]], torch.Tensor] = encoder.embed
        if cached:
            embed = partial(encoder.embed_cached, folder=VECTOR_CACHE)
        for start in range(0, len(facts), _CHUNK):
            chunk = [embedded_texts(fact) for fact in giving_way(facts[start : start + _CHUNK])]
            rows = iter(embed([text for own in chunk for text in own]).numpy().astype(_STORED))
            for own in chunk:
                yield b"".join(row.tobytes() for row in islice(rows, len(own)))

    return list(track(each(), "Embedding", len(facts)) if track else each())


def unpacked(
    store: Store, encoder: Encoder, stored: Sequence[tuple[Fact, bytes]]
) -> Iterator[tuple[Fact, Vectors]]:
    """A fact from an earlier format has no vectors in the file, and is embedded here."""
    fresh = iter(embedded(encoder, [fact for fact, own in stored if own == b""], cached=True))
    for fact, own in giving_way(stored):
        vectors = next(fresh) if own == b"" else own
        shape = len(embedded_texts(fact)), encoder.width
        if not isinstance(vectors, bytes) or len(vectors) != np.prod(shape) * _STORED.itemsize:
            raise store.damaged(f"the vector of fact {fact.id} has the wrong size")
        yield fact, np.frombuffer(vectors, _STORED).reshape(shape)
