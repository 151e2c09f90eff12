"""The next hop of a question that passes through several entities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from disco_edit.core.facts import Fact
from disco_edit.core.messages import Conversation
from disco_edit.core.text import words
from disco_edit.recall.candidates import FURTHER_HOP, FindConflicts
from disco_edit.recall.features import JudgeInput, Passage
from disco_edit.recall.gate import Gate
from disco_edit.recall.relations import Relation, ranked_relations, relation_of
from disco_edit.recall.search import Match

_RELATIONS = 8  # the relations that are judged at each hop
_OTHER_KIND = 0.6  # the weight of a relation that is seldom said of the entity's kind
_OTHER_WORDS = 0.9  # the weight of a relation whose name the question does not use
# The judge can mistake which of a question's relations comes first, so a stored first hop needs
# only this share of the usual score if the question names its relation.
_NAMED = 0.3


@dataclass(frozen=True)
class Hop:
    fact: Fact
    """A stored fact, or else a question about the entity, which has no target and no id."""
    score: float
    last: bool
    """Whether the question asks for this hop's target."""


def next_hop(
    conversation: Conversation,
    chain: Sequence[Fact],
    entity: str,
    stored: Sequence[Match],
    gate: Gate,
    threshold: float,
    conflicts: FindConflicts,
) -> Hop | None:
    """A stored fact about the entity if one may be meant, and else a question to the model."""

    def judged(matches: Sequence[Match]) -> list[Hop]:
        scores = zip(matches, gate(conversation, matches), strict=True)
        return [Hop(m.fact, s.value if s.need else 0, s.need == "answer") for m, s in scores]

    known = sorted((hop for hop in judged(stored) if hop.fact.target), key=lambda h: -h.score)

    def bar(hop: Hop) -> float:
        relation = None if chain else relation_of(hop.fact)
        named = relation and _is_named(relation, conversation.question)
        return threshold * FURTHER_HOP * (_NAMED if named else 1)

    known.sort(key=lambda hop: hop.score < bar(hop))
    meant = [hop.fact for hop in known if hop.score >= bar(hop)]
    if meant and (chain or not known[0].last):
        newest = next((newer for older, newer in conflicts(meant) if older == meant[0]), meant[0])
        return replace(known[0], fact=newest)

    question, context = conversation.question, " ".join(map(str, chain))
    start = chain[0].subject if chain else entity
    relations = ranked_relations(question.replace(start or "", ""))[:_RELATIONS]
    asked = [
        Match(Fact(text, subject=entity), JudgeInput(question, Passage(text, "", context)), 1)
        for text in (relation.question(entity) for relation in relations)
    ]
    previous = relation_of(chain[-1]) if chain else None

    def weight(relation: Relation) -> float:
        fits = not previous or previous.leads_to(relation)
        literal = _is_named(relation, question)
        return (1 if fits else _OTHER_KIND) * (1 if literal else _OTHER_WORDS)

    passing = [
        (hop.score * weight(own), hop, own)
        for hop, own in zip(judged(asked), relations, strict=True)
        if hop.score >= threshold and hop.score
    ]
    if not passing:
        return None
    _, best, relation = max(passing, key=lambda one: one[0])
    implied = (hop for hop in known if _is_implied(hop.fact, relation))
    return next((replace(hop, last=False) for hop in implied), best)


def _is_named(relation: Relation, question: str) -> bool:
    return {*words(relation.phrases[0].replace("{s}", ""))} <= {*words(question)}


def _is_implied(fact: Fact, asked: Relation) -> bool:
    """A product has no CEO, so a question about its CEO leaves out the hop to its maker."""
    relation = relation_of(fact)
    return bool(
        relation and relation.leads_to(asked) and not {*relation.subject} & {*asked.subject}
    )
