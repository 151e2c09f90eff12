"""Matrix products with weights that are laid out once for the CPU, and can no longer be edited."""

import math
from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor, nn

from disco_edit import kernels

Product = Callable[[Tensor], Tensor]
"""states · weightᵀ + bias."""
Packer = Callable[[Tensor, Tensor | None], Product]

_LAYOUT_ROWS = 16  # oneDNN chooses a layout for this many rows; it serves for any number
_ROTATED = 64  # the inputs among which one outlier is shared
_FEW_BLOCKS = 128  # so few are rotated sooner in float32 than a product in bfloat16 starts
_EXACT_LOGITS = 32
_TINY = 1e-12  # the least scale, so that zeros are not divided by zero


def packed(weight: Tensor, bias: Tensor | None, gelu: bool = False) -> Product:
    """The same values in oneDNN's layout, into which it would otherwise copy them at each call."""
    blocks = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _LAYOUT_ROWS)
    return partial(kernels.product, weight=blocks, bias=bias, gelu=gelu)


class Int8:
    """Weights and states in 8 bits, with one scale for each output and for each token.

    A few of a state's values are far larger than the rest, which they would round to zero. As in
    QuaRot (Ashkboos et al. 2024), a Hadamard matrix H spreads them first: x·Wᵀ = (x·H)·(W·H)ᵀ.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._size = size = math.gcd(weight.shape[1], _ROTATED)
        self._levels, self._bias = _levels(), bias
        rotated = (weight.float().reshape(-1, size) @ _hadamard(size)).view_as(weight)
        scales = rotated.abs().amax(1).clamp(min=_TINY) / 127
        steps = rotated.div_(scales[:, None]).round_().to(torch.int8)
        self._product = _integer_product(steps, scales / size / self._levels, self._levels)
        self._middle = scales.new_tensor(self._levels + 0.5)  # a cast to bytes rounds down

    def __call__(self, states: Tensor) -> Tensor:
        blocks = states.reshape(-1, self._size)
        blocks = blocks.float() if blocks.shape[0] <= _FEW_BLOCKS else blocks
        rotated = blocks.mm(_hadamard(self._size, blocks.dtype)).float().view_as(states)
        largest = rotated.abs().amax(-1, keepdim=True).clamp_(min=_TINY)
        steps = self._middle.addcdiv(rotated, largest, value=self._levels).byte()
        found = self._product(steps).mul_(largest).type_as(states)
        return found if self._bias is None else found.add_(self._bias)


def _integer_product(steps: Tensor, scales: Tensor, zero: int) -> Product:
    """(states − zero) · (steps · scales)ᵀ in float32. oneDNN is fast for unsigned states alone."""
    blocks = torch.ops.onednn.qlinear_prepack(steps, [_LAYOUT_ROWS, steps.shape[1]])
    weight = blocks, scales, torch.zeros_like(scales, dtype=torch.long)
    bias, output = -zero * steps.sum(1) * scales, (1.0, 0, torch.float32)
    operator = torch.ops.onednn.qlinear_pointwise.default
    return lambda states: operator(states, 1.0, 0, *weight, bias, *output, "none", [], "")


@cache
def _levels() -> int:
    """A state's steps on each side of zero. Without VNNI, two products must fit into 16 bits."""
    largest = torch.full((_ROTATED, _ROTATED), 127, dtype=torch.int8, device="cpu")
    found = _integer_product(largest, largest[0].float() / 127, 0)(2 * largest.byte())
    return 127 if (found == _ROTATED * 127 * 254).all() else 63


@cache
def _hadamard(size: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Sylvester's matrix of ±1, with H·Hᵀ = size·I."""
    signs = torch.tensor([[1, 1], [1, -1]], dtype=dtype, device="cpu")
    return torch.kron(signs, _hadamard(size // 2, dtype)) if size > 1 else signs[:1, :1]


class Linear(nn.Module):
    def __init__(self, product: Product) -> None:
        super().__init__()
        self._product = product

    def forward(self, states: Tensor) -> Tensor:
        return self._product(states)


class Head(Linear):
    """Logits in float32. The leading ones are computed again from the weights as they were."""

    def __init__(self, product: Product, weight: nn.Parameter) -> None:
        super().__init__(product)
        self.weight = weight

    def forward(self, states: Tensor) -> Tensor:
        logits = self._product(states).float()
        leaders = logits.topk(min(_EXACT_LOGITS, logits.shape[-1]), sorted=False).indices
        exact = (self.weight[leaders].float() * states.float()[..., None, :]).sum(-1)
        return logits.scatter_(-1, leaders, exact)


@cache
def available() -> bool:
    """The operators are private, so another release of torch may drop or change them."""
    ones = torch.ones(16, 16, dtype=torch.float32, device="cpu")
    try:
        return kernels.suits_onednn(ones) and all(
            torch.allclose(pack(ones, None)(ones[:1]), 16 * ones[:1], rtol=0.02)
            for pack in (packed, Int8)
        )
    except (AttributeError, RuntimeError, TypeError):
        return False
