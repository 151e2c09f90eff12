"""Mixed requests against a real server, which is then killed: statuses, facts and memory.

python benchmarks/serve_soak.py
"""

import argparse
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import httpx
import psutil
from memory_scale import made_up
from servers import running

from disco_edit import Fact
from disco_edit.store.store import Store

CHAT = "/v1/chat/completions"
CLIENTS, ROUNDS = 8, 10
BAD_BODIES = b"{", b"[]", b"\xff", b'{"messages": [7]}', b'{"n": 2}', b"[" * 10**5, b" " * 2**24
UNRELATED = (
    "Name a fruit.",
    "Why is the sky blue?",
    "What is {} plus 7?",
    "Write a poem on {} cats.",
)


class Client:
    """It writes facts that no other client touches, so it knows which a reply must name."""

    def __init__(self, url: str, facts: list[Fact], seed: int) -> None:
        self.http, self.random = httpx.Client(base_url=url, timeout=300), Random(seed)
        self.facts, self.stored, self.counts = facts, dict[Fact, int](), Counter[str]()

    def act(self) -> None:
        weights = {self.write: 15, self.remove: 5, self.ask: 45, self.leave: 15, self.send_bad: 20}
        [action] = self.random.choices(list(weights), list(weights.values()))
        self.counts[action.__name__] += 1
        if reply := action():
            self.counts[f"status {reply.status_code}"] += 1

    def write(self) -> httpx.Response:
        fact, target = self.random.choice(self.facts), str(self.random.randrange(10**6))
        body = {"prompt": fact.prompt, "target": target, "subject": fact.subject}
        self.stored[fact] = (reply := self.http.post("/facts", json=body)).json()["id"]
        return reply

    def remove(self) -> httpx.Response:
        return self.http.delete(f"/facts/{self.stored.pop(self.random.choice(self.facts), 0)}")

    def ask(self) -> httpx.Response:
        fact, unrelated = self.random.choice(self.facts), self.random.random() < 0.3
        question = self.random.choice(("", "Hi! ", "quick question: ")) + fact.prompt
        if unrelated:
            question = self.random.choice(UNRELATED).format(self.random.randrange(1000))
        reply = self.http.post(CHAT, json=self.body(question, max_tokens=4))
        if reply.is_success:
            used = [one["id"] for one in reply.json()["disco_edit"]["facts"]]
            needed = [self.stored[fact]] if fact in self.stored and not unrelated else []
            self.counts["wrong facts"] += len({*used} - {*needed})
            self.counts["missed facts"] += len({*needed} - {*used})
        return reply

    def leave(self) -> httpx.Response | None:
        body = self.body("Write a long story.", max_tokens=500, stream=self.random.random() < 0.5)
        with (
            suppress(httpx.TimeoutException),
            self.http.stream("POST", CHAT, json=body, timeout=0.5) as reply,
        ):
            return reply
        return None

    def send_bad(self) -> httpx.Response:
        path = self.random.choice((CHAT, "/v1/completions", "/facts"))
        return self.http.post(path, content=self.random.choice(BAD_BODIES))

    @staticmethod
    def body(question: str, **options: object) -> dict:
        return {"messages": [{"role": "user", "content": question}], **options}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--requests", type=int, default=2000)
    flags = parser.parse_args()
    facts, each = list(islice(made_up(), 10 * CLIENTS)), flags.requests // (CLIENTS * ROUNDS)
    with TemporaryDirectory() as folder, ThreadPoolExecutor(CLIENTS) as pool:
        path = Path(folder, "facts.db")
        with running("disco-edit", "--memory", path, "--model", flags.model) as (url, server):
            clients = [Client(url, facts[n::CLIENTS], n) for n in range(CLIENTS)]
            for number in range(1, ROUNDS + 1):
                list(pool.map(lambda client: [client.act() for _ in range(each)], clients))
                ram = psutil.Process(server.pid).memory_info().rss / 2**20
                print(f"After {number * each * CLIENTS} requests: {ram:.0f} MiB", flush=True)
        kept = Store(path).ids()
    for name in sorted({name for client in clients for name in client.counts}):
        print(f"{name}: {sum(client.counts[name] for client in clients)}")
    acknowledged = {number for client in clients for number in client.stored.values()}
    print(f"After SIGKILL: {len(acknowledged - kept)} of {len(acknowledged)} facts lost")


if __name__ == "__main__":
    main()
