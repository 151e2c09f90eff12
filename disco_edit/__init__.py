"""Change what a language model answers, and measure whether the change took."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact
from disco_edit.methods.hparams import DISCOHyperParams, IKEHyperParams
from disco_edit.methods.weights.hparams import DistillHyperParams

if TYPE_CHECKING:
    from disco_edit.decoding.delta import Delta
    from disco_edit.editor import Editor, weight_delta
    from disco_edit.recall.memory import Memory

__all__ = [
    "DISCOHyperParams",
    "Delta",
    "DistillHyperParams",
    "Editor",
    "Fact",
    "IKEHyperParams",
    "InputError",
    "Memory",
    "weight_delta",
]

_LAZY = {
    "Delta": "decoding.delta",
    "Editor": "editor",
    "Memory": "recall.memory",
    "weight_delta": "editor",
}


def __getattr__(name: str) -> Any:
    """These names need torch, which is slow to import."""
    if name in _LAZY:
        return getattr(import_module(f"disco_edit.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
