"""The records of a table: the names of its fields, its header, and the cells of each row.

Empty rows, lines above the header and an unnamed first column of row numbers are skipped. Text in a
column with no name is refused, as are two columns of one known name. Rows under a second header are
read in its order of columns, unless it has another delimiter or a new, unknown column.
"""

import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from disco_edit.core.errors import COLUMN_ADVICE, InputError, TableRecord, field_error, suggest
from disco_edit.core.pauses import giving_way

HEADER_WITHIN = 20  # lines
DELIMITERS = ",;\t|"
MAX_LISTED = 20  # bad rows or files in one message

_SURE = 2  # the highest rank of a header
# #N/A, #REF!, #DIV/0! and the rest, also as Excel translates them and LibreOffice writes them.
_ERROR = r"#N/[ABD]|#NV|#[¡¿]?[A-ZÀ-Þ][A-ZÀ-Þ_/0]+ ?[!?]|#{5,}|Err:5\d\d"
_FORMULA = re.compile(rf"'*\s*(?:[=+\-@]|(?:{_ERROR})\Z)")
_ERROR_VALUE = re.compile(rf"\s*(?:{_ERROR})\s*")
_EMPHASIS = re.compile(r"(?<![\w*`])(\*\*|`)([^*`]+)\1(?![\w*`])")


def column_name(written: str) -> str:
    """One spelling for `Target New`, `target-new` and `target_new`."""
    return re.sub(r"[\s_-]+", "_", written.strip().lower())


@dataclass(frozen=True)
class Schema:
    """The names under which a reader looks for its fields."""

    fields: Sequence[str]
    """The fields of a flat record. The first is the one that every such record has."""
    synonyms: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a field, the names that are read when it is absent, in order of preference."""
    others: Sequence[str] = ()
    """Names that mark a record in a benchmark's layout."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """For a field, the column that the user chose."""
    plain_text: bool = False
    """Whether a JSON string is a record too, with the first field alone."""
    typed: bool = False
    """Whether people keep the table by hand. Then typos are looked for and each sheet is read."""

    @cached_property
    def names(self) -> set[str]:
        synonyms = (name for names in self.synonyms.values() for name in names)
        return {*self.fields, *self.others, *self.columns.values(), *synonyms}

    @cached_property
    def first_names(self) -> set[str]:
        first = self.fields[0]
        return {first, self.columns.get(first, first), *self.synonyms.get(first, ())}

    def column(self, written: str) -> str:
        """The name of a table's column, which may be `Questions` for `question`."""
        name = column_name(written)
        is_plural = name in ("questions", "answers") and name not in self.names
        return name[:-1] if is_plural and name[:-1] in self.names else name

    def with_columns(self, columns: Mapping[str, str] | None) -> "Schema":
        fields = {name: own for own in self.fields for name in (own, *self.synonyms.get(own, ()))}
        chosen = {}
        for written, column in (columns or {}).items():
            if (name := column_name(written)) not in fields:
                hint = suggest(name, self.fields)
                raise InputError(f"--column {written}={column}: {written!r} is no field. {hint}")
            chosen[fields[name]] = column_name(column)
        return replace(self, columns=chosen)

    def renamed(self, record: dict[str, Any]) -> dict[str, Any]:
        """The record, with its chosen columns and its synonyms under their fields' names."""
        fields = dict(record)
        for name, column in self.columns.items():
            for replaced in (name, column, *self.synonyms.get(name, ())):
                fields.pop(replaced, None)
        fields |= {name: record[own] for name, own in self.columns.items() if own in record}
        if fields.keys() & self.first_names:
            for name, synonyms in self.synonyms.items():
                if found := next((one for one in (name, *synonyms) if one in fields), None):
                    fields[name] = fields.pop(found)
        return fields


class Row(NamedTuple):
    place: str
    """How a message names the row, such as `line 3`."""
    cells: list[str]
    problem: str = ""
    """Why its cells cannot be trusted."""


def column_letter(index: int) -> str:
    """A for 0, and AA for 26."""
    return (column_letter(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def refuse_all(errors: Iterable[InputError]) -> None:
    """Raise one error with a line for each of these, up to a limit, if there are any."""
    if lines := list(islice((line for error in errors for line in error.args), MAX_LISTED + 1)):
        lines[MAX_LISTED:] = [
            f"Only the first {MAX_LISTED} are listed." for _ in lines[MAX_LISTED:]
        ]
        raise InputError(*lines)


def header_rank(cells: Sequence[str], schema: Schema) -> int:
    """`_SURE` for a header, 1 for a row that is the header if no other is, and otherwise 0."""
    names = {schema.column(cell) for cell in cells if cell}
    known = names & schema.names
    if len(known) > 1 or (len(names) > 1 and known & schema.first_names):
        return _SURE
    return len(known)


def no_header(origin: str, rows: Iterable[Sequence[str]], schema: Schema) -> InputError:
    """The error lists the first row that has several cells, which is most likely the header."""
    filled = ([cell[:60] for cell in row if cell] for row in rows)
    found: list[str] = max(filled, key=lambda cells: min(len(cells), 2), default=[])
    return InputError(
        f"{origin}: no header in the first {HEADER_WITHIN} lines names a known field. "
        f"The columns found are: {', '.join(map(repr, found[:20])) or 'none'}. "
        f"The fields are: {', '.join(schema.fields)}. Name the columns so. {COLUMN_ADVICE}"
    )


def warn_of_skipped(above: Iterable[Row], header: Row, origin: str) -> None:
    """A title above the header is skipped in silence, but a row as full as the header is not."""
    width = max(2, sum(map(bool, header.cells)))
    if full := next((row for row in above if sum(map(bool, row.cells)) >= width), None):
        warnings.warn(
            f"{origin}: {full.place} looks like a record, but everything above the header in "
            f"{header.place} is skipped.",
            stacklevel=2,
        )


def table_records(
    tables: Iterable[Iterable[Row]], origin: str, schema: Schema
) -> Iterator[tuple[TableRecord, dict[str, str]]]:
    """A table's first row is its header. A later one, where files were joined, takes over."""
    number = 0
    for rows in tables:
        header: list[str] = []
        for row in giving_way(row for row in rows if any(row.cells)):
            if not header or _is_another_header(row, header, origin, schema):
                header = _names(row, origin, schema)
                letters = _letters(header, schema)
                continue
            number += 1
            where = TableRecord(f"{origin}: record {number}")
            where.row, where.columns = row.place, letters
            where.problem = row.problem or _stray_cell(row.cells, header)
            named = zip(header, [*row.cells, *[""] * len(header)], strict=False)
            yield where, {name: cell for name, cell in named if name}


def row_error(where: str) -> InputError | None:
    """The refusal of a record whose cells cannot be trusted."""
    if isinstance(where, TableRecord) and where.problem:
        return InputError(f"{where}, {where.row}: {where.problem}")
    return None


def _stray_cell(cells: Sequence[str], header: Sequence[str]) -> str:
    if any(cells[len(header) :]):
        return (
            f"the header has {len(header)} cells and this row {len(cells)}. Name each column, and "
            "in a text file put double quotes around a cell that holds the delimiter."
        )
    for index, (name, cell) in enumerate(zip(header, cells, strict=False)):
        is_row_index = index == 0 and cell.isdigit()  # as pandas and R write it
        if cell and not name and not is_row_index:
            return (
                f"column {index + 1} has no name. Name column {column_letter(index)} in the header."
            )
    return ""


def _letters(header: Sequence[str], schema: Schema) -> dict[str, str]:
    """The letter of each field's column, under all the names of the field."""
    letters = schema.renamed({name: column_letter(n) for n, name in enumerate(header)})
    read = letters.keys() & schema.synonyms.keys()
    return {other: letters[name] for name in read for other in schema.synonyms[name]} | letters


def _names(row: Row, origin: str, schema: Schema) -> list[str]:
    """A column that nothing reads may be repeated, and gets its position as a suffix."""
    names, seen = [], set()
    for position, name in enumerate(map(schema.column, row.cells), 1):
        if name in seen and name in schema.names:
            raise InputError(f"{origin}: {row.place}: column {name!r} is given twice. Keep one.")
        names.append(f"{name}_in_column_{position}" if name and name in seen else name)
        seen.add(name)
    return names


def _is_another_header(row: Row, header: Sequence[str], origin: str, schema: Schema) -> bool:
    """A row that is only partly like a header is refused."""
    cells = [cell for cell in row.cells if cell]
    names = set(map(schema.column, cells))
    if names & schema.first_names and all(n in schema.names or n in header for n in names):
        return True
    if len(cells) == 1:  # a header with another delimiter
        names = {column_name(part.strip('" ')) for part in re.split(f"[{DELIMITERS}]", cells[0])}
    known = names & schema.names
    starts_alike = column_name(cells[0]) in schema.first_names.intersection(header)
    if starts_alike or (len(known) > 1 and 2 * len(known) >= len(names)):
        raise InputError(
            f"{origin}: {row.place}: looks like a second header, with other columns or another "
            "delimiter. Put each table in a file of its own."
        )
    return False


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
