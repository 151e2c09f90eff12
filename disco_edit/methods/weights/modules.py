"""The modules that an edit reads and changes, and what goes into and out of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count, takewhile
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from disco_edit.core.errors import InputError, suggest
from disco_edit.decoding.delta import Delta, editable
from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.decoding.text import Tokens
from disco_edit.devices import Capacity
from disco_edit.methods.weights.hparams import WeightHyperParams
from disco_edit.methods.weights.rewrites import SubjectPosition

PASS_TOKENS = 2048  # the most padded tokens that `observe` takes at once


class EditedModules:
    def __init__(self, runner: ModelRunner, hparams: WeightHyperParams) -> None:
        if runner.encoder_decoder:
            raise InputError(f"{hparams.alg_name} edits causal models, not encoder-decoders.")
        self._model, self._hparams = runner.core, hparams
        self._modules: dict[str, nn.Module] = dict(self._model.named_modules())
        self._find("layer_module_tmp", 0)
        names = (self._name("layer_module_tmp", layer) for layer in count())
        self.blocks = [self._modules[name] for name in takewhile(self._modules.__contains__, names)]
        for layer in hparams.layers:
            self.block(layer, "layers")
            for key in ("rewrite_module_tmp", "mlp_module_tmp", "ln_f_module", "lm_head_module"):
                if getattr(hparams, key):
                    self._find(key, layer)
            if not (name := self.name(layer)).startswith(self._name("layer_module_tmp", layer)):
                raise InputError(f"key 'rewrite_module_tmp': {name!r} is not inside a layer.")
            self.parameters(layer)

    def block(self, layer: int, key: str) -> nn.Module:
        if layer >= len(self.blocks):
            raise InputError(
                f"key {key!r}: the model has no layer {layer}, only 0 to {len(self.blocks) - 1}. "
                "Use a YAML file that was written for this model."
            )
        return self.blocks[layer]

    def name(self, layer: int) -> str:
        return self._name("rewrite_module_tmp", layer)

    def parameters(self, layer: int) -> dict[str, Tensor]:
        """All that `rewrite_module_tmp` covers: a module's parameters, or its weight alone."""
        name = self.name(layer)
        names = [inner for inner, _ in self._modules[name].named_parameters(name)]
        if not names or self._hparams.rewrite_module_tmp.endswith(".weight"):
            names = [f"{name}.weight"]
        return {inner: editable(self._model, inner) for inner in names}

    def projection(self, layer: int) -> nn.Module:
        """W, whose input is the key."""
        module = self._modules[name := self.name(layer)]
        editable(self._model, f"{name}.weight")
        if not isinstance(module, nn.Linear | Conv1D):
            raise InputError(f"key 'rewrite_module_tmp': {name!r} is not a linear layer.")
        return module

    def low_rank(self, layer: int, values: Tensor, keys: Tensor) -> Delta:
        """ΔW = values · keysᵀ, from (out, rank) and (in, rank). Conv1D stores W transposed."""
        transposed = isinstance(self.projection(layer), Conv1D)
        left, right = (keys, values) if transposed else (values, keys)
        factors = left.float(), right.T.float()
        return Delta({f"{self.name(layer)}.weight": factors}, self._hparams.model_name)

    def _name(self, key: str, layer: int) -> str:
        return str(getattr(self._hparams, key)).replace("{}", str(layer)).removesuffix(".weight")

    def _find(self, key: str, layer: int) -> None:
        if (name := self._name(key, layer)) not in self._modules:
            near = [known for known in self._modules if f".{layer}." in f"{known}."]
            hint = suggest(name, near or self._modules)
            raise InputError(f"key {key!r}: the model has no module {name!r}. {hint}")


def hidden(output: Any) -> Tensor:
    """A module's states, one row per token. Some blocks return them first in a tuple."""
    states: Tensor = output[0] if isinstance(output, tuple) else output
    return states.reshape(-1, states.shape[-1])


@contextmanager
def changing(module: nn.Module, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Inside the block, the module's `hidden` states pass through `change`."""

    def hook(_: nn.Module, inputs: Any, output: Any) -> Any:
        if isinstance(output, tuple):
            return (hook(module, inputs, output[0]), *output[1:])
        return change(hidden(output)).view(output.shape)

    with module.register_forward_hook(hook):
        yield


def passes(rows: Sequence[Tokens]) -> list[list[int]]:
    """The rows' indices in order, cut into the batches that `observe` takes at once."""
    return list(Capacity(len(rows), PASS_TOKENS).batches(range(len(rows)), list(map(len, rows))))


class _StopForward(Exception):
    """Every module has run, so the rest of the model need not."""


def observe(
    runner: ModelRunner, modules: Sequence[nn.Module], rows: Sequence[Tokens]
) -> list[tuple[Tensor, Tensor]]:
    """Each module's float32 input and output, as (tokens of all rows in order, size)."""
    ids, mask = runner.padded(rows, "right")
    real = mask.flatten().bool()
    seen: dict[int, tuple[Tensor, Tensor]] = {}

    def record(number: int, _: nn.Module, inputs: Any, output: Any) -> None:
        given, made = (hidden(side) for side in (inputs or output, output))
        seen[number] = given[real.to(given.device)].float(), made[real.to(made.device)].float()
        if len(seen) == len(modules):
            raise _StopForward

    with runner.lock, ExitStack() as hooks, suppress(_StopForward):
        for number, module in enumerate(modules):
            hooks.enter_context(module.register_forward_hook(partial(record, number)))
        runner(input_ids=ids, attention_mask=mask, use_cache=False)
    return [seen[number] for number in range(len(modules))]


def at_subjects(
    runner: ModelRunner, module: nn.Module, positions: Sequence[SubjectPosition]
) -> list[Tensor]:
    """The module's input and output at each subject's token, as (positions, size) on the CPU."""
    rows = [position.tokens[: position.index + 1] for position in positions]
    found = []
    for batch in passes(rows):
        lasts = torch.tensor([len(rows[i]) for i in batch]).cumsum(0) - 1
        [sides] = observe(runner, [module], [rows[i] for i in batch])
        found.append([side[lasts].cpu() for side in sides])
    return [torch.cat(side) for side in zip(*found, strict=True)]
