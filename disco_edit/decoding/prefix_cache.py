"""A KV cache of prefix trees, so that prefill has no padding and computes no token twice."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from disco_edit.decoding.model_runner import ModelRunner, WeightChange
from disco_edit.decoding.text import Tokens

# The new tokens in one prefill pass. Attention costs the square of this number.
_PREFILL_TOKENS_ON_CPU, _PREFILL_TOKENS_ON_ACCELERATOR = 256, 2048
_CACHED_PASSES = 16  # the cache holds the nodes of this many passes
_ROOT = -1


class CallbackCache(DynamicCache):  # type: ignore[misc]
    """Passes a layer's new keys or values to a function, which returns all that it attends to."""

    def __init__(self, update_states: Callable[[int, int, Tensor], Tensor]) -> None:
        super().__init__()
        self._update_states = update_states

    def update(
        self, keys: Tensor, values: Tensor, layer_idx: int, *_: object, **__: object
    ) -> tuple[Tensor, Tensor]:
        return self._update_states(layer_idx, 0, keys), self._update_states(layer_idx, 1, values)


@dataclass(frozen=True)
class Prefilled:
    sequence: Tokens
    path: list[int]
    """The sequence's nodes, which are valid until the cache's next forward pass."""
    logits: Tensor


class PrefixCache:
    """Prefix trees with the keys and values of their nodes, valid while no weight changes."""

    def __init__(self, runner: ModelRunner, budget: int = sys.maxsize) -> None:
        self.runner, self.budget = runner, budget
        """The most nodes that are cached, and the most that one pass adds."""
        self.states: dict[tuple[int, int], Tensor] = {}
        """By layer, and 0 for keys or 1 for values: (heads, nodes, size)."""
        self._tokens: list[int] = []
        self._positions: list[int] = []
        self._children: dict[tuple[int, int], int] = {}
        self._computed = 0
        self._recent: dict[Tokens, None] = {}
        self.pinned: tuple[Tokens, ...] = ()
        """The prompts that are being prefilled in chunks. Their nodes are not evicted."""

    def under(self, delta: Callable[[], WeightChange] | None) -> "PrefixCache":
        """The cache for a stream under this weight delta, which shares nothing with this one."""
        return PrefixCache(self.runner.with_delta(delta()), self.budget) if delta else self

    def shrink(self, budget: int) -> None:
        if budget < self.budget:
            self.budget, self.states = budget, {}
            self._evict_except()

    @property
    def _pass_size(self) -> int:
        on_cpu = self.runner.device.type == "cpu"
        return min(
            self.budget, _PREFILL_TOKENS_ON_CPU if on_cpu else _PREFILL_TOKENS_ON_ACCELERATOR
        )

    @property
    def _capacity(self) -> int:
        return min(self.budget, _CACHED_PASSES * self._pass_size)

    def prefill(self, tails: Mapping[Tokens, int]) -> Iterator[Prefilled]:
        """Each sequence, with the logits at as many of its last positions as `tails` says."""
        if self._computed < len(self._tokens):  # an error cut the last pass short
            self._evict_except()
        pending: dict[Tokens, list[int]] = {}
        for sequence in sorted(tails):
            shared = self._shared_nodes(sequence, tails[sequence])
            size = len(self._tokens) + len(sequence) - len(shared)
            if pending and size - self._computed > self._pass_size:
                yield from self._compute(pending, tails)
                pending, shared = {}, self._shared_nodes(sequence, tails[sequence])
            if not pending and size > self._capacity + sum(map(len, (sequence, *self.pinned))):
                self._evict_except(*self._most_recent(), *self.pinned, sequence[: len(shared)])
                shared = self._shared_nodes(sequence, tails[sequence])
            pending[sequence] = self._insert(sequence, shared)
            self._recent[sequence] = self._recent.pop(sequence, None)  # it moves to the end
        if pending:
            yield from self._compute(pending, tails)

    def cached_length(self, prompt: Tokens) -> int:
        return len(self._shared_nodes(prompt, 1))

    def _most_recent(self) -> list[Tokens]:
        """The sequences that were read last and fill half of the cache, oldest first."""
        kept, nodes = list[Tokens](), set[int]()
        for sequence in reversed(self._recent):
            nodes.update(self._shared_nodes(sequence, 0))
            if 2 * len(nodes) > self._capacity:
                break
            kept.append(sequence)
        return kept[::-1]

    def _shared_nodes(self, sequence: Tokens, tail: int) -> list[int]:
        """The sequence's cached prefix. Logits are not cached, so its tail is computed again."""
        path, node = [], _ROOT
        for position, token in enumerate(sequence):
            node = self._children.get((node, token), _ROOT)
            if node == _ROOT or (node < self._computed and position >= len(sequence) - tail):
                break
            path.append(node)
        return path

    def _insert(self, sequence: Tokens, shared: list[int]) -> list[int]:
        path = list(shared)
        for position in range(len(shared), len(sequence)):
            self._children[path[-1] if path else _ROOT, sequence[position]] = len(self._tokens)
            path.append(len(self._tokens))
            self._tokens.append(sequence[position])
            self._positions.append(position)
        return path

    def _evict_except(self, *sequences: Tokens) -> None:
        """Evict every node but those of these sequences, which get new numbers."""
        paths = [self._shared_nodes(sequence, 0) for sequence in sequences]
        self._tokens, self._positions, self._children, self._computed = [], [], {}, 0
        self._recent = dict.fromkeys(sequences)
        old_nodes: dict[int, int] = {}
        for sequence, old in zip(sequences, paths, strict=True):
            kept = sequence[: len(old)]
            old_nodes |= zip(self._insert(kept, self._shared_nodes(kept, 0)), old, strict=True)
        index = self.runner.tensor(list(old_nodes.values()))
        for states in self.states.values():
            states[:, : len(index)] = states[:, index.to(states.device)]
        self._computed = len(index)

    def _compute(
        self, pending: Mapping[Tokens, list[int]], tails: Mapping[Tokens, int]
    ) -> list[Prefilled]:
        runner, start, end = self.runner, self._computed, len(self._tokens)
        paths = [np.array(path) for path in pending.values()]
        nodes = np.unique(np.concatenate(paths))
        visible = np.zeros((end - start, len(nodes)), bool)
        for path in paths:
            new = path[path >= start]
            visible[np.ix_(new - start, nodes.searchsorted(path))] = path <= new[:, None]
        index, first = runner.tensor(nodes.tolist()), int(nodes[0])

        def update_states(layer: int, part: int, new: Tensor) -> Tensor:
            states = self.states.get((layer, part), new[0, :, :0])
            if states.shape[1] < end:
                size = max(end, min(4 * end, self._capacity)) + self._pass_size
                grown = new.new_empty(new.shape[1], size, new.shape[3])
                grown[:, :start] = states[:, :start]
                states = self.states[layer, part] = grown
            states[:, start:end] = new[0]
            if len(nodes) == end - first:  # they lie together, and need not be copied
                return states[None, :, first:end]
            return states.index_select(1, index.to(new.device))[None]

        wanted = [path[-tails[sequence] :] for sequence, path in pending.items()]
        positions = torch.tensor(self._positions)
        mask = runner.mask(torch.from_numpy(visible)[None], positions[start:], positions[nodes])
        logits, _ = runner(
            input_ids=runner.tensor([self._tokens[start:]]),
            position_ids=runner.tensor([self._positions[start:]]),
            attention_mask=mask,
            keep=[node - start for path in wanted for node in path],
            cache=CallbackCache(update_states),
            use_cache=True,
        )
        self._computed = end
        found = logits[0].split([len(path) for path in wanted])
        return [Prefilled(*one, own) for one, own in zip(pending.items(), found, strict=True)]
