"""Changes to an example that keep its label: greetings, typos, other names and sentence forms."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random

from disco_edit.memory.features import JudgeInput
from disco_edit.memory.judge import NEEDS
from disco_edit.memory.passages import Passage
from disco_edit.memory.text import folded
from disco_edit.memory.training.example import Example
from disco_edit.memory.training.restated import restated

NAME = re.compile(r"(?<=\w )[A-Z][a-z]{3,}\b")  # a capitalised word that opens no sentence
_ASKING_NOTHING = "unrelated", "unrelated", "openings", "closings"
_LONG_WORD = re.compile(r"[A-Za-z]{4,}")


class Noise:
    def __init__(
        self, phrases: Mapping[str, list[str]], names: Sequence[str], name_words: Sequence[str]
    ) -> None:
        self._phrases, self._names, self._name_words = phrases, names, name_words

    def __call__(self, example: Example, random: Random) -> Example:
        if random.random() < 0.25:
            example = restated(example, random)
        pair, kind = example.pair, random.random()
        if kind < 0.015:
            return self._foreign(pair, random)
        if kind < 0.032 and not pair.history:
            phrases = self._phrases[random.choice(_ASKING_NOTHING)]
            unrelated = " ".join(random.choices(phrases, k=random.choice((1, 1, 2, 5))))
            pair, example = JudgeInput(unrelated, pair.passage), replace(example, needs=("none",))
        if random.random() < 0.25:
            pair = self._renamed(pair, random)
        return replace(example, pair=replace(pair, question=self._retyped(pair.question, random)))

    def _retyped(self, question: str, random: Random) -> str:
        if random.random() < 0.1 and (long := list(_LONG_WORD.finditer(question))):
            word = random.choice(long)
            question = question[: word.start()] + typo(word[0], random) + question[word.end() :]
        if random.random() < 0.07:
            question = f"{random.choice(self._phrases['openings'])} {question}"
        if random.random() < 0.04:
            question = f"{question} {random.choice(self._phrases['closings'])}"
        if random.random() < 0.015:
            question = " ".join(
                random.sample([question, random.choice(self._phrases["unrelated"])], 2)
            )
        if random.random() < 0.2:
            question = folded(question)
        return question.rstrip("?.") if random.random() < 0.15 else question

    def _renamed(self, pair: JudgeInput, random: Random) -> JudgeInput:
        """Replace a name that both texts have, so that the model cannot memorise names."""
        passage = pair.passage
        if not (shared := [name for name in NAME.findall(passage.prompt) if name in pair.question]):
            return pair
        old, new = random.choice(shared), random.choice(self._name_words)
        texts = pair.question, pair.history, passage.prompt, passage.target, passage.context
        question, history, *rest = (re.sub(rf"\b{old}\b", new, t, flags=re.I) for t in texts)
        return JudgeInput(question, Passage(*rest), history, pair.evidence)

    def _foreign(self, pair: JudgeInput, random: Random) -> Example:
        """The question, the fact or both are in another language, and any need is right."""
        name, side = random.choice(self._names), random.randrange(4)
        first, second = (t.replace("{s}", name) for t in random.sample(self._phrases["foreign"], 2))
        question = pair.question if side == 0 else self._retyped(first, random)
        fact = first if random.random() < 0.2 else second
        passage = pair.passage if side == 1 else Passage(fact, pair.passage.target)
        return Example(JudgeInput(question, passage, "", pair.evidence), NEEDS, english=False)


def typo(word: str, random: Random) -> str:
    """Two letters change places, or one is lost, doubled or mistyped."""
    place = random.randrange(1, len(word) - 1)
    head, first, second, tail = word[:place], word[place], word[place + 1], word[place + 2 :]
    mistyped = random.choice("abcdefghijklmnopqrstuvwxyz") + second
    return head + random.choice([second + first, second, first * 2 + second, mistyped]) + tail
