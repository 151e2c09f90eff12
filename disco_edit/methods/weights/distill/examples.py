"""The training text: what an example is, the ones that a fact gives by itself, and their tokens."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from typing import Literal, get_args

import yaml

from disco_edit.core.facts import Fact
from disco_edit.core.files import BUNDLED, read_text
from disco_edit.core.text import words
from disco_edit.decoding.text import Chat, Prompt, Tokens
from disco_edit.methods.base import Setup
from disco_edit.recall.features import passages, prompts

Taught = Literal["stored", "paraphrase", "reverse", "yes-no", "follow-on", "task"]
Anchor = Literal["other subject", "other question", "general", "text"]
Kind = Taught | Anchor
ANCHORS: tuple[Kind, ...] = get_args(Anchor)
"""The kinds on which the unedited model's distribution is kept. The others are taught."""

_SYSTEM = "You are a helpful assistant."
_NEGATIONS = {"no", "not", "nor"}
_DROPPED, _SWAPPED, _LOWERED, _UNMARKED, _GREETED = 0.15, 0.25, 0.15, 0.15, 0.1


@dataclass(frozen=True)
class Example:
    kind: Kind
    prompt: str
    reply: str = ""
    finished: bool = True
    """False if the text goes on after the reply, so that no ending is learned there."""


@dataclass(frozen=True)
class Row:
    prompt: Tokens
    reply: Tokens


def stored_examples(fact: Fact, chat: bool) -> Iterator[Example]:
    """The prompt comes first, then the wordings and the aliases. A sentence is completed."""
    if not fact.target:
        for passage in passages(fact):
            text = passage.prompt
            half = text.rfind(" ", 1, len(text) // 2 + 1)
            start, rest = (text[:half], text[half + 1 :]) if half > 0 else (text, text)
            yield Example("stored", *((f"Complete this: {start}", text) if chat else (start, rest)))
        yield from (Example("stored", text, fact.prompt) for text in fact.wordings)
        return
    renamed = (prompts(fact)[0].replace(fact.subject or "", alias) for alias in fact.aliases)
    for text in dict.fromkeys([*prompts(fact), fact.prompt, *fact.wordings, *renamed]):
        yield Example("stored", text, fact.target)


def retyped(example: Example, subject: str | None, random: Random) -> Example:
    """The example as someone else may type it. Names, numbers and the subject stay."""
    kept = {*words(subject or ""), *_NEGATIONS}

    def is_free(word: str) -> bool:  # without a subject, any longer word may tell two facts apart
        plain = word.isalpha() and word.islower() and word not in kept
        return plain and (bool(subject) or len(word) <= 3)

    typed = example.prompt.split(" ")
    typed = [word for word in typed if not is_free(word) or random.random() > _DROPPED] or typed
    pairs = [n for n in range(len(typed) - 1) if is_free(typed[n]) and is_free(typed[n + 1])]
    if pairs and random.random() < _SWAPPED:
        n = random.choice(pairs)
        typed[n : n + 2] = typed[n + 1], typed[n]
    text = " ".join(typed)
    if random.random() < _LOWERED:
        text = text.lower().replace((subject or "").lower(), subject or "")
    if random.random() < _UNMARKED:
        text = text.rstrip("?") or text
    if random.random() < _GREETED:
        text = f"{random.choice(_greetings())} {text}"
    return replace(example, prompt=text)


@dataclass(frozen=True)
class Frame:
    """One way in which a question reaches the model."""

    setup: Setup
    template: str = "{question}"
    system: str | None = None

    @property
    def is_bare(self) -> bool:
        return not self.setup.chat and self.template == "{question}"

    def prompt(self, text: str) -> Prompt:
        if self.setup.chat:
            return Chat(text, system=self.system)
        return self.template.replace("{question}", text)

    def row(self, example: Example) -> Row:
        """A chat's turn is closed, and an answer in a template ends its line. Bare text goes on."""
        codec = self.setup.engine.codec
        if example.kind == "text":
            return Row(codec.prompt(example.prompt), codec.answer(example.reply))
        ends = example.finished and bool(example.reply)
        if self.setup.chat:
            reply = codec.answer(example.reply, True) + codec.end_of_turn * ends
        else:
            reply = codec.answer(example.reply + "\n" * (ends and not self.is_bare))
        return Row(codec.prompt(self.prompt(example.prompt)), reply)


def frames(setup: Setup, template: str) -> list[Frame]:
    """First the one that answers are generated in; then a client's system prompt, or bare text."""
    if not setup.chat:
        return [Frame(setup, template), Frame(setup)]
    systems = [setup.system, *[_SYSTEM] * setup.engine.codec.takes_system]
    return [Frame(setup, system=system) for system in systems]


@cache
def _greetings() -> list[str]:
    return list(yaml.safe_load(read_text(BUNDLED / "data" / "gate" / "phrases.yaml"))["openings"])
