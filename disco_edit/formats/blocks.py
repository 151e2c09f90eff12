"""The blocks that a document of any format is read into."""

import re
from typing import Literal, NamedTuple

FULL_STOP = re.compile(r"[.!。！][\"'”’)]*\s*$")
QUESTION_MARK = re.compile(r"[?？]$")

LABEL = 7
"""The level of a line that only looks like a heading, such as one in bold type."""


class Block(NamedTuple):
    kind: Literal["heading", "paragraph", "item", "row", "code"]
    text: str
    """A paragraph keeps its line breaks. A row has its table's header in it."""
    level: int = 0
    """A heading's level, with 0 for the title, or the number of lists around an item's own."""


def missing_extra(kind: str) -> str:
    return f"{kind} files need an extra. In the checkout, run: pip install '.[documents]'"
