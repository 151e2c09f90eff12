"""Repeated forward passes with gradients, which cache whatever an edit cannot change."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DynamicCache

from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.decoding.text import Tokens
from disco_edit.methods.weights.modules import changing, hidden


@dataclass(frozen=True)
class ForwardInput:
    tokens: Tokens
    start: int
    """Nothing changes before this position."""
    reads: Sequence[int]
    """The positions whose logits are wanted."""


class Forward:
    """An uncached pass for any causal model, over whole rows that are padded on the right."""

    def __init__(self, rows: Sequence[ForwardInput]) -> None:
        self._rows = rows

    def select(self, chosen: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Choose the rows that `logits` runs. For each token of a pass: its row and position."""
        self._chosen = [self._rows[row] for row in chosen]
        width = max(len(row.tokens) for row in self._chosen)
        rows = torch.tensor(chosen).repeat_interleave(width)
        return rows, torch.arange(width).repeat(len(chosen))

    def logits(self, runner: ModelRunner) -> Tensor:
        """The logits at every chosen row's `reads`, in order."""
        ids, mask = runner.padded([row.tokens for row in self._chosen], "right")
        every = list(range(ids.shape[1]))
        logits, _ = runner(input_ids=ids, attention_mask=mask, keep=every, use_cache=False)
        return torch.cat([logits[n, list(row.reads)] for n, row in enumerate(self._chosen)])


class _CachedForward(Forward):
    """Rows are packed end to end. Frozen blocks and the tokens before each start run once."""

    def __init__(
        self, runner: ModelRunner, rows: Sequence[ForwardInput], frozen: Sequence[nn.Module]
    ) -> None:
        super().__init__(rows)
        self._frozen = frozen
        self._ids = torch.tensor([token for row in rows for token in row.tokens])
        places = [(n, i) for n, row in enumerate(rows) for i in range(len(row.tokens))]
        self._owners, self._positions = torch.tensor(places).T
        self._late = torch.tensor([i >= rows[n].start for n, i in places])
        self._read = torch.tensor([i in rows[n].reads for n, i in places])

        def record(_: nn.Module, inputs: Any, output: Any) -> None:
            self._below = output

        with ExitStack() as hooks:
            if frozen:
                hooks.enter_context(frozen[-1].register_forward_hook(record))
            every = torch.arange(len(places))
            _, cache = self._pass(runner, every, every, every[:1], DynamicCache())
        self._states = [(layer.keys, layer.values) for layer in cache.layers[len(frozen) :]]

    def select(self, chosen: Sequence[int]) -> tuple[Tensor, Tensor]:
        live = torch.isin(self._owners, torch.tensor(chosen))
        self._past = (live & ~self._late).nonzero()[:, 0]
        self._fresh = (live & self._late).nonzero()[:, 0]
        self._past_states = [[part[:, :, self._past] for part in layer] for layer in self._states]
        return self._owners[self._fresh], self._positions[self._fresh]

    def logits(self, runner: ModelRunner) -> Tensor:
        cache = DynamicCache()
        for number, states in enumerate(self._past_states, len(self._frozen)):
            cache.update(*states, number)
        keys, keep = torch.cat([self._past, self._fresh]), self._read[self._fresh].nonzero()[:, 0]
        with self._skipping():
            return self._pass(runner, self._fresh, keys, keep, cache)[0][0]

    def _pass(
        self, runner: ModelRunner, tokens: Tensor, keys: Tensor, keep: Tensor, cache: Any
    ) -> tuple[Tensor, Any]:
        owners, positions = self._owners, self._positions
        visible = (owners[keys] == owners[tokens, None]) & (
            positions[keys] <= positions[tokens, None]
        )
        return runner(
            input_ids=self._ids[None, tokens].to(runner.device),
            position_ids=positions[None, tokens].to(runner.device),
            attention_mask=runner.mask(visible[None], positions[tokens], positions[keys]),
            keep=keep.tolist(),
            cache=cache,
            use_cache=True,
        )

    @contextmanager
    def _skipping(self) -> Iterator[None]:
        """Each frozen block returns the last one's cached output. The caller holds the lock."""
        with ExitStack() as stack:
            if self._frozen:
                states: Any = hidden(self._below)[None, self._fresh]
                if isinstance(self._below, tuple):
                    states = (states, *self._below[1:])
                for block in self._frozen:
                    attributes = vars(block)  # accelerate's hooks put a `forward` here too
                    if "forward" in attributes:
                        stack.callback(attributes.update, forward=attributes["forward"])
                    else:
                        stack.callback(attributes.pop, "forward")
                    attributes["forward"] = lambda *_, **__: states
            yield


def cached_forward(
    runner: ModelRunner, rows: Sequence[ForwardInput], frozen: Sequence[nn.Module]
) -> Forward:
    if runner.supports_tree_attention and not runner.shares_kv:
        return _CachedForward(runner, rows, frozen)
    return Forward(rows)


@contextmanager
def reading_early(block: nn.Module, last: nn.Module, tokens: Tensor) -> Iterator[None]:
    """The head reads these tokens from `block`, as though the model ended there."""
    early = []

    def record(states: Tensor) -> Tensor:
        early.append(states)
        return states

    def restore(states: Tensor) -> Tensor:
        return torch.where(tokens[:, None].to(states.device), early.pop().to(states.device), states)

    with changing(block, record), changing(last, restore):
        yield
