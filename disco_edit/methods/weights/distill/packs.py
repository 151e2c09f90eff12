"""Many short rows in one forward pass, with logits only where there is a loss."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.decoding.text import Tokens


@dataclass
class Pack:
    """Rows as a prefix tree, so that a system prompt or a template is computed once."""

    nodes: dict[tuple[int, int], int] = field(default_factory=dict)
    """Each token's number, by the number of the token before it and by its own id."""
    rows: list[tuple[Tokens, list[int]]] = field(default_factory=list)
    """Each row's ids and numbers."""
    reads: list[tuple[int, int]] = field(default_factory=list)
    """The row and the position of each wanted distribution."""

    def add(self, tokens: Tokens, start: int) -> None:
        """The distributions after the tokens from `start` on are wanted."""
        path = [-1]
        for token in tokens:
            path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
        self.reads += [(len(self.rows), place) for place in range(start, len(tokens))]
        self.rows.append((tokens, path[1:]))

    def logits(self, runner: ModelRunner) -> Tensor:
        """(reads, vocabulary)."""
        if not runner.supports_tree_attention:
            ids, mask = runner.padded([tokens for tokens, _ in self.rows], "right")
            every = list(range(ids.shape[1]))
            logits, _ = runner(input_ids=ids, attention_mask=mask, keep=every, use_cache=False)
            return logits[runner.tensor(self.reads).unbind(1)]
        visible = torch.eye(len(self.nodes), dtype=torch.bool)
        for (parent, _), number in self.nodes.items():
            if parent >= 0:
                visible[number] |= visible[parent]
        positions = visible.sum(1) - 1
        logits, _ = runner(
            input_ids=runner.tensor([[token for _, token in self.nodes]]),
            position_ids=positions[None].to(runner.device),
            attention_mask=runner.mask(visible[None], positions, positions),
            keep=[self.rows[row][1][place] for row, place in self.reads],
            use_cache=False,
        )
        return logits[0]


def packed(rows: Iterable[tuple[Tokens, int]], size: int) -> Iterator[Pack]:
    """The rows in order. A pack ends with the row that brings it to `size` tokens."""
    pack = Pack()
    for tokens, start in rows:
        pack.add(tokens, start)
        if max(len(pack.nodes), len(pack.reads)) >= size:
            yield pack
            pack = Pack()
    if pack.rows:
        yield pack
