"""The operator's routes: facts, imports, history, and what the gate found."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from disco_edit.core.errors import InputError
from disco_edit.core.facts import LISTS, OPTIONAL, REACH, Fact, answered, new_fact, relabelled
from disco_edit.core.messages import Conversation
from disco_edit.formats.workbooks import unpacked_size
from disco_edit.ingest.documents import SUFFIXES, document_sources
from disco_edit.ingest.export import exported_file
from disco_edit.ingest.files import RECORD_SUFFIXES, read_facts
from disco_edit.methods import base
from disco_edit.options import FactFlags
from disco_edit.recall.gate import Candidate
from disco_edit.recall.memory import Memory
from disco_edit.server.bodies import ChatBody, Strict, json_object, parsed
from disco_edit.server.observer import Observer
from disco_edit.server.replies import ApiError, Json, json_response
from disco_edit.store.history import restore, undo_write, writes
from disco_edit.store.plans import plan_import
from disco_edit.store.store import Change

MAX_IMPORT = 5000  # facts
_LINES_PER_FACT = 10  # a file with more lines or objects than this allows is not parsed
_SUFFIXES = *RECORD_SUFFIXES, *SUFFIXES
_EXPORT_TYPES = {
    "csv": "text/csv",
    "jsonl": "application/jsonl",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_MAX_UNPACKED = 16 * 2**20  # bytes of a workbook
_Number = Annotated[int | None, Query(ge=0)]


class _NewFact(Strict, FactFlags):
    prompt: str
    target: str = ""
    replaces: int | None = None


class _Wordings(Strict):
    wordings: list[str]


def fact_routes(
    memory: Memory,
    observer: Observer,
    recalled: Callable[[Request, base.Query, object], Awaitable[base.Query]],
) -> APIRouter:
    """The handlers are plain functions, so FastAPI runs them outside the event loop."""
    router, store = APIRouter(), memory.store

    def conflicts(changes: Sequence[Change]) -> list[Json]:
        found = memory.conflicts_with_stored(changes)
        return [{"older": asdict(older), "newer": asdict(newer)} for older, newer in found]

    @router.get("/facts")
    def list_facts(
        q: str = "", offset: _Number = 0, limit: _Number = None, scope: str | None = None
    ) -> Response:
        facts = (fact for fact in reversed(store.facts()) if scope in (None, fact.scope or ""))
        found = [fact for fact in facts if _matches(fact, q)]
        data = list(map(asdict, found[offset:][:limit]))
        return json_response({"object": "list", "data": data, "total": len(found)})

    @router.post("/facts")
    def add_fact(request: Request) -> Response:
        new = parsed(_NewFact, json_object(request.state.body))
        fact = new_fact(new.prompt, new.target or None, **new.model_dump(include=set(OPTIONAL)))
        change = memory.put(answered(fact), new.replaces)
        return json_response(_change(change) | {"conflicts": conflicts([change])})

    @router.get("/facts/export")
    def export_facts(format: Literal["csv", "jsonl", "xlsx"] = "csv") -> Response:
        headers = {"content-disposition": f'attachment; filename="facts.{format}"'}
        return Response(exported_file(store.facts(), format), 200, headers, _EXPORT_TYPES[format])

    @router.post("/facts/import")
    def import_facts(request: Request, name: str, dry_run: bool = False) -> Response:
        labels = {key: request.query_params.get(key) for key in ("source", *REACH)}
        read, sources = _uploaded(name, request.state.body)
        facts, documents = relabelled(read, sources, name, **labels)
        plan = (
            plan_import(facts, store, documents) if dry_run else memory.put_import(facts, documents)
        )
        return json_response(
            {
                "stored": list(map(_change, plan.changes)),
                "unchanged": len(plan.unchanged),
                "removed": list(map(asdict, plan.removed)),
                "superseded": [
                    asdict(row) | {"newer": asdict(new)} for row, new in plan.superseded
                ],
                "skipped": [asdict(fact) for fact, _ in plan.skipped],
                "conflicts": [] if dry_run else conflicts(plan.changes),
            }
        )

    @router.get("/facts/{number}")
    def get_fact(number: int) -> Response:
        return json_response(asdict(store.get(number)))

    @router.post("/facts/{number}/wordings")
    def add_wordings(request: Request, number: int) -> Response:
        new = parsed(_Wordings, json_object(request.state.body))
        return json_response(_change(memory.put_wordings(number, new.wordings)))

    @router.delete("/facts/{number}")
    def remove_fact(number: int, history: bool = False) -> Response:
        _, earlier = store.remove([number], history)
        return json_response({"id": number, "deleted": True, "earlier": list(map(asdict, earlier))})

    @router.post("/facts/{number}/restore")
    def restore_fact(number: int) -> Response:
        return json_response(_change(restore(store, number)))

    @router.get("/history")
    def history(limit: _Number = None) -> Response:
        return json_response({"data": [write._asdict() for write in writes(store)[:limit]]})

    @router.post("/history/{number}/undo")
    def undo(number: int) -> Response:
        write, done = undo_write(store, number)
        restored, removed = (list(map(asdict, own)) for own in done)
        return json_response({"id": write, "removed": removed, "restored": restored})

    @router.post("/explain")
    async def explain(request: Request) -> Response:
        messages = parsed(ChatBody, fields := json_object(request.state.body)).turns()
        Conversation.of(messages)
        query = base.Query.of(messages, scope=request.state.scope)
        found = (await recalled(request, query, fields.get("model"))).candidates or ()
        return json_response(
            {"candidates": list(map(_candidate, found)), "threshold": memory.threshold}
        )

    @router.get("/hits")
    def hits() -> Response:
        """A fact that has been removed or replaced since is not shown."""
        stored, data = store.ids(), []
        for time, question, candidates in list(observer.log or ())[::-1]:
            if own := [_candidate(one) for one in candidates if one.fact.id in stored]:
                data.append({"time": time, "question": question, "candidates": own})
        return json_response({"enabled": observer.log is not None, "data": data})

    return router


def _matches(fact: Fact, query: str) -> bool:
    lists = (item for name in LISTS for item in getattr(fact, name))
    labels = filter(None, (fact.subject, fact.source, fact.scope))
    text = " ".join((str(fact), *labels, *lists)).casefold()
    return all(word in text for word in query.casefold().split())


def _change(change: Change) -> Json:
    return asdict(change.fact) | {"replaced": list(map(asdict, change.replaced))}


def _candidate(one: Candidate) -> Json:
    names = "score", "used", "need", "reason"
    return {"fact": asdict(one.fact)} | {name: getattr(one, name) for name in names}


def _uploaded(name: str, content: bytes) -> tuple[list[Fact], list[str]]:
    """The facts and the document's source. The readers take a path, so it is a temporary file."""
    plain = name == Path(name).name and name.isprintable() and len(name.encode()) <= 200
    if not (plain and name.lower().endswith(_SUFFIXES)):
        raise ApiError(
            400, f"'name' must be a file's name that ends in {', '.join(_SUFFIXES)}.", "name"
        )
    limit = f"{name}: is too large for the limit of {MAX_IMPORT} facts."
    too_many = ApiError(413, f"{limit} Use `disco-edit memory import`.")
    if max(map(content.count, (b"\n", b"\r", b"{"))) > _LINES_PER_FACT * MAX_IMPORT:
        raise too_many
    with TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(content)
        try:
            if name.lower().endswith((".xlsx", ".xlsm")) and unpacked_size(path) > _MAX_UNPACKED:
                raise too_many
            facts, documents = read_facts(str(path)), document_sources(str(path))
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None
    if len(facts) > MAX_IMPORT:
        raise too_many
    return facts, documents
