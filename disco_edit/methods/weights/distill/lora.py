"""The LoRA while it is trained. It is hooked into the model, which stays as it is."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from disco_edit.core.errors import InputError, suggest
from disco_edit.decoding.delta import Delta, editable
from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.methods.weights.hparams import DistillHyperParams

_DEPTH = 0.1, 0.85  # the default layers lie between these shares of the model's
_MOST_LAYERS = 9
_DAMPING = 0.2  # of the keys' mean variance
_GAIN = 0.1  # with it, one learning rate suits both factors


def adapted_modules(runner: ModelRunner, hparams: DistillHyperParams) -> dict[str, nn.Module]:
    """By name. Unless the settings name others, they are the linear layers of several MLPs.

    The more layers share the facts, the less each one changes, and the smaller the damage is.
    """
    if runner.encoder_decoder:
        raise InputError(f"{hparams.alg_name} edits causal models, not encoder-decoders.")
    count = runner.core.config.get_text_config(decoder=True).num_hidden_layers
    first, end = (int(share * count) for share in _DEPTH)
    spread = torch.linspace(first, max(first, end - 1), _MOST_LAYERS).round().int().tolist()
    linear = {n: m for n, m in runner.core.named_modules() if isinstance(m, nn.Linear | Conv1D)}
    template = (hparams.rewrite_module_tmp or _mlp(runner, linear, count)).removesuffix(".weight")
    found = {}
    for place in (template.replace("{}", str(layer)) for layer in hparams.layers or spread):
        if not (names := [name for name in linear if place in (name, name.rpartition(".")[0])]):
            raise InputError(
                f"keys 'rewrite_module_tmp' and 'layers': the model has no linear layer at "
                f"{place!r}. {suggest(place, linear)}"
            )
        for name in names:
            editable(runner.core, f"{name}.weight")
            found[name] = linear[name]
    return found


def _mlp(runner: ModelRunner, linear: Mapping[str, nn.Module], count: int) -> str:
    """The template of the module that holds the last block's most narrowing linear layer."""
    decoder, last = runner.core.get_decoder(), f".{count - 1}."
    inside = set(decoder.modules())
    narrowing = {
        name: _sizes(module)[0] / _sizes(module)[1]
        for name, module in linear.items()
        if last in name and module in inside and _sizes(module)[1] >= decoder.config.hidden_size
    }
    if not narrowing:
        raise InputError("Name the layers to adapt, with the key 'rewrite_module_tmp'.")
    return max(narrowing, key=narrowing.__getitem__).replace(last, ".{}.", 1).rpartition(".")[0]


def _sizes(module: Any) -> tuple[int, int]:
    """Of the input and the output."""
    return (module.nx, module.nf) if isinstance(module, Conv1D) else module.weight.shape[::-1]


@contextmanager
def hooked(modules: Mapping[str, nn.Module], hook: Callable[..., Any]) -> Iterator[None]:
    """`hook` is given a module's name, input and output. The caller holds the model's lock."""

    def call(name: str, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Any:
        return hook(name, inputs[0], output)

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.enter_context(module.register_forward_hook(partial(call, name)))
        yield


class KeyStatistics:
    """The second moment of each module's input, and the usual norm of its output."""

    def __init__(self) -> None:
        self._moments: dict[str, Tensor] = {}
        self._norms: dict[str, list[Tensor]] = {}
        self._tokens: dict[str, int] = {}

    def add(self, name: str, keys: Tensor, values: Tensor) -> None:
        keys = keys.flatten(0, -2)
        keys = keys.float() if keys.dtype == torch.float16 else keys
        norms = keys.float().norm(dim=1, keepdim=True)
        # An attention sink's key is many times as long as the others, and would outweigh them.
        keys = keys * (2 * norms.median() / norms).clamp(max=1).to(keys.dtype)
        moment = keys.T @ keys
        self._moments[name] = (
            self._moments[name].add_(moment) if name in self._moments else moment.float()
        )
        self._norms.setdefault(name, []).append(values.float().norm(dim=-1).median())
        self._tokens[name] = self._tokens.get(name, 0) + len(keys)

    def basis(self, name: str, whiten: bool) -> Tensor:
        """L⁻¹, where L·Lᵀ is the damped moment, times the norm of the output."""
        moment = self._moments.pop(name) / self._tokens[name]
        variance, eye = moment.diagonal().mean(), torch.eye(len(moment), device=moment.device)
        if whiten:
            lower = torch.linalg.cholesky(moment + _DAMPING * variance * eye)
            inverse: Tensor = torch.linalg.solve_triangular(lower, eye, upper=False)
        else:
            inverse = eye / variance.sqrt()
        return inverse * torch.stack(self._norms[name]).median() * _GAIN


class Lora:
    """ΔW = B·A·P. P whitens the anchors' keys, so a step moves what the anchors use least.

    That is the metric of MEMIT's update, reached here by gradient descent. A starts at zero in
    the place of B, so that A holds nothing but what it has learned.
    """

    def __init__(
        self, modules: Mapping[str, nn.Module], bases: Mapping[str, Tensor], rank: int, seed: int
    ) -> None:
        self._modules, self._bases = modules, bases
        generator = torch.Generator().manual_seed(seed)
        self.parameters: dict[str, Tensor] = {}
        for name, module in modules.items():
            inputs, outputs = _sizes(module)
            up = torch.randn(outputs, rank, generator=generator) / outputs**0.5
            for key, start in (("A", torch.zeros(rank, inputs)), ("B", up)):
                self.parameters[f"{name}.{key}"] = start.to(bases[name].device).requires_grad_()

    @contextmanager
    def applied(self) -> Iterator[None]:
        downs = {name: self._down(name) for name in self._modules}

        def add(name: str, keys: Tensor, values: Tensor) -> Tensor:
            down, up = downs[name], self.parameters[f"{name}.B"]
            return values + (keys.to(down.dtype) @ down.T @ up.T.to(down.dtype)).to(values.dtype)

        with hooked(self._modules, add):
            yield

    @torch.no_grad()
    def delta(self, model_name: str) -> Delta:
        changes = {}
        for name, module in self._modules.items():
            up, down = self.parameters[f"{name}.B"].detach(), self._down(name).float()
            changes[f"{name}.weight"] = (down.T, up.T) if isinstance(module, Conv1D) else (up, down)
        return Delta(changes, model_name)

    def _down(self, name: str) -> Tensor:
        basis = self._bases[name]
        return self.parameters[f"{name}.A"].to(basis.dtype) @ basis
