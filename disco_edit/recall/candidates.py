"""From a conversation to its candidates: every decision to use a fact is made here, once."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from disco_edit.core.facts import Fact
from disco_edit.core.messages import Conversation
from disco_edit.core.pauses import Pausing
from disco_edit.core.text import mentions
from disco_edit.ingest.changelogs import release_of
from disco_edit.recall import tuning
from disco_edit.recall.conflicts import Conflict, superseding
from disco_edit.recall.encoder import Encoder
from disco_edit.recall.gate import Candidate, Gate, is_judge, judged
from disco_edit.recall.index import IndexView
from disco_edit.recall.ranker import with_evidence
from disco_edit.recall.search import Search, asked_as_stored, later_windows

T = TypeVar("T")
Asking = Generator[str, Any, T]
"""Yields `PAUSE`, or a question for the model, whose answer it is sent. It returns its result."""


@dataclass(frozen=True)
class Selector:
    """A memory's facts, with what decides whether a conversation needs them."""

    index: IndexView
    encoder: Encoder
    gate: Gate
    threshold: float
    conflicts: Callable[[Sequence[Fact]], Pausing[list[Conflict]]]

    def search(self, conversation: Conversation) -> Pausing[Search]:
        later = yield from later_windows(self.index, conversation)
        return Search(self.index, self.encoder, conversation, later)

    def direct(self, search: Search) -> Pausing[list[Candidate]]:
        """The facts that the conversation itself calls for, and those that it nearly does."""
        conversation = search.conversation
        plain = conversation.request == conversation.question
        exact = [as_stored(one.fact, plain) for one in asked_as_stored(self.index, conversation)]
        if exact and not (conversation.earlier or conversation.later):
            return exact
        found = yield from self._passing(search)
        if exact and not _means_another(conversation, exact, found):
            return merged(exact, found) if conversation.later else exact
        # The fact of one question is a rival of the other's, so each is also judged alone.
        for alone in conversation.questions if is_judge(self.gate) and not exact else ():
            own = yield from self._passing((yield from self.search(alone)))
            found = merged(found, [one for one in own if one.used])
        return found

    def newest_first(self, candidates: Sequence[Candidate]) -> Pausing[list[Candidate]]:
        """A method follows the first fact most, so of two in conflict the newer one goes first."""
        by_fact = {one.fact: one for one in candidates}
        conflicts = yield from self.conflicts([one.fact for one in candidates if one.used])
        order = list(by_fact)
        for older, newer in conflicts:
            if order.index(newer) > (place := order.index(older)):
                order.insert(place, order.pop(order.index(newer)))
        newest = {newer for _, newer in conflicts} - {older for older, _ in conflicts}
        return [replace(by_fact[fact], newest=fact in newest) for fact in order]

    def _passing(self, search: Search) -> Pausing[list[Candidate]]:
        matches, bar = (yield from search.searching()), f"{self.threshold:g}"
        matches = with_evidence(search, matches) if matches else []
        scored = yield from judged(self.gate, search.conversation, matches)
        found = [
            one.chosen(f"its score reaches the threshold of {bar}")
            if one.score >= self.threshold
            else one.left_out(f"its score is below the threshold of {bar}")
            for one in scored
        ]
        return found if release_of(search.conversation.request) else self._current(found)

    def _current(self, candidates: list[Candidate]) -> list[Candidate]:
        """An entry of a changelog gives its place and its score to the one that supersedes it."""
        current = []
        for one in candidates:
            if one.used and (newer := superseding(self.index, one.fact)):
                successor = replace(one, fact=newer, passage=str(newer))
                current += [
                    successor.chosen(f"it is a later release's version of fact {one.fact.id}"),
                    one.left_out(f"a later release gives another value, in fact {newer.id}"),
                ]
            else:
                current.append(one)
        return candidates if current == candidates else merged(current, ())


def as_stored(fact: Fact, plain: bool) -> Candidate:
    found = Candidate(fact, 1.0, str(fact), {"answer": 1.0}, asked_plainly=plain)
    return found.chosen("the message is its question")


def merged(first: Sequence[Candidate], further: Sequence[Candidate]) -> list[Candidate]:
    """One record for each fact: the first that uses it, or else the first. Used facts lead."""
    found: dict[Fact, Candidate] = {}
    for one in sorted([*first, *further], key=lambda one: not one.used):
        found.setdefault(one.fact, one)
    used = [one for one in found.values() if one.used]
    kept, late = used[: tuning.MAX_FACTS], used[tuning.MAX_FACTS :]
    over = [one.left_out(f"{len(kept)} other facts come before it") for one in late]
    unused = sorted((one for one in found.values() if not one.used), key=lambda one: -one.score)
    return [*kept, *over, *unused]


def _means_another(
    conversation: Conversation, exact: Sequence[Candidate], found: Sequence[Candidate]
) -> bool:
    """After talk of a lamp, "How much does it cost?" asks for its price, and not for a plan's."""
    used, stored = [one for one in found if one.used], [one.fact for one in exact]
    return (
        bool(conversation.earlier and used and used[0].need == "answer")
        and not any(one.fact in stored for one in used)
        and not any(mentions(conversation.request, fact.subject or "") for fact in stored)
    )
