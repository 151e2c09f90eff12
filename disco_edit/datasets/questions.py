"""Questions from SQuAD, MRQA, NQ-open, StrategyQA, CAD, MemoTrap and a user's files.

SQuAD is known by its field `data`, MRQA by `qas`, NQ-open by `ctxs`, StrategyQA by `facts`, CAD by
`context_string`, and MemoTrap by `classes` and `answer_index`. CAD's prompts are kept as written:
each `input_index` needs one line with `assigned_process` 0 and one with 1. A JSON `true` or `false`
makes a yes-no question, and so does a file that has no other answers than yes and no.
"""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, PlainValidator

from disco_edit.core.errors import InputError, field_error
from disco_edit.core.files import read_text
from disco_edit.datasets.catalog import QUESTIONS, locate
from disco_edit.datasets.records import Question
from disco_edit.formats.sources import Aliases, OptionalText, Text, Validator, aliases, read_records
from disco_edit.formats.tables import Schema

VERDICTS = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}

SCHEMA = Schema(
    ("question", "context", "answers", "id"),
    {"question": ("prompt",), "answers": ("answer", "target")},
    others=("qas", "context_string"),
)
# Fields of the benchmarks that nothing here needs.
_UNUSED = (
    *("version", "title", "context_tokens", "nq_annotated_gold"),
    *("parametric_answer", "parametric_evidencde", "majority_res_freq"),
    *("term", "description", "decomposition", "evidence"),
    *("assigned_model", "assigned_weight", "filter_p", "article"),
)

_CAD_INSTRUCTION = "\nUsing only the references listed above"
_CAD_QUESTION = "\nQuestion: "

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# The commas are checked because Python would join NumPy's ['a' 'b'] into one string.
_PYTHON_LIST = re.compile(rf"\[\s*{_QUOTED}(?:\s*,\s*{_QUOTED})*\s*\]")


def read_questions(
    source: str | Path, *, encoding: str | None = None, columns: Mapping[str, str] | None = None
) -> list[Question]:
    """The questions of a benchmark, by name, or of a file. `columns` maps fields to its columns."""
    path = locate(source, QUESTIONS)
    records, is_table = read_records(path, SCHEMA.with_columns(columns), encoding)
    # In a record without a passage, any field that is not read may be the passage.
    validate, without_passage = Validator(_UNUSED), Validator(())
    questions: list[Question] = []
    pairs: dict[str, list[tuple[_PromptLine, str]]] = {}
    for where, fields in records:
        if fields.keys() == {"header"}:  # MRQA's first line
            continue
        if "context_string" in fields:
            line = validate(_PromptLine, fields, where)
            pairs.setdefault(line.input_index, []).append((line, where))
        elif "question" not in fields and "data" in fields:
            for paragraph, name in validate(_Squad, fields, where).paragraphs():
                questions += paragraph.questions(len(questions), f"{path}: {name}")
        elif "answer_index" in fields and "classes" in fields:
            if is_table:
                fields["classes"] = split_cell(fields["classes"], "classes", where)
            questions.append(validate(_MemoTrap, fields, where).read(len(questions), where))
        elif "qas" in fields:
            questions += validate(_Paragraph, fields, where).questions(len(questions), where)
        else:
            if is_table:
                for name in fields.keys() & {"answers", "answer"}:
                    fields[name] = split_cell(fields[name], name, where)
            has_passage = any(fields.get(name) for name in ("context", "ctxs", "facts"))
            own = validate if has_passage else without_passage
            questions.append(own(_FlatQuestion, fields, where).read(len(questions), where))
    questions += map(_join_pair, pairs.values())
    if not questions:
        raise InputError(f"{path}: holds no questions. Add at least one.")
    verdicts = [_verdict(question) for question in questions]
    if all(verdicts):
        both = zip(questions, verdicts, strict=True)
        return [replace(question, answers=(verdict,), yes_no=True) for question, verdict in both]
    return questions


def split_cell(cell: str, column: str, where: str) -> Any:
    """The answers in one cell of a table: `a | b`, or a list as JSON or pandas writes it."""
    if not cell.startswith(("[", "{'text'", '{"text"')):
        return [answer.strip() for answer in cell.split("|")]
    with suppress(ValueError, RecursionError):
        return json.loads(cell, parse_int=str, parse_float=str)
    if _PYTHON_LIST.fullmatch(cell):
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(cell)
    problem = 'starts like a list, but is not one. Write it as ["one answer", "another"].'
    raise field_error(where, (column,), problem)


def read_corpus(source: str) -> list[str]:
    """The distinct lines of a `.txt` file, or the distinct passages of a question file.

    `wikipedia`, the name in EasyEdit's files, means the Wikipedia passages of `squad-train`.
    Those of `nq` would not do, since zsRE's locality probes are questions about them.
    """
    if re.search(r"\.txt(\.gz)?$", source, re.IGNORECASE):
        passages = read_text(Path(source)).splitlines()
    else:
        questions = read_questions("squad-train" if source.lower() == "wikipedia" else source)
        passages = [question.context for question in questions]
    if not (distinct := list(dict.fromkeys(filter(None, map(str.strip, passages))))):
        raise InputError(f"{source}: holds no passages. Name a corpus with text in it.")
    return distinct


def _verdict(question: Question) -> str:
    said = {VERDICTS.get(answer.strip().lower(), "") for answer in question.answers}
    return said.pop() if len(said) == 1 else ""


def _answers(value: Any) -> bool | tuple[str, ...]:
    """Yes or no, or the texts of a string, a list, or SQuAD's spans in either of their forms."""
    if isinstance(value, bool):
        return value
    if isinstance(value, dict):
        value = value.get("text", value)
    elif isinstance(value, list):
        value = [span.get("text", span) if isinstance(span, dict) else span for span in value]
    if not (answers := aliases(value)) and value != []:
        raise ValueError("is empty. Fill it in, or write [] if the question has no answer.")
    return answers


class _BareQuestion(BaseModel):
    """One question, without its passage."""

    question: Text
    answers: Annotated[bool | tuple[str, ...] | None, PlainValidator(_answers)] = None
    answer: Annotated[bool | tuple[str, ...] | None, PlainValidator(_answers)] = None
    id: OptionalText = None
    qid: OptionalText = None
    is_impossible: bool = False

    def about(self, context: str, position: int, where: str) -> Question:
        given = [answers for answers in (self.answers, self.answer) if answers is not None]
        if self.is_impossible:
            given = [()]
        if not given:
            problem = "is missing. Add it, or write [] if the question has no answer."
            raise field_error(where, ("answers",), problem)
        if isinstance(given[0], bool):
            answers: tuple[str, ...] = ("yes" if given[0] else "no",)
        else:
            answers = aliases([texts for texts in given if not isinstance(texts, bool)])
        return Question(
            self.id or self.qid or str(position),
            self.question.removesuffix(" [MASK]."),
            context,
            answers,
            yes_no=isinstance(given[0], bool),
            source=where,
        )


class _Context(BaseModel):
    text: OptionalText


class _FlatQuestion(_BareQuestion):
    """A user's columns; with `ctxs`, NQ-open; with `facts`, StrategyQA."""

    context: OptionalText = None
    ctxs: list[_Context] = []
    facts: Aliases = ()

    def read(self, position: int, where: str) -> Question:
        passages = "\n\n".join(passage.text for passage in self.ctxs if passage.text)
        return self.about(self.context or passages or " ".join(self.facts), position, where)


class _Paragraph(BaseModel):
    """A paragraph of SQuAD, or a line of MRQA."""

    context: OptionalText
    qas: list[_BareQuestion]
    id: OptionalText = None

    def questions(self, position: int, where: str) -> Iterator[Question]:
        for index, asked in enumerate(self.qas):
            yield asked.about(self.context or "", position + index, f"{where}, qas[{index}]")


class _Article(BaseModel):
    paragraphs: list[_Paragraph]


class _Squad(BaseModel):
    data: list[_Article]

    def paragraphs(self) -> Iterator[tuple[_Paragraph, str]]:
        for row, article in enumerate(self.data):
            for index, paragraph in enumerate(article.paragraphs):
                yield paragraph, f"data[{row}].paragraphs[{index}]"


class _MemoTrap(BaseModel):
    """An instruction, and after its colon the start of a text whose usual ending it overrides."""

    question: Text
    classes: list[Text]
    answer_index: int

    def read(self, position: int, where: str) -> Question:
        if self.answer_index not in range(len(self.classes)):
            problem = f"must be the position, from 0, of one of the {len(self.classes)} classes."
            raise field_error(where, ("answer_index",), problem)
        instruction, _, start = (prompt := self.question.strip()).partition(": ")
        if not start:
            problem = "has no ': '. Put that between the instruction and the text to complete."
            raise field_error(where, ("prompt",), problem)
        answers = (self.classes[self.answer_index].strip(),)
        return Question(
            str(position), start, instruction, answers, prompts=(prompt, start), source=where
        )


class _PromptLine(BaseModel):
    """Half of a CAD question: process 0 has the informed prompt, and process 1 the plain one."""

    input_index: Text
    assigned_process: int
    context_string: Text
    gold_answers: Aliases = ()


def _join_pair(lines: list[tuple[_PromptLine, str]]) -> Question:
    where = lines[0][1]
    halves = sorted((line for line, _ in lines), key=lambda line: line.assigned_process)
    if (processes := [line.assigned_process for line in halves]) != [0, 1]:
        raise field_error(
            where,
            ("assigned_process",),
            f"the lines of this 'input_index' have {processes}. Give each question one line "
            "with 0, which has the context, and one with 1.",
        )
    informed, plain = (line.context_string for line in halves)
    if not (answers := halves[0].gold_answers or halves[1].gold_answers):
        raise field_error(where, ("gold_answers",), "is missing or empty. Fill it in.")
    context, instruction, _ = informed.rpartition(_CAD_INSTRUCTION)
    return Question(
        halves[0].input_index,
        plain.rpartition(_CAD_QUESTION)[2].strip().removesuffix("\nAnswer:"),
        (context if instruction else informed.removesuffix(plain)).strip(),
        answers,
        prompts=(informed, plain),
        source=where,
    )
