"""The one decoding loop. Requests join and leave the batch between its steps."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from heapq import heappop, heappush
from itertools import count
from time import perf_counter

import torch
from torch import Tensor

from disco_edit.core.errors import InputError
from disco_edit.decoding import rules
from disco_edit.decoding.batch import Batch, Sizing
from disco_edit.decoding.distributions import NOT_FINITE, Distributions, candidates
from disco_edit.decoding.model_runner import WeightChange
from disco_edit.decoding.pairs import Outcome, Pair
from disco_edit.decoding.prefix_cache import PrefixCache
from disco_edit.decoding.requests import ContextWindow, GenerationParams, Request
from disco_edit.decoding.rules import RULES
from disco_edit.decoding.streams import open_stream
from disco_edit.decoding.text import Tokens
from disco_edit.devices import is_out_of_memory

_REFILL_AT = 0.75  # requests join when the batch is this full or less, so that a prefill is large
_SYNC_ON_CPU, _SYNC_ON_ACCELERATOR = 1, 4  # decode steps between device syncs
_CHUNK = 96  # the tokens of a long prompt that are prefilled between two decode steps
_HALVED_AT = 2048  # attention makes later tokens dearer, so a chunk at this depth is half as long
_LONG = 4 * _CHUNK  # a prompt with more new tokens than this is prefilled in chunks

BatchKey = tuple[Callable[[], WeightChange] | None, bool]
"""What the requests of a batch have in common: their weight delta, and whether each runs alone."""


class Scheduler:
    """Requests start in the order in which they came. A batch runs under one weight delta.

    With `chunked_prefill`, a long prompt is read a chunk at a time, in about a third of the time
    while others decode, and shorter ones pass it. These join about a chunk at a time too, so that
    the first of a crowd need not wait for the prompts of the last.
    """

    def __init__(
        self,
        window: ContextWindow,
        prefix_cache: PrefixCache,
        sizing: Sizing,
        chunked_prefill: bool = False,
    ) -> None:
        self._window, self._prefix_cache, self._sizing = window, prefix_cache, sizing
        self._chunked = chunked_prefill and prefix_cache.runner.supports_tree_attention
        self._long: list[Request] = []
        self._decoding_owed = 0.0
        """The seconds for which a batch decodes before the next chunk."""
        self._counter = count()
        self._unfinished: dict[Request, int] = {}
        """Each request's number, by which it waits in a heap."""
        self._waiting: dict[BatchKey, list[tuple[int, Request]]] = defaultdict(list)
        self._originals: dict[Hashable, Request] = {}
        self._dependents: dict[Request, list[Request]] = {}
        """For each original answer in progress, the requests that wait for it."""
        self._batch: Batch | None = None
        self._key: BatchKey = None, False
        self._unsynced: list[tuple[list[Request], Tensor, Tensor]] = []
        self._finished: list[Request] = []

    @property
    def busy(self) -> bool:
        return bool(self._unfinished or self._finished)

    @property
    def saturated(self) -> bool:
        """Whether enough requests wait to fill a whole batch."""
        return sum(map(len, self._waiting.values())) >= self._sizing.capacity.rows

    def add(self, pair: Pair, params: GenerationParams) -> Request:
        request = Request(pair, params, self._window)
        self._enqueue(request)
        return request

    def abort(self, request: Request) -> None:
        """Drop the request, and its original answer too if no other request waits for that."""
        request.finished = True
        self._unfinished.pop(request, None)
        original = self._originals.get(key := _original_key(request))
        if original and all(other.finished for other in self._dependents[original]):
            del self._originals[key], self._dependents[original]
            self.abort(original)

    def step(self) -> list[Request]:
        """Admit waiting requests, decode one token, and return the requests that have finished."""
        with self._prefix_cache.runner.lock:
            self._sizing.shrinking(self._step_or_restart)
        finished, self._finished = self._finished, []
        return finished

    def _step_or_restart(self) -> None:
        try:
            self._admit()
            started = perf_counter()
            if self._batch and (self._decoding_owed > 0 or not self._long):
                self._decode(self._batch)  # a chunk in the same step would hold its token back
                self._decoding_owed -= perf_counter() - started
            elif self._long:
                self._prefill_chunk()
                self._decoding_owed = 2 * (perf_counter() - started)
        except BaseException:  # the caches are half written, so the running requests start again
            queued = {request for heap in self._waiting.values() for _, request in heap}
            self._batch, self._unsynced = None, []
            for request in self._unfinished.keys() - queued - set(self._long):
                if not request.needs_original:
                    request.start()
                    self._enqueue(request)
            raise

    def _enqueue(self, request: Request) -> None:
        """Queue the request, or else the original answer that it must wait for."""
        if request.needs_original:
            if (key := _original_key(request)) not in self._originals:
                pair = replace(Pair.alone(request.pair.plain), source=request.pair.source)
                self._originals[key] = self.add(pair, request.params.for_original())
            self._dependents.setdefault(self._originals[key], []).append(request)
        number = self._unfinished.setdefault(request, next(self._counter))
        if request.original and request.repeats_original:
            original = request.original
            self._finish(request, Outcome(original, original, prompt_tokens=len(request.plain)))
        elif not request.needs_original:
            key = request.pair.delta, self._prefix_cache.runner.runs_alone(_length(request))
            if self._chunked and not any(key) and self._unread(request, _LONG):
                self._long.append(request)
            else:
                heappush(self._waiting[key], (number, request))

    def _unread(self, request: Request, tokens: int) -> Tokens:
        """A prompt of the request's that has more than this many tokens outside the cache."""
        prompts = (request.informed, request.plain)[: 1 + request.is_contrasted(0)]
        cached = self._prefix_cache.cached_length
        return next((one for one in prompts if len(one) - cached(one) > tokens), ())

    def _prefill_chunk(self) -> None:
        """Read on in the oldest long prompt, and queue its request once little of it is left."""
        cache, request = self._prefix_cache, self._long[0]
        cache.pinned = () if request.finished else (request.informed, request.plain)
        if cache.pinned and (prompt := self._unread(request, _CHUNK)):
            read = cache.cached_length(prompt)
            size = max(_CHUNK // 3, _CHUNK * _HALVED_AT // (_HALVED_AT + read))
            list(cache.prefill({prompt[: read + size]: 1}))
        else:
            del self._long[0]
            cache.pinned = ()
            if not request.finished:
                self._enqueue(request)

    def _admit(self) -> None:
        if not self._waiting:
            return
        batch, capacity = self._batch or self._open_batch(), self._sizing.capacity
        running, longest = len(batch.requests), max(map(_length, batch.requests), default=0)
        has_room = self._chunked or capacity.holds(math.ceil(running / _REFILL_AT), longest)
        if running and not (batch.supports_joining and has_room and self._next() == self._key):
            return
        heap, new, cached = self._waiting[self._key], [], self._prefix_cache.cached_length
        tokens = _CHUNK if self._chunked and batch.supports_joining else math.inf
        while heap and capacity.holds(running + 1, longest := max(longest, _length(heap[0][1]))):
            if not (request := heappop(heap)[1]).finished:
                new.append(request)
                running += 1
                if (tokens := tokens - len(request.informed) + cached(request.informed)) <= 0:
                    break
        if not heap:
            del self._waiting[self._key]
        batch.add(new)
        self._batch = batch if batch.requests else None

    def _next(self) -> BatchKey:
        """The key of the request that has waited longest."""
        return min(self._waiting, key=lambda key: self._waiting[key][0][0])

    def _open_batch(self) -> Batch:
        delta, alone = self._key = self._next()
        self._prefix_cache.shrink(self._sizing.capacity.tokens)
        informed = open_stream(self._prefix_cache.under(delta), alone)
        shared = informed.supports_joining and not delta
        return Batch(informed, informed if shared else open_stream(self._prefix_cache, alone))

    def _decode(self, batch: Batch) -> None:
        order, chosen = [], []
        for places, distributions in batch.distributions():
            order += places
            chosen.append(self._choose(batch, places, distributions))
        tokens, statistics = map(torch.cat, zip(*chosen, strict=True))
        self._unsynced.append(([batch.requests[place] for place in order], tokens, statistics))
        keep = [p for p in order if batch.steps[p] + 1 < batch.requests[p].params.max_new_tokens]
        interval = _SYNC_ON_CPU if tokens.is_cpu else _SYNC_ON_ACCELERATOR
        ended = self._sync() if len(self._unsynced) >= interval or not keep else set()
        keep = sorted(p for p in keep if not ((r := batch.requests[p]).finished or r in ended))
        if keep:
            row_of = {place: row for row, place in enumerate(order)}
            batch.advance(tokens[self._prefix_cache.runner.tensor([row_of[p] for p in keep])], keep)
        else:
            self._sync()
            self._batch = None

    def _choose(
        self, batch: Batch, places: list[int], distributions: Distributions
    ) -> tuple[Tensor, Tensor]:
        """The next token of each of these requests, and its statistics."""
        requests = [batch.requests[place] for place in places]
        rule, sampling = requests[0].pair.rule, requests[0].params.sampling
        contrasted = requests[0].is_contrasted(batch.steps[places[0]])
        try:
            logits = rule.logits(rule(*distributions))
        except Exception as error:  # a user's rule fails its own requests, at the next sync
            if is_out_of_memory(error):
                raise
            for request in requests:
                request.error = error
            rule, logits = RULES["regular"], distributions.informed
        if sampling:
            tokens = sampling.draw(logits, [request.generator for request in requests])
        else:
            tokens = logits.max(-1).indices
        probs = logits.softmax(-1).gather(1, tokens[:, None])[:, 0]
        divergence = rules.divergence(*distributions[:2]) if contrasted else torch.zeros_like(probs)
        for row, request in enumerate(requests):
            if request.params.explain:
                own, token, codec = distributions.row(row), int(tokens[row]), self._window.codec
                request.candidates.append(candidates(rule, own, token, contrasted, codec))
        return tokens, torch.cat([torch.stack([probs, divergence], 1), distributions.at(tokens)], 1)

    def _sync(self) -> set[Request]:
        """Copy the new tokens from the device, and return the requests whose answers have ended."""
        ended: set[Request] = set()
        if not self._unsynced:
            return ended
        (batches, *tensors), self._unsynced = zip(*self._unsynced, strict=True), []
        requests = [request for batch in batches for request in batch]
        tokens, statistics = (torch.cat(parts).tolist() for parts in tensors)
        for request, token, values in zip(requests, tokens, statistics, strict=True):
            if request.finished or request in ended:
                continue
            try:
                if request.error or math.isnan(values[0] + values[1]):
                    raise request.error or InputError(NOT_FINITE)
                request.append(token, values)
                if request.finish_reason:
                    ended.add(request)
                    self._finish(request, request.to_outcome())
            except Exception as error:
                self._finish(request, None, error)
        return ended

    def _finish(
        self, request: Request, outcome: Outcome | None, error: Exception | None = None
    ) -> None:
        """Record the result, and start the requests that wait for it."""
        request.outcome, request.error, request.finished = outcome, error, True
        del self._unfinished[request]
        if request not in self._dependents:
            self._finished.append(request)
            return
        del self._originals[request.plain, request.params]
        for dependent in (other for other in self._dependents.pop(request) if not other.finished):
            if outcome:
                dependent.original = outcome.answer
                self._enqueue(dependent)
            else:
                self._finish(dependent, None, error)


def _original_key(request: Request) -> Hashable:
    return request.plain, request.params.for_original()


def _length(request: Request) -> int:
    return max(len(request.informed), len(request.plain)) + request.params.max_new_tokens
