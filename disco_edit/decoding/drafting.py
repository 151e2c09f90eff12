"""Prompt lookup: guess the next tokens from where the text's last tokens have stood before."""

from collections.abc import Sequence

import numpy as np

_LONGEST_MATCH = 4
_PASS_TOKENS = 4, 4, 4, 8  # in all rows of a pass, after a match of 1, 2, 3 and 4 tokens


def lookup(text: Sequence[int], rows: int) -> list[int]:
    """What followed the latest of the longest matches. Each of the rows will read the draft."""
    if 2 * rows > max(_PASS_TOKENS):
        return []
    tokens, draft = np.array(text), list[int]()
    ends = np.arange(len(tokens) - 1)
    for back in range(min(_LONGEST_MATCH, len(tokens))):
        ends = ends[(ends >= back) & (tokens[ends - back] == tokens[-1 - back])]
        if not len(ends):
            break
        draft = tokens[ends[-1] + 1 :][: max(0, _PASS_TOKENS[back] // rows - 1)].tolist()
    return draft
