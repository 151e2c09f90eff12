"""Right questions in forms that few written examples have. Search sees them as they are changed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random

from disco_edit.memory.features import JudgeInput
from disco_edit.memory.passages import Passage
from disco_edit.memory.text import folded, words
from disco_edit.memory.training.example import Example
from disco_edit.memory.training.noise import typo

_PRICED = re.compile(r"(?:How much (?:is|does)|What does) (?:the |an? )(.{4,40}?)(?: cost)?\?")
_PERSON = re.compile(r"(?<=[a-z] )[A-Z][a-z]+ [A-Z][a-z]+\b")


class Variants:
    def __init__(
        self, positives: Sequence[Example], phrases: Mapping[str, list[str]], names: Sequence[str]
    ) -> None:
        self._phrases, self._names = phrases, names
        self._alone = [example for example in positives if not example.pair.history]
        self._priced = [
            (example.pair, found[1])
            for example in self._alone
            if example.needs == ("answer",)
            and (found := _PRICED.fullmatch(example.pair.passage.prompt))
        ]

    def __call__(self, random: Random) -> Example:
        return random.choice((self._denied, self._misspelt))(random)

    def _denied(self, random: Random) -> Example:
        """The question asks for the price of a thing, and the fact says that there is none."""
        (pair, thing), (_, other) = random.choices(self._priced, k=2)
        question = random.choice((pair.question, pair.passage.prompt))
        if wrong := random.random() < 0.4 and other != thing:
            thing = random.choice((other, " ".join([*other.split()[:1], *thing.split()[1:]])))
            wrong = not {*words(thing)} <= {*words(pair.passage.prompt)}
        denial = random.choice(self._phrases["denials"])
        text = denial.format(thing=thing, name=random.choice(self._names))
        return Example(JudgeInput(question, Passage(text)), ("none" if wrong else "yes-no",))

    def _misspelt(self, random: Random) -> Example:
        """The longest word that the texts share is misspelt, which misleads the encoder most."""
        example, other = random.choices(self._alone, k=2)
        pair = example.pair
        question = folded(random.choice((pair.question, pair.passage.prompt))).rstrip("?")
        word = max(sorted({*words(question)} & {*words(pair.passage.prompt)}), key=len, default="")
        if len(word) > 4 and word.isalpha():
            question = question.replace(word, typo(word, random))
        if random.random() < 0.3 and other.pair.passage != pair.passage:
            return Example(JudgeInput(question, other.pair.passage), ("none",))
        needs = ("answer",) if question[:9] == folded(pair.passage.prompt)[:9] else example.needs
        return Example(JudgeInput(question, pair.passage), needs)

    def titled(self, example: Example, random: Random) -> Example:
        """A title before a name names nobody else."""
        title = random.choice(self._phrases["titles"])
        question = _PERSON.sub(rf"{title} \g<0>", example.pair.question, count=1)
        return replace(example, pair=replace(example.pair, question=question))
