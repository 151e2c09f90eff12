"""Results and tables of scores go to stdout; progress and warnings go to stderr."""

import logging
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean, stdev
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from disco_edit.core.errors import one_line
from disco_edit.evaluation.questions.predictions import SPLITS
from disco_edit.evaluation.summary import (
    GATE_MEASURES,
    KINDS,
    MEASURES,
    Summary,
    by_seed,
    of_kind,
    summary_figures,
)

T = TypeVar("T")

# Control characters, line separators, and the marks that reverse the direction of text.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escaped(text: str, keep: str = "") -> str:
    """The text with its control characters written as `\\n` or `\\x1b`, but for those in `keep`."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else repr(found[0])[1:-1], text)


def show(*cells: object) -> None:
    """Print one line, with tabs between its cells, that no fact or answer can break or fake."""
    print("\t".join(escaped(str(cell)) for cell in cells))


def note(message: str) -> None:
    print(escaped(message), file=sys.stderr)


@contextmanager
def showing_warnings() -> Iterator[None]:
    logger, handler = logging.getLogger("disco_edit"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {one_line(message)}")
            yield
    finally:
        logger.removeHandler(handler)


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """`items`, under a progress bar."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=1) as progress:
        yield from progress.track(items, total=total, description=label)


def collect(items: Iterable[T], total: int, label: str) -> list[T]:
    return list(track(items, label, total))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Cells are printed as text, never as markup, and never cut to the terminal's width."""
    table = Table(
        *header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )
    for row in rows:
        table.add_row(*(Text(escaped(cell)) for cell in row))
    print(title)
    Console(width=10_000).print(table)
    print()


def print_scores(summary: Summary, title: str) -> None:
    further = "rouge_l", "success", *GATE_MEASURES
    measures = [*MEASURES[summary["protocol"]]]
    measures += (name for name in further if name in summary["metrics"]["reliability"])
    counted = "cut" in summary

    def row(label: str, part: Summary, cut: str = "") -> list[str]:
        return [label, *(score_cell(part, name) for name in measures), *[cut] * counted]

    rows = []
    for kind in KINDS:
        rows.append(row(kind, of_kind(summary, kind), _cut_cell(summary, [kind])))
        if len(groups := summary["groups"].get(kind, {})) > 1:
            rows += [row(f"  {name} (N = {own['n']})", own) for name, own in groups.items()]
        if (unedited := summary["unedited"])["cases"].get(kind):
            rows.append(row("  unedited", of_kind(unedited, kind), _cut_cell(unedited, [kind])))
    title += f": {summary['protocol']} protocol, N = {summary['n']}, in % [95% interval]"
    print_table(title, ["", *measures, *["cut"] * counted], rows)
    if any(own["answers"] for own in summary.get("cut", {}).values()):
        print("An answer that is cut ran into max_new_tokens, and is scored as far as it came.")
    portability = of_kind(summary, "portability")
    for name, meaning in (("oe", "outdated tokens"), ("te", "tokens of the target")):
        if (value := score_cell(portability, name)) != "-":
            print(f"{name.upper()} {value}  {meaning} in the portability answers")
    if (score := summary.get("success_harmonic_mean")) is not None:
        before = summary["unedited"]["success_harmonic_mean"]
        print(f"Harmonic mean of the three success scores: {score:.2f} (unedited: {before:.2f})")
    if "curve" in summary:
        print()
        _print_curve(summary)


def _cut_cell(scores: Summary, kinds: Sequence[str] = KINDS) -> str:
    counts = [own for kind, own in scores.get("cut", {}).items() if kind in kinds]
    cut, total = (sum(own[key] for own in counts) for key in ("answers", "of"))
    return f"{cut} of {total}" if total else "-"


def _print_curve(summary: Summary) -> None:
    measure = "acc" if summary["protocol"] == "paper" else "em"
    damage = summary["unedited"]["damage"]
    rows = [["0", *[""] * len(KINDS), *(f"{value:.5g}" for value in damage.values())]]
    for point in summary["curve"]:
        scores = (score_cell(of_kind(point, kind), measure) for kind in KINDS)
        rows.append([str(point["edits"]), *scores, *(f"{v:.5g}" for v in point["damage"].values())])
    title = f"All edits so far: {measure} in % [95% interval], and the damage"
    print_table(title, ["edits", *KINDS, *damage], rows)


def print_answer_scores(summaries: Mapping[str, Summary], title: str) -> None:
    """One row for each decoder and split. Where there is a baseline, the gains follow."""
    first = next(iter(summaries.values()))
    measures = ["em", "f1", "substring"] if first["counts"]["yes_no"] < first["n"] else []
    measures += ["accuracy"] if first["counts"]["yes_no"] else []
    for heading, blocks, sign in with_gains(summaries, title, "Gain over"):
        rows = [
            [split.replace("_", "-"), name, str(part["n"])]
            + [score_cell(part, m, sign, 1) for m in measures]
            for split in ("all", *SPLITS)
            for name, block in blocks.items()
            if (part := block.get(split, block))["n"]
        ]
        print_table(heading, ["questions", "decoder", "N", *measures], rows)
    for name, summary in summaries.items():
        if cut := summary["counts"].get("answers_cut"):
            print(f"{name}: {cut} of {summary['n']} answers were cut at --max_new_tokens.")


def with_gains(
    summaries: Mapping[str, Summary], title: str, gain: str
) -> Iterator[tuple[str, Mapping[str, Summary], str]]:
    """The title, the figures and the sign format of the scores' table, then of the gains'."""
    yield f"{title}: in % [95% interval]", summaries, ""
    if gains := {name: s["difference"] for name, s in summaries.items() if "difference" in s}:
        baseline = next(iter(gains.values()))["baseline"]
        yield f"{gain} {baseline}, in points [paired 95% interval]", gains, "+"


def print_runs(summaries: Mapping[str, Summary]) -> None:
    """A row for each run, with its main figures."""
    figures = {name: summary_figures(summary) for name, summary in summaries.items()}
    columns = list(dict.fromkeys(column for own in figures.values() for column in own["metrics"]))
    counted = any("cut" in summary for summary in summaries.values())
    rows = [
        [name, str(summaries[name]["n"]), *(score_cell(own, c) for c in columns)]
        + [_cut_cell(summaries[name])] * counted
        for name, own in figures.items()
    ]
    print_table("In % [95% interval]", ["", "N", *columns, *["cut"] * counted], rows)
    places = {name: summary.get("cell", {}).get("place", {}) for name, summary in summaries.items()}
    rows = [
        [label, str(len(names))]
        + [_mean_and_sd([figures[name]["metrics"].get(c) for name in names]) for c in columns]
        for label, names in by_seed(places).items()
    ]
    if rows:
        print_table("Mean ± standard deviation over the seeds", ["", "seeds", *columns], rows)


def score_cell(part: Summary, key: str, sign: str = "", places: int = 0, decimals: int = 2) -> str:
    """A figure of a summary's `metrics`, with its interval to this many `places`."""
    value, bounds = part["metrics"].get(key), part["intervals"].get(key)
    interval = ", ".join(f"{bound:{sign}.{places}f}" for bound in bounds or ())
    return "-" if value is None else f"{value:{sign}6.{decimals}f} [{interval}]".removesuffix(" []")


def _mean_and_sd(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{fmean(known):.2f} ± {stdev(known):.2f}" if len(known) > 1 else "-"
