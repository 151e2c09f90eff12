"""Candidate search: the few stored facts that the gate scores against a conversation."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, zip_longest

import numpy as np

from disco_edit.core.facts import Fact
from disco_edit.core.messages import Conversation, History
from disco_edit.core.pauses import PAUSE, Pausing, finished
from disco_edit.core.text import name_pattern, opening, sentences, windows
from disco_edit.recall.encoder import Encoder, Vectors
from disco_edit.recall.features import QUESTION_TOKENS, JudgeInput, Passage, passages, prompts
from disco_edit.recall.index import IndexedFact, IndexView
from disco_edit.recall.relations import is_wording

CANDIDATES = 8
"""The number of candidates for a message of one window, and for each hop of a chain."""

_BY_NAME = 2  # the candidates that are reserved for facts with the question's rare words
_LONG_MESSAGE = 24  # the candidates for a message that is read in several windows
_ROWS = 16  # the nearest rows that are looked at for each candidate, since a fact has several
_LATER_WINDOWS = 6  # the windows that are read of what follows the user's message
_SENTENCES = 384  # those that are searched for alone, besides the windows that have them
_AT_ONCE = 32  # the queries or windows between two pauses


@dataclass(frozen=True)
class Match:
    """A passage of a stored fact, beside the part of the conversation that it may answer."""

    fact: Fact
    pair: JudgeInput
    similarity: float
    """Their cosine, on the scale of `Encoder.similarity`."""


class Search:
    """One conversation's search: for the request, each of its sentences, and the turns around."""

    def __init__(
        self,
        index: IndexView,
        encoder: Encoder,
        conversation: Conversation,
        later: Sequence[str] = (),
    ) -> None:
        """`later` has the `later_windows` of the conversation."""
        self.index, self.encoder, self.conversation = index, encoder, conversation
        request, earlier = conversation.request, conversation.earlier
        self._history, self._before_later = History(earlier), History([request])
        asked = windows(request, QUESTION_TOKENS)
        self._asked, self._windows = len(asked), [*asked, *later]
        self._window_of: dict[str, int] = {}
        alone = _searched_alone([text for window in self._windows for text in sentences(window)])
        for number, window in enumerate(self._windows):
            for text in (window, *filter(alone.__contains__, sentences(window))):
                self._window_of.setdefault(text, number)
        self._request_parts = sum(number < len(asked) for number in self._window_of.values())
        self.parts = len(self._window_of)
        self.queries = list(self._window_of)
        """The first `parts` are parts of the request and of what follows it. Where there are
        earlier turns, the last two are those turns alone, and the request together with them."""
        self.request_rows = [self.queries.index(window) for window in asked]
        if earlier:
            last = " ".join(opening(turn, QUESTION_TOKENS // 2) for turn in earlier[-2:])
            self.queries += [last, f"{self._history.about(request)} {asked[0]}"]

    @cached_property
    def vectors(self) -> Vectors:
        return self.encoder.embed(self.queries).numpy()

    def candidates(self) -> list[Match]:
        return finished(self.searching())

    def searching(self) -> Pausing[list[Match]]:
        if "vectors" not in vars(self):
            self.vectors = yield from self.encoder.embedding(self.queries)
        limit = min(CANDIDATES * len(self._windows), _LONG_MESSAGE)
        rankings: list[tuple[float, list[IndexedFact | None]]] = []
        for start in range(0, len(self.vectors), _AT_ONCE):
            rankings += self._rankings(self.vectors[start : start + _AT_ONCE], limit)
            if len(self.vectors) > _AT_ONCE:
                yield PAUSE
        rankings.sort(key=lambda ranking: -ranking[0])
        in_turn = chain.from_iterable(zip_longest(*(facts for _, facts in rankings)))
        exact = asked_as_stored(self.index, self.conversation)
        nearest = (one for one in in_turn if one and one in self.index)  # it may have changed
        found = dict.fromkeys(chain(exact, self._by_name(), nearest))
        # A tool's result may be nearer to a fact than the request is, and must not hide it.
        reads = dict.fromkeys((self._request_parts, self.parts))
        matches = (self.match(one, parts) for one in islice(found, limit) for parts in reads)
        return list(dict.fromkeys(matches))

    def next_hops(self, chain: Sequence[Fact], entity: str) -> list[Match]:
        """Facts about the entity that a chain has reached, each with the chain as its context."""
        linked = [one for one in self.index.about(entity) if one.fact not in chain]
        matches = []
        for match in map(self.match, sorted(linked, key=self._nearness)[::-1][:CANDIDATES]):
            passage = replace(match.pair.passage, context=" ".join(map(str, chain)))
            matches.append(replace(match, pair=replace(match.pair, passage=passage)))
        return matches

    def match(self, indexed: IndexedFact, parts: int | None = None) -> Match:
        """The fact's nearest wording and passage, with the nearest of the first `parts`."""
        fact, cosines = indexed.fact, self.cosines(indexed)
        read, in_context = cosines[:, : parts or self.parts], cosines[:, self.parts + 1 :]
        nearest = self.queries[int(read.max(0).argmax())]
        place = self._window_of[nearest]
        # In a long message, the story around a question hides the question from the judge.
        alone = self._asked > 1 and nearest.endswith("?")
        history = self._history if place < self._asked else self._before_later
        texts = nearest if alone else self._windows[place], history.about(str(fact))
        question, before = (without_aliases(text, fact) for text in texts)
        pair = JudgeInput(question, _passage(fact, read.max(1) + in_context.sum(1)), before)
        return Match(
            fact, pair, float(self.encoder.similarity(np.hstack((read, in_context))).max())
        )

    def cosines(self, indexed: IndexedFact) -> Vectors:
        """(its prompts and passages, queries)"""
        cosines: Vectors = self.index.vectors(indexed) @ self.vectors.T
        return cosines

    def _rankings(
        self, vectors: Vectors, limit: int
    ) -> Iterator[tuple[float, list[IndexedFact | None]]]:
        """For each query, its best cosine and its nearest facts. Ties go to the newest."""
        owners = self.index.owners
        count = min(limit * _ROWS, len(owners) - len(self.index.hidden.rows))
        for cosines in self.index.cosines(vectors) if count else ():
            rows = np.argpartition(cosines, -count)[-count:]
            rows = rows[np.lexsort((rows, cosines[rows]))[::-1]]
            facts = dict.fromkeys(owners[row] for row in rows.tolist())
            yield float(cosines[rows[0]]), list(facts)[:limit]

    def _by_name(self) -> Iterable[IndexedFact]:
        sharing = self.index.sharing_rare_words(" ".join(self._windows)).most_common(32)
        sharing.sort(key=lambda one: (one[1], self._nearness(one[0])), reverse=True)
        return [indexed for indexed, _ in sharing[:_BY_NAME]]

    def _nearness(self, indexed: IndexedFact) -> tuple[float, int]:
        return float(self.cosines(indexed).max()), indexed.rows.start


def later_windows(index: IndexView, conversation: Conversation) -> Pausing[list[str]]:
    """A tool's output may be long, so only the parts with a fact's rare words are read."""
    weights: dict[str, float] = {}
    parts = (window for text in conversation.results for window in windows(text, QUESTION_TOKENS))
    for number, window in enumerate(parts, start=1):
        weights[window] = max(index.sharing_rare_words(window).values(), default=0)
        if number % _AT_ONCE == 0:
            yield PAUSE
    best = sorted(weights, key=weights.__getitem__, reverse=True)[:_LATER_WINDOWS]
    return [window for window in best if weights[window]]


def _searched_alone(texts: Sequence[str]) -> set[str]:
    """Of very many sentences, the questions and then the last ones."""
    return set(sorted(dict.fromkeys(texts), key=lambda text: text.endswith("?"))[-_SENTENCES:])


def asked_as_stored(index: IndexView, conversation: Conversation) -> list[IndexedFact]:
    return index.with_prompt(conversation.question) or index.with_prompt(conversation.request)


def _passage(fact: Fact, nearness: Vectors) -> Passage:
    """`nearness` has a value for each of the fact's prompts and passages."""
    wordings = prompts(fact)
    passage = passages(fact)[int(nearness[len(wordings) :].argmax())]
    if wording := int(nearness[: len(wordings)].argmax()):
        return Passage(wordings[wording], passage.target or passage.prompt)
    return passage


def without_aliases(text: str, fact: Fact) -> str:
    """The text, with the fact's subject in the place of each of its aliases."""
    if not (fact.aliases and (subject := fact.subject)):
        return text
    # Written in lower case, IT or WHO is an ordinary word.
    words = {a.lower() for a in fact.aliases if a.isupper() and (len(a) <= 2 or is_wording(a))}

    def named(found: re.Match[str]) -> str:
        return found[0] if found[0].lower() in words and not found[0].isupper() else subject

    return name_pattern(subject, *fact.aliases).sub(named, text)
