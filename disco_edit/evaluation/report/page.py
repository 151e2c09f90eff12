"""The report's page with its plots, and the files that it exports."""

import io
import math
import textwrap
import warnings
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import matplotlib as mpl
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from disco_edit.evaluation.report.analyses import Chart, charts
from disco_edit.evaluation.report.runs import QA, Run
from disco_edit.evaluation.report.scores import case_table, score_tables, subject_of
from disco_edit.evaluation.report.tables import Table, column_panels, latex

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_MARKERS = "osD^v"  # with the ten colours, they tell fifty series apart
_SPREAD = 0.6  # of the gap between two named places, over which the series are spread
_COLUMNS = 3
_SCORE_COLUMNS = 12  # of a table, which then fits a window of 1,280 pixels
_EXPORTED = "png", "pdf"


@dataclass(frozen=True)
class Section:
    title: str
    tables: list[Table]
    charts: list[Chart]


class Report:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs, self._sections = runs, []
        for kind in dict.fromkeys(run.kind for run in runs):
            own = [run for run in runs if run.kind == kind]
            title = "Questions with a context" if kind == QA else f"Edits: the {kind} protocol"
            title += f", {subject}" if (subject := subject_of(own)) else ""
            self._sections.append(Section(title, score_tables(own), charts(own)))

    def page(self) -> str:
        templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
        return templates.get_template("page.html").render(
            sections=self._sections,
            runs=self._runs,
            cases=[[asdict(line) for line in run.lines] for run in self._runs],
            panels=lambda table: column_panels(table, _SCORE_COLUMNS),
            picture=lambda chart: b64encode(_draw(chart, "svg")).decode(),
        )

    def files(self) -> Iterator[tuple[str, str | bytes]]:
        """Each table and each plot in each of its forms, by file name."""
        tables = [case_table(self._runs)]
        for section in self._sections:
            tables += [*section.tables, *(chart.table() for chart in section.charts)]
            for chart in section.charts:
                yield from ((f"{chart.name}.{form}", _draw(chart, form)) for form in _EXPORTED)
            if curves := [chart for chart in section.charts if chart.logarithmic]:
                name = f"{curves[0].name.partition('-')[0]}-curves"
                yield from ((f"{name}.{form}", _draw_panels(curves, form)) for form in _EXPORTED)
        for table in tables:
            yield f"{table.name}.md", table.markdown()
            yield f"{table.name}.tex", latex(table)
            yield f"{table.name}.csv", "\ufeff" + table.csv()  # Excel needs the byte order mark


def _draw(chart: Chart, form: str) -> bytes:
    """`form` is svg, png or pdf."""
    with _styled():
        figure = Figure((max(5.5, 0.95 * len(chart.places)), 3.4))
        handles = _plot(chart, axes := figure.subplots())
        if len(handles) > 1:
            axes.legend(
                handles.values(), handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
            )
        return _saved(figure, form)


def _draw_panels(charts: Sequence[Chart], form: str) -> bytes:
    """Charts of the same runs in one picture, with one legend."""
    rows = math.ceil(len(charts) / _COLUMNS)
    with _styled():
        figure = Figure((3.2 * _COLUMNS, 2.6 * rows), layout="constrained")
        handles: dict[str, Any] = {}
        for number, chart in enumerate(charts, 1):
            handles |= _plot(chart, figure.add_subplot(rows, _COLUMNS, number))
        figure.legend(handles.values(), handles, loc="outside right upper", frameon=False)
        return _saved(figure, form)


def _plot(chart: Chart, axes: Any) -> dict[str, Any]:
    """Draw the chart, and return the legend's lines by their labels."""
    places, count, handles = chart.places, len(chart.series), {}
    named = any(isinstance(place, str) for place in places)
    for number, (name, points) in enumerate(chart.series.items()):
        shift = _SPREAD * ((number + 0.5) / count - 0.5)
        known = {x: y for x, y in points.items() if y}
        found = {places.index(x) + shift if named else float(x): y for x, y in known.items()}
        style = {"color": f"C{number}", "marker": _MARKERS[number // 10 % len(_MARKERS)]}
        xs, ys = zip(*sorted((x, y.value) for x, y in found.items()), strict=True)
        [handles[name]] = axes.plot(xs, ys, linestyle="" if named else "-", markersize=5, **style)
        for x, y in found.items():
            if y.bounds:
                axes.vlines(x, y.bounds[0], y.bounds[1], color=style["color"], alpha=0.6)
    for value in chart.unedited:
        handles["unedited"] = axes.axhline(value, color="black", linestyle=":", linewidth=1)
    if named:
        axes.set_xticks(range(len(places)), [textwrap.fill(str(place), 12) for place in places])
        axes.set_xlim(-0.5, len(places) - 0.5)
    if chart.logarithmic:
        axes.set(xscale="log", yscale="log" if chart.y == "perplexity" else "linear")
        axes.set_xticks(places, list(map(str, places)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(LogFormatter() if chart.y == "perplexity" else "")
        axes.xaxis.set_minor_formatter("")
    axes.set(title=chart.title, xlabel=chart.x, ylabel=chart.y)
    axes.grid(axis="y", alpha=0.3)
    return handles


@contextmanager
def _styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _saved(figure: Figure, form: str) -> bytes:
    figure.savefig(picture := io.BytesIO(), format=form, dpi=150, bbox_inches="tight")
    return picture.getvalue()
