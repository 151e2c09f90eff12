"""The methods by name, each with its hyperparameters."""

import inspect
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from disco_edit.core.errors import InputError, suggest
from disco_edit.core.files import BUNDLED
from disco_edit.core.settings import build, given, read_yaml, resolve
from disco_edit.datasets.edits import read_pool
from disco_edit.datasets.records import Edit
from disco_edit.decoding.rules import get_rule
from disco_edit.methods.base import Method, Progress, Setup
from disco_edit.methods.hparams import DISCOHyperParams, HyperParams, locate
from disco_edit.methods.in_context import DISCO, IKE
from disco_edit.methods.reasoning import Reasoning
from disco_edit.methods.weights.base import LayerMethod, WeightMethod
from disco_edit.methods.weights.custom import function_method
from disco_edit.methods.weights.distill.method import Distill
from disco_edit.methods.weights.ft import FT
from disco_edit.methods.weights.memit import MEMIT, AlphaEdit
from disco_edit.methods.weights.rome import ROME

logger = logging.getLogger(__name__)

METHODS: dict[str, Any] = {
    "DISCO": DISCO,
    "IKE": IKE,
    "FT": FT,
    "ROME": ROME,
    "R-ROME": ROME,
    "MEMIT": MEMIT,
    "AlphaEdit": AlphaEdit,
    "Distill": Distill,
}
_BRIDGE = "disco_edit.easyedit.bridge:EasyEditMethod"  # it is imported only when it is named
RECIPES = {"paper": DISCO, "reasoning": Reasoning, "auto": Reasoning}


@dataclass(frozen=True)
class MethodConfig:
    """What an `Editor` builds its method from. It needs no model, so it is checked early."""

    method_class: Callable[[Any, Setup], Method]
    hparams: HyperParams
    pool: Sequence[Edit] = field(default_factory=read_pool)
    """The training records that demonstrations are made from."""
    generating: bool = True
    """False under teacher forcing."""
    seed: int = 0
    batch_size: int | None = None
    progress: Progress = Setup.progress
    rule_given: bool = True
    """False if the user set neither the decoder nor α, so that the recipe may choose them."""


def configure(
    method: str | None, file: str | Path | None, recipe: str = "paper", /, **flags: Any
) -> MethodConfig:
    """A method with its checked hyperparameters. A flag overrides the file."""
    path = locate(file) if file else _shipped(method, flags.get("model_name"))
    values = read_yaml(path) if path else {}
    name = method or str(values.get("alg_name", "DISCO"))
    method_class = find_method(name)
    name = next((known for known in METHODS if known.lower() == name.lower()), name)
    if recipe != "paper":
        if method_class is not DISCO:
            raise InputError(f"The recipe {recipe!r} is DISCO's; {name} has only 'paper'.")
        method_class = resolve(recipe, RECIPES, "recipe")
    if name in METHODS and values.get("alg_name", name) != name:
        logger.warning("%s is written for %s; running %s with it.", path, values["alg_name"], name)
    if not (flags.get("model_name") or path):
        raise InputError("Name a model: give --hparams_dir FILE.yaml or --model NAME.")
    kind: Any = getattr(method_class, "hparams_class", DISCOHyperParams)
    flags["alg_name"] = name
    keys = [key.name for key in fields(kind)]
    if "easyedit" in keys:  # EasyEdit checks the keys that are not ours
        values, flags = kind.split(name, path, values, flags)
    for key in given(**flags).keys() - keys:
        raise InputError(f"{name} has no setting {key!r}. {suggest(key, keys)}")
    hparams: HyperParams = build(kind, values, path, flags)
    get_rule(hparams.decoder, **hparams.rule_options())  # refuse a wrong name before a model loads
    rule_given = bool({"decoder", "alpha"} & {*values, *given(**flags)})
    return MethodConfig(method_class, hparams, rule_given=rule_given)


def find_method(name: str) -> Any:
    """The class of a built-in method, of `easyedit:NAME`, or of `module:object`."""
    if name.lower().startswith("easyedit:"):
        return resolve(_BRIDGE, {}, "editing method")
    found = resolve(name, METHODS, "editing method")
    if inspect.isfunction(found):
        return function_method(found, name)
    if not callable(found) or not hasattr(found, "pairs"):
        raise InputError(
            f"The editing method {name!r} must be a class with a method `pairs`, or a function "
            "that returns weight changes."
        )
    return found


def _shipped(method: str | None, model_name: str | None) -> Path | None:
    """A weight method gets our file for that model. Only Distill can do without one."""
    method_class = {name.lower(): kind for name, kind in METHODS.items()}.get(str(method).lower())
    if method_class is None or not issubclass(method_class, WeightMethod):
        return None
    folder: Path = BUNDLED / "hparams" / method_class.__name__
    files = sorted(folder.glob("*.yaml"))
    for path in files:
        if read_yaml(path)["model_name"] == model_name:
            return path
    if not issubclass(method_class, LayerMethod):
        return None
    raise InputError(
        f"{method} needs the layers to edit. Give --hparams_dir FILE.yaml; hparams/"
        f"{method_class.__name__}/ has {', '.join(path.name for path in files)}."
    )
