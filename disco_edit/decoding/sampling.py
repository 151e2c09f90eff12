"""Seeded sampling on top of any rule, through transformers' own processors."""

import hashlib
import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor
from transformers import (
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
    TypicalLogitsWarper,
)

from disco_edit.core.errors import InputError, suggest
from disco_edit.core.settings import given


@dataclass(frozen=True)
class Sampling:
    temperature: float = 1.0
    top_k: int = 0
    """0 keeps every token."""
    top_p: float = 1.0
    typical_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1e-3 <= self.temperature < math.inf:
            raise InputError(
                f"temperature must be 0.001 or more, not {self.temperature}. "
                "Leave it out for greedy decoding."
            )
        if self.top_k < 0:
            raise InputError(f"top_k must be 0 or more, not {self.top_k}.")
        for name in ("top_p", "typical_p"):
            if not 0 < getattr(self, name) <= 1:
                raise InputError(f"{name} must lie in (0, 1], not {getattr(self, name)}.")

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Sampling | None":
        """None, for greedy decoding, at temperature 0 or if only a seed is set.

        Without a seed, each call samples differently.
        """
        chosen, kinds = given(**options), {key.name: key.type for key in fields(cls)}
        for name, value in chosen.items():
            if name not in kinds:
                known = ["max_new_tokens", "stop", *kinds]
                raise InputError(f"There is no option {name!r}. {suggest(name, known)}")
            kind, noun = (Integral, "an integer") if kinds[name] is int else (Real, "a number")
            if isinstance(value, bool) or not isinstance(value, kind):
                raise InputError(f"{name} must be {noun}, not {value!r}.")
        if chosen.get("temperature") == 0 or chosen.keys() <= {"seed"}:
            return None
        return cls(**{"seed": secrets.randbits(63)} | chosen)

    def generator(self, key: object) -> torch.Generator:
        """A request's own random generator, so that its answer does not depend on its batch."""
        digest = hashlib.sha256(repr((self.seed, key)).encode()).digest()
        return torch.Generator().manual_seed(int.from_bytes(digest[:8], "big"))

    def draw(self, logits: Tensor, generators: Sequence[torch.Generator | None]) -> Tensor:
        logits = TemperatureLogitsWarper(float(self.temperature))(None, logits)
        if self.top_k:
            logits = TopKLogitsWarper(self.top_k)(None, logits)
        if self.top_p < 1:
            logits = TopPLogitsWarper(self.top_p)(None, logits)
        if self.typical_p < 1:
            logits = TypicalLogitsWarper(self.typical_p)(None, logits)
        # The largest p / Exp(1) is a sample of p, and the device can find it on its own.
        noise = [torch.empty(logits.shape[-1]).exponential_(generator=g) for g in generators]
        race = torch.stack(noise).clamp_(min=1e-30).to(logits.device, non_blocking=logits.is_cuda)
        return (logits.softmax(-1) / race).argmax(-1)
