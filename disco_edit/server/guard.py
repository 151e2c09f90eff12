"""What every request passes through: access, limits, errors, and the end of its connection."""

import asyncio
import logging
import threading
from collections import Counter
from contextlib import AsyncExitStack
from contextvars import copy_context
from time import perf_counter

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from disco_edit.core.pauses import BACKGROUND, Background
from disco_edit.server.access import Keys, Level
from disco_edit.server.observer import Metrics
from disco_edit.server.pages import PAGES
from disco_edit.server.replies import ApiError, event
from disco_edit.server.sizes import Bodies

logger = logging.getLogger(__name__)

PUBLIC_PATHS = "/health", *PAGES
_WITHOUT_V1 = "/chat/completions", "/completions", "/responses", "/embeddings", "/models"
_CLIENT_LEFT = 499  # nginx's status for it, which only the metrics show


def _level(path: str) -> Level:
    if path in PUBLIC_PATHS:
        return Level.PUBLIC
    if path == "/metrics":
        return Level.METRICS
    return Level.ASK if path.startswith("/v1/") else Level.ADMIN


class Guard:
    """A handler finds the body in `request.state.body`, and is cancelled if its client leaves.

    `request.state.scope` is the scope whose facts the client may get.
    What it puts on `request.state.cleanup` is closed however the request ends. An operator's
    request is background work, which gives way to questions, and stops when the request ends.
    """

    def __init__(
        self, app: ASGIApp, keys: Keys, max_requests: int, metrics: Metrics, idle: threading.Event
    ) -> None:
        """`idle` is set while no question is being answered."""
        self._app, self._keys, self._max_requests, self._metrics = app, keys, max_requests, metrics
        self._idle, self._bodies = idle, Bodies(idle)
        idle.set()
        self._running: Counter[Level] = Counter()
        """Counted by level, so that a full queue does not lock the operator out."""
        metrics.running.set_function(lambda: self._running[Level.ASK])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, complete = perf_counter(), 0, False

        async def sending(message: Message) -> None:
            nonlocal status, complete
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            else:
                complete = not message.get("more_body")
            await send(message)

        try:
            await self._serve(Request(scope, receive), sending)
        except ClientDisconnect:
            status = status if complete else _CLIENT_LEFT
        except Exception as error:
            refusal = ApiError.of(error)
            if refusal.status >= 500:
                logger.error("A request failed: %s", error, exc_info=refusal.status == 500)
            if not status:
                await refusal.response()(scope, receive, sending)
            elif not complete:  # only a stream of events can fail after it has begun
                await send({"type": "http.response.body", "body": event(refusal.body)})
            error.__traceback__ = None  # its frames are in a cycle, and hold the body
        finally:
            scope.get("state", {}).pop("body", None)
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(perf_counter() - started)

    async def _serve(self, request: Request, send: Send) -> None:
        if (path := request.scope["path"]) in _WITHOUT_V1:
            raise ApiError(404, f"The route is /v1{path}. End the client's base URL with /v1.")
        level, headers = _level(path), Headers(scope=request.scope)
        if refusal := self._keys.refusal(level, headers):
            raise ApiError(*refusal, code="invalid_api_key" if refusal[0] == 401 else None)
        request.state.scope = self._keys.scope(headers)
        async with AsyncExitStack() as cleanup:
            request.state.cleanup, request.state.started = cleanup, perf_counter()
            request.state.bodies = self._bodies
            # A stored response can be streamed again, for as long as its answer takes.
            takes_place = request.method == "POST" or path.startswith("/v1/responses/")
            if takes_place and level != Level.PUBLIC:
                self._refuse_if_full(level)
                request.state.body = await self._bodies.read(request)
                self._refuse_if_full(level)  # a client that is slow to send holds no place
                self._count(level, 1)
                cleanup.callback(self._count, level, -1)
            await self._until_disconnect(request, send, level)

    def _refuse_if_full(self, level: Level) -> None:
        if self._running[level] >= self._max_requests:
            full = f"The server has its limit of {self._max_requests} requests. Try again."
            raise ApiError(429, full, code="rate_limit_exceeded")

    def _count(self, level: Level, change: int) -> None:
        self._running[level] += change
        (self._idle.clear if self._running[Level.ASK] else self._idle.set)()

    async def _until_disconnect(self, request: Request, send: Send, level: Level) -> None:
        async def disconnect() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass

        never: asyncio.Queue[Message] = asyncio.Queue()
        background, context = Background(self._idle), copy_context()
        context.run(BACKGROUND.set, background if level == Level.ADMIN else None)
        handler = context.run(asyncio.ensure_future, self._app(request.scope, never.get, send))
        tasks = handler, asyncio.ensure_future(disconnect())
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            background.abandon()  # cancelling does not stop a handler that runs in a thread
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if handler.cancelled():
            raise ClientDisconnect
        handler.result()
