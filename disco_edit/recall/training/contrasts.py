"""Near misses made from right questions, by changing one word that they share with their fact."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from random import Random
from string import ascii_uppercase

from disco_edit.core.text import name_pattern
from disco_edit.recall.features import JudgeInput
from disco_edit.recall.training.examples import JudgeExample

_DETAIL = re.compile(r"\d+|(?<=\w )(?:[A-Z]{2,4}|[A-Z][a-z]{2,})\b")  # a number, initials or a name
_DIRECTION = re.compile(r"\bfrom (?:the |an? )?(\w+)(?: \w+)? (?:in)?to (?:the |an? )?(\w+)")


class Contrasts:
    def __init__(
        self,
        positives: Sequence[JudgeExample],
        phrases: Mapping[str, list[str]],
        names: Sequence[str],
    ) -> None:
        self._follow_ups, self._names = phrases["follow_ups"], names
        self._qualifiers = phrases["qualifiers"]
        sets = [[word.replace("_", " ") for word in line.split()] for line in phrases["contrasts"]]
        self._others = {w: [other for other in own if other != w] for own in sets for w in own}
        self._contrasting = name_pattern(*self._others)
        self._by_word: dict[str, list[JudgeExample]] = {}
        self._details: list[tuple[JudgeExample, str]] = []
        self._directions: list[tuple[JudgeExample, tuple[str, ...]]] = []
        for example in positives:
            # In a plain sentence, a yes/no question with another value still needs the fact.
            if example.pair.passage.target or "yes-no" not in example.needs:
                for word in _shared(self._contrasting, example.pair):
                    self._by_word.setdefault(word.lower(), []).append(example)
                self._details += [(example, word) for word in _shared(_DETAIL, example.pair)]
            if found := _DIRECTION.search(example.pair.passage.prompt):
                ends = found.groups()
                if all(name_pattern(end).search(example.pair.question) for end in ends):
                    self._directions.append((example, ends))
        self._numbers = [(example, word) for example, word in self._details if word.isdigit()]

    def __call__(self, random: Random) -> JudgeExample:
        """The change is made in the question, in the fact, or in both, which keeps the label."""
        if random.random() < 0.35:
            return self._marked(random)
        if (kind := random.random()) < 0.15:
            example, ends = random.choice(self._directions)
            new = random.sample(self._names, 2) if ends[0].istitle() else ends
            example = _changed(example, dict(zip(ends, new, strict=True)), True, True)
            changes = {new[0]: new[1], new[1]: new[0]}
        elif kind < 0.65:
            word = random.choice(list(self._by_word))
            example = random.choice(self._by_word[word])
            changes = {word: random.choice(self._others[word])}
        else:
            example, word = random.choice(self._details)
            changes = {word: self._another(word, random)}
        if len(changes) == 1 and example.pair.passage.target and random.random() < 0.2:
            return self._follow_up(example, changes, random)
        sides = random.choice(
            [(True, False), (False, True), (True, False), (True, True), (True, True)]
        )
        changed = _changed(example, changes, *sides)
        return changed if all(sides) else replace(changed, needs=("none",))

    def _marked(self, random: Random) -> JudgeExample:
        """The two texts differ in a sign, a comparison, a flag's case or a name's qualifier."""
        example, word = random.choice(self._numbers if random.random() < 0.4 else self._details)
        letter, qualifier = random.choice(ascii_uppercase), random.choice(self._qualifiers)
        if word.isdigit():
            unit = random.choice(("", "", "$", "£"))
            comparisons = [f"{sign}{random.choice(('', ' '))}{unit}{word}" for sign in "<>"]
            forms = random.choice(([word, f"-{word}"], comparisons))
        elif random.random() < 0.35:
            forms = [f"-{letter}", f"-{letter.lower()}"]
        else:
            forms = [word, f"{word} {qualifier}"]
        asked, stored = random.sample(forms, 2)
        if same := random.random() < 0.4:
            asked = stored
        pair, found = example.pair, name_pattern(word)
        passage = replace(pair.passage, prompt=found.sub(stored, pair.passage.prompt))
        pair = JudgeInput(found.sub(asked, pair.question), passage, found.sub(asked, pair.history))
        return JudgeExample(pair, example.needs if same else ("none",))

    def _follow_up(
        self, example: JudgeExample, changes: Mapping[str, str], random: Random
    ) -> JudgeExample:
        """A question is answered, and then asked again by naming only the word that differs."""
        [(own, other)], pair = changes.items(), example.pair
        earlier, word = pair.question, other
        if needed := random.random() < 0.6:
            earlier, word = _replaced(earlier, changes), own
        question = random.choice(self._follow_ups).replace("{word}", word)
        history = f"{earlier} {random.choice([pair.passage.target, 'Yes.', *self._names[:3]])}"
        return JudgeExample(
            JudgeInput(question, pair.passage, history), example.needs if needed else ("none",)
        )

    def _another(self, word: str, random: Random) -> str:
        if word.isdigit():
            return str(int(word) + random.choice((1, 1, 2, 3, 10)))
        if word.isupper():
            place = random.randrange(len(word))
            letter = random.choice(ascii_uppercase.replace(word[place], ""))
            return word[:place] + letter + word[place + 1 :]
        return random.choice(self._names)


def _shared(pattern: re.Pattern[str], pair: JudgeInput) -> Iterator[str]:
    """What the pattern finds in the fact's prompt, and the question has too."""
    for word in dict.fromkeys(pattern.findall(pair.passage.prompt)):
        if name_pattern(word).search(pair.question):
            yield word


def _changed(
    example: JudgeExample, changes: Mapping[str, str], question: bool, fact: bool
) -> JudgeExample:
    pair, passage = example.pair, example.pair.passage
    if question:
        asked, history = (_replaced(text, changes) for text in (pair.question, pair.history))
        pair = replace(pair, question=asked, history=history)
    if fact:
        pair = replace(pair, passage=replace(passage, prompt=_replaced(passage.prompt, changes)))
    return replace(example, pair=pair)


def _replaced(text: str, changes: Mapping[str, str]) -> str:
    """Each new word takes the letter case of the one that it replaces."""
    by_lower = {old.lower(): new for old, new in changes.items()}

    def cased(found: re.Match[str]) -> str:
        new = by_lower[" ".join(found[0].lower().split())]
        if found[0].isupper():
            return new.upper()
        return new.title() if found[0].istitle() else new.lower()

    return name_pattern(*changes).sub(cased, text)
