"""A run's folder: claiming and locking it, its result files, and its checkpoint."""

import json
import logging
import platform
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import AfterValidator, BaseModel

from disco_edit.core.errors import InputError, one_line, validating
from disco_edit.core.files import (
    json_records,
    read_json,
    read_text,
    remove_temporary_files,
    replacing,
)

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
RESULTS, PREDICTIONS, SUMMARY = "results.json", "predictions.jsonl", "summary.json"
COUNTERFACTS, DELTA = "counterfacts.jsonl", "delta.safetensors"
GATE, CORPUS = "the gate", "the corpus"
"""Keys of a run's identity that can change with an upgrade. Such a run starts again by itself."""

_CHECKPOINT_VERSION = 2
_CHECKPOINT_FOLDER = ".journal"

T = TypeVar("T", bound=BaseModel)


def _supported(version: int) -> int:
    if version > FORMAT_VERSION:
        raise ValueError(f"format {version} is newer than this release. Upgrade it")
    return version


FormatVersion = Annotated[int, AfterValidator(_supported)]


def folder_name(value: object) -> str:
    return re.sub(r"[^\w.+-]", "-", str(value))


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Report a failure to write into --save_dir as an `InputError`."""
    try:
        yield
    except OSError as error:
        why = error.strerror or one_line(error)
        raise InputError(f"Cannot write to --save_dir {folder}: {why}. Choose another.") from error


def claim(folder: Path, overwrite: bool, extra_files: Iterable[str] = ()) -> None:
    """Check, before any work, that a run can be saved here without overwriting another."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    for name in (RESULTS, PREDICTIONS, SUMMARY, DELTA, *extra_files):
        if (folder / name).is_dir():
            raise InputError(f"{folder / name} is a folder. Choose another --save_dir.")
        if (folder / name).exists() and not overwrite:
            raise InputError(
                f"{folder / name} holds a finished run. "
                "Choose another --save_dir, or add --overwrite to replace it."
            )


@contextmanager
def locked(save_dirs: Sequence[Path]) -> Iterator[None]:
    """Keep other runs out of these folders. A clean exit removes their checkpoints."""
    finished = False

    def clean_up(save_dir: Path) -> None:
        if finished or not Checkpoint(save_dir).started:
            shutil.rmtree(save_dir / _CHECKPOINT_FOLDER, ignore_errors=True)

    with ExitStack() as stack:
        for save_dir in save_dirs:
            with writing(save_dir):
                try:
                    stack.enter_context(FileLock(save_dir / _CHECKPOINT_FOLDER / "lock", timeout=0))
                except Timeout:
                    raise InputError(f"Another run is writing to {save_dir}.") from None
                stack.callback(clean_up, save_dir)
                remove_temporary_files(save_dir)
                remove_temporary_files(save_dir / _CHECKPOINT_FOLDER)
        yield
        finished = True


def save(folder: Path, files: Mapping[str, Any], summary: Mapping[str, Any]) -> None:
    """Write the summary and each file's records, one a line. None appears until all are ready."""
    packages = ("disco-edit", "torch", "transformers", "sentence-transformers")
    versions = {"python": platform.python_version()} | {p: version(p) for p in packages}
    header = {"format_version": FORMAT_VERSION, "versions": versions}
    # The summary appears last, so a folder that has one has the rest.
    texts = {SUMMARY: json.dumps(header | dict(summary), indent=2, default=repr)}
    for name in files.keys() - {DELTA}:
        lines = [json.dumps(record) for record in files[name]]
        texts[name] = "[\n" + ",\n".join(lines) + "\n]" if name == RESULTS else "\n".join(lines)
    if DELTA in files:
        files[DELTA].save(folder / DELTA)
    with writing(folder):
        with ExitStack() as stack:
            for name, text in texts.items():
                stack.enter_context(replacing(folder / name)).write_text(text + "\n", "utf-8")
        for stale in {RESULTS, PREDICTIONS, DELTA} - files.keys():
            (folder / stale).unlink(missing_ok=True)


def result_files(folder: Path) -> list[Path]:
    return [folder / name for name in (RESULTS, PREDICTIONS) if (folder / name).exists()]


def result_file(run: Path) -> Path:
    if not run.is_dir():
        return run
    if found := result_files(run):
        return found[0]
    raise InputError(
        f"{run} holds neither {RESULTS} nor {PREDICTIONS}. "
        f"Name a run's folder; for a folder of several runs, write {run / '*'}."
    )


def read_lines(path: Path, record_type: type[T]) -> list[T]:
    """The records of a JSON Lines file that `save` wrote."""
    records = []
    for number, record in enumerate(json_records(read_text(path), str(path)), start=1):
        with validating(f"{path}: record {number}"):
            records.append(record_type.model_validate(record))
    if not records:
        raise InputError(f"{path}: holds no answers.")
    return records


def differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> str:
    """The keys whose values are not the same in both, for a message."""
    return ", ".join(key for key in {**first, **second} if first.get(key) != second.get(key))


class Checkpoint:
    """One file for each chunk. Jobs that run together have one, in the first job's folder."""

    def __init__(self, save_dir: Path) -> None:
        self._save_dir, self._folder = save_dir, save_dir / _CHECKPOINT_FOLDER
        self._header = self._folder / "run.json"

    @property
    def started(self) -> bool:
        return self._header.is_file() and bool(self._files())

    def resume(
        self, identity: Mapping[str, Any], restart: bool, drop_other_run: bool
    ) -> dict[int, list[Any]]:
        """The chunks that this same run has finished. Another run's are refused or dropped."""
        identity = {"format_version": _CHECKPOINT_VERSION, **identity}
        if self.started:
            stored = {} if restart else read_json(self._header)
            if not (keys := differing(stored, identity)):
                return {int(path.stem): read_json(path) for path in self._chunks()}
            if stored.get("format_version", _CHECKPOINT_VERSION) < _CHECKPOINT_VERSION:
                message = "The unfinished run in %s is from an earlier release, so it starts again."
            elif restart or drop_other_run or keys in (GATE, CORPUS):
                message = "The unfinished run in %s starts again."
            else:
                raise InputError(
                    f"{self._save_dir} holds an unfinished run that differs in: {keys}. Repeat "
                    "that run's command to resume it, or add --overwrite to start again."
                )
            logger.warning(message, self._save_dir)
        for path in self._files():
            path.unlink()
        self._write(self._header.name, json.dumps(identity).encode())
        return {}

    def add(self, number: int, rows: list[Any]) -> None:
        self._write(f"{number}.json", json.dumps(rows).encode())

    def add_tensors(self, name: str, data: bytes) -> None:
        """Keep the content of a safetensors file."""
        self._write(f"{name}.safetensors", data)

    def tensors(self, name: str) -> bytes | None:
        path = self._folder / f"{name}.safetensors"
        return path.read_bytes() if path.is_file() else None

    def _chunks(self) -> list[Path]:
        return [path for path in self._folder.glob("*.json") if path.stem.isdecimal()]

    def _files(self) -> list[Path]:
        return [*self._chunks(), *self._folder.glob("*.safetensors")]

    def _write(self, name: str, data: bytes) -> None:
        with writing(self._save_dir), replacing(self._folder / name) as temporary:
            temporary.write_bytes(data)
