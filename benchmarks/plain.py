"""The baselines: transformers' own model, one question at a time, and the bare matrix product."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, TypeVar

import torch
from torch import Tensor

from disco_edit import kernels
from disco_edit.decoding import Pair
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.loading import load_model
from disco_edit.decoding.text import Tokens

T = TypeVar("T")


def timed(job: Callable[[], T]) -> tuple[T, float]:
    started = perf_counter()
    result = job()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, perf_counter() - started


class Plain:
    def __init__(self, name: str) -> None:
        self.model, tokenizer = load_model(name, tuned=False)
        self.codec = Engine(self.model, tokenizer).codec

    def prompts(self, pair: Pair) -> tuple[Tokens, Tokens]:
        informed = self.codec.prompt(pair.informed, "".join(pair.demonstrations))
        return informed, self.codec.prompt(pair.plain)

    @torch.no_grad()
    def score(self, pairs: Sequence[Pair], answers: Sequence[str]) -> list[list[int]]:
        """DISCO under teacher forcing, with two passes a probe."""
        found, outdated = [], {}
        for pair, answer in zip(pairs, answers, strict=True):
            gold = self.codec.answer(answer)
            p_edited, p_original = (
                self.model(self._ids(prompt + gold[:-1])).logits[0, -len(gold) :].softmax(-1)
                for prompt in self.prompts(pair)
            )
            outdated[pair.plain] = p_original.argmax(-1).tolist()
            clamped = [*outdated[pair.outdated_from or pair.plain], *self.codec.answer(pair.target)]
            delta = p_edited - p_original
            delta[:, clamped] = delta[:, clamped].clamp(max=0)
            found.append((p_edited + delta).argmax(-1).tolist())
        return found

    def generate(self, prompt: Tokens, limit: int, **options: Any) -> str:
        """Greedily, up to the first newline."""

        def at_newline(ids: Tensor, scores: Any) -> Tensor:
            return torch.tensor(["\n" in self.codec.spell(int(ids[0, -1]))], device=ids.device)

        output = self.model.generate(
            ids := self._ids(prompt),
            attention_mask=torch.ones_like(ids),
            max_new_tokens=limit,
            stopping_criteria=[at_newline],
            do_sample=False,
            pad_token_id=self.codec.tokenizer.eos_token_id,
            **options,
        )
        return self.codec.decode(output[0, len(prompt) :].tolist()).split("\n")[0].strip()

    def needed_flops(self, pairs: Sequence[Pair], answers: Sequence[str]) -> int:
        """Of the layers' matrices for each distinct prefix, and of the head where it is read."""
        prefixes, reads = set(), set()
        for pair, answer in zip(pairs, answers, strict=True):
            for prompt in self.prompts(pair):
                row = prompt + self.codec.answer(answer)[:-1]
                prefixes |= {hash(row[:end]) for end in range(1, len(row) + 1)}
                reads |= {hash(row[:end]) for end in range(len(prompt), len(row) + 1)}
        head = self.model.get_output_embeddings()
        parts = (m for m in self.model.modules() if not isinstance(m, torch.nn.Embedding))
        weights = (w for m in parts if m is not head for w in m.parameters(recurse=False))
        layers = sum(weight.numel() for weight in weights if weight.ndim == 2)
        return 2 * (len(prefixes) * layers + len(reads) * head.weight.numel())

    def _ids(self, tokens: Tokens) -> Tensor:
        return torch.tensor([tokens], device=self.model.device)


def product_rates(width: int, dtype: torch.dtype, device: torch.device) -> dict[str, float]:
    """FLOP/s of each kernel on a large product of an MLP's shape; the best of several."""
    states, weight = (torch.randn(rows, width).to(device, dtype) for rows in (2048, 4 * width))
    ways = {"torch": torch.nn.functional.linear}
    if kernels.suits_onednn(weight):
        ways["oneDNN"] = kernels.product
    flops = 2 * len(states) * weight.numel()
    return {
        name: flops / min(timed(lambda way=way: way(states, weight))[1] for _ in range(20))
        for name, way in ways.items()
    }
