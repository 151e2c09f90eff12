"""The operator's routes for facts and their history."""

import re
import unicodedata
from dataclasses import asdict
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from disco_edit.core.facts import LISTS, OPTIONAL, Fact, answered, new_fact
from disco_edit.ingest.export import exported_file
from disco_edit.options import FactFlags
from disco_edit.recall.conflicts import Conflict
from disco_edit.recall.memory import Memory
from disco_edit.server.bodies import Strict, json_object, parsed
from disco_edit.server.replies import Json, json_response
from disco_edit.store.history import (
    contents,
    current_version,
    imported_files,
    restore,
    undo_write,
    writes,
)
from disco_edit.store.store import Change, Store

_EXPORT_TYPES = {
    "csv": "text/csv",
    "jsonl": "application/jsonl",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_ID = re.compile(r"(#?)([0-9]{1,18})")
_ACCENT = re.compile("[\u0300-\u036f]")
_Number = Annotated[int | None, Query(ge=0)]


class _NewFact(Strict, FactFlags):
    prompt: str
    target: str = ""
    replaces: int | None = None


class _Wordings(Strict):
    wordings: list[str]


def fact_routes(memory: Memory) -> APIRouter:
    """The handlers are plain functions, so FastAPI runs them outside the event loop."""
    router, store = APIRouter(), memory.store

    @router.get("/facts")
    def list_facts(
        q: str = "", offset: _Number = 0, limit: _Number = None, scope: str | None = None
    ) -> Response:
        found = [fact for fact in _search(store, q) if scope in (None, fact.scope or "")]
        data = list(map(asdict, found[offset:][:limit]))
        return json_response({"object": "list", "data": data, "total": len(found)})

    @router.post("/facts")
    def add_fact(request: Request) -> Response:
        new = parsed(_NewFact, json_object(request.state.body))
        fact = new_fact(new.prompt, new.target or None, **new.model_dump(include=set(OPTIONAL)))
        change = memory.put(answered(fact), new.replaces)
        conflicts = list(map(conflict_fields, memory.conflicts_with_stored([change])))
        return json_response(change_fields(change) | {"conflicts": conflicts})

    @router.get("/facts/export")
    def export_facts(format: Literal["csv", "jsonl", "xlsx"] = "csv") -> Response:
        headers = {"content-disposition": f'attachment; filename="facts.{format}"'}
        return Response(exported_file(store.facts(), format), 200, headers, _EXPORT_TYPES[format])

    @router.get("/facts/{number}")
    def get_fact(number: int) -> Response:
        return json_response(asdict(store.get(number)))

    @router.post("/facts/{number}/wordings")
    def add_wordings(request: Request, number: int) -> Response:
        new = parsed(_Wordings, json_object(request.state.body))
        return json_response(change_fields(memory.put_wordings(number, new.wordings)))

    @router.delete("/facts/{number}")
    def remove_fact(number: int, history: bool = False) -> Response:
        _, earlier = store.remove([number], history)
        return json_response({"id": number, "deleted": True, "earlier": list(map(asdict, earlier))})

    @router.post("/facts/{number}/restore")
    def restore_fact(number: int) -> Response:
        return json_response(change_fields(restore(store, number)))

    @router.get("/history")
    def history(offset: _Number = 0, limit: _Number = None) -> Response:
        found, files = writes(store), imported_files(store)
        data = [one._asdict() | {"file": files.get(one.id)} for one in found[offset:][:limit]]
        return json_response({"data": data, "total": len(found)})

    @router.get("/history/{number}")
    def write(number: int) -> Response:
        stored, replaced = (list(map(asdict, own)) for own in contents(store, number))
        return json_response({"id": number, "stored": stored, "replaced": replaced})

    @router.post("/history/{number}/undo")
    def undo(number: int) -> Response:
        write, done = undo_write(store, number)
        restored, removed = (list(map(asdict, own)) for own in done)
        return json_response({"id": write, "removed": removed, "restored": restored})

    return router


def change_fields(change: Change) -> Json:
    return asdict(change.fact) | {"replaced": list(map(asdict, change.replaced))}


def conflict_fields(conflict: Conflict) -> Json:
    return {"older": asdict(conflict.older), "newer": asdict(conflict.newer)}


def _search(store: Store, query: str) -> list[Fact]:
    """Newest first. `12` puts that fact's current version first, and `#12` finds nothing else."""
    number = _ID.fullmatch(query.strip())
    named = [fact] if number and (fact := current_version(store, int(number[2]))) else []
    if number and number[1]:
        return named
    words, first = _without_accents(query).split(), {fact.id for fact in named}
    others = (fact for fact in reversed(store.facts()) if fact.id not in first)
    return [*named, *(fact for fact in others if not words or _has_words(fact, words))]


def _has_words(fact: Fact, words: list[str]) -> bool:
    lists = (item for name in LISTS for item in getattr(fact, name))
    labels = filter(None, (fact.subject, fact.source, fact.scope))
    text = _without_accents(" ".join((str(fact), *labels, *lists)))
    return all(word in text for word in words)


def _without_accents(text: str) -> str:
    return _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
