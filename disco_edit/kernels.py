"""Faster kernels for a model that we loaded ourselves. Each weight keeps its name and value.

`torch.compile` is not used, since gpt2 ran slower with its MLPs compiled.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D


def tune(model: Any) -> None:
    """Fuse GPT-2's GELU, and on an x86 CPU give the linear layers to oneDNN.

    torch gives float32 products to MKL, which runs at under half of oneDNN's rate on AMD's cores.
    """
    for module in model.modules():
        if type(module) is NewGELUActivation:
            module.__class__ = _FusedGELU
        elif type(module) is nn.Linear and suits_onednn(module.weight):
            module.__class__ = _Linear
        elif type(module) is Conv1D and suits_onednn(module.weight):
            module.__class__ = _Conv1D
            module.weight.data = module.weight.data.T.contiguous().T  # laid out as a Linear's


def widen_head(model: Any) -> None:
    """Compute logits in float32. GPT-2's lie near -100, where bfloat16 has steps of 0.5."""
    head = model.get_output_embeddings()
    if not isinstance(head, nn.Linear) or head.weight.is_meta or head.weight.element_size() != 2:
        return
    for name, weight in list(head.named_parameters()):
        setattr(head, name, nn.Parameter(weight.detach().float()))
    head.register_forward_pre_hook(_widened)


def computes_in_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    supported = getattr(torch.cpu, "_is_avx512_bf16_supported", None)  # it is private
    return device.type == "cpu" and bool(supported and supported())


def suits_onednn(weight: Tensor) -> bool:
    native = [torch.float32, *[torch.bfloat16] * computes_in_bfloat16(weight.device)]
    return (
        weight.is_cpu
        and weight.dtype in native
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and _has_product()
    )


@cache
def _has_product() -> bool:
    """The operator is private, so another release of torch may drop it or change its arguments."""
    ones = torch.ones(2, 2, dtype=torch.float32, device="cpu")
    try:
        return torch.equal(product(ones, ones), 2 * ones)
    except (AttributeError, RuntimeError, TypeError):
        return False


def product(
    states: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False
) -> Tensor:
    """states · weightᵀ + bias, or GPT-2's GELU of it, by the operator that torch.compile emits."""
    then, form = ("gelu", "tanh") if gelu else ("none", "")
    found: Tensor = torch.ops.mkldnn._linear_pointwise(states, weight, bias, then, [], form)
    return found


class _Product(torch.autograd.Function):
    """`product` has no gradient of its own."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(states if weight.requires_grad else None, weight)
        return product(states, weight, bias).detach()  # a view could not be changed in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        states, weight = ctx.saved_tensors
        of_states, of_weight, of_bias = ctx.needs_input_grad
        rows = gradient.flatten(0, -2)
        return (
            product(gradient, weight.T) if of_states else None,
            rows.T @ states.flatten(0, -2) if of_weight else None,
            rows.sum(0) if of_bias else None,
        )


def _linear(states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    plain = states.ndim < 2 or not states.numel() or torch.is_autocast_enabled("cpu")
    plain = plain or torch.compiler.is_compiling()  # it lowers `product` only for frozen weights
    if plain or not weight.is_cpu or states.dtype not in (torch.float32, torch.bfloat16):
        return nn.functional.linear(states, weight, bias)
    found: Tensor = (_Product.apply if torch.is_grad_enabled() else product)(states, weight, bias)
    return found


def _widened(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].float()


class _Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return _linear(input, self.weight, self.bias)


class _Conv1D(Conv1D):  # type: ignore[misc]
    def forward(self, x: Tensor) -> Tensor:
        return _linear(x, self.weight.T, self.bias)


class _FusedGELU(NewGELUActivation):  # type: ignore[misc]
    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.gelu(input, approximate="tanh")
