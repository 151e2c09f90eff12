"""The operator's routes for the log, and the status that the console watches."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from typing import Annotated, get_args

from fastapi import APIRouter, FastAPI, Path, Query, Request, Response

from disco_edit.core.facts import checksum
from disco_edit.recall.memory import Memory
from disco_edit.server.bodies import Strict, json_object, parsed
from disco_edit.server.message_log import LogError, MessageLog, Outcome
from disco_edit.server.replies import ApiError, Json, json_response
from disco_edit.store.history import current_version
from disco_edit.store.store import Store

_LARGEST = 2**63 - 1  # of SQLite's integers
_MAX_PAGE = 1000
_Id = Annotated[int, Path(ge=0, le=_LARGEST)]


class _Mark(Strict):
    fixed: bool


def log_routes(memory: Memory, log: MessageLog | None) -> APIRouter:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        if log:
            await asyncio.to_thread(log.close)

    router, store = APIRouter(lifespan=lifespan), memory.store

    @router.get("/status")
    def status() -> Response:
        """`revision` changes with the facts. A broken log must not close the whole console."""
        about: Json | None = None
        if log:
            about = {"days": log.days, "capacity": log.capacity, "in_file": bool(log.path)}
            with suppress(LogError):
                about["latest"] = log.latest()
        state = store.state()
        return json_response({"revision": f"{state.edition}-{state.revision}", "log": about})

    @router.get("/hits")
    def entries(
        outcome: Annotated[list[Outcome] | None, Query()] = None,
        scope: str | None = None,
        fixed: bool | None = None,
        until: Annotated[int | None, Query(ge=0, le=_LARGEST)] = None,
        offset: Annotated[int, Query(ge=0, le=_LARGEST)] = 0,
        limit: Annotated[int, Query(ge=0, le=_MAX_PAGE)] = 200,
    ) -> Response:
        wanted = outcome or get_args(Outcome)
        found, total = log.page(wanted, scope, fixed, until, offset, limit) if log else ([], 0)
        data = [_with_facts(entry, store) for entry in found]
        body = {"enabled": bool(log), "data": data, "total": total}
        return json_response(body, headers={"cache-control": "no-store"})

    @router.post("/hits/{number}")
    def mark(request: Request, number: _Id) -> Response:
        fixed = parsed(_Mark, json_object(request.state.body)).fixed
        if not (log and log.mark(number, fixed)):
            raise ApiError(404, f"The log has no entry {number}.")
        return json_response({"id": number, "fixed": fixed})

    @router.delete("/hits/{number}")
    def erase(number: _Id) -> Response:
        if not (log and log.erase(number)):
            raise ApiError(404, f"The log has no entry {number}.")
        return json_response({"id": number, "deleted": True})

    return router


def _with_facts(entry: Json, store: Store) -> Json:
    """Each fact as it was, with the id of its `current` version. An erased one is left out."""

    def resolved(record: Json) -> Json | None:
        if not (reference := record["fact"])["id"]:  # a hop that the model has answered
            return record
        for fact in store.among("versions", [reference["id"]]):
            # After the memory's file has been swapped, the id may be another fact's.
            if reference.get("checksum") in (None, checksum(fact)):
                current = current_version(store, fact.id)
                return record | {"fact": asdict(fact), "current": current and current.id}
        return None

    records = {
        name: list(filter(None, map(resolved, entry[name])))
        for name in ("candidates", "corrections")
    }
    return entry | records | {"question": entry["messages"][-1]["content"]}
