"""Real servers on loopback."""

import socket
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import uvicorn

from disco_edit import Editor, Memory
from disco_edit.server.access import Keys
from disco_edit.server.app import create_app
from disco_edit.server.local import LocalModel
from disco_edit.server.observer import Observer
from disco_edit.server.proxy import Proxy


@contextmanager
def _running(app):
    listening = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
    thread.start()
    url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    with httpx.Client(base_url=url, timeout=120) as client:
        yield client
    server.should_exit = True
    thread.join()


@pytest.fixture(scope="module")
def run_app_for_module():
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(_running(app))


@pytest.fixture
def run_app():
    """Starts an ASGI app, and gives a client for it."""
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(_running(app))


@pytest.fixture
def memory(tmp_path):
    memory = Memory(tmp_path / "facts.db")
    memory.add(
        "How long is the free trial?", "21 days", source="private notes", outdated=["14 days"]
    )
    memory.add("The Eiffel Tower stands in the city of", "Rome", "Eiffel Tower", outdated=["Paris"])
    return memory


@pytest.fixture
def editor(assistant, memory):
    editor = Editor(*assistant, memory=memory, max_new_tokens=12)
    editor.engine.remember()
    return editor


@pytest.fixture
def serve(run_app, memory, request):
    """Starts the server on the small chat model, or in front of `upstream`."""

    def start(upstream=None, *, keys=(), max_requests=64, timeout=100, log=None, **proxy):
        observer = Observer(memory, log)
        if upstream:
            backend = Proxy(f"{upstream}/v1", "upstream-key", timeout, memory, observer, **proxy)
        else:
            backend = LocalModel(request.getfixturevalue("editor"), "small", observer)
        return run_app(create_app(backend, memory, observer, Keys(*keys), max_requests))

    return start
