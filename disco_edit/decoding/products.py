"""Matrix products with weights that are laid out once for the CPU, and can no longer be edited."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor, nn

from disco_edit import kernels

Product = Callable[[Tensor], Tensor]
"""states · weightᵀ + bias."""
Packer = Callable[[Tensor, Tensor | None], Product]

_LAYOUT_ROWS = 16  # oneDNN chooses a layout for this many rows; it serves for any number
_INT8_ROWS = 12  # for more rows, it is faster to convert the weights and use a float product
_EXACT_LOGITS = 32


def packed(weight: Tensor, bias: Tensor | None) -> Product:
    """The same values in oneDNN's layout, into which it would otherwise copy them at each call."""
    blocks = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _LAYOUT_ROWS)
    return partial(kernels.product, weight=blocks, bias=bias)


class Int8:
    """Weights in 8 bits, with one scale for each output. The states are not quantised."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._scales = (weight.abs().amax(1).float().clamp(min=1e-12) / 127).bfloat16()
        steps = weight.float() / self._scales[:, None]
        self._weight = steps.round_().clamp_(-127, 127).to(torch.int8).contiguous()
        self._bias = bias

    def __call__(self, states: Tensor) -> Tensor:
        rows = states.flatten(0, -2)
        # torch's kernel reads a row in blocks of 16, and is vectorised for bfloat16 alone.
        if len(rows) <= _INT8_ROWS and rows.shape[1] % 16 == 0:
            found = torch._weight_int8pack_mm(rows.bfloat16(), self._weight, self._scales)
        else:
            found = kernels.product(rows, self._weight.to(rows.dtype)).mul_(self._scales)
        found = found.to(states.dtype).view(*states.shape[:-1], -1)
        return found if self._bias is None else found.add_(self._bias)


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
