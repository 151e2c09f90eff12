"""What a large memory costs a reply that touches none of its facts, recall included.

python benchmarks/watch_speed.py --facts 10000
"""

import argparse
from random import Random
from statistics import fmean, stdev
from time import perf_counter

from disco_edit import Editor, Fact
from disco_edit.datasets import read_edits
from disco_edit.decoding.loading import load_model
from disco_edit.recall.training.people import general_prompts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--data_file", default="counterfact-train")
    parser.add_argument("--facts", type=int, default=10_000)
    parser.add_argument("--replies", type=int, default=12)
    parser.add_argument("--max_new_tokens", type=int, default=128)
    flags = parser.parse_args()

    loaded = load_model(flags.model, dtype="auto", editable=False)
    empty, full = (Editor(*loaded, max_new_tokens=flags.max_new_tokens) for _ in range(2))
    full.memory.put_all(
        Fact(edit.prompt, edit.target, edit.subject, outdated=(edit.old_target,))
        for edit in read_edits(flags.data_file)[: flags.facts]
    )
    print(f"{len(full.facts)} facts are stored.", flush=True)
    prompts = [one.messages for one in general_prompts("report") if len(one.question) < 200]
    Random(0).shuffle(prompts)
    for editor in (empty, full):  # the first reply loads the gate and indexes the memory
        editor.chat(prompts[-1], max_new_tokens=4)

    times: list[dict[Editor, float]] = []
    for number, messages in enumerate(prompts):
        if full.memory.recall(messages):
            continue
        taken, answers = {}, {}
        for editor in (empty, full)[:: (-1) ** number]:
            started = perf_counter()
            answers[editor] = editor.chat(messages)
            taken[editor] = perf_counter() - started
        if not answers[full].facts:
            assert answers[full].text == answers[empty].text
            times.append(taken)
            print(f"{taken[empty]:.2f} s and {taken[full]:.2f} s", flush=True)
        if len(times) == flags.replies:
            break
    usual, added = fmean(t[empty] for t in times), [t[full] - t[empty] for t in times]
    ratio, margin = 1 + fmean(added) / usual, 2 * stdev(added) / len(added) ** 0.5 / usual
    print(
        f"With {len(full.facts)} facts, a reply of {usual:.1f} s takes {ratio:.3f} ± {margin:.3f} "
        f"times as long (N = {len(times)}; {number + 1 - len(times)} others got a fact)."
    )


if __name__ == "__main__":
    main()
