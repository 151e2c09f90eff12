"""Conversations made from single questions: what a user says next, and what a program adds."""

import json
from collections.abc import Sequence
from dataclasses import replace
from random import Random

import yaml

from disco_edit.core.facts import Fact
from disco_edit.core.files import BUNDLED, read_text
from disco_edit.core.messages import Message
from disco_edit.core.text import words
from disco_edit.datasets.labelled import LabelledQuestion
from disco_edit.recall.features import Passage
from disco_edit.recall.training.examples import sentence
from disco_edit.recall.training.groups import Group
from disco_edit.recall.training.mining import MinedQuestion


class Conversations:
    def __init__(self, groups: Sequence[Group]) -> None:
        self._turns = yaml.safe_load(read_text(BUNDLED / "data" / "gate" / "turns.yaml"))
        self._alone = {
            group: [one for one in group.questions if not (one.history or one.later)]
            for group in groups
        }
        self._openers = [
            (group, question, fact)
            for group, questions in self._alone.items()
            for question in questions
            for fact in group.facts
            if question.facts == (fact.prompt,) and question.kind == "answer"
        ]

    def __call__(self, random: Random) -> MinedQuestion:
        """A question is answered from its fact, and the user goes on."""
        group, asked, fact = random.choice(self._openers)
        opener = fact.prompt if fact.target and random.random() < 0.3 else asked.question
        history = _exchange(opener, self._reply(fact, random))
        other, following = random.choice(group.facts), random.choice(self._alone[group])
        if random.random() < 0.15 and other.target and other is not fact:
            history = [*_exchange(other.prompt, self._reply(other, random)), *history]
        if random.random() < 0.1:
            history += _exchange(*(self._say(k, random) for k in ("acknowledgements", "welcomes")))

        def said(text: str, kind: str, history: Sequence[Message] = history) -> MinedQuestion:
            prompts = () if kind == "none" else (fact.prompt,)
            return MinedQuestion(group, LabelledQuestion(text, prompts, history, kind=kind))

        if (turn := random.random()) < 0.13:
            return said(self._say("doubts", random), "yes-no")
        if turn < 0.21:
            doubt = self._say("doubts_with_value", random)
            return said(doubt.replace("{value}", self._wrong(fact, random)), "yes-no")
        if turn < 0.39:
            return said(self._say("reuses", random), "infer")
        if turn < 0.46:
            return said(self._say("acknowledgements", random), "none")
        if turn < 0.56 and fact.target:  # the reply was outdated, and the user asks again
            reply = self._reply(replace(fact, target=self._wrong(fact, random)), random)
            return said(asked.question, "answer", _exchange(fact.prompt, reply))
        if turn < 0.62:  # the doubt is about a reply that used no fact
            _, asked, elsewhere = random.choice(self._openers)
            history += _exchange(asked.question, self._reply(elsewhere, random))
            if elsewhere not in group.facts:
                return said(self._say(random.choice(("doubts", "reuses")), random), "none")
        if turn < 0.7 and other.target:
            following = LabelledQuestion(other.prompt, (other.prompt,), kind="answer")
        elif turn < 0.78 and (stranger := random.choice(self._openers))[0] is not group:
            following = LabelledQuestion(stranger[1].question, ())
        if turn > 0.9:
            return MinedQuestion(group, _with_data(following, other, random))
        switch = self._say("switches", random) if random.random() < 0.2 else ""
        text = f"{switch} {following.question}".strip()
        return MinedQuestion(group, replace(following, question=text, history=history))

    def _say(self, kind: str, random: Random) -> str:
        return str(random.choice(self._turns[kind]))

    def _reply(self, fact: Fact, random: Random) -> str:
        stated = sentence(Passage(fact.prompt, fact.target), random)
        if stated and random.random() < 0.7:
            return stated.prompt
        frame = self._say("replies", random) if random.random() < 0.5 else "{answer}"
        return frame.replace("{answer}", fact.target or fact.prompt)

    def _wrong(self, fact: Fact, random: Random) -> str:
        """The target with other digits, or else another fact's short target."""
        if any(map(str.isdigit, fact.target)) and len(fact.target.split()) < 6:
            return "".join(random.choice("123456789") if c.isdigit() else c for c in fact.target)
        targets = [other.target for _, _, other in random.choices(self._openers, k=20)]
        return min(targets, key=lambda target: len(target.split()) or 99)


def _exchange(question: str, reply: str) -> list[Message]:
    return [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]


def _with_data(question: LabelledQuestion, other: Fact, random: Random) -> LabelledQuestion:
    """A program has added a JSON object, one of whose fields speaks of another fact."""
    names = sorted(words(other.prompt), key=len)[-3:]
    fields = [("id", str(random.randrange(10**5))), ("channel", "web"), ("locale", "en-GB")]
    fields = random.sample(fields, random.randrange(3))
    value = random.choice((" ".join(other.target.split()[:2]), str(random.randrange(10**7))))
    fields.append(("_".join(random.sample(names, min(len(names), random.choice((1, 2))))), value))
    parts = [json.dumps(dict(random.sample(fields, len(fields)))), question.question]
    return replace(question, question="\n".join(random.sample(parts, 2)))
