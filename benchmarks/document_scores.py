"""How often the right passage of a document is first, and how reading time grows with length.

    python benchmarks/document_scores.py FOLDER

The folder holds the five documents that `sets/documents/questions.jsonl` names. All are stored
together. A passage is right if it is from the question's document and has the words in `holds`.
"""

import argparse
import json
import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from disco_edit import Fact, Memory
from disco_edit.core.text import mentions
from disco_edit.evaluation.metrics import wilson_interval
from disco_edit.ingest.files import read_facts
from disco_edit.recall import DEFAULT_ENCODER
from disco_edit.recall.encoder import load_encoder

QUESTIONS = Path(__file__).parent / "sets" / "documents" / "questions.jsonl"


def chunks(path: Path, size: int) -> list[Fact]:
    """They overlap by a fifth. Links lose their addresses, which would only hinder the search."""
    text = " ".join(re.sub(r"\]\([^)]*\)", "]", path.read_text("utf-8")).split())
    return [Fact(text[n : n + size], source=path.name) for n in range(0, len(text), size * 4 // 5)]


def nearest(facts: list[Fact], questions: list[str]) -> list[Fact]:
    embed = load_encoder(DEFAULT_ENCODER, torch.device("cpu")).embed
    cosines = embed(questions) @ embed([fact.prompt for fact in facts]).T
    return [facts[row] for row in cosines.argmax(1)]


def report(name: str, cases: list[dict[str, str]], firsts: list[Fact | None]) -> None:
    right = sum(
        bool(fact and fact.source == case["document"] and mentions(fact.prompt, case["holds"]))
        for case, fact in zip(cases, firsts, strict=True)
    )
    low, high = wilson_interval(right, len(cases))
    print(f"{name}: {right} of {len(cases)}, {right / len(cases):.1%} ({low:.1f} to {high:.1f})")


def reading_seconds(text: str, copies: int) -> float:
    """The least CPU time of three readings."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "long.md")
        path.write_text("".join(f"# Part {n}\n\n{text}\n\n" for n in range(copies)), "utf-8")
        times = []
        for _ in range(3):
            start = time.process_time()
            read_facts(str(path))
            times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--chunk_sizes", type=int, nargs="*", default=[500, 1000])
    flags = parser.parse_args()

    cases = list(map(json.loads, QUESTIONS.read_text("utf-8").splitlines()))
    questions = [case["question"] for case in cases]
    paths = [flags.folder / name for name in sorted({case["document"] for case in cases})]

    text = paths[0].read_text("utf-8")
    short, long = (reading_seconds(text, copies) for copies in (2, 20))
    print(f"Ten times the text: {short:.3f} s and {long:.3f} s, a ratio of {long / short:.1f}")

    memory = Memory(device="cpu")
    memory.put_all(fact for path in paths for fact in read_facts(str(path)))
    firsts = [memory.explain(question)[0] for question in questions]
    report(f"{len(memory.facts)} passages, first", cases, [one.fact for one in firsts])
    report("First and used", cases, [one.fact if one.used else None for one in firsts])
    for size in flags.chunk_sizes:
        pieces = [chunk for path in paths for chunk in chunks(path, size)]
        report(f"Chunks of {size} characters", cases, nearest(pieces, questions))


if __name__ == "__main__":
    main()
