"""The stored facts in RAM, to be found by meaning and by their rare words."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import log
from typing import NamedTuple

import numpy as np
import torch

from disco_edit.core.facts import Fact, normalised, same_subject
from disco_edit.core.pauses import giving_way
from disco_edit.core.text import mentions, words
from disco_edit.recall.encoder import Vectors
from disco_edit.recall.outdated import Phrases

_RARE = 64  # a word of more facts than this is no help in finding one of them
_AUDIENCES = 32  # those whose hidden facts are kept until the next change


@dataclass(frozen=True, slots=True, eq=False)
class IndexedFact:
    fact: Fact
    rows: range
    """The rows of its prompts and then its passages in the matrix. A newer fact has later rows."""


class Audience(NamedTuple):
    """A scope, or None, during a period of days. A `last` of None leaves the end open."""

    scope: str | None
    first: str
    last: str | None

    def admits(self, fact: Fact) -> bool:
        return fact.scope in (None, self.scope) and fact.is_valid(self.first, self.last)


@dataclass(frozen=True)
class Hidden:
    facts: set[IndexedFact]
    rows: list[int]
    by_word: dict[str, int] = field(default_factory=dict)
    """How many of the facts have a word, for the words that have been asked about."""


class Index:
    """The facts of every scope and date. An `IndexView` searches them."""

    def __init__(self, width: int) -> None:
        self.by_id: dict[int, IndexedFact] = {}
        self.owners: list[IndexedFact | None] = []
        """The fact of each row, or None where that fact was removed."""
        self.removed_rows: list[int] = []
        self.matrix: Vectors = np.zeros((64, width), np.float32)
        self.by_prompt: dict[str, list[IndexedFact]] = defaultdict(list)
        self.by_word: dict[str, dict[IndexedFact, None]] = defaultdict(dict)
        self._restricted: set[IndexedFact] = set()
        self._hidden: dict[Audience | None, Hidden] = {}
        self._phrases: Phrases | None = None
        self._changed: list[Fact] = []
        """The facts that have come or gone since `_phrases` was made."""

    def phrases(self) -> Phrases:
        """A change makes a new object, so that a reply is watched for the same ones throughout."""
        if self._phrases is None:
            facts = giving_way(one.fact for one in self.by_id.values())
            self._phrases = Phrases((fact, fact.outdated) for fact in facts)
        elif self._changed:
            ids = dict.fromkeys(fact.id for fact in reversed(self._changed))
            held = [self.by_id[number].fact for number in reversed(ids) if number in self.by_id]
            self._phrases, self._changed = self._phrases.changed(self._changed, held), []
        return self._phrases

    def add(self, fact: Fact, vectors: Vectors) -> None:
        self.discard(fact.id)
        rows = range(len(self.owners), len(self.owners) + len(vectors))
        if rows.stop > len(self.matrix):
            self.matrix = np.pad(self.matrix, ((0, len(rows) + rows.start // 2), (0, 0)))
        self.matrix[rows.start : rows.stop] = vectors
        indexed = IndexedFact(fact, rows)
        self.owners += [indexed] * len(rows)
        self.by_id[fact.id] = indexed
        self._note_change(fact)
        if fact.scope or fact.valid_from or fact.valid_until:
            self._restricted.add(indexed)
        for key in _keys(fact):
            self.by_prompt[key].append(indexed)
        for word in _words(fact):
            self.by_word[word][indexed] = None

    def discard(self, fact_id: int) -> None:
        if (indexed := self.by_id.pop(fact_id, None)) is None:
            return
        self.owners[indexed.rows.start : indexed.rows.stop] = [None] * len(indexed.rows)
        self.removed_rows += indexed.rows
        self._restricted.discard(indexed)
        self._note_change(indexed.fact)
        for key in _keys(indexed.fact):
            self.by_prompt[key].remove(indexed)
        for word in _words(indexed.fact):
            del self.by_word[word][indexed]

    def vectors(self, indexed: IndexedFact) -> Vectors:
        return self.matrix[indexed.rows.start : indexed.rows.stop]

    def hidden_from(self, audience: Audience | None) -> Hidden:
        """The facts of other scopes and dates, and those that the scope has its own answer for."""
        if audience not in self._hidden:
            facts = set()
            for indexed in self._restricted if audience else ():
                if audience and not audience.admits(indexed.fact):
                    facts.add(indexed)
                elif indexed.fact.scope:
                    facts.update(self._overridden_by(indexed.fact))
            if len(self._hidden) >= _AUDIENCES:
                del self._hidden[next(iter(self._hidden))]
            rows = [*self.removed_rows, *(row for indexed in facts for row in indexed.rows)]
            self._hidden[audience] = Hidden(facts, rows)
        return self._hidden[audience]

    def _note_change(self, fact: Fact) -> None:
        self._hidden.clear()
        if self._phrases:
            self._changed.append(fact)

    def _overridden_by(self, fact: Fact) -> list[IndexedFact]:
        key = normalised(fact.prompt)
        shared = (one for one in self.by_prompt[key] if not one.fact.scope)
        return [
            one
            for one in shared
            if normalised(one.fact.prompt) == key and same_subject(one.fact, fact)
        ]


class IndexView:
    """Searches the index as if it held only what an audience sees. Without one, it sees all.

    Search by meaning is an exact matrix product.
    """

    def __init__(self, index: Index, audience: Audience | None = None) -> None:
        self._index, self._audience = index, audience
        self.by_id, self.owners, self.vectors = index.by_id, index.owners, index.vectors

    @property
    def hidden(self) -> Hidden:
        return self._index.hidden_from(self._audience)

    def __len__(self) -> int:
        return len(self.by_id) - len(self.hidden.facts)

    def __contains__(self, indexed: IndexedFact) -> bool:
        return self.by_id.get(indexed.fact.id) is indexed and indexed not in self.hidden.facts

    def cosines(self, vectors: Vectors) -> Vectors:
        """(vectors, rows), with -inf in the rows of removed and hidden facts."""
        # After a product in NumPy, its threads would keep the cores from the judge for 60 ms.
        matrix = torch.from_numpy(self._index.matrix[: len(self.owners)])
        cosines: Vectors = (torch.from_numpy(vectors) @ matrix.T).numpy()
        cosines[:, self.hidden.rows] = -np.inf
        return cosines

    def with_prompt(self, prompt: str) -> list[IndexedFact]:
        """The facts that have it as their prompt or as a wording, the newest first."""
        return self._visible(self._index.by_prompt.get(normalised(prompt), []))[::-1]

    def rarity(self, word: str) -> float:
        """The inverse document frequency, which is highest for a word that no fact has."""
        return log(1 + len(self) / (self._count(word) or 0.5))

    def sharing_rare_words(self, text: str) -> Counter[IndexedFact]:
        """Each such fact, with the sum of the inverse document frequencies of those words."""
        found: dict[IndexedFact, float] = defaultdict(float)
        for word in dict.fromkeys(words(text)):
            if 0 < self._count(word) <= _RARE:
                rarity = self.rarity(word)
                for indexed in self._visible(self._index.by_word[word]):
                    found[indexed] += rarity
        return Counter(found)

    def about(self, name: str) -> list[IndexedFact]:
        """The facts with this subject or alias, and those with none whose prompt has the name."""
        having = self._index.by_word.get(min(words(name), key=self._count, default=""), {})
        return [indexed for indexed in self._visible(having) if is_about(indexed.fact, name)]

    def _visible(self, facts: Iterable[IndexedFact]) -> list[IndexedFact]:
        hidden = self.hidden.facts
        return [indexed for indexed in facts if indexed not in hidden]

    def _count(self, word: str) -> int:
        having, hidden = self._index.by_word.get(word, {}), self.hidden
        if having and hidden.facts and word not in hidden.by_word:
            hidden.by_word[word] = len(having.keys() & hidden.facts)
        return len(having) - hidden.by_word.get(word, 0)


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
