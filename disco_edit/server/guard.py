"""What every request passes through: access, limits, errors, and the end of its connection."""

import asyncio
import logging
from collections import Counter
from contextlib import AsyncExitStack
from time import perf_counter

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from disco_edit.server.access import Keys, Level
from disco_edit.server.observer import Metrics
from disco_edit.server.pages import PAGES
from disco_edit.server.replies import ApiError, event

logger = logging.getLogger(__name__)

MAX_BODY = 8 * 2**20
PUBLIC_PATHS = "/health", *PAGES
_WITHOUT_V1 = "/chat/completions", "/completions", "/responses", "/embeddings", "/models"
_BODY_SECONDS = 30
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
    What it puts on `request.state.cleanup` is closed however the request ends.
    """

    def __init__(self, app: ASGIApp, keys: Keys, max_requests: int, metrics: Metrics) -> None:
        self._app, self._keys, self._max_requests, self._metrics = app, keys, max_requests, metrics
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
        finally:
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
            if request.method == "POST" and level != Level.PUBLIC:
                if self._running[level] >= self._max_requests:
                    full = f"The server has its limit of {self._max_requests} requests. Try again."
                    raise ApiError(429, full, code="rate_limit_exceeded")
                self._running[level] += 1
                cleanup.callback(self._running.subtract, [level])
                try:
                    request.state.body = await asyncio.wait_for(_body(request), _BODY_SECONDS)
                except asyncio.TimeoutError:
                    raise ApiError(408, f"The body took over {_BODY_SECONDS} seconds.") from None
            await self._until_disconnect(request, send)

    async def _until_disconnect(self, request: Request, send: Send) -> None:
        async def disconnect() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass

        never: asyncio.Queue[Message] = asyncio.Queue()
        handler = asyncio.ensure_future(self._app(request.scope, never.get, send))
        tasks = handler, asyncio.ensure_future(disconnect())
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if handler.cancelled():
            raise ClientDisconnect
        handler.result()


async def _body(request: Request) -> bytes:
    too_large = ApiError(413, f"The body has over {MAX_BODY // 2**20} MiB, which is the limit.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise too_large
    return bytes(body)
