"""A document's blocks as passages, each of which can be read without the others.

A list item follows its lead-in and the items around it, as in `Never bring: Pets: cats`. A table's
row has its header, as in `Room: Attic; Price: $80`. A long paragraph is split between sentences.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from packaging.version import Version

from disco_edit.core.facts import MAX_CHARACTERS
from disco_edit.core.text import both_ends, sentences
from disco_edit.formats.blocks import FULL_STOP, LABEL, QUESTION_MARK, Block
from disco_edit.ingest.changelogs import release_of

_CONTEXT = 600  # the most characters of headings and lead-ins before a passage's own text
_TITLE_WORDS = 8
_SECTION_NUMBER = re.compile(r"^(\d+(?:\.\d+)*)\.(?= )")  # its stop would end a sentence
_ANNOUNCES = re.compile(r"\b(?:following|follows|these|below)\b", re.IGNORECASE)
_STARTS_WITH_VERSION = re.compile(r"(?:\[|v|version |release )?\d+\.\d+\S*(?:$| [-–(\d])", re.I)
_CUTS = r"(?<=[.?!])\s+|(?<=[。？！])|\n", r"\s+"  # between sentences, or else between words


class _Heading(NamedTuple):
    text: str
    level: int
    release: Version | None


class _Section(NamedTuple):
    headings: list[_Heading]
    blocks: list[Block]

    def release(self) -> tuple[tuple[str, ...], Version | None]:
        """The release that it belongs to, after the headings above that release."""
        texts = tuple(heading.text for heading in self.headings)
        found = [(texts[:n], own.release) for n, own in enumerate(self.headings) if own.release]
        return found[-1] if found else (texts, None)


def passages(blocks: list[Block]) -> list[str]:
    """In the order of the page, except that a changelog's releases go from oldest to newest."""
    texts = []
    for section in _oldest_first(_sections(_with_typed_headings(blocks))):
        title = _title([heading.text for heading in section.headings])
        for lead_ins, text in _with_lead_ins(_joined(section.blocks)):
            context = both_ends("".join(map(_before, filter(None, [title, *lead_ins]))), _CONTEXT)
            texts += [context + part for part in _parts(text, MAX_CHARACTERS - len(context))]
    return texts


def _title(headings: list[str]) -> str:
    """The nearest heading is first, since each sentence is judged with its passage's start."""
    if len(headings) < 2:
        return "".join(headings)
    return f"{headings[-1]} ({', '.join(headings[:-1])})"


def _with_typed_headings(blocks: list[Block]) -> Iterator[Block]:
    """A question, a version or a short title on a line of its own heads the text below it."""
    for number, block in enumerate(blocks):
        below, text = blocks[number + 1 : number + 2], block.text
        is_line = block.kind == "paragraph" and "\n" not in text and not FULL_STOP.search(text)
        if not (is_line and below and len(sentences(text)) == 1):
            yield block
        elif _STARTS_WITH_VERSION.match(text) and below[0].kind != "heading":
            yield Block("heading", text, LABEL - 1)
        elif QUESTION_MARK.search(text) and below[0].kind != "heading":
            yield Block("heading", text, LABEL + 1)
        elif _is_title(text) and below[0].kind == "paragraph" and FULL_STOP.search(below[0].text):
            yield Block("heading", text, LABEL)
        else:
            yield block


def _is_title(text: str) -> bool:
    words = text.split()
    capitalised = all(word[0].isupper() for word in words if len(word) > 3) and words[-1].istitle()
    return ":" not in text and (len(words) <= 2 or (len(words) <= 4 and capitalised))


def _sections(blocks: Iterable[Block]) -> list[_Section]:
    sections = [_Section([], [])]
    for block in blocks:
        if block.kind != "heading":
            sections[-1].blocks.append(block)
            continue
        headings, level = sections[-1].headings, block.level
        text = _SECTION_NUMBER.sub(r"\1", block.text.rstrip(":"))
        release = release_of(text) if len(text.split()) <= _TITLE_WORDS else None
        if release and _STARTS_WITH_VERSION.match(text):  # some put a patch under the next release
            level = min([level, *(h.level for h in headings if _STARTS_WITH_VERSION.match(h.text))])
        above = [heading for heading in headings if heading.level < level]
        if headings and headings[-1].level >= max(level, LABEL) and not sections[-1].blocks:
            # A line in bold type with nothing under it is a statement.
            sections[-1] = _Section(headings[:-1], [Block("paragraph", headings[-1].text)])
        sections.append(_Section([*above, _Heading(text, level, release)], []))
    headings, last = sections[-1]
    if headings and headings[-1].level >= LABEL and not last:
        sections[-1] = _Section(headings[:-1], [Block("paragraph", headings[-1].text)])
    return sections


def _oldest_first(sections: list[_Section]) -> Iterator[_Section]:
    for _, run in groupby(sections, lambda section: section.release()[0]):
        yield from sorted(run, key=lambda section: section.release()[1] or Version("0.dev0"))


def _joined(blocks: list[Block]) -> list[Block]:
    """Code stays with the text before it, and so does a paragraph that a colon announces."""
    groups: list[list[Block]] = []
    for block in blocks:
        last = groups[-1][-1] if groups else None
        is_announced = last and last.kind == block.kind == "paragraph" and last.text.endswith(":")
        if block.kind != "code" and block.kind != "row":
            block = block._replace(text=" ".join(block.text.split()))
        if last and (block.kind == "code" or is_announced):
            groups[-1].append(block)
        else:
            groups.append([block])
    return [own[0]._replace(text="\n".join(block.text for block in own)) for own in groups]


def _with_lead_ins(blocks: list[Block]) -> Iterator[tuple[list[str], str]]:
    """Each block's text, after the sentences that lead to its list or its table."""
    lead_ins: dict[int, str] = {}
    for number, block in enumerate(blocks):
        depth = _depth(block)
        lead_ins = {level: text for level, text in lead_ins.items() if level < depth}
        above, below = list(lead_ins.values()), blocks[number + 1 : number + 2]
        *earlier, last = sentences(block.text) or [""]
        if below and _depth(below[0]) > depth and (depth >= 0 or _leads_to(last, below[0])):
            lead_ins[depth] = last
            if not earlier and not FULL_STOP.search(last) and len(last) < _CONTEXT / 3:
                continue  # it is whole in each passage below it
        if above or earlier or not QUESTION_MARK.search(last):
            yield above, block.text


def _depth(block: Block) -> int:
    return block.level if block.kind in ("item", "row") else -1


def _leads_to(sentence: str, block: Block) -> bool:
    """A whole sentence leads to a list if it says so, or if the items are no sentences."""
    if _ANNOUNCES.search(sentence) or not FULL_STOP.search(sentence):
        return True
    return block.kind == "item" and not FULL_STOP.search(block.text)


def _before(context: str) -> str:
    return f"{context} " if context[-1] in ":?!.：？。" else f"{context}: "


def _parts(text: str, size: int) -> Iterator[str]:
    start = 0
    while len(text) - start > size:
        window = text[start : start + size]
        ends = ([cut.end() for cut in re.finditer(pattern, window)] for pattern in _CUTS)
        end = next(filter(None, ends), [size])[-1]
        yield from filter(None, [window[:end].strip()])
        start += end
    yield from filter(None, [text[start:].strip()])
