"""The records of a file in any format, with the types and the names of their fields checked."""

import re
import reprlib
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, PlainValidator

from disco_edit.core.errors import COLUMN_ADVICE, InputError, field_error, validating
from disco_edit.core.facts import boolean, optional_text
from disco_edit.core.files import json_records, read_text
from disco_edit.formats import workbooks
from disco_edit.formats.delimited import delimited_rows
from disco_edit.formats.tables import (
    Schema,
    column_name,
    list_items,
    refuse_all,
    refuse_error_values,
    row_error,
    table_records,
)

Records = Iterator[tuple[str, dict[str, Any]]]
"""For each record, how a message names it, and its fields."""

_JSON_START = re.compile(r'\s*(?:\{\s*["\'}]|\[\s*[\[\]{"])')
_OTHER_SPREADSHEETS = ".xls", ".xlsb", ".ods", ".numbers"

Model = TypeVar("Model", bound=BaseModel)


def suffix_of(path: str | Path) -> str:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def looks_like_json(text: str) -> bool:
    return bool(_JSON_START.match(text))


def read_records(path: Path, schema: Schema, encoding: str | None = None) -> tuple[Records, bool]:
    """A file's records, and whether they are the rows of a table.

    With a `typed` schema the bad rows are among them, and the caller asks `row_error` of each.
    """
    origin, suffix, is_table = str(path), suffix_of(path), True
    records: list[tuple[str, Any]]
    if suffix in _OTHER_SPREADSHEETS:
        raise InputError(f"{path}: {suffix} files are not read. Save it as .xlsx or 'CSV UTF-8'.")
    if suffix in workbooks.SUFFIXES:
        records = list(table_records(workbooks.workbook_tables(path, schema), origin, schema))
    elif not (text := read_text(path, encoding)).strip():
        records = []
    elif suffix in (".json", ".jsonl") or (
        suffix not in (".csv", ".tsv") and looks_like_json(text)
    ):
        values = _unwrapped(json_records(text, origin), origin, schema)
        records, is_table = list(_numbered(values, origin)), False
    else:
        records = list(table_records([delimited_rows(text, origin, schema)], origin, schema))
    if not records:
        raise InputError(f"{path}: holds no records. Add at least one.")
    if not schema.typed:
        refuse_all(filter(None, (row_error(where) for where, _ in records)))
    if schema.columns:
        _refuse_absent_columns([record for _, record in records], origin, schema)
    return _named(records, schema), is_table


def named_records(records: Iterable[object], origin: str, schema: Schema) -> Records:
    """Number the records, and give their fields the usual spelling."""
    return _named(_numbered(records, origin), schema)


def _numbered(records: Iterable[object], origin: str) -> Iterator[tuple[str, object]]:
    return ((f"{origin}: record {number}", record) for number, record in enumerate(records, 1))


def _named(records: Iterable[tuple[str, object]], schema: Schema) -> Records:
    for where, record in records:
        if schema.plain_text and isinstance(record, str):
            record = {schema.fields[0]: record}
        if not isinstance(record, Mapping):
            raise InputError(
                f"{where}: {reprlib.repr(record)} is not an object with named fields. "
                "Write each record as {...}."
            )
        fields: dict[str, Any] = {}
        for written, value in record.items():
            if (name := column_name(str(written))) in fields:
                raise field_error(where, (name,), "is given twice. Keep one.")
            fields[name] = value
        yield where, schema.renamed(fields)


def _unwrapped(records: list[Any], origin: str, schema: Schema) -> list[Any]:
    """The list in `{"facts": [...]}`, whatever its key is."""
    if len(records) != 1 or not isinstance(whole := records[0], dict):
        return records
    if {column_name(key) for key in whole} & {*schema.first_names, *schema.others}:
        return records
    lists = {key: value for key, value in whole.items() if isinstance(value, list)}
    lists = {key: own for key, own in lists.items() if own and isinstance(own[0], dict)} or lists
    if len(lists) > 1:
        raise InputError(
            f"{origin}: holds several lists, {', '.join(map(repr, lists))}. "
            "Keep the one that has the records."
        )
    inner = next(iter(lists.values()), records)
    is_squad = inner and isinstance(inner[0], dict) and "paragraphs" in inner[0]
    return records if is_squad else inner


def _refuse_absent_columns(records: list[Any], origin: str, schema: Schema) -> None:
    found = dict.fromkeys(column_name(key) for r in records if isinstance(r, dict) for key in r)
    for name, column in schema.columns.items():
        if column not in found:
            raise InputError(
                f"{origin}: has no column {column!r}, which --column names for {name!r}. "
                f"The columns found are: {', '.join(map(repr, list(found)[:20]))}."
            )


def _text(value: object) -> str:
    if (text := optional_text(value)) is None:
        raise ValueError("is empty. Fill it in, or remove the record.")
    return text


def aliases(value: object) -> tuple[str, ...]:
    """The distinct answers in a string, a list, or a list of alias lists, in order."""
    texts = (optional_text(item) for group in _as_list(value) for item in _as_list(group))
    return tuple(dict.fromkeys(text for text in texts if text))


def _as_list(value: object) -> Iterable[object]:
    return value if isinstance(value, (list, tuple)) else [value]


Text = Annotated[str, PlainValidator(_text)]
OptionalText = Annotated[str | None, PlainValidator(optional_text)]
Aliases = Annotated[tuple[str, ...], PlainValidator(aliases)]
Items = Annotated[Aliases, BeforeValidator(list_items)]
Boolean = Annotated[bool, PlainValidator(boolean)]


class Validator:
    """Checks the records of one source, and says once which of their fields nothing reads."""

    def __init__(self, unused: Collection[str]) -> None:
        self._seen = set(unused)

    def __call__(self, layout: type[Model], fields: Mapping[str, Any], where: str) -> Model:
        known = [field.alias or name for name, field in layout.model_fields.items()]
        unknown = [name for name in fields if name not in known and name not in self._seen]
        absent = [name for name in known if name not in fields]
        for name in unknown:
            if meant := get_close_matches(name, absent, n=1, cutoff=0.85):
                problem = f"is not known. Did you mean {meant[0]!r}? If not, remove it."
                raise field_error(where, (name,), problem)
        refuse_error_values(fields, known, where)
        with validating(where):
            record = layout.model_validate(fields)
        if unknown:
            self._seen.update(unknown)
            warnings.warn(
                f"{where}: ignoring {', '.join(map(repr, unknown))} from here on. "
                f"The fields that are read are: {', '.join(known)}. {COLUMN_ADVICE}",
                stacklevel=2,
            )
        return record
