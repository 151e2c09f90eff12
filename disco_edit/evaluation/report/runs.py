"""Saved runs, read back with a score for each record and a line for each probe."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from disco_edit.core.errors import validating
from disco_edit.core.files import read_json
from disco_edit.evaluation import results
from disco_edit.evaluation.edits.cases import Case, Key, ProbeResult, Step, parse
from disco_edit.evaluation.metrics import Scored, Scores, column, error_share, normalise
from disco_edit.evaluation.questions.predictions import Prediction
from disco_edit.evaluation.report.tables import Figure
from disco_edit.evaluation.summary import (
    EDIT_MEASURES,
    KINDS,
    ScoresByGroup,
    by_case,
    edit_columns,
    has_long_targets,
    question_columns,
    score_case,
)

QA = "qa"
_MOSTLY = 0.5  # the share of an answer's tokens from which it counts as outdated, or as a repeat


class _GridPlace(BaseModel):
    index: int = 0
    place: dict[str, Any] = {}


class Point(BaseModel):
    """The scores at one count of a lifelong curve."""

    edits: int = 0
    metrics: dict[str, dict[str, float | None]] = {}
    intervals: dict[str, dict[str, list[float] | None]] = {}
    damage: dict[str, float] = {}

    def figure(self, kind: str, measure: str) -> Figure | None:
        value = self.metrics.get(kind, {}).get(measure)
        return None if value is None else Figure(value, self.intervals.get(kind, {}).get(measure))


class About(BaseModel):
    """What a report takes from summary.json, which the authors' runs lack."""

    config: dict[str, Any] = {}
    seconds: dict[str, float] = {}
    cell: _GridPlace = _GridPlace()
    unedited: Point = Point()
    curve: list[Point] = []

    def setting(self, *keys: str) -> str:
        return next((str(self.config[key]) for key in keys if self.config.get(key)), "")

    @property
    def model(self) -> str:
        return self.setting("model_name", "model")


@dataclass(frozen=True)
class Line:
    """One probe, as the page lists it."""

    kind: str
    edit: str
    question: str
    before: str
    answer: str
    gold: str
    problems: list[str]
    trace: list[Step] = field(default_factory=list)


@dataclass(frozen=True)
class PortabilityProbe:
    original: ProbeResult
    edited: ProbeResult
    scores: Scores


@dataclass
class Run:
    name: str
    about: About
    kind: str = QA
    """`qa`, or the protocol."""
    scored: list[Scored] = field(default_factory=list)
    """For each record, its value in each column of the summary that it has one for."""
    unedited: list[Scored] = field(default_factory=list)
    """The same before the edit."""
    measures: Sequence[str] = ()
    """Those that the user chose for the tables."""
    lines: list[Line] = field(default_factory=list)
    portability: list[PortabilityProbe] = field(default_factory=list)

    @cached_property
    def columns(self) -> dict[str, list[float]]:
        headings = question_columns() if self.kind == QA else edit_columns(self.kind, self.measures)
        return {
            heading: column((one.scores for one in self.scored), heading) for heading in headings
        }


def read_runs(paths: Sequence[Path], measures: Sequence[str] = ()) -> list[Run]:
    """Read each run, and all runs in a folder. A sweep's come in the order of its grid."""
    found: dict[Path, About] = {}
    for path in paths:
        below = [p for p in sorted(path.glob("*/")) if results.result_files(p)]
        files = map(results.result_file, [path] if results.result_files(path) else below or [path])
        own = {file.absolute(): _about(file.with_name(results.SUMMARY)) for file in files}
        found |= dict(sorted(own.items(), key=lambda item: item[1].cell.index))
    places = [f.parent if f.name in (results.RESULTS, results.PREDICTIONS) else f for f in found]
    common = os.path.commonpath([place.parent for place in places])
    runs = []
    for (file, about), place in zip(found.items(), places, strict=True):
        runs.append(run := Run(place.relative_to(common).as_posix(), about))
        (_add_answers if file.suffix.lower() == ".jsonl" else _add_cases)(run, file)
    # EasyEdit records token accuracies alone, so they are what all runs can be compared by.
    usual = {run.kind: ("acc", "success") for run in runs if not any(run.columns.values())}
    return [
        run if run.kind == QA else replace(run, measures=measures or usual.get(run.kind, ()))
        for run in runs
    ]


def _about(path: Path) -> About:
    with validating(str(path)):
        return About.model_validate(read_json(path) if path.is_file() else {})


def _add_answers(run: Run, file: Path) -> None:
    columns = question_columns()
    for one in results.read_lines(file, Prediction):
        (key, scores, split), closed = one.scored(), one.closed_book
        own = {name: scores[m] for name, (subset, m) in columns.items() if subset in (None, split)}
        run.scored.append(Scored(key, own))
        unmoved = closed is not None and normalise(closed) == normalise(one.prediction)
        problems = [] if scores["em"] else ["wrong", *["outdated"] * unmoved]
        kind, gold = (split or "question").replace("_", "-"), " / ".join(one.answers)
        run.lines.append(Line(kind, "", one.question, closed or "", one.prediction, gold, problems))


def _add_cases(run: Run, file: Path) -> None:
    cases = parse(read_json(file), file)
    measures = [one for one in EDIT_MEASURES if one != "rouge_l" or has_long_targets(cases)]
    for number, case in enumerate(cases):
        run.kind, request = case.protocol, case.stored.get("requested_rewrite")
        scored = score_case(case, edited=True)
        record = str(case.stored.get("case_id", number)), _text(request, "prompt")
        run.scored.append(Scored(record, _by_heading(scored, measures)))
        run.unedited.append(Scored(record, _by_heading(score_case(case, edited=False), measures)))
        run.lines += _lines(case, request)
        for key in (key for key in case.post if key[0] == "portability"):
            rows = zip(case.pre.get(key, []), case.post[key], scored[key], strict=False)
            run.portability += (PortabilityProbe(*row) for row in rows)


def _by_heading(scored: ScoresByGroup, measures: Sequence[str]) -> Scores:
    means = {kind: own for kind in KINDS for own in by_case([scored], kind)}
    columns = edit_columns("", measures).items()
    return {heading: means[k][m] for heading, (k, m) in columns if m in means.get(k, ())}


def _lines(case: Case, request: Any) -> Iterator[Line]:
    edit = f"{_text(request, 'prompt')} → {_text(request, 'target_new')}"
    rewrite = case.post.get(("reliability", "rewrite"))
    target = rewrite[0].reference_ids if rewrite else None
    for key, probes in case.post.items():
        for number, result in enumerate(probes):
            original = next(iter(case.pre.get(key, [])[number:]), None)
            before, gold = original and original.text, result.reference
            problems = ["wrong"] if result.acc < 1 else []
            if key[0] == "locality":
                before, gold, problems = gold, "", ["broken locality"] * len(problems)
            elif problems:
                outdated = original.ids if original else None
                suspects = {"outdated": outdated, "repeated target": target}
                problems += [name for name, ids in suspects.items() if _mostly(result, ids)]
            texts = before or "", result.text or "", gold or ""
            yield Line(
                key[0], edit, _question(request, key, number), *texts, problems, result.trace
            )


def _mostly(result: ProbeResult, suspects: list[int] | None) -> bool:
    if not (result.ids and suspects):
        return False
    return error_share(result.ids, suspects, result.reference_ids or []) >= _MOSTLY


def _question(request: Any, key: Key, number: int) -> str:
    own = {"reliability": ("prompt",), "generality": ("rephrase_prompt",)}
    return _text(request, *own.get(key[0], (*key, "prompt")), number=number)


def _text(value: Any, *path: str, number: int = 0) -> str:
    """What a request holds at this path, if anything. A group of several probes is a list."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    value = next(iter(value[number:]), None) if isinstance(value, list) else value
    return "" if value is None else str(value)
