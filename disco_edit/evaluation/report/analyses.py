"""The papers' analyses, as the data of charts. `page` draws them."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from disco_edit.evaluation.report.runs import QA, Point, PortabilityProbe, Run
from disco_edit.evaluation.report.scores import curve_measure, subject_of
from disco_edit.evaluation.report.tables import Cell, Figure, Table
from disco_edit.evaluation.summary import KINDS

Points = Mapping[str | float, Figure | None]

_THIRDS = "lowest third", "middle third", "highest third"
_DELTA_EDGES, _DELTA_BINS = (0, 0.1, 0.5), ("below 0", "0 to 0.1", "0.1 to 0.5", "over 0.5")
_SHARES = 0, 25, 50, 75, 100


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    x: str
    y: str
    series: Mapping[str, Points]
    logarithmic: bool = False
    """True for a lifelong curve, whose counts of edits grow by factors."""
    unedited: Sequence[float] = ()
    """The unedited model's values, which are drawn as horizontal lines."""
    subject: str = ""
    """The models and the data."""

    @property
    def places(self) -> list[str | float]:
        return list(dict.fromkeys(x for points in self.series.values() for x in points))

    def table(self) -> Table:
        rows: list[list[Cell]] = [
            [name, *map(own.get, self.places)] for name, own in self.series.items()
        ]
        title = ": ".join(filter(None, (self.subject, f"{self.title}, as {self.y} by {self.x}")))
        return Table(self.name, title, ["run", *map(str, self.places)], rows)


def charts(runs: Sequence[Run]) -> list[Chart]:
    """The charts for runs of one kind. A chart that has no data is left out."""
    kind = runs[0].kind

    def chart(name: str, title: str, x: str, y: str, points: Callable[[Run], Points]) -> Chart:
        series = {run.name: own for run in runs if any((own := points(run)).values())}
        return Chart(f"{kind}-{name}", title, x, y, series)

    found = [chart("overview", "Every measure", "measure", "score (%)", _overview), *_curves(runs)]
    found += _along_axes(runs)
    if kind == QA:
        title = "Accuracy against the share of conflicts"
        found.append(chart("conflicts", title, "conflicting questions (%)", "EM (%)", _mixed))
    else:
        found += [
            chart("divergence", "Divergence against OE", "divergence", "OE (%)", _by_divergence),
            chart("delta", "Δ against OE", "mean Δ of the answer's tokens", "OE (%)", _by_delta),
            chart("outdated-delta", "The distribution of Δ", "Δ", "outdated tokens (%)", _outdated),
            chart("tokens", "Gold and outdated tokens", "chosen token", "score (%)", _token_scores),
            chart("shared", "Shared tokens", "old and new answer", "portability F1 (%)", _shared),
        ]
    return [replace(one, subject=subject_of(runs)) for one in found if one.series]


def _overview(run: Run) -> Points:
    return {name: Figure.of(values) for name, values in run.columns.items() if values}


def _curves(runs: Sequence[Run]) -> Iterator[Chart]:
    measure, curved = curve_measure(runs[0]), [run for run in runs if run.about.curve]

    def figure(point: Point, name: str) -> Figure | None:
        return Figure(point.damage[name]) if name in point.damage else point.figure(name, measure)

    labels = dict.fromkeys(KINDS, f"{measure} (%)") | {
        "fluency": "bits",
        "perplexity": "perplexity",
    }
    for name, label in labels.items():
        every: dict[str, Points] = {
            run.name: {point.edits: figure(point, name) for point in run.about.curve}
            for run in curved
        }
        series = {run: points for run, points in every.items() if any(points.values())}
        before = (run.about.unedited.damage for run in curved)
        unedited = sorted({round(damage[name], 2) for damage in before if name in damage})
        stem = f"{runs[0].kind}-curve-{name}"
        yield Chart(stem, name.title(), "edits", label, series, logarithmic=True, unedited=unedited)


def _along_axes(runs: Sequence[Run]) -> Iterator[Chart]:
    """For each numeric axis of a sweep, a line for each setting of the other axes."""
    kind = runs[0].kind
    measure = "em" if kind == QA else max(runs[0].columns, key=lambda h: "portability" in h)
    lines: dict[str, dict[str, dict[str | float, Figure | None]]] = defaultdict(dict)
    for run in (run for run in runs if run.columns[measure]):
        place, folder = run.about.cell.place, run.name.rpartition("/")[0]
        for axis in (axis for axis, value in place.items() if _is_scale(axis, value)):
            rest = [f"{other}={value}" for other, value in place.items() if other != axis]
            line = lines[axis].setdefault(" ".join([folder, *rest]).strip() or "all", {})
            line[place[axis]] = Figure.of(run.columns[measure])
    for number, (axis, series) in enumerate(lines.items(), 1):
        yield Chart(f"{kind}-axis-{number}", f"Along {axis}", axis, f"{measure} (%)", series)


def _is_scale(axis: str, value: object) -> bool:
    return axis != "seed" and type(value) in (int, float)


def _mixed(run: Run) -> Points:
    """What a test set with each share of conflicting questions would score."""
    splits = run.columns["conflicting em"], run.columns["non-conflicting em"]
    if not all(splits):
        return {}
    conflicting, other = (fmean(split) for split in splits)
    return {
        share: Figure(round(share * conflicting + (100 - share) * other, 2)) for share in _SHARES
    }


def _by_divergence(run: Run) -> Points:
    return _oe_by_thirds(run, [probe.edited.divergence for probe in run.portability])


def _by_delta(run: Run) -> Points:
    deltas = (_deltas(probe).values() for probe in run.portability)
    return _oe_by_thirds(run, [fmean(own) if own else None for own in deltas])


def _oe_by_thirds(run: Run, xs: Sequence[float | None]) -> Points:
    measured = zip(xs, run.portability, strict=True)
    known = [(x, p.scores["oe"]) for x, p in measured if "oe" in p.scores and x is not None]
    ranked, count = [oe for _, oe in sorted(known, key=lambda pair: pair[0])], len(known)
    return {
        name: Figure.of(ranked[n * count // 3 : (n + 1) * count // 3])
        for n, name in enumerate(_THIRDS)
    }


def _outdated(run: Run) -> Points:
    bins = [
        bisect(_DELTA_EDGES, delta)
        for probe in run.portability
        for step, delta in _deltas(probe).items()
        if _role(probe, step) == "outdated"
    ]
    return {name: Figure.of([own == n for own in bins]) for n, name in enumerate(_DELTA_BINS)}


def _token_scores(run: Run) -> Points:
    groups: dict[str | None, list[float]] = defaultdict(list)
    for probe in run.portability:
        for step, score in enumerate(probe.edited.probs):
            groups[_role(probe, step)].append(score)
    return {role: Figure.of(groups[role]) for role in ("gold", "outdated")}


def _shared(run: Run) -> Points:
    groups: dict[str, list[float]] = {"share no token": [], "share a token": []}
    for probe in (probe for probe in run.portability if "f1" in probe.scores):
        shares = set(probe.original.ids or ()) & set(probe.edited.reference_ids or ())
        groups["share a token" if shares else "share no token"].append(probe.scores["f1"])
    return {name: Figure.of(values) for name, values in groups.items()}


def _deltas(probe: PortabilityProbe) -> dict[int, float]:
    steps = enumerate(probe.edited.trace)
    return {
        step: edited - original for step, (_, edited, original, _) in steps if original is not None
    }


def _role(probe: PortabilityProbe, step: int) -> str | None:
    token = set((probe.edited.ids or [])[step : step + 1])
    if token & set(probe.edited.reference_ids or ()):
        return "gold"
    return "outdated" if token & set(probe.original.ids or ()) else None
