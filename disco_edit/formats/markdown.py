"""The blocks of Markdown, and of plain text, whose lists and headings are typed the same way.

Markdown is CommonMark with tables, struck-out text and `!!!` notes. With front matter, its `title`
is a heading and Liquid tags are dropped.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import Any

import yaml
from lxml.html.defs import tags
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from disco_edit.formats.blocks import Block
from disco_edit.formats.html import html_blocks

_BULLET = re.compile(r"^([ \t]*)[•◦▪](?=\s)", re.MULTILINE)
_SIGN = re.compile(r"^(?=[>+] +\d)", re.MULTILINE)  # as in "> 50 seats", which is no quotation
_SHIELD = "\ufeff"  # it hides a sign from the parser, and is taken out afterwards
_TAB = re.compile(r'^( *)=== (?=")', re.MULTILINE)  # MkDocs indents a tab as it does a note
_CODE_OR_LIQUID = re.compile(
    r"(```.*?```|`[^`\n]+`)|\{%-? *comment *-?%\}.*?(?:endcomment *-?%\}|\Z)|\{%.{0,500}?%\}",
    re.DOTALL,
)
_TAG_NAME = re.compile(r"</?([\w-]+)")
_NOT_IN_PLAIN_TEXT = "code", "html_block", "html_inline", "entity", "escape", "link", "reference"


def markdown_blocks(text: str, origin: str, *, plain: bool = False) -> list[Block]:
    """In `plain` text, tags, backslashes, underscores and single asterisks are text."""
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    text = re.sub(r"\r\n?", "\n", text).replace(_SHIELD, "")
    if plain:
        parser.disable(_NOT_IN_PLAIN_TEXT)
    else:
        parser.use(admon_plugin)
        text = _TAB.sub(r"\1!!! tab ", text)
    if (settings := _front_matter(text)) is not None:
        parser.use(front_matter_plugin)
        text = _CODE_OR_LIQUID.sub(lambda found: found[1] or "", text)
    tokens = parser.parse(_SIGN.sub(_SHIELD, _BULLET.sub(r"\1-", text)))
    for token in tokens:
        _keep_literal_marks(token.children or (), plain)
    markup = parser.renderer.render(tokens, parser.options, {}).replace(_SHIELD, "")
    title = (settings or {}).get("title")
    head = f"<title>{escape(title)}</title>" if isinstance(title, str) else ""
    return html_blocks(f"<html><head>{head}</head><body>{markup}", origin)


def _front_matter(text: str) -> dict[str, Any] | None:
    """Sentences between two rules are no front matter."""
    if text.startswith("---\n") and (end := text.find("\n---", 3, 20_000)) > 0:
        with suppress(yaml.YAMLError, RecursionError):
            settings = yaml.load(text[4:end], yaml.BaseLoader)
            return settings if isinstance(settings, dict) else None
    return None


def _keep_literal_marks(tokens: Sequence[Token], plain: bool) -> None:
    """`List<String>` holds no tag, and `__init__` is not in bold type."""
    for token in tokens:
        if token.type == "html_inline":
            if (name := _TAG_NAME.match(token.content)) and name[1].lower() not in tags:
                token.type = "text"
        elif plain and token.tag == "em":
            token.type, token.content = "text", token.markup
    for start, word, end in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if start.markup == end.markup == "__" and word.content.isidentifier():
            start.type = end.type = "text"
            start.content = end.content = "__"
