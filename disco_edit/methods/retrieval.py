"""Giving queries the facts that a memory finds for them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from disco_edit.core.messages import Conversation
from disco_edit.methods.base import Query
from disco_edit.recall.chains import Chain, Walk, follow
from disco_edit.recall.memory import Memory
from disco_edit.recall.search import without_aliases

AnswerHops = Callable[[Sequence[str]], Sequence[str]]
"""Gives the unedited model's short answer to each question."""


def with_recalled_facts(
    queries: Sequence[Query], memory: Memory, answer_hops: AnswerHops | None
) -> list[Query]:
    """Each query with its facts. With `answer_hops`, a chain may pass through unedited hops."""
    found, walks = {}, {}
    for number, query in enumerate(queries):
        if not query.facts:
            conversation = Conversation.of(query.messages, query.source)
            candidates = memory.explain([*conversation.messages, *query.later])
            found[number] = {one.fact: one for one in candidates if one.used}
            walks[number] = follow(conversation, candidates, memory)
    chains = _finished(walks, answer_hops) if answer_hops else {}
    return [
        _with_facts(replace(query, found=found[number]), chains.get(number), memory)
        if number in found
        else query
        for number, query in enumerate(queries)
    ]


def _finished(walks: dict[int, Walk], answer_hops: AnswerHops) -> dict[int, Chain | None]:
    """Advance all chains together, so that the model answers each round's hops in one batch."""
    chains = {}
    answers: dict[int, str | None] = dict.fromkeys(walks)
    while answers:
        questions = {}
        for number, answer in answers.items():
            try:
                walk = walks[number]
                questions[number] = next(walk) if answer is None else walk.send(answer)
            except StopIteration as stop:
                chains[number] = stop.value
        answers = dict(zip(questions, answer_hops(list(questions.values())), strict=True))
    return chains


def _with_facts(query: Query, chain: Chain | None, memory: Memory) -> Query:
    """The query with its facts, and with each subject's own name in place of an alias.

    A method follows the first fact most, so a newer fact goes before one that it conflicts with.
    """
    facts = chain.stored if chain else list(query.found)
    conflicts = memory.conflicts(facts)
    for older, newer in conflicts:
        if facts.index(newer) > (place := facts.index(older)):
            facts.insert(place, facts.pop(facts.index(newer)))
    newest = {newer for _, newer in conflicts} - {older for older, _ in conflicts}
    question = query.prompt
    for fact in facts:
        question = without_aliases(question, fact)
    messages = [*query.earlier, {"role": "user", "content": question}]
    marked = frozenset(fact.prompt for fact in newest)
    return replace(query, messages=messages, facts=facts, newest=marked, chain=chain)
