"""A text file that has one sentence a line, told from wrapped text and from a table."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from disco_edit.core.errors import InputError
from disco_edit.formats.blocks import FULL_STOP, Block

_PLAINLY = 0.75  # the share of lines that must each be one sentence
_ABBREVIATION = re.compile(r"\b(?:[A-Z]|Dr|Mrs?|Ms|St|No|e\.g|i\.e|vs|approx)\.$")
_INNER_STOP = re.compile(r"[^\W\d]{3}[.!] [^a-z]|。.")
_REFERS_BACK = re.compile(r"(?:This|These|That|However|But|Otherwise|Except)\b")
_BARE_DELIMITER = re.compile(r"\||;\S|,[^\s\d\"'”’]|\D,\d|\w[.?!]?\t+\S")
_ROW = re.compile(r"[?？][,;\t]\s*\S")
_LIST_MARK = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")


def split_lines(blocks: list[Block]) -> list[Block]:
    """The blocks with a paragraph for each line, if the file plainly has one sentence a line."""
    paragraphs = [block.text.split("\n") for block in blocks if block.kind == "paragraph"]
    ends = [end for lines in paragraphs for end in _sentence_ends(lines)]
    single = [not _INNER_STOP.search(line) for lines in paragraphs for line in lines]
    has_structure = any(block.kind in ("row", "code") for block in blocks)
    if has_structure or any(sum(own) < _PLAINLY * len(own) for own in (ends, single)):
        return blocks
    return [part for block in blocks for part in _split(block)]


def _sentence_ends(lines: Sequence[str]) -> list[bool]:
    """For each line break, whether a sentence ends there. Some people type no full stops."""
    if not any(FULL_STOP.search(line) or line[0].islower() for line in lines):
        return [True] * (len(lines) - 1)
    return [
        line.endswith((":", "?")) or bool(FULL_STOP.search(line) and not _ABBREVIATION.search(line))
        for line in lines[:-1]
    ]


def _split(block: Block) -> Iterator[Block]:
    if block.kind != "paragraph":
        yield block
        return
    lines = block.text.split("\n")
    pairs = enumerate(zip(_sentence_ends(lines), lines[1:], strict=True), 1)
    cuts = [number for number, (ends, line) in pairs if ends and not _REFERS_BACK.match(line)]
    for start, end in pairwise([0, *cuts, len(lines)]):
        yield Block("paragraph", " ".join(lines[start:end]))


def refuse_table(text: str, origin: str) -> None:
    """Refuse rows of cells that have no known header, since they would be read as sentences."""
    numbered = enumerate(text.splitlines(), 1)
    lines = {n: _LIST_MARK.sub("", line).strip() for n, line in numbered if line.strip()}
    rows = [number for number, line in lines.items() if _ROW.search(line)]
    if rows or (lines and _is_table(list(lines.values()))):
        number = rows[0] if rows else min(lines)
        raise InputError(
            f"{origin}: line {number}: looks like a table's row: {lines[number][:200]!r}. If it is "
            "one, give the table a header with the columns prompt and target, or say which "
            "columns to read with --column prompt=NAME --column target=NAME."
        )


def _is_table(lines: Sequence[str]) -> bool:
    """Every line has a delimiter that prose would not, or the first is a row of short names."""
    has_stop = bool(FULL_STOP.search(lines[0]))
    if all(_BARE_DELIMITER.search(line) for line in lines):
        return len(lines) > 1 or not has_stop
    return (len(lines) > 1 and not has_stop) and any(
        all(delimiter in line for line in lines)
        and all(len(name.split()) <= 2 for name in lines[0].split(delimiter))
        for delimiter in ",;"
    )
