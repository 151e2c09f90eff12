"""Short answers that need a step from the stored facts, with a whole benchmark in the memory.

    python benchmarks/hop_scores.py reversed mquake-hard mquake-cf --ds_size 100

An answer is right if it equals the gold answer or an alias, after SQuAD's normalisation.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from chat_scores import named_rule, paired
from gate_scores import share

from disco_edit import Editor
from disco_edit.answering.backend import results
from disco_edit.answering.steps import write
from disco_edit.core.files import read_json
from disco_edit.datasets import Edit, read_edits
from disco_edit.datasets.catalog import EDITS, locate
from disco_edit.datasets.records import Probe
from disco_edit.decoding import Pair
from disco_edit.decoding.loading import load_model
from disco_edit.evaluation.metrics import interval, word_scores
from disco_edit.methods.base import Query
from disco_edit.methods.examples import hop_prompt
from disco_edit.recall.training.groups import last_of_each_subject

# For each set: its data, its group of probes, and the first record that is not for tuning.
SETS = {
    "reversed": ("knowedit-zsre", "Logical_Generalization", 500),
    "zsre": ("zsre", "one_hop", 500),
    "knowedit": ("knowedit-counterfact", "Reasoning", 500),
    "mquake-hard": ("mquake-hard", "multi_hop", 100),
    "mquake-cf": ("mquake-cf", "multi_hop", 0),
}


def scores(editor: Editor, pairs: Sequence[Pair], probes: Sequence[Probe], name: str) -> list:
    backend = editor.engine.scheduler()
    outcomes = results(backend, (write(backend, pair, editor.params) for pair in pairs))
    asked = zip(outcomes, probes, strict=True)
    return [word_scores(outcome.answer.text, probe.answers)[name] for outcome, probe in asked]


def mean(values: Sequence[float]) -> str:
    return "{:.1f} [{:.0f}, {:.0f}]".format(100 * fmean(values), *interval(values))


def unedited_hops(edits: Sequence[Edit]) -> dict[int, list[Probe]]:
    """For each MQuAKE case that no stored edit contradicts, its unedited hops."""
    cases = read_json(locate("mquake-cf", EDITS))
    edited = {(s, r): o for case in cases for s, r, o in case["orig"]["edit_triples"]}
    return {
        edit.case_id: [
            Probe(hop["question"], (hop["answer"], *hop["answer_alias"]))
            for hop, triple in zip(case["new_single_hops"], chain, strict=True)
            if triple not in case["orig"]["edit_triples"]
        ]
        for edit, case in zip(edits, cases, strict=True)
        if (chain := case["orig"]["new_triples"])
        and all(edited.get((s, r), o) == o for s, r, o in chain)
    }


def with_the_target_named(edit: Edit, probe: Probe) -> Pair:
    """A KnowEdit question for the unedited model, with the target in place of the edited hop."""
    hop = edit.prompt.removeprefix("The name of the ").removeprefix("The ").removesuffix(" is")
    asked = probe.prompt.replace(f"the {hop.replace(' which ', ' ')}", edit.target)
    return Pair.alone(hop_prompt(asked))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=SETS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--ds_size", type=int, help="score this many records, evenly spread")
    parser.add_argument("--tune", action="store_true", help="ask the records that are for tuning")
    parser.add_argument("--rules", nargs="*", default=[], help="each as NAME or NAME:ALPHA")
    flags = parser.parse_args()
    if flags.tune and "mquake-cf" in flags.sets:
        parser.error("mquake-cf has no records for tuning")
    loaded = load_model(flags.model, dtype=flags.dtype, editable=False)

    for name in flags.sets:
        data, group, first = SETS[name]
        stored = read_edits(data) if group == "multi_hop" else last_of_each_subject(data)
        editor = Editor(*loaded, chat=False)
        editor.engine.remember()
        editor.apply(stored)
        hops = unedited_hops(stored) if name == "mquake-cf" else None
        edits = [e for e in stored if (e.case_id < first) == flags.tune and group in e.portability]
        edits = [edit for edit in edits if hops is None or edit.case_id in hops]
        size = min(flags.ds_size or len(edits), len(edits))
        edits = [edits[number * len(edits) // size] for number in range(size)]
        each = 3 if group == "multi_hop" else 1
        probes = [probe for edit in edits for probe in edit.portability[group][:each]]
        queries = [Query([{"role": "user", "content": probe.prompt}]) for probe in probes]
        pairs = editor.pairs(editor.recalled(queries))
        print(f"{name}: {size} records, {len(probes)} questions, {len(editor.facts)} facts stored")

        measure = "f1" if name in ("zsre", "knowedit") else "em"
        ours = scores(editor, pairs, probes, measure)
        cases = [ours[start : start + each] for start in range(0, len(ours), each)]
        print(f"  {measure.upper()}: {mean(list(map(fmean, cases)))}")
        if each > 1:
            print(f"  any of a case's questions: {share([any(own) for own in cases])}")
        if hops:
            asked = [hop for edit in edits for hop in hops[edit.case_id]]
            direct = [Pair.alone(hop_prompt(hop.prompt)) for hop in asked]
            known = dict(zip(asked, scores(editor, direct, asked, "em"), strict=True))
            ceiling = [all(known[hop] for hop in hops[edit.case_id]) for edit in edits]
            print(f"  ceiling: {share(ceiling)}, of which {fmean(ours) / fmean(ceiling):.0%}")
        if name == "knowedit":
            direct = list(map(with_the_target_named, edits, probes))
            onward = [n for n, edit in enumerate(edits) if edit.target in direct[n].plain]
            ceiling = scores(editor, [direct[n] for n in onward], [probes[n] for n in onward], "f1")
            own = mean([ours[n] for n in onward])
            print(f"  {len(onward)} start with the edited hop: F1 {own}, ceiling {mean(ceiling)}")
        if flags.rules:
            under = {
                rule: [p if p.unedited else replace(p, rule=named_rule(rule)) for p in pairs]
                for rule in ("regular", *flags.rules)
            }
            got = {
                rule: ours if own == pairs else scores(editor, own, probes, measure)
                for rule, own in under.items()
            }
            for rule, own in got.items():
                print(f"  {rule}: {mean(own)}, against α = 0 {paired(own, got['regular'])}")


if __name__ == "__main__":
    main()
