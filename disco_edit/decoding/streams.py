"""Running a batch of prompts: as a stream that grows one token at a time, or teacher-forced."""

import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers.modeling_outputs import BaseModelOutput

from disco_edit.decoding.drafting import lookup
from disco_edit.decoding.prefix_cache import CallbackCache, PrefixCache
from disco_edit.decoding.text import Tokens
from disco_edit.devices import batches_by_length

_GROWTH = 48  # the positions that a slot gains when it is full
_PADDED_TOKENS = 1024  # in one pass; the logits of all rows at all read positions must fit


class DecodeStream(ABC):
    """A batch of prompts over its KV cache."""

    supports_joining = False
    """Whether rows can join while others are under way."""

    def __init__(self, prefix_cache: PrefixCache) -> None:
        self._prefix_cache, self.runner = prefix_cache, prefix_cache.runner
        self.logits: list[Tensor] = []
        """Each row's logits for its next token."""

    @abstractmethod
    def join(self, prompts: Sequence[Tokens]) -> None:
        """Add a row for each prompt, after those that are there."""

    @abstractmethod
    def advance(self, tokens: Tensor) -> None:
        """Append one token to each row."""

    @abstractmethod
    def keep(self, rows: Sequence[int]) -> None:
        """Go on with these rows only."""


def open_stream(prefix_cache: PrefixCache, alone: bool = False) -> DecodeStream:
    """An empty stream of the fastest kind that the model supports, or one whose rows run alone."""
    runner = prefix_cache.runner
    if runner.encoder_decoder:
        return _EncoderDecoder(prefix_cache)
    if alone or not runner.supports_left_padding:
        return _RowByRow(prefix_cache)
    return (_Slotted if runner.supports_tree_attention else _Padded)(prefix_cache)


def teacher_forced(
    prefix_cache: PrefixCache, rows: Sequence[tuple[Tokens, Tokens]]
) -> list[Tensor]:
    """For each (prompt, answer), the logits that predict each of the answer's tokens."""
    runner = prefix_cache.runner
    if runner.encoder_decoder:
        stream = open_stream(prefix_cache)
        stream.join([prompt for prompt, _ in rows])
        answers, _ = runner.padded([answer for _, answer in rows], "right")
        steps = [stream.logits]
        for column in answers.T[:-1]:
            stream.advance(column)
            steps.append(stream.logits)
        by_row = zip(zip(*steps, strict=True), rows, strict=True)
        return [torch.stack(logits[: len(answer)]) for logits, (_, answer) in by_row]
    sequences = [(prompt + answer[:-1], len(answer)) for prompt, answer in rows]
    together = [one for one in sequences if not runner.runs_alone(len(one[0]))]
    logits = last_logits(prefix_cache, dict(sorted(together)))  # equal ones keep the longest tail
    alone = cache(runner.forced)
    return [
        logits[sequence][-count:] if sequence in logits else alone(*row)
        for row, (sequence, count) in zip(rows, sequences, strict=True)
    ]


def last_logits(prefix_cache: PrefixCache, tails: Mapping[Tokens, int]) -> dict[Tokens, Tensor]:
    """For each sequence, the logits at as many of its last positions as `tails` says."""
    runner = prefix_cache.runner
    if runner.supports_tree_attention:
        return {done.sequence: done.logits for done in prefix_cache.prefill(tails)}
    logits: dict[Tokens, Tensor] = {}
    sequences = list(tails)
    for batch in batches_by_length([len(sequence) for sequence in sequences], _PADDED_TOKENS):
        rows = [sequences[i] for i in batch]
        # Padding on the right cannot reach a causal model's earlier positions.
        ids, mask = runner.padded(rows, "right")
        first = min(len(row) - tails[row] for row in rows)
        keep = list(range(first, ids.shape[1]))
        output, _ = runner(input_ids=ids, attention_mask=mask, keep=keep, use_cache=False)
        for row, values in zip(rows, output, strict=True):
            logits[row] = values[len(row) - tails[row] - first : len(row) - first].clone()
    return logits


class _Slotted(DecodeStream):
    """Prompts are prefilled in the prefix cache. Each row then has its own slot of a KV cache."""

    supports_joining = True

    def __init__(self, prefix_cache: PrefixCache) -> None:
        super().__init__(prefix_cache)
        self._states: dict[tuple[int, int], Tensor] = {}  # (slots, heads, positions, size)
        self._slots: list[int] = []  # by row
        self._lengths: list[int] = []  # by slot; those in use are the first
        self._texts: list[list[int]] = []  # by row; they grow only if the runner drafts
        self._drafted: list[tuple[int, Tensor]] = []  # each token, with the slots' logits after it

    def join(self, prompts: Sequence[Tokens]) -> None:
        old, slots, logits = len(self._slots), defaultdict(list), {}
        for slot, prompt in enumerate(prompts, old):
            slots[prompt].append(slot)
        self._slots += range(old, old + len(prompts))
        self._lengths += map(len, prompts)
        self._texts += map(list, prompts)
        self._drafted = []
        for done in self._prefix_cache.prefill(dict.fromkeys(prompts, 1)):
            logits[done.sequence], path = done.logits, self.runner.tensor(done.path)
            self._make_room(len(self._slots), max(self._lengths))
            for key, states in self._prefix_cache.states.items():
                own = states.index_select(1, path.to(states.device))
                for slot in slots[done.sequence]:
                    self._states[key][slot, :, : len(path)] = own
        self.logits = self.logits + [logits[prompt][0] for prompt in prompts]

    def advance(self, tokens: Tensor) -> None:
        """A pass may also read drafted tokens. While these are chosen, no pass is needed."""
        runner, draft = self.runner, list[int]()
        if runner.drafts:
            for text, token in zip(self._texts, chosen := tokens.tolist(), strict=True):
                text.append(token)
            if self._drafted and set(chosen) == {self._drafted[0][0]}:
                return self._accept(self._drafted.pop(0)[1])
            if len(set(chosen)) == 1:  # one reply, in one stream or in two
                room = (runner.window or sys.maxsize) - max(self._lengths) - 1
                draft = lookup(self._texts[0], len(chosen))[: max(0, room)]
        logits = self._feed(torch.cat([tokens[:, None], runner.tensor([draft] * len(tokens))], 1))
        self._drafted = list(zip(draft, logits.unbind(1)[1:], strict=True))
        return self._accept(logits[:, 0])

    def _accept(self, logits: Tensor) -> None:
        self._lengths = [length + 1 for length in self._lengths]
        self.logits = [logits[slot] for slot in self._slots]

    def _feed(self, ids: Tensor) -> Tensor:
        """Each slot's logits after each of its row's new tokens."""
        runner, (count, length) = self.runner, ids.shape
        self._make_room(count, width := max(self._lengths) + length)
        every, keys = runner.tensor(range(count))[:, None], runner.tensor(range(width))
        positions = runner.tensor(self._lengths)[:, None] + runner.tensor(range(length))

        def update_states(layer: int, part: int, new: Tensor) -> Tensor:
            states = self._states[layer, part][:count, :, :width]
            if count == 1:
                states[:, :, width - length :] = new
            else:
                states[every.to(new.device), :, positions.to(new.device)] = new.transpose(1, 2)
            return states

        logits, _ = runner(
            input_ids=ids[runner.tensor(self._slots).argsort()],
            position_ids=positions,
            attention_mask=runner.mask(keys <= positions[..., None], positions, keys),
            keep=list(range(length)) if length > 1 else None,
            cache=CallbackCache(update_states),
            use_cache=True,
        )
        return logits

    def keep(self, rows: Sequence[int]) -> None:
        """A row is copied only if its slot is past the last one in use, or if it is a fork."""
        self._make_room(len(rows), max(self._lengths))
        sources = [self._slots[row] for row in rows]
        stays = {slot: row for row, slot in enumerate(sources) if slot < len(rows)}
        free = (slot for slot in range(len(rows)) if slot not in stays)
        self._slots = [s if stays.get(s) == row else next(free) for row, s in enumerate(sources)]
        lengths = [0] * len(rows)
        for source, slot in zip(sources, self._slots, strict=True):
            length = lengths[slot] = self._lengths[source]
            for states in self._states.values() if slot != source else ():
                states[slot, :, :length] = states[source, :, :length]
        self._lengths, self.logits = lengths, [self.logits[row] for row in rows]
        self._texts, self._drafted = [list(self._texts[row]) for row in rows], []

    def _make_room(self, slots: int, width: int) -> None:
        for key, like in self._prefix_cache.states.items():
            old = self._states.get(key, like[None, :, :0])
            if old.shape[0] < slots or old.shape[2] < width:
                new = _zeros(like, slots * 3 // 2, like.shape[0], width + _GROWTH, like.shape[2])
                kept = old[:slots, :, :width]
                new[: kept.shape[0], :, : kept.shape[2]] = kept
                self._states[key] = new


def _zeros(like: Tensor, *shape: int) -> Tensor:
    """Masked positions must be finite. NumPy's zeros take no time or memory until written."""
    if not like.is_cpu:
        return like.new_zeros(shape)
    return torch.from_numpy(np.zeros(shape, f"i{like.element_size()}")).view(like.dtype)


class _Padded(DecodeStream):
    """Rows left-padded into one cache."""

    def join(self, prompts: Sequence[Tokens]) -> None:
        self._cache = None
        ids, self._mask = self.runner.padded(prompts, "left")
        self._feed(ids)

    def advance(self, tokens: Tensor) -> None:
        self._mask = pad(self._mask, (0, 1), value=1)
        self._feed(tokens[:, None])

    def keep(self, rows: Sequence[int]) -> None:
        index = self.runner.tensor(rows)
        self.logits, self._mask = [self.logits[row] for row in rows], self._mask[index]
        assert self._cache is not None
        self._cache.reorder_cache(index)

    def _feed(self, ids: Tensor) -> None:
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        logits, self._cache = self.runner(
            input_ids=ids,
            attention_mask=self._mask,
            position_ids=positions,
            cache=self._cache,
            use_cache=True,
        )
        self.logits = list(logits[:, -1])


class _RowByRow(DecodeStream):
    """Each row has its own pass and cache, for a model whose output padding would change."""

    def join(self, prompts: Sequence[Tokens]) -> None:
        self._rows: list[tuple[Tokens, int, object]] = [((), len(p), None) for p in prompts]
        self._feed(prompts)

    def advance(self, tokens: Tensor) -> None:
        self._feed([(token,) for token in tokens.tolist()])

    def keep(self, rows: Sequence[int]) -> None:
        kept = [self._rows[row] for row in rows]
        if len(set(rows)) < len(rows):  # beams that fork must not write into one cache
            kept = [deepcopy(row) for row in kept]
        self.logits, self._rows = [self.logits[row] for row in rows], kept

    def _feed(self, additions: Sequence[Tokens]) -> None:
        self.logits = []
        for row, new in enumerate(additions):
            seen, prompt_length, states = self._rows[row]
            if self.runner.runs_alone(len(seen + new)) and not self.runner.runs_alone(len(seen)):
                states = None  # their keys have the frequencies of a short text
            logits, states = self.runner.row(seen + new, prompt_length, states)
            self._rows[row] = seen + new, prompt_length, states
            self.logits.append(logits)


class _EncoderDecoder(_Padded):
    """The prompt goes to the encoder, once however many rows share it."""

    def join(self, prompts: Sequence[Tokens]) -> None:
        runner, self._cache = self.runner, None
        distinct = {prompt: row for row, prompt in enumerate(dict.fromkeys(prompts))}
        ids, self._mask = runner.padded(list(distinct), "right")
        self._states = runner.encode(ids, self._mask)
        for token in runner.decoder_start_tokens:
            self.advance(runner.tensor([token] * len(distinct)))
        if len(distinct) < len(prompts):
            self.keep([distinct[prompt] for prompt in prompts])

    def advance(self, tokens: Tensor) -> None:
        logits, self._cache = self.runner(
            decoder_input_ids=tokens[:, None],
            encoder_outputs=BaseModelOutput(last_hidden_state=self._states),
            attention_mask=self._mask,
            cache=self._cache,
            use_cache=True,
        )
        self.logits = list(logits[:, -1])

    def keep(self, rows: Sequence[int]) -> None:
        super().keep(rows)
        self._states = self._states[self.runner.tensor(rows)]
