"""The LoRA while it is trained. It is hooked into the model, which stays as it is."""

from collections import Counter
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

_DEPTH = 0.2, 0.85  # the default layers lie between these shares of the model's
_MOST_LAYERS = 8
_DAMPING = 0.2  # of the mean variance
_GAIN = 0.01  # with it, one learning rate suits both factors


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


class Curvature:
    """How much a change of each module's weight moves the anchors' distributions.

    As in K-FAC, the Fisher matrix is taken to be the product of two second moments: that of the
    module's input, and that of the gradient at its output. Of the latter, the diagonal is kept.
    """

    def __init__(self) -> None:
        self._keys: dict[str, Tensor] = {}
        self._gradients: dict[str, Tensor] = {}
        self._key_count, self._gradient_count = Counter[str](), Counter[str]()

    def add_keys(self, name: str, keys: Tensor, _: Tensor) -> None:
        keys = keys.flatten(0, -2)
        keys = keys.float() if keys.dtype == torch.float16 else keys
        norms = keys.float().norm(dim=1, keepdim=True)
        # An attention sink's key is many times as long as the others, and would outweigh them.
        keys = keys * (2 * norms.median() / norms).clamp(max=1).to(keys.dtype)
        moment = keys.T @ keys
        self._keys[name] = self._keys[name].add_(moment) if name in self._keys else moment.float()
        self._key_count[name] += len(keys)

    def add_gradients(self, name: str, gradients: Tensor, predictions: int) -> None:
        """They are of the summed log-likelihood of so many tokens that the model has sampled."""
        squares = gradients.flatten(0, -2).float().square().sum(0)
        self._gradients[name] = squares + self._gradients.get(name, 0)
        self._gradient_count[name] += predictions

    def whitening(self, name: str, whole: bool) -> tuple[Tensor, Tensor]:
        """P = L⁻¹, where L·Lᵀ is the keys' damped moment, and S. If not `whole`, they scale."""
        if name not in self._keys or name not in self._gradients:
            raise InputError(f"The model never calls {name}. Name other layers to adapt.")
        moment = self._keys.pop(name) / self._key_count[name]
        fisher = self._gradients.pop(name) / self._gradient_count[name]
        variance, eye = moment.diagonal().mean(), torch.eye(len(moment), device=moment.device)
        if whole:
            lower = torch.linalg.cholesky(moment + _DAMPING * variance * eye)
            basis = torch.linalg.solve_triangular(lower, eye, upper=False)
            fisher = fisher + _DAMPING * fisher.mean()
        else:
            basis, fisher = eye * variance.rsqrt(), fisher.mean().expand_as(fisher)
        return basis, fisher.rsqrt().nan_to_num(posinf=0)  # a module that has no effect stays


class Lora:
    """ΔW = S·B·A·P. With P and S, a step of one size does about the same damage anywhere.

    P is the metric of MEMIT's update, reached here by gradient descent. A starts at zero in the
    place of B, so that A holds nothing but what it has learned.
    """

    def __init__(
        self,
        modules: Mapping[str, nn.Module],
        whitening: Mapping[str, tuple[Tensor, Tensor]],
        rank: int,
        seed: int,
    ) -> None:
        self._modules, self._whitening = modules, whitening
        generator = torch.Generator().manual_seed(seed)
        self.parameters: dict[str, Tensor] = {}
        for name, module in modules.items():
            (inputs, outputs), device = _sizes(module), whitening[name][0].device
            up = torch.randn(outputs, rank, generator=generator) / outputs**0.5
            for key, start in (("A", torch.zeros(rank, inputs)), ("B", up)):
                self.parameters[f"{name}.{key}"] = start.to(device).requires_grad_()

    @contextmanager
    def applied(self) -> Iterator[None]:
        factors = {name: self._factors(name) for name in self._modules}

        def add(name: str, keys: Tensor, values: Tensor) -> Tensor:
            up, down = factors[name]
            return values + (keys.to(down.dtype) @ down.T @ up.T.to(down.dtype)).to(values.dtype)

        with hooked(self._modules, add):
            yield

    @torch.no_grad()
    def delta(self, model_name: str) -> Delta:
        changes = {}
        for name, module in self._modules.items():
            up, down = (factor.float() for factor in self._factors(name))
            changes[f"{name}.weight"] = (down.T, up.T) if isinstance(module, Conv1D) else (up, down)
        return Delta(changes, model_name)

    def _factors(self, name: str) -> tuple[Tensor, Tensor]:
        """S·B and A·P."""
        (basis, scales), own = self._whitening[name], self.parameters
        up = _GAIN * scales[:, None] * own[f"{name}.B"]
        return up, own[f"{name}.A"].to(basis.dtype) @ basis
