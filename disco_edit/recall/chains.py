"""Following a question one hop at a time, through stored facts and the model's own answers."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from disco_edit.core.facts import Fact
from disco_edit.core.messages import Conversation
from disco_edit.core.text import mentions
from disco_edit.recall.candidates import MAX_HOPS, Candidate
from disco_edit.recall.hops import Hop
from disco_edit.recall.index import is_about
from disco_edit.recall.memory import Memory
from disco_edit.recall.relations import first_entity

_NAME_WORDS = 10


@dataclass(frozen=True)
class Chain:
    hops: tuple[Fact, ...]
    """Each is about the target of the one before it. Those that the model answered have no id."""
    complete: bool
    """Whether the question asks for the last target."""

    @property
    def stored(self) -> list[Fact]:
        return [fact for fact in self.hops if fact.id]


Walk = Generator[str, str, Chain | None]
"""Yields each question that the model must answer, is sent the answer, and returns the chain."""


def follow(conversation: Conversation, candidates: Sequence[Candidate], memory: Memory) -> Walk:
    """Go on from the facts that the gate found. A chain has two hops or more, and one is stored."""
    start, used = _start(conversation, candidates), [one for one in candidates if one.used]
    first_hops = [one for one in used if not one.follows and _named(one, conversation)]
    if not all(one.need == "infer" and _is_name(one.fact.target) for one in first_hops):
        return None
    if memory.conflicts([candidate.fact for candidate in used]):
        return None
    hops = _longest(used, conversation)
    while len(hops) < MAX_HOPS and not (hops and hops[-1].last):
        chain = [hop.fact for hop in hops]
        entity = chain[-1].target if chain else start
        if not (_is_name(entity) and (hop := memory.next_hop(conversation, chain, entity))):
            break
        if not (fact := hop.fact).id:
            edited = (one for one in memory.recall(fact.prompt) if is_about(one, entity))
            fact = next((one for one in edited if one.target and one not in chain), fact)
        if not fact.id:
            # The model answers a question of two hops better as it was asked than reworded.
            if hop.last and (len(chain) < 2 or not any(one.id for one in chain)):
                return None
            if not (target := (yield fact.prompt)):
                break
            fact = replace(fact, target=target)
        hops.append(replace(hop, fact=fact))
    while hops and not (hops[-1].last or hops[-1].fact.id):
        hops.pop()
    found = Chain(tuple(hop.fact for hop in hops), bool(hops) and hops[-1].last)
    sure = found.complete or len(first_hops) < 2  # else the question may compare several facts
    return found if len(hops) > 1 and found.stored and sure else None


def _start(conversation: Conversation, candidates: Sequence[Candidate]) -> str:
    """The question's first entity, which is a stored subject where it has no capitals."""
    question, name = conversation.question, first_entity(conversation.question) or ""
    subjects = (one.fact.subject or "" for one in candidates)
    named = [one for one in subjects if name in one and mentions(question, one)]
    return max(named, key=len, default=name)


def _is_name(text: str) -> bool:
    """Whether facts can be about this text, as they cannot about a price or a policy."""
    return (
        0 < len(text.split()) <= _NAME_WORDS
        and any(c.isalpha() for c in text)
        and text[0].isalnum()
    )


def _longest(used: Sequence[Candidate], conversation: Conversation) -> list[Hop]:
    """The longest chain among the used facts."""
    chains: dict[int, list[Candidate]] = {}
    for candidate in used:
        chains[candidate.fact.id] = [*chains.get(candidate.follows or 0, ()), candidate]
    started = (own for own in chains.values() if _named(own[0], conversation))
    longest = max(started, key=len, default=[])
    return [Hop(one.fact, one.score, one.need == "answer") for one in longest]


def _named(candidate: Candidate, conversation: Conversation) -> bool:
    """Whether the conversation names the fact's subject, if it has one."""
    fact, text = candidate.fact, " ".join((*conversation.earlier, conversation.question))
    return not fact.subject or any(mentions(text, name) for name in (fact.subject, *fact.aliases))
