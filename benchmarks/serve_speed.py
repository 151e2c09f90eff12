"""`disco-edit serve` beside `transformers serve`, and the time that the proxy adds.

python benchmarks/serve_speed.py
"""

import argparse
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import numpy as np
from memory_scale import ratio, timed
from openai import OpenAI
from servers import running

from disco_edit import Memory
from disco_edit.cli.console import print_table
from disco_edit.datasets import read_edits
from disco_edit.datasets.labelled import read_labelled_questions
from disco_edit.ingest.files import read_facts

HOTEL = Path(__file__).parent / "sets" / "hotel"


class Timed(NamedTuple):
    first_token: float
    tokens: int


def ask(client: OpenAI, flags: argparse.Namespace, question: str) -> Timed:
    started, first, tokens = perf_counter(), None, 0
    for chunk in client.chat.completions.create(
        model=flags.model,
        messages=[{"role": "user", "content": question}],
        max_tokens=flags.max_tokens,
        temperature=0,
        stream=True,
        stream_options={"include_usage": True},
    ):
        if first is None and chunk.choices and chunk.choices[0].delta.content:
            first = perf_counter() - started
        tokens = chunk.usage.completion_tokens if chunk.usage else tokens
    return Timed(first or perf_counter() - started, tokens)


def client_of(url: str, flags: argparse.Namespace) -> OpenAI:
    """A client whose server has answered once, and so has loaded its model."""
    ask(client := OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0), flags, "Hello.")
    return client


def under_load(client: OpenAI, flags: argparse.Namespace, questions: Sequence[str]) -> list[str]:
    with ThreadPoolExecutor(flags.clients) as pool:
        started = perf_counter()
        first, tokens = np.array(list(pool.map(partial(ask, client, flags), questions))).T
        seconds = perf_counter() - started
    figures = len(questions) / seconds, tokens.sum() / seconds, *np.percentile(first, [50, 95])
    return [f"{figure:.2f}" for figure in figures]


def proxy_time(url: str, memory: Memory, flags: argparse.Namespace, questions: list[str]) -> str:
    """One client, with questions that get no fact, so that the upstream does the same work."""
    with running("disco-edit", "--memory", memory.store.path, "--upstream", url) as (proxy, _):
        direct, proxied = (partial(ask, client_of(own, flags), flags) for own in (url, proxy))
        calls, rows = (direct, proxied, memory.recall), []
        for number, question in enumerate(questions):
            order = number % 2, 1 - number % 2, 2
            rows.append(sorted((side, timed(calls[side], question)) for side in order))
    alone, through, gate = np.array(rows)[:, :, 1].T
    return (
        f"N = {len(questions)}: the upstream takes {alone.mean():.3f} s, "
        f"the gate {gate.mean():.3f} s, and the proxy {through.mean():.3f} s, "
        f"which is {ratio(through, alone + gate)} of both."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--questions", type=int, default=32, help="of each kind")
    parser.add_argument("--max_tokens", type=int, default=32)
    parser.add_argument("--alone", action="store_true", help="leave out `transformers serve`")
    flags = parser.parse_args()

    with TemporaryDirectory() as folder:
        memory = Memory(Path(folder, "facts.db"))
        memory.put_all(read_facts(str(HOTEL / "facts.csv")))
        guests = [one.question for one in read_labelled_questions(HOTEL / "questions.jsonl")]
        general = (e.locality["neighborhood"][0].prompt for e in read_edits("zsre")[:200])
        general = [text.removeprefix("nq question: ") for text in general]
        told = [question for question in guests if memory.recall(question)]
        kinds = {
            "no fact": [q for q in general if not memory.recall(q)][: flags.questions],
            "with facts": told[: flags.questions],
            "with facts, later": told[flags.questions :][: flags.questions],
        }
        servers = {
            "disco-edit serve": (
                "disco-edit",
                "--memory",
                memory.store.path,
                "--model",
                flags.model,
            ),
            "transformers serve": ("transformers", flags.model),
            "with --continuous-batching": ("transformers", flags.model, "--continuous-batching"),
        }
        rows = []
        for name, command in list(servers.items())[: 1 if flags.alone else None]:
            with running(*command, "--dtype", flags.dtype) as (url, _):
                client = client_of(url, flags)
                for kind, own in kinds.items():
                    rows.append([name, kind, str(len(own)), *under_load(client, flags, own)])
                if name == "transformers serve":
                    print(proxy_time(url, memory, flags, kinds["no fact"][:12]), flush=True)
    header = "", "", "N", "answers/s", "tokens/s", "first token, median s", "95th percentile"
    print_table(f"{flags.model}, {flags.dtype}, {flags.clients} clients", header, rows)


if __name__ == "__main__":
    main()
