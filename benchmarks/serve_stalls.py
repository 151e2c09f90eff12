"""A short question's time beside each kind of heavy work, as a ratio to its time on an idle server.

The proxy's upstream answers at once, so that nothing hides the proxy's own time. The questions are
asked in rounds, until the heavy request has been answered once or `--seconds` have passed.

    python benchmarks/serve_stalls.py
    python benchmarks/serve_stalls.py --model HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import json
import random
import socket
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from urllib.parse import urlsplit

import httpx
import numpy as np
import psutil
from servers import running

from disco_edit.cli.console import note, print_table

HOTEL = Path(__file__).parent / "sets" / "hotel"
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
WORDS = (HOTEL / "facts.csv").read_text().replace('"', "").replace(".", "").split()

Load = Callable[[str], AbstractContextManager[set[str] | None]]
"""Keeps a server at this address busy, and may give the statuses of its requests so far."""


class Upstream(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        choice = {"message": {"content": "Yes."}, "text": "Yes.", "finish_reason": "stop"}
        self.send_response(200)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_: object) -> None:
        pass


def prose(characters: int, seed: int = 0) -> str:
    """Sentences that are all different, in the words of the facts."""
    chance, text = random.Random(seed), ""
    while len(text) < characters:
        text += " ".join(chance.choices(WORDS, k=chance.randint(5, 16))).capitalize() + ". "
    return text[:characters]


def chat(*contents: str, **further: object) -> dict[str, object]:
    """The user's message, and then the results of tools."""
    roles = ["user", *["tool"] * (len(contents) - 1)]
    turns = [{"role": role, "content": text} for role, text in zip(roles, contents, strict=True)]
    return {"messages": turns, "max_tokens": 8} | further


def table(rows: int) -> bytes:
    chance = random.Random(0)
    names = ("".join(chance.choices("bdgklmnprstaeiou", k=9)).title() for _ in range(rows))
    lines = (f"Who founded {name}?,Ada Holm,{name}\n" for name in names)
    return f"prompt,target,subject\n{''.join(lines)}".encode()


def head(route: str, length: int) -> bytes:
    fields = f"Host: localhost\r\nConnection: close\r\nContent-Length: {length}"
    return f"POST {route} HTTP/1.1\r\n{fields}\r\n\r\n".encode()


def connect(url: str) -> socket.socket:
    return socket.create_connection(("127.0.0.1", urlsplit(url).port))


@contextmanager
def sending(route: str, body: Callable[[int], object], url: str) -> Iterator[set[str]]:
    """One client sends a request again and again, and leaves in the middle of the last one."""
    stop, statuses = threading.Event(), set()

    def send() -> None:
        for number in count():
            content = own if isinstance(own := body(number), bytes) else json.dumps(own).encode()
            with connect(url) as client:
                client.sendall(head(route, len(content)) + content)
                client.settimeout(0.05)
                while not stop.is_set():
                    with suppress(TimeoutError):
                        statuses.add(client.recv(12)[9:].decode())
                        break
            if stop.is_set():
                return

    (thread := threading.Thread(target=send)).start()
    try:
        yield statuses
    finally:
        stop.set()
        thread.join()


@contextmanager
def locked(path: Path, url: str) -> Iterator[None]:
    """Another program reads the file, so the server's write waits, and bars every new reader."""
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM state").fetchall()
        with sending("/facts", lambda _: {"prompt": "Snow is black."}, url):
            sleep(0.5)
            yield


@contextmanager
def silent(url: str) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(2000):
            stack.enter_context(connect(url))
        yield


def loads(path: Path, local: bool) -> dict[str, Load]:
    def same(route: str, body: object) -> Load:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return partial(sending, route, lambda _: content)

    empty, turn = {"messages": [{}] * (2**21 - 9)}, {"role": "user", "content": "Hi."}
    found = {"20,000 characters": partial(sending, CHAT, lambda n: chat(prose(20_000, n)))}
    if local:
        found["a long reply"] = same(COMPLETIONS, {"prompt": "1, 2, 3, 4,", "max_tokens": 1000})
        found["1,000 messages"] = same(CHAT, chat("", messages=[turn] * 1000))
        found["past the window"] = same(
            CHAT, chat("", messages=[turn | {"content": prose(9999)}] * 12)
        )
    else:
        found["64 such prompts"] = same(
            COMPLETIONS, {"prompt": [prose(20_000, n) for n in range(64)]}
        )
        found["2,500 sentences"] = same(CHAT, chat(" ".join(f"a {n}?" for n in range(2500))))
        found["8 long tool results"] = same(CHAT, chat(*(prose(20_000, n) for n in range(9))))
        found["19,000 messages"] = same(CHAT, chat("", messages=[turn] * 19_000))
        found["one text of 8 MiB"] = same(CHAT, chat(prose(8000) * 1030))
    found["8 MiB of empty messages"] = same(CHAT, empty)
    found["2,000 silent connections"] = silent
    found["a locked file"] = partial(locked, path)
    found["an import of 5,000 facts"] = same("/facts/import?name=firms.csv", table(5000))
    return found


def asked(http: httpx.Client, questions: list[str], process: psutil.Process) -> np.ndarray:
    """(questions, 2): the seconds of each, and the server's memory after it."""
    chance, rows = random.Random(0), []
    for question in questions:
        sleep(chance.uniform(0, 0.06))  # so that it meets the other work at any point
        started = perf_counter()
        http.post(CHAT, json=chat(question)).raise_for_status()
        rows.append((perf_counter() - started, process.memory_info().rss))
    return np.array(rows)


def figures(beside: np.ndarray, idle: np.ndarray) -> list[str]:
    """N and the ratios: of the mean times, with a 95% interval, of single times, and of memory."""
    (times, sizes), (idle_times, idle_sizes) = beside.T, idle.T
    drawn = np.random.default_rng(0).integers(len(times), size=(2000, len(times)))
    low, high = np.percentile(times[drawn].mean(1) / idle_times[drawn].mean(1), [2.5, 97.5])
    mean = f"{times.mean() / idle_times.mean():.2f} [{low:.2f}, {high:.2f}]"
    tail = (f"{ratio:.1f}" for ratio in np.percentile(times / idle_times, [95, 100]))
    return [str(len(times)), mean, *tail, f"{sizes.max() / idle_sizes.max():.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="without one, the proxy is measured")
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument("--only", nargs="+", default=[""], help="words in the names of the rows")
    parser.add_argument("--seconds", type=float, default=120, help="for each row")
    flags = parser.parse_args()

    lines = (HOTEL / "questions.jsonl").read_text().splitlines()
    every = (json.loads(line)["question"] for line in lines)
    questions = list(islice((one for one in every if isinstance(one, str)), flags.questions))
    upstream, rows = ThreadingHTTPServer(("127.0.0.1", 0), Upstream), []
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    proxied = "--upstream", f"http://127.0.0.1:{upstream.server_port}"
    with TemporaryDirectory() as folder, ExitStack() as stack:
        path, backend = (
            Path(folder, "facts.db"),
            ("--model", flags.model) if flags.model else proxied,
        )
        url, server = stack.enter_context(running("disco-edit", "--memory", path, *backend))
        http = stack.enter_context(httpx.Client(base_url=url, timeout=600))
        http.post("/facts/import?name=facts.csv", content=(HOTEL / "facts.csv").read_bytes())
        ask = partial(asked, http, questions, psutil.Process(server.pid))
        ask()  # it warms the caches
        idle = ask()
        for name, load in loads(path, bool(flags.model)).items():
            if any(word in name for word in flags.only):
                with load(url) as statuses:
                    end, rounds = perf_counter() + flags.seconds, [ask()]
                    while statuses == set() and perf_counter() < end:
                        rounds.append(ask())
                    own = figures(np.vstack(rounds), np.vstack([idle] * len(rounds)))
                    rows.append([name, *own, " ".join(sorted(statuses or ()))])
                note(", ".join(filter(None, rows[-1])))
        rows.append(["nothing, at the end", *figures(ask(), idle), ""])
    seconds, size = idle[:, 0].mean(), idle[:, 1].max() / 2**20
    title = f"Idle: {1000 * seconds:.0f} ms and {size:.0f} MiB"
    print_table(title, ["beside", "N", "mean time", "95%", "worst", "memory", "status"], rows)


if __name__ == "__main__":
    main()
