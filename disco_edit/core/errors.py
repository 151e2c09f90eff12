"""The error that bad input raises, and the helpers that word it, also for one field of a record."""

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches

from pydantic import ValidationError

FieldPath = tuple[str | int, ...]

COLUMN_ADVICE = "--column FIELD=NAME reads a field from a column of any name."

# Our words for the types of pydantic's errors.
_PROBLEMS = {
    "missing": "is missing. Add it",
    "model_type": "must be an object with named fields. Write it as {...}",
    "dict_type": "must be an object with named fields. Write it as {...}",
    "extra_forbidden": "is not known. Check its spelling, or remove it",
    "list_type": "must be a list. Write it as [...]",
}


class InputError(ValueError):
    """Something that the user gave us is wrong. The message says where, and what to do."""

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))  # several bad rows have a line each


class ContextLengthError(InputError):
    """A prompt and its answer do not fit into the model's window."""


class UpstreamError(InputError):
    """The server that was asked in place of a local model gave no answer."""

    def __init__(self, message: str, late: bool = False) -> None:
        super().__init__(message)
        self.late = late


class TableRecord(str):
    """How a message names a record of a table. It also knows where the sheet shows the record."""

    row: str
    columns: Mapping[str, str]
    """For each field, the letter of its column."""
    problem: str
    """Why the row's cells cannot be trusted, or nothing."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to a wrong `word`, or else every choice."""
    known = list(dict.fromkeys(choices))
    if meant := nearest(word, known):
        return f"Did you mean {meant!r}?"
    return f"Choose from: {', '.join(known)}."


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that is spelt most like `word`, if any is close."""
    known = {choice.lower(): choice for choice in choices}
    return next((known[one] for one in get_close_matches(word.lower(), known, n=1)), None)


def one_line(error: BaseException | str) -> str:
    """Another library's message, folded so that it fits into one of ours."""
    return " ".join(str(error).split()) or type(error).__name__


def field_name(path: FieldPath) -> str:
    """How a message names a field, such as `locality.Reasoning[0].prompt`."""
    name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
    return name.removeprefix(".")


def field_error(where: str, path: FieldPath, problem: str) -> InputError:
    field = f"field {field_name(path)!r}: " if path else ""
    if isinstance(where, TableRecord):
        column = where.columns.get(field_name(path[:1]))
        problem += f" See {where.row}, column {column}." if column else f" See {where.row}."
    return InputError(f"{where}: {field}{problem}")


@contextmanager
def validating(where: str | Callable[[str], str], *parents: str) -> Iterator[None]:
    """Raise pydantic's first complaint in the block as an `InputError`.

    `where` names the record. For settings, it is a function that names the place of a key.
    """
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        problem = _PROBLEMS.get(first["type"], first["msg"].removeprefix("Value error, "))
        if first["type"] == "missing" and isinstance(first["input"], dict) and first["input"]:
            problem += f", or rename one of {reprlib.repr(list(first['input']))}"
            if not callable(where) and not parents and len(first["loc"]) == 1:
                problem += f". {COLUMN_ADVICE}"
        problem = problem.removesuffix(".") + "."
        if callable(where):
            raise InputError(f"{where(str(first['loc'][0]))}: {problem}") from None
        raise field_error(where, (*parents, *first["loc"]), problem) from None
