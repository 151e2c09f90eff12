"""The shipped wordings of Wikidata relations, and the relations and the entity in a question."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from math import log

import yaml

from disco_edit.core.facts import Fact
from disco_edit.core.files import BUNDLED, read_text
from disco_edit.core.text import sentences, words

_STEM = 5  # words are compared by this many of their first letters

_WORD = r"[^\W_a-z](?:[\w&/:+-]|[.'’](?!s\b)(?=\w)|(?<=\b\w)\.)*"  # from a capital or a digit
_JOINT = r"(?:['’]s)? (?:(?!is |was |has )[a-z&]{1,3} ){0,2}"  # as in "Lord of the Rings"
_NAME = re.compile(rf"(?<![\w'’]){_WORD}(?:{_JOINT}{_WORD})*")
_QUOTED = re.compile(r'["“]([^"“”]+?)[,.]?["”]')


@dataclass(frozen=True, eq=False)
class Relation:
    """data/gate/README.md describes the fields."""

    id: str
    subject: list[str]
    object: str
    overlaps: list[str]
    starts: list[str]
    sentences: list[str]
    questions: list[str]
    reverse: list[str]
    yes_no: list[str]
    phrases: list[str]
    objects: list[str]

    def question(self, subject: str) -> str:
        """The plainest question for this relation's object."""
        opening = "Who is" if self.object == "person" else "What is"
        return f"{opening} {self.phrases[0].replace('{s}', subject)}?"

    def leads_to(self, other: "Relation") -> bool:
        """Whether the other relation can be said of this one's object."""
        return self.object in other.subject

    def is_like(self, other: "Relation") -> bool:
        """Whether one question may ask for either relation."""
        return other is self or other.id in self.overlaps or self.id in other.overlaps


@cache
def relations() -> list[Relation]:
    written = yaml.safe_load(read_text(BUNDLED / "data" / "gate" / "relations.yaml"))
    return [Relation(key, **fields) for key, fields in written.items()]


def ranked_relations(text: str) -> list[Relation]:
    """The relations that share a word with the text, by the weight of their best such word."""
    best: dict[Relation, float] = {}
    for stem in _stems(text):
        for relation, weight in _weights().get(stem, {}).items():
            best[relation] = max(weight, best.get(relation, 0))
    return sorted(best, key=lambda relation: -best[relation])


def relation_of(fact: Fact) -> Relation | None:
    """The relation whose wordings are most like the fact's prompt."""
    total: dict[Relation, float] = defaultdict(float)
    for stem in _stems(fact.prompt.replace(fact.subject or "", "")):
        for relation, weight in _weights().get(stem, {}).items():
            total[relation] += weight
    return max(total, key=total.__getitem__, default=None)


def is_wording(word: str) -> bool:
    """Whether the wordings of some relation have this word."""
    return all(stem in _weights() for stem in _stems(word))


def first_entity(question: str) -> str | None:
    """What the question quotes, or else its longest name.

    A single word that opens a sentence, such as "Hello", counts only if there is no other name.
    """
    if quoted := _QUOTED.search(question):
        return quoted[1]
    first, _, rest = question.strip().partition(" ")
    text = _titles().sub(";", rest if is_wording(first) else question)
    openers = {words(sentence)[:1] for sentence in sentences(question)}
    return max(_NAME.findall(text), key=lambda n: (words(n) not in openers, len(n)), default=None)


def _stems(text: str) -> list[str]:
    return [word[:_STEM] for word in words(text)]


@cache
def _weights() -> dict[str, dict[Relation, float]]:
    """BM25's weight of each stem in each relation's wordings, without its length term."""
    counts: dict[str, Counter[Relation]] = defaultdict(Counter)
    for relation in relations():
        wordings = " ".join((*relation.questions, *relation.starts, *relation.phrases))
        for stem in _stems(wordings.replace("{s}", "")):
            counts[stem][relation] += 1
    return {
        stem: {r: log(len(relations()) / len(own)) * n / (n + 2) for r, n in own.items()}
        for stem, own in counts.items()
    }


@cache
def _titles() -> re.Pattern[str]:
    """A person's role, such as CEO or Prime Minister, is no part of a name."""
    phrases = (text for one in relations() if one.object == "person" for text in one.phrases)
    roles = (re.fullmatch(r"the (.+) of \{s\}|\{s\}'s (.+)", text) for text in phrases)
    titles = sorted((re.escape(role[1] or role[2]) for role in roles if role), key=len)[::-1]
    either = "|".join(titles)
    return re.compile(rf"\b(?:{either}) of\b|['’]s (?:{either})\b", re.IGNORECASE)
