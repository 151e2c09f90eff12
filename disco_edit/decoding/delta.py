"""A weight edit as a change that is switched on and off. The model's own tensors stay unwritten."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from disco_edit.core.errors import InputError, one_line
from disco_edit.core.files import replacing

_FORMAT, _FORMAT_VERSION = "disco-edit-delta", 1
_PLAIN = torch.float16, torch.bfloat16, torch.float32, torch.float64


@dataclass(frozen=True, eq=False)
class Delta:
    changes: Mapping[str, Sequence[Tensor]]
    """By parameter name: the change itself, or two low-rank factors whose product it is."""
    model_name: str = ""

    def __add__(self, other: "Delta") -> "Delta":
        both = {}
        for name in self.changes.keys() & other.changes.keys():
            change = other._change(name)  # a delta from a checkpoint is on the CPU
            both[name] = [self._change(name).to(change.device) + change]
        return Delta({**self.changes, **other.changes, **both}, self.model_name or other.model_name)

    def edited(self, model: Any, current: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """W + ΔW for each parameter that changes, as new tensors. `current` overrides a W."""
        weights = {}
        for name in self.changes:
            weight, change = current.get(name, editable(model, name)).detach(), self._change(name)
            if change.shape != weight.shape:
                raise InputError(
                    f"The delta for {name!r} has the shape {tuple(change.shape)}, but the model's "
                    f"is {tuple(weight.shape)}. It was made for {self.model_name!r}."
                )
            weights[name] = (weight + change.to(weight.device)).to(weight.dtype)
            if not weights[name].isfinite().all():
                raise InputError(f"The update of {name!r} is not finite in {weight.dtype}.")
        return weights

    @contextmanager
    def applied(self, model: Any) -> Iterator[None]:
        """The model is edited inside the block, and as it was however the block ends."""
        with swapped(model, self.edited(model, {})):
            yield

    def tensors(self) -> dict[str, Tensor]:
        """The changes under the keys that a file gives them."""
        return {
            f"{name}/{number}": factor.cpu().contiguous()
            for name, factors in self.changes.items()
            for number, factor in enumerate(factors)
        }

    @classmethod
    def of_tensors(cls, tensors: Mapping[str, Tensor], model_name: str) -> "Delta":
        changes = defaultdict(list)
        for key in sorted(tensors):
            changes[key.rpartition("/")[0]].append(tensors[key])
        return cls(dict(changes), model_name)

    def save(self, path: str | Path) -> None:
        header = {_FORMAT: str(_FORMAT_VERSION), "model_name": self.model_name}
        try:
            with replacing(Path(path)) as scratch:
                save_file(self.tensors(), scratch, header)
        except (OSError, SafetensorError) as error:
            raise InputError(f"{path}: cannot be written ({one_line(error)}).") from error

    @classmethod
    def load(cls, path: str | Path) -> "Delta":
        try:
            with safe_open(path, "pt") as file:
                header = file.metadata() or {}
                if _FORMAT not in header:
                    raise InputError(f"{path}: holds tensors, but no delta of disco-edit's.")
                if header[_FORMAT] != str(_FORMAT_VERSION):
                    raise InputError(f"{path}: its format is newer than this release. Upgrade it.")
                tensors = {key: file.get_tensor(key).clone() for key in list(file.keys())}
        except (OSError, SafetensorError) as error:
            raise InputError(
                f"{path}: not a whole safetensors file ({one_line(error)})."
            ) from error
        return cls.of_tensors(tensors, header.get("model_name", ""))

    def _change(self, name: str) -> Tensor:
        return reduce(torch.matmul, self.changes[name])


@contextmanager
def swapped(model: Any, weights: Mapping[str, Tensor]) -> Iterator[None]:
    """Inside the block, the parameters of these names hold these tensors."""
    with ExitStack() as undo:
        for name, weight in weights.items():
            parameter = model.get_parameter(name)
            undo.callback(setattr, parameter, "data", parameter.data)
            parameter.data = weight
        yield


def editable(model: Any, name: str) -> Tensor:
    """The parameter of this name, if a change can be added to it."""
    owner, _, leaf = name.rpartition(".")
    try:
        weight = getattr(model.get_submodule(owner), leaf, None)
    except AttributeError as error:
        raise InputError(f"The model has no module {owner!r}.") from error
    if type(weight) is not nn.Parameter or weight.dtype not in _PLAIN:
        raise InputError(
            f"{name!r} is quantised, or no plain weight. Edit the model in float32, bfloat16 or "
            "float16, and quantise it afterwards."
        )
    if weight.is_meta:
        raise InputError(f"{name!r} is offloaded. Give the model enough memory to hold it.")
    return weight
