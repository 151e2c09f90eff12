"""The log of messages: what it keeps, who may read it, and its file."""

import json
import sqlite3
import time
from contextlib import closing

import pytest
from console_rig import MockUpstream, completion
from fastapi.responses import JSONResponse, Response

from disco_edit.core.errors import InputError
from disco_edit.server import message_log
from disco_edit.server.message_log import MessageLog

TRIAL = "How long is the free trial?"
OUTCOMES = "hit", "near_miss", "miss"
ADMIN = {"authorization": "Bearer admin"}


def texts(log):
    return [entry["text"] for entry in log.page(OUTCOMES, None, None, None, 0, 100)[0]]


def chat(*turns):
    return {"messages": [{"role": "user", "content": turn} for turn in turns]}


def events(*bodies):
    content = "".join(f"data: {json.dumps(body)}\n\n" for body in bodies) + "data: [DONE]\n\n"
    return Response(content, media_type="text/event-stream")


@pytest.fixture
def upstream(run_app, memory):
    upstream = MockUpstream(memory)
    upstream.url = str(run_app(upstream.app).base_url)
    return upstream


def test_the_file_is_its_owners_alone_and_outlasts_the_server(tmp_path):
    with closing(MessageLog(path := tmp_path / "log.db")) as log:
        assert path.stat().st_mode & 0o777 == 0o600
        log.add(None, "miss", {"text": "first"})
    path.chmod(0o644)
    with closing(MessageLog(path)) as log:
        assert (texts(log), path.stat().st_mode & 0o777) == (["first"], 0o600)
        assert log.erase(1) and not log.erase(1)
        assert b"first" not in path.read_bytes()
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="log format 2 is newer"):
        MessageLog(path)


def test_another_file_is_refused_and_left_as_it_is(memory, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("Some notes. " * 100)
    for path in (memory.store.path, notes):
        before = path.read_bytes(), path.stat().st_mode
        with pytest.raises(InputError, match=path.name):
            MessageLog(path)
        assert (path.read_bytes(), path.stat().st_mode) == before


def test_an_expired_entry_is_not_shown_and_is_erased_at_the_next_start(tmp_path, monkeypatch):
    now, path = time.time(), tmp_path / "log.db"
    with closing(MessageLog(path, days=2)) as log:
        for days, text in ((0, "older"), (1.5, "newer")):
            monkeypatch.setattr(message_log, "time", lambda days=days: now + days * 86400)
            log.add(None, "miss", {"text": text})
        assert texts(log) == ["newer", "older"]
    monkeypatch.setattr(message_log, "time", lambda: now + 2.01 * 86400)
    with closing(MessageLog(path, days=2)) as log:
        assert b"older" not in path.read_bytes() and texts(log) == ["newer"]
        monkeypatch.setattr(message_log, "time", lambda: now + 3.6 * 86400)
        assert texts(log) == []


def test_an_idle_server_erases_what_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(message_log, "_LONGEST_PAUSE", 0.05)
    with closing(MessageLog(path := tmp_path / "log.db", days=1)) as log:
        log.add(None, "miss", {"text": "private"})
        assert texts(log) == ["private"] and b"private" in path.read_bytes()
        monkeypatch.setattr(message_log, "time", lambda: time.time() + 86400)
        deadline = time.time() + 60
        while b"private" in path.read_bytes():
            assert time.time() < deadline
            time.sleep(0.05)


def test_past_its_capacity_the_oldest_entries_go():
    with closing(MessageLog()) as log:
        log.capacity = 3
        for number in range(5):
            log.add(None, "miss", {"text": number})
        assert texts(log) == [4, 3, 2]


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--log_days", 3], "needs --hit_log or --log_file"),
        (["--hit_log", "--log_days", 0], "above 0"),
        (["--log_file", "facts.db"], "the memory's file"),
        (["--log_file", "missing/log.db"], "cannot be used as the log"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_loaded(
    cli, tmp_path, monkeypatch, flags, problem
):
    monkeypatch.chdir(tmp_path)
    done = cli("serve", "--memory", "facts.db", "--port", 0, *flags)
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert problem in " ".join(done.err.split())


def test_it_has_the_reply_that_each_client_was_sent(serve, upstream):
    http = serve(upstream.url, log=MessageLog())

    def logged(reply, body, route="chat/completions"):
        upstream.reply = reply
        http.post(f"/v1/{route}", json=body)
        return http.get("/hits").json()["data"]

    def delta(text, reason=None):
        return {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": reason}]}

    [entry] = logged(completion("The free trial is 14 days long."), chat("Hi", TRIAL))
    assert (entry["outcome"], entry["question"], entry["error"]) == ("hit", TRIAL, None)
    assert entry["messages"] == chat("Hi", TRIAL)["messages"]
    assert [(one["fact"]["id"], one["outdated"]) for one in entry["corrections"]] == [
        (1, "14 days")
    ]
    entry, *_ = logged(events(delta("21 "), delta("da", "length")), chat(TRIAL) | {"stream": True})
    assert (entry["reply"], entry["cut"], entry["error"]) == ("21 da", True, None)
    entry, *_ = logged(JSONResponse({"error": {"message": "No upstream-key."}}, 429), chat(TRIAL))
    assert entry["error"] == "Status 429. No ***."
    both = JSONResponse({"choices": [{"index": n, "text": f"text {n}"} for n in range(2)]})
    second, first, *_ = logged(both, {"prompt": [TRIAL, "Dear Sir,"]}, "completions")
    assert [(one["outcome"], one["reply"]) for one in (first, second)] == [
        ("hit", "text 0"),
        ("miss", "text 1"),
    ]
    entry, *_ = logged(completion("Yes. " * 5000), chat(*["Hello. " * 1000] * 30, TRIAL))
    assert entry["shortened"] and len(json.dumps(entry)) < 55_000


@pytest.mark.parametrize("stream", [False, True])
def test_it_has_a_response_too(serve, upstream, memory, stream):
    memory.add("Who leads Acme?", "Bo Holm", verbatim=True)  # so the server itself writes it
    http = serve(upstream.url, log=MessageLog())
    http.post("/v1/responses", json={"input": "Who leads Acme?", "stream": stream, "model": "m"})
    [entry] = http.get("/hits").json()["data"]
    assert (entry["question"], entry["reply"]) == ("Who leads Acme?", "Bo Holm")
    assert (entry["model"], entry["error"]) == ("m", None)


def test_only_the_operator_reads_it_and_it_keeps_no_removed_fact(serve, upstream, memory, tmp_path):
    number = memory.add("What is the door's code?", "sesame", scope="a")
    log, upstream.reply = MessageLog(path := tmp_path / "log.db"), completion("I may not say.")
    http = serve(upstream.url, keys=("ask", "admin", {"key-a": "a"}), log=log)
    asked = chat("What is the door's code?")
    for key in ("key-a", "ask"):
        own = {"authorization": f"Bearer {key}"}
        http.post("/v1/chat/completions", json=asked, headers=own)
        routes = ("GET", "/hits"), ("POST", "/hits/1"), ("DELETE", "/hits/1"), ("GET", "/status")
        assert {http.request(*route, headers=own).status_code for route in routes} == {403}
    http.post("/edited/chat/completions", json=asked, headers=ADMIN)

    def entries(query):
        found = http.get(f"/hits?{query}", headers=ADMIN).json()["data"]
        return [
            (e["scope"], [c["fact"]["id"] for c in e["candidates"] if c["used"]]) for e in found
        ]

    assert entries("") == [(None, []), ("a", [number])]
    assert (entries("scope=a"), entries("scope=")) == ([("a", [number])], [(None, [])])
    memory.remove(number)
    assert entries("scope=a") == [("a", [])] and b"sesame" not in path.read_bytes()
    assert http.delete(f"/hits/{10**30}", headers=ADMIN).status_code == 400
