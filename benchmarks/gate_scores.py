"""How often the gate finds the facts that a message needs, and leaves other messages alone.

A set is one of the names below, or a folder with facts.csv and questions.jsonl. On people's
messages, the gate is set beside the nearest prompt at that set's own best threshold. On the other
sets it is set beside plain retrieval: the three nearest facts with a cosine of 0.5 or more.

    python benchmarks/gate_scores.py covid or-sharc sofmattress zsre
    python benchmarks/gate_scores.py covid benchmarks/sets/hotel --general-prompts

`covid` stores three fifths of the FAQ's entries that have a paraphrase, and some of those are
near-duplicates. `or-sharc` stores 80 rules as paragraphs. `sofmattress` is version 2 of HINT3's
set, with every training sentence stored. The gate's threshold is 0.5 throughout.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from random import Random
from time import perf_counter

import numpy as np

from disco_edit import Fact, Memory
from disco_edit.cli.console import print_table, track
from disco_edit.datasets.labelled import Checked, LabelledQuestion, read_labelled_questions
from disco_edit.devices import pick_device
from disco_edit.evaluation.metrics import wilson_interval
from disco_edit.ingest.files import read_facts
from disco_edit.recall import DEFAULT_ENCODER, DEFAULT_THRESHOLD
from disco_edit.recall.candidates import Candidate
from disco_edit.recall.encoder import load_encoder
from disco_edit.recall.training import groups, people
from disco_edit.recall.training.groups import Group

PEOPLE: dict[str, Callable[[Random], Group]] = {
    "covid": people.covid,
    "or-sharc": lambda random: people.or_sharc("report", random),
    "or-sharc-questions": lambda random: people.or_sharc("report", random, scenarios=0),
    "sofmattress": lambda _: people.bot("sofmattress"),
    "powerplay11": lambda _: people.bot("powerplay11"),
    "banking77": lambda random: next(people.banking77("tune", random)),
    "clinc150": lambda random: next(people.clinc150("tune", random)),
}
EDITS: dict[str, Callable[[bool], Iterable[Group]]] = {
    "counterfact-hard": groups.counterfact_hard,
    "reversed": groups.reversed_zsre,
    "zsre": groups.zsre,
    "german": groups.german,
    "chains": groups.chains,
}
MOST = 300  # of a people's set, the messages that need a fact, and those that need none
BINS = 0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 1.001

Explained = list[tuple[LabelledQuestion, list[Candidate]]]


def groups_of(name: str, tune: bool) -> Iterable[Group]:
    if name in EDITS:
        return EDITS[name](tune)
    if name not in PEOPLE:
        questions = read_labelled_questions(Path(name, "questions.jsonl"))
        return [Group(read_facts(str(Path(name, "facts.csv"))), questions)]
    group = PEOPLE[name](random := Random(0))
    kinds = (
        [one for one in group.questions if bool(one.facts) == needs] for needs in (True, False)
    )
    asked = [one for own in kinds for one in random.sample(own, min(MOST, len(own)))]
    return [Group(group.facts, asked)]


def plain_retrieval(
    facts: Sequence[Fact], questions: Sequence[LabelledQuestion], name: str, cosine: float = 0.5
) -> Iterator[list[Fact]]:
    encoder = load_encoder(name, pick_device(0))
    vectors = encoder.embed_cached([str(fact) for fact in facts])
    for cosines in encoder.embed([one.question for one in questions]) @ vectors.T:
        nearest = cosines.topk(min(3, len(facts))).indices.tolist()
        yield [facts[number] for number in nearest if cosines[number] >= cosine]


def share(outcomes: Sequence[bool]) -> str:
    low, high = wilson_interval(sum(outcomes), len(outcomes))
    return f"{100 * sum(outcomes) / len(outcomes):.1f} [{low:.0f}, {high:.0f}]"


def used(candidates: Sequence[Candidate]) -> list[Fact]:
    return [candidate.fact for candidate in candidates if candidate.used]


def first_is_right(question: LabelledQuestion, facts: Sequence[Fact]) -> bool:
    return facts[0].prompt in question.facts if facts else not question.facts


def balanced(values: np.ndarray, needing: np.ndarray) -> str:
    """The mean of the two shares, with a 95% bootstrap interval."""
    random, kinds = np.random.default_rng(0), (values[needing], values[~needing])
    drawn = sum(50 * random.choice(own, (2000, len(own))).mean(1) for own in kinds)
    low, high = np.percentile(drawn, [2.5, 97.5])
    return f"{sum(50 * own.mean() for own in kinds):.1f} [{low:.1f}, {high:.1f}]"


def beside_cosine(name: str, facts: Sequence[Fact], explained: Explained, model: str) -> None:
    encoder, questions = load_encoder(model, pick_device(0)), [one for one, _ in explained]
    vectors = encoder.embed([fact.prompt for fact in facts])
    best = (encoder.embed([one.question for one in questions]) @ vectors.T).max(1)
    nearest = list(zip(questions, best.values.tolist(), best.indices.tolist(), strict=True))
    needing = np.array([bool(one.facts) for one in questions])

    def cosine(cut: float) -> np.ndarray:
        return np.array(
            [first_is_right(q, [facts[n]] * int(c >= cut)) for q, c, n in nearest], float
        )

    gate = np.array([first_is_right(one, used(own)) for one, own in explained], float)
    cut = max(
        np.arange(0, 1, 0.01), key=lambda t: sum(cosine(t)[k].mean() for k in (needing, ~needing))
    )
    rows = [
        [
            label,
            *(share(list(own[kind] > 0)) for kind in (needing, ~needing, slice(None))),
            balanced(own, needing),
        ]
        for label, own in (("gate", gate), (f"cosine {cut:.2f}", cosine(cut)))
    ]
    rows.append(["difference", "", "", "", balanced(gate - cosine(cut), needing)])
    counts = f"first right, N={needing.sum()}", f"left alone, N={(~needing).sum()}"
    print_table(name, ["", *counts, "all", "mean"], rows)


def beside_retrieval(name: str, facts: Sequence[Fact], explained: Explained, model: str) -> None:
    outcomes, plain = defaultdict(list), plain_retrieval(facts, [q for q, _ in explained], model)
    for (question, candidates), nearest in zip(explained, plain, strict=True):
        row = question.kind if name in EDITS else "found" if question.facts else "left alone"
        both = used(candidates), nearest
        outcomes[row].append([Checked(question, own).right_facts for own in both])
    rows = [
        [row, str(len(own)), *map(share, zip(*own, strict=True))] for row, own in outcomes.items()
    ]
    print_table(name, ["", "N", "gate", "plain retrieval"], rows)


def print_calibration(explained: Explained) -> None:
    scored = [(one.score, one.fact.prompt in q.facts) for q, own in explained for one in own]
    rows = [
        [f"{low} to {min(high, 1)}", str(len(own)), share(own)]
        for low, high in pairwise(BINS)
        if (own := [needed for score, needed in scored if low <= score < high])
    ]
    print_table("All candidates of people's messages", ["score", "N", "needed"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", help=", ".join([*PEOPLE, *EDITS]))
    parser.add_argument("--tune", action="store_true", help="ask the records that are for tuning")
    parser.add_argument(
        "--general-prompts", action="store_true", help="ask prompts that need none of a set's facts"
    )
    parser.add_argument("--threshold", type=float, default=DEFAULT_THRESHOLD)
    parser.add_argument("--gate", default="judge")
    parser.add_argument("--sentence_model", default=DEFAULT_ENCODER)
    flags = parser.parse_args()

    of_people: Explained = []
    for name in flags.sets:
        for group in groups_of(name, flags.tune):
            options = {"sentence_model": flags.sentence_model, "gate": flags.gate}
            memory = Memory(threshold=flags.threshold, **options)
            memory.put_all(group.facts)
            if flags.general_prompts:
                group.questions = people.general_prompts("tune" if flags.tune else "report")
            started = perf_counter()
            explained = [(q, memory.explain(q.messages)) for q in track(group.questions, name)]
            title = f"{name}: {1000 * (perf_counter() - started) / len(explained):.0f} ms a message"
            print(title)
            compare = beside_retrieval
            if name in PEOPLE and not flags.general_prompts:
                compare, of_people = beside_cosine, of_people + explained
            compare(name, memory.facts, explained, flags.sentence_model)
    if of_people:
        print_calibration(of_people)


if __name__ == "__main__":
    main()
