"""Text that has a meaning of its own in a spreadsheet or in Markdown."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from disco_edit.datasets.validation import field_error

# #N/A, #REF!, #DIV/0! and the rest, also as Excel translates them and LibreOffice writes them.
_ERROR = r"#N/[ABD]|#NV|#[¡¿]?[A-ZÀ-Þ][A-ZÀ-Þ_/0]+ ?[!?]|#{5,}|Err:5\d\d"
_FORMULA = re.compile(rf"'*\s*(?:[=+\-@]|(?:{_ERROR})\Z)")
_ERROR_VALUE = re.compile(rf"\s*(?:{_ERROR})\s*")
_EMPHASIS = re.compile(r"(?<![\w*`])(\*\*|`)([^*`]+)\1(?![\w*`])")


def as_text(cell: str) -> str:
    """The cell, with an apostrophe in front if a spreadsheet would not take it for text."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def without_apostrophe(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def list_items(value: Any) -> Any:
    """The items of a cell such as `a | b` or `["a", "b"]`. What is not text stays as it is."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError, RecursionError):
        if value.startswith('["'):
            return json.loads(value)
    return [item.strip() for item in value.split("|")]


def without_emphasis(text: str) -> str:
    """The text without Markdown's marks for bold type and code."""
    return _EMPHASIS.sub(r"\2", text)


def refuse_error_values(fields: Mapping[str, Any], names: Iterable[str], where: str) -> None:
    for name in names:
        value = fields.get(name)
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and _ERROR_VALUE.fullmatch(text):
                problem = f"{text!r} is a spreadsheet's error value. Put the right value there."
                raise field_error(where, (name,), problem)
