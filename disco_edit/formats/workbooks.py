"""The rows of an Excel workbook, with numbers and dates as its cells show them in English."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from disco_edit.core.dates import DateCell
from disco_edit.core.errors import InputError, one_line
from disco_edit.formats.tables import (
    HEADER_WITHIN,
    Row,
    Schema,
    column_name,
    header_rank,
    no_header,
    warn_of_skipped,
)

SUFFIXES = ".xlsx", ".xlsm"
MAX_UNPACKED = 64 * 2**20
MAX_CELLS = 5_000_000

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+):[A-Z]+(\d+)"')

# Quoted and escaped text, a bracket, padding, or the end of a section.
_LITERAL = r'"[^"]*"?|\\.|\[[^\]]*\]|[_*].|;'
_DATE_TOKEN = re.compile(rf"{_LITERAL}|am/pm|a/p|y+|m+|d+|h+|s+|\.0+|.", re.IGNORECASE)
_NUMBER_TOKEN = re.compile(rf"{_LITERAL}|general|e[+-]0+|.", re.IGNORECASE)
# These two formats follow the viewer's region, which the file does not record.
_REGIONAL = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_CONDITION = re.compile(r"\[([<>=]+)(-?[\d.]+)\]")
_FRACTION = re.compile(
    r"(?P<before>.*?)(?P<whole>[#0?,]+ )?[#0?]+/(?P<denominator>[1-9]\d*|[#?]+)(?P<after>.*)"
)
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DIGITS = "0", "#", "?"


def unpacked_size(path: Path) -> int:
    """The size that the archive declares, beyond which `zipfile` never unpacks."""
    with _errors(path), ZipFile(path) as archive:
        return sum(part.file_size for part in archive.infolist())


def workbook_tables(path: Path, schema: Schema) -> list[list[Row]]:
    """The header and the rows under it, for each visible sheet that is read."""
    if unpacked_size(path) > MAX_UNPACKED:
        raise InputError(
            f"{path}: holds more than {MAX_UNPACKED // 2**20} MiB when unpacked, which is the "
            "limit. Save the sheet as 'CSV UTF-8'."
        )
    sheets, hidden = _sheets(path)
    ranks = {
        title: [header_rank(row.cells, schema) for row in rows[:HEADER_WITHIN]]
        for title, rows in sheets.items()
    }
    if not (best := max((rank for own in ranks.values() for rank in own), default=0)):
        top = (row.cells for rows in sheets.values() for row in rows[:HEADER_WITHIN])
        raise no_header(str(path), top, schema)
    starts = {title: own.index(best) for title, own in ranks.items() if best in own}
    if schema.typed:  # a sheet of sentences has one column
        firsts = {title: rows[0].cells for title, rows in sheets.items() if rows}
        single = (
            t for t, cells in firsts.items() if column_name("".join(cells)) in schema.first_names
        )
        starts = dict.fromkeys(single, 0) | starts
    elif len(starts) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(map(repr, starts))} each have a table. "
            "Hide all but one of them, or save each in a file of its own."
        )
    unread = {title: rows for title, rows in sheets.items() if rows and title not in starts}
    if schema.typed:
        skipped = [*unread, *hidden]
    else:
        skipped = [title for title, rows in unread.items() if rows[1:] or rows[0].cells[1:]]
    if skipped:
        warnings.warn(
            f"{path}: these sheets are skipped, since they are hidden or have no header: "
            f"{', '.join(map(repr, skipped))}. To read one, show it and name its columns.",
            stacklevel=2,
        )
    for title, start in starts.items():
        warn_of_skipped(sheets[title][:start], sheets[title][start], str(path))
    return [rows[starts[title] :] for title, rows in sheets.items() if title in starts]


@contextmanager
def _errors(path: Path) -> Iterator[None]:
    """The zip, XML and workbook parsers raise errors of many types for a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{path}: cannot be read as an Excel workbook ({one_line(error)}). Save it again as "
            ".xlsx without a password, or give it the extension of its format."
        ) from error


def _sheets(path: Path) -> tuple[dict[str, list[Row]], list[str]]:
    """The rows of each visible sheet, and the titles of the hidden ones."""
    from openpyxl import load_workbook  # slow to import, and only workbooks need it

    with (
        _errors(path),
        warnings.catch_warnings(),
        path.open("rb") as first,  # openpyxl leaves a file of its own open after an error
        path.open("rb") as second,
        closing(load_workbook(first, read_only=True, data_only=True, keep_links=False)) as values,
        closing(load_workbook(second, read_only=True, keep_links=False)) as formulas,
    ):
        warnings.filterwarnings("ignore", module="openpyxl")
        visible = [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"]
        room = MAX_CELLS // max(1, len(visible))
        hidden = [sheet.title for sheet in values.worksheets if sheet not in visible]
        return {s.title: list(_rows(s, formulas[s.title], path, room)) for s in visible}, hidden


def _rows(sheet: Any, formulas: Any, path: Path, room: int) -> Iterator[Row]:
    """The rows that are not empty. A merged cell gives its text to each of its rows."""
    with sheet._get_source() as xml:  # a read-only sheet has no list of its merged cells
        last_rows = {start.decode(): int(end) for start, end in _MERGED.findall(xml.read())}
    merged: dict[int, tuple[int, str]] = {}
    sheet.reset_dimensions()  # some programs declare a wrong size
    formulas.reset_dimensions()
    for number, (row, written) in enumerate(zip(sheet.rows, formulas.rows, strict=True), 1):
        place, cells = f"sheet {sheet.title!r}, row {number}", {}
        merged = {column: span for column, span in merged.items() if span[0] >= number}
        if (room := room - 1 - max([len(row), *merged])) < 0:
            raise InputError(
                f"{path}: {place}: is past the limit of {MAX_CELLS:,} cells, empty ones included, "
                "which the visible sheets share. Save the sheet as 'CSV UTF-8'."
            )
        for column, (cell, source) in enumerate(zip(row, written, strict=True)):
            if cell.value is not None:
                cells[column] = _shown(cell)
                if cell.coordinate in last_rows:
                    merged[column] = last_rows[cell.coordinate], cells[column]
            elif source.data_type == "f" and cell.data_type != "str":
                raise InputError(
                    f"{path}: {place}: the formula in {cell.coordinate} has no saved result. "
                    "Open the file in a spreadsheet program, and save it."
                )
        if any(cells.values()):
            cells = {column: text for column, (_, text) in merged.items()} | cells
            yield Row(place, [cells.get(column, "") for column in range(max(cells) + 1)])


def _shown(cell: Any) -> str:
    value, style = cell.value, cell.number_format[:255]  # the longest format that Excel allows
    if isinstance(value, str):
        from openpyxl.utils.escape import unescape  # as in `_sheets`

        return str(unescape(value)).replace("\r\n", "\n").strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _shown_number(value, style)
    text = _shown_date(value, style)
    return DateCell.of(text, value) if isinstance(value, date) else text


def _shown_date(value: datetime | date | time | timedelta, style: str) -> str:
    if isinstance(value, timedelta) and value < timedelta():
        return "-" + _shown_date(-value, style)
    tokens = _sections(_DATE_TOKEN.findall(_REGIONAL.get(style, style)))[0]
    codes = [token.lower() for token in tokens]
    units = [code.lstrip("[")[0] if re.match(r"\[?[ymdhs]", code) else "" for code in codes]
    moment = _moment(value)
    if "s" in units:  # Seconds are rounded to the digits shown, and larger units are cut.
        decimals = max(len(code) - 1 if code.startswith(".0") else 0 for code in codes)
        moment += timedelta(seconds=0.5 / 10**decimals)
    hour = (moment.hour % 12 or 12) if {"am/pm", "a/p"} & set(codes) else moment.hour
    parts = []
    for n, (token, code) in enumerate(zip(tokens, codes, strict=True)):
        before, after = "".join(units[:n])[-1:], "".join(units[n + 1 :])[:1]
        month = moment.minute if before == "h" or after == "s" else moment.month
        numbers = {"m": month, "d": moment.day, "h": hour, "s": moment.second}
        if re.fullmatch(r"\[(h+|m+|s+)\]", code):
            seconds = (moment - _moment(time())).total_seconds()
            parts.append(f"{int(seconds // _SECONDS[code[1]]):0{len(code) - 2}}")
        elif code in ("am/pm", "a/p"):
            parts.append(token.split("/")[moment.hour >= 12])
        elif code[0] == "y":
            parts.append(f"{moment:%Y}" if len(code) > 2 else f"{moment:%y}")
        elif code[0] in "md" and len(code) > 2:
            directive = {"m": "%b", "d": "%a"}[code[0]]
            parts.append(format(moment, directive.upper() if len(code) > 3 else directive))
        elif code[0] in numbers:
            parts.append(f"{numbers[code[0]]:0{min(len(code), 2)}}")
        elif code.startswith(".0"):
            parts.append(f".{moment:%f}"[: len(code)])
        else:
            parts.append(_text(token))
    return "".join(parts).strip()


def _shown_number(value: float, style: str) -> str:
    """A narrow column would show a long code as 1.23457E+12, so General never uses an exponent."""
    style = style.replace('_)_("$"', '_);_("$"')  # openpyxl's Accounting lacks its semicolons
    sections = _sections(_NUMBER_TOKEN.findall(style))
    chosen = next((n for n, own in enumerate(sections) if _applies(own, n, sections, value)), 0)
    unsigned = chosen == 1 and not any(map(_CONDITION.fullmatch, sections[0]))
    tokens, sign, size = sections[chosen], "-" * (value < 0 and not unsigned), abs(value)
    tokens = [" " if token in ("\\ ", '" "') else token for token in tokens]
    if "?" in tokens and "/" in tokens and (fraction := _FRACTION.fullmatch("".join(tokens))):
        return sign + _fraction(Fraction(size), fraction)
    exact = Decimal(str(size) if size == int(size) else f"{size:.15g}")
    places = [n for n, token in enumerate(tokens) if token in _DIGITS]
    if not places:
        general = f"{exact.normalize():f}"
        texts = (general if t.lower() in ("general", "@") else _text(t) for t in tokens)
        return sign + "".join(texts).strip()
    first, last = places[0] - (tokens[places[0] - 1] == "."), places[-1] + 1
    number, after = exact * 100 ** tokens.count("%"), tokens[last:]
    while after[:1] == [","]:  # a comma after the digits counts in thousands
        number, after = number / 1000, after[1:]
    if after and re.fullmatch(r"(?i)e[+-]0+", after[0]):
        decimals = max(0, last - first - 2)
        digits, after = f"{float(number):.{decimals}E}", after[1:]
    else:
        digits = _digits(number, tokens[first:last])
    return sign + "".join([*map(_text, tokens[:first]), digits, *map(_text, after)]).strip()


def _applies(tokens: list[str], number: int, sections: list[list[str]], value: float) -> bool:
    """Without conditions, the sections are for positive numbers, negative numbers and zero."""
    for condition in filter(None, map(_CONDITION.fullmatch, tokens)):
        bound = float(condition[2])
        return ("<" if value < bound else ">" if value > bound else "=") in condition[1]
    if number == len(sections) - 1 or number == 2 or any(map(_CONDITION.fullmatch, sections[0])):
        return True
    return value < 0 if number else value > 0 or (value == 0 and len(sections) == 2)


def _fraction(size: Fraction, style: re.Match[str]) -> str:
    """A number after the slash fixes the denominator, and placeholders limit its digits."""
    if style["denominator"].isdigit():
        denominator = int(style["denominator"])
        numerator = int(size * denominator + Fraction(1, 2))
    else:
        limit = 10 ** len(style["denominator"]) - 1
        numerator, denominator = size.limit_denominator(limit).as_integer_ratio()
    whole, numerator = divmod(numerator, denominator) if style["whole"] else (0, numerator)
    digits = f"{whole or ''} {numerator}/{denominator}".strip() if numerator else str(whole)
    before, after = (map(_text, _NUMBER_TOKEN.findall(style[end])) for end in ("before", "after"))
    return "".join([*before, digits, *after]).strip()


def _digits(number: Decimal, tokens: list[str]) -> str:
    point = tokens.index(".") if "." in tokens else len(tokens)
    left, decimals = tokens[:point], [token for token in tokens[point:] if token in _DIGITS]
    rounded = number.quantize(Decimal(10) ** -len(decimals), context=Context(400, ROUND_HALF_UP))
    integer, _, fraction = f"{rounded:f}".partition(".")
    integer = integer.lstrip("0").zfill(left.count("0"))
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    if "," in left and integer:
        integer = re.sub(r"\B(?=(?:\d{3})+$)", ",", integer)
    elif any(token not in _DIGITS for token in left):  # such as a telephone number
        unused, parts = list(integer), []
        for token in reversed(left):
            parts.append((unused.pop() if unused else "") if token in _DIGITS else _text(token))
        integer = "".join([*unused, *reversed(parts)]).lstrip(",")
    return f"{integer}.{fraction}" if fraction else integer


def _moment(value: datetime | date | time | timedelta) -> datetime:
    start = datetime(1900, 1, 1)
    if isinstance(value, timedelta):
        return start + value
    if isinstance(value, time):
        return datetime.combine(start, value)
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def _sections(tokens: list[str]) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in tokens:
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _text(token: str) -> str:
    """What a literal shows. Of the brackets, only a currency's shows anything."""
    if token[0] == "[":
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    return "" if token[0] in "_*" else token.strip('"').removeprefix("\\")
