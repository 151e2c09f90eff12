"""A question as the gate reads it: the user's request, and what was said before and after it."""

import json
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from disco_edit.core.errors import InputError
from disco_edit.core.files import SURROGATE
from disco_edit.core.text import QUESTION_WORD, both_ends, sentences, windows, words

MAX_QUESTION = 20_000  # characters

_EXCERPTS = 24, 24, 14, 14, 14, 14  # the tokens that are read of each earlier turn, the last first
_TURN = 4000  # the characters of an earlier turn in which its excerpt is looked for
_LATER_TURNS, _QUESTIONS = 8, 3
_FURTHER_QUESTION = re.compile(rf"(?<=\w),? and (?={QUESTION_WORD.pattern})", re.IGNORECASE)
_PROSE = 4  # a value in a JSON object is taken for a person's text from this many words
# A JSON object or a list of them, perhaps after a label that opens its line.
_JSON = re.compile(r'(?:^\w+(?: \w+)?: *)?((?:\[\s*)?\{)(?=\s*")', re.MULTILINE)
_BLOCK_END = re.compile(r" *(?:$|\r|</)", re.MULTILINE)
_MOST_OBJECTS = 200  # that are tried in one message
INSTRUCTING = "system", "developer"
_ROLES = *INSTRUCTING, "user", "assistant", "tool"

Message = Mapping[str, str]
Asked = str | Sequence[Message]


@dataclass(frozen=True)
class Conversation:
    messages: Sequence[Message]
    """They end with the user's question."""
    later: Sequence[Message] = ()
    """What an agent has done about it so far: its own messages, and the results of its tools."""

    @classmethod
    def of(cls, question: Asked, where: str = "the question") -> "Conversation":
        """From a question or chat messages."""
        given = [{"role": "user", "content": question}] if isinstance(question, str) else question
        if isinstance(given, Sequence):  # an assistant's call of a tool may have no content
            given = [
                as_text(t) if isinstance(t, dict) and t.get("tool_calls") else t for t in given
            ]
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
    def to_reply_to(cls, messages: Asked) -> "Conversation":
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
        turns = [t["content"] for t in self.messages[:-1] if t["role"] not in INSTRUCTING]
        texts = [
            both_ends(text, _TURN) for text in (*turns, self._request_and_data[1]) if text.strip()
        ]
        return texts[-len(_EXCERPTS) :]

    @property
    def questions(self) -> list["Conversation"]:
        """Where the request asks several questions, each of the last few in the place of it."""
        parts = [own for text in sentences(self.request) for own in _FURTHER_QUESTION.split(text)]
        asked = [part for part in parts if part.endswith("?") or QUESTION_WORD.match(part)]
        return [
            Conversation([*self.messages[:-1], {"role": "user", "content": part}])
            for part in asked[-_QUESTIONS:]
            if len(asked) > 1 and len(words(part)) > 2 and len(self.request) <= _TURN
        ]

    @property
    def results(self) -> list[str]:
        """The last of the turns after the request, the newest first."""
        texts = [turn["content"] for turn in self.later if turn["role"] not in INSTRUCTING]
        return [both_ends(text, MAX_QUESTION) for text in texts[::-1][:_LATER_TURNS]]

    @cached_property
    def _request_and_data(self) -> tuple[str, str]:
        text, prose, data, place, end = self.question, list[str](), [], 0, 0
        for _ in range(_MOST_OBJECTS):
            if not (found := _JSON.search(text, place)):
                break
            place, start = found.end(), found.start()
            with suppress(ValueError, RecursionError):
                value, place = json.JSONDecoder().raw_decode(text, found.start(1))
                # An object in the middle of a line is part of a sentence or of code.
                if text[start - 1 : start] in "\n" or _BLOCK_END.match(text, place):
                    prose += [text[end:start], *_prose(value)]
                    data.append(text[start : (end := place)])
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
    elif isinstance(value, str) and _is_prose(value):
        yield SURROGATE.sub("", value)


def _is_prose(text: str) -> bool:
    is_identifier = text.isascii() and " " not in text
    return not is_identifier and (
        text.endswith("?") or sum(map(str.isalpha, words(text))) >= _PROSE
    )


def as_text(turn: Mapping[str, Any]) -> Message:
    """A message of OpenAI's API as text: without its images, and with its tools' arguments."""

    def field(items: object, name: str) -> list[Any]:
        listed = items if isinstance(items, list) else []
        return [item.get(name) for item in listed if isinstance(item, Mapping)]

    if isinstance(content := turn.get("content"), str) and not turn.get("tool_calls"):
        return {"role": str(turn.get("role")), "content": content}
    functions = field(turn.get("tool_calls"), "function")
    texts = content, *field(content, "text"), *field(functions, "arguments")
    said = "\n".join(text for text in texts if isinstance(text, str))
    return {"role": str(turn.get("role")), "content": said}


def readable(messages: Sequence[Message]) -> list[Message]:
    """What the gate can read of any client's messages: of a long question, only its two ends."""
    asked = [number for number, message in enumerate(messages) if message["role"] == "user"]
    question = both_ends(messages[asked[-1]]["content"], MAX_QUESTION) if asked else ""
    if not question.strip():
        return []
    earlier, later = messages[: asked[-1]], messages[asked[-1] + 1 :]
    return [*earlier, {"role": "user", "content": question}, *later]


def _is_message(message: object) -> bool:
    return isinstance(message, Mapping) and all(
        isinstance(message.get(key), str) for key in ("role", "content")
    )
