"""Gates: each gives a candidate a score from 0 to 1 for being needed in the reply."""

import math
import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact
from disco_edit.core.messages import Conversation, Message
from disco_edit.core.settings import resolve
from disco_edit.core.text import mentions, words
from disco_edit.recall.judge import Judge, Need, default_judge
from disco_edit.recall.ranker import probabilities
from disco_edit.recall.search import Match

GateFunction = Callable[[list[Message], list[Fact]], Sequence[float]]
GateLike = str | os.PathLike[str] | GateFunction

# Outside English, the similarities that score 0.5: for a question that names the fact's subject,
# and for one that does not.
_NAMED, _UNNAMED = 0.45, 0.7
# Below this similarity no fact is used. The judge alone gives one to a bare "continue".
_RELATED = 0.05
_FURTHER_STEP = 0.02  # the share of `infer` from which the facts about a target are looked at


class Score(NamedTuple):
    value: float
    need: Need | None = None
    """What the question most likely wants of the fact, where the gate can say."""
    leads_on: bool = False
    """Whether the question may go on to ask about the fact's target."""


Gate = Callable[[Conversation, Sequence[Match]], list[Score]]


def judge_gate(
    judge: Callable[[], Judge], floor: float, conversation: Conversation, matches: Sequence[Match]
) -> list[Score]:
    """The trained judge, and for other languages than English the encoder's similarity."""
    verdicts, weights = judge()([match.pair for match in matches]), judge().ranker
    values = [verdict.score for verdict in verdicts]
    if weights is not None and matches and matches[0].pair.evidence:
        values = probabilities(weights, matches, verdicts)
    scores = []
    for match, verdict, value in zip(matches, verdicts, values, strict=True):
        if match.similarity < floor and not match.pair.passage.context:
            scores.append(Score(0.0))
        elif verdict.english:
            leads_on = verdict.share("infer") >= _FURTHER_STEP
            scores.append(Score(value, verdict.need, leads_on))
        else:
            scores.append(Score(_foreign_score(match)))
    return scores


def is_judge(gate: Gate) -> bool:
    return isinstance(gate, partial) and gate.func is judge_gate


def _foreign_score(match: Match) -> float:
    """An encoder hardly tells one number from another, so a changed number rules a fact out."""
    question, subject = match.pair.question, match.fact.subject
    asked, stored = _numbers(question), _numbers(match.pair.passage.prompt)
    if stored - asked and asked - _numbers(str(match.fact)):
        return 0.0
    middle = _NAMED if subject and mentions(question, subject) else _UNNAMED
    return float(np.interp(match.similarity, (0, middle, 1), (0, 0.5, 1)))


def _numbers(text: str) -> set[str]:
    return {word for word in words(text) if word[0].isdigit()}


def similarity_gate(conversation: Conversation, matches: Sequence[Match]) -> list[Score]:
    return [Score(min(max(match.similarity, 0.0), 1.0)) for match in matches]


def function_gate(
    function: GateFunction, conversation: Conversation, matches: Sequence[Match]
) -> list[Score]:
    """A user's function from the messages and the candidate facts to their scores."""
    facts = list(dict.fromkeys(match.fact for match in matches))
    returned = function(list(conversation.messages), list(facts))
    try:
        scores = dict(zip(facts, map(float, returned), strict=True))
    except (TypeError, ValueError):
        raise InputError(
            f"The gate must return one number for each of its {len(facts)} candidate facts, "
            f"not {returned!r}."
        ) from None
    return [Score(scores[match.fact]) for match in matches]


def get_gate(gate: GateLike, device: torch.device) -> Gate:
    """From `judge`, `similarity`, an adapter's file, `module:object` or a function."""
    if isinstance(gate, os.PathLike) or (isinstance(gate, str) and gate.endswith(".safetensors")):
        judge = Judge(Path(gate).expanduser(), device)
        return partial(judge_gate, lambda: judge, -math.inf)  # it may have learned a user's jargon
    builtin: dict[str, Gate] = {
        "judge": partial(judge_gate, cache(lambda: default_judge(device)), _RELATED),
        "similarity": similarity_gate,
    }
    found = resolve(gate, builtin, "gate") if isinstance(gate, str) else gate
    if any(found is own for own in builtin.values()):
        return builtin[str(gate).lower()]
    if not callable(found):
        raise InputError(f"The gate {gate!r} must be a function of the messages and the facts.")
    return partial(function_gate, found)
