"""Groups of facts with labelled questions: the model-written ones, and the editing benchmarks.

In a benchmark's group, a question's `kind` says what it tests.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from random import Random
from zlib import crc32

from disco_edit.core.facts import Fact, new_fact
from disco_edit.core.files import BUNDLED, read_json, read_text
from disco_edit.datasets.catalog import GATE_DATA
from disco_edit.datasets.edits import read_edits
from disco_edit.datasets.labelled import LabelledQuestion
from disco_edit.datasets.records import Edit, facts_of

_TOOL = "[tool] "
_SCARCE = "code", "conversations", "faqs", "implications", "messages", "rules", "tasks"


@dataclass(eq=False)
class Group:
    """One memory, and questions to it."""

    facts: list[Fact] = field(default_factory=list)
    questions: list[LabelledQuestion] = field(default_factory=list)
    near_miss_of: dict[str, str] = field(default_factory=dict)
    """For a question that needs no fact, the prompt of the fact that it was written to resemble."""
    scarce: bool = False
    """Whether it is of a kind that few model-written groups have."""

    @property
    def for_validation(self) -> bool:
        """Some of the model-written groups are kept from the judge, to fit the ranker."""
        return crc32(self.facts[0].prompt.encode()) % (5 if self.scarce else 16) == 0


def written_groups() -> list[Group]:
    """The shipped examples. data/gate/README.md gives their format."""
    groups: list[Group] = []
    for path in sorted((BUNDLED / "data" / "gate" / "examples").glob("*.txt")):
        for text in re.split(r"^# .*", read_text(path), flags=re.M)[1:]:
            lines = [line.replace(r"\n", "\n").split(": ", 1) for line in text.splitlines() if line]
            groups.append(_parse(lines, path.stem.split("-")[0] in _SCARCE))
    return groups


def _parse(lines: Sequence[Sequence[str]], scarce: bool) -> Group:
    written = (text.partition(" => ") for label, text in lines if label == "fact")
    group = Group([Fact(prompt, target) for prompt, _, target in written], scarce=scarce)
    current = 0
    for label, text in lines:
        if label == "fact":
            current += 1
            continue
        kind, *numbers = label.split()
        prompts = tuple(group.facts[int(number) - 1].prompt for number in numbers or [f"{current}"])
        turns, *results = text.split(f" >> {_TOOL}")
        *earlier, question = turns.split(" >> ")
        roles = zip(cycle(("user", "assistant")), earlier)
        history = [{"role": role, "content": content} for role, content in roles]
        later = [{"role": "tool", "content": result} for result in results]
        if kind == "none":
            group.near_miss_of[question], prompts = prompts[0], ()
        group.questions.append(LabelledQuestion(question, prompts, history, kind=kind, later=later))
    return group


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
    edits = last_of_each_subject("knowedit-zsre")
    questions = [
        _asked(probe.prompt, facts_of([edit]), "found")
        for edit in edits
        for probe in edit.portability.get("Logical_Generalization", ())
        if (edit.case_id < 500) == tune
    ]
    yield Group(facts_of(edits), questions)


def zsre(tune: bool) -> Iterator[Group]:
    edits, questions = last_of_each_subject("zsre"), []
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
            fact = new_fact(own["src"], own["alt"], own["subject"] if subjects else None)
            facts.append(fact)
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
    questions = [
        _asked(random.choice(e.portability["multi_hop"]).prompt, facts_of([e]), "all four found")
        for e in edits
        if (e.case_id < 100) == tune
    ]
    yield Group(facts_of(edits), questions)


def _asked(question: str, facts: Sequence[Fact], kind: str) -> LabelledQuestion:
    return LabelledQuestion(question, tuple(fact.prompt for fact in facts), kind=kind)


def last_of_each_subject(name: str) -> list[Edit]:
    """A subject's earlier edits contradict its last one."""
    return list({edit.subject: edit for edit in read_edits(name)}.values())
