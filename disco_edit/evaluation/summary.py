"""From cases to scores, and the columns that summarise a run in a table of many."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, harmonic_mean
from typing import Any

from disco_edit.core.text import words
from disco_edit.evaluation import metrics
from disco_edit.evaluation.edits.cases import Case, Key, Phase, ProbeResult, parse
from disco_edit.evaluation.metrics import Scores, average, column
from disco_edit.evaluation.questions.predictions import SPLITS

KINDS: tuple[str, ...] = ("reliability", "generality", "locality", "portability")
MEASURES = {"paper": ("f1", "em", "f1_paper", "acc"), "generate": ("f1", "em", "substring")}
GATE_MEASURES = ("fired", "found")
"""With a memory: whether any fact reached the prompt, and whether all of the case's own did."""
EDIT_MEASURES = ("f1", "em", "substring", "rouge_l", "f1_paper", "acc", "success", "oe", "te")
_USUAL_IN_GENERATE: dict[str, tuple[str, ...]] = {
    "f1": KINDS,
    "em": ("reliability", "generality", "portability"),
    "substring": ("reliability", "generality", "portability"),
    "rouge_l": ("reliability", "generality"),
}
_LONG = 10  # words of an average target, from which ROUGE-L is reported

ScoresByGroup = dict[Key, list[Scores]]
Summary = Mapping[str, Any]


def summarise(cases: Any, origin: object = "the results", seed: int = 0) -> dict[str, Any]:
    """The scores of a list in the layout of results.json."""
    return summarise_cases(parse(cases, origin), seed)


def summarise_cases(cases: Sequence[Case], seed: int = 0) -> dict[str, Any]:
    protocol = cases[0].protocol
    before = [score_case(case, edited=False) for case in cases]
    after = [score_case(case, edited=True) for case in cases]
    sequential = any("fired" in probe for probes in after[0].values() for probe in probes)
    has_success = any(case.contrasts for case in cases)
    rouge = ("rouge_l",) if has_long_targets(cases) else ()

    def mean(scored: list[ScoresByGroup], kind: str, group: str | None = None) -> dict[str, Any]:
        errors = ("oe", "te") if kind == "portability" and scored is after else ()
        gate = GATE_MEASURES if sequential and scored is after else ()
        success = ("success",) if has_success and kind != "portability" and not group else ()
        measures = *MEASURES[protocol], *rouge, *success, *errors, *gate
        return average(by_case(scored, kind, group), measures, seed)

    def block(scored: list[ScoresByGroup], kinds: Sequence[str]) -> dict[str, Any]:
        means = {kind: mean(scored, kind) for kind in kinds}
        parts = {"metrics": "metrics", "intervals": "intervals", "cases": "n"}
        return {name: {kind: means[kind][key] for kind in kinds} for name, key in parts.items()}

    named = sorted({key for case in after for key in case if key[0] in KINDS[2:] and key[1]})
    summary: dict[str, Any] = {
        "n": len(cases),
        "protocol": protocol,
        **block(after, KINDS),
        "unedited": block(before, [kind for kind in KINDS if kind != "locality" or has_success]),
        "groups": {
            kind: {group: mean(after, kind, group) for of, group in named if of == kind}
            for kind in KINDS[2:]
        },
        "divergence": {kind: _divergence(by_case(after, kind)) for kind in KINDS},
    }
    if cut := _cut([case.post for case in cases]):
        summary["cut"], summary["unedited"]["cut"] = cut, _cut([case.pre for case in cases])
    for part in (summary, summary["unedited"]) if has_success else ():
        scores = [part["metrics"][kind]["success"] for kind in KINDS[:3]]
        part["success_harmonic_mean"] = None if None in scores else round(harmonic_mean(scores), 2)
    return summary


def has_long_targets(cases: Sequence[Case]) -> bool:
    """Whether the model was to generate sentences, which it seldom repeats word for word."""
    rewrites = (one for case in cases for one in case.post.get(("reliability", "rewrite"), ()))
    lengths = [len(words(one.reference or "")) for one in rewrites]
    return cases[0].protocol == "generate" and fmean(lengths or [0]) >= _LONG


def _cut(phases: Sequence[Phase]) -> dict[str, dict[str, int]]:
    """For each kind of probe, how many `answers` were cut at their limit, and out `of` how many."""
    marks: dict[str, list[bool]] = defaultdict(list)
    for (kind, _), results in (item for phase in phases for item in phase.items()):
        marks[kind] += (one.cut for one in results if one.cut is not None)
    return {kind: {"answers": sum(own), "of": len(own)} for kind, own in marks.items() if own}


def score_case(case: Case, edited: bool) -> ScoresByGroup:
    phase = case.post if edited else case.pre
    scored = {key: [_measure(e, case.protocol) for e in results] for key, results in phase.items()}
    rewrite = case.post.get(("reliability", "rewrite"))
    v_edit = rewrite[0].reference_ids if rewrite else None
    for key in (key for key in phase if edited and key[0] == "portability"):
        rows = zip(scored[key], phase[key], case.pre.get(key, []), strict=False)
        for scores, result, original in rows:
            for name, suspects in (("oe", original.ids), ("te", v_edit)):
                if not (suspects is None or result.ids is None or result.reference_ids is None):
                    scores[name] = metrics.error_share(result.ids, suspects, result.reference_ids)
    for contrast in case.contrasts:  # they belong to no group of probes
        success = {"success": float(contrast.succeeds(edited))}
        scored.setdefault((contrast.kind, ""), []).append(success)
    return {key: list(rows) for key, rows in scored.items()}


def _measure(result: ProbeResult, protocol: str) -> dict[str, float]:
    """Every measure that the result holds enough for."""
    scores = {"acc": result.acc}
    if result.divergence is not None:
        scores["divergence"] = result.divergence
    if result.facts is not None:
        scores |= {"fired": float(bool(result.facts)), "found": float(result.found)}
    if result.text is None or result.reference is None:
        return scores
    if protocol == "generate":
        texts = result.text, [result.reference, *result.aliases]
        return scores | metrics.word_scores(*texts) | {"rouge_l": metrics.rouge_l(*texts)}
    scores["em"] = float(result.text.lower() == result.reference.lower())
    if result.ids is not None and result.reference_ids is not None:
        tokens = result.ids, result.reference_ids
        scores["f1"] = metrics.f1(*tokens)
        scores["f1_paper"] = metrics.f1_paper(result.text, result.reference, *tokens)
    return scores


def by_case(scored: Sequence[ScoresByGroup], kind: str, group: str | None = None) -> list[Scores]:
    means: list[Scores] = []
    for case in scored:
        keys = [key for key in case if key[0] == kind and group in (None, key[1])]
        if probes := [probe for key in keys for probe in case[key]]:
            names = {name for probe in probes for name in probe}
            means.append({name: fmean(column(probes, name)) for name in names})
    return means


def _divergence(cases: Sequence[Scores]) -> float | None:
    values = column(cases, "divergence")
    return round(fmean(values), 4) if values else None


def edit_columns(protocol: str, measures: Sequence[str] = ()) -> dict[str, tuple[str, str]]:
    """By heading: the kind of probe, and the measure. Without `measures`, the usual ones."""
    usual = {"f1_paper": KINDS, "em": KINDS[3:]} if protocol == "paper" else _USUAL_IN_GENERATE
    chosen = dict.fromkeys(measures, KINDS) or usual | dict.fromkeys(("oe", "te", "success"), KINDS)
    columns = {}
    for measure, kinds in chosen.items():
        if measure in ("oe", "te"):
            columns[measure.upper()] = "portability", measure
        else:
            own = KINDS[:3] if measure == "success" else kinds
            columns |= {f"{kind} {measure}": (kind, measure) for kind in own}
    return columns


def question_columns() -> dict[str, tuple[str | None, str]]:
    """By heading: the split, or None for all questions, and the measure."""
    splits = {f"{split.replace('_', '-')} em": (split, "em") for split in SPLITS}
    return {**{name: (None, name) for name in ("em", "f1", "substring")}, **splits}


def of_kind(scores: Summary, kind: str) -> Summary:
    """The `metrics` and `intervals` of one kind of probe."""
    return {key: scores[key][kind] for key in ("metrics", "intervals")}


def summary_figures(summary: Summary) -> Summary:
    """The `metrics` and `intervals` of the main figures, by heading."""
    if "protocol" in summary:
        columns = edit_columns(summary["protocol"]).items()
        parts = [(heading, of_kind(summary, kind), name) for heading, (kind, name) in columns]
    else:
        parts = [(h, summary[s] if s else summary, m) for h, (s, m) in question_columns().items()]
    return {
        key: {heading: part[key][name] for heading, part, name in parts if name in part[key]}
        for key in ("metrics", "intervals")
    }


def by_seed(places: Mapping[str, Mapping[str, Any]]) -> dict[str, list[str]]:
    """From each run's place in its grid, the names of the runs of each setting."""
    groups = defaultdict(list)
    for name, place in places.items():
        if "seed" in place:
            rest = ",".join(f"{axis}={value}" for axis, value in place.items() if axis != "seed")
            groups["".join(name.rpartition("/")[:2]) + (rest or "all")].append(name)
    return {label: names for label, names in groups.items() if len(names) > 1}
