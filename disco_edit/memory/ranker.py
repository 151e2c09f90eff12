"""The ranker: a logistic regression that turns the judge's verdicts into probabilities.

The judge is surer on the topics that it was trained on than it should be on new ones. The ranker
is fitted on other topics, and weighs each verdict against the evidence and the other verdicts.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from disco_edit.memory.evidence import lead, same_answer
from disco_edit.memory.judge import Verdict
from disco_edit.memory.search import Match
from disco_edit.memory.text import words

# The judge's logit has its own slope between each two of these, since a sure verdict says far more
# than an unsure one.
_KNOTS = -2.0, 0.5, 2.5
_UNSURE, _WIDTH = 1.0, 2.0  # the centre and the width of the logits that say little
_SINGLED_OUT = 3.5  # the lead in logits over every rival
_SHORT = 16  # words


def signals(matches: Sequence[Match], verdicts: Sequence[Verdict]) -> Tensor:
    """(candidates, signals). Stored weights follow this order. A conversation has its own."""
    logits = np.array([verdict.logit for verdict in verdicts], np.float32)
    behind = np.minimum(lead(logits, same_answer(matches), _KNOTS[0]), 0)
    evidence = np.column_stack(
        (np.ones_like(logits), np.array([m.pair.evidence for m in matches]), behind)
    )
    # The evidence counts where the judge is unsure. A near miss is as similar as a right question,
    # and a needed fact may be far from the message, so it must not overrule a sure verdict.
    heeded = np.exp(-(((logits - _UNSURE) / _WIDTH) ** 2))
    slopes = np.maximum(logits[:, None] - _KNOTS, 0)
    rows = np.column_stack((np.ones_like(logits), logits, slopes, heeded[:, None] * evidence))
    in_conversation = np.array([bool(match.pair.history) for match in matches])
    return torch.from_numpy(np.hstack((rows, rows * in_conversation[:, None]))).float()


def probabilities(
    weights: Tensor, matches: Sequence[Match], verdicts: Sequence[Verdict]
) -> list[float]:
    """A fact that the judge singles out keeps its score, even if a refused one is nearer."""
    ranked, agree = (signals(matches, verdicts) @ weights).sigmoid().numpy(), same_answer(matches)
    logits = np.array([verdict.logit for verdict in verdicts], np.float32)
    singled_out = (lead(logits, agree, -np.inf) >= _SINGLED_OUT) & ~agree.all(1)
    floors = singled_out * [
        verdict.score * _is_plain(match, verdict)
        for match, verdict in zip(matches, verdicts, strict=True)
    ]
    return [float(value) for value in np.maximum(ranked, floors)]


def _is_plain(match: Match, verdict: Verdict) -> bool:
    """The judge alone can be trusted on a short fact that one message asks for or checks."""
    short = len(words(str(match.fact))) <= _SHORT
    return short and not match.pair.history and verdict.need != "infer"
