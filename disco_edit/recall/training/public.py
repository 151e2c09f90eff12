"""Examples from public data, without the records that are about a test set's subjects."""

import csv
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from random import Random

from disco_edit.core.files import read_json, read_text
from disco_edit.core.text import mentions, words
from disco_edit.datasets.catalog import GATE_DATA
from disco_edit.datasets.edits import read_edits, read_pool
from disco_edit.datasets.questions import read_questions
from disco_edit.datasets.records import Edit
from disco_edit.recall.encoder import Encoder
from disco_edit.recall.features import JudgeInput, Passage
from disco_edit.recall.training.examples import ANY_NEED, JudgeExample, Source

_TEST_SETS = (
    "zsre",
    "counterfact",
    "knowedit-zsre",
    "knowedit-counterfact",
    "mquake-hard",
    "mquake-cf",
)
_WORDING = 0.012  # a word in this share of a property's questions is wording, and no part of a name
_NEAREST = 8  # the facts that search would find for a general question in a large memory


class HeldOut:
    """The subjects, prompts and questions of the test sets."""

    def __init__(self) -> None:
        texts: list[str | None] = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they concern the answers, which are not read here
            edits = [edit for name in _TEST_SETS for edit in read_edits(name)]
        for edit in edits:
            texts += [probe.prompt for _, _, probe in edit.probes()]
            texts += [text for fact in edit.facts for text in (fact.subject, fact.prompt)]
        for record in read_json(GATE_DATA["counterfact-hard"].fetch()):
            texts += [record["subject_name"], record["edit_statement"]]
            texts += [question for question, _ in record["edit_scope"]]
            texts += [question for group in record["unrelated"].values() for question in group]
        self._texts = {words(text) for text in texts if text}

    def __contains__(self, text: str) -> bool:
        return words(text) in self._texts


def training_edits(name: str, held_out: HeldOut) -> list[Edit]:
    return [e for e in read_pool(name) if e.subject and e.rephrase and e.subject not in held_out]


def edit_example(edits: Sequence[Edit], random: Random) -> JudgeExample:
    """A record's paraphrase, its unrelated question, or another record's about its subject."""
    edit, other = random.sample(edits, 2)
    assert edit.rephrase and edit.subject and other.rephrase and other.subject
    passage, kind = Passage(edit.prompt, edit.target), random.random()
    unrelated = [probe.prompt for group in edit.locality.values() for probe in group]
    shared = set(words(edit.prompt)) & set(words(other.prompt))
    if kind < 0.12 and unrelated:
        return JudgeExample(JudgeInput(unrelated[0], passage), ("none",))
    if kind < 0.45 and other.subject in other.rephrase and all(len(word) < 5 for word in shared):
        asked = other.rephrase.replace(other.subject, edit.subject)
        return JudgeExample(JudgeInput(asked, passage), ("none",))
    # Some of CounterFact's paraphrases ask for what follows from the fact.
    needs = ("answer",) if edit.rephrase.endswith("?") else ANY_NEED
    return JudgeExample(JudgeInput(edit.rephrase, passage), needs)


def human_questions() -> dict[str, list[tuple[str, str]]]:
    """SimpleQuestions by property (`R19` is `P19` reversed), each with the name in it.

    The file gives only an id for the name, so it is taken to be the question's rare words.
    """
    questions = defaultdict(list)
    lines = read_text(GATE_DATA["simplequestions"].fetch()).splitlines()
    for _, relation, _, question in csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
        questions[relation].append(question)
    named = defaultdict(list)
    for relation, own in questions.items():
        counts = Counter(word for question in own for word in set(words(question)))
        for question in own:
            said = words(question)
            rare = [n for n, word in enumerate(said) if counts[word] < max(3, _WORDING * len(own))]
            if len(own) >= 50 and rare and rare[-1] - rare[0] < min(len(rare) + 1, 4):
                named[relation].append((question, " ".join(said[rare[0] : rare[-1] + 1]).title()))
    return dict(named)


def unrelated_examples(edits: Sequence[Edit], encoder: Encoder) -> Source:
    """A general question is taken not to need a near fact whose subject it does not name."""
    facts = encoder.embed_cached([f"{edit.prompt} {edit.target}" for edit in edits])
    probes = [p.prompt for edit in edits for kind, _, p in edit.probes() if kind == "locality"]
    sets = [[p for p in probes if p.startswith("nq question")], probes[::5]]
    sets += [[q.question for q in read_questions(n)] for n in ("squad-train", "strategyqa-train")]
    sources = []
    for questions in sets:
        nearest = (encoder.embed_cached(questions) @ facts.T).topk(_NEAREST).indices.tolist()
        pairs = ((q, edits[n]) for q, own in zip(questions, nearest, strict=True) for n in own)
        sources.append([(q, e) for q, e in pairs if not mentions(q, e.subject or "")])

    def draw(random: Random) -> JudgeExample:
        question, edit = random.choice(random.choices(sources, (4, 2, 2, 1))[0])
        if random.random() < 0.7:
            question = question.removeprefix("nq question: ")
        return JudgeExample(JudgeInput(question, Passage(edit.prompt, edit.target)), ("none",))

    return draw
