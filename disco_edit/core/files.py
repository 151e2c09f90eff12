"""Reading a user's text and JSON within fixed limits, and where and how the package writes."""

import gzip
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from platformdirs import user_cache_path

from disco_edit.core.errors import FieldPath, InputError, field_error, one_line

_PACKAGE = Path(__file__).parents[1]
# A wheel holds data/ and hparams/ inside the package, a checkout beside it.
BUNDLED = _PACKAGE if (_PACKAGE / "hparams").is_dir() else _PACKAGE.parent

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 32
SURROGATE = re.compile("[\ud800-\udfff]")
HALF_A_CHARACTER = "holds half of a Unicode character (a lone surrogate). Retype or remove it."

_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it."
_VALUE_START = re.compile(r"[^\s\ufeff]")
_REPEATED = object()


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """The text of a file, by default in UTF-8, unpacked first if its name ends in `.gz`."""
    path = Path(path)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            fits = path.stat().st_size <= MAX_BYTES
            data = stream.read(MAX_BYTES + 1) if fits else b""
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{path}: not a whole gzip file ({one_line(error)}). "
            "Pack it again, or take .gz off its name if it is plain text."
        ) from error
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or one_line(error)
        raise InputError(f"{path}: cannot be read ({reason}). Check the path.") from error
    if not fits or len(data) > MAX_BYTES:
        raise InputError(
            f"{path}: holds more than {MAX_BYTES // 2**20} MiB of text, which is the limit. "
            "Split it into smaller files."
        )
    advice = (
        "Save it as UTF-8 text (in a spreadsheet, as 'CSV UTF-8'). "
        "For a data file, --encoding can name another encoding, such as cp1252 or utf-16."
    )
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line}: not {encoding or 'UTF-8'}. {advice}") from error
    except (LookupError, ValueError) as error:
        raise InputError(
            f"--encoding {encoding}: not a text encoding. Name one such as cp1252 or utf-16."
        ) from error
    if "\0" in text:
        raise InputError(f"{path}: holds NUL bytes, as UTF-16 and binary files do. {advice}")
    return text


def read_json(path: str | Path) -> Any:
    """The one JSON value that a file holds."""
    values = _parse(read_text(path), str(path), json.JSONDecoder(object_pairs_hook=_mark_repeats))
    if len(values) != 1:
        raise InputError(f"{path}: holds {len(values)} JSON values. It must hold exactly one.")
    _check(values[0], str(path))
    return values[0]


def json_records(text: str, origin: str) -> list[Any]:
    """The items of a JSON list, or the values of JSON Lines.

    Numbers come back as they are spelt, so that a target of 3.10 keeps its zero.
    """
    decoder = json.JSONDecoder(
        object_pairs_hook=_mark_repeats,
        parse_int=str,
        parse_float=str,
        parse_constant=lambda name: None if name == "NaN" else name,
    )
    records = _parse(text, origin, decoder)
    if len(records) == 1 and isinstance(records[0], list):
        records = records[0]
    for number, record in enumerate(records, 1):
        _check(record, f"{origin}: record {number}")
    return records


def _parse(text: str, origin: str, decoder: json.JSONDecoder) -> list[Any]:
    values: list[Any] = []
    end = 0
    while start := _VALUE_START.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            record = f"record {len(values) + 1}, " if values else ""
            raise InputError(
                f"{origin}: {record}line {error.lineno}, column {error.colno}: not valid JSON "
                f"({error.msg.removesuffix(' at')}). Check the quotes, commas and brackets there."
            ) from error
        except RecursionError:
            raise InputError(f"{origin}: {_TOO_DEEP}") from None
        except ValueError as error:
            raise InputError(f"{origin}: a number has too many digits. Quote it.") from error
        values.append(value)
    return values


def _mark_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        fields[name] = _REPEATED if name in fields else value
    return fields


def _check(value: Any, where: str, path: FieldPath = ()) -> None:
    """Refuse what `json` lets through: deep nesting, repeated keys and lone surrogates."""
    if isinstance(value, (dict, list)):
        if len(path) >= MAX_DEPTH:
            raise InputError(f"{where}: {_TOO_DEEP}")
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if _is_broken(key) or _is_broken(item):
                raise field_error(where, (*path, key), HALF_A_CHARACTER)
            if item is _REPEATED:
                raise field_error(where, (*path, key), "is given twice. Keep one.")
            if isinstance(item, (dict, list)):
                _check(item, where, (*path, key))


def _is_broken(value: object) -> bool:
    return isinstance(value, str) and not value.isascii() and bool(SURROGATE.search(value))


def cache_dir() -> Path:
    """The folder for anything that can be computed or downloaded again."""
    return Path(os.environ.get("DISCO_EDIT_CACHE") or user_cache_path("disco-edit"))


def remove_temporary_files(folder: Path) -> None:
    """Remove what `replacing` left in a killed process. No other process may be writing there."""
    for path in folder.glob(".*." + "[0-9a-f]" * 32):
        path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once it is written whole."""
    temporary = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
