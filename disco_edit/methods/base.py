"""What a method is given, and what it returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from disco_edit.core.facts import Fact
from disco_edit.core.messages import Message
from disco_edit.datasets.records import Edit, Kind
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.text import Chat, Prompt
from disco_edit.recall.candidates import Candidate
from disco_edit.recall.chains import Chain

NEWEST = "(newest) "

Progress = Callable[[Sequence[Any], str], Iterable[Any]]
"""Wraps the items of a long job, to show how far it is."""


@dataclass(frozen=True)
class Query:
    """A conversation that ends with a question, and the facts to answer it with."""

    messages: Sequence[Message]
    facts: Sequence[Fact] = ()
    """The most relevant comes first. If there are none, the `Editor` searches its memory."""
    kind: Kind | None = None
    """In a benchmark, the kind of probe."""
    record: Edit | None = None
    """In a benchmark, what the protocol lets a method know of the probe's record."""
    newest: frozenset[str] = frozenset()
    """Where facts may conflict, the prompts of the newest ones."""
    source: str = "the question"
    """How an error message names this query."""
    chain: Chain | None = None
    """The hops that a memory has followed for the question, with those that are not edited."""
    found: Mapping[Fact, Candidate] = field(default_factory=dict, compare=False)
    """How the gate judged each fact that it chose."""
    later: Sequence[Message] = ()
    """What an agent has done since the question. Only the gate reads it."""

    @classmethod
    def probe(
        cls, question: str, kind: Kind | None, record: Edit, *, recall: bool = False
    ) -> "Query":
        """A benchmark's question. With `recall`, it is not given its record's facts."""
        messages = [{"role": "user", "content": question}]
        source = f"{record.source}: the {kind} probe" if kind else "the question"
        if recall:
            return cls(messages, source=source)
        facts = [Fact(edit.prompt, edit.target, edit.subject) for edit in record.facts]
        return cls(messages, facts, kind, record, source=source)

    def stripped(self) -> "Query":
        """With no spaces around the question."""
        last = {**self.messages[-1], "content": self.prompt.strip()}
        return replace(self, messages=[*self.earlier, last])

    @property
    def prompt(self) -> str:
        return self.messages[-1]["content"]

    @property
    def earlier(self) -> Sequence[Message]:
        return self.messages[:-1]

    @property
    def edit(self) -> Edit:
        """The record, or else the facts in the form of one."""
        first, *further = (Edit(f.prompt, f.target, subject=f.subject) for f in self.facts)
        return self.record or replace(first, further=tuple(further))

    def marked(self, prompt: str) -> str:
        """A fact's prompt as the model reads it."""
        return NEWEST + prompt if prompt in self.newest else prompt


@dataclass(frozen=True)
class Setup:
    """What a method is built with, beside its hyperparameters."""

    engine: Engine
    pool: Sequence[Edit]
    """The training records that demonstrations are made from."""
    generating: bool
    """True in free generation, false under teacher forcing."""
    chat: bool = False
    """Whether prompts pass through the chat template, after the `system` prompt."""
    system: str | None = None
    seed: int = 0
    progress: Progress = lambda items, label: items

    def original(self, question: str, template: str, earlier: Sequence[Message] = ()) -> Prompt:
        """The prompt with which the unedited model is asked."""
        if self.chat:
            return self.turn(question, earlier)
        return template.replace("{question}", question) if self.generating else question

    def outdated_from(self, query: Query) -> Prompt | None:
        """A paraphrase takes V_out from the edit's own prompt, as in the DISCO authors' code."""
        return self.framed(query.facts[0].prompt) if query.kind == "generality" else None

    def framed(self, prompt: str, earlier: Sequence[Message] = ()) -> Prompt:
        return self.turn(prompt, earlier) if self.chat else prompt

    def turn(self, text: str, earlier: Sequence[Message]) -> Chat:
        """The user's turn. A conversation's own system prompt takes the place of `system`."""
        turns, system = tuple((turn["role"], turn["content"]) for turn in earlier), self.system
        if turns and turns[0][0] == "system":
            system, turns = turns[0][1], turns[1:]
        return Chat(text, system=system, earlier=turns)


class Method(Protocol):
    """Built as `cls(hparams, setup)`. A class attribute `hparams_class` may name its settings."""

    def pairs(self, queries: Sequence[Query]) -> list[Pair]:
        """One pair of prompts for each query. A pair's `next_step` may lead to further ones."""
        ...
