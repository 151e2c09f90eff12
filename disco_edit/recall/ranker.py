"""The ranker: a logistic regression on the judge's verdicts and on the evidence from search.

The encoder knows far more paraphrases than the judge, and the judge sees one fact at a time. So
the judge is also given each candidate's evidence: how near it is, and how it stands among the
others. The judge is surer on the topics that it was trained on than it should be on new ones. The
ranker is fitted on other topics, and weighs each verdict against the evidence and its rivals.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from disco_edit.core.text import words
from disco_edit.recall.encoder import Vectors
from disco_edit.recall.features import Evidence, prompts
from disco_edit.recall.judge import Verdict
from disco_edit.recall.search import Match, Search

_CENTRING = 0.6  # the share of the candidates' mean that is taken for their common topic
_NO_RIVAL = 0.15  # the similarity that a lead is measured from where no rival is nearer
_SHARPNESS = 8  # of the softmax by which the candidates vote for an answer

# The judge's logit has its own slope between each two of these, since a sure verdict says far more
# than an unsure one.
_KNOTS = -2.0, 0.5, 2.5
_UNSURE, _WIDTH = 1.0, 2.0  # the centre and the width of the logits that say little
_SINGLED_OUT = 3.5  # the lead in logits over every rival
_SHORT = 16  # words


def with_evidence(search: Search, matches: Sequence[Match]) -> list[Match]:
    agree, near = _same_answer(matches), _similarities(search, matches)
    prompt, passage, own_prompt, own_passage, whole, in_context, last_turns = near.T
    votes = np.exp(_SHARPNESS * (own_prompt + own_passage) / 2)
    compared = np.maximum(prompt, passage), whole, in_context
    columns = (
        prompt,
        passage,
        own_prompt,
        own_passage,
        *(own - np.maximum(_best_rival(own, agree), _NO_RIVAL) for own in compared),
        last_turns,
        agree @ votes / votes.sum(),
        np.array([_overlap(search, match) for match in matches]),
    )
    return [
        replace(match, pair=replace(match.pair, evidence=Evidence._make(row)))
        for match, row in zip(matches, np.column_stack(columns).tolist(), strict=True)
    ]


def _same_answer(matches: Sequence[Match]) -> NDArray[np.bool_]:
    """(candidates, candidates). Facts with one target are no rivals, since either will do."""
    answers = [match.fact.target or match.fact.prompt for match in matches]
    return np.array([[one == other for other in answers] for one in answers])


def _best_rival(values: Vectors, agree: NDArray[np.bool_]) -> Vectors:
    """For each candidate, the highest value among its rivals, or -inf if it has none."""
    rivals: Vectors = np.where(agree, -np.inf, values).max(1)
    return rivals


def _similarities(search: Search, matches: Sequence[Match]) -> Vectors:
    """(candidates, 7). Centring is done on the similarities, so that it suits any encoder."""
    scale, queries, parts = search.encoder.similarity, search.vectors, search.parts
    stored = [search.index.vectors(search.index.by_id[match.fact.id]) for match in matches]
    topic = np.mean([rows[0] for rows in stored], 0)
    share = _CENTRING * len(matches) / (len(matches) + 2)
    square = share**2 * scale(topic @ topic)

    def from_topic(vectors: Vectors) -> tuple[Vectors, Vectors]:
        """The products with the topic's vector, and the distances from it."""
        products = share * scale(vectors @ topic)
        return products, np.sqrt(1 - 2 * products + square)

    query_products, query_distances = from_topic(queries[:parts])
    found = []
    for match, rows in zip(matches, stored, strict=True):
        plain, count = scale(rows @ queries.T), len(prompts(match.fact))
        products, distances = from_topic(rows)
        centred = plain[:, :parts] - products[:, None] - query_products + square
        centred /= np.outer(distances, query_distances)
        whole = plain[:, search.request_rows].mean(1).max()
        around = plain[:, parts:].max(0)[::-1] if len(queries) > parts else (whole, 0)
        halves = (
            own for both in (plain[:, :parts], centred) for own in (both[:count], both[count:])
        )
        found.append([*(own.max() for own in halves), whole, *around])
    return np.array(found, np.float32)


def _overlap(search: Search, match: Match) -> tuple[float, float, float]:
    rarity, asked = search.index.rarity, set(words(match.pair.question))
    prompt = set(words(match.pair.passage.prompt))
    shared = asked & (prompt | set(words(str(match.fact))))

    def share(part: set[str], whole: set[str]) -> float:
        return sum(map(rarity, sorted(part))) / (sum(map(rarity, sorted(whole))) or 1)

    rarest = max(map(rarity, shared), default=0) / rarity("")
    return share(shared, asked), share(asked & prompt, prompt), rarest


def logits_and_rivals(
    matches: Sequence[Match], verdicts: Sequence[Verdict]
) -> tuple[Vectors, Vectors]:
    """The judge's logit for each candidate, and for that candidate's best rival."""
    logits = np.array([verdict.logit for verdict in verdicts], np.float32)
    return logits, _best_rival(logits, _same_answer(matches))


def signals(matches: Sequence[Match], logits: Vectors, rivals: Vectors) -> Tensor:
    """(candidates, signals). Stored weights follow this order. A conversation has its own."""
    behind = np.minimum(logits - np.maximum(rivals, _KNOTS[0]), 0)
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
    logits, rivals = logits_and_rivals(matches, verdicts)
    ranked = (signals(matches, logits, rivals) @ weights).sigmoid().numpy()
    singled_out = np.isfinite(rivals) & (logits - rivals >= _SINGLED_OUT)
    floors = singled_out * [
        verdict.score * _is_plain(match, verdict)
        for match, verdict in zip(matches, verdicts, strict=True)
    ]
    return [float(value) for value in np.maximum(ranked, floors)]


def _is_plain(match: Match, verdict: Verdict) -> bool:
    """The judge alone can be trusted on a short fact that one message asks for or checks."""
    short = len(words(str(match.fact))) <= _SHORT
    return short and not match.pair.history and verdict.need != "infer"
