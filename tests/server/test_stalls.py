"""One caller cannot hold up the others. `benchmarks/serve_stalls.py` has the times."""

import asyncio
import json
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from scripted import Scripted

from disco_edit.core.pauses import PAUSE, AbandonedError, give_way
from disco_edit.server import sizes
from disco_edit.server.connections import protocol
from disco_edit.server.replies import ApiError
from disco_edit.server.worker import Worker

CHAT, TRIAL = "/v1/chat/completions", "How long is the free trial?"


@pytest.fixture
def upstream(run_app):
    (app := FastAPI()).post("/v1/{route:path}")(lambda route: {})
    return str(run_app(app).base_url)


def targets(http):
    reply = http.post(CHAT, json={"messages": [{"role": "user", "content": TRIAL}]}, timeout=30)
    return [fact["target"] for fact in reply.json()["disco_edit"]["facts"]]


def test_endless_work_lets_others_through_and_stops_with_its_client():
    closed = threading.Event()

    def pausing(backend):
        try:
            while True:
                yield PAUSE
        finally:
            closed.set()

    def short(backend):
        yield PAUSE
        while backend.steps < 20:
            yield ""
        return 42

    async def main():
        worker, leaving = Worker(lambda: Scripted(str)), ExitStack()
        worker.submit(SimpleNamespace(scope={}, state=SimpleNamespace(cleanup=leaving)), pausing)
        staying = SimpleNamespace(scope={}, state=SimpleNamespace(cleanup=ExitStack()))
        assert await asyncio.wait_for(worker.submit(staying, short).result(), 30) == 42
        assert not closed.is_set()
        leaving.close()
        assert closed.wait(30)
        worker.stop()

    asyncio.run(main())


def test_questions_and_metrics_go_on_while_a_write_waits_for_a_reader(serve, upstream, memory):
    http, path = serve(upstream), memory.store.path
    with closing(sqlite3.connect(path)) as reader, ThreadPoolExecutor() as pool:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM state").fetchall()
        write = pool.submit(http.post, "/facts", json={"prompt": TRIAL, "target": "30 days"})
        with (
            closing(sqlite3.connect(path, timeout=0)) as other,
            pytest.raises(sqlite3.OperationalError, match="locked"),
        ):
            while not write.done():
                other.execute("SELECT * FROM state").fetchall()
                time.sleep(0.01)
        assert targets(http) == ["21 days"]
        assert "disco_edit_facts 2.0" in http.get("/metrics", timeout=30).text
        reader.rollback()
        assert write.result().status_code == 200
    assert targets(http) == ["30 days"]


def test_an_operators_work_stops_when_its_client_leaves(serve, upstream, memory, monkeypatch):
    started, stopped = threading.Event(), threading.Event()

    def endless(*_, **__):
        started.set()
        try:
            for _ in range(3000):
                time.sleep(0.01)
                give_way()
        except AbandonedError:
            stopped.set()
            raise

    monkeypatch.setattr(memory, "put_import", endless)
    with socket.create_connection(("127.0.0.1", serve(upstream).base_url.port)) as leaving:
        head = "POST /facts/import?name=a.txt HTTP/1.1\r\nHost: localhost\r\nContent-Length: 14"
        leaving.sendall(f"{head}\r\n\r\nSnow is black.".encode())
        assert started.wait(30)
    assert stopped.wait(20)


def test_clients_that_are_slow_to_send_bar_no_question(serve, upstream, monkeypatch):
    monkeypatch.setattr(sizes, "_ALL_BODIES", 150_000)
    http, large = serve(upstream, max_requests=1), {"messages": [], "user": "x" * 100_000}
    with socket.create_connection(("127.0.0.1", http.base_url.port)) as slow:
        head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 200000\r\n\r\n"
        slow.sendall(head.encode() + b" " * 100_000)
        assert targets(http) == ["21 days"]
        assert http.post(CHAT, json=large).status_code == 429
    assert any(http.post(CHAT, json=large).status_code == 200 for _ in range(50))
    crowded = http.post(CHAT, json={"messages": [{}] * 30_000})
    assert (crowded.status_code, "objects" in crowded.text) == (413, True)


@pytest.mark.parametrize("text", ["{", ",", '"{', '\\"[', "[\\"])
def test_only_the_structure_of_a_body_counts_towards_its_limits(text):
    sizes.refuse_crowded(json.dumps([text * 500_000] * 2).encode())
    for crowd in ([[]] * sizes.MAX_OBJECTS, [0] * (sizes.MAX_VALUES + 2)):
        with pytest.raises(ApiError, match="limit"):
            sizes.refuse_crowded(json.dumps([text, crowd, text]).encode())


@pytest.fixture
def connect():
    """Opens a connection to a server that keeps three waiting ones, for `quiet` seconds."""
    app, ended = FastAPI(), threading.Event()

    @app.get("/slow")
    async def slow():
        await asyncio.sleep(0.5)

    @app.get("/endless")
    async def endless():
        async def chunks():
            try:
                while True:
                    yield bytes(2**20)
                    await asyncio.sleep(0)
            finally:
                ended.set()

        return StreamingResponse(chunks())

    with ExitStack() as stack:

        def start(quiet):
            listening = socket.create_server(("127.0.0.1", 0))
            config = uvicorn.Config(app, http=protocol(3, quiet), log_level="critical")
            server, address = uvicorn.Server(config), listening.getsockname()
            (thread := threading.Thread(target=server.run, args=([listening],))).start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)

            def opened(sent):
                client = stack.enter_context(socket.create_connection(address, timeout=30))
                client.sendall(sent)
                return client

            return opened, ended

        yield start


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def test_a_quiet_client_is_closed_and_a_slow_answer_is_not(connect):
    opened, ended = connect(quiet=0.2)
    assert opened(get("/slow")).recv(12) == b"HTTP/1.1 200"
    opened(get("/endless"))
    assert ended.wait(30)
    silent, unfinished = opened(b""), opened(get("/slow")[:-2])
    assert silent.recv(1) == unfinished.recv(1) == b""


def test_the_oldest_silent_connections_make_room(connect):
    opened, _ = connect(quiet=600)
    silent = [opened(b"") for _ in range(5)]
    assert opened(get("/none")).recv(12) == b"HTTP/1.1 404"
    assert [one.recv(1) for one in silent[:3]] == [b""] * 3
    silent[-1].sendall(get("/none"))
    assert silent[-1].recv(12) == b"HTTP/1.1 404"
