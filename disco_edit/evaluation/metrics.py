"""How a prediction compares with its reference, and means with 95% bootstrap intervals."""

import re
import string
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from disco_edit.core.errors import InputError
from disco_edit.core.text import words

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
# Thai, kana and Han, which are written without spaces, and the punctuation that goes with them.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")
_ALPHANUMERIC = re.compile(r"[^\W_]+")
_RESAMPLES, _AT_ONCE = 2000, 100

Scores = Mapping[str, float]


class Scored(NamedTuple):
    key: Hashable
    """It identifies the record, so that two runs can be paired."""
    scores: Scores
    subset: str | None = None


def precision_recall(
    predicted: Sequence[Hashable], reference: Sequence[Hashable]
) -> tuple[float, float]:
    """Over multisets. Two empty sequences agree."""
    if not predicted or not reference:
        return (0.0, 0.0) if predicted or reference else (1.0, 1.0)
    common = (Counter(predicted) & Counter(reference)).total()
    return common / len(predicted), common / len(reference)


def f1(predicted: Sequence[Hashable], reference: Sequence[Hashable]) -> float:
    precision, recall = precision_recall(predicted, reference)
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def f1_paper(text: str, gold: str, ids: Sequence[int], gold_ids: Sequence[int]) -> float:
    """The DISCO authors' "F1": precision × recall over tokens, or EM where a text is blank."""
    if not text or not gold:
        return float(text == gold)
    precision, recall = precision_recall(ids, gold_ids)
    return precision * recall


def token_accuracy(predicted: Sequence[int], reference: Sequence[int]) -> float:
    return sum(a == b for a, b in zip(predicted, reference, strict=True)) / len(reference)


def error_share(
    predicted: Sequence[int], suspects: Collection[int], gold: Collection[int]
) -> float:
    """DISCO, Eq. 9 and 10: the share of tokens in V_out (OE) or V_edit (TE), and not in gold."""
    wrong = set(suspects) - set(gold)
    return sum(token in wrong for token in predicted) / len(predicted) if predicted else 0.0


def normalise(text: str) -> str:
    """SQuAD's: lower case, without punctuation, articles or extra spaces."""
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split())


def word_scores(text: str, answers: Sequence[str]) -> dict[str, float]:
    """SQuAD's word F1 and exact match, and whether the text has a gold answer's words in a row.

    Each is the best over the answers.
    """
    said, *golds = _split([normalise(one) for one in (text, *answers)], str.split)
    contained = (f" {' '.join(gold)} " in f" {' '.join(said)} " for gold in golds)
    return {
        "f1": max(f1(said, gold) for gold in golds),
        "em": float(said in golds),
        "substring": float(any(contained)),
    }


def rouge_l(text: str, answers: Sequence[str]) -> float:
    """The F1 of the longest common subsequence of words, which is their Indel similarity."""
    said, *golds = _split([one.lower() for one in (text, *answers)], _ALPHANUMERIC.findall)
    return max(Indel.normalized_similarity(said, gold) for gold in golds)


def _split(texts: Sequence[str], split: Callable[[str], Sequence[str]]) -> list[Sequence[str]]:
    """Where a script has no spaces, each of its characters is a word, and no punctuation counts."""
    unspaced = any(map(_UNSPACED.search, texts))
    return [words(text) if unspaced else split(text) for text in texts]


def interval(values: Sequence[float], seed: int = 0) -> list[float]:
    """The percentile bootstrap of the mean. Give it differences for a paired interval."""
    sample, random = np.asarray(values), np.random.default_rng(seed)
    shape = _AT_ONCE, len(sample)
    means = [random.choice(sample, shape).mean(1) for _ in range(_RESAMPLES // _AT_ONCE)]
    return [round(100 * float(bound), 2) for bound in np.percentile(means, [2.5, 97.5])]


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Wilson's score interval of a share. Unlike the bootstrap, it has a width at 0 and 100%."""
    z = 1.96
    centre = successes + z**2 / 2
    spread = z * (successes * (trials - successes) / trials + z**2 / 4) ** 0.5
    return 100 * (centre - spread) / (trials + z**2), 100 * (centre + spread) / (trials + z**2)


def average(cases: Sequence[Scores], measures: Iterable[str], seed: int = 0) -> dict[str, Any]:
    """`{n, metrics, intervals}`. A missing measure is null, and so is one case's interval."""
    columns = {name: column(cases, name) for name in measures}
    return {
        "n": len(cases),
        "metrics": {k: round(sum(v) / len(v) * 100, 2) if v else None for k, v in columns.items()},
        "intervals": {k: interval(v, seed) if v[1:] else None for k, v in columns.items()},
    }


def column(rows: Iterable[Scores], measure: str) -> list[float]:
    return [row[measure] for row in rows if measure in row]


def differences(run: Iterable[Scored], baseline: Iterable[Scored]) -> list[Scored]:
    """The gain over the baseline on each record and measure that both have."""
    theirs = {one.key: one.scores for one in baseline}
    return [
        Scored(key, {m: scores[m] - theirs[key][m] for m in scores if m in theirs[key]}, subset)
        for key, scores, subset in run
        if key in theirs
    ]


def compare(
    runs: Mapping[str, Sequence[Scored]],
    summarise: Callable[[list[Scores]], dict[str, Any]],
    subsets: Iterable[str],
) -> dict[str, dict[str, Any]]:
    """Summarise each run and its subsets. All but the first get their paired `difference`."""

    def with_subsets(scored: Sequence[Scored]) -> dict[str, Any]:
        parts = {name: [one.scores for one in scored if one.subset == name] for name in subsets}
        whole = summarise([one.scores for one in scored])
        return whole | {name: summarise(part) for name, part in parts.items()}

    summaries = {name: with_subsets(scored) for name, scored in runs.items()}
    first, *others = runs
    for name in others:
        if not (gains := differences(runs[name], runs[first])):
            raise InputError(f"{name} and {first} share no question. Score each on its own.")
        summaries[name]["difference"] = {"baseline": first} | with_subsets(gains)
    return summaries
