"""Public sets of messages that people wrote, each as memories with labelled questions.

`train` is for the judge, `tune` for the ranker and the settings, and `report` for figures alone.
The first two share no intent, rule or conversation, so the ranker sees a judge on new ground.
"""

import csv
import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import Any, Literal
from zlib import crc32

from disco_edit.core.facts import MAX_CHARACTERS, Fact, normalised
from disco_edit.core.files import read_json, read_text
from disco_edit.core.messages import MAX_QUESTION
from disco_edit.core.text import windows, words
from disco_edit.datasets.catalog import GATE_DATA
from disco_edit.datasets.labelled import LabelledQuestion
from disco_edit.datasets.questions import read_questions
from disco_edit.recall.training.groups import Group

SplitName = Literal["train", "tune", "report"]
Sentences = Mapping[str, Sequence[str]]
"""By intent, the sentences that have it."""

_RULES = 80  # the rules of OR-ShARC that one memory holds
_EXCERPT = 90  # the tokens of a document that become a fact


def banking77(split: SplitName, random: Random) -> Iterator[Group]:
    stored, asked = (_by_intent(_rows(f"banking77-{part}")) for part in ("train", "test"))
    return _intent_memories(stored, asked, split, random)


def clinc150(split: SplitName, random: Random) -> Iterator[Group]:
    parts = read_json(GATE_DATA["clinc150"].fetch())
    stored, asked = _by_intent(parts["train"]), _by_intent(parts["test"])
    return _intent_memories(stored, asked, split, random)


def bot(name: str, random: Random | None = None) -> Group:
    """A bot of HINT3, with its training sentences stored. With `random`, only some of them are."""
    stored, asked = (_by_intent(_rows(f"{name}-{part}")) for part in ("train", "test"))
    if random:
        most = random.choice((1, 2, 5, 20))
        kept = {i: random.sample(own, min(most, len(own))) for i, own in stored.items()}
        asked = {intent: [*own, *stored.get(intent, ())] for intent, own in asked.items()}
        stored = {intent: own for intent, own in kept.items() if random.random() < 0.8}
    return _intent_group(stored, asked)


def covid(random: Random) -> Group:
    """Three fifths of the FAQ's entries that have a paraphrase are stored."""
    answers = {normalised(row[0]): row[1].strip() for row in _rows("covid-faq")[::-1]}
    pairs = [(row[0].strip(), row[1]) for row in _rows("covid-paraphrases") if row[2] == "1"]
    entries = {normalised(prompt): prompt for prompt, _ in pairs}
    keys = random.sample(sorted(entries), 3 * len(entries) // 5)
    facts = {key: Fact(entries[key], answers[key][:MAX_CHARACTERS]) for key in keys}
    return _group(facts, ((normalised(prompt), question) for prompt, question in pairs))


def or_sharc(split: SplitName, random: Random, scenarios: float = 1) -> Group:
    """This share of the questions follow their scenario. No rule of the test set is trained on."""
    rules, records = read_json(GATE_DATA["or-sharc-rules"].fetch()), _lines("or-sharc-test")
    if split != "report":
        tested = {record["gold_snippet_id"] for record in records}
        records = [
            record
            for record in _lines("or-sharc-dev")
            if (rule := record["gold_snippet_id"]) not in tested and _split(rule) == split
        ]
    ids = sorted({record["gold_snippet_id"] for record in records})
    stored = random.sample(ids, min(_RULES, 2 * len(ids) // 3))
    asked = (
        (r["gold_snippet_id"], f"{r['scenario'] * (random.random() < scenarios)} {r['question']}")
        for r in records
    )
    return _group({rule: Fact(rules[rule].strip()) for rule in stored}, asked)


def mtrag(split: SplitName, random: Random) -> Iterator[Group]:
    """A memory for each collection. A fact is the part of a gold passage that the reply uses."""
    groups: dict[str, Group] = defaultdict(Group)
    for record in _lines("mtrag"):
        [answerability] = record["answerability"]
        half = crc32(record["conversation_id"].encode()) % 2
        if half != (split == "tune") or answerability not in ("ANSWERABLE", "UNANSWERABLE"):
            continue
        *history, question = (
            {"role": turn["speaker"].replace("agent", "assistant"), "content": turn["text"]}
            for turn in record["input"]
        )
        group, needed = groups[record["Collection"]], []
        if answerability == "ANSWERABLE" and random.random() < 0.8:
            parts = [own for one in record["contexts"] for own in windows(one["text"], _EXCERPT)]
            reply = set(words(record["targets"][0]["text"]))
            needed = [max(parts, key=lambda part: len(reply.intersection(words(part))))]
            group.facts.append(Fact(needed[0][:MAX_CHARACTERS]))
        prompts = tuple(text[:MAX_CHARACTERS] for text in needed)
        group.questions.append(LabelledQuestion(question["content"], prompts, history))
    return iter(groups.values())


def squad(random: Random) -> Group:
    """The part of a paragraph that holds a question's answer is its fact."""
    facts, asked = {}, []
    for one in read_questions("squad-train-43"):
        if parts := [own for own in windows(one.context, _EXCERPT) if one.answers[0] in own]:
            asked.append((parts[0], one.question))
            if random.random() < 0.7:
                facts[parts[0]] = Fact(parts[0])
    return _group(facts, asked)


def general_prompts(split: SplitName) -> list[LabelledQuestion]:
    """Prompts to a general assistant, which need no fact of an organisation's."""
    tasks = _lines("user-oriented-instructions" if split == "report" else "seed-tasks")
    texts = [f"{task['instruction']}\n\n{task['instances'][0]['input']}" for task in tasks]
    if split != "report":
        texts += [record["prompt"] for record in _lines("arena-hard")]
        texts = [text for text in texts if _split(text) == split]
    return [LabelledQuestion(text.strip()[:MAX_QUESTION], ()) for text in texts]


def _intent_memories(
    stored: Sentences, asked: Sentences, split: SplitName, random: Random
) -> Iterator[Group]:
    """An endless stream of memories, each with a typical question for two thirds of the intents."""
    asked = stored if split == "train" else asked
    own = {intent: texts for intent, texts in asked.items() if _split(intent) == split}
    typical = {intent: _most_typical(stored[intent]) for intent in own}
    while True:
        chosen = random.sample(sorted(own), 2 * len(own) // 3)
        yield _intent_group({intent: [random.choice(typical[intent])] for intent in chosen}, own)


def _most_typical(sentences: Sequence[str]) -> list[str]:
    """The third of the sentences whose words the others use most."""
    counts = Counter(word for text in sentences for word in set(words(text)))

    def typicality(text: str) -> float:
        return sum(counts[word] for word in set(words(text))) / (len(words(text)) + 3)

    return sorted(sentences, key=typicality, reverse=True)[: len(sentences) // 3]


def _intent_group(stored: Sentences, asked: Sentences) -> Group:
    """A question may get any of the facts of its intent, whose target is the intent's name."""
    facts = {
        normalised(text): Fact(text, _name(intent)) for intent in stored for text in stored[intent]
    }
    prompts = defaultdict(list)
    for fact in facts.values():
        prompts[fact.target].append(fact.prompt)
    labels = {intent: tuple(prompts[_name(intent)]) for intent in asked}
    questions = [LabelledQuestion(text, labels[i]) for i, own in asked.items() for text in own]
    return Group(list(facts.values()), questions)


def _name(intent: str) -> str:
    return intent.replace("_", " ").lower()


def _group(facts: Mapping[str, Fact], asked: Iterable[tuple[str, str]]) -> Group:
    """Each question comes with the key of its fact, which may not be stored."""
    questions = [
        LabelledQuestion(text.strip(), (facts[key].prompt,) if key in facts else ())
        for key, text in dict.fromkeys(asked)
    ]
    return Group(list(facts.values()), questions)


def _split(key: str) -> SplitName:
    return "train" if crc32(key.encode()) % 3 else "tune"


def _by_intent(rows: Iterable[Sequence[str]]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for text, intent, *_ in rows:
        if text.strip():
            found[intent].append(text.strip())
    return dict(found)


def _rows(name: str) -> list[list[str]]:
    return list(csv.reader(io.StringIO(read_text(GATE_DATA[name].fetch()))))[1:]


def _lines(name: str) -> list[Any]:
    return [json.loads(line) for line in read_text(GATE_DATA[name].fetch()).split("\n") if line]
