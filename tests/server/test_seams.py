"""Where the limits, the log, corrections and a replaced file meet each other."""

import json
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

from disco_edit.core.messages import Conversation
from disco_edit.core.pauses import PAUSE, finished
from disco_edit.server import sizes
from disco_edit.server.message_log import MessageLog
from disco_edit.server.relay import streamed
from disco_edit.store.database import LockedError, StoreError
from disco_edit.store.store import Store

ADVICE = "Is this advice?"
CHUNK = {"choices": [{"index": 0, "delta": {"content": "Hi."}, "finish_reason": "stop"}]}
ENDINGS = {
    "chat/completions": f"data: {json.dumps(CHUNK)}\n\ndata: [DONE]\n\n",
    "responses": 'data: {"type": "response.output_text.delta", "delta": "Hi."}\n\n'
    'data: {"type": "response.completed", "response": {"id": "resp_1", "output": []}}\n\n',
}


@pytest.fixture
def upstream(run_app):
    """It keeps each stream open after its last event."""
    app, closing = FastAPI(), threading.Event()

    @app.api_route("/v1/{route:path}", methods=["GET", "POST"])
    def reply(route: str):
        def events():
            yield ENDINGS[route.removesuffix("/resp_1")]
            closing.wait(60)

        return StreamingResponse(events(), media_type="text/event-stream")

    yield str(run_app(app).base_url)
    closing.set()


def test_a_write_during_a_replacement_fails_and_leaves_the_new_file_whole(memory, tmp_path):
    writer, reader = memory.store, memory.store.reader()
    Store(new := shutil.copy(writer.path, tmp_path / "new.db")).remove([1])
    content = new.read_bytes()
    with (
        ThreadPoolExecutor() as pool,
        pytest.raises(StoreError, match="not stored"),
        writer.transaction(write=True),
    ):
        writer.set_vectors([(bytes(2**22), 1)])  # more than SQLite's cache, as an import is
        new.replace(writer.path)
        assert isinstance(pool.submit(reader.ids).exception(), LockedError)
    assert reader.ids() == writer.ids() == {2}
    assert writer.path.read_bytes() == content


def test_a_stream_of_a_stored_response_takes_a_place(serve, upstream):
    http, path = serve(upstream, max_requests=1), "/v1/responses/resp_1?stream=true"
    with http.stream("GET", path) as first, http.stream("GET", path) as second:
        assert (first.status_code, second.status_code) == (200, 429)


def test_the_earlier_turns_of_a_response_count_towards_the_limits(
    serve, upstream, memory, monkeypatch
):
    memory.add(ADVICE, "No.", verbatim=True)  # so this server keeps the whole input
    http = serve(upstream)
    earlier = {"role": "system", "content": [{}] * (sizes.MAX_OBJECTS // 2), "x": "x" * 10**5}
    body = {"input": [earlier, {"role": "user", "content": ADVICE}]}
    follows = {"previous_response_id": http.post("/v1/responses", json=body).json()["id"]}
    assert http.post("/v1/responses", json=body | follows).status_code == 413
    assert http.post("/v1/responses", json={"input": ADVICE} | follows).status_code == 200
    monkeypatch.setattr(sizes, "_ALL_BODIES", 10**5)
    assert http.post("/v1/responses", json={"input": ADVICE} | follows).status_code == 429


@pytest.mark.parametrize("route", ENDINGS)
def test_a_client_that_leaves_at_the_last_event_is_not_logged_as_a_failure(serve, upstream, route):
    http, asked = serve(upstream, log=MessageLog()), [{"role": "user", "content": "Hello"}]
    body = {"messages": asked, "input": asked, "stream": True}
    with http.stream("POST", f"/v1/{route}", json=body) as sent:
        assert any("[DONE]" in line or "completed" in line for line in sent.iter_lines())
    for _ in range(3000):
        if entries := http.get("/hits").json()["data"]:
            break
        time.sleep(0.01)
    assert [(one["reply"], one["error"]) for one in entries] == [("Hi.", None)]


def test_a_correcting_proxy_hangs_up_on_a_silent_upstream_when_its_client_leaves(serve):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        http = serve(f"http://127.0.0.1:{silent.getsockname()[1]}", extra_calls=True)
        with socket.create_connection(("127.0.0.1", http.base_url.port)) as leaving:
            head = "POST /v1/responses HTTP/1.1\r\nHost: localhost\r\nContent-Length: 15"
            leaving.sendall(f'{head}\r\n\r\n{{"input": "Hi"}}'.encode())
            silent.settimeout(30)
            call, _ = silent.accept()
            call.settimeout(30)
            assert call.recv(4) == b"POST"
        with call, call.makefile("rb") as rest:
            assert rest.read().startswith(b" /v1/responses")  # it returns once the proxy has closed


def test_a_corrected_stream_pauses_without_waiting_for_the_upstream():
    relayed = streamed((piece for piece in (PAUSE, "", "Hi")), lambda piece, _: piece.encode())
    assert [piece is PAUSE for piece in relayed] == [True, False, False, False]


def test_an_alias_lets_a_longer_name_be_corrected(memory):
    asked = "Which city is the Louvre in?"
    memory.add(asked, "Marseille", "Louvre", aliases=["Louvre Museum"], outdated=["Paris"])
    watch = memory.watch(Conversation.of("Name a sight."), [], None)
    [seen] = finished(watch.reading_all("The Louvre Museum is in Paris, France."))
    assert seen.fact.target == "Marseille"
