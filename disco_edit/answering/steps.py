"""From a conversation to its answer: recall its facts, and let the model write."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from disco_edit.answering.answer import Answer, Correction
from disco_edit.answering.backend import Backend, Steps, generate
from disco_edit.answering.corrections import OwnAnswers
from disco_edit.core.messages import Conversation, readable
from disco_edit.core.pauses import PAUSE
from disco_edit.decoding.pairs import Outcome, Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.methods.base import Query
from disco_edit.methods.reasoning import MASK, MaskedPair
from disco_edit.recall.memory import Memory
from disco_edit.recall.outdated import Watch

Original = str | Callable[[], str]
"""The unedited model's answer, or a function that generates it should it be read."""


def recall(
    backend: Backend, memory: Memory, query: Query, model: OwnAnswers | None
) -> Steps[Query]:
    """The query with its candidates. With a `model`, that answers a chain's other hops."""
    if not (messages := readable([*query.messages, *query.later])):
        return query.with_candidates([])
    asking = memory.recalling(Conversation.of(messages, query.source), bool(model), query.scope)
    try:
        with closing(asking):
            question = next(asking)
            while True:
                if question is PAUSE:
                    yield PAUSE
                    question = next(asking)
                else:
                    assert model
                    question = asking.send((yield from model.of_hop(backend, question)))
    except StopIteration as done:
        return query.with_candidates(done.value)


def quoted(query: Query, original: Original = "") -> Answer | None:
    """Stored text is the reply only if its fact is `verbatim`, and is plainly asked for."""
    first = None if query.later else next(iter(query.used), None)
    if not (first and first.fact.verbatim and first.asked_plainly):
        return None
    fact, candidates = first.fact, list(query.candidates or ())
    return Answer(fact.target or fact.prompt, original, [fact], "stop", candidates, quoted=True)


def write(
    backend: Backend, pair: Pair, params: GenerationParams, streaming: bool = False
) -> Steps[Outcome]:
    """The model's text. A mask in it may mean the subject or itself, so that is written again."""
    if isinstance(pair, MaskedPair):
        outcome = yield from generate(backend, pair, params)
        if not MASK.search(outcome.answer.text):
            yield outcome.answer.text
            return outcome
        pair = replace(pair, informed=pair.unmasked)
    return (yield from generate(backend, pair, params, streaming))


def watch_of(query: Query, memory: Memory) -> Watch:
    asked = readable(query.messages) or [{"role": "user", "content": ""}]
    return memory.watch(Conversation(asked), query.facts, query.scope)


def written(
    query: Query, outcome: Outcome, original: Original, corrections: Sequence[Correction] = ()
) -> Answer:
    """The answer of a model. A fact whose outdated value was caught counts as used."""
    for one in corrections:
        query = query.with_fact(one.fact)
    said, records = outcome.answer, (list(query.candidates or ()), list(corrections))
    facts = list(query.facts)
    return Answer(said.text, original, facts, said.finish_reason, *records, outcome=outcome)
