"""A training example of the judge, and the ways of making further ones from it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from string import ascii_lowercase

from disco_edit.core.text import folded, words
from disco_edit.recall.features import JudgeInput, Passage
from disco_edit.recall.judge import NEEDS, Need

ANY_NEED = NEEDS[1:]
NAME = re.compile(r"(?<=\w )[A-Z][a-z]{3,}\b")  # a capitalised word that opens no sentence

_PERSON = re.compile(r"(?<=[a-z] )[A-Z][a-z]+ [A-Z][a-z]+\b")
_LONG_WORD = re.compile(r"[A-Za-z]{4,}")
_ASKING = r"(?:What|Who|When|Where|What time|How \w+)"
_COPULA = re.compile(rf"{_ASKING} (?P<verb>is|are|was|were) (?P<topic>.+ \w{{3,}})\?")
_VERB = re.compile(rf"{_ASKING} does (?P<topic>.+) (?P<verb>\w{{4,}})\?")
_PRICED = re.compile(r"(?:How much (?:is|does)|What does) (?:the |an? )(.{4,40}?)(?: cost)?\?")
_ASKING_NOTHING = "unrelated", "unrelated", "openings", "closings"  # lists in phrases.yaml


@dataclass(frozen=True, slots=True)
class JudgeExample:
    pair: JudgeInput
    needs: tuple[Need, ...]
    """The labels that count as right. A user's questions say only that a fact is needed."""
    english: bool = True


Source = Callable[[Random], JudgeExample]
"""Draws an example."""


def sentence(passage: Passage, random: Random) -> Passage | None:
    """From "How long is the trial?" and "9 days", it makes "The trial is 9 days."."""
    found = _COPULA.fullmatch(passage.prompt) or _VERB.fullmatch(passage.prompt)
    if not (found and passage.target) or len(passage.target.split()) > 8:
        return None
    topic, verb = found["topic"], found["verb"] + "s" * (found.re is _VERB)
    if topic.startswith("the ") and topic[4].islower():
        topic = random.choice(("the ", "the ", "our ", "")) + topic[4:]
    text = f"{topic} {verb} {passage.target.rstrip('.')}."
    return Passage(text[0].upper() + text[1:], context=passage.context)


def restated_examples(positives: Sequence[JudgeExample]) -> Source:
    """A stored question beside its own sentence, which is how many people write a fact."""
    stored = dict.fromkeys(example.pair.passage for example in positives)
    asking = [JudgeInput(own.prompt, own) for own in stored if sentence(own, Random(0))]
    return lambda random: JudgeExample(_restated(random.choice(asking), random), ("answer",))


def _restated(pair: JudgeInput, random: Random) -> JudgeInput:
    """The pair with its fact as a sentence, where that can be done."""
    return replace(pair, passage=sentence(pair.passage, random) or pair.passage)


class Noise:
    """Greetings, typos and other names, and at times an unrelated or a foreign question."""

    def __init__(
        self, phrases: Mapping[str, list[str]], names: Sequence[str], name_words: Sequence[str]
    ) -> None:
        self._phrases, self._names, self._name_words = phrases, names, name_words

    def __call__(self, example: JudgeExample, random: Random) -> JudgeExample:
        pair = _restated(example.pair, random) if random.random() < 0.25 else example.pair
        if (kind := random.random()) < 0.015:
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
            question = question[: word.start()] + _typo(word[0], random) + question[word.end() :]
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

    def _foreign(self, pair: JudgeInput, random: Random) -> JudgeExample:
        """The question, the fact or both are in another language, and any need is right."""
        name, side = random.choice(self._names), random.randrange(4)
        first, second = (t.replace("{s}", name) for t in random.sample(self._phrases["foreign"], 2))
        question = pair.question if side == 0 else self._retyped(first, random)
        fact = first if random.random() < 0.2 else second
        passage = pair.passage if side == 1 else Passage(fact, pair.passage.target)
        return JudgeExample(JudgeInput(question, passage, "", pair.evidence), NEEDS, english=False)


class Variants:
    """Questions in forms that few written examples have. Search sees them as they are changed."""

    def __init__(
        self,
        positives: Sequence[JudgeExample],
        phrases: Mapping[str, list[str]],
        names: Sequence[str],
    ) -> None:
        self._phrases, self._names = phrases, names
        self._alone = [example for example in positives if not example.pair.history]
        self._priced = [
            (example.pair, found[1])
            for example in self._alone
            if example.needs == ("answer",)
            and (found := _PRICED.fullmatch(example.pair.passage.prompt))
        ]

    def __call__(self, random: Random) -> JudgeExample:
        return random.choice((self._denied, self._misspelt))(random)

    def _denied(self, random: Random) -> JudgeExample:
        """The question asks for the price of a thing, and the fact says that there is none."""
        (pair, thing), (_, other) = random.choices(self._priced, k=2)
        question = random.choice((pair.question, pair.passage.prompt))
        if wrong := random.random() < 0.4 and other != thing:
            thing = random.choice((other, " ".join([*other.split()[:1], *thing.split()[1:]])))
            wrong = not {*words(thing)} <= {*words(pair.passage.prompt)}
        denial = random.choice(self._phrases["denials"])
        text = denial.format(thing=thing, name=random.choice(self._names))
        return JudgeExample(JudgeInput(question, Passage(text)), ("none" if wrong else "yes-no",))

    def _misspelt(self, random: Random) -> JudgeExample:
        """The longest word that the texts share is misspelt, which misleads the encoder most."""
        example, other = random.choices(self._alone, k=2)
        pair = example.pair
        question = folded(random.choice((pair.question, pair.passage.prompt))).rstrip("?")
        word = max(sorted({*words(question)} & {*words(pair.passage.prompt)}), key=len, default="")
        if len(word) > 4 and word.isalpha():
            question = question.replace(word, _typo(word, random))
        if random.random() < 0.3 and other.pair.passage != pair.passage:
            return JudgeExample(JudgeInput(question, other.pair.passage), ("none",))
        needs = ("answer",) if question[:9] == folded(pair.passage.prompt)[:9] else example.needs
        return JudgeExample(JudgeInput(question, pair.passage), needs)

    def titled(self, example: JudgeExample, random: Random) -> JudgeExample:
        """A title before a name names nobody else."""
        title = random.choice(self._phrases["titles"])
        question = _PERSON.sub(rf"{title} \g<0>", example.pair.question, count=1)
        return replace(example, pair=replace(example.pair, question=question))


def _typo(word: str, random: Random) -> str:
    """Two letters change places, or one is lost, doubled or mistyped."""
    place = random.randrange(1, len(word) - 1)
    head, first, second, tail = word[:place], word[place], word[place + 1], word[place + 2 :]
    mistyped = random.choice(ascii_lowercase) + second
    return head + random.choice([second + first, second, first * 2 + second, mistyped]) + tail
