"""What a DisentQA model reads and writes: `question: … context: …` and its labelled answers."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

CONTEXTUAL, PARAMETRIC = "contextual", "parametric"
UNANSWERABLE = "unanswerable"
INPUT = "question: {question}\ncontext: {context}"

_LABEL = re.compile(rf"({CONTEXTUAL}|{PARAMETRIC}):")
_ANY_LABEL = re.compile(rf"(question|context|{CONTEXTUAL}|{PARAMETRIC}):")


def literal(text: str) -> str:
    """Escape any label in a user's text, with a space before its colon."""
    return _ANY_LABEL.sub(r"\1 :", text)


def special_token_escape(tokenizer: Any) -> Callable[[str], str]:
    """T5 also has its special tokens as ordinary pieces, so `</s>` is escaped with a space."""
    spellings = re.compile("|".join(map(re.escape, tokenizer.all_special_tokens)))
    return lambda text: spellings.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)


def asked(question: str) -> str:
    """A question ends in one question mark, as in the authors' data."""
    return question.strip().rstrip("?") + "?"


def write_input(question: str, context: str) -> str:
    return INPUT.format(question=literal(asked(question)), context=literal(context))


def write_output(answers: Mapping[str, str]) -> str:
    return "\n".join(f"{label}: {literal(answer)}" for label, answer in answers.items())


def parse_output(output: str, labels: Sequence[str]) -> dict[str, str] | None:
    """The answers, or None unless the output is exactly these labels, each with some text."""
    before, *parts = (part.strip() for part in _LABEL.split(output))
    if before or parts[::2] != list(labels) or not all(parts):
        return None
    return dict(zip(labels, parts[1::2], strict=True))
