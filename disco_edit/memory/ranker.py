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

_REFUSED = -2.0  # below this logit, the judge has seen a difference that the encoder cannot


def signals(matches: Sequence[Match], verdicts: Sequence[Verdict]) -> Tensor:
    """(candidates, signals). Stored weights follow this order. A conversation has its own."""
    logits = np.array([verdict.logit for verdict in verdicts], np.float32)
    leads = lead(logits, same_answer(matches), _REFUSED)
    rows = []
    for match, logit, ahead in zip(matches, logits.tolist(), leads.tolist(), strict=True):
        row = [1, logit, min(logit - _REFUSED, 0), min(ahead, 0), *(match.pair.evidence or ())]
        rows.append([*row, *(value * bool(match.pair.history) for value in row)])
    return torch.tensor(rows)


def probabilities(
    weights: Tensor, matches: Sequence[Match], verdicts: Sequence[Verdict]
) -> list[float]:
    return (signals(matches, verdicts) @ weights).sigmoid().tolist()
