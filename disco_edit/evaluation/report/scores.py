"""The report's tables of scores, with the meaning of each measure."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean, harmonic_mean, stdev

from disco_edit.evaluation.metrics import column, differences
from disco_edit.evaluation.report.runs import QA, Point, Run
from disco_edit.evaluation.report.tables import Cell, Figure, Table
from disco_edit.evaluation.summary import KINDS, by_seed

_SUCCESSES = [f"{kind} success" for kind in KINDS[:3]]
_HARMONIC = "success (harmonic)"
_LOWER_IS_BETTER = "OE", "TE", "perplexity"
_NOT_RANKED = "run", "N", "against", "seconds", "seeds", "edits"
_PROBES = (
    "Reliability asks the edit's prompt, generality a paraphrase, and portability a question that "
    "needs reasoning from the edit. Locality compares an unrelated question's answer with the "
    "unedited model's."
)
_TEACHER_FORCED = (
    "The scores are teacher-forced: each token is predicted after the gold answer's earlier ones, "
    "so the predicted text is not an answer that the model would give."
)
_MEANINGS = {
    "f1": "f1 is the F1 of the answer's {units} against the gold answer's.",
    "em": "em is the share of exact matches.",
    "substring": "substring is the share of answers that hold the gold answer's words in a row.",
    "rouge_l": "rouge_l is the F1 of the longest common subsequence of words.",
    "f1_paper": "f1_paper is token precision × recall, which the DISCO paper calls F1.",
    "acc": "acc is the share of {accuracy}.",
    "success": "success is the share of prompts with P(new) > P(old), or the reverse for locality.",
    "OE": "OE is the share of a portability answer's tokens that are wrong and outdated.",
    "TE": "TE is the share of its tokens that are wrong and repeat the target.",
    "conflicting": "A question is conflicting if its closed-book answer has an F1 under 0.5.",
    "fluency": "fluency is the weighted entropy of a sample's bigrams and trigrams, in bits.",
    "perplexity": "perplexity is measured on held-out text.",
}


def subject_of(runs: Sequence[Run]) -> str:
    """The models and the data, such as `gpt2 on zsre`, as far as the runs record them."""
    models = dict.fromkeys(run.about.model for run in runs)
    data = dict.fromkeys(run.about.setting("data_file").rpartition("/")[2] for run in runs)
    return " on ".join(filter(None, (", ".join(filter(None, own)) for own in (models, data))))


def score_tables(runs: Sequence[Run]) -> list[Table]:
    """Runs of one kind side by side, then each against the first that has its records."""
    columns = [name for name in runs[0].columns if any(run.columns[name] for run in runs)]
    tables = [_scores(runs, columns), _changes(runs, columns), _seeds(runs, columns)]
    tables += _curves(runs), _curves_over_seeds(runs)
    return [table for table in tables if table.rows]


def curve_measure(run: Run) -> str:
    usual = "acc" if run.kind == "paper" else "em"
    return next((one for one in run.measures if one not in ("oe", "te")), usual)


def _scores(runs: Sequence[Run], columns: list[str]) -> Table:
    harmonic = set(_SUCCESSES) <= set(columns)

    def figures(values: dict[str, list[float]]) -> list[Cell]:
        mean = _harmonic_success(values)
        summed = None if mean is None else Figure(round(mean, 2))
        return [*(Figure.of(values[name]) for name in columns), *[summed] * harmonic]

    # The unedited model has one row for each model, prompt and set of records.
    unedited = {
        (run.about.model, run.about.setting("chat"), frozenset(s.key for s in run.unedited)): run
        for run in reversed(runs)
        if any(name in one.scores for one in run.unedited for name in columns)
    }
    rows: list[list[Cell]] = []
    for run in reversed(unedited.values()):
        values = {name: column((one.scores for one in run.unedited), name) for name in columns}
        label = f"unedited, as in {run.name}" if len(unedited) > 1 else "unedited"
        rows.append([label, len(run.unedited), *figures(values), None])
    rows += ([run.name, len(run.scored), *figures(run.columns), _seconds(run)] for run in runs)
    header = ["run", "N", *columns, *[_HARMONIC] * harmonic, "seconds"]
    ranked = _groups([_task(run) for run in runs], start=len(unedited))
    return _table(runs, "scores", "Scores, in % [95% interval]", header, rows, ranked)


def _harmonic_success(values: dict[str, list[float]]) -> float | None:
    if not all(values.get(name) for name in _SUCCESSES):
        return None
    return harmonic_mean([100 * fmean(values[name]) for name in _SUCCESSES])


def _task(run: Run) -> Hashable:
    """Runs compete for the best value only on the same records, singly or all held at once."""
    return frozenset(one.key for one in run.scored), _is_sequential(run)


def _is_sequential(run: Run) -> bool:
    return bool(run.about.setting("sequential") or run.about.curve)


def _groups(keys: Sequence[Hashable], start: int = 0) -> list[list[int]]:
    """The numbers of the rows that share each key."""
    groups = defaultdict(list)
    for number, key in enumerate(keys, start):
        groups[key].append(number)
    return list(groups.values())


def _seconds(run: Run) -> Cell:
    seconds = run.about.seconds.get("edits", run.about.seconds.get("questions"))
    sharing = run.about.seconds.get("shared_by")
    return seconds and (f"{seconds:.1f} for {sharing:.0f} runs" if sharing else round(seconds, 1))


def _changes(runs: Sequence[Run], columns: list[str]) -> Table:
    rows: list[list[Cell]] = []
    for number, run in enumerate(runs):
        for baseline in runs[:number]:
            if gains := [gain.scores for gain in differences(run.scored, baseline.scored)]:
                paired = (Figure.of(column(gains, name), signed=True) for name in columns)
                rows.append([run.name, baseline.name, len(gains), *paired])
                break
    title, header = "Changes, in points [paired 95% interval]", ["run", "against", "N", *columns]
    return _table(runs, "changes", title, header, rows, [])


def _seeds(runs: Sequence[Run], columns: list[str]) -> Table:
    harmonic, rows, groups = set(_SUCCESSES) <= set(columns), list[list[Cell]](), _by_seed(runs)
    for label, own in groups.items():
        values = [run.columns for run in own]
        means = [[100 * fmean(v[name]) for v in values if v[name]] for name in columns]
        means += [[m for m in map(_harmonic_success, values) if m is not None]] * harmonic
        rows.append([label, len(own), *map(_spread, means)])
    header = ["run", "seeds", *columns, *[_HARMONIC] * harmonic]
    ranked = _groups([_task(own[0]) for own in groups.values()])
    title = "Mean ± standard deviation over seeds, in %"
    return _table(runs, "seeds", title, header, rows, ranked)


def _by_seed(runs: Sequence[Run]) -> dict[str, list[Run]]:
    named = {run.name: run for run in runs}
    groups = by_seed({run.name: run.about.cell.place for run in runs})
    return {label: [named[name] for name in names] for label, names in groups.items()}


def _curves(runs: Sequence[Run]) -> Table:
    measure, curved = curve_measure(runs[0]), [run for run in runs if run.about.curve]
    # The unedited model's fluency depends on the seed and on the first edits' prompts.
    unedited: dict[tuple[float, ...], str] = {}
    for run in curved:
        unedited.setdefault(_damage(run.about.unedited), f"unedited, as in {run.name}")
    rows: list[list[Cell]] = [
        [label if len(unedited) > 1 else "unedited", 0, *[None] * len(KINDS), *damage]
        for damage, label in unedited.items()
    ]
    points = sorted(((p, run) for run in curved for p in run.about.curve), key=lambda o: o[0].edits)
    for point, run in points:
        scores = (point.figure(kind, measure) for kind in KINDS)
        rows.append([run.name, point.edits, *scores, *_damage(point)])
    ranked = _groups([(point.edits, _task(run)) for point, run in points], start=len(unedited))
    header = ["run", "edits", *(f"{kind} {measure}" for kind in KINDS), "fluency", "perplexity"]
    title = "All edits so far, in % [95% interval], and the damage"
    return _table(runs, "curves", title, header, rows, ranked)


def _damage(point: Point) -> tuple[float, ...]:
    return tuple(round(one, 2) for one in point.damage.values())


def _curves_over_seeds(runs: Sequence[Run]) -> Table:
    """Each setting's first row, at no edits, is the unedited model's damage."""
    measure, rows, keys = curve_measure(runs[0]), list[list[Cell]](), list[Hashable]()
    for label, own in _by_seed([run for run in runs if run.about.curve]).items():
        curves = ([Point(damage=run.about.unedited.damage), *run.about.curve] for run in own)
        for points in zip(*curves, strict=False):
            scores = ([f.value for p in points if (f := p.figure(kind, measure))] for kind in KINDS)
            damage = ([point.damage[name] for point in points] for name in points[0].damage)
            rows.append([label, edits := points[0].edits, *map(_spread, [*scores, *damage])])
            keys.append((edits, _task(own[0])) if edits else label)
    header = ["run", "edits", *(f"{kind} {measure}" for kind in KINDS), "fluency", "perplexity"]
    title = "All edits so far: mean ± standard deviation over seeds"
    return _table(runs, "curves-seeds", title, header, rows, _groups(keys))


def _spread(values: Sequence[float]) -> Figure | None:
    if len(values) < 2:
        return None
    return Figure(round(fmean(values), 2), deviation=round(stdev(values), 2))


def _table(
    runs: Sequence[Run],
    name: str,
    title: str,
    header: list[str],
    rows: list[list[Cell]],
    ranked: Sequence[Sequence[int]],
) -> Table:
    """The best value of each column is found within each group of `ranked` rows."""
    kind, best = runs[0].kind, set()
    for c, heading in enumerate(header):
        for group in ranked if heading not in _NOT_RANKED else ():
            values = {r: value for r in group if (value := _shown(rows[r][c])) is not None}
            if len(values) > 1:
                top = (min if heading in _LOWER_IS_BETTER else max)(values.values())
                best |= {(r, c) for r, value in values.items() if value == top}
    paper, words = kind == "paper", {word for heading in header for word in heading.split()}
    wording = {
        "units": "tokens" if paper else "words",
        "accuracy": "positions with the right token" if paper else "exact matches",
    }
    notes = _descriptions(runs) + [_PROBES] * (kind != QA) + [_TEACHER_FORCED] * paper
    notes += [text.format(**wording) for word, text in _MEANINGS.items() if word in words]
    notes += ["Among runs on the same task, the best value of a column is bold."] * bool(best)
    title = f"{subject}: {title}" if (subject := subject_of(runs)) else title
    return Table(f"{kind}-{name}", title, header, rows, notes, best)


def _descriptions(runs: Sequence[Run]) -> list[str]:
    """What each run is. The name of a sweep's cell already says how it differs."""
    mixed, notes = len({subject_of([run]) for run in runs}) > 1, []
    for run in (run for run in runs if not run.about.cell.place):
        method = run.about.setting("alg_name", "decoder")
        held = "all edits held at once" if _is_sequential(run) else "one edit at a time"
        parts = method, subject_of([run]) * mixed, held * (run.kind != QA)
        notes += [f"{run.name}: {', '.join(filter(None, parts))}."] * bool(method)
    return notes


def _shown(cell: Cell) -> float | None:
    """The number as the table shows it, so that equal-looking values are both bold."""
    if isinstance(cell, Figure):
        return round(cell.value, 1)
    return None if isinstance(cell, str) else cell


def case_table(runs: Sequence[Run]) -> Table:
    header = "run", "kind", "edit", "question", "before", "answer", "gold", "problems"
    rows = [
        [run.name, *(getattr(line, name) for name in header[1:-1]), ", ".join(line.problems)]
        for run in runs
        for line in run.lines
    ]
    notes = [_TEACHER_FORCED] * any(run.kind == "paper" for run in runs)
    return Table("cases", "Cases", header, rows, notes)
