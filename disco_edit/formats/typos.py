"""Commas and quotes in a typed table of facts that would silently change what a row says.

`memory import` refuses an unquoted comma inside a number or a sentence, and a quoted cell whose
later lines look like rows.
"""

import re
from collections.abc import Sequence

from disco_edit.formats.blocks import FULL_STOP, QUESTION_MARK
from disco_edit.formats.tables import Row, column_letter, column_name

QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')

_BEFORE_THOUSANDS = re.compile(r"(?<![\w.])[1-9]\d{0,2}$")
_THOUSANDS = re.compile(r"\d{3}(?!\d)")
_MONEY = re.compile(r"[$€£¥₹] ?\d{1,3},\d{2,3}(?!\d)")
_NUMBERS = "", "id", "case_id", "ground_truth"  # columns in which a bare number is usual


def swallows_rows(cell: str, delimiter: str) -> bool:
    """Whether the later lines of a quoted cell look like rows that a stray quote has taken in."""
    later, mark = [line for line in cell.split("\n")[1:] if line.strip()], re.escape(delimiter)
    bare = re.compile(rf"\D{mark}\S|{mark}[^\s\d]")
    return bool(later) and (
        any(re.search(rf"[?？] *{mark}", line) for line in later)
        or all(bare.search(line) for line in [*later[:-1], f'{later[-1]}"'])
    )


def with_split_cells(rows: Sequence[Row], written: Sequence[str]) -> list[Row]:
    """The header and the rows, with a problem in each row where a comma may be text."""
    names = [column_name(cell) for cell in rows[0].cells]
    parts = [QUOTED.sub('""', text).rstrip().split(",") for text in written]
    tight = not _is_spaced(parts[0]) and not all(map(_is_spaced, parts[1:]))
    numeric = {n for n, name in enumerate(names) if name in _NUMBERS} | {
        n
        for own in parts[1:]
        for n in range(1, len(own))
        if own[n][:1].isdigit() and not _splits_number(own[n - 1], own[n])
    }
    checked = [rows[0]]
    for row, own in zip(rows[1:], parts[1:], strict=True):
        pairs = range(min(len(own), len(names)) - 1)
        split = (n for n in pairs if names[n] not in _NUMBERS and _splits(own, n, numeric, tight))
        if not row.problem and (n := next(split, None)) is not None:
            row = row._replace(
                problem=f"the comma after column {column_letter(n)} may be a part of the text, in "
                f"{f'{own[n][-30:]},{own[n + 1][:30]}'!r}. Put double quotes around each cell "
                "there, or save the sheet as .xlsx."
            )
        checked.append(row)
    return checked


def _is_spaced(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:] if cell)


def _splits_number(left: str, right: str) -> bool:
    return bool(_BEFORE_THOUSANDS.search(left[-5:]) and _THOUSANDS.match(right))


def _splits(cells: Sequence[str], n: int, numeric: set[int], tight: bool) -> bool:
    """Whether the comma after cell `n` may be text. A `tight` file has no spaces after commas."""
    left, right = cells[n : n + 2]
    if right[:1].isdigit():
        is_money = any(m.start() < len(left) < m.end() for m in _MONEY.finditer(f"{left},{right}"))
        return is_money or (_splits_number(left, right) and n + 1 not in numeric)
    if not (right.startswith(" ") and left.strip() and right.strip()) or '"' in left + right:
        return False
    if _is_spaced(cells) and QUESTION_MARK.search(cells[0].rstrip()):
        return False
    if left.rstrip().endswith(("?", "？", ":")) or left.endswith(" "):
        return False
    return tight or not _is_spaced(cells) or bool(n == 0 and FULL_STOP.search(cells[-1]))
