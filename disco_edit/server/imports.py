"""Importing an uploaded file, and the preview of what that would do."""

import hashlib
import json
import threading
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from disco_edit.core.errors import COLUMN_ADVICE, InputError
from disco_edit.core.facts import REACH, Fact, relabelled
from disco_edit.formats.workbooks import unpacked_size
from disco_edit.ingest.documents import SUFFIXES, document_sources
from disco_edit.ingest.files import RECORD_SUFFIXES, read_facts
from disco_edit.recall.conflicts import Conflict
from disco_edit.recall.memory import Memory
from disco_edit.server.facts import change_fields, conflict_fields
from disco_edit.server.replies import ApiError, Json, json_response
from disco_edit.store.plans import plan_import
from disco_edit.store.store import Plan

MAX_IMPORT = 5000  # facts
_LINES_PER_FACT = 10  # a file with more lines or objects than this allows is not parsed
_SUFFIXES = *RECORD_SUFFIXES, *SUFFIXES
_MAX_UNPACKED = 16 * 2**20  # bytes of a workbook


class _Upload(NamedTuple):
    facts: list[Fact]
    documents: list[str]
    path: Path
    """Where it was read. The history takes the file's name from it."""
    warnings: list[str]


def import_routes(memory: Memory) -> APIRouter:
    router = APIRouter()
    reading = threading.Lock()  # Python catches warnings for the whole process
    copying = threading.Lock()  # there is one copy of the memory at a time

    @router.post("/facts/import")
    def import_facts(
        request: Request, name: str, dry_run: bool = False, preview: str | None = None
    ) -> Response:
        """With the `preview` of a dry run, nothing is stored unless that dry run still holds."""
        labels = {key: request.query_params.get(key) for key in ("source", *REACH)}
        with reading:
            upload = _uploaded(name, request.state.body, labels)
        facts, documents, path, warned = upload
        if dry_run:
            plan = plan_import(facts, memory.store, documents)
            with copying:
                conflicts = _conflicts_after(upload, memory) if plan.changes else []
            own = {"preview": _checksum(plan)}
        else:
            if preview and preview != _checksum(plan_import(facts, memory.store, documents)):
                raise ApiError(409, "The facts have changed since the preview.", "preview")
            plan, own = memory.put_import(facts, documents, path=path), {}
            conflicts = memory.conflicts_with_stored(plan.changes)
        notes = {"warnings": warned, "conflicts": list(map(conflict_fields, conflicts))}
        return json_response(_plan_fields(plan) | notes | own)

    return router


def _plan_fields(plan: Plan) -> Json:
    return {
        "stored": list(map(change_fields, plan.changes)),
        "unchanged": len(plan.unchanged),
        "removed": list(map(asdict, plan.removed)),
        "superseded": [asdict(row) | {"newer": asdict(new)} for row, new in plan.superseded],
        "skipped": [asdict(row) | {"later": asdict(later)} for row, later in plan.skipped],
    }


def _checksum(plan: Plan) -> str:
    return hashlib.sha256(json.dumps(_plan_fields(plan)).encode()).hexdigest()[:16]


def _conflicts_after(upload: _Upload, memory: Memory) -> list[Conflict]:
    """The conflicts of an import into a copy of the memory. The file's facts have no ids yet."""
    copy = memory.copy()
    changes = copy.put_import(upload.facts, upload.documents).changes
    new = {change.fact.id for change in changes}
    return [
        Conflict(*(replace(fact, id=0) if fact.id in new else fact for fact in conflict))
        for conflict in copy.conflicts_with_stored(changes)
    ]


def _uploaded(name: str, content: bytes, labels: dict[str, str | None]) -> _Upload:
    """The readers take a path, so the upload becomes a temporary file."""
    plain = name == Path(name).name and name.isprintable() and len(name.encode()) <= 200
    if not (plain and name.lower().endswith(_SUFFIXES)):
        raise ApiError(
            400, f"'name' must be a file's name that ends in {', '.join(_SUFFIXES)}.", "name"
        )
    limit = f"{name}: is too large for the limit of {MAX_IMPORT} facts."
    too_many = ApiError(413, f"{limit} Use `disco-edit memory import`.")
    if max(map(content.count, (b"\n", b"\r", b"{"))) > _LINES_PER_FACT * MAX_IMPORT:
        raise too_many
    with TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        (path := Path(folder, name)).write_bytes(content)
        try:
            if name.lower().endswith((".xlsx", ".xlsm")) and unpacked_size(path) > _MAX_UNPACKED:
                raise too_many
            facts, documents = read_facts(str(path)), document_sources(str(path))
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None
    if len(facts) > MAX_IMPORT:
        raise too_many
    return _Upload(*relabelled(facts, documents, name, **labels), path, _texts(caught, path))


def _texts(caught: Sequence[warnings.WarningMessage], path: Path) -> list[str]:
    """Each warning once, with the file's own name and without the advice to use a flag."""
    own = (str(one.message) for one in caught if one.category is UserWarning)
    texts = (text.removesuffix(f" {COLUMN_ADVICE}") for text in own)
    return list(dict.fromkeys(text.replace(str(path), path.name) for text in texts))
