"""Following a question one hop at a time, through stored facts and the model's own answers.

If a question has two hops and only the first is edited, the model gets the user's own question with
that one fact. This gives better answers than a reworded second hop.
"""

from collections.abc import Sequence
from dataclasses import replace

from disco_edit.core.facts import Fact
from disco_edit.core.messages import Conversation
from disco_edit.core.pauses import Pausing
from disco_edit.core.text import QUESTION_WORD, mentions, sentences
from disco_edit.recall import tuning
from disco_edit.recall.candidates import Asking, Selector, merged
from disco_edit.recall.features import JudgeInput, Passage
from disco_edit.recall.gate import Candidate, is_judge, judged
from disco_edit.recall.relations import Relation, first_entity, ranked_relations, relation_of
from disco_edit.recall.search import Match, Search

Chain = list[Candidate]


def recall(selector: Selector, conversation: Conversation, has_model: bool) -> Asking[Chain]:
    """The candidates of a conversation, with the used ones first and a chain's hops in order."""
    if not selector.index:
        return []
    walk = _Walk(selector, (yield from selector.search(conversation)))
    direct = yield from selector.newest_first((yield from selector.direct(walk.search)))
    used = [one for one in direct if one.used]
    starts = [one for one in used if _is_named(one.fact, conversation)]
    may_ask = (
        has_model
        and is_judge(selector.gate)
        and _is_question(conversation.request)
        and all(one.need == "infer" and _is_name(one.fact.target) for one in starts)
        and not any(one.newest for one in used)
    )
    chains = []
    for one in used:
        # The model is asked about one chain only, and not where several may be compared.
        chains.append((yield from walk.follow([one], may_ask and starts[:1] == [one])))
    if may_ask and not starts:
        chains.append((yield from walk.follow([], True, _start(conversation, direct))))
    named = (own for own in chains if len(own) > 1 and _is_named(own[0].fact, conversation))
    longest = max(named, key=len, default=[])
    if longest and longest[-1].need == "answer" and all(one.need == "infer" for one in starts):
        others = [one.left_out("a chain answers the question without it") for one in used]
        return merged(longest, [*others, *(one for one in direct if not one.used), *walk.passed])
    return merged([hop for chain in chains for hop in chain], [*direct, *walk.passed])


class _Walk:
    def __init__(self, selector: Selector, search: Search) -> None:
        self._selector, self._conversation, self.search = selector, search.conversation, search
        self.passed: list[Candidate] = []
        """The stored facts that were judged as a hop, and not taken."""

    def follow(self, first: Chain, may_ask: bool, entity: str = "") -> Asking[Chain]:
        """Go on from a fact, or from the question's first entity, while the question leads on."""
        chain = list(first)
        while len(chain) < tuning.MAX_HOPS and (not chain or _leads_on(chain[-1])):
            entity, facts = chain[-1].fact.target if chain else entity, [c.fact for c in chain]
            known = yield from judged(
                self._selector.gate, self._conversation, self.search.next_hops(facts, entity)
            )
            hop = yield from self._stored(facts, known)
            if not hop and may_ask and _is_name(entity) and not _ends(chain):
                hop = yield from self._unedited(facts, entity, known)
            follows = facts[-1].id if facts else None
            self.passed += [
                replace(one, follows=follows).left_out(f"it is not the hop from {entity}")
                for one in known
            ]
            if not hop:
                break
            chain.append(replace(hop, follows=follows).chosen(f"it is hop {len(chain) + 1}"))
        while chain and not (chain[-1].fact.id or _ends(chain)):
            chain.pop()
        return chain if len(chain) > 1 and any(hop.fact.id for hop in chain) else first

    def _stored(
        self, chain: Sequence[Fact], known: Sequence[Candidate]
    ) -> Pausing[Candidate | None]:
        """The best fact about the entity that may be meant, or a newer one in conflict with it."""
        bar = self._selector.threshold * (tuning.FURTHER_HOP if chain else tuning.FIRST_HOP)
        passing = (one for one in known if one.needs and one.score >= bar)
        meant = {one.fact: one for one in passing if chain or one.fact.target}
        best = next(iter(meant.values()), None)
        if not best or (not chain and best.need == "answer"):
            return None
        conflicts = yield from self._selector.conflicts(list(meant))
        newer = next((newer for older, newer in conflicts if older == best.fact), None)
        return replace(meant[newer], needs=best.needs) if newer else best

    def _unedited(
        self, chain: Sequence[Fact], entity: str, known: Sequence[Candidate]
    ) -> Asking[Candidate | None]:
        """The relation that the question asks of the entity, with the model's answer to it."""
        if not (found := (yield from self._relation(chain, entity))):
            return None
        relation, hop = found
        if implied := next((one for one in known if _is_implied(one.fact, relation)), None):
            return replace(implied, needs={"infer": 1.0})
        # The model answers a question of two hops better as it was asked than reworded.
        if hop.need == "answer" and (len(chain) < 2 or not any(fact.id for fact in chain)):
            return None
        target = yield hop.fact.prompt
        return replace(hop, fact=replace(hop.fact, target=target)) if target else None

    def _relation(
        self, chain: Sequence[Fact], entity: str
    ) -> Pausing[tuple[Relation, Candidate] | None]:
        question, context = self._conversation.question, " ".join(map(str, chain))
        start = chain[0].subject if chain else entity
        relations = ranked_relations(question.replace(start or "", ""))[: tuning.RELATIONS]
        asked = [
            Match(Fact(text, subject=entity), JudgeInput(question, Passage(text, "", context)), 1)
            for text in (relation.question(entity) for relation in relations)
        ]
        previous = relation_of(chain[-1]) if chain else None

        def weighted(found: tuple[Relation, Candidate]) -> float:
            relation, hop = found
            fits = not previous or previous.leads_to(relation)
            return hop.score * (1 if fits else tuning.OTHER_KIND)

        hops = (yield from self._selector.gate(self._conversation, asked)) if asked else []
        passing = (
            (relation, hop)
            for relation, hop in zip(relations, hops, strict=True)
            if hop.needs and hop.score >= self._selector.threshold
        )
        return max(passing, key=weighted, default=None)


def _leads_on(hop: Candidate) -> bool:
    return bool(hop.fact.target) and hop.needs.get("infer", 0) >= tuning.LEADS_ON


def _ends(chain: Chain) -> bool:
    """Whether the question asks for the last hop's target."""
    return bool(chain) and chain[-1].need == "answer"


def _start(conversation: Conversation, candidates: Sequence[Candidate]) -> str:
    """The question's first entity, which is a stored subject where it has no capitals."""
    question, name = conversation.question, first_entity(conversation.question) or ""
    subjects = (one.fact.subject or "" for one in candidates)
    named = [one for one in subjects if name in one and mentions(question, one)]
    return max(named, key=len, default=name)


def _is_question(text: str) -> bool:
    """A task that merely names something must not wait for the model to answer hops."""
    return "?" in text or bool(QUESTION_WORD.match(text))


def _is_name(text: str) -> bool:
    """Whether facts can be about this text, as they cannot about a price or a policy."""
    return text[:1].isalnum() and any(c.isalpha() for c in text) and len(sentences(text)) == 1


def _is_named(fact: Fact, conversation: Conversation) -> bool:
    """Whether the conversation names the fact's subject, if it has one."""
    text = " ".join((*conversation.earlier, conversation.question))
    return not fact.subject or any(mentions(text, name) for name in (fact.subject, *fact.aliases))


def _is_implied(fact: Fact, asked: Relation) -> bool:
    """A product has no CEO, so a question about its CEO leaves out the hop to its maker."""
    relation = relation_of(fact) if fact.target else None
    return bool(
        relation and relation.leads_to(asked) and not {*relation.subject} & {*asked.subject}
    )
