"""From a conversation to its answer: recall its facts, and let the model write."""

from collections.abc import Callable
from dataclasses import replace

from disco_edit.answering.answer import Answer
from disco_edit.answering.backend import Backend, Steps, generate
from disco_edit.core.facts import Fact
from disco_edit.core.messages import Conversation, readable
from disco_edit.decoding.pairs import Outcome, Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.text import Prompt
from disco_edit.methods.base import Query
from disco_edit.methods.reasoning import MASK, MaskedPair
from disco_edit.recall.memory import Memory

_HOP = GenerationParams(12)  # an answer that is longer than this names no entity


def recall(
    backend: Backend, memory: Memory, query: Query, hop_prompt: Callable[[str], Prompt] | None
) -> Steps[Query]:
    """The query with its candidates. With `hop_prompt`, the model answers a chain's other hops."""
    if not (messages := readable([*query.messages, *query.later])):
        return query.with_candidates([])
    asking = memory.recalling(
        Conversation.of(messages, query.source), bool(hop_prompt), query.scope
    )
    try:
        question = next(asking)
        while True:
            assert hop_prompt
            said = (yield from generate(backend, Pair.alone(hop_prompt(question)), _HOP)).answer
            question = asking.send(said.text.rstrip(".") if said.finish_reason == "stop" else "")
    except StopIteration as done:
        return query.with_candidates(done.value)


def quoted(query: Query) -> Fact | None:
    """The one fact whose stored text is the reply: it is `verbatim`, and is plainly asked for."""
    first = None if query.later else next(iter(query.used), None)
    return first.fact if first and first.fact.verbatim and first.asked_plainly else None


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


def reply(
    backend: Backend,
    query: Query,
    pair: Pair,
    params: GenerationParams,
    original: Callable[[], str],
    streaming: bool = False,
) -> Steps[Answer]:
    """`original` generates the unedited model's answer, should that be read and not be known."""
    facts, candidates = list(query.facts), list(query.candidates or ())
    if fact := quoted(query):
        yield (text := fact.target or fact.prompt)
        return Answer(text, original, facts, "stop", candidates, quoted=True)
    outcome = yield from write(backend, pair, params, streaming)
    said = outcome.answer
    known = said if pair.unedited else outcome.original
    before = known.text if known else original
    return Answer(said.text, before, facts, said.finish_reason, candidates, outcome=outcome)
