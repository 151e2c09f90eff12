"""The two-stream engine: it scores given answers or generates, for many pairs at once."""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from torch import Tensor

from disco_edit.core.errors import InputError
from disco_edit.decoding import rules
from disco_edit.decoding.batch import Batch, Sizing
from disco_edit.decoding.distributions import (
    Distributions,
    log_distribution,
    log_probabilities,
    token_mask,
    trace,
)
from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.decoding.pairs import Outcome, Output, Pair
from disco_edit.decoding.prefix_cache import PrefixCache
from disco_edit.decoding.requests import ContextWindow, GenerationParams, Request
from disco_edit.decoding.rules import RULES, Masks, Rule
from disco_edit.decoding.sampling import Sampling
from disco_edit.decoding.scheduler import Scheduler
from disco_edit.decoding.streams import open_stream, teacher_forced
from disco_edit.decoding.text import Codec, Tokens

logger = logging.getLogger(__name__)

Submission = tuple[Pair, GenerationParams]

_WARNED: "WeakSet[Any]" = WeakSet()


class Engine:
    """Runs both streams on one copy of the weights. Results come in the order of the pairs."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        batch_size: int | None = None,
        template_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.runner = runner = ModelRunner(model)
        if runner.path == "row by row" and runner.core not in _WARNED:
            _WARNED.add(runner.core)
            logger.warning(
                "A %s model cannot be batched, so it generates one answer at a time.",
                runner.core.config.model_type,
            )
        self.codec = Codec(
            tokenizer,
            runner.encoder_decoder,
            runner.end_tokens,
            vocabulary_size=runner.vocabulary_size,
            template_options=template_options,
            next_token=None if runner.encoder_decoder else runner.next_token,
        )
        size = runner.window or tokenizer.model_max_length
        self.window = ContextWindow(self.codec, size, holds_answer=not runner.encoder_decoder)
        self._sizing = Sizing(runner, batch_size)
        self.batch_size = self._sizing.capacity.rows
        self._shared_cache: PrefixCache | None = None

    def remember(self) -> None:
        """Keep the prefix cache between calls. The model's weights must not change after this."""
        self._shared_cache = self._prefix_cache()

    def remembering(self) -> "Engine":
        """A copy whose calls share a prefix cache, for as long as no weight changes."""
        (engine := copy(self)).remember()
        return engine

    def scheduler(self, chunked_prefill: bool = False) -> Scheduler:
        return Scheduler(self.window, self._prefix_cache(), self._sizing, chunked_prefill)

    def fit(self, pairs: Sequence[Pair], answer_lengths: Sequence[int]) -> list[Pair]:
        """Fit each pair into the window, with one warning for all that lose demonstrations."""
        fitted = [self.window.fit(*one) for one in zip(pairs, answer_lengths, strict=True)]
        if cut := [new for new, old in zip(fitted, pairs, strict=True) if new is not old]:
            logger.warning(
                "%d prompt(s) lost demonstrations to fit the window of %d tokens, first %s.",
                *(len(cut), self.window.size, cut[0].source),
            )
        return fitted

    def score(
        self, pairs: Sequence[Pair], answers: Sequence[str], likelihoods_from: float = math.inf
    ) -> list[Outcome]:
        """Teacher-force both streams on each answer, and take the best token at each position.

        Pairs that differ only in their rule share both distributions. From the index
        `likelihoods_from` on, an outcome has only the given answer and its likelihoods.
        """
        alike = defaultdict(list)
        for index, (pair, answer) in enumerate(zip(pairs, answers, strict=True)):
            alike[replace(pair, rule=RULES["regular"]), answer].append(index)
        golds = [self.codec.answer(answer, pair.is_chat) for pair, answer in alike]
        members = list(alike.values())

        def scored() -> list[Outcome]:
            outcomes = {}
            for n, both in self.compare([pair for pair, _ in alike], golds):
                for index in (index for index in members[n] if index >= likelihoods_from):
                    outcomes[index] = self._likelihoods(pairs[index].rule, both, golds[n])
                if not (probes := [index for index in members[n] if index < likelihoods_from]):
                    continue
                original = self._best(both.plain, both.plain.exp(), golds[n])
                divergence = float(rules.divergence(both.informed, both.plain).mean())
                for index in probes:
                    rule = pairs[index].rule
                    scores = rule(*both)
                    answer = self._best(scores, rule.probabilities(scores), golds[n])
                    per_token = both.at(self.runner.tensor(answer.ids))
                    own = trace(rule, answer, per_token, [True] * len(per_token), self.codec)
                    outcomes[index] = Outcome(answer, original, divergence, [], own)
            return [outcomes[index] for index in range(len(pairs))]

        return self._sizing.shrinking(scored)

    def compare(
        self, pairs: Sequence[Pair], answers: Sequence[Tokens], needs_plain: bool = True
    ) -> Iterator[tuple[int, Distributions]]:
        """Yield each pair's index, in any order, with both distributions at each position.

        Without `needs_plain`, the plain stream runs only for a rule that reads it.
        """
        for pair, answer in zip(pairs, answers, strict=True):
            if not answer:
                raise InputError(f"{pair.source}: the answer has no tokens to score.")
        pairs = self.fit(pairs, [len(answer) for answer in answers])
        prompts = [self.window.informed_tokens(pair) for pair in pairs]
        lengths = [len(p) + len(answer) for p, answer in zip(prompts, answers, strict=True)]
        cache = self._prefix_cache()
        order = sorted(range(len(pairs)), key=lambda i: self.sort_key(pairs[i]))
        for batch in self._sizing.capacity.batches(order, lengths):
            rows: dict[Any, list[tuple[Tokens, Tokens]]] = defaultdict(list)
            for i in batch:
                rows[pairs[i].delta].append((prompts[i], answers[i]))
                if not (needs_plain or pairs[i].rule.reads_plain):
                    continue
                for plain in (pairs[i].plain, pairs[i].outdated_from or pairs[i].plain):
                    rows[None].append((self.codec.prompt(plain), answers[i]))
            with self.runner.lock:
                logits = {d: iter(teacher_forced(cache.under(d), own)) for d, own in rows.items()}
            for i in batch:
                p_informed = p_plain = log_probabilities(next(logits[pairs[i].delta]))
                outdated = []
                if needs_plain or pairs[i].rule.reads_plain:
                    p_plain = log_probabilities(next(logits[None]))
                    outdated = next(logits[None]).max(-1).indices.tolist()
                sets = outdated, self.codec.answer(pairs[i].target, pairs[i].is_chat)
                masks = (token_mask([tokens], p_plain).expand_as(p_plain) for tokens in sets)
                yield i, Distributions(p_informed, p_plain, Masks(*masks)).checked()

    def generate(
        self,
        pairs: Sequence[Pair],
        max_new_tokens: int,
        *,
        sampling: Sampling | None = None,
        stop_at_newline: bool = True,
        with_original: bool = False,
        explain: bool = False,
    ) -> list[Outcome]:
        """Generate each answer up to a newline, the end token or the limit; greedily by default."""
        stop = ("\n",) if stop_at_newline else ()
        params = GenerationParams(max_new_tokens, sampling, stop, (), with_original, explain)
        return self.generate_with(pairs, params)

    def generate_with(self, pairs: Sequence[Pair], params: GenerationParams) -> list[Outcome]:
        fitted = self.fit(pairs, [params.max_new_tokens] * len(pairs))
        return next(self.generate_chunks([[(pair, params) for pair in fitted]]))

    def generate_chunks(self, chunks: Iterable[Sequence[Submission]]) -> Iterator[list[Outcome]]:
        """Yield each chunk's outcomes. The next chunk starts early, to keep the batch full."""
        scheduler, unread = self.scheduler(), iter(chunks)
        started: deque[list[Request]] = deque()
        while True:
            while not scheduler.saturated and (chunk := next(unread, None)) is not None:
                distinct = sorted(dict.fromkeys(chunk), key=lambda one: self.sort_key(one[0]))
                requests = {submission: scheduler.add(*submission) for submission in distinct}
                started.append([requests[submission] for submission in chunk])
            if not started:
                return
            for request in scheduler.step():
                if request.error:
                    raise request.error
            while started and all(request.finished for request in started[0]):
                yield [request.outcome for request in started.popleft() if request.outcome]

    def open_batch(
        self, pairs: Sequence[Pair], room: int, original_tokens: int, *, informed: bool
    ) -> Batch:
        """A batch for a caller that chooses the tokens, and may run the informed stream itself."""
        params, cache = GenerationParams(room), self._prefix_cache()
        requests = [Request(p, params, self.window) for p in self.fit(pairs, [room] * len(pairs))]
        waiting = [request for request in requests if request.needs_original]
        plain = [replace(Pair.alone(r.pair.plain), source=r.pair.source) for r in waiting]
        for request, outcome in zip(waiting, self.generate(plain, original_tokens), strict=True):
            request.original = outcome.answer
        alone = self.runner.rope_switch is not None  # the caller's rows may grow to any length
        batch = Batch(open_stream(cache, alone) if informed else None, open_stream(cache, alone))
        batch.add(requests)
        return batch

    def _prefix_cache(self) -> PrefixCache:
        prefix_cache = self._shared_cache or PrefixCache(self.runner)
        with self.runner.lock:
            prefix_cache.shrink(self._sizing.capacity.tokens)
        return prefix_cache

    def sort_key(self, pair: Pair) -> tuple[int, Tokens]:
        """Prefix trees gain from neighbours with a common prefix, and padding from like lengths."""
        prompt = self.window.informed_tokens(pair)
        return 0 if self.runner.supports_tree_attention else len(prompt), prompt

    def _likelihoods(self, rule: Rule, both: Distributions, gold: Tokens) -> Outcome:
        tokens = self.runner.tensor(gold)
        edited = float(log_distribution(rule, both, tokens).mean())
        unedited = float(both.plain.gather(1, tokens[:, None]).mean())
        answer = Output(self.codec.line(gold), list(gold), [])
        return Outcome(answer, log_likelihoods=(edited, unedited))

    def _best(self, scores: Tensor, probs: Tensor, gold: Tokens) -> Output:
        ids, positions = scores.max(-1).indices.tolist(), range(len(gold))
        return Output(
            text=self.codec.line(ids),
            ids=ids,
            probs=probs[positions, ids].tolist(),
            gold_probs=probs[positions, list(gold)].tolist(),
        )
