"""What a question wants of each of its facts, as the judge reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from disco_edit.core.facts import Fact, normalised
from disco_edit.core.messages import Conversation, History
from disco_edit.core.text import mentions, sentences, tokens
from disco_edit.methods.base import Query
from disco_edit.recall.features import JudgeInput, Passage, passages
from disco_edit.recall.judge import Judge, Need, Verdict

_SURE_SCORE, _SURE_SHARE = 0.9, 0.7
_SHORT = 12  # a target of more words and marks than this may not fit into a short answer


@dataclass(frozen=True)
class Reading:
    fact: Fact
    text: str
    """The fact as the model reads it. Of a paragraph, only the sentences that are needed."""
    need: Need | None
    """None where the text is not English."""
    asks_target: float
    """The probability that the question asks for the target itself, if it needs the fact."""
    score: float = 1
    """The judge's score for the fact's being needed at all."""
    in_conflict: bool = False
    outdated: bool = False
    """Whether a newer fact may answer the question differently."""
    asks_subject: float = 0
    """The probability that the question asks for the subject, if it needs the fact."""

    @property
    def is_sure(self) -> bool:
        return self.score >= _SURE_SCORE and not self.outdated

    @property
    def surely_asked(self) -> bool:
        """Whether the answer must give the target."""
        return self.is_sure and self.asks_target >= _SURE_SHARE and bool(self.fact.target)

    @property
    def surely_reversed(self) -> bool:
        """Whether the answer must give the subject."""
        return self.is_sure and self.asks_subject >= _SURE_SHARE and bool(self.fact.subject)

    @property
    def is_long(self) -> bool:
        return len(sentences(self.fact.target)) > 1 or len(tokens(self.fact.target)) > _SHORT


def read(queries: Sequence[Query], judge: Judge) -> list[list[Reading]]:
    """For each query, a reading of each fact. Those of a chain come in the order of its hops."""
    pairs = [
        _as_read(query, fact, passage)
        for query in queries
        if not query.chain
        for fact in query.facts
        for passage in passages(fact)
    ]
    verdicts = iter(judge(pairs))
    return [
        _of_chain(query)
        if query.chain
        else [_reading(query, f, [next(verdicts) for _ in passages(f)]) for f in query.facts]
        for query in queries
    ]


def _as_read(query: Query, fact: Fact, passage: Passage) -> JudgeInput:
    """The parts of the conversation that the gate found the fact for, if it did."""
    if fact not in query.found or not (pair := query.found[fact].pair):
        history = History(Conversation(query.messages).earlier).about(str(fact))
        return JudgeInput(query.prompt, passage, history)
    if (pair.passage.target or pair.passage.prompt) == (passage.target or passage.prompt):
        return replace(pair, passage=replace(pair.passage, context=passage.context))
    return JudgeInput(pair.question, passage, pair.history)


def _of_chain(query: Query) -> list[Reading]:
    assert query.chain
    *earlier, last = (Reading(hop, str(hop), "infer", 0) for hop in query.chain.hops)
    if query.chain.complete and last.fact.target:
        last = replace(last, need="answer", asks_target=1)
    return [*earlier, last]


def _reading(query: Query, fact: Fact, verdicts: Sequence[Verdict]) -> Reading:
    text = str(replace(fact, prompt=query.marked(fact.prompt)))
    if normalised(query.prompt) in map(normalised, (fact.prompt, *fact.wordings)):
        return Reading(fact, text, "answer", 1)
    best = max(verdicts, key=lambda verdict: verdict.score)
    if not best.english:
        return Reading(fact, text, None, 0.5, score=0.5)
    needed = [one for one, own in zip(passages(fact), verdicts, strict=True) if own.score >= 0.5]
    if needed and not fact.target and len(verdicts) > 1:
        text = text.removesuffix(fact.prompt) + " ".join(map(str, needed))
    need, share = best.need, best.share("answer")
    if need != "yes-no" and _is_reversed(query.prompt, fact):
        need, share = "reverse", 0
    outdated = bool(query.newest) and fact.prompt not in query.newest
    asks_subject = 0 if mentions(query.prompt, fact.subject or "") else best.share("reverse")
    return Reading(fact, text, need, share, best.score, bool(query.newest), outdated, asks_subject)


def _is_reversed(question: str, fact: Fact) -> bool:
    """Whether the question names the fact's target, and not its subject."""
    if not fact.subject or mentions(question, fact.subject):
        return False
    return mentions(question, fact.target) and not mentions(fact.prompt, fact.target)
