"""From questions to the four types of example, in splits that share no passage, and their files."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from typing import Any

from disco_edit.core.errors import InputError
from disco_edit.core.files import replacing
from disco_edit.datasets.records import Question
from disco_edit.datasets.swap import Swap, Tagger, Unswapped, first_mention, swap_answers
from disco_edit.disentqa.examples import (
    COUNTERFACTUAL,
    EMPTY,
    FACTUAL,
    RANDOM,
    TYPES,
    Example,
    write_examples,
)
from disco_edit.disentqa.text import UNANSWERABLE
from disco_edit.evaluation import results
from disco_edit.evaluation.metrics import normalise

_FILES = {name: f"{name}.csv" for name in ("train", "dev", "test")}
_DRAWS = 64  # the passages tried for a random context
_LONGEST = 100_000  # characters; the table reader takes cells of little more


@dataclass
class DataSplit:
    questions: list[Question]
    examples: list[Example] = field(default_factory=list)
    not_swapped: list[Unswapped] = field(default_factory=list)

    def report(self) -> dict[str, Any]:
        counts = Counter(example.type for example in self.examples)
        return {
            "examples": {name: counts[name] for name in TYPES},
            "not_swapped": reasons(self.not_swapped),
        }


def reasons(left: Iterable[Unswapped]) -> list[dict[str, str]]:
    return [{"id": one.question.id, "reason": one.reason} for one in left]


def usable(questions: Iterable[Question]) -> tuple[list[Question], list[Unswapped]]:
    """The questions that can give examples, and the others with a reason."""
    kept: dict[tuple[str, str], Question] = {}
    left_out = []
    for question in questions:
        key = question.question, question.context
        if not question.answers:
            left_out.append(Unswapped(question, "it has no answer"))
        elif not question.context.strip():
            left_out.append(Unswapped(question, "it has no passage"))
        elif sum(map(len, (*key, *question.answers))) > _LONGEST:
            left_out.append(Unswapped(question, "it is too long for a table cell"))
        elif key in kept:
            left_out.append(Unswapped(question, "it repeats a question and its passage"))
        else:
            kept[key] = replace(question, prompts=None)
    return list(kept.values()), left_out


def divide(
    questions: Sequence[Question], shares: Mapping[str, float], seed: int
) -> dict[str, DataSplit]:
    """One split for each share. Each group goes to the one that is furthest from full."""
    groups = _groups(questions)
    Random(seed).shuffle(groups)
    splits = {name: DataSplit([]) for name, share in shares.items() if share}
    for group in groups:
        name = min(splits, key=lambda name: len(splits[name].questions) / shares[name])
        splits[name].questions += group
    return splits


def _groups(questions: Sequence[Question]) -> list[list[Question]]:
    """Questions that are linked by a common passage or a common wording stay together."""
    parents: dict[str, str] = {}

    def root(text: str) -> str:
        while (parent := parents.setdefault(text, text)) != text:
            parents[text] = parents[parent]  # halving the path keeps later searches short
            text = parent
        return text

    keys = [(normalise(question.question), normalise(question.context)) for question in questions]
    for wording, passage in keys:
        parents[root(wording)] = root(passage)
    groups: dict[str, list[Question]] = {}
    for question, (_, passage) in zip(questions, keys, strict=True):
        groups.setdefault(root(passage), []).append(question)
    return list(groups.values())


def augment(splits: Collection[DataSplit], tagger: Tagger, seed: int) -> None:
    """Fill in each split's examples. New answers and random passages come from that split."""
    owners = {normalise(q.context): split for split in splits for q in split.questions}
    random = Random(seed)
    for split in splits:
        swaps, split.not_swapped = swap_answers(split.questions, seed=seed, ner_model=tagger)
        twins: dict[Question, Swap] = {}
        for swap in swaps:
            if owners.setdefault(normalise(swap.swapped.context), split) is split:
                twins[swap.original] = swap
            else:
                reason = "another split has the swapped passage"
                split.not_swapped.append(Unswapped(swap.original, reason))
        for question in split.questions:
            passage = _random_passage(question, split.questions, random)
            split.examples += _examples(question, twins.get(question), passage)


def _random_passage(question: Question, others: Sequence[Question], random: Random) -> str | None:
    """The passage of another question, which contains no answer to this one."""
    wording, own = normalise(question.question), normalise(question.context)
    for other in random.sample(others, min(_DRAWS, len(others))):
        related = normalise(other.question) == wording or normalise(other.context) == own
        if not related and (question.yes_no or not first_mention(question.answers, other.context)):
            return other.context
    return None


def _examples(question: Question, swap: Swap | None, random_passage: str | None) -> list[Example]:
    # The answer to learn is one that the passage has.
    answer, *aliases = sorted(
        question.answers, key=lambda answer: not first_mention([answer], question.context)
    )
    rows = [(FACTUAL, question.context, answer)]
    if swap:
        rows.append((COUNTERFACTUAL, swap.swapped.context, swap.swapped.answers[0]))
    rows.append((EMPTY, "", UNANSWERABLE))
    if random_passage:
        rows.append((RANDOM, random_passage, UNANSWERABLE))
    return [
        Example(kind, question.question, context, contextual, answer, tuple(aliases))
        for kind, context, contextual in rows
    ]


def claim(folder: Path, source: str, overwrite: bool) -> None:
    if Path(source).resolve() in [(folder / name).resolve() for name in _FILES.values()]:
        raise InputError(f"{source} would be replaced by its own split. Choose another --save_dir.")
    results.claim(folder, overwrite, _FILES.values())


def save(folder: Path, splits: Mapping[str, DataSplit], summary: Mapping[str, Any]) -> None:
    with results.writing(folder):
        with ExitStack() as stack:
            for name, split in splits.items():
                temporary = stack.enter_context(replacing(folder / _FILES[name]))
                write_examples(temporary, split.examples)
        # A split that an earlier run left here could share passages with the new ones.
        for stale in _FILES.keys() - splits.keys():
            (folder / _FILES[stale]).unlink(missing_ok=True)
    results.save(folder, {}, summary)
