"""Questions labelled with the facts that they need, for testing a memory and training its gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from disco_edit.datasets.fields import Aliases, OptionalText, Text, Validator
from disco_edit.datasets.schema import Schema
from disco_edit.datasets.sources import read_records

Message = Mapping[str, str]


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

    @property
    def messages(self) -> list[Message]:
        return [*self.history, {"role": "user", "content": self.question}, *self.later]


class _Message(BaseModel):
    role: Text
    content: Text


_Messages = Annotated[list[_Message], BeforeValidator(lambda given: given or [])]


class _Record(BaseModel):
    question: Text
    facts: Aliases
    history: _Messages = []
    later: _Messages = []
    expect: Aliases = ()
    kind: OptionalText = None


def read_labelled_questions(
    path: Path, *, encoding: str | None = None, columns: Mapping[str, str] | None = None
) -> list[LabelledQuestion]:
    """From JSON or JSON Lines, or from a table with at most one fact in each row."""
    validate, questions = Validator(("id",)), []
    schema = Schema(list(_Record.model_fields)).with_columns(columns)
    for where, fields in read_records(path, schema, encoding)[0]:
        record = validate(_Record, fields, where)
        history, later = (
            [{"role": turn.role.lower(), "content": turn.content} for turn in turns]
            for turns in (record.history, record.later)
        )
        questions.append(
            LabelledQuestion(
                record.question,
                record.facts,
                history,
                record.expect,
                record.kind or "",
                where,
                later,
            )
        )
    return questions
