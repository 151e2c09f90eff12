"""Facts that may give different answers to one question. All of them stay stored."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from disco_edit.core.facts import Fact, normalised
from disco_edit.core.pauses import Pausing, finished
from disco_edit.core.text import shortened, words
from disco_edit.recall.encoder import Encoder
from disco_edit.recall.features import JudgeInput, passages
from disco_edit.recall.index import IndexedFact, IndexView, is_about
from disco_edit.recall.judge import Judge, Verdict
from disco_edit.recall.restatements import releases, restates, statement_of

_SIMILAR = 0.6  # the similarity from which two facts are given to the judge
_SAME_OUTSIDE_ENGLISH = 0.85
# Neighbours in a FAQ are this similar too, so below it the judge must be sure in both directions.
_ALIKE, _SURE = 0.75, 0.96
_RIVALS = 2  # the most stored facts that a new one is judged against
_SHOWN = 14  # the tokens of each prompt in a warning


class Conflict(NamedTuple):
    older: Fact
    newer: Fact

    def __str__(self) -> str:
        older, newer = (f"fact {one.id} ({shortened(one.prompt, _SHOWN)})" for one in self)
        return f"{newer} may conflict with {older}. If the older one is outdated, remove it."


Rival = tuple[float, Conflict]
"""Two facts that may conflict, with their similarity."""


class Conflicts:
    def __init__(self, index: IndexView, encoder: Encoder, judge: Callable[[], Judge]) -> None:
        self._index, self._encoder, self._judge = index, encoder, judge

    def among(self, facts: Sequence[Fact]) -> Pausing[list[Conflict]]:
        indexed = self._indexed(facts)
        return self._judged([pair for one in indexed for pair in self._rivals(one, indexed)])

    def stored_rivals(self, fact: Fact) -> list[Rival]:
        """Only facts that share a rare word are compared, so the work is linear in the facts."""
        for one in self._indexed([fact]):
            sharing = self._index.sharing_rare_words(f"{one.fact.subject or ''} {one.fact.prompt}")
            others = (other for other, _ in sharing.most_common(16))
            return self._rivals(one, [o for o in others if _needs_warning(o.fact, one.fact)])
        return []

    def among_rivals(self, rivals: Sequence[Rival]) -> list[Conflict]:
        """It does not read the index, so questions go on meanwhile."""
        return finished(self._judged(rivals))

    def _indexed(self, facts: Sequence[Fact]) -> list[IndexedFact]:
        found = filter(None, (self._index.by_id.get(fact.id) for fact in facts))
        return [indexed for indexed in found if indexed not in self._index.hidden.facts]

    def _rivals(self, newer: IndexedFact, others: Sequence[IndexedFact]) -> list[Rival]:
        """The nearest of the older facts that say something else, each with its similarity."""
        found = []
        for older in others:
            if _is_older(older, newer) and _can_differ(older.fact, newer.fact):
                cosines = self._index.vectors(older)[:1] @ self._index.vectors(newer)[0]
                similarity = float(self._encoder.similarity(cosines)[0])
                found.append((similarity, Conflict(older.fact, newer.fact)))
        found.sort(key=lambda rival: -rival[0])
        return [rival for rival in found[:_RIVALS] if rival[0] >= _SIMILAR]

    def _judged(self, rivals: Sequence[Rival]) -> Pausing[list[Conflict]]:
        """Two facts conflict if one restates the other, or each answers or checks the other."""
        restated = [conflict for _, conflict in rivals if restates(*conflict)]
        if not (rivals := [rival for rival in rivals if not restates(*rival[1])]):
            return restated
        pairs = [pair for _, conflict in rivals for pair in _both_ways(conflict)]
        verdicts = yield from self._judge().judging(pairs)
        judged = zip(rivals, verdicts[::2], verdicts[1::2], strict=True)
        return restated + [one for (similarity, one), *both in judged if _agree(both, similarity)]


def superseding(index: IndexView, fact: Fact) -> Fact | None:
    """The entry of the latest release that gives another value than this entry of a changelog."""
    newest, statement = fact, statement_of(fact)
    if not (statement and fact.source):
        return None
    for other in (one.fact for one in index.about(statement.topic)):
        own, order = statement_of(other), releases(newest, other)
        if own and own[:2] == statement[:2] and order and order[0] < order[1]:
            newest = other
    return newest if restates(fact, newest) else None


def _needs_warning(fact: Fact, other: Fact) -> bool:
    """A changelog settles its own conflicts, and a page's paragraphs are alike by their topic."""
    are_passages = all(": " in one.prompt and not one.target for one in (fact, other))
    if are_passages and fact.source and fact.source == other.source:
        return restates(fact, other) and not releases(fact, other)
    return True


def _is_older(one: IndexedFact, other: IndexedFact) -> bool:
    """In a changelog the release decides, since an old entry may be corrected at any time."""
    order = releases(one.fact, other.fact)
    return order[0] < order[1] if order else one.rows.start < other.rows.start


def _can_differ(older: Fact, newer: Fact) -> bool:
    if older.subject and newer.subject and not is_about(older, newer.subject):
        return False
    if len({older.scope, newer.scope} - {None}) > 1:
        return False
    dates = newer.valid_from, newer.valid_until
    if not older.is_valid(*dates):
        return False
    same_question = (normalised(older.prompt), older.scope) == (
        normalised(newer.prompt),
        newer.scope,
    )
    if same_question and (older.valid_from, older.valid_until) != dates:
        return True  # even with the same target, one is served after the other has ended
    return not older.target or words(older.target) != words(newer.target)


def _both_ways(conflict: Conflict) -> Iterator[JudgeInput]:
    first, second = (passages(fact)[0] for fact in conflict)
    yield JudgeInput(first.prompt, second)
    yield JudgeInput(second.prompt, first)


def _agree(verdicts: Sequence[Verdict], similarity: float) -> bool:
    if not all(verdict.english for verdict in verdicts):
        return similarity >= _SAME_OUTSIDE_ENGLISH
    least = min(one.needs["answer"] + one.needs["yes-no"] for one in verdicts)
    return least >= (_SURE if similarity < _ALIKE else 0.5)
