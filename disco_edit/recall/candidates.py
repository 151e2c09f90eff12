"""From a question to its candidates: search, the gate's scores, and the further hops of a chain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from disco_edit.core.facts import Fact
from disco_edit.core.messages import Conversation
from disco_edit.core.text import mentions
from disco_edit.recall.conflicts import Conflict
from disco_edit.recall.encoder import Encoder
from disco_edit.recall.features import JudgeInput
from disco_edit.recall.gate import Gate, Score
from disco_edit.recall.index import Index
from disco_edit.recall.judge import Need
from disco_edit.recall.ranker import with_evidence
from disco_edit.recall.search import Match, Search, asked_as_stored

MAX_FACTS = 8
MAX_HOPS = 4
FURTHER_HOP = 0.2
"""The share of the threshold that a chain's later facts need, since the link speaks for them."""

FindConflicts = Callable[[Sequence[Fact]], list[Conflict]]


@dataclass(frozen=True)
class Candidate:
    """A fact that search found for a question, with the gate's score and decision."""

    fact: Fact
    score: float
    used: bool
    need: Need | None = None
    """The judge's label for its use: `answer`, `yes-no`, `reverse` or `infer`."""
    follows: int | None = None
    """In a chain, the id of the fact whose target this one is about."""
    pair: JudgeInput | None = field(default=None, repr=False, compare=False)
    """The parts of the conversation and of the fact that the gate read."""


def candidates(
    conversation: Conversation,
    index: Index,
    encoder: Encoder,
    gate: Gate,
    threshold: float,
    conflicts: FindConflicts,
) -> list[Candidate]:
    """The used facts come first, in order of score, and each is followed by its chain."""
    exact = [indexed.fact for indexed in asked_as_stored(index, conversation)]
    asked = [Candidate(fact, 1.0, True, "answer") for fact in exact[:MAX_FACTS]]
    if not index.by_id or (exact and not (conversation.earlier or conversation.later)):
        return asked
    judged = _judged(Search(index, encoder, conversation), gate, threshold, conflicts)
    # The fact of one question is a rival of the other's, so each question is also judged alone.
    for alone in conversation.questions if not exact else ():
        judged = _merged(judged, _judged(Search(index, encoder, alone), gate, threshold, conflicts))
    if not exact or _means_another(conversation, exact, judged):
        return judged
    others = [one for one in judged if conversation.later and one.fact not in exact]
    return asked + [
        replace(one, used=one.used and n < MAX_FACTS) for n, one in enumerate(others, len(asked))
    ]


def _merged(judged: Sequence[Candidate], further: Sequence[Candidate]) -> list[Candidate]:
    used = {one.fact: one for one in judged if one.used}
    for one in further:
        if one.used and len(used) < MAX_FACTS:
            used.setdefault(one.fact, one)
    return [*used.values(), *(one for one in judged if one.fact not in used)]


def _means_another(
    conversation: Conversation, exact: Sequence[Fact], judged: Sequence[Candidate]
) -> bool:
    """After talk of a lamp, "How much does it cost?" asks for its price, and not for a plan's."""
    used = [candidate for candidate in judged if candidate.used]
    return (
        bool(conversation.earlier and used and used[0].need == "answer")
        and not any(candidate.fact in exact for candidate in used)
        and not any(mentions(conversation.request, fact.subject or "") for fact in exact)
    )


def _judged(
    search: Search, gate: Gate, threshold: float, conflicts: FindConflicts
) -> list[Candidate]:
    used: dict[int, Candidate] = {}
    unused: dict[int, Candidate] = {}

    def consider(matches: Sequence[Match], chain: Sequence[Fact]) -> None:
        """At a later hop only the best fact is used, with any that conflict with it."""
        needed = threshold * (FURTHER_HOP if chain else 1)
        ranked = _ranked(matches, gate(search.conversation, matches) if matches else [])
        passing = [m.fact for m, score in ranked if score.value >= needed and m.fact.id not in used]
        if chain and passing:
            best = passing[0]
            passing = [best, *(f for pair in conflicts(passing) if best in pair for f in pair)]
        for match, score in ranked:
            fact, follows = match.fact, chain[-1].id if chain else None
            candidate = Candidate(fact, score.value, False, score.need, follows, match.pair)
            if fact.id in used:
                continue
            if fact not in passing or len(used) == MAX_FACTS:
                unused.setdefault(fact.id, candidate)
                continue
            used[fact.id] = replace(candidate, used=True)
            if score.leads_on and fact.target and len(longer := [*chain, fact]) < MAX_HOPS:
                consider(search.next_hops(longer, fact.target), longer)

    consider(with_evidence(search, search.candidates()), ())
    rest = (candidate for number, candidate in unused.items() if number not in used)
    return [*used.values(), *sorted(rest, key=lambda candidate: -candidate.score)]


def _ranked(matches: Sequence[Match], scores: Sequence[Score]) -> list[tuple[Match, Score]]:
    """Each fact's best passage with its score, the best first."""
    best: dict[Fact, tuple[Match, Score]] = {}
    for match, score in sorted(zip(matches, scores, strict=True), key=lambda one: -one[1].value):
        best.setdefault(match.fact, (match, score))
    return list(best.values())
