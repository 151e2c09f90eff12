"""Both streams' log-distributions, and what a rule makes of them: likelihoods and explanations."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from disco_edit.core.errors import InputError
from disco_edit.decoding.model_runner import indices
from disco_edit.decoding.pairs import Output, TokenScore
from disco_edit.decoding.rules import Masks, Rule, disco_marks
from disco_edit.decoding.text import Codec

NOT_FINITE = "The model's output is not finite. Use the dtype float32 or bfloat16."

EPSILON = 0.01
"""The share of the edited stream in the mixture, where a rule clips scores to zero."""

_TOP = 3  # tokens shown for the score, and as many for the informed stream


class Distributions(NamedTuple):
    """Each row is a request at one step, or a position of one teacher-forced answer."""

    informed: Tensor
    plain: Tensor
    masks: Masks

    def row(self, number: int) -> "Distributions":
        informed, plain, *masks = (part[number : number + 1] for part in self._parts)
        return Distributions(informed, plain, Masks(*masks))

    def at(self, tokens: Tensor) -> Tensor:
        """Each row's two log-probabilities and two masks for one token: (rows, 4)."""
        return torch.cat([part.gather(1, tokens[:, None]).float() for part in self._parts], 1)

    def checked(self) -> "Distributions":
        """One bad logit spreads to its whole row, so the first column is enough to check."""
        if (self.informed[:, 0].isnan() | self.plain[:, 0].isnan()).any():
            raise InputError(NOT_FINITE)
        return self

    @property
    def _parts(self) -> tuple[Tensor, ...]:
        return self.informed, self.plain, *self.masks


def log_probabilities(logits: Tensor) -> Tensor:
    """Rules work in float32, whatever the model's precision."""
    return logits.float().log_softmax(-1)


def token_mask(sets: Sequence[Collection[int]], like: Tensor) -> Tensor:
    """One row of booleans over the vocabulary for each set of tokens."""
    size = like.shape[-1]
    mask = torch.zeros(len(sets) * size, dtype=torch.bool, device=like.device)
    places = [row * size + token for row, tokens in enumerate(sets) for token in tokens]
    return mask.index_fill_(0, indices(places, like.device), True).view(-1, size)


def log_distribution(rule: Rule, both: Distributions, tokens: Tensor | None = None) -> Tensor:
    """log p at each position of a teacher-forced text, finite and blind to later tokens.

    V_out holds the original stream's best tokens up to and including each position. Where the
    rule's normalised scores q have zeros, p = (1 − ε)·q + ε·p_edited; elsewhere p = q.
    With one of `tokens` for each position, only their column is returned.
    """
    if rule.reads_outdated:
        best = both.plain.max(-1).indices.tolist()
        outdated = token_mask([set(best[: n + 1]) for n in range(len(best))], both.plain)
        both = both._replace(masks=both.masks._replace(outdated=outdated))
    log_q = rule.logits(rule(*both)).log_softmax(-1)
    clipped = ~(log_q.amin(-1, keepdim=True) > -math.inf)
    log_p = both.informed
    if tokens is not None:
        log_q, log_p = (whole.gather(1, tokens[:, None]) for whole in (log_q, log_p))
    if not clipped.any():
        return log_q
    log_q = torch.where(log_q.isnan(), log_p, log_q)  # every score was zero
    mixed = torch.logaddexp(log_q + math.log(1 - EPSILON), log_p + math.log(EPSILON))
    return torch.where(clipped, mixed, log_q)


def candidates(
    rule: Rule, step: Distributions, chosen: int, contrasted: bool, codec: Codec
) -> list[TokenScore]:
    """The chosen token first. `step` has one row."""
    scores, marks = rule.probabilities(rule(*step)), rule.marks(*step)
    leaders = torch.cat([scores, step.informed]).topk(_TOP).indices.flatten().tolist()
    return [
        TokenScore(
            token=codec.spell(token),
            informed=float(step.informed[0, token].exp()),
            plain=float(step.plain[0, token].exp()) if contrasted else None,
            score=float(scores[0, token]),
            marks=tuple(name for name, marked in marks.items() if marked[0, token]),
            chosen=token == chosen,
        )
        for token in dict.fromkeys([chosen, *leaders])
    ]


def trace(
    rule: Rule, answer: Output, per_token: Tensor, contrasted: Sequence[bool], codec: Codec
) -> list[TokenScore]:
    """The answer's own tokens, from what `Distributions.at` gave for each."""
    informed, plain, outdated, target = per_token[: len(answer.ids)].T
    # DISCO's marks are the only ones that follow from a single token's values.
    masks = Masks(outdated.bool(), target.bool())
    marks = rule.marks(informed, plain, masks) if rule.marker is disco_marks else {}
    rows = zip(answer.ids, informed.exp().tolist(), plain.exp().tolist(), answer.probs, strict=True)
    return [
        TokenScore(
            token=codec.spell(token),
            informed=p_informed,
            plain=p_plain if contrasted[step] else None,
            score=score,
            marks=tuple(name for name in marks if marks[name][step]),
            chosen=True,
        )
        for step, (token, p_informed, p_plain, score) in enumerate(rows)
    ]
