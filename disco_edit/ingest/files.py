"""Files of facts: reading any of them, and exporting a memory in a form that reads back."""

import csv
import io
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from disco_edit.core.errors import InputError, field_error
from disco_edit.core.facts import FIELDS, LISTS, OPTIONAL, Fact, checked_text, new_fact
from disco_edit.core.text import QUESTION_WORD
from disco_edit.datasets.catalog import EDITS, locate
from disco_edit.datasets.edits import SCHEMA, parse_edits
from disco_edit.datasets.records import facts_of
from disco_edit.formats.blocks import FULL_STOP, QUESTION_MARK
from disco_edit.formats.sources import Records, read_records, suffix_of
from disco_edit.formats.tables import (
    as_text,
    list_items,
    refuse_all,
    refuse_error_values,
    row_error,
    without_apostrophe,
)
from disco_edit.ingest.documents import document_facts

_SCHEMA = replace(SCHEMA, fields=(*SCHEMA.fields, "source"), plain_text=True, typed=True)
_IN_EVERY_EXPORT = "id", "prompt", "target_new", "subject", "aliases", "source", "time"
_EXPORTED = (
    *_IN_EVERY_EXPORT,
    *(name for name in FIELDS if name not in {"target", *_IN_EVERY_EXPORT}),
)
_OWN = {"source", "time", "replaced"}  # fields that only a memory's files have

_RECORD_SUFFIXES = ".csv", ".tsv", ".xlsx", ".xlsm", ".json", ".jsonl"
_DITTO = '"', "''", "”", "〃", "„", "ditto"


def read_facts(
    source: str, *, encoding: str | None = None, columns: Mapping[str, str] | None = None
) -> list[Fact]:
    """The facts of an export or any edit file, or the passages of a document or a folder."""
    path, schema = locate(source, EDITS), _SCHEMA.with_columns(columns)
    if passages := document_facts(path, encoding, columns):
        return passages
    read, is_table = read_records(path, schema, encoding)
    records = list(read)
    try:
        facts = _record_facts(_checked(records, is_table), is_table)
    except InputError:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            refuse_all(_errors(records, is_table))
        raise
    _warn_of_added_columns(records, str(path))
    return [replace(fact, source=fact.source or Path(source).name) for fact in facts]


def _errors(records: Sequence[tuple[str, dict[str, Any]]], is_table: bool) -> Iterator[InputError]:
    """Each record's error. That of a misspelt or missing column is given once."""
    seen = set()
    for where, fields in records:
        try:
            _record_facts(_checked([(where, fields)], is_table), is_table)
        except InputError as error:
            problem = str(error).removeprefix(where).partition(" See ")[0]
            if problem not in seen:
                yield error
            if is_table and ("is missing" in problem or "is not known" in problem):
                seen.add(problem)


def _checked(records: Sequence[tuple[str, dict[str, Any]]], is_table: bool) -> Records:
    """The records, unless one shows a slip of someone who edited the file."""
    for where, fields in records:
        if error := row_error(where):
            raise error
        target = fields.get("target_new")
        if not _is_exported(fields):
            if is_table and str(target).lower() in _DITTO:
                raise field_error(where, ("target_new",), "is a ditto mark. Write the answer out.")
        elif other := next(filter(fields.get, SCHEMA.synonyms["target_new"]), None):
            problem = "is a second answer. Move it into 'target_new', and remove this column."
            raise field_error(where, (other,), problem)
        elif is_table and not target and not _may_be_statement(fields):
            problem = "is empty. Fill in the answer, or end a whole sentence with a full stop."
            raise field_error(where, ("target_new",), problem)
        yield where, fields


def _may_be_statement(fields: Mapping[str, Any]) -> bool:
    """Whether an exported row never had a target. A passage need not end with a full stop."""
    source = fields.get("source")
    is_passage = source and suffix_of(source) not in _RECORD_SUFFIXES
    return bool(is_passage or fields.get("checksum") or FULL_STOP.search(fields["prompt"]))


def _warn_of_added_columns(records: Sequence[tuple[str, dict[str, Any]]], origin: str) -> None:
    exports = (fields for _, fields in records if _is_exported(fields))
    filled = {name for fields in exports for name, value in fields.items() if value}
    if unread := sorted(filled - {*FIELDS, *_OWN, "target_new"}):
        names = ", ".join(map(repr, unread))
        warnings.warn(f"{origin}: ignoring {names}, which an export does not have.", stacklevel=2)


def exported(facts: Sequence[Fact], kind: str) -> str:
    """The text of a `csv` or `jsonl` file."""
    names = ["target" if column == "target_new" else column for column in _EXPORTED]
    rows = [[getattr(fact, name) for name in names] for fact in facts]
    if kind.lower() == "jsonl":
        records = (dict(zip(_EXPORTED, row, strict=True)) for row in rows)
        return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    if kind.lower() != "csv":
        raise InputError(f"Facts are exported as .csv or .jsonl, not as .{kind}.")
    if lost := next((row for row in rows if any("\0" in _cell(value) for value in row)), None):
        raise InputError(f"Fact {lost[0]} holds a NUL, which a table cannot. Export as .jsonl.")
    csv.writer(file := io.StringIO()).writerows([_EXPORTED, *(map(_cell, row) for row in rows)])
    return f"\ufeff{file.getvalue()}"  # without the mark, Excel does not read UTF-8


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        ambiguous = any("|" in name or name.startswith("[") for name in value)
        value = json.dumps(value, ensure_ascii=False) if ambiguous else " | ".join(value)
    return "yes" if value is True else as_text(str(value or ""))


def _record_facts(read: Records, is_table: bool) -> list[Fact]:
    records = list(read)
    others = ((w, _without_own(fields)) for w, fields in records if not _is_exported(fields))
    edits, facts = iter(parse_edits(others, sentences=True)), []
    for where, fields in records:
        if _is_exported(fields):
            found = [_exported_fact(fields, where, is_table)]
        else:
            source = checked_text(where, "source", fields.get("source")) or None
            found = [replace(fact, source=source) for fact in facts_of([next(edits)])]
        facts += [replace(fact, omitted=OPTIONAL.difference(fields)) for fact in found]
    return facts


def _without_own(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in _OWN}


def _is_exported(fields: Mapping[str, Any]) -> bool:
    """A row that a user added to an export has no id, and is checked as in any other file."""
    return fields.keys() >= set(_IN_EVERY_EXPORT) and bool(fields["id"])


def _exported_fact(fields: Mapping[str, Any], where: str, is_table: bool) -> Fact:
    refuse_error_values(fields, _EXPORTED if is_table else (), where)
    values = {key: without_apostrophe(own) if is_table else own for key, own in fields.items()}
    values |= {name: list_items(values.get(name)) for name in LISTS}
    optional = {name: values.get(name) for name in OPTIONAL}
    fact = new_fact(values["prompt"], values["target_new"] or None, where=where, **optional)
    if not fact.target and _is_question(fact.prompt):
        problem = "is empty, and the prompt is a question. Fill in the answer, or remove the row."
        raise field_error(where, ("target_new",), problem)
    return replace(fact, time=checked_text(where, "time", values["time"]) or None)


def _is_question(text: str) -> bool:
    is_open = QUESTION_WORD.match(text) and not FULL_STOP.search(text)
    return bool(QUESTION_MARK.search(text) or is_open)
