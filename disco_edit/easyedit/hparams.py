"""EasyEdit's own YAML files, as the hyperparameters of `easyedit:NAME`."""

import inspect
import io
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import field, fields, is_dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from pydantic.dataclasses import dataclass

from disco_edit.core.errors import InputError, one_line
from disco_edit.core.settings import read_yaml
from disco_edit.easyedit.host import find_host
from disco_edit.easyedit.methods import known
from disco_edit.methods.hparams import CONFIG, HyperParams

_SHARED_KEYS = "alg_name", "model_name", "device", "model_parallel"
_BASE = "base_hparams"  # the values of the method that SimIE wraps


@dataclass(config=CONFIG, kw_only=True)
class BridgeHyperParams(HyperParams):
    easyedit: dict[str, Any] = field(default_factory=dict)
    """The keys of EasyEdit's own file."""

    @classmethod
    def split(
        cls, name: str, path: Path | None, values: Mapping[str, Any], flags: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """A file's values and the flags as ours, with EasyEdit's keys gathered under one."""
        method = known(name)
        if path is None:
            raise InputError(f"{name} needs EasyEdit's own YAML file. Give it as --hparams_dir.")
        ours = {key.name for key in fields(HyperParams)}
        declared = {key.name for key in fields(_host_class(method))}  # such as DPO's own alpha
        theirs = {k: v for k, v in values.items() if k not in ours or k in declared}
        theirs |= {k: v for k, v in flags.items() if k not in ours and v is not None}
        theirs["alg_name"] = theirs.get("alg_name", method).removeprefix("easyedit:")
        if base := theirs.get("base_method"):  # SimIE reads the file of the same name there
            theirs[_BASE] = read_yaml(path.absolute().parent.parent / str(base) / path.name)
        _check(method, load_settings(method, theirs, path), path)
        own = {k: v for k, v in values.items() if k not in theirs or k in _SHARED_KEYS}
        own["easyedit"] = theirs
        own_flags = {k: v for k, v in flags.items() if k in ours}
        return own, own_flags | {"alg_name": f"easyedit:{method}"}

    @property
    def method(self) -> str:
        return self.alg_name.partition(":")[2]

    @property
    def methods(self) -> set[str]:
        """The method, and the one that it wraps."""
        return {self.method, self.easyedit.get("base_method", self.method)}

    @property
    def base_keys(self) -> dict[str, Any]:
        """The keys of the method that makes the edit."""
        return dict(self.easyedit.get(_BASE, self.easyedit))

    @property
    def edits_at_subject(self) -> bool:
        return str(self.base_keys.get("fact_token")).startswith("subject")


def load_settings(method: str, values: Mapping[str, Any], origin: object) -> Any:
    """EasyEdit's own loader reads the values, since some of its classes convert them."""
    files = {method: {key: value for key, value in values.items() if key != _BASE}}
    if _BASE in values:
        files[known(f"easyedit:{values['base_method']}")] = values[_BASE]
    with TemporaryDirectory() as folder:
        for name, own in files.items():
            Path(folder, name).mkdir()
            Path(folder, name, "hparams.yaml").write_text(yaml.safe_dump(own), "utf-8")
        path = str(Path(folder, method, "hparams.yaml"))
        try:
            with redirect_stdout(io.StringIO()):
                return _host_class(method).from_hparams(path)
        except (AssertionError, AttributeError, KeyError, TypeError, ValueError) as error:
            problem = one_line(error).replace(path, "it")
            raise InputError(f"{origin}: EasyEdit's {method} cannot load it: {problem}") from error


def _check(method: str, settings: Any, path: Path) -> None:
    if hasattr(settings, "archive") and not Path(str(settings.archive)).is_file():
        raise InputError(
            f"{path}: key 'archive': there is no file {settings.archive}. {method} needs a "
            "checkpoint that EasyEdit's EditTrainer has trained for this model."
        )
    if method == "DINM" and not settings.layers:
        raise InputError(
            f"{path}: key 'layers' is empty. EasyEdit finds DINM's layer from a safe and an "
            "unsafe reply, which an edit does not have. Name the layer."
        )
    for key in ("batch_size", "batch_size_once"):
        if not isinstance(size := getattr(settings, key, 1), int) or size < 1:
            raise InputError(f"{path}: key {key!r} must be an integer of 1 or more, not {size!r}.")


def _host_class(method: str) -> Any:
    kind = inspect.signature(find_host().methods[method]).parameters["hparams"].annotation
    if not is_dataclass(kind):
        raise InputError(f"EasyEdit's {method} does not say which class reads its YAML file.")
    return kind
