"""Exporting a memory in a form that reads back, and reading a row of such a file."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from disco_edit.core.errors import InputError, field_error
from disco_edit.core.facts import (
    FIELDS,
    LISTS,
    OPTIONAL,
    Fact,
    checked_text,
    checksum,
    is_question,
    new_fact,
)
from disco_edit.formats.tables import as_text, list_items, refuse_error_values, without_apostrophe

OWN_FIELDS = {"source", "time", "replaced", "checksum"}
"""The fields that only a memory's files have."""

_IN_EVERY_EXPORT = "id", "prompt", "target_new", "subject", "aliases", "source", "time"
_COLUMNS = (
    *_IN_EVERY_EXPORT,
    *(name for name in FIELDS if name not in {"target", *_IN_EVERY_EXPORT}),
    "checksum",
)
_CHECKSUM = re.compile(r"v[0-9a-f]{12}")
_ID = re.compile(r"[0-9]{1,18}")
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")  # in .xlsx
_CELL_CHARACTERS = 32_767


def exported_file(facts: Sequence[Fact], kind: str) -> bytes:
    """The content of a `csv`, `jsonl` or `xlsx` file."""
    return _workbook(facts) if kind.lower() == "xlsx" else exported(facts, kind).encode()


def exported(facts: Sequence[Fact], kind: str) -> str:
    """The text of a `csv` or `jsonl` file."""
    rows = list(map(_row, facts))
    if kind.lower() == "jsonl":
        records = (dict(zip(_COLUMNS, row, strict=True)) for row in rows)
        return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    if kind.lower() != "csv":
        raise InputError(f"Facts are exported as .xlsx, .csv or .jsonl, not as .{kind}.")
    if lost := next((row for row in rows if any("\0" in _cell(value) for value in row)), None):
        raise InputError(f"Fact {lost[0]} holds a NUL, which a table cannot. Export as .jsonl.")
    csv.writer(file := io.StringIO()).writerows([_COLUMNS, *(map(_cell, row) for row in rows)])
    return f"\ufeff{file.getvalue()}"  # without the mark, Excel does not read UTF-8


def is_exported(fields: Mapping[str, Any]) -> bool:
    """A row that a user added to an export has no id, and is checked as in any other file."""
    has_checksum = _CHECKSUM.fullmatch(str(fields.get("checksum")))
    needed = _IN_EVERY_EXPORT[:3] if has_checksum else _IN_EVERY_EXPORT
    return fields.keys() >= set(needed) and bool(fields["id"])


def exported_fact(fields: Mapping[str, Any], where: str, is_table: bool) -> Fact:
    """The fact, with the id, the time and the checksum that tell which version it was."""
    refuse_error_values(fields, _COLUMNS if is_table else (), where)
    values = {key: without_apostrophe(own) if is_table else own for key, own in fields.items()}
    values |= {name: list_items(values.get(name)) for name in LISTS}
    optional = {name: values.get(name) for name in OPTIONAL}
    fact = replace(
        new_fact(values["prompt"], values["target_new"] or None, where=where, **optional),
        id=int(values["id"]) if _ID.fullmatch(str(values["id"])) else 0,
        time=checked_text(where, "time", values.get("time")) or None,
        checksum=(given := checked_text(where, "checksum", values.get("checksum"))),
    )
    if not fact.target and is_question(fact.prompt) and given != checksum(fact):
        problem = "is empty, and the prompt is a question. Fill in the answer, or remove the row."
        raise field_error(where, ("target_new",), problem)
    return fact


def _row(fact: Fact) -> list[Any]:
    values = vars(fact) | {"target_new": fact.target, "checksum": checksum(fact)}
    return [values[name] for name in _COLUMNS]


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        ambiguous = any("|" in name or name.startswith("[") for name in value)
        value = json.dumps(value, ensure_ascii=False) if ambiguous else " | ".join(value)
    return "yes" if value is True else as_text(str(value or ""))


def _workbook(facts: Sequence[Fact]) -> bytes:
    """Every cell is text, so that a spreadsheet leaves 02134 and 1/2 as they are."""
    from openpyxl import Workbook  # slow to import, and only workbooks need it

    sheet = (book := Workbook()).active
    sheet.append(_COLUMNS)
    for fact in facts:
        cells = [_NEEDS_ESCAPE.sub(lambda c: f"_x{ord(c[0]):04X}_", _cell(v)) for v in _row(fact)]
        if max(map(len, cells)) > _CELL_CHARACTERS:
            raise InputError(f"Fact {fact.id} has a list too long for a cell. Export as .jsonl.")
        sheet.append([cell or None for cell in cells])
    for column in sheet.columns:
        for styled in (sheet.column_dimensions[column[0].column_letter], *column):
            styled.number_format = "@"
    book.save(file := io.BytesIO())
    return file.getvalue()
