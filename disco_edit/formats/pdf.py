"""The blocks of a PDF file, which records only where each line stands and in which font."""

import re
import warnings
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice, pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from disco_edit.core.errors import InputError, one_line
from disco_edit.core.pauses import AbandonedError, giving_way
from disco_edit.formats.blocks import FULL_STOP, LABEL, Block, missing_extra
from disco_edit.formats.html import unlabelled_rows

MAX_PAGES = 1000
MAX_UNPACKED = 256 * 2**20

_MARGIN = 0.08  # the share of a page's height that running heads and page numbers stand in
_CELL_WORDS = 4
_BULLET = re.compile(r"(?:[•◦▪●\uf0b7]|\(cid:\d+\)|[-–*](?= ))\s*")
_NUMBER = re.compile(r"\d{1,2}[.)](?: |$)")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


class _Line(NamedTuple):
    cells: list[str]
    """A row of a table has several."""
    box: tuple[int, int]
    """The numbers of its page and of its group of lines."""
    size: int
    bold: bool
    in_margin: bool

    @property
    def text(self) -> str:
        return " ".join(self.cells)


def pdf_blocks(path: Path) -> list[Block]:
    pages = _pages(path)
    if not any(pages):
        raise InputError(f"{path}: has no text. If it is a scan, run text recognition (OCR) on it.")
    if blank := [str(number) for number, lines in enumerate(pages, 1) if not lines]:
        numbers = ", ".join(blank[:20]) + ", and more" * (len(blank) > 20)
        warnings.warn(
            f"{path}: these pages have no text, and may be scans: {numbers}.", stacklevel=2
        )
    lines = _without_running_heads(pages)
    sizes: Counter[int] = Counter()
    for line in lines:
        sizes[line.size] += len(line.text)
    body = max(sizes, key=sizes.__getitem__, default=0)
    larger = sorted((size for size in sizes if size > body), reverse=True)
    blocks = []
    for is_table, run in groupby(lines, lambda line: len(line.cells) > 1):
        if is_table:
            blocks += unlabelled_rows([line.cells for line in run])
        else:
            blocks += [_block(own, larger) for own in _paragraphs(list(run))]
    return blocks


def _pages(path: Path) -> list[list[_Line]]:
    try:
        from pdfminer.high_level import extract_pages
        from pdfminer.layout import LAParams
        from pdfminer.pdfdocument import PDFEncryptionError
        from pdfminer.pdfpage import PDFPage
    except ImportError:
        raise InputError(f"{path}: {missing_extra('PDF')}") from None
    try:
        with path.open("rb") as file:
            _refuse_large_streams(path, file)
            if next(islice(PDFPage.get_pages(file), MAX_PAGES, None), None):
                raise InputError(
                    f"{path}: has more than {MAX_PAGES:,} pages, which is the limit. Split it."
                )
        pages = extract_pages(path, laparams=LAParams(all_texts=True))
        return [list(_lines(page)) for page in giving_way(pages)]
    except (InputError, AbandonedError):
        raise
    except PDFEncryptionError as error:
        raise InputError(f"{path}: is encrypted. Save a copy without a password.") from error
    except Exception as error:  # the parser raises errors of many types
        raise InputError(
            f"{path}: is damaged, or is no PDF file ({one_line(error)[:200]}). Export it again."
        ) from error


def _refuse_large_streams(path: Path, file: BinaryIO) -> None:
    """The parser unpacks a stream whole, with no limit. It leaves pictures packed."""
    from pdfminer.pdfdocument import PDFDocument
    from pdfminer.pdfexceptions import PDFObjectNotFound
    from pdfminer.pdfparser import PDFParser
    from pdfminer.pdftypes import LITERALS_FLATE_DECODE, PDFStream
    from pdfminer.psparser import LIT

    document, room = PDFDocument(PDFParser(file), caching=False), MAX_UNPACKED
    places = ((n, xref.get_pos(n)) for xref in document.xrefs for n in xref.get_objids())
    for number in {number for number, (container, *_) in places if container is None}:
        with suppress(PDFObjectNotFound, zlib.error):
            stream: Any = document.getobj(number)
            if not isinstance(stream, PDFStream) or stream.get("Subtype") is LIT("Image"):
                continue
            data = stream.rawdata or b""
            if stream.decipher:
                data = stream.decipher(number, stream.genno or 0, data, stream.attrs)
            for name, _ in stream.get_filters():
                if name in LITERALS_FLATE_DECODE:
                    data = zlib.decompressobj().decompress(data, room + 1)
            if (room := room - len(data)) < 0:
                raise InputError(
                    f"{path}: holds more than {MAX_UNPACKED // 2**20} MiB when unpacked, which is "
                    "the limit. Split it."
                )


def _boxes(container: Any) -> Iterator[Any]:
    from pdfminer.layout import LTFigure, LTTextBox

    for part in container:
        if isinstance(part, LTTextBox):
            yield part
        elif isinstance(part, LTFigure):
            yield from _boxes(part)


def _lines(page: Any) -> Iterator[_Line]:
    """Short texts side by side are a table's row. Long ones are columns of running text."""
    found, beside = [], defaultdict(list)
    for number, box in enumerate(_boxes(page)):
        for line in box:
            if text := " ".join(line.get_text().translate(_LIGATURES).split()):
                found.append((number, line, text))
                beside[round(line.y0 / 3)].append((line.x0, text))
    for number, line, text in found:
        row = sorted(beside[round(line.y0 / 3)])
        cells = [cell for _, cell in row]
        if len(cells[0].split()) > _CELL_WORDS or (
            len(cells) > 1 and FULL_STOP.search(cells[0]) and not _NUMBER.fullmatch(cells[0])
        ):
            cells = [text]
        elif (line.x0, text) != row[0]:
            continue
        elif _BULLET.fullmatch(cells[0]) or _NUMBER.fullmatch(cells[0]):
            cells = [" ".join(cells)]
        letters = [letter for letter in line if hasattr(letter, "fontname")]
        size = Counter(round(letter.size) for letter in letters).most_common(1)[0][0]
        bold = all("bold" in str(letter.fontname).lower() for letter in letters)
        in_margin = not _MARGIN < line.y0 / page.height < 1 - _MARGIN
        yield _Line(cells, (page.pageid, number), size, bold, in_margin)


def _without_running_heads(pages: list[list[_Line]]) -> list[_Line]:
    """A running head is in the margin of most pages, and differs at most in the page's number."""

    def pattern(line: _Line) -> str:
        return re.sub(rf"\b{line.box[0]}\b", "#", line.text, count=1)

    lines = [line for page in pages for line in page]
    counts = Counter(pattern(line) for line in lines if line.in_margin)
    repeated = {text for text, count in counts.items() if count > max(1, len(pages) / 2)}
    return [
        line
        for line in lines
        if not (line.in_margin and (line.text.isdigit() or pattern(line) in repeated))
    ]


def _paragraphs(lines: list[_Line]) -> list[list[_Line]]:
    """A sentence may go on in the next column or on the next page."""
    paragraphs = [lines[:1]]
    for last, line in pairwise(lines):
        new_page = line.box[0] != last.box[0]
        goes_on = not FULL_STOP.search(last.text) and (line.text[0].islower() or new_page)
        alike = line.size == last.size and (line.bold == last.bold or goes_on)
        is_item = _BULLET.match(line.text) or _NUMBER.match(line.text)
        if is_item or not (alike and (line.box == last.box or goes_on)):
            paragraphs.append([])
        paragraphs[-1].append(line)
    return paragraphs


def _block(lines: list[_Line], larger: list[int]) -> Block:
    first = lines[0]
    text = "".join(line.text + " " * (not re.search(r"\w-$", line.text)) for line in lines).strip()
    if len(lines) <= 2 and not FULL_STOP.search(text):
        if first.size in larger:
            return Block("heading", text, min(larger.index(first.size) + 1, LABEL))
        if all(line.bold for line in lines):
            return Block("heading", text, LABEL)
    if mark := _BULLET.match(text) or _NUMBER.match(text):
        return Block("item", text[mark.end() :])
    return Block("paragraph", text)
