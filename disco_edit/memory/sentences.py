"""Facts from a text file with one sentence a line."""

import re
import warnings
from collections.abc import Sequence

from disco_edit.datasets.cells import without_emphasis
from disco_edit.datasets.edits import FULL_STOP
from disco_edit.errors import InputError
from disco_edit.memory.facts import Fact, new_fact

_RULE = re.compile(r"[-=_*~#+—─\s]+|```\w*")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_HEADING = re.compile(r"#+\s")
_TITLE = re.compile(r"\*\*[^*]+\*\*|==.+==|--.+--|.*[:：]")
# Before a digit, > and + may belong to the sentence. So may the number of a single line.
_BULLET = re.compile(r"^(?:(?:[-*•]|[>+](?!\s+\d))\s+)+")
_NUMBER = re.compile(r"^\d{1,3}[.)]\s+")
_TAG = re.compile(r"<[!?/]?[A-Za-z][^<>]*>")
_QUESTION = re.compile(r"[?？]$")
QUESTION_WORD = re.compile(r"(?:who|what|which|when|where|why|how)\b", re.IGNORECASE)
_BARE_DELIMITER = re.compile(r"\||;\S|,[^\s\d]|\D,\d")


def is_question(text: str) -> bool:
    return bool(_QUESTION.search(text) or (QUESTION_WORD.match(text) and not _ends(text)))


def sentence_facts(text: str, origin: str) -> list[Fact]:
    """Headings, rules and the marks of a list are left out. Tables and markup are refused."""
    lines = [line.lstrip("\ufeff").strip() for line in text.splitlines()]
    sentences, headings = {}, []
    numbered = sum(bool(_NUMBER.match(line)) for line in lines) > 1 or "\n1. " in f"\n{text}"
    for number, (line, below) in enumerate(zip(lines, [*lines[1:], ""], strict=False), 1):
        if not line or _RULE.fullmatch(line):
            continue
        sentence = _BULLET.sub("", _NUMBER.sub("", line) if numbered else line)
        if "\t" in sentence or line.startswith("|"):
            raise _table_error(f"{origin}: line {number}: has tabs or pipes, as a table does.")
        if _TAG.match(line):
            raise InputError(f"{origin}: line {number}: is HTML or XML. Save it as plain text.")
        if _is_heading(line, below):
            headings.append(number)
        else:
            sentences[f"{origin}: line {number}"] = without_emphasis(sentence)
    if not sentences:
        raise InputError(f"{origin}: holds no sentences. Add at least one.")
    if _is_table(list(sentences.values())):
        first = next(iter(sentences.values()))
        raise _table_error(f"{origin}: looks like a table, with the columns {first[:200]!r}.")
    for where, sentence in sentences.items():
        if _QUESTION.search(sentence):
            raise InputError(
                f"{where}: {sentence[:80]!r} is a question. Write the fact as a sentence, or use "
                "a table with the columns prompt and target."
            )
    if headings:
        numbers = ", ".join(map(str, headings[:20])) + ", and more" * (len(headings) > 20)
        warnings.warn(f"{origin}: these lines are skipped as headings: {numbers}.", stacklevel=2)
    return [new_fact(sentence, where=where) for where, sentence in sentences.items()]


def _ends(text: str) -> bool:
    return bool(FULL_STOP.search(text))


def _is_heading(line: str, below: str) -> bool:
    is_title = _TITLE.fullmatch(line) or _UNDERLINE.fullmatch(below)
    return bool(_HEADING.match(line) or (is_title and not _ends(without_emphasis(line))))


def _is_table(lines: Sequence[str]) -> bool:
    """Every line has a delimiter that prose would not, or the first is a row of short names."""
    if len(lines) < 2:
        return False
    if all(_BARE_DELIMITER.search(line) for line in lines):
        return True
    return not _ends(lines[0]) and any(
        all(delimiter in line for line in lines)
        and all(len(name.split()) <= 2 for name in lines[0].split(delimiter))
        for delimiter in ",;"
    )


def _table_error(finding: str) -> InputError:
    return InputError(
        f"{finding} If it is one, give it a header with the columns prompt and target, "
        "or say which columns to read with --column prompt=NAME --column target=NAME."
    )
