"""Finding the outdated values of stored facts in a reply, while it is being written."""

import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from disco_edit.core.facts import Fact
from disco_edit.core.messages import Conversation
from disco_edit.core.pauses import PAUSE, Pausing
from disco_edit.core.text import both_ends, name_pattern, words
from disco_edit.recall import tuning

_TOKEN = re.compile(r"\d+(?:[.,:/]\d+)*\w*|\w+|\S")
_SENTENCE_END = re.compile(r"(?<=[.?!])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!\b\d\.)[\"”*]*\s|\n")
_AROUND = 160  # the characters of a sentence that are read on each side of a value
_AT_ONCE = 1000  # the tokens that are read between two pauses
_CODE = re.compile(r"[a-z][._]\w|\w\(|(?:^| )--?[a-z]")
_COMMENT = re.compile(r"(?:^|\s)(?:#|//)")
# With these words, a sentence is about the past or sets the old value against something.
_PAST = re.compile(
    r"\b(?:formerly|former|previous(?:ly)?|originally|until|used to|no longer|deprecated|obsolete"
    r"|legacy|instead of|rather than|replac\w+|migrat\w+|renamed|moved|succe(?:ed|ssor)\w*"
    r"|predecessor|(?:before|prior to) \d{4})\b",
    re.IGNORECASE,
)
_DENIED = re.compile(r"(?:\bnot|\bnever|n['’]t)(?: \w+)?\W*\Z", re.IGNORECASE)
_TRANSLATING = re.compile(r"\btranslat", re.IGNORECASE)
# In these, a number or a short word is no value: a list's numbering, and some fixed expressions.
_NO_VALUE = re.compile(
    r"^[\s#*]*\d+[.)]\**\s|\bstep \d+|\b(?:no|this|that|which|each) one\b|\bone of\b|\bfeel free\b",
    re.IGNORECASE,
)
_WHOLE_WORD = re.compile(r"\S+(?=\s)")
_FILLERS = {"a", "an", "the", "it", "is", "was", "are", "in", "by", "of", "s"}
_COMMON = re.compile(r"\d{1,3}|[a-z]{1,5}")


class Phrase(NamedTuple):
    """What some words in a text are: the subject of these facts, or an outdated value of those."""

    subject_of: list[Fact]
    outdated_in: dict[Fact, bool]
    """For each fact, whether the words are its value only with a capital, as "US" is."""


class Phrases:
    """Subjects and outdated values. A lookup is a binary search for each word of the phrase."""

    def __init__(self, facts: Iterable[tuple[Fact, Sequence[str]]] = ()) -> None:
        self._phrases: dict[str, Phrase] = defaultdict(lambda: Phrase([], {}))
        for fact, values in facts:
            for name in filter(words, (fact.subject, *fact.aliases) if fact.subject else ()):
                self._phrases[_key(name)].subject_of.append(fact)
            for value, needs_capital in _spellings(fact, values):
                self._phrases[_key(value)].outdated_in[fact] = needs_capital
        self._sorted = sorted(self._phrases)

    def changed(self, without: Sequence[Fact], newest: Sequence[Fact]) -> "Phrases":
        """A copy without some stored facts, and then with others. It shares the other phrases."""
        gone, new = (Phrases((f, f.outdated) for f in own)._phrases for own in (without, newest))
        ids, copy = {fact.id for fact in without}, Phrases()
        copy._phrases, copy._sorted = dict(self._phrases), list(self._sorted)
        for key in gone.keys() | new.keys():
            if old := copy._phrases.pop(key, None):
                del copy._sorted[bisect_left(copy._sorted, key)]
            subject_of, outdated_in = old or Phrase([], {})
            phrase = Phrase(
                [fact for fact in subject_of if fact.id not in ids] + new[key].subject_of,
                {f: own for f, own in outdated_in.items() if f.id not in ids}
                | new[key].outdated_in,
            )
            if any(phrase):
                copy._phrases[key] = phrase
                insort(copy._sorted, key)
        return copy

    def at(self, text: str, start: int, finished: bool) -> list[tuple[int, Phrase]] | None:
        """The phrases that start here with their ends, or None if further text may make one."""
        found: list[tuple[int, Phrase]] = []
        for token in _TOKEN.finditer(text, start):
            key = _key(text[start : token.end()])
            place = bisect_left(self._sorted, key)
            if place == len(self._sorted) or not self._sorted[place].startswith(key):
                return found
            if not finished and _may_grow(token):
                return None
            if self._sorted[place] == key:
                found.append((token.end(), self._phrases[key]))
                if not any(one.startswith(key) for one in self._sorted[place + 1 : place + 2]):
                    return found
        return found if finished else None


@dataclass(frozen=True)
class Sighting:
    """An outdated value in a sentence that states its fact."""

    fact: Fact
    start: int
    end: int


Statement = tuple[Fact, str, str]
"""A fact, the outdated value as it was written, and the sentence that has it."""


class Watch:
    """Reads one reply from left to right. How its text arrives does not change what is found."""

    def __init__(
        self,
        stored: Phrases,
        conversation: Conversation,
        used: Sequence[Fact],
        is_visible: Callable[[Fact], bool],
        states: Callable[[Statement], Sequence[float]],
    ) -> None:
        """`states` gives the gate's scores that a sentence states a fact: in context, and alone."""
        self._stored, self._is_visible, self._states = stored, is_visible, states
        self._message = both_ends(conversation.question, 25 * _AROUND)
        self._wants_old = _PAST.search(self._message) or _TRANSLATING.search(self._message)
        self._learnt, self._answers = Phrases(), dict[Fact, Sequence[str]]()
        self._topics, self._caught = dict[Fact, None](), set[Fact]()
        self.unknown: list[Fact] = []
        """The facts in question that have no outdated value. `learn` takes the model's own."""
        self._note([*used, *self._named_in(self._message)])
        self.read_to = self.final_to = 0
        """The text before `final_to` will not be corrected."""

    def learn(self, answers: Sequence[str]) -> None:
        self._answers |= {f: [own] for f, own in zip(self.unknown, answers, strict=True) if own}
        self._learnt, self.unknown = Phrases(self._answers.items()), []

    def reading(self, text: str, finished: bool) -> Pausing[Sighting | None]:
        """Go on until a sighting, until `unknown` has facts, or until more text is needed."""
        for number, token in enumerate(_TOKEN.finditer(text, self.read_to), start=1):
            if number % _AT_ONCE == 0:
                yield PAUSE
            self.read_to = self.final_to = start = token.start()
            stored, learnt = (own.at(text, start, finished) for own in (self._stored, self._learnt))
            if stored is None or learnt is None:
                return None
            if self._note(self._about(stored)):
                return None
            for end, phrase in sorted(stored + learnt, key=lambda one: -one[0]):
                if not phrase.outdated_in or has(self._message, text[start:end]):
                    continue
                if not (sentence := _sentence(text, start, end, finished)):
                    return None
                if fact := (yield from self._stated(phrase, text, slice(start, end), sentence)):
                    return Sighting(fact, start, end)
            if not finished and _may_grow(token):  # whatever it grows into starts no phrase
                self.final_to = token.end()
                return None
        self.read_to = self.final_to = len(text)
        return None

    def final_before_learning(self, text: str) -> int:
        """How much of an unfinished text will stand, whatever answers `learn` is given."""
        for token in _TOKEN.finditer(text, self.read_to):
            word = _WHOLE_WORD.match(text, start := token.start())
            parts = [word[0], *_TOKEN.findall(word[0])] if word else []  # "C" is found in "C#"
            if not (parts and all(only_restates(p, fact) for p in parts for fact in self.unknown)):
                return start
            if any(own.at(text, start, False) != [] for own in (self._stored, self._learnt)):
                return start
        return len(text)

    def reading_all(self, text: str) -> Pausing[list[Sighting]]:
        """All that a finished text has, with no model to ask for its own answers."""
        found = []
        while self.read_to < len(text):
            self.unknown = []
            if seen := (yield from self.reading(text, True)):
                self.read_to = seen.end
                found.append(seen)
        return found

    def _about(self, found: Iterable[tuple[int, Phrase]]) -> Iterator[Fact]:
        """The newest facts about each of these subjects."""
        for _, phrase in found:
            visible = filter(self._is_visible, reversed(phrase.subject_of))
            yield from islice(visible, tuning.OF_A_SUBJECT)

    def _named_in(self, text: str) -> Iterator[Fact]:
        for token in _TOKEN.finditer(text):
            yield from self._about(self._stored.at(text, token.start(), True) or ())

    def _note(self, facts: Iterable[Fact]) -> bool:
        for fact in (one for one in facts if one not in self._topics):
            self._topics[fact] = None
            if not fact.outdated and is_phrase(fact.target):
                self.unknown.append(fact)
        return bool(self.unknown)

    def _stated(
        self, phrase: Phrase, text: str, place: slice, around: slice
    ) -> Pausing[Fact | None]:
        value, sentence, before = text[place], text[around], text[around.start : place.start]
        if self._wants_old or _PAST.search(sentence) or _DENIED.search(before):
            return None
        fixed = _NO_VALUE.finditer(sentence) if value.isalnum() else ()
        if any(one.start() <= len(before) < one.end() for one in fixed):
            return None
        in_code = text.count("`", 0, place.start) % 2 or not before.strip(" $>")
        is_code = _CODE.search(value) or (
            in_code and value[0].islower() and not _COMMENT.search(before)
        )
        is_bare = len(words(sentence)) <= len(words(value)) + 2
        is_common, named = _COMMON.fullmatch(value), list(self._named_in(sentence))
        facts = [f for f in dict.fromkeys([*named, *self._topics]) if f in phrase.outdated_in]
        # Code seldom names its subject. A common word counts only where its fact is in question.
        if len(phrase.outdated_in) <= tuning.OF_A_SUBJECT and (is_code or not is_common):
            facts += [
                f for f in phrase.outdated_in if f not in facts and (is_code or not f.subject)
            ]
        facts = [fact for fact in facts if not (phrase.outdated_in[fact] and value.islower())]
        for fact in [fact for fact in facts if self._is_visible(fact)][: tuning.OF_A_SUBJECT]:
            # A sentence that has the target too sets the two against each other.
            if has(fact.target, value) or (has(sentence, fact.target) and fact not in self._caught):
                continue
            yield PAUSE
            in_context, alone = self._states((fact, value, sentence))
            if is_code or is_bare:  # little of it is language, so either score may tell
                score = max(in_context, alone)
            else:
                score = alone if fact in named else min(in_context, alone)
            if score >= tuning.STATES:
                self._caught.add(fact)
                return fact
        return None


def has(text: str, phrase: str) -> bool:
    """Punctuation counts, since `by_id` is not `By.ID`."""
    return bool(phrase) and bool(name_pattern(phrase).search(text))


def only_restates(word: str, fact: Fact) -> bool:
    """Whether a word may lead up to the answer. No value of the model's own starts with one."""
    return set(words(word)) <= _FILLERS | set(words(fact.prompt))


def is_phrase(text: str) -> bool:
    """Whether a text can stand inside a sentence, as a name, a number or a command can."""
    return (
        bool(text) and len(text.split()) <= tuning.PHRASE_WORDS and not _SENTENCE_END.search(text)
    )


def _sentence(text: str, start: int, end: int, finished: bool) -> slice | None:
    """Where the sentence around a value lies, or None if it may go on."""
    first = max(0, start - _AROUND)
    first = max((one.end() for one in _SENTENCE_END.finditer(text, first, start)), default=first)
    if last := _SENTENCE_END.search(text, end, end + _AROUND):
        return slice(first, last.start())
    return slice(first, end + _AROUND) if finished or len(text) >= end + _AROUND else None


def _spellings(fact: Fact, values: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each with whether it needs its capital. A person is also known by the last name alone.

    A yes or a no says nothing without its question, so neither is looked for.
    """
    for value in (one for one in values if words(one) not in ((), ("yes",), ("no",))):
        yield value, value == "May" or (value.isupper() and value.isalpha() and len(value) <= 3)
        *first, last = value.split()
        is_person = first and value.istitle() and words(fact.prompt)[:1] == ("who",)
        if is_person and not only_restates(last, fact):
            yield last, True


def _may_grow(token: re.Match[str]) -> bool:
    """A word at the end of a text may go on, and so may "11" in "11." and in "11:"."""
    rest, last = token.string[token.end() : token.end() + 2], token[0][-1]
    return (rest in (".", ",", ":", "/") and last.isdigit()) or (
        not rest and (last.isalnum() or last == "_")
    )


def _key(text: str) -> str:
    return " ".join(text.casefold().replace("’", "'").split())
