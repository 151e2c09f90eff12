"""Files of facts: reading any of them, and exporting a memory in a form that is read back whole."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from disco_edit.datasets import read_text
from disco_edit.datasets.catalog import EDITS, locate
from disco_edit.datasets.cells import as_text, list_items, refuse_error_values, without_apostrophe
from disco_edit.datasets.delimited import find_header
from disco_edit.datasets.edits import SCHEMA, edits_and_sentences
from disco_edit.datasets.schema import column_name
from disco_edit.datasets.sources import Records, looks_like_json, read_records, suffix_of
from disco_edit.datasets.validation import field_error
from disco_edit.errors import InputError
from disco_edit.memory.facts import Fact, Omitted, checked_text, facts_of, new_fact
from disco_edit.memory.sentences import is_question, sentence_facts

_SCHEMA = replace(SCHEMA, fields=(*SCHEMA.fields, "source"), plain_text=True)
_EXPORTED = "id", "prompt", "target_new", "subject", "aliases", "source", "time", "wordings"
_IN_EVERY_EXPORT = set(_EXPORTED) - {"wordings"}  # an export of format 2 has no wordings
_LISTS = "aliases", "wordings"
_OWN = {"source", "time", "replaced"}  # fields that only a memory's files have


def exported(facts: Sequence[Fact], kind: str) -> str:
    """The text of a `csv` or `jsonl` file."""
    rows = [
        (f.id, f.prompt, f.target, f.subject, f.aliases, f.source, f.time, f.wordings)
        for f in facts
    ]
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
    return as_text(str(value or ""))


def read_facts(
    source: str, *, encoding: str | None = None, columns: Mapping[str, str] | None = None
) -> list[Fact]:
    """The facts of an export or any edit file, or the sentences of a text file, one a line."""
    path, schema = locate(source, EDITS), _SCHEMA.with_columns(columns)
    may_be_prose = suffix_of(path) in (".txt", ".md") and not columns
    if may_be_prose and _is_prose(text := read_text(path, encoding)):
        facts = sentence_facts(text, source)
    else:
        facts = _record_facts(*read_records(path, schema, encoding))
    return [replace(fact, source=fact.source or Path(source).name) for fact in facts]


def _is_prose(text: str) -> bool:
    """Whether a text is neither JSON nor a table with a header."""
    if not text.strip():
        return True
    header = find_header(text, _SCHEMA)
    names = [column_name(cell) for cell in header.cells if cell]
    known = [name for name in names if name in _SCHEMA.names]
    is_table = len(known) > 1 or (names == known and _SCHEMA.first_names.intersection(known))
    return not (is_table or looks_like_json(text))


def _record_facts(read: Records, is_table: bool) -> list[Fact]:
    records = list(read)
    others = [(w, _without_own(fields)) for w, fields in records if not _is_exported(fields)]
    edits, facts = iter(edits_and_sentences(iter(others))), []
    for where, fields in records:
        if _is_exported(fields):
            facts.append(_exported_fact(fields, where, is_table))
        else:
            source = checked_text(where, "source", fields.get("source")) or None
            omitted: dict[str, Any] = {name: Omitted() for name in _LISTS if name not in fields}
            facts += [replace(fact, source=source, **omitted) for fact in facts_of([next(edits)])]
    return facts


def _without_own(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in _OWN}


def _is_exported(fields: Mapping[str, Any]) -> bool:
    """A row that a user added to an export has no id, and is checked as in any other file."""
    return fields.keys() >= _IN_EVERY_EXPORT and bool(fields["id"])


def _exported_fact(fields: Mapping[str, Any], where: str, is_table: bool) -> Fact:
    refuse_error_values(fields, _EXPORTED if is_table else (), where)
    values = {key: without_apostrophe(own) if is_table else own for key, own in fields.items()}
    lists = {name: list_items(values[name]) or () for name in _LISTS if name in values}
    prompt, target, subject = values["prompt"], values["target_new"] or None, values["subject"]
    fact = new_fact(prompt, target, subject, where, source=values["source"], **lists)
    if not fact.target and is_question(fact.prompt):
        problem = "is empty, and the prompt is a question. Fill in the answer, or remove the row."
        raise field_error(where, ("target_new",), problem)
    return replace(fact, time=checked_text(where, "time", values["time"]) or None)
