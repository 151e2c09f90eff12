"""Files of facts: reading any of them.

A row is refused if its answer is a ditto mark, if it fills a second answer column of an export, or
if it is an exported question whose target was cleared. Clearing a target never removes a fact.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from disco_edit.core.errors import InputError, field_error
from disco_edit.core.facts import FIELDS, OPTIONAL, Fact, checked_text
from disco_edit.core.pauses import giving_way
from disco_edit.datasets.catalog import EDITS, locate
from disco_edit.datasets.edits import SCHEMA, parse_edits
from disco_edit.datasets.records import facts_of
from disco_edit.formats.blocks import FULL_STOP
from disco_edit.formats.sources import Records, read_records, suffix_of
from disco_edit.formats.tables import refuse_all, row_error
from disco_edit.ingest.documents import document_facts
from disco_edit.ingest.export import OWN_FIELDS, exported_fact, is_exported

_SCHEMA = replace(SCHEMA, fields=(*SCHEMA.fields, "source"), plain_text=True, typed=True)

RECORD_SUFFIXES = ".csv", ".tsv", ".xlsx", ".xlsm", ".json", ".jsonl"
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
    for where, fields in giving_way(records):
        if error := row_error(where):
            raise error
        target = fields.get("target_new")
        if not is_exported(fields):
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
    is_passage = source and suffix_of(source) not in RECORD_SUFFIXES
    return bool(is_passage or fields.get("checksum") or FULL_STOP.search(fields["prompt"]))


def _warn_of_added_columns(records: Sequence[tuple[str, dict[str, Any]]], origin: str) -> None:
    exports = (fields for _, fields in records if is_exported(fields))
    filled = {name for fields in exports for name, value in fields.items() if value}
    if unread := sorted(filled - {*FIELDS, *OWN_FIELDS, "target_new"}):
        names = ", ".join(map(repr, unread))
        warnings.warn(f"{origin}: ignoring {names}, which an export does not have.", stacklevel=2)


def _record_facts(read: Records, is_table: bool) -> list[Fact]:
    records = list(read)
    others = ((w, _without_own(fields)) for w, fields in records if not is_exported(fields))
    edits, facts = iter(parse_edits(others, sentences=True)), []
    for where, fields in giving_way(records):
        if is_exported(fields):
            found = [exported_fact(fields, where, is_table)]
        else:
            source = checked_text(where, "source", fields.get("source")) or None
            found = [replace(fact, source=source) for fact in facts_of([next(edits)])]
        facts += [replace(fact, omitted=OPTIONAL.difference(fields)) for fact in found]
    return facts


def _without_own(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in OWN_FIELDS}
