"""The memory as it grows: what an import costs, and the gate's time beside that of an answer.

python benchmarks/memory_scale.py
"""

import argparse
import random
import tracemalloc
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from disco_edit import Fact, Memory
from disco_edit.decoding.loading import load_model

RELATIONS = "Which city is {} in?", "Who founded {}?", "What does {} make?", "When did {} open?"
TARGETS = "Oslo", "Ada Holm", "bicycles", "1904"


def made_up() -> Iterator[Fact]:
    """Endless facts about invented firms."""
    chance = random.Random(0)
    while True:
        syllables = (chance.choice("bdfgklmnprstvz") + chance.choice("aeiou") for _ in range(5))
        subject, kind = "".join(syllables).title(), chance.randrange(len(RELATIONS))
        yield Fact(RELATIONS[kind].format(subject), TARGETS[kind], subject)


def imported(path: Path, size: int) -> Memory:
    """The time includes the search for conflicts."""
    facts, memory, started = list(islice(made_up(), size)), Memory(path), perf_counter()
    memory.add_all(facts)
    seconds, memory = perf_counter() - started, Memory(path)
    tracemalloc.start()
    memory.recall(facts[0].prompt)
    ram = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    print(
        f"{size:>7} facts, each: import {1000 * seconds / size:.2f} ms, "
        f"index {ram / size:.0f} B, file {path.stat().st_size / size:.0f} B",
        flush=True,
    )
    return memory


def timed(call: Callable[[str], object], question: str) -> float:
    started = perf_counter()
    call(question)
    return perf_counter() - started


def ratio(first: np.ndarray, second: np.ndarray) -> str:
    """Of the means, with a 95% bootstrap interval over the questions."""
    drawn = np.random.default_rng(0).integers(len(first), size=(2000, len(first)))
    low, high = np.percentile(first[drawn].mean(1) / second[drawn].mean(1), [2.5, 97.5])
    return f"{first.mean() / second.mean():.3f} [{low:.3f}, {high:.3f}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10_000, 100_000])
    parser.add_argument("--questions", type=int, default=30)
    flags = parser.parse_args()

    with TemporaryDirectory() as folder:
        small, *_, large = (imported(Path(folder, f"{size}.db"), size) for size in flags.sizes)
        model, tokenizer = load_model(flags.model, dtype=flags.dtype, editable=False)

        def answer(question: str) -> None:
            """The cheapest answer of 24 tokens: one stream, and no fact in the prompt."""
            inputs = tokenizer(question, return_tensors="pt").to(model.device)
            model.generate(**inputs, min_new_tokens=24, max_new_tokens=24, do_sample=False)

        calls, rows = (small.recall, large.recall, answer), []
        for number, fact in enumerate(islice(made_up(), flags.questions + 1)):
            question = f"Tell me, {fact.prompt[0].lower()}{fact.prompt[1:]}"
            order = number % 2, 1 - number % 2, 2  # so that neither memory gains from a cache
            rows.append(sorted((side, timed(calls[side], question)) for side in order))
    few, many, answers = np.array(rows[1:])[:, :, 1].T  # the first round warms up
    print(f"N = {flags.questions}. An answer takes {answers.mean():.2f} s.")
    for size, seconds in ((flags.sizes[0], few), (flags.sizes[-1], many)):
        print(
            f"With {size} facts the gate takes {1000 * seconds.mean():.0f} ms, "
            f"which is {ratio(seconds, answers)} of an answer."
        )
    print(f"The larger memory against the smaller: {ratio(many, few)}")


if __name__ == "__main__":
    main()
