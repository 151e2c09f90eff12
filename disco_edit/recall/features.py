"""The judge's input: a question and a passage of a fact, as tokens with their features.

A small encoder hardly tells CFO from CTO, or v2 from v3. The features say which words the two
texts share, exactly or nearly, and whether they come in the same order.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist

from disco_edit.core.facts import Fact
from disco_edit.core.text import Words, folded, mentions, opening, sentences, tokens, windows

FEATURES = 13
QUESTION_TOKENS = 64
"""The judge reads this many words and punctuation marks of a question or a prompt."""

_WHOLE = 36  # a text of up to this many tokens is not split
_SENTENCE = 64  # a longer sentence is cut into parts of this many tokens
_TOPIC = 14  # the tokens from the start of a paragraph that come before its later sentences

_HISTORY_TOKENS, _CONTEXT_TOKENS = 64, 40
_PIECES = 5  # the most word pieces that are kept of one word
_LENGTH = 512  # the model has this many positions
_SIMILAR = 0.6  # the share of letters from which two words count as spelt nearly alike

Matrix = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Passage:
    prompt: str
    target: str = ""
    context: str = ""
    """The text before it: the start of its paragraph, or the previous fact of a chain."""

    def __str__(self) -> str:
        return f"{self.prompt} {self.target}".strip()


def prompts(fact: Fact) -> list[str]:
    """The prompt and the wordings, each after the subject if it does not name it."""
    subject = fact.subject
    return [
        f"{subject}: {text}" if subject and not mentions(text, subject) else text
        for text in (fact.prompt, *fact.wordings)
    ]


def passages(fact: Fact) -> list[Passage]:
    """What is searched and judged of a fact. A paragraph has a passage for each sentence."""
    prompt = prompts(fact)[0]
    if fact.target:
        return [Passage(prompt, part) for part in _parts(fact.target)]
    first, *later = _parts(prompt)
    return [Passage(first), *(Passage(part, context=opening(first, _TOPIC)) for part in later)]


def embedded_texts(fact: Fact) -> list[str]:
    """Stored vectors follow this list, so a change to it needs a new format of the file."""
    return [*prompts(fact), *map(str, passages(fact))]


def _parts(text: str) -> list[str]:
    """A heading or an item of a list says little alone, so only a full stop ends a sentence."""
    if len(tokens(text)) <= _WHOLE:
        return [text]
    unbroken = " ".join(text.split())
    return [part for sentence in sentences(unbroken) for part in windows(sentence, _SENTENCE)]


class Evidence(NamedTuple):
    """A candidate's similarities to the conversation, and its leads over its nearest rival."""

    prompt: float
    passage: float
    centred_prompt: float
    """Without the topic that all candidates share, as all entries of one FAQ do."""
    centred_passage: float
    lead: float
    """For the part of the request that is nearest to each."""
    lead_for_request: float
    lead_in_context: float
    """For the request together with the earlier turns."""
    last_turns: float
    votes: float
    """The share of the candidates, by similarity, that give the same answer."""
    question_words: float
    """The share of the question's words that the fact has, weighted by their rarity."""
    prompt_words: float
    rarest_word: float


_TYPICAL = Evidence(0.5, 0.5, 0.35, 0.35, 0, 0, 0, 0, 0.3, 0.3, 0.3, 0.5)
EVIDENCE = len(Evidence._fields) + 1
"""The inputs that carry it. The last one says whether there is any."""


@dataclass(frozen=True, slots=True)
class JudgeInput:
    question: str
    passage: Passage
    history: str = ""
    """The conversation before the question."""
    evidence: Evidence | None = None
    """A pair that no search has ranked, such as a later hop of a chain, has none."""

    def __str__(self) -> str:
        return f"{self.history} {self.question} {self.passage.context} {self.passage}"


class Encoded(NamedTuple):
    ids: list[int]
    segments: list[int]
    features: Matrix
    """(tokens, FEATURES)"""
    evidence: Matrix
    """(EVIDENCE,), centred and on about the scale of a logit."""


class Featurizer:
    def __init__(self, tokenizer: Any, embeddings: Matrix) -> None:
        self._tokenizer, self._embeddings = tokenizer, embeddings - embeddings.mean(0)
        self._word = lru_cache(maxsize=20_000)(self._encode_word)

    def __call__(self, pair: JudgeInput) -> Encoded:
        """`[CLS] history question [SEP] context prompt target [SEP]`"""
        passage = pair.passage
        history = tokens(pair.history)[-_HISTORY_TOKENS:]
        context = tokens(passage.context)[-_CONTEXT_TOKENS:]
        target = tokens(passage.target)[:QUESTION_TOKENS]
        left = history + tokens(pair.question)[:QUESTION_TOKENS]
        right = context + tokens(passage.prompt)[:QUESTION_TOKENS] + target
        matches = self._matches(left, right)
        of_left = _features(left, matches, len(history), len(context), 0)
        of_right = _features(right, matches.swapaxes(1, 2), len(context), len(history), len(target))

        blank = np.zeros((1, FEATURES), np.float32)
        ids, segments, rows = [self._tokenizer.cls_token_id], [0], [blank]
        for segment, (side, features) in enumerate([(left, of_left), (right, of_right)]):
            pieces = [self._word(word)[0] for word in side]
            flat = [piece for own in pieces for piece in own][: _LENGTH // 2 - 2]
            ids += [*flat, self._tokenizer.sep_token_id]
            segments += [segment] * (len(flat) + 1)
            rows += [features.repeat([len(own) for own in pieces], axis=0)[: len(flat)], blank]
        evidence = np.zeros(EVIDENCE, np.float32)
        if pair.evidence:
            evidence[:] = *(4 * np.subtract(pair.evidence, _TYPICAL)), 1
        return Encoded(ids, segments, np.concatenate(rows), evidence)

    def _encode_word(self, word: str) -> tuple[list[int], Matrix]:
        """A word's pieces, and the unit vector of their mean embedding."""
        ids = self._tokenizer.encode(word, add_special_tokens=False)[:_PIECES]
        ids = ids or [self._tokenizer.unk_token_id]
        vector = self._embeddings[ids].mean(0)
        return ids, vector / np.linalg.norm(vector)

    def _matches(self, left: Words, right: Words) -> Matrix:
        """(kinds, left, right): same word, near spelling, initials, and cosine of embeddings."""
        if not (left and right):
            return np.zeros((4, len(left), len(right)), np.float32)
        first, second = (list(map(folded, side)) for side in (left, right))
        spelling = cdist(first, second, scorer=OSA.normalized_similarity, score_cutoff=_SIMILAR)
        # In a number or an abbreviation, one other character makes another word.
        rows, columns = ([w.isalpha() and len(w) > 3 for w in side] for side in (first, second))
        long = np.outer(rows, columns)
        vectors = [np.stack([self._word(word)[1] for word in side]) for side in (left, right)]
        initials = _initials(first, second) + _initials(second, first).T
        kinds = spelling == 1, spelling * long, initials, vectors[0] @ vectors[1].T
        return np.stack(kinds).astype(np.float32)


def _initials(short: list[str], long: list[str]) -> NDArray[np.bool_]:
    """(short, long): where a word is the initials of a run of words, as UK of United Kingdom."""
    found = np.zeros((len(short), len(long)), bool)
    letters = "".join(word[0] for word in long)
    for row, word in enumerate(short):
        if len(word) > 1 and word.isalpha() and (start := letters.find(word)) >= 0:
            found[row, start : start + len(word)] = True
    return found


def _features(
    side: Words, matches: Matrix, context: int, other_context: int, target: int
) -> Matrix:
    """(words, FEATURES). The numbers count the words of each side's context, and of the target."""
    same, spelling, initials, cosine = matches[:, :, other_context:]
    alike = np.maximum(same, spelling)
    padded = np.pad(alike, 1)
    place = np.arange(len(side))
    best = (
        same,
        alike,
        initials,
        cosine,
        alike * padded[:-2, :-2],  # the words before them match too
        alike * padded[2:, 2:],  # the words after them match too
        matches[:2, :, :other_context].max(0),
        matches[3, :, :other_context],
    )
    columns = (
        *(matrix.max(1, initial=0) for matrix in best),
        place < context,
        place >= len(side) - target,
        [word[0].isupper() for word in side],
        [word[0].isdigit() for word in side],
        [not word[0].isalnum() for word in side],
    )
    return np.array(columns, np.float32).T
