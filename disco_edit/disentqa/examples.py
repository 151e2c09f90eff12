"""The four types of example, and their CSV files, in the DisentQA authors' columns."""

import csv
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, PlainValidator

from disco_edit.core.errors import InputError, field_error, suggest
from disco_edit.datasets.catalog import QUESTIONS, locate
from disco_edit.datasets.questions import SCHEMA, read_questions, split_cell
from disco_edit.datasets.records import Question
from disco_edit.disentqa.text import CONTEXTUAL, PARAMETRIC, UNANSWERABLE, write_input, write_output
from disco_edit.formats.sources import Aliases, OptionalText, Text, Validator, read_records
from disco_edit.formats.tables import Schema, column_name

FACTUAL, COUNTERFACTUAL = "factual", "counterfactual"
EMPTY, RANDOM = "closed_book", "random_context"
TYPES = (FACTUAL, COUNTERFACTUAL, EMPTY, RANDOM)
ANSWERABLE = (FACTUAL, COUNTERFACTUAL)

_COLUMNS = ("question", "context", "parametric_answer", "contextual_answer", "answerable", "type")
_DERIVED = ("input", "output")  # for the authors' scripts; we build both from the other columns
# What a spreadsheet would compute, behind any apostrophes. A signed number is harmless.
_FORMULA = re.compile(r"'*(?:[=@]|[+-](?![\d.,]+\Z))")


@dataclass(frozen=True)
class Example:
    type: str
    question: str
    context: str
    contextual: str
    parametric: str
    aliases: tuple[str, ...] = ()
    """Other right answers to the original question."""
    source: str = field(default="the example", compare=False)

    def answers(self, label: str) -> tuple[str, ...]:
        """What counts as right under a label. The first is the one to train on."""
        if label == PARAMETRIC:
            return (self.parametric, *self.aliases)
        return (self.contextual, *(self.aliases if self.type == FACTUAL else ()))


def _type(value: object) -> str:
    if (name := column_name(str(value))) not in TYPES:
        raise ValueError(f"{value!r} is not a type of example. {suggest(name, TYPES)}")
    return name


class _WrittenExample(BaseModel):
    question: Text
    context: OptionalText
    parametric_answer: Text
    contextual_answer: Text
    answerable: bool | None = None
    type: Annotated[str, PlainValidator(_type)]
    aliases: Aliases = ()

    def example(self, where: str) -> Example:
        # The authors' closed-book rows keep their passage, which the model is not to see.
        context = "" if self.type == EMPTY else self.context
        if context is None:
            raise field_error(where, ("context",), f"is empty. Only a {EMPTY} row may have none.")
        answerable = self.type in ANSWERABLE
        if self.answerable not in (None, answerable):
            problem = f"must be {answerable} in a {self.type} row. Correct it, or the type."
            raise field_error(where, ("answerable",), problem)
        if not answerable and self.contextual_answer.lower() != UNANSWERABLE:
            problem = f"must be {UNANSWERABLE!r} in a {self.type} row. Correct it, or the type."
            raise field_error(where, ("contextual_answer",), problem)
        contextual = self.contextual_answer if answerable else UNANSWERABLE
        answers = contextual, self.parametric_answer, self.aliases
        return Example(self.type, self.question, context, *answers, source=where)


def read_examples(
    path: Path, *, encoding: str | None = None, columns: Mapping[str, str] | None = None
) -> list[Example]:
    records, is_table = read_records(path, Schema(_COLUMNS).with_columns(columns), encoding)
    validate = Validator((*_DERIVED, "unnamed:_0"))
    examples = []
    for where, fields in records:
        if not fields.keys() & {"contextual_answer", "type"}:
            raise InputError(
                f"{where}: has no 'contextual_answer' and no 'type'. Give a file that "
                "`disco-edit disentqa prepare` wrote, or one in the DisentQA authors' columns."
            )
        if is_table:
            fields = {name: _unguarded(cell) or None for name, cell in fields.items()}
            if fields.get("aliases"):
                fields["aliases"] = split_cell(fields["aliases"], "aliases", where)
        examples.append(validate(_WrittenExample, fields, where).example(where))
    return examples


def read_originals(
    source: str, *, encoding: str | None = None, columns: Mapping[str, str] | None = None
) -> list[Question]:
    """The questions of any QA file. In a file of examples, they are the factual rows."""
    path = locate(source, QUESTIONS)
    schema = replace(SCHEMA, fields=(*_COLUMNS, "answers", "id")).with_columns(columns)
    _, first = next(read_records(path, schema, encoding)[0])
    if "contextual_answer" not in first:
        return read_questions(path, encoding=encoding, columns=columns)
    questions = [
        Question(str(position), e.question, e.context, e.answers(CONTEXTUAL), source=e.source)
        for position, e in enumerate(read_examples(path, encoding=encoding, columns=columns))
        if e.type == FACTUAL
    ]
    if not questions:
        raise InputError(f"{path}: has no {FACTUAL} row, from which the others are made.")
    return questions


def write_examples(path: Path, examples: Iterable[Example]) -> None:
    """The byte order mark tells a spreadsheet that the file is UTF-8."""
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow([*_COLUMNS, *_DERIVED, "aliases"])
        writer.writerows(map(_guarded, _cells(example)) for example in examples)


def _cells(e: Example) -> list[Any]:
    return [
        *(e.question, e.context, e.parametric, e.contextual),
        *(e.type in ANSWERABLE, e.type),
        write_input(e.question, e.context),
        write_output({CONTEXTUAL: e.contextual, PARAMETRIC: e.parametric}),
        json.dumps(e.aliases, ensure_ascii=False) if e.aliases else "",
    ]


def _guarded(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    cell = str(value).replace("\0", " ").strip()
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _unguarded(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
