"""The requests that decode together, their rows in both streams, and how many of them fit."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch
from accelerate.utils.memory import clear_device_cache
from torch import Tensor

from disco_edit.core.errors import InputError
from disco_edit.decoding.distributions import Distributions, log_probabilities, token_mask
from disco_edit.decoding.model_runner import ModelRunner, indices
from disco_edit.decoding.requests import Request
from disco_edit.decoding.rules import Masks
from disco_edit.decoding.streams import DecodeStream
from disco_edit.devices import Capacity, free_bytes, is_out_of_memory

logger = logging.getLogger(__name__)

T = TypeVar("T")

_INFORMED, _PLAIN = 0, 1
_GROUP_ON_CPU = 8  # requests whose distributions fit into the processor's cache together

_ROWS_ON_CPU, _ROWS_ON_ACCELERATOR = 64, 256  # more would add memory, and little speed
_TOKENS_PER_ROW = 256  # a batch of longer prompts has fewer rows
_CACHES = 6  # so that two streams and the prefix cache take at most half of the free memory


class Batch:
    """One stream may serve as both. Without an informed one, the caller supplies its logits."""

    def __init__(self, informed: DecodeStream | None, plain: DecodeStream) -> None:
        self.requests: list[Request] = []
        self.steps: list[int] = []
        """For each request, the number of tokens that have been chosen."""
        self._streams = informed, plain
        self._rows: dict[DecodeStream, dict[tuple[int, int], int]] = {
            s: {} for s in self._streams if s
        }
        """For each stream, the row of each request's place and side."""

    @property
    def supports_joining(self) -> bool:
        return all(stream.supports_joining for stream in self._rows)

    def add(self, requests: Sequence[Request]) -> None:
        """Prefill the prompts of these requests."""
        self.requests += requests
        self.steps += [0] * len(requests)
        for stream, old in self._rows.items():
            self._rows[stream] = rows = self._layout(stream)
            if new := [(self.requests[place], side) for place, side in list(rows)[len(old) :]]:
                stream.join([(request.informed, request.plain)[side] for request, side in new])

    def distributions(
        self, informed: Tensor | None = None
    ) -> Iterator[tuple[list[int], Distributions]]:
        """Yield the places of requests that have one rule and sampler, with their distributions.

        Where the plain stream does not run, it equals the informed one, so that Δ is 0.
        """
        groups = defaultdict(list)
        for place, (request, step) in enumerate(zip(self.requests, self.steps, strict=True)):
            key = request.is_contrasted(step), request.pair.rule, request.params.sampling
            groups[key].append(place)
        on_cpu = self._streams[1].runner.device.type == "cpu"
        size = _GROUP_ON_CPU if on_cpu else len(self.requests)
        for (contrasted, *_), group in groups.items():
            for places in (group[start : start + size] for start in range(0, len(group), size)):
                logits = self._logits(places, _INFORMED) if informed is None else informed[places]
                p_informed = p_plain = log_probabilities(logits)
                if contrasted:
                    p_plain = log_probabilities(self._logits(places, _PLAIN)).to(logits.device)
                outdated = token_mask([self.requests[p].outdated for p in places], logits)
                target = token_mask([self.requests[p].target for p in places], logits)
                yield places, Distributions(p_informed, p_plain, Masks(outdated, target))

    def scores(self, informed: Tensor | None = None) -> Tensor:
        """Each request's scores as logits, for a caller that chooses the tokens itself."""
        rows: dict[int, Tensor] = {}
        for places, distributions in self.distributions(informed):
            rule = self.requests[places[0]].pair.rule
            rows |= zip(places, rule.logits(rule(*distributions.checked())), strict=True)
        return torch.stack([rows[place] for place in range(len(rows))])

    def advance(self, tokens: Tensor, keep: Sequence[int] | None = None) -> None:
        """Go on with the requests at the places in `keep`, and append one token to each.

        A place may repeat, as it does when a beam forks.
        """
        keep = range(len(self.requests)) if keep is None else keep
        self.requests = [self.requests[place] for place in keep]
        self.steps = [self.steps[place] + 1 for place in keep]
        for stream, old in self._rows.items():
            self._rows[stream] = rows = self._layout(stream)
            kept = [old[keep[place], side] for place, side in rows]
            if kept != list(range(len(old))) and (kept or stream.supports_joining):
                stream.keep(kept)
            if rows:
                device = stream.runner.device
                chosen = tokens.to(device)[indices([place for place, _ in rows], device)]
                forced = indices([self._forced_token(*row) for row in rows], device)
                stream.advance(torch.where(forced < 0, chosen, forced))

    def _layout(self, stream: DecodeStream) -> dict[tuple[int, int], int]:
        rows = (
            (place, side)
            for place, (request, step) in enumerate(zip(self.requests, self.steps, strict=True))
            for side in (_INFORMED, _PLAIN)[: 1 + request.is_contrasted(step)]
            if self._streams[side] is stream
        )
        return {key: row for row, key in enumerate(rows)}

    def _logits(self, places: Sequence[int], side: int) -> Tensor:
        stream = self._streams[side]
        assert stream is not None
        return torch.stack([stream.logits[self._rows[stream][place, side]] for place in places])

    def _forced_token(self, place: int, side: int) -> int:
        """The original answer's token for a plain stream that follows it, and otherwise -1."""
        request = self.requests[place]
        follows = side == _PLAIN and request.pair.own_prefix
        return request.outdated[self.steps[place] - 1] if follows else -1


class Sizing:
    """How large a batch the device's memory allows."""

    def __init__(self, runner: ModelRunner, batch_size: int | None) -> None:
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size must be 1 or more, not {batch_size}.")
        rows = batch_size or (_ROWS_ON_CPU if runner.device.type == "cpu" else _ROWS_ON_ACCELERATOR)
        affordable = free_bytes(runner.device) // (_CACHES * runner.kv_bytes_per_token)
        self.capacity = Capacity(rows, min(rows * _TOKENS_PER_ROW, affordable))

    def shrinking(self, job: Callable[[], T]) -> T:
        """Run `job`. Whenever memory runs out, halve the capacity for good and run it again."""
        while True:
            try:
                return job()
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.capacity.rows == 1:
                    raise InputError(
                        "The device has too little memory for one question. Use the dtype "
                        "bfloat16 or nf4, model_parallel, a shorter prompt or a smaller model."
                    ) from error
            self.capacity = Capacity(self.capacity.rows // 2, self.capacity.tokens // 2)
            logger.warning("Memory ran out; the batch size is now %d.", self.capacity.rows)
            clear_device_cache(garbage_collection=True)
