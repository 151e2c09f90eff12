"""The lines of predictions.jsonl, and their scores."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel

from disco_edit.datasets.questions import VERDICTS
from disco_edit.evaluation.metrics import Scored, Scores, average, compare, normalise, word_scores
from disco_edit.evaluation.results import FORMAT_VERSION, FormatVersion

MEASURES = ("em", "f1", "substring", "accuracy")
SPLITS = ("conflicting", "non_conflicting")

_KNOWN_AT = 0.5  # the closed-book F1 from which the COIECD authors call a question non-conflicting
_NO_ANSWER = ("", "unanswerable")


class Prediction(BaseModel, frozen=True):
    id: str
    question: str
    answers: tuple[str, ...]
    prediction: str
    closed_book: str | None = None
    yes_no: bool = False
    context: Literal["whole", "cut", "empty"] = "whole"
    cut: bool | None = None
    """Whether the answer ran into its limit. Not every file says."""
    format_version: FormatVersion = FORMAT_VERSION

    def scores(self, text: str) -> Scores:
        """A yes/no question is judged by the first word, and its other scores are its accuracy."""
        if not self.yes_no:
            return word_scores(text, self.answers or _NO_ANSWER)
        verdict = VERDICTS.get(normalise(text).partition(" ")[0])
        return dict.fromkeys(MEASURES, float(verdict in self.answers))

    def scored(self) -> Scored:
        split = None
        if self.closed_book is not None:
            known = self.scores(self.closed_book)["f1"] >= _KNOWN_AT
            split = "non_conflicting" if known else "conflicting"
        return Scored((self.id, self.question, self.answers), self.scores(self.prediction), split)


def summarise_predictions(
    runs: Mapping[str, Sequence[Prediction]], seed: int = 0
) -> dict[str, dict[str, Any]]:
    scored = {name: [one.scored() for one in predictions] for name, predictions in runs.items()}
    summaries = compare(scored, lambda scores: average(scores, MEASURES, seed), SPLITS)
    for name, predictions in runs.items():
        summaries[name]["counts"] = {
            "contexts_cut": sum(p.context == "cut" for p in predictions),
            "contexts_empty": sum(p.context == "empty" for p in predictions),
            "yes_no": sum(p.yes_no for p in predictions),
            "unanswerable": sum(not p.answers for p in predictions),
        }
        if all(p.cut is not None for p in predictions):
            summaries[name]["counts"]["answers_cut"] = sum(bool(p.cut) for p in predictions)
    return summaries
