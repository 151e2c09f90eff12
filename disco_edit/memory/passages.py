"""A fact as the passages that are searched and judged. A paragraph has one for each sentence."""

from dataclasses import dataclass

from disco_edit.memory.facts import Fact
from disco_edit.memory.text import mentions, opening, sentences, tokens, windows

_WHOLE = 36  # a text of up to this many tokens is not split
_SENTENCE = 64  # a longer sentence is cut into parts of this many tokens
_TOPIC = 14  # the tokens from the start of a paragraph that come before its later sentences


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
