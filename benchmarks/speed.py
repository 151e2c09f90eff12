"""Each ratio against a plain loop, from one run: python benchmarks/speed.py [PART ...]"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
import whole_runs
from plain import Plain, product_rates, timed

from disco_edit import Editor
from disco_edit.core.messages import Conversation
from disco_edit.datasets import Edit, read_edits, read_pool
from disco_edit.decoding import Pair
from disco_edit.decoding.loading import load_model, pick_dtype
from disco_edit.decoding.pairs import Outcome
from disco_edit.devices import pick_device
from disco_edit.evaluation.edits.probes import evaluate
from disco_edit.evaluation.edits.protocols import Generate, Paper
from disco_edit.evaluation.summary import KINDS, summarise_cases
from disco_edit.methods.base import Query
from disco_edit.methods.registry import configure

PARTS = "paper", "generate", "ask", "runs", "commit"
DTYPES = dict.fromkeys(["float32", str(pick_dtype("auto", pick_device(0))).removeprefix("torch.")])
LIMIT = 24  # new tokens


class Recorded:
    """A protocol that remembers what it was asked, so that the baseline gets the same prompts."""

    def __init__(self, protocol: Paper | Generate) -> None:
        self._protocol = protocol
        self.pairs: list[Pair] = []
        self.answers: list[str] = []
        self.ids: list[list[int]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._protocol, name)

    def ask(self, chunks: Any) -> Iterator[list[Outcome]]:
        chunks = list(chunks)
        self.pairs += [pair for chunk in chunks for pair in chunk.pairs]
        self.answers += [aliases[0] for chunk in chunks for aliases in chunk.golds]
        for outcomes in self._protocol.ask(chunks):
            self.ids += [outcome.answer.ids for outcome in outcomes]
            yield outcomes


def ours(flags: Any, edits: Sequence[Edit], dtype: str, generating: bool) -> Any:
    """What was asked, the scores, and the seconds: retrieval, tokenising and scoring included."""
    config = configure("DISCO", None, model_name=flags.model)
    config = replace(config, pool=read_pool(flags.train_file), generating=generating)
    editor = Editor(
        *load_model(flags.model, dtype=dtype, editable=False), chat=False, config=config
    )
    asked = Recorded((Generate if generating else Paper)(editor))
    summary, seconds = timed(lambda: summarise_cases(list(evaluate(editor, edits, asked))))
    return asked, summary["metrics"], seconds


def same(first: Sequence[Any], second: Sequence[Any]) -> str:
    return f"{sum(a == b for a, b in zip(first, second, strict=True))} of {len(first)}"


def paper(flags: Any, edits: Sequence[Edit], plain: Plain) -> None:
    runs = {dtype: ours(flags, edits, dtype, False) for dtype in DTYPES}
    asked, exact, _ = runs["float32"]
    ids, baseline = timed(lambda: plain.score(asked.pairs, asked.answers))
    print(f"paper, plain loop in float32: {baseline / len(edits):.3f} s an edit")
    flops, model = plain.needed_flops(asked.pairs, asked.answers), plain.model
    for dtype, (own, metrics, seconds) in runs.items():
        rates = product_rates(model.config.hidden_size, getattr(torch, dtype), model.device)
        gap = max(abs(metrics[k][m] - exact[k][m]) for k in KINDS for m in ("f1", "f1_paper"))
        print(
            f"paper, {dtype}: {seconds / len(edits):.3f} s an edit, {baseline / seconds:.2f}× the "
            f"plain loop; its tokens on {same(own.ids, ids)} probes; F1 within {gap:.2f} points"
        )
        for name, rate in rates.items():
            print(f"  {flops / seconds / rate:.0%} of {name}'s product, {rate / 1e9:.0f} GFLOP/s")


def generate(flags: Any, edits: Sequence[Edit], plain: Plain) -> None:
    runs = {dtype: ours(flags, edits, dtype, True) for dtype in DTYPES}
    exact = runs["float32"][0]
    _, baseline = timed(lambda: [plain.generate(plain.prompts(p)[0], LIMIT) for p in exact.pairs])
    print(f"generate, plain loop in float32: {len(exact.pairs) / baseline:.2f} questions a second")
    for dtype, (own, _, seconds) in runs.items():
        print(
            f"generate, {dtype}: {len(own.pairs) / seconds:.1f} a second, "
            f"{baseline / seconds:.2f}× the loop; float32's answer on {same(own.ids, exact.ids)}"
        )


def ask(flags: Any, edits: Sequence[Edit], plain: Plain) -> None:
    editor = Editor.from_pretrained(flags.model, dtype="float32")
    editor.add_all((edit.prompt, edit.target, edit.subject) for edit in edits)
    questions = [probes[0].prompt for edit in edits[::4] for probes in edit.portability.values()]
    _, seconds = timed(lambda: [editor.ask(question) for question in questions])
    pairs = editor.pairs(editor.recalled([Query(Conversation.of(q).messages) for q in questions]))
    prompts = [p for pair in pairs for p in set(plain.prompts(pair))]
    _, baseline = timed(lambda: [plain.generate(prompt, LIMIT) for prompt in prompts])
    print(
        f"Editor.ask: {seconds / len(questions):.2f} s a question, {seconds / baseline:.2f}× the "
        "time of the loop's original and edited generation"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--data_file", default="zsre")
    parser.add_argument("--train_file", default="zsre-train")
    parser.add_argument("--offset", type=int, default=500)
    parser.add_argument("--ds_size", type=int, default=200)
    parser.add_argument("--commit", default="5f05760", help="the one that `commit` compares with")
    flags = parser.parse_args()
    parts = flags.parts or PARTS
    edits, plain = read_edits(flags.data_file)[flags.offset :][: flags.ds_size], Plain(flags.model)
    print(
        f"{flags.model}, N = {len(edits)}; {plain.model.device}, {torch.get_num_threads()} threads"
    )
    for part in (paper, generate, ask):
        if part.__name__ in parts:
            part(flags, edits, plain)
    settings = {key: getattr(flags, key) for key in ("model", "data_file", "train_file", "offset")}
    if "runs" in parts:
        whole_runs.report(settings, flags.ds_size)
    if "commit" in parts:
        whole_runs.against_commit(flags.commit, settings | {"ds_size": flags.ds_size})


if __name__ == "__main__":
    main()
