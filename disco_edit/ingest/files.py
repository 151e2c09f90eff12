"""Files of facts: reading any of them."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from disco_edit.core.errors import InputError
from disco_edit.core.facts import OPTIONAL, Fact, checked_text, new_fact
from disco_edit.core.files import read_text
from disco_edit.datasets.catalog import EDITS, locate
from disco_edit.datasets.edits import FULL_STOP, SCHEMA, parse_edits
from disco_edit.datasets.records import facts_of
from disco_edit.formats.delimited import find_header
from disco_edit.formats.sources import Records, looks_like_json, read_records, suffix_of
from disco_edit.formats.tables import (
    column_name,
    without_emphasis,
)
from disco_edit.ingest.export import OWN_FIELDS, exported_fact, is_exported

_SCHEMA = replace(SCHEMA, fields=(*SCHEMA.fields, "source"), plain_text=True)

_RULE = re.compile(r"[-=_*~#+—─\s]+|```\w*")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_HEADING = re.compile(r"#+\s")
_TITLE = re.compile(r"\*\*[^*]+\*\*|==.+==|--.+--|.*[:：]")
# Before a digit, > and + may belong to the sentence. So may the number of a single line.
_BULLET = re.compile(r"^(?:(?:[-*•]|[>+](?!\s+\d))\s+)+")
_NUMBER = re.compile(r"^\d{1,3}[.)]\s+")
_TAG = re.compile(r"<[!?/]?[A-Za-z][^<>]*>")
_QUESTION = re.compile(r"[?？]$")
_BARE_DELIMITER = re.compile(r"\||;\S|,[^\s\d]|\D,\d")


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


def sentence_facts(text: str, origin: str) -> list[Fact]:
    """Headings, rules and the marks of a list are left out. Tables and markup are refused."""
    lines = [line.lstrip("\ufeff").strip() for line in text.splitlines()]
    sentences, headings = {}, []
    numbered = sum(bool(_NUMBER.match(line)) for line in lines) > 1 or "\n1. " in f"\n{text}"
    for number, (line, below) in enumerate(zip(lines, [*lines[1:], ""], strict=False), 1):
        if not line or _RULE.fullmatch(line):
            continue
        sentence = _BULLET.sub("", _NUMBER.sub("", line) if numbered else line)
        if "\t" in sentence or line.startswith("|"):
            raise _table_error(f"{origin}: line {number}: has tabs or pipes, as a table does.")
        if _TAG.match(line):
            raise InputError(f"{origin}: line {number}: is HTML or XML. Save it as plain text.")
        if _is_heading(line, below):
            headings.append(number)
        else:
            sentences[f"{origin}: line {number}"] = without_emphasis(sentence)
    if not sentences:
        raise InputError(f"{origin}: holds no sentences. Add at least one.")
    if _is_table(list(sentences.values())):
        first = next(iter(sentences.values()))
        raise _table_error(f"{origin}: looks like a table, with the columns {first[:200]!r}.")
    for where, sentence in sentences.items():
        if _QUESTION.search(sentence):
            raise InputError(
                f"{where}: {sentence[:80]!r} is a question. Write the fact as a sentence, or use "
                "a table with the columns prompt and target."
            )
    if headings:
        numbers = ", ".join(map(str, headings[:20])) + ", and more" * (len(headings) > 20)
        warnings.warn(f"{origin}: these lines are skipped as headings: {numbers}.", stacklevel=2)
    return [new_fact(sentence, where=where) for where, sentence in sentences.items()]


def _record_facts(read: Records, is_table: bool) -> list[Fact]:
    records = list(read)
    others = ((w, _without_own(fields)) for w, fields in records if not is_exported(fields))
    edits, facts = iter(parse_edits(others, sentences=True)), []
    for where, fields in records:
        if is_exported(fields):
            found = [exported_fact(fields, where, is_table)]
        else:
            source = checked_text(where, "source", fields.get("source")) or None
            found = [replace(fact, source=source) for fact in facts_of([next(edits)])]
        facts += [replace(fact, omitted=OPTIONAL.difference(fields)) for fact in found]
    return facts


def _without_own(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in OWN_FIELDS}


def _is_prose(text: str) -> bool:
    """Whether a text is neither JSON nor a table with a header."""
    if not text.strip():
        return True
    header = find_header(text, _SCHEMA)
    names = [column_name(cell) for cell in header.cells if cell]
    known = [name for name in names if name in _SCHEMA.names]
    is_table = len(known) > 1 or (names == known and _SCHEMA.first_names.intersection(known))
    return not (is_table or looks_like_json(text))


def _ends(text: str) -> bool:
    return bool(FULL_STOP.search(text))


def _is_heading(line: str, below: str) -> bool:
    is_title = _TITLE.fullmatch(line) or _UNDERLINE.fullmatch(below)
    return bool(_HEADING.match(line) or (is_title and not _ends(without_emphasis(line))))


def _is_table(lines: Sequence[str]) -> bool:
    """Every line has a delimiter that prose would not, or the first is a row of short names."""
    if len(lines) < 2:
        return False
    if all(_BARE_DELIMITER.search(line) for line in lines):
        return True
    return not _ends(lines[0]) and any(
        all(delimiter in line for line in lines)
        and all(len(name.split()) <= 2 for name in lines[0].split(delimiter))
        for delimiter in ",;"
    )


def _table_error(finding: str) -> InputError:
    return InputError(
        f"{finding} If it is one, give it a header with the columns prompt and target, "
        "or say which columns to read with --column prompt=NAME --column target=NAME."
    )
