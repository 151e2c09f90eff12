"""One user's chat, beside plain transformers, llama.cpp and the bound that the memory sets.

Every side gets the same prompts, and a reply is timed whole: the gate and the prefill included.

    python benchmarks/chat_speed.py --llama_server llama-server --gguf MODEL-q8_0.gguf
    python benchmarks/chat_speed.py --perplexity
"""

import argparse
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import torch
from memory_scale import ratio
from plain import timed
from servers import listening

from disco_edit import Editor
from disco_edit.cli.console import print_table
from disco_edit.datasets.labelled import read_labelled_questions
from disco_edit.datasets.questions import read_corpus
from disco_edit.decoding import Pair
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.loading import load_model, precision_of
from disco_edit.decoding.text import Tokens
from disco_edit.ingest.files import read_facts
from disco_edit.methods.base import Query

HOTEL = Path(__file__).parent / "sets" / "hotel"
GENERAL = [
    "Explain how a bicycle works to a child.",
    "Write a short story about a lighthouse keeper.",
    "What should I think about before adopting a dog?",
    "Write a Python function that merges two sorted lists.",
    "Why do leaves change colour in autumn?",
    "Give me a plan for learning to cook in one month.",
]

Side = Callable[[str, Tokens], int]
"""Replies to a question, whose whole prompt is given too, and returns the number of its tokens."""


def ours(editor: Editor, question: str, prompt: Tokens) -> int:
    said = editor.chat([{"role": "user", "content": question}]).outcome.answer
    return len(said.ids) + len(said.ending)


def plain(model, limit: int, question: str, prompt: Tokens) -> int:
    ids = torch.tensor([prompt], device=model.device)
    options = {"attention_mask": torch.ones_like(ids), "max_new_tokens": limit, "do_sample": False}
    return model.generate(ids, **options).shape[1] - len(prompt)


def llama_cpp(url: str, limit: int, question: str, prompt: Tokens) -> int:
    body = {"prompt": list(prompt), "n_predict": limit, "temperature": 0}
    return httpx.post(f"{url}/completion", json=body, timeout=600).json()["tokens_predicted"]


def bytes_a_second() -> float:
    values = torch.ones(250_000_000)
    return values.nbytes / min(timed(values.sum)[1] for _ in range(10))


def speeds(flags: argparse.Namespace, stack: ExitStack) -> Iterator[list[str]]:
    limit, sides, bounds = flags.max_new_tokens, dict[str, Side](), {}
    for dtype in flags.plain_dtypes:
        model, _ = load_model(flags.model, dtype=dtype, tuned=False)
        sides[f"transformers, {dtype}"] = partial(plain, model, limit)
    baselines, rate = list(sides), bytes_a_second()
    print(f"The memory reads {rate / 1e9:.0f} GB/s.")
    if flags.gguf:
        command = flags.llama_server, "-m", flags.gguf, "-t", torch.get_num_threads(), "-np", 1
        url, _ = stack.enter_context(listening(*command, "-c", 2048))
        sides["llama.cpp"] = partial(llama_cpp, url, limit)
    for dtype in ("auto", "int8"):
        editor = Editor.from_pretrained(flags.model, dtype=dtype, max_new_tokens=limit)
        editor.memory.put_all(read_facts(str(HOTEL / "facts.csv")))
        precision = precision_of(editor.engine.runner.core)
        sides[name := f"Editor.chat, {precision}"] = partial(ours, editor)
        bounds[name] = rate / (model.num_parameters() * getattr(torch, precision).itemsize)

    def prompt(question: str) -> Tokens:
        [pair] = editor.pairs(editor.recalled([Query([{"role": "user", "content": question}])]))
        return editor.engine.codec.prompt(pair.informed)

    guests = (one.question for one in read_labelled_questions(HOTEL / "questions.jsonl"))
    first, *told = [question for question in guests if editor.memory.recall(question)][::4]
    for side in sides.values():
        side(first, prompt(first))
    for kind, questions in {"no fact": GENERAL, "with facts": told}.items():
        asked = [(question, prompt(question)) for question in questions[: flags.questions]]
        runs = np.array([[timed(partial(side, *one)) for side in sides.values()] for one in asked])
        by_side = dict(zip(sides, runs.transpose(1, 2, 0), strict=True))
        rates = {name: tokens.sum() / seconds.sum() for name, (tokens, seconds) in by_side.items()}
        best_tokens, best_seconds = by_side[max(baselines, key=rates.get)]
        for name, (tokens, seconds) in by_side.items():
            gain = ratio(best_seconds / best_tokens * tokens, seconds)
            share = f"{rates[name] / bounds[name]:.0%}" if name in bounds else ""
            yield [kind, name, str(len(asked)), f"{rates[name]:.1f}", gain, share]


def log_likelihoods(flags: argparse.Namespace, dtype: str) -> np.ndarray:
    """The mean over tokens 9 to 128 of each passage."""
    engine = Engine(*load_model(flags.model, dtype=dtype, editable=False))
    texts = (engine.codec.text(passage)[:128] for passage in read_corpus(flags.corpus))
    texts = [text for text in texts if len(text) == 128][: flags.passages]
    found = engine.compare([Pair.alone(t[:8]) for t in texts], [t[8:] for t in texts], False)
    means = {n: float(both.informed[range(120), list(texts[n][8:])].mean()) for n, both in found}
    return np.array([means[n] for n in range(len(texts))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--plain_dtypes", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--questions", type=int, default=6, help="of each kind")
    parser.add_argument("--max_new_tokens", type=int, default=64)
    parser.add_argument("--llama_server", default="llama-server")
    parser.add_argument("--gguf", help="the same model for llama.cpp")
    parser.add_argument("--perplexity", action="store_true", help="of each precision, untimed")
    parser.add_argument("--corpus", default="squad2")
    parser.add_argument("--passages", type=int, default=24)
    flags = parser.parse_args()

    if flags.perplexity:
        exact = log_likelihoods(flags, "float32")
        print(f"float32: {math.exp(-exact.mean()):.2f}, on {len(exact)} passages")
        for dtype in ("bfloat16", "int8"):
            loss = exact - log_likelihoods(flags, dtype)
            margin = 1.96 * loss.std(ddof=1) / math.sqrt(len(loss))
            print(f"{dtype}: {math.expm1(loss.mean()):+.2%} ± {margin:.2%}")
        return
    with ExitStack() as stack:
        header = "", "", "N", "tokens/s", "against transformers' best", "of the bound"
        print_table(flags.model, header, list(speeds(flags, stack)))


if __name__ == "__main__":
    main()
