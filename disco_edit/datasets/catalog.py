"""Benchmarks by name: where each is published, and where its copy is kept."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from disco_edit.core.errors import InputError, one_line, suggest
from disco_edit.core.files import BUNDLED, cache_dir, read_json

HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Benchmark:
    """A published file, pinned by commit and checksum."""

    file: str
    """Its path in the data folder."""
    revision: str
    """`owner/repository/commit` on GitHub."""
    path: str
    sha256: str

    def fetch(self) -> Path:
        """The checked local copy, downloaded if there is none."""
        import pooch  # slow to import, and only names need it

        copy, url = self._place(), f"{HOST}/{self.revision}/{self.path}"
        try:
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                pooch.retrieve(url, f"sha256:{self.sha256}", fname=copy.name, path=copy.parent)
            intact = pooch.file_hash(str(copy)) == self.sha256
        except (OSError, ValueError) as error:
            raise InputError(
                f"{copy}: could not be fetched from {url} ({one_line(error)}). Try again, or save "
                "the file there yourself; DISCO_EDIT_DATA chooses the folder."
            ) from error
        if not intact:  # pooch would overwrite it, and it may be the user's own work
            raise InputError(
                f"{copy}: differs from the published file, whose SHA-256 is {self.sha256}. "
                "Delete it to have it downloaded again, or give its path to read it as it is."
            )
        return copy

    def _place(self) -> Path:
        """Where a copy is or can be written. $DISCO_EDIT_DATA is preferred to the cache."""
        cached = cache_dir() / "data" / self.file
        if not (folder := os.environ.get("DISCO_EDIT_DATA")):
            return cached
        chosen = Path(folder).expanduser() / self.file
        if os.access(chosen, os.F_OK) or (not os.access(cached, os.F_OK) and _can_create(chosen)):
            return chosen
        return cached


def _pinned(kind: str) -> dict[str, Benchmark]:
    pins = read_json(BUNDLED / "data" / "benchmarks.json")[kind]
    return {name: Benchmark(**fields) for name, fields in pins.items()}


EDITS: dict[str, Benchmark | Path] = {"demo": BUNDLED / "data" / "demo.json", **_pinned("edits")}
QUESTIONS = _pinned("questions")
GATE_DATA = _pinned("gate")
"""Files in layouts of their own, which the gate's training and its benchmark read."""


def locate(source: str | Path, names: Mapping[str, Benchmark | Path]) -> Path:
    """The file for a path or for one of `names`. An existing file takes precedence."""
    path, name = Path(source), str(source).lower()
    # Unlike `Path.exists`, `os.access` takes a name of any length. A folder is not a benchmark.
    if os.access(path, os.F_OK) and not (name in names and path.is_dir()):
        return path
    if entry := names.get(name):
        return entry if isinstance(entry, Path) else entry.fetch()
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{source}: no such file. Check the path.")
    if name in EDITS or name in QUESTIONS:
        holds, wanted = ("edits", "questions") if name in EDITS else ("questions", "edits")
        raise InputError(f"{source}: holds {holds}, not {wanted}. Choose from: {', '.join(names)}.")
    raise InputError(f"{source}: no such file or benchmark. {_close_names(name, names)}")


def _close_names(name: str, names: Collection[str]) -> str:
    """Several are listed, since the nearest in spelling to a test set may be a training set."""
    family, near = re.split(r"[\W_]", name)[0], get_close_matches(name, names)
    close = [known for known in names if known in near or known.split("-")[0] == family]
    return f"Did you mean {' or '.join(map(repr, close))}?" if close else suggest(name, names)


def _can_create(path: Path) -> bool:
    nearest = next(folder for folder in path.absolute().parents if os.access(folder, os.F_OK))
    return os.access(nearest, os.W_OK)
