"""Questions labelled with the facts that they need, and checking a memory against them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field
from pydantic_core import from_json

from disco_edit.core.errors import field_error, nearest
from disco_edit.core.facts import Fact, normalised
from disco_edit.core.messages import Message
from disco_edit.core.text import mentions
from disco_edit.formats.sources import Aliases, Boolean, OptionalText, Text, Validator, read_records
from disco_edit.formats.tables import Schema

_FENCED = re.compile(r"\A```(?:json)?(.*)```\Z", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class LabelledQuestion:
    question: str
    facts: tuple[str, ...]
    """The prompts of the facts that must be used. If there are none, no fact may be used."""
    history: Sequence[Message] = ()
    expect: tuple[str, ...] = ()
    """What a right answer contains, as whole words. `a | b` accepts either."""
    kind: str = ""
    source: str = field(default="the question", compare=False)
    later: Sequence[Message] = ()
    """What follows the question, such as a tool's result."""
    avoid: tuple[str, ...] = ()
    """What a right answer does not contain, in the form of `expect`."""
    json: bool = False
    """Whether a right answer parses as JSON. It may stand in a code fence."""
    scope: str | None = None

    @property
    def checks_answer(self) -> bool:
        return bool(self.expect or self.avoid or self.json)

    @property
    def messages(self) -> list[Message]:
        return [*self.history, {"role": "user", "content": self.question}, *self.later]


class _WrittenMessage(BaseModel):
    role: Annotated[Text, AfterValidator(str.lower)]
    content: Text


_Messages = Annotated[list[_WrittenMessage], BeforeValidator(lambda given: given or [])]


class _WrittenQuestion(BaseModel):
    question: Text
    facts: Aliases
    history: _Messages = []
    later: _Messages = []
    expect: Aliases = ()
    avoid: Aliases = ()
    is_json: Boolean = Field(False, alias="json")
    kind: Annotated[OptionalText, AfterValidator(lambda kind: kind or "")] = ""
    scope: OptionalText = None


def read_labelled_questions(
    path: Path, *, encoding: str | None = None, columns: Mapping[str, str] | None = None
) -> list[LabelledQuestion]:
    """From JSON or JSON Lines, or from a table with at most one fact in each row."""
    validate = Validator(("id",))
    names = [own.alias or name for name, own in _WrittenQuestion.model_fields.items()]
    records, _ = read_records(path, Schema(names).with_columns(columns), encoding)
    read = ((where, validate(_WrittenQuestion, fields, where)) for where, fields in records)
    return [LabelledQuestion(**one.model_dump(by_alias=True), source=where) for where, one in read]


@dataclass(frozen=True)
class Checked:
    question: LabelledQuestion
    used: Sequence[Fact]
    answer: str | None = None

    @property
    def missing_facts(self) -> list[str]:
        used = {fact.prompt for fact in self.used}
        return [prompt for prompt in self.question.facts if prompt not in used]

    @property
    def extra_facts(self) -> list[Fact]:
        return [fact for fact in self.used if fact.prompt not in self.question.facts]

    @property
    def right_facts(self) -> bool:
        """Every needed fact is used, or none is where none is needed."""
        return not (self.missing_facts if self.question.facts else self.used)

    @property
    def missing_words(self) -> list[str]:
        pieces = () if self.answer is None else self.question.expect
        return [piece for piece in pieces if not self._contains(piece)]

    @property
    def avoided_words(self) -> list[str]:
        return list(filter(self._contains, self.question.avoid))

    @property
    def bad_json(self) -> bool:
        if self.question.json and self.answer is not None:
            try:
                from_json(_FENCED.sub(r"\1", self.answer.strip()), allow_inf_nan=False)
            except ValueError:
                return True
        return False

    @property
    def right_answer(self) -> bool:
        return not (self.missing_words or self.avoided_words or self.bad_json)

    def _contains(self, piece: str) -> bool:
        return any(mentions(self.answer or "", one) for one in piece.split("|"))


def with_stored_prompts(
    questions: Sequence[LabelledQuestion], facts: Sequence[Fact]
) -> list[LabelledQuestion]:
    """The questions, with each prompt spelt as it is stored. An unknown prompt is refused."""
    stored = {normalised(fact.prompt): fact.prompt for fact in facts}
    for question in questions:
        for prompt in question.facts:
            if normalised(prompt) not in stored:
                meant = nearest(prompt, stored.values())
                advice = f"Did you mean {meant!r}?" if meant else "Store it, or correct the label."
                problem = f"no stored fact has the prompt {prompt!r}. {advice}"
                raise field_error(question.source, ("facts",), problem)
    return [replace(q, facts=tuple(stored[normalised(p)] for p in q.facts)) for q in questions]
