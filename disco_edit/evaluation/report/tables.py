"""The report's tables, and their export to Markdown, CSV and LaTeX with all text escaped."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from statistics import fmean

import numpy as np

from disco_edit.evaluation.metrics import interval
from disco_edit.formats.tables import as_text

_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[*"},  # after a row's \\, these would be its options
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"Δ": r"$\Delta$", "→": r"$\to$", "±": r"$\pm$", "α": r"$\alpha$", "λ": r"$\lambda$"},
    **{"×": r"$\times$", "−": "$-$"},
}
_PANEL_COLUMNS = 6  # of scores; with more, the type would shrink too far on a one-column page
_FLOAT_LINES = 42


@dataclass(frozen=True)
class Figure:
    """A mean in %, with its 95% interval."""

    value: float
    bounds: Sequence[float] | None = None
    signed: bool = False
    deviation: float | None = None
    """In place of an interval, the standard deviation over seeds."""

    @classmethod
    def of(cls, values: Collection[float], signed: bool = False) -> "Figure | None":
        """One value gives no interval."""
        bounds = interval([*values]) if len(values) > 1 else None
        return cls(round(100 * fmean(values), 2), bounds, signed) if values else None

    def __str__(self) -> str:
        return " ".join(self.parts()).strip()

    def parts(self) -> tuple[str, str]:
        """The value, and its interval or deviation."""
        form = "+.1f" if self.signed else ".1f"
        bounds = ", ".join(format(bound, form) for bound in self.bounds or ())
        spread = "" if self.deviation is None else f"± {self.deviation:.1f}"
        return format(self.value, form), f"[{bounds}]" if bounds else spread


Cell = str | float | Figure | None


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its file names."""
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    """What the columns mean."""
    best: Collection[tuple[int, int]] = ()
    """The row and the column of each value that is the best of its column."""

    def texts(self) -> list[list[str]]:
        """The header and the rows, each cell on one line."""
        return [
            ["" if cell is None else " ".join(str(cell).split()) for cell in row]
            for row in (self.header, *self.rows)
        ]

    def markdown(self) -> str:
        def plain(text: str) -> str:
            return re.sub(r"[\\`*_<>|&~$#@:]|(?<=\])[(\[]|(?<=www)\.", r"\\\g<0>", text)

        header, *rows = ([plain(text) for text in row] for row in self.texts())
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        return "\n".join([*lines, *(f"\n{plain(note)}" for note in self.notes), ""])

    def csv(self) -> str:
        """A figure takes three columns of numbers, or two with a deviation."""
        cells = (cell for row in self.rows for cell in row)
        seeded = any(isinstance(cell, Figure) and cell.deviation is not None for cell in cells)
        wide = {n for row in self.rows for n, cell in enumerate(row) if isinstance(cell, Figure)}

        def spread(cell: Cell, width: int) -> list[Cell]:
            if isinstance(cell, Figure):
                rest: Sequence[Cell] = [cell.deviation] if seeded else cell.bounds or [None, None]
                return [cell.value, *rest]
            return [as_text(cell) if isinstance(cell, str) else cell] * width

        parts = ("", " sd") if seeded else ("", " low", " high")
        ends = [parts if n in wide else ("",) for n in range(len(self.header))]
        writer = csv.writer(file := io.StringIO())
        names = (name + end for name, own in zip(self.header, ends, strict=True) for end in own)
        writer.writerow(spread(name, 1)[0] for name in names)
        for row in self.rows:
            writer.writerow(v for n, cell in enumerate(row) for v in spread(cell, len(ends[n])))
        return file.getvalue()


def latex(table: Table) -> str:
    """A wide table is set as several panels, and a long one continues in further floats."""
    panels = column_panels(table, _PANEL_COLUMNS)
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    height = 1 + any(_spread(cell) for row in table.rows for cell in row)
    count = max(1, (_FLOAT_LINES // len(panels) - 3) // height)
    for start in range(0, max(1, len(table.rows)), count):
        rows = range(len(table.rows))[start : start + count]
        if start:
            lines.append(r"\clearpage")  # LaTeX can hold back only a few dozen floats
        caption = f"{table.title} (continued)." if start else f"{table.title}."
        caption = " ".join([caption, *(() if start else table.notes)])
        lines += r"\begin{table*}[tp]", r"\centering\small\setlength{\tabcolsep}{4pt}"
        lines.append(rf"\caption{{{_escaped(caption)}}}\smallskip")
        if not start:
            lines.append(rf"\label{{tab:{table.name}}}")
        lines += (line for columns in panels for line in _tabular(table, rows, columns))
        lines.append(r"\end{table*}")
    return "\n".join([*lines, ""])


def column_panels(table: Table, most: int) -> list[list[int]]:
    """The columns of each panel. Those before the first score name the row, and are repeated."""
    width = len(table.header)
    scores = (c for row in table.rows for c, cell in enumerate(row) if isinstance(cell, Figure))
    first = min(scores, default=width)
    shares = np.array_split(range(first, width), ceil((width - first) / most) or 1)
    return [[*range(first), *share.tolist()] for share in shares]


def _tabular(table: Table, rows: range, columns: Sequence[int]) -> Iterator[str]:
    """Each interval stands under its value. The table shrinks to the line's width if it must."""
    textual = (all(isinstance(row[c], str) for row in table.rows) for c in columns)
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{''.join('l' if is_text else 'c' for is_text in textual)}}}"
    yield r"\toprule"
    yield " & ".join(_heading(table.header[c]) for c in columns) + r" \\"
    yield r"\midrule"
    for r in rows:
        values = " & ".join(_value(table.rows[r][c], (r, c) in table.best) for c in columns)
        if any(spreads := [_spread(table.rows[r][c]) for c in columns]):
            yield values + r" \\[-2pt]"
            yield " & ".join(one and rf"{{\scriptsize {one}}}" for one in spreads) + r" \\"
        else:
            yield values + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}}\par\smallskip"


def _value(cell: object, bold: bool) -> str:
    text = cell.parts()[0].replace("-", "−") if isinstance(cell, Figure) else cell
    escaped = "" if text is None else _escaped(str(text))
    return rf"\textbf{{{escaped}}}" if bold else escaped


def _spread(cell: object) -> str:
    return _escaped(cell.parts()[1].replace("-", "−")) if isinstance(cell, Figure) else ""


def _heading(text: str) -> str:
    """A heading of two words takes two lines, which keeps the table narrow."""
    words = _escaped(text).split()
    if len(words) == 2:
        return rf"\shortstack{{\strut {words[0]}\\\strut {words[1]}}}"
    return " ".join(words)


def _escaped(text: str) -> str:
    """pdfLaTeX knows few characters past Latin-1, so another is shown by its code point."""
    escaped = " ".join(text.split()).translate(str.maketrans(_ESCAPES))
    return re.sub(r"[^ -~À-Ïà-ïÑ-Öñ-öØ-Üø-üß]", lambda one: f"(U+{ord(one[0]):04X})", escaped)
