"""The stored facts in RAM, to be found by meaning and by their rare words."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np
import torch

from disco_edit.core.facts import Fact, normalised
from disco_edit.core.text import mentions, words
from disco_edit.recall.encoder import Vectors
from disco_edit.recall.outdated import Phrases

_RARE = 64  # a word of more facts than this is no help in finding one of them


@dataclass(frozen=True, slots=True, eq=False)
class IndexedFact:
    fact: Fact
    rows: range
    """The rows of its prompts and then its passages in the matrix. A newer fact has later rows."""


class Index:
    """Search by meaning is an exact matrix product."""

    def __init__(self, width: int) -> None:
        self.by_id: dict[int, IndexedFact] = {}
        self.owners: list[IndexedFact | None] = []
        """The fact of each row, or None where that fact was removed."""
        self.removed_rows: list[int] = []
        self._matrix: Vectors = np.zeros((64, width), np.float32)
        self._by_prompt: dict[str, list[IndexedFact]] = defaultdict(list)
        self._by_word: dict[str, dict[IndexedFact, None]] = defaultdict(dict)

    @cached_property
    def phrases(self) -> Phrases:
        """They are collected again after a change, when a reply is next watched."""
        return Phrases((one.fact, one.fact.outdated) for one in self.by_id.values())

    def add(self, fact: Fact, vectors: Vectors) -> None:
        self.discard(fact.id)
        rows = range(len(self.owners), len(self.owners) + len(vectors))
        if rows.stop > len(self._matrix):
            self._matrix = np.pad(self._matrix, ((0, len(rows) + rows.start // 2), (0, 0)))
        self._matrix[rows.start : rows.stop] = vectors
        indexed = IndexedFact(fact, rows)
        self.owners += [indexed] * len(rows)
        self.by_id[fact.id] = indexed
        for key in _keys(fact):
            self._by_prompt[key].append(indexed)
        for word in _words(fact):
            self._by_word[word][indexed] = None

    def discard(self, fact_id: int) -> None:
        vars(self).pop("phrases", None)
        if (indexed := self.by_id.pop(fact_id, None)) is None:
            return
        self.owners[indexed.rows.start : indexed.rows.stop] = [None] * len(indexed.rows)
        self.removed_rows += indexed.rows
        for key in _keys(indexed.fact):
            self._by_prompt[key].remove(indexed)
        for word in _words(indexed.fact):
            del self._by_word[word][indexed]

    def vectors(self, indexed: IndexedFact) -> Vectors:
        return self._matrix[indexed.rows.start : indexed.rows.stop]

    def cosines(self, vectors: Vectors) -> Vectors:
        """(vectors, rows), with -inf in the rows of removed facts."""
        # After a product in NumPy, its threads would keep the cores from the judge for 60 ms.
        matrix = torch.from_numpy(self._matrix[: len(self.owners)])
        cosines: Vectors = (torch.from_numpy(vectors) @ matrix.T).numpy()
        cosines[:, self.removed_rows] = -np.inf
        return cosines

    def with_prompt(self, prompt: str) -> list[IndexedFact]:
        """The facts that have it as their prompt or as a wording, the newest first."""
        return self._by_prompt.get(normalised(prompt), [])[::-1]

    def rarity(self, word: str) -> float:
        """The inverse document frequency, which is highest for a word that no fact has."""
        return log(1 + len(self.by_id) / (len(self._by_word.get(word, ())) or 0.5))

    def sharing_rare_words(self, text: str) -> Counter[IndexedFact]:
        """Each such fact, with the sum of the inverse document frequencies of those words."""
        found: dict[IndexedFact, float] = defaultdict(float)
        for word in dict.fromkeys(words(text)):
            if len(having := self._by_word.get(word, {})) <= _RARE:
                rarity = self.rarity(word)
                for indexed in having:
                    found[indexed] += rarity
        return Counter(found)

    def about(self, name: str) -> list[IndexedFact]:
        """The facts with this subject or alias, and those with none whose prompt has the name."""
        having = min([self._by_word.get(word, {}) for word in words(name)] or [{}], key=len)
        return [indexed for indexed in having if is_about(indexed.fact, name)]


def is_about(fact: Fact, name: str) -> bool:
    """A subject may have one word more or less than the name, such as an article."""
    if not fact.subject:
        return mentions(fact.prompt, name)
    wanted = words(name)
    subjects = (words(subject) for subject in (fact.subject, *fact.aliases))
    return any(wanted in (own, own[1:]) or wanted[1:] == own for own in subjects)


def _keys(fact: Fact) -> set[str]:
    return set(map(normalised, (fact.prompt, *fact.wordings)))


def _words(fact: Fact) -> set[str]:
    return set(words(" ".join((str(fact), fact.subject or "", *fact.aliases, *fact.wordings))))
