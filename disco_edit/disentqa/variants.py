"""The paper's variants, and the note in a model's config that says which one it is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from disco_edit.core.errors import InputError
from disco_edit.disentqa.examples import COUNTERFACTUAL, EMPTY, FACTUAL, RANDOM, Example
from disco_edit.disentqa.text import CONTEXTUAL, PARAMETRIC

CONFIG_KEY = "disentqa"
FORMAT_VERSION = 1

_ANSWERS = {"s": (CONTEXTUAL,), "m": (CONTEXTUAL, PARAMETRIC)}
_DATA = {
    "f": (FACTUAL,),
    "f+cf": (FACTUAL, COUNTERFACTUAL),
    "f+a": (FACTUAL, EMPTY, RANDOM),
    "f+cf+a": (FACTUAL, COUNTERFACTUAL, EMPTY, RANDOM),
}


@dataclass(frozen=True)
class Variant:
    name: str
    labels: tuple[str, ...]
    """The answers that it gives."""
    types: tuple[str, ...]
    """The examples that it learns from."""

    def select(self, examples: Sequence[Example], origin: object) -> list[Example]:
        present = {example.type for example in examples}
        if missing := [name for name in self.types if name not in present]:
            raise InputError(
                f"{origin}: has no row of type {missing[0]!r}, which the variant {self.name} "
                "learns from. Prepare more questions, or choose another --variant."
            )
        return [example for example in examples if example.type in self.types]


VARIANTS = {
    f"{count}-{data}": Variant(f"{count}-{data}", labels, types)
    for count, labels in _ANSWERS.items()
    for data, types in _DATA.items()
} | {"closed-book": Variant("closed-book", (PARAMETRIC,), (EMPTY,))}


def variant_name(written: str) -> str:
    """Our spelling of a variant, which may be written as in the paper: `(m) f+cf+a`."""
    name = "-".join(re.findall(r"[^\s()_-]+", written.lower()))
    if name not in VARIANTS:
        raise ValueError(f"is not a variant. Choose from: {', '.join(VARIANTS)}")
    return name


def variant_of(config: Any) -> Variant | None:
    """What a model was trained as, or None for any other model."""
    if (note := getattr(config, CONFIG_KEY, None)) is None:
        return None
    known = isinstance(note, dict) and note.get("format_version") == FORMAT_VERSION
    if not known or str(note.get("variant")) not in VARIANTS:
        raise InputError(
            f"{config.name_or_path}: config.json: key {CONFIG_KEY!r} is not of format "
            f"{FORMAT_VERSION} with a known variant. Upgrade disco-edit, or restore the file."
        )
    return VARIANTS[note["variant"]]
