"""EasyEdit, the host: finding it, and letting it run on transformers 5 and without CUDA."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch.overrides import TorchFunctionMode
from transformers import modeling_utils, pytorch_utils

from disco_edit.core.errors import InputError, one_line

# The easyeditor package imports these functions from where transformers 4 kept them.
_MOVED = ("apply_chunking_to_forward", "find_pruneable_heads_and_indices", "prune_linear_layer")

_INSTALL = (
    "Clone https://github.com/zjunlp/EasyEdit, run `pip install -r requirements.txt` there, and "
    "put the clone on PYTHONPATH. docs/easyedit.md has this recipe and one for the package."
)
_REQUEST_PARAMETERS = {"prompts", "target_new", "rephrase_prompts", "kwargs"}


@dataclass(frozen=True)
class Host:
    editor: Any
    """`BaseEditor`."""
    batch_gate: Any
    """`BatchEditor`, which says whether a method may `batch_edit`."""
    methods: dict[str, Any]
    """`ALG_DICT`."""


def find_host() -> Host:
    try:
        package = import_module("easyeditor")
    except ImportError as error:
        problem = "is not installed" if error.name == "easyeditor" else "does not import"
        raise InputError(f"EasyEdit {problem} ({one_line(error)}). {_INSTALL}") from error
    unknown = f"The easyeditor at {package.__file__ or package.__path__} is not a supported version"
    try:
        host = Host(
            package.BaseEditor,
            import_module("easyeditor.editors.batch_editor").BatchEditor,
            import_module("easyeditor.util.alg_dict").ALG_DICT,
        )
        inspect.signature(host.batch_gate.is_batchable_method)
        takes = inspect.signature(host.editor.edit).parameters.keys()
    except (ImportError, AttributeError) as error:
        raise InputError(f"{unknown}: {one_line(error)}. {_INSTALL}") from error
    if missing := sorted(_REQUEST_PARAMETERS - takes):
        raise InputError(f"{unknown}: BaseEditor.edit lacks {', '.join(missing)}. {_INSTALL}")
    return host


def prepare_import() -> None:
    """Let a later `import easyeditor` succeed. Scripts have that line above `register()`."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "easyeditor" else None
        if not (spec and isinstance(spec.loader, SourceFileLoader)):
            return None
        spec.loader = _ImportLoader(name, spec.loader.path)
        return spec


class _ImportLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        """Define the moved functions during the import. Editing a text model calls none of them."""
        missing = [name for name in _MOVED if not hasattr(modeling_utils, name)]
        for name in missing:
            setattr(modeling_utils, name, getattr(pytorch_utils, name, _removed))
        try:
            super().exec_module(module)
        finally:
            for name in missing:
                delattr(modeling_utils, name)


def _removed(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError("EasyEdit called a function that transformers 5 has removed.")


def host_device(device: torch.device) -> int | str:
    """The host writes every device as `cuda:{device}`, so a GPU is given by its number."""
    return (device.index or 0) if device.type == "cuda" else str(device)


def running_on(device: int | str) -> AbstractContextManager[Any]:
    """The context in which the host can use a `host_device`."""
    return nullcontext() if str(device).isdecimal() else any_device()


def any_device() -> AbstractContextManager[Any]:
    """Inside this context torch reads `cuda:cpu` as `cpu`, and `cuda:mps` as `mps`.

    Outside it such a name is an error, so no working call changes its meaning.
    """
    return _DropPrefix()


class _DropPrefix(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        named = {key: _device(value) for key, value in (kwargs or {}).items()}
        return func(*map(_device, args), **named)


def _device(value: Any) -> Any:
    if isinstance(value, str) and value.startswith("cuda:") and value[5:6].isalpha():
        return value.removeprefix("cuda:")
    return value
