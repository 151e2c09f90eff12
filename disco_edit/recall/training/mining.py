"""Examples from labelled questions, paired with their facts by the memory's own search."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np

from disco_edit.core.facts import Fact
from disco_edit.core.messages import Conversation, History
from disco_edit.datasets.labelled import LabelledQuestion
from disco_edit.recall.encoder import Encoder, Vectors
from disco_edit.recall.features import JudgeInput, embedded_texts, passages
from disco_edit.recall.index import Index, IndexView
from disco_edit.recall.judge import Need
from disco_edit.recall.ranker import with_evidence
from disco_edit.recall.search import Match, Search
from disco_edit.recall.training.examples import ANY_NEED, JudgeExample, Source
from disco_edit.recall.training.groups import Group

_AT_ONCE = 64  # questions that are embedded together
_WITH_A_RIVAL = 0.5  # the share of the questions that need a fact, and also give a wrong one
_WITHOUT_EVIDENCE, _FEW_RIVALS = 0.1, 0.15  # shares of the examples


class MinedQuestion(NamedTuple):
    group: Group
    question: LabelledQuestion


Cases = Callable[[Random], MinedQuestion]
"""Draws a case."""


def cases_of(groups: Iterable[Group], needing: float | None = None) -> Cases:
    """`needing` is the share that need a fact. By default it is the groups' own."""
    every = [MinedQuestion(group, question) for group in groups for question in group.questions]
    kinds = [[c for c in every if bool(c.question.facts) == needs] for needs in (False, True)]
    if needing is None or not all(kinds):
        return lambda random: random.choice(every)
    return lambda random: random.choice(kinds[random.random() < needing])


def asked_of(written: Sequence[Group], prompts: Sequence[LabelledQuestion]) -> Cases:
    """General prompts, each to a memory of several groups' facts, so that some come near."""
    groups = [group for group in written if not group.scarce]  # a prompt for code may need those
    facts = [[f for group in groups[n::24] for f in group.facts] for n in range(24)]
    memories = [Group(own) for own in facts if own]
    return lambda random: MinedQuestion(random.choice(memories), random.choice(prompts))


def _needs_of(question: LabelledQuestion) -> tuple[Need, ...]:
    return (question.kind,) if question.kind in ANY_NEED else ANY_NEED


def plain_positives(groups: Sequence[Group]) -> list[JudgeExample]:
    """Each question that needs one fact, with that fact where it has a single passage."""
    examples = []
    for group in groups:
        facts = {fact.prompt: fact for fact in group.facts}
        for question in group.questions:
            needed = [own for prompt in question.facts for own in passages(facts[prompt])]
            if len(needed) == 1 and not question.later:
                conversation = Conversation.of(question.messages)
                history = History(conversation.earlier).about(str(needed[0]))
                pair = JudgeInput(conversation.request, needed[0], history)
                examples.append(JudgeExample(pair, _needs_of(question)))
    return examples


class Miner:
    """It embeds a text when it is first drawn, so a short run does not pay for all the data."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._vectors: dict[str, Vectors] = {}
        self._indexes: dict[Group, Index] = {}

    def searches(self, cases: Sequence[MinedQuestion]) -> list[Search]:
        searches = [
            Search(IndexView(self._index(group)), self._encoder, Conversation.of(question.messages))
            for group, question in cases
        ]
        self._embed([text for search in searches for text in search.queries])
        for search in searches:
            search.vectors = np.stack(self._embed(search.queries))
        return searches

    def examples(self, draw: Cases, random: Random) -> Iterator[JudgeExample]:
        while True:
            cases = [draw(random) for _ in range(_AT_ONCE)]
            for case, search in zip(cases, self.searches(cases), strict=True):
                yield from _examples(case, search, random)

    def searched(self, source: Source, random: Random) -> Iterator[JudgeExample]:
        """Made-up examples, with the evidence that they get in a memory of one another's facts."""
        while True:
            examples = [source(random) for _ in range(_AT_ONCE)]
            yield from (one for one in examples if one.pair.passage.context)
            examples = [one for one in examples if not one.pair.passage.context]
            group = Group([Fact(e.pair.passage.prompt, e.pair.passage.target) for e in examples])
            searches = self.searches([MinedQuestion(group, _asked(one.pair)) for one in examples])
            for number, (example, search) in enumerate(zip(examples, searches, strict=True), 1):
                match = search.match(search.index.by_id[number])
                evidence = _among(match, search.candidates(), search, random).evidence
                yield replace(example, pair=replace(example.pair, evidence=evidence))
            self._indexes.pop(group, None)

    def _index(self, group: Group) -> Index:
        if group not in self._indexes:
            self._indexes[group] = index = Index(self._encoder.width)
            self._embed([text for fact in group.facts for text in embedded_texts(fact)])
            for number, fact in enumerate(group.facts, start=1):
                index.add(replace(fact, id=number), np.stack(self._embed(embedded_texts(fact))))
        return self._indexes[group]

    def _embed(self, texts: Sequence[str]) -> list[Vectors]:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors |= zip(new, self._encoder.embed(new).numpy(), strict=True)
        return [self._vectors[text] for text in texts]


def _asked(pair: JudgeInput) -> LabelledQuestion:
    history = [{"role": "assistant", "content": pair.history}] if pair.history else []
    return LabelledQuestion(pair.question, (), history)


def _examples(case: MinedQuestion, search: Search, random: Random) -> Iterator[JudgeExample]:
    """A needed fact, and a candidate that is not needed. The nearest are the likeliest."""
    group, question = case
    nearest = sorted(search.candidates(), key=lambda match: -match.similarity)
    wrong = [match for match in nearest if match.fact.prompt not in question.facts]
    if question.facts:
        right = [match for match in nearest if match not in wrong][:3]
        right = right or [search.match(search.index.with_prompt(question.facts[0])[0])]
        yield JudgeExample(
            _among(random.choice(right), nearest, search, random), _needs_of(question)
        )
        if random.random() > _WITH_A_RIVAL:
            return
    if (resembled := group.near_miss_of.get(question.question)) and random.random() < 0.7:
        wrong = [match for match in wrong if match.fact.prompt == resembled] or wrong
    if wrong:
        match = wrong[int(min(len(wrong), 4) * random.random() ** 3)]
        yield JudgeExample(_among(match, nearest, search, random), ("none",))


def _among(match: Match, candidates: Sequence[Match], search: Search, random: Random) -> JudgeInput:
    """The pair with its evidence. At times it has few rivals, as in a small memory, or none."""
    rivals, chance = [other for other in candidates if other.fact != match.fact], random.random()
    if chance < _WITHOUT_EVIDENCE:
        return match.pair
    if chance > 1 - _FEW_RIVALS:
        rivals = random.sample(rivals, min(len(rivals), random.choice((0, 0, 1, 2, 4))))
    return with_evidence(search, [match, *rivals])[0].pair
