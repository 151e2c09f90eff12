"""The documents in a file or a folder, read into facts that are passages."""

import gzip
import os
import re
import warnings
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from disco_edit.core.errors import InputError, one_line
from disco_edit.core.facts import Fact, new_fact
from disco_edit.core.files import read_text
from disco_edit.core.pauses import giving_way
from disco_edit.datasets.catalog import EDITS, locate
from disco_edit.datasets.edits import SCHEMA
from disco_edit.formats.blocks import FULL_STOP, Block
from disco_edit.formats.delimited import find_header
from disco_edit.formats.sources import looks_like_json, suffix_of
from disco_edit.formats.tables import MAX_LISTED, column_name, refuse_all
from disco_edit.ingest.passages import passages
from disco_edit.ingest.sentences import refuse_table, split_lines

_TEXT, _HTML, _BINARY = (".txt", ".md", ".markdown"), (".html", ".htm"), (".pdf", ".docx")
SUFFIXES = *_TEXT, *_HTML, *_BINARY
MAX_TEXT = 16 * 2**20
MAX_BINARY = 64 * 2**20
MAX_FILES = 5000

_HEAD = 2**16  # the bytes that tell prose from a table or JSON
_OTHER_DOCUMENTS = ".doc", ".odt", ".rtf", ".pages"
_STARTS_WITH_TAG = re.compile(r"\s*<(?:!doctype|\?xml|html|body|div|p|h1|table)\b", re.IGNORECASE)


def document_sources(source: str, *, columns: Mapping[str, str] | None = None) -> list[str]:
    """A document's `Fact.source`, or the start of those in a folder, which ends with a slash."""
    path = locate(source, EDITS)
    return [_folder_name(path)] if path.is_dir() else list(_documents(path, columns)[0])


def document_facts(
    path: Path, encoding: str | None = None, columns: Mapping[str, str] | None = None
) -> list[Fact] | None:
    """The passages of a document or of a folder's documents, or None for a table or JSON."""
    documents, skipped = _documents(path, columns)
    if not (documents or path.is_dir()):
        return None
    if skipped:
        names = ", ".join(skipped[:MAX_LISTED]) + ", and more" * (len(skipped) > MAX_LISTED)
        warnings.warn(
            f"{path}: these are skipped, since they are hidden, linked folders or no documents: "
            f"{names}. Import a table or JSON by its own name.",
            stacklevel=2,
        )
    facts, errors = [], []
    for source, file in documents.items():
        try:
            texts = passages(_blocks(file, encoding))
            facts += [new_fact(text, where=str(file), source=source) for text in giving_way(texts)]
        except InputError as error:
            errors.append(error)
            if len(errors) > MAX_LISTED:
                break
    refuse_all(errors)
    if not facts:
        raise InputError(f"{path}: holds no sentences. Add at least one that is no question.")
    return facts


def _documents(path: Path, columns: Mapping[str, str] | None) -> tuple[dict[str, Path], list[str]]:
    """The documents by their sources, and the names of what is skipped in a folder."""
    if not path.is_dir():
        if (suffix := suffix_of(path)) in _OTHER_DOCUMENTS:
            raise InputError(f"{path}: {suffix} files are not read. Save it as .docx.")
        is_table = (columns and suffix in _TEXT) or not _is_document(path)
        return {} if is_table else {path.name: path}, []
    documents, skipped = {}, []
    for number, file in enumerate(_entries(path), 1):
        if number > MAX_FILES:
            raise InputError(
                f"{path}: holds more than {MAX_FILES:,} files, which is the limit. "
                "Import its folders one by one."
            )
        name = file.relative_to(path).as_posix()
        if not _is_hidden(file.name) and file.is_file() and _is_document(file):
            documents[_folder_name(path) + name] = file
        else:
            skipped.append(name)
    return documents, skipped


def _folder_name(path: Path) -> str:
    return f"{Path(os.path.normpath(path.absolute())).name}/"


def _entries(folder: Path) -> Iterator[Path]:
    """Its files, and the hidden and linked folders, which are not entered."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}). Check its rights.")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        closed = [name for name in folders if _is_hidden(name) or Path(parent, name).is_symlink()]
        folders[:] = sorted(set(folders).difference(closed))
        yield from (Path(parent, name) for name in sorted([*files, *closed]))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$"))  # the second is the lock of a file that is open in Word


def _is_document(path: Path) -> bool:
    if (suffix := suffix_of(path)) not in _TEXT:
        return suffix in SUFFIXES
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            head = file.read(_HEAD)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read ({one_line(error)}). Check the file.") from error
    # The known columns and JSON's marks are ASCII, so this serves for any usual encoding.
    text = head.decode("ascii", "ignore").replace("\0", "")
    return not (text.strip() and (looks_like_json(text) or _is_table(text)))


def _is_table(text: str) -> bool:
    """Whether it has known columns. A page that has such a table among its prose is a document."""
    header = find_header(text, SCHEMA)
    names = [column_name(cell) for cell in header.cells if cell]
    known = [name for name in map(SCHEMA.column, names) if name in SCHEMA.names]
    if header.delimiter == "|":
        lines = text.splitlines()
        above, below = (
            lines[: header.line],
            lines[header.line : -1 if len(text) > _HEAD / 2 else None],
        )
        prose = [*filter(FULL_STOP.search, above), *(line for line in below if "|" not in line)]
        if any(line.strip("` \t") and not line.startswith("#") for line in prose):
            return False
    return len(known) > 1 or bool(names == known and SCHEMA.first_names.intersection(known))


def _blocks(path: Path, encoding: str | None) -> list[Block]:
    # The parsers are slow to import, and only documents need them.
    from disco_edit.formats import html, markdown, pdf, word

    suffix, origin = suffix_of(path), str(path)
    _refuse_large(path, path.stat().st_size, MAX_BINARY if suffix in _BINARY else MAX_TEXT)
    if suffix in _BINARY:
        return pdf.pdf_blocks(path) if suffix == ".pdf" else word.word_blocks(path)
    text = read_text(path, encoding)
    _refuse_large(path, len(text), MAX_TEXT)
    if suffix in _HTML or (suffix == ".txt" and _STARTS_WITH_TAG.match(text)):
        return html.html_blocks(text, origin)
    blocks = markdown.markdown_blocks(text, origin, plain=suffix == ".txt")
    if all(block.kind == "paragraph" for block in blocks):
        refuse_table(text, origin)
    return split_lines(blocks)


def _refuse_large(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{path}: holds more than {limit // 2**20} MiB, which is the limit for such a "
            "document. Split it into smaller files."
        )
