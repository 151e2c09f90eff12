"""A question as the gate reads it: the user's request, and what was said before and after it."""

import json
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from disco_edit.datasets.labelled import Message
from disco_edit.errors import InputError
from disco_edit.memory.text import windows, words

MAX_QUESTION = 20_000  # characters

_EXCERPTS = 24, 24, 14, 14, 14, 14  # the tokens that are read of each earlier turn, the last first
_TURN = 4000  # the characters of an earlier turn in which its excerpt is looked for
_PROSE = 4  # a value in a JSON object is taken for a person's text from this many words
_OBJECT = re.compile(r'^(?:[\w ]+:)? *(\{)(?=\s*")', re.MULTILINE)
_ROLES = "system", "user", "assistant", "tool"

Question = str | Sequence[Message]


@dataclass(frozen=True)
class Conversation:
    messages: Sequence[Message]
    """They end with the user's question."""
    later: Sequence[Message] = ()
    """What an agent has done about it so far: its own messages, and the results of its tools."""

    @classmethod
    def of(cls, question: Question, where: str = "the question") -> "Conversation":
        """From a question or chat messages."""
        given = [{"role": "user", "content": question}] if isinstance(question, str) else question
        if not isinstance(given, Sequence) or not all(map(_is_message, given)):
            raise InputError(
                f"{where}: must be some text, or a list of messages that each have a 'role' and "
                f"text as their 'content', not {reprlib.repr(question)}."
            )
        asked = [number for number, message in enumerate(given) if message["role"] == "user"]
        if not asked:
            raise InputError(f"{where}: no message has the role 'user'. Add the question as one.")
        conversation = cls(given[: asked[-1] + 1], given[asked[-1] + 1 :])
        if not (text := conversation.question).strip():
            raise InputError(f"{where}: must be some text, not {reprlib.repr(text)}.")
        if len(text) > MAX_QUESTION:
            raise InputError(
                f"{where}: {text[:40]!r}... has {len(text)} characters, "
                f"and the limit is {MAX_QUESTION}."
            )
        return conversation

    @classmethod
    def to_reply_to(cls, messages: Question) -> "Conversation":
        """From the messages that a model is to continue, of which none may be left out."""
        conversation = cls.of(messages, "the conversation")
        if conversation.later:
            raise InputError("the conversation: its last message must have the role 'user'.")
        for number, message in enumerate(conversation.messages, start=1):
            if message["role"] not in _ROLES:
                raise InputError(
                    f"the conversation: message {number} has the role {message['role']!r}. "
                    f"Use one of {', '.join(_ROLES)}."
                )
        return conversation

    @property
    def question(self) -> str:
        return self.messages[-1]["content"]

    @property
    def request(self) -> str:
        """The question without the JSON objects that a program or its user has put around it."""
        return self._request_and_data[0]

    @cached_property
    def earlier(self) -> list[str]:
        """The last turns before the request, without the system prompt, and then its data."""
        turns = [t["content"] for t in self.messages[:-1] if t["role"] in ("user", "assistant")]
        texts = [text[:_TURN] for text in (*turns, self._request_and_data[1]) if text.strip()]
        return texts[-len(_EXCERPTS) :]

    @cached_property
    def _request_and_data(self) -> tuple[str, str]:
        text, prose, data, end = self.question, list[str](), [], 0
        for found in _OBJECT.finditer(text):
            if found.start() >= end:
                with suppress(ValueError, RecursionError):
                    value, stop = json.JSONDecoder().raw_decode(text, found.start(1))
                    prose += [text[end : found.start()], *_prose(value)]
                    data.append(text[found.start() : (end := stop)])
        request = "\n".join([*prose, text[end:]]).replace("```json", "```").strip("`\n\r\t ")
        return (request, " ".join(data)) if data and words(request) else (text, "")


class History:
    """Earlier turns, cut down for each fact to the parts that are most about it."""

    def __init__(self, turns: Sequence[str]) -> None:
        sized = zip(reversed(turns), _EXCERPTS, strict=False)
        parts = [windows(turn, size) for turn, size in sized][::-1]
        self._turns = [{part: set(words(part)) for part in own} for own in parts if own]

    def about(self, fact: str) -> str:
        """Long words count most, since they are the rarer ones."""
        wanted = set(words(fact))
        return " ".join(
            max(turn, key=lambda part: sum(len(word) ** 2 for word in turn[part] & wanted))
            for turn in self._turns
        )


def _prose(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _prose(item)
    elif isinstance(value, str) and sum(word.isalpha() for word in value.split()) >= _PROSE:
        yield value


def _is_message(message: object) -> bool:
    return isinstance(message, Mapping) and all(
        isinstance(message.get(key), str) for key in ("role", "content")
    )
