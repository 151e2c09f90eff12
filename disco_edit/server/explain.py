"""The operator's routes for trying a message: its candidates, and its reply with and without."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict

from fastapi import APIRouter, Request, Response

from disco_edit.core.messages import Conversation
from disco_edit.methods.base import Query
from disco_edit.recall import tuning
from disco_edit.recall.gate import Candidate
from disco_edit.recall.memory import Memory
from disco_edit.server.bodies import ChatBody, json_object, parsed
from disco_edit.server.replies import Json, json_response

BACKEND_HEADER = "disco-edit-backend"
"""It marks what the model or the upstream has replied. The server's own errors lack it."""
NEAR = 0.2
"""A near miss has at least this share of the threshold."""


def explain_routes(
    memory: Memory,
    recalled: Callable[[Request, Query, object], Awaitable[Query]],
    chat: Callable[[Request, bool], Awaitable[Response]],
) -> APIRouter:
    """These are not logged, since asking a logged message again would extend its retention."""
    router = APIRouter()

    async def reply(request: Request, edit: bool) -> Response:
        response = await chat(request, edit)
        response.headers[BACKEND_HEADER] = "true"
        return response

    @router.post("/edited/chat/completions")
    async def edited(request: Request) -> Response:
        return await reply(request, True)

    @router.post("/unedited/chat/completions")
    async def unedited(request: Request) -> Response:
        return await reply(request, False)

    @router.post("/explain")
    async def explain(request: Request) -> Response:
        messages = parsed(ChatBody, fields := json_object(request.state.body)).turns()
        Conversation.of(messages)
        query = Query.of(messages, scope=request.state.scope)
        found = (await recalled(request, query, fields.get("model"))).candidates or ()
        candidates = [
            {"fact": asdict(one.fact)} | candidate_fields(one, memory.threshold) for one in found
        ]
        return json_response({"candidates": candidates, "threshold": memory.threshold})

    return router


def candidate_fields(one: Candidate, threshold: float) -> Json:
    """All but the fact. A stored fact needs less than the threshold as a hop of a chain."""
    near = not one.used and bool(one.fact.id) and one.score >= NEAR * threshold
    if one.fact.id and one.follows is not None:
        threshold *= tuning.FURTHER_HOP
    elif one.fact.id and one.used and one.score < threshold:
        threshold *= tuning.FIRST_HOP
    own = {name: getattr(one, name) for name in ("score", "used", "need", "reason", "follows")}
    return own | {"threshold": threshold, "near": near}
