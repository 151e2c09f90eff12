"""What a method is given, and what it returns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol

from disco_edit.core.facts import Fact
from disco_edit.core.messages import Message
from disco_edit.datasets.records import Edit, Kind
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.text import Chat, Prompt
from disco_edit.recall.gate import Candidate
from disco_edit.recall.search import without_aliases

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
    source: str = "the question"
    """How an error message names this query."""
    candidates: Sequence[Candidate] | None = None
    """How recall judged each fact that it found. None until then, and where facts are given."""
    later: Sequence[Message] = ()
    """What an agent has done since the question. Only the gate reads it."""
    scope: str | None = None
    """Recall sees this scope's facts, and those with none."""

    @classmethod
    def of(
        cls, messages: Sequence[Message], source: str = "the question", scope: str | None = None
    ) -> "Query":
        """From messages that may go on after the user's last one."""
        asked = (number for number, turn in enumerate(messages, 1) if turn["role"] == "user")
        end = max(asked, default=0)
        return cls(messages[:end], source=source, later=messages[end:], scope=scope)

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

    def with_candidates(self, candidates: Sequence[Candidate]) -> "Query":
        facts = [one.fact for one in candidates if one.used and one.fact.id]
        return replace(self, facts=facts, candidates=candidates)

    def with_fact(self, fact: Fact) -> "Query":
        """With a fact whose outdated value the reply has given."""
        if fact in self.facts:
            return self
        if self.candidates is None:
            return replace(self, facts=[*self.facts, fact])
        others = [one for one in self.candidates if not one.used and one.fact != fact]
        caught = Candidate(fact, 1.0).chosen("the reply gave its outdated value")
        return self.with_candidates([*self.used, caught, *others])

    def stripped(self) -> "Query":
        """With no spaces around the question."""
        last = {**self.messages[-1], "content": self.prompt.strip()}
        return replace(self, messages=[*self.earlier, last])

    @property
    def prompt(self) -> str:
        """Empty if a client of the proxy has sent no message of the user's."""
        return self.messages[-1]["content"] if self.messages else ""

    @property
    def earlier(self) -> Sequence[Message]:
        return self.messages[:-1]

    @property
    def without_aliases(self) -> str:
        """The question, with each subject's own name in the place of an alias."""
        return reduce(without_aliases, self.facts, self.prompt)

    @property
    def used(self) -> list[Candidate]:
        return [one for one in self.candidates or () if one.used]

    @property
    def is_edited(self) -> bool:
        """False if a memory was searched and gave no fact."""
        return bool(self.facts) or self.candidates is None

    @property
    def told(self) -> Sequence[Fact]:
        """The facts, with any hops of their chain that the model has answered."""
        return [one.fact for one in self.used] or self.facts

    @property
    def edit(self) -> Edit:
        """The record, or else the facts in the form of one."""
        first, *further = (Edit(f.prompt, f.target, subject=f.subject) for f in self.facts)
        return self.record or replace(first, further=tuple(further))

    def marked(self, prompt: str) -> str:
        """A fact's prompt as the model reads it."""
        is_newest = any(one.newest and one.fact.prompt == prompt for one in self.used)
        return f"(newest) {prompt}" if is_newest else prompt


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
    assistant: "Callable[[Any, Setup], Method] | None" = None
    """The recipe that an `Editor` answers with, for a method that learns from it."""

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
        turns = tuple((t["role"].replace("developer", "system"), t["content"]) for t in earlier)
        has_own = bool(turns) and turns[0][0] == "system"
        return Chat(text, system=None if has_own else self.system, earlier=turns)


class Method(Protocol):
    """Built as `cls(hparams, setup)`. A class attribute `hparams_class` may name its settings."""

    def pairs(self, queries: Sequence[Query]) -> list[Pair]:
        """One pair of prompts for each query."""
        ...
