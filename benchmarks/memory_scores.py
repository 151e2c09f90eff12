"""Scores with a whole benchmark in the memory, taken on the records that nothing was tuned on.

Each subject's last edit is stored, since the earlier ones contradict it.

    python benchmarks/memory_scores.py --data_file zsre --save_dir out/zsre
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from disco_edit import Editor
from disco_edit.cli.console import collect, print_scores
from disco_edit.datasets import read_edits, read_pool
from disco_edit.decoding.loading import load_model
from disco_edit.evaluation import results
from disco_edit.evaluation.edits.cases import case_to_json
from disco_edit.evaluation.edits.probes import evaluate
from disco_edit.evaluation.edits.protocols import Generate
from disco_edit.evaluation.metrics import interval
from disco_edit.evaluation.summary import summarise_cases
from disco_edit.methods.registry import configure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M")
    parser.add_argument("--data_file", required=True)
    parser.add_argument("--train_file", help="the pool of the paper recipe")
    parser.add_argument("--offset", type=int, default=500, help="score from this record on")
    parser.add_argument("--ds_size", type=int, help="score this many")
    parser.add_argument("--probes", type=int, help="ask this many of each group's probes")
    parser.add_argument("--brief", action="store_true", help="skip generality and locality")
    parser.add_argument("--recipe", default="reasoning")
    parser.add_argument("--alpha", type=float)
    parser.add_argument("--told", action="store_true", help="give each probe its own edit")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--save_dir", type=Path, required=True)
    flags = parser.parse_args()

    results.claim(flags.save_dir, overwrite=False)
    last = {tuple(f.subject or f.prompt for f in e.facts): e for e in read_edits(flags.data_file)}
    stored = sorted(last.values(), key=lambda edit: edit.case_id)
    scored = [
        replace(
            edit,
            locality={name: own[: flags.probes] for name, own in edit.locality.items()},
            portability={name: own[: flags.probes] for name, own in edit.portability.items()},
        )
        for edit in stored
        if edit.case_id >= flags.offset
    ][: flags.ds_size]
    if flags.brief:
        scored = [replace(edit, rephrase=None, locality={}) for edit in scored]
    config = configure("DISCO", None, flags.recipe, model_name=flags.model, alpha=flags.alpha)
    config = replace(config, pool=read_pool(flags.train_file))
    editor = Editor(
        *load_model(flags.model, dtype=flags.dtype, editable=False), chat=False, config=config
    )
    if not flags.told:
        editor.apply(stored)
    asked = evaluate(editor, scored, Generate(editor), sequential=not flags.told)
    cases = collect(asked, len(scored), "Asking")
    summary = summarise_cases(cases) | {"config": vars(flags)}
    results.save(flags.save_dir, {results.RESULTS: list(map(case_to_json, cases))}, summary)
    print_scores(summary, f"{flags.data_file}, {len(stored)} records stored")
    hops = [case.post.get(("portability", "multi_hop")) for case in cases]
    if any_right := [max(one.acc for one in own) for own in hops if own]:
        print(f"Any of a case's questions right: {100 * fmean(any_right):.2f}", interval(any_right))


if __name__ == "__main__":
    main()
