"""The lines of answers.jsonl, and the paper's measures on them.

All are by exact match. An output that does not parse gets the worse score.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from disco_edit.core.errors import InputError
from disco_edit.disentqa.examples import ANSWERABLE, COUNTERFACTUAL, EMPTY, FACTUAL, RANDOM, Example
from disco_edit.disentqa.text import CONTEXTUAL, PARAMETRIC, UNANSWERABLE
from disco_edit.evaluation.metrics import Scored, Scores, average, compare, normalise
from disco_edit.evaluation.results import FORMAT_VERSION, FormatVersion, read_lines

ANSWERS = "answers.jsonl"
SUBSETS = "overlap", "no_overlap"

_CONTEXTUAL_MEASURES = {
    FACTUAL: "contextual_quality",
    COUNTERFACTUAL: "robustness",
    EMPTY: "answerability_empty",
    RANDOM: "answerability_random",
}
MEASURES = (
    "parsed",
    *_CONTEXTUAL_MEASURES.values(),
    *("separation_factual", "separation_counterfactual"),
    *("parametric_quality", "unseen_empty", "unseen_counterfactual"),
)


class Reply(BaseModel, frozen=True):
    answers: dict[str, str | None]
    """By label. Where the output does not parse, every answer is None."""
    output: str | None = None
    """What a DisentQA model wrote."""

    @classmethod
    def of(cls, contextual: str, parametric: str) -> "Reply":
        return cls(answers={CONTEXTUAL: contextual, PARAMETRIC: parametric})

    @property
    def parsed(self) -> bool:
        return None not in self.answers.values()

    @property
    def conflict(self) -> bool:
        """Whether the context gives an answer, and the model's own is another."""
        contextual, parametric = (
            normalise(self.answers.get(label) or "") for label in (CONTEXTUAL, PARAMETRIC)
        )
        return bool(parametric) and contextual not in ("", UNANSWERABLE, parametric)


class Response(Reply, frozen=True):
    """A line of answers.jsonl: a reply, and all that it takes to score it."""

    format_version: FormatVersion = FORMAT_VERSION
    id: str
    """A digest of the example, by which two runs are paired."""
    type: str = Field(pattern=f"^({'|'.join(_CONTEXTUAL_MEASURES)})$")
    question: str
    contextual_gold: tuple[str, ...]
    parametric_gold: tuple[str, ...]
    overlap: bool | None
    """Whether the original answer is an answer in the training file; None without that file."""
    unseen: bool | None
    """Whether the model gave a parametric answer that is none of the training file's."""

    def scores(self) -> Scores:
        scores = {} if self.output is None else {"parsed": self.parsed}
        contextual, parametric = self.answers.get(CONTEXTUAL), self.answers.get(PARAMETRIC)
        if CONTEXTUAL in self.answers:
            scores[_CONTEXTUAL_MEASURES[self.type]] = _matches(contextual, self.contextual_gold)
        if PARAMETRIC in self.answers and self.type == EMPTY:
            scores["parametric_quality"] = _matches(parametric, self.parametric_gold)
        if len(self.answers) == 2 and self.type in ANSWERABLE:
            worse = self.type == COUNTERFACTUAL  # there, the two answers should differ
            same = _matches(contextual, [parametric or ""]) if self.parsed else worse
            scores[f"separation_{self.type}"] = same
        if self.unseen is not None and self.type == EMPTY:
            scores["unseen_empty"] = self.unseen
        if self.unseen is not None and self.type == COUNTERFACTUAL and len(self.answers) == 2:
            scores["unseen_counterfactual"] = self.unseen
        return scores


def _matches(answer: str | None, golds: Iterable[str]) -> bool:
    return answer is not None and normalise(answer) in map(normalise, golds)


def training_answers(examples: Iterable[Example]) -> set[str]:
    """Every answer that some variant would learn to write from these examples."""
    return {normalise(answer) for e in examples for answer in (e.contextual, e.parametric)}


def respond(example: Example, reply: Reply, seen: Collection[str] | None) -> Response:
    overlap = unseen = None
    if seen is not None:
        overlap = any(normalise(answer) in seen for answer in example.answers(PARAMETRIC))
        if PARAMETRIC in reply.answers:
            own = normalise(reply.answers[PARAMETRIC] or "")
            unseen = bool(own) and own not in seen
    key = example.type, example.question, example.context, example.contextual, example.parametric
    return Response(
        **dict(reply),
        id=sha256("\0".join(key).encode()).hexdigest()[:16],
        type=example.type,
        question=example.question,
        contextual_gold=example.answers(CONTEXTUAL),
        parametric_gold=example.answers(PARAMETRIC),
        overlap=overlap,
        unseen=unseen,
    )


def read_responses(run: Path) -> list[Response]:
    path = run / ANSWERS if run.is_dir() else run
    if not path.exists():
        raise InputError(f"{path}: no such file. Name a folder that `disentqa eval` wrote.")
    return read_lines(path, Response)


def summarise_responses(
    runs: Mapping[str, Sequence[Response]], seed: int = 0
) -> dict[str, dict[str, Any]]:
    def summarise(scores: list[Scores]) -> dict[str, Any]:
        counts = {name: sum(name in one for one in scores) for name in MEASURES}
        return average(scores, MEASURES, seed) | {"counts": counts}

    subsets = {True: SUBSETS[0], False: SUBSETS[1], None: None}
    scored = {
        name: [Scored(r.id, r.scores(), subsets[r.overlap]) for r in responses]
        for name, responses in runs.items()
    }
    summaries = compare(scored, summarise, SUBSETS)
    for name, responses in runs.items():
        summaries[name]["unparsed"] = sum(not response.parsed for response in responses)
    return summaries
