"""`disco-edit serve` as a process."""

import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from disco_edit.store.store import Store


@pytest.fixture
def server(tmp_path):
    command = sys.executable, "-m", "disco_edit", "serve", "--memory", tmp_path / "new.db"
    flags = "--port", "0", "--model", "distilbert/distilgpt2"
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True) as process:
        url = next(
            found[0] for line in process.stderr if (found := re.search(r"http://[\d.:]+", line))
        )
        with httpx.Client(base_url=url, timeout=120) as http:
            yield process, http
        process.kill()


def test_sigterm_lets_a_running_answer_finish(server):
    process, http = server
    asked = {"prompt": "1, 2, 3, 4, 5,", "max_tokens": 40, "stream": True}
    with http.stream("POST", "/v1/completions", json=asked) as reply:
        lines = reply.iter_lines()
        next(lines)
        process.send_signal(signal.SIGTERM)
        assert "data: [DONE]" in list(lines)
    assert (process.wait(60), "Traceback" in process.stderr.read()) == (0, False)


def test_sigkill_loses_no_fact_that_was_acknowledged(server, tmp_path):
    (process, http), acknowledged = server, []

    def write(number):
        with suppress(httpx.TransportError):
            reply = http.post(
                "/facts", json={"prompt": f"What is in box {number}?", "target": "tea"}
            )
            acknowledged.append(reply.json()["id"])
            if len(acknowledged) >= 20:
                process.kill()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(60)))
    assert 20 <= len(acknowledged) < 60
    assert set(acknowledged) <= Store(tmp_path / "new.db").ids()


def test_bad_settings_are_refused_before_a_model_is_loaded(cli, tmp_path, monkeypatch):
    def refusal(*flags):
        done = cli("serve", "--memory", tmp_path / "new.db", *flags)
        assert (done.status, list(tmp_path.iterdir())) == (2, [])
        return done.err

    assert "DISCO_EDIT_API_KEY" in refusal("--host", "0.0.0.0")
    assert "base URL" in refusal("--upstream", "localhost:8080")
    assert "secret" not in refusal("--upstream", "http://me:secret@127.0.0.1:1")
    assert "do not go with" in refusal("--upstream", "http://127.0.0.1:1", "--model", "gpt2")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in refusal("--port", taken.getsockname()[1])
    for name in ("DISCO_EDIT_API_KEY", "DISCO_EDIT_ADMIN_KEY"):
        monkeypatch.setenv(name, "one")
    assert "are the same" in refusal()
