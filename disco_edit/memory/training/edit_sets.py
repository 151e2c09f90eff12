"""The editing benchmarks as memories. A question's `kind` says what it tests."""

from collections.abc import Iterator, Sequence
from random import Random

from disco_edit.datasets import Edit, read_edits, read_json
from disco_edit.datasets.gate_data import GATE_DATA
from disco_edit.datasets.labelled import LabelledQuestion
from disco_edit.memory.facts import Fact, facts_of, new_fact
from disco_edit.memory.training.groups import Group


def _asked(question: str, facts: Sequence[Fact], kind: str) -> LabelledQuestion:
    return LabelledQuestion(question, tuple(fact.prompt for fact in facts), kind=kind)


def _last_of_each_subject(name: str) -> list[Edit]:
    """A subject's earlier edits contradict its last one."""
    return list({edit.subject: edit for edit in read_edits(name)}.values())


def counterfact_hard(tune: bool) -> Iterator[Group]:
    """One question of each kind, drawn from each record."""
    facts, questions, random = [], [], Random(0)
    for number, record in enumerate(read_json(GATE_DATA["counterfact-hard"].fetch())):
        facts.append(fact := new_fact(record["edit_statement"], subject=record["subject_name"]))
        kinds = {"edit_scope": [text for text, _ in record["edit_scope"]], **record["unrelated"]}
        for kind, texts in kinds.items():
            if texts and (number < 500) == tune:
                needed = [fact] if kind == "edit_scope" else []
                label = f"{kind} {'found' if needed else 'left alone'}"
                questions.append(_asked(random.choice(texts), needed, label))
    yield Group(facts, questions)


def reversed_zsre(tune: bool) -> Iterator[Group]:
    edits = _last_of_each_subject("knowedit-zsre")
    yield Group(
        facts_of(edits),
        [
            _asked(probe.prompt, facts_of([edit]), "found")
            for edit in edits
            for probe in edit.portability.get("Logical_Generalization", ())
            if (edit.case_id < 500) == tune
        ],
    )


def zsre(tune: bool) -> Iterator[Group]:
    edits, questions = _last_of_each_subject("zsre"), []
    for edit in (edit for edit in edits if (edit.case_id < 500) == tune):
        questions += [
            _asked(edit.rephrase or edit.prompt, facts_of([edit]), "paraphrases found"),
            _asked(edit.portability["one_hop"][0].prompt, facts_of([edit]), "reasoning found"),
            _asked(edit.locality["neighborhood"][0].prompt, [], "unrelated left alone"),
        ]
    yield Group(facts_of(edits), questions)


def german(tune: bool) -> Iterator[Group]:
    """German facts, first with their subjects and then without."""
    records = read_json(GATE_DATA["mzsre-ende"].fetch())
    for subjects, label in ((True, ""), (False, ", no subjects")):
        facts, questions = [], []
        for number, record in enumerate(records):
            own = record["de"]
            facts.append(
                fact := new_fact(own["src"], own["alt"], own["subject"] if subjects else None)
            )
            if (number < 500) == tune:
                questions += [
                    _asked(own["rephrase"], [fact], f"paraphrases found{label}"),
                    _asked(own["portability"]["New Question"], [fact], f"reasoning found{label}"),
                    _asked(record["en"]["rephrase"], [fact], f"English paraphrases found{label}"),
                    _asked(own["loc"], [], f"unrelated left alone{label}"),
                ]
        yield Group(facts, questions)


def chains(tune: bool) -> Iterator[Group]:
    """MQuAKE-hard, whose cases 0-99 are for tuning: one question drawn from each case."""
    edits, random = read_edits("mquake-hard"), Random(0)
    yield Group(
        facts_of(edits),
        [
            _asked(
                random.choice(e.portability["multi_hop"]).prompt, facts_of([e]), "all four found"
            )
            for e in edits
            if (e.case_id < 100) == tune
        ],
    )
