"""The rows of CSV, TSV and Markdown tables, as spreadsheets save them and people type them.

Cells are separated by a comma, a semicolon, a tab or `|`, and lose their outer spaces. A row may
lack its last cells, unless it also has an unquoted comma that may be text. Quotes inside a cell are
text. A quote that does not close is text in a TSV file, and is refused in a CSV file. A quoted TSV
cell that spans lines and holds a tab is several rows if the first and the last have as many cells,
and is otherwise refused.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from disco_edit.core.errors import InputError
from disco_edit.formats.tables import (
    DELIMITERS,
    HEADER_WITHIN,
    Row,
    Schema,
    column_name,
    header_rank,
    no_header,
    warn_of_skipped,
    without_emphasis,
)
from disco_edit.formats.typos import QUOTED, swallows_rows, with_split_cells

_RULE = re.compile(r"[-=+:|\s]+")  # under the header of a table that is drawn with pipes
_FENCE = re.compile(r"```\w*\s*")
_PROSE_COMMA = re.compile(r'[^\s,"], +[^\s,"]')
_THOUSANDS = re.compile(r"\d,\d{3}\b")


class _BadRow(Exception):
    """The problem of a row whose cells cannot be told apart."""


class Header(NamedTuple):
    rank: int
    line: int
    """From 0."""
    delimiter: str
    cells: list[str]


def find_header(text: str, schema: Schema) -> Header:
    """The first line of the highest rank, with the delimiter that splits it best."""
    return max(_candidates(text, schema), key=lambda header: header.rank)


def delimited_rows(text: str, origin: str, schema: Schema) -> list[Row]:
    """The header and the rows under it."""
    header, lines = find_header(text, schema), list(_lines(text))
    if not header.rank:
        raise no_header(origin, (one.cells for one in _candidates(text, schema)), schema)
    above = enumerate(lines[: header.line], 1)
    warn_of_skipped(
        (Row(f"line {n}", _line_cells(line, header.delimiter)) for n, line in above),
        Row(f"line {header.line + 1}", header.cells),
        origin,
    )
    rows, written, start, number = [], [], header.line, header.line
    is_export = {"id", "time"} <= set(map(column_name, header.cells))
    typed = schema.typed and not is_export
    while start < len(lines):
        number += 1  # a spreadsheet counts a cell of several lines as one row
        place = f"row {number}, " * (number != start + 1) + f"line {start + 1}"
        try:
            (cells, count), problem = _row(lines, start, header, typed), ""
        except _BadRow as error:
            cells, count, problem = [lines[start]], 1, str(error)
        is_rule = header.delimiter == "|" and _RULE.fullmatch(lines[start])
        if any(cells) and not (is_rule or _FENCE.fullmatch(lines[start])):
            rows.append(Row(place, cells, problem))
            written.append("".join(lines[start : start + count]))
        start += count
    if rows[0].problem:
        raise InputError(f"{origin}: {rows[0].place}: {rows[0].problem}")
    if header.delimiter != ",":
        return rows
    rows = _with_uneven_rows(rows, written)
    return with_split_cells(rows, written) if typed else rows


def _lines(text: str) -> Iterator[str]:
    """Where files were joined, a line may start with a byte order mark."""
    return (line.lstrip("\ufeff") for line in io.StringIO(text, newline=None))


def _candidates(text: str, schema: Schema) -> Iterator[Header]:
    for index, line in enumerate(islice(_lines(text), HEADER_WITHIN)):
        splits = ((delimiter, _line_cells(line, delimiter)) for delimiter in DELIMITERS)
        own = (Header(header_rank(cells, schema), index, one, cells) for one, cells in splits)
        yield max(own, key=lambda header: (header.rank, len(header.cells)))


def _line_cells(line: str, delimiter: str) -> list[str]:
    if _is_markdown(line, delimiter):
        return _markdown_cells(line)
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        return [cell.strip() for cell in cells]
    return []


def _is_markdown(line: str, delimiter: str) -> bool:
    return delimiter == "|" and line.lstrip().startswith("|") and line.rstrip().endswith("|")


def _markdown_cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line)
    return [without_emphasis(cell.strip().replace("\\|", "|")) for cell in cells]


def _row(lines: Sequence[str], start: int, header: Header, typed: bool) -> tuple[list[str], int]:
    """The cells of the row that starts on a line, and the number of lines that it takes."""
    delimiter, first = header.delimiter, lines[start]
    if _is_markdown(lines[header.line], delimiter):
        return _markdown_cells(first), 1
    rest = (lines[index] for index in range(start, len(lines)))
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        raw = next(reader)
    except csv.Error:
        return _typed_cells(first, delimiter), 1
    cells = [cell.strip() for cell in raw]
    # Hardly any cell holds a tab, so quotes around one are more likely a part of the text.
    if delimiter == "\t" and any("\t" in cell for cell in raw):
        last = lines[start + reader.line_num - 1]
        if first.count("\t") == last.count("\t") < len(header.cells):
            return _typed_cells(first, delimiter), 1
        if reader.line_num > 1:
            raise _BadRow(
                f"a quote opens here and closes on line {start + reader.line_num}, with "
                'tabs between. If it is a part of the text, quote its cell and write it as "". '
                "If these lines are one row, take the tabs out of its cells."
            )
    if typed and reader.line_num > 1 and any(swallows_rows(cell, delimiter) for cell in raw):
        raise _BadRow(
            f"a quote opens here and closes on line {start + reader.line_num}, and the lines "
            "between look like rows. Close the quote, or write out what a ditto mark stands for. "
            "If these lines are one cell, save the sheet as .xlsx."
        )
    return cells, reader.line_num


def _typed_cells(line: str, delimiter: str) -> list[str]:
    """The cells of a line in which quotes are text, as in `"Jaws" was directed by`."""
    cells = [cell.strip() for cell in line.split(delimiter)]
    if max(map(len, cells)) > (limit := csv.field_size_limit()):
        raise _BadRow(f"a cell is longer than the limit of {limit:,} characters.")
    for cell in cells if delimiter != "\t" else ():
        if cell.count('"') % 2 or (cell[:1] == cell[-1:] == '"' and not QUOTED.fullmatch(cell)):
            raise _BadRow(
                "a cell's quotes do not close, or the cell is too long. End a quoted "
                'cell with " just before the delimiter, and write a quote inside it as "".'
            )
    return [cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell for cell in cells]


def _with_uneven_rows(rows: list[Row], written: Sequence[str]) -> list[Row]:
    """Where rows differ in length, their length cannot show that a comma has split a cell."""
    width = len(rows[0].cells)
    if all(len(row.cells) == width or row.problem for row in rows):
        return rows
    spaced, checked = _PROSE_COMMA.search(written[0]), rows[:1]
    for row, text in zip(rows[1:], written[1:], strict=True):
        bare = QUOTED.sub('""', text)
        if not row.problem and (
            (not spaced and _PROSE_COMMA.search(bare))
            or (len(row.cells) > width and _THOUSANDS.search(bare))
        ):
            row = row._replace(
                problem=f"the header has {width} cells and this row {len(row.cells)}, and one of "
                "its commas may be a part of the text. Put double quotes around text that holds "
                "a comma, and no space after a comma between cells."
            )
        checked.append(row)
    return checked
