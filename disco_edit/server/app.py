"""The routes of the server."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from disco_edit.recall.memory import Memory
from disco_edit.server.access import Keys
from disco_edit.server.explain import explain_routes
from disco_edit.server.facts import fact_routes
from disco_edit.server.guard import Guard
from disco_edit.server.hits import log_routes
from disco_edit.server.imports import import_routes
from disco_edit.server.local import LocalModel
from disco_edit.server.observer import Observer
from disco_edit.server.origins import CrossOrigin
from disco_edit.server.pages import page_routes
from disco_edit.server.proxy import Proxy
from disco_edit.server.recorder import Recorder
from disco_edit.server.replies import ApiError, json_response
from disco_edit.server.response_store import ResponseStore


def create_app(
    endpoints: LocalModel | Proxy, memory: Memory, observer: Observer, keys: Keys, max_requests: int
) -> FastAPI:
    idle = threading.Event()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with memory.replica.following(idle):
            yield
            await endpoints.close()

    app = FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False)
    if observer.log:
        app.add_middleware(Recorder, log=observer.log, memory=memory)
    app.add_middleware(
        Guard, keys=keys, max_requests=max_requests, metrics=observer.metrics, idle=idle
    )
    if keys.origins:
        app.add_middleware(CrossOrigin, origins=keys.origins)
    app.include_router(page_routes())
    app.include_router(import_routes(memory))
    app.include_router(fact_routes(memory))
    app.include_router(log_routes(memory, observer.log))
    app.include_router(explain_routes(memory, endpoints.recalled, endpoints.chat))

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        return await endpoints.chat(request)

    app.post("/v1/completions")(endpoints.complete)
    app.state.responses = ResponseStore(has_scopes=bool(keys.scopes))
    app.post("/v1/responses")(endpoints.respond)
    app.post("/v1/responses/input_tokens")(endpoints.read_input)
    app.post("/v1/responses/compact")(endpoints.read_input)
    app.get("/v1/responses/{id}")(endpoints.stored)
    app.delete("/v1/responses/{id}")(endpoints.stored)
    app.get("/v1/responses/{id}/input_items")(endpoints.stored)
    app.post("/v1/responses/{id}/cancel")(endpoints.stored)
    app.post("/v1/embeddings")(endpoints.other)
    app.get("/v1/models")(endpoints.other)
    app.get("/v1/models/{name:path}")(endpoints.other)

    @app.get("/health")
    async def health() -> Response:
        return json_response({"status": "ok"})

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(observer.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        problem = f"{request.method} {request.scope['path'][:200]} is not supported."
        return ApiError(error.status_code, problem).response()

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return ApiError(400, f"'{first['loc'][-1]}': {first['msg']}.", first["loc"][-1]).response()

    return app
