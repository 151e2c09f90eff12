"""The console's own files, which need no key."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import APIRouter, Response

_FOLDER = Path(__file__).parent / "console"
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-cache",
}

PAGES = {
    "/" if file.suffix == ".html" else f"/console/{file.name}": file
    for file in _FOLDER.iterdir()
    if file.suffix in _TYPES
}


def page_routes() -> APIRouter:
    router = APIRouter()
    for path, file in PAGES.items():
        router.get(path)(_handler(file.read_bytes(), _TYPES[file.suffix]))
    return router


def _handler(content: bytes, kind: str) -> Callable[[], Awaitable[Response]]:
    async def page() -> Response:
        return Response(content, 200, _HEADERS, kind)

    return page
