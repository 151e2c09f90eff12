"""Letting the pages of permitted sites read the replies of OpenAI's routes, and of no others."""

from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send


class CrossOrigin:
    """It lies outside the guard, since a preflight has no key and a page must read a refusal."""

    def __init__(self, app: ASGIApp, origins: Sequence[str]) -> None:
        self._app = app
        self._cors = CORSMiddleware(
            app, origins, ("GET", "POST", "DELETE"), allow_headers=["*"], expose_headers=["*"]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._cors if scope.get("path", "").startswith("/v1/") else self._app
        await app(scope, receive, send)
