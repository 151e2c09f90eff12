"""The blocks of an HTML page. Markdown and Word files are converted to HTML first."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from lxml import etree, html

from disco_edit.core.errors import InputError
from disco_edit.formats.blocks import FULL_STOP, LABEL, Block

_UNREAD = {
    *("head", "script", "style", "template", "noscript", "svg", "iframe"),
    *("nav", "button", "select", "s", "del", "strike"),
}
_UNREAD_STYLE = re.compile(r"line-through|display:\s*none|visibility:\s*hidden", re.IGNORECASE)
_HEADINGS = {f"h{level}": level for level in range(1, 7)} | {"summary": LABEL, "dt": LABEL}
_BLOCKS = {
    *html.defs.block_tags,
    *("main", "section", "article", "aside", "header", "footer", "figure", "details"),
    *_HEADINGS,
} - {"ins", "del"}
_MAX_COLUMNS = 100


def html_blocks(markup: str, origin: str) -> list[Block]:
    """What a reader sees, without comments, navigation and struck-out text."""
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    root = etree.fromstring(markup.encode(), parser)
    if fatal := parser.error_log.filter_from_fatals():
        raise InputError(f"{origin}: cannot be read whole ({fatal[0].message}). Simplify it.")
    if root is None:
        return []
    title = _line(root.findtext("head/title") or "") if root.find(".//h1") is None else ""
    for element in list(filter(_is_unread, root.iterdescendants())):
        element.drop_tree()
    for element in root.iter("br", "sup", *_BLOCKS):
        if element.tag == "sup":  # or else 10² would read as 102
            element.text = "^" * (element.text or "").isdigit() + (element.text or "")
        else:
            element.tail = f"\n{element.tail or ''}"
    main = root.find(".//main")
    return [Block("heading", title)] * bool(title) + list(_blocks(root if main is None else main))


def _is_unread(element: Any) -> bool:
    return bool(
        element.tag in _UNREAD
        or element.get("hidden") is not None
        or element.get("role") == "navigation"
        or "headerlink" in element.get("class", "")
        or _UNREAD_STYLE.search(element.get("style", ""))
    )


def _line(text: str) -> str:
    return " ".join(text.split())


def _text(element: Any) -> str:
    return _line("".join(element.itertext()))


def _is_inline(node: Any) -> bool:
    return isinstance(node, str) or next(node.iter(*_BLOCKS), None) is None


def _blocks(parent: Any) -> Iterator[Block]:
    nodes = [parent.text or "", *(node for child in parent for node in (child, child.tail or ""))]
    for inline, run in groupby(nodes, _is_inline):
        if inline:
            yield from _paragraph(list(run))
        else:
            yield from (block for element in run for block in _element(element) if block.text)


def _paragraph(nodes: list[Any]) -> Iterator[Block]:
    text = "".join(node if isinstance(node, str) else "".join(node.itertext()) for node in nodes)
    if text := "\n".join(filter(None, map(_line, text.splitlines()))):
        first, _, rest = text.partition("\n")
        bold = (_text(node) for node in nodes if getattr(node, "tag", "") in ("b", "strong"))
        is_bold = next(bold, "").rstrip(":") == first.rstrip(":")
        if is_bold and not (FULL_STOP.search(first) or rest[:1].islower()):
            yield Block("heading", first, LABEL)
            text = rest
        if text:
            yield Block("paragraph", text)


def _element(element: Any) -> Iterator[Block]:
    if element.tag in _HEADINGS:
        yield Block("heading", _text(element), _HEADINGS[element.tag])
    elif element.tag == "pre":
        yield Block("code", "".join(element.itertext()).strip("\n").rstrip())
    elif element.tag == "li":
        yield from _item(element)
    elif element.tag == "table" and not element.xpath(".//table | .//h1 | .//h2 | .//h3"):
        yield from _table(element)
    elif element.get("class") == "admonition-title":
        yield Block("paragraph", f"{_text(element)}:")
    else:
        yield from _blocks(element)


def _item(element: Any) -> Iterator[Block]:
    """The number of a lone item may belong to its sentence, as that of a German date does."""
    parent = element.getparent()
    start = parent.get("start") if element.getprevious() is element.getnext() is None else None
    for is_own, run in groupby(_blocks(element), lambda b: b.kind in ("paragraph", "heading")):
        if is_own:
            text = _line(" ".join(block.text for block in run))
            yield Block("item", f"{start}. {text}" if start else text)
        else:
            yield from (block._replace(level=block.level + 1) for block in run)


def _table(table: Any) -> Iterator[Block]:
    if (caption := table.find("caption")) is not None:
        yield Block("paragraph", f"{_text(caption).rstrip(':.')}:")
    rows = list(table.iter("tr"))
    grid = list(_grid(rows))
    count = next((n for n, row in enumerate(rows) if not _is_header(row)), 0)
    if not count:
        yield from unlabelled_rows(grid)
        return
    names = [
        " ".join(dict.fromkeys(row[column] for row in grid[:count] if column < len(row))).strip()
        for column in range(max(map(len, grid)))
    ]
    for cells in grid[count:]:
        named = zip(names, cells, strict=False)
        yield Block("row", "; ".join(f"{n}: {cell}" if n else cell for n, cell in named if cell))


def unlabelled_rows(rows: list[list[str]]) -> list[Block]:
    """Nothing says whether the first row is a header, so it stands above each of the others."""
    lines = [" | ".join(cells) for cells in rows if any(cells)]
    return [Block("row", text) for text in [f"{lines[0]}\n{own}" for own in lines[1:]] or lines]


def _is_header(row: Any) -> bool:
    return not row.xpath("td//text()[normalize-space()][not(ancestor::b or ancestor::strong)]")


def _grid(rows: list[Any]) -> Iterator[list[str]]:
    """A merged cell gives its text to each of its rows and columns."""
    spans: dict[int, tuple[int, str]] = {}
    for number, row in enumerate(rows):
        spans = {column: span for column, span in spans.items() if span[0] > number}
        column = 0
        for cell in row.iterchildren("td", "th"):
            for _ in range(max(1, min(_span(cell, "colspan"), _MAX_COLUMNS - column))):
                while column in spans:
                    column += 1
                spans[column] = number + _span(cell, "rowspan"), _text(cell)
        yield [spans.get(own, (0, ""))[1] for own in range(max(spans, default=-1) + 1)]


def _span(cell: Any, name: str) -> int:
    value = cell.get(name, "")[:4]
    return int(value) if value.isdecimal() else 1
