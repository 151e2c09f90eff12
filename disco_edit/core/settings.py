"""Typed settings from a YAML file and flags, and the objects that they name as `module:object`."""

import dataclasses
import os
import pkgutil
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import Field

from disco_edit.core.errors import InputError, one_line, suggest, validating
from disco_edit.core.files import read_text

T = TypeVar("T")
UPSTREAM_KEY = "DISCO_EDIT_UPSTREAM_KEY"

Count = Annotated[int, Field(ge=1)]


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads 010 as 8 and 1:30 as 90. Here the first is 10, and the second is text."""

    def construct_number(self, node: yaml.ScalarNode) -> int | float | str:
        if ":" in node.value:
            return str(node.value)
        if node.tag.endswith("float"):
            return self.construct_yaml_float(node)
        padded = re.fullmatch(r"[-+]?0[\d_]+", node.value)
        return int(node.value.replace("_", "")) if padded else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)


def parse_yaml(text: str) -> Any:
    return yaml.load(text, _Loader)


def read_yaml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        values = parse_yaml(text)
        node = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {one_line(error)}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected lines of the form 'key: value'.")
    seen = set()
    for key, _ in node.value if node else ():
        if key.value in seen:
            raise InputError(f"{path}: duplicate key {key.value!r}. Keep one.")
        seen.add(key.value)
    return {str(key): value for key, value in values.items()}


def build(kind: type[T], values: Mapping[str, Any], origin: object, flags: Mapping[str, Any]) -> T:
    """A pydantic dataclass from a file's `values`, with the `flags` that were given on top.

    Values convert by their field's type, so `5e-4`, which PyYAML reads as text, is a number.
    """
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    for key in values:
        if key not in names:
            raise InputError(f"{origin}: unknown key {key!r}. {suggest(key, names)}")
    flags = given(**flags)

    def place(key: str) -> str:
        return f"option {key!r} is {flags[key]!r}" if key in flags else f"{origin}: key {key!r}"

    with validating(place):
        built = kind(**{**values, **flags})
    for key, value in {**values, **flags}.items():
        if _became_a_number(value, getattr(built, key)):
            raise InputError(f"{place(key)}: must be a number, not yes, no, true or false.")
    return built


def _became_a_number(written: object, built: object) -> bool:
    """Whether pydantic has turned a Boolean into 0 or 1."""
    if isinstance(written, list) and isinstance(built, (list, tuple)):
        return any(_became_a_number(item, own) for item in written for own in built[:1])
    return isinstance(written, bool) and not isinstance(built, bool)


def choice(value: str, choices: Sequence[str], flag: str) -> str:
    if value.lower() not in choices:
        raise InputError(f"Unknown {flag} {value!r}. {suggest(value, choices)}")
    return value.lower()


def select(records: Sequence[T], offset: int, size: int | None, origin: str) -> Sequence[T]:
    if offset >= len(records):
        raise InputError(f"{origin} has {len(records)} records, so --offset {offset} leaves none.")
    return records[offset:][:size]


def given(**flags: Any) -> dict[str, Any]:
    """The flags that were set."""
    return {name: value for name, value in flags.items() if value is not None}


def resolve(name: str, builtin: Mapping[str, Any], kind: str) -> Any:
    """The entry of `builtin` with this name in any letter case, or the object that it imports."""
    if ":" in name:
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"Cannot load the {kind} {name!r}: {one_line(error)}. Write it as module:object, "
                "and install the module or put its folder on PYTHONPATH."
            ) from error
    for known, entry in builtin.items():
        if known.lower() == name.lower():
            return entry
    raise InputError(f"Unknown {kind} {name!r}. {suggest(name, builtin)}")


def key_in(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable}: an HTTP header takes only printable ASCII characters.")
    return key
