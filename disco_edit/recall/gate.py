"""Gates, which score a fact from 0 to 1 for being needed in the reply, and their record of it."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact, normalised
from disco_edit.core.files import SURROGATE
from disco_edit.core.messages import Conversation, History, Message
from disco_edit.core.pauses import Pausing, finished
from disco_edit.core.settings import resolve
from disco_edit.core.text import mentions, words
from disco_edit.recall import tuning
from disco_edit.recall.encoder import Encoder
from disco_edit.recall.features import JudgeInput, Passage, passages, prompts
from disco_edit.recall.judge import NEEDS, Judge, Need, Verdict, default_judge
from disco_edit.recall.outdated import Statement
from disco_edit.recall.ranker import probabilities
from disco_edit.recall.search import Match, without_aliases

GateFunction = Callable[[list[Message], list[Fact]], Sequence[float]]
GateLike = str | os.PathLike[str] | GateFunction


@dataclass(frozen=True)
class Candidate:
    """The one record of a judged fact. Recall makes it, and it stays on the answer."""

    fact: Fact
    """In a chain, a hop that the model has answered is a fact without an id."""
    score: float
    passage: str = ""
    """The part of the fact that the gate read."""
    needs: Mapping[Need, float] = field(default_factory=dict, repr=False, compare=False)
    """How likely each use of the fact is, if it is needed at all. Only the judge can say."""
    asked_plainly: bool = False
    """Whether the message is the fact's own question, and nothing more."""
    used: bool = False
    reason: str = ""
    """Why the fact is or is not used."""
    follows: int | None = None
    """In a chain, the id of the fact whose target this one is about."""
    newest: bool = False
    """Whether it is the newest of several used facts that may conflict."""

    @property
    def need(self) -> Need | None:
        """What the message most likely wants: `answer`, `yes-no`, `reverse` or `infer`."""
        return max(self.needs, key=self.needs.__getitem__, default=None)

    def chosen(self, reason: str) -> "Candidate":
        return replace(self, used=True, reason=reason)

    def left_out(self, reason: str) -> "Candidate":
        return replace(self, used=False, reason=reason)


Gate = Callable[[Conversation, Sequence[Match]], Pausing[list[Candidate]]]


def judged(
    gate: Gate, conversation: Conversation, matches: Sequence[Match]
) -> Pausing[list[Candidate]]:
    """One candidate for each fact, from its best passage. The best fact comes first."""
    best: dict[Fact, Candidate] = {}
    scored = (yield from gate(conversation, matches)) if matches else []
    for one in sorted(scored, key=lambda one: -one.score):
        best.setdefault(one.fact, one)
    return list(best.values())


def _scored(match: Match, score: float) -> Candidate:
    return Candidate(match.fact, score, str(match.pair.passage))


def judge_gate(
    judge: Callable[[], Judge], floor: float, conversation: Conversation, matches: Sequence[Match]
) -> Pausing[list[Candidate]]:
    """The trained judge, and for other languages than English the encoder's similarity."""
    verdicts = yield from judge().judging([match.pair for match in matches])
    scores, weights = [verdict.score for verdict in verdicts], judge().ranker
    if weights is not None and matches[0].pair.evidence:
        scores = probabilities(weights, matches, verdicts)
    candidates = []
    for match, verdict, score in zip(matches, verdicts, scores, strict=True):
        if match.similarity < floor and not match.pair.passage.context:
            candidates.append(_scored(match, 0.0))
        elif verdict.english:
            one = replace(_scored(match, score), needs=_needs(verdict))
            plain = one.need == "answer" and _only_asks(conversation.question, match)
            candidates.append(replace(one, asked_plainly=plain))
        else:
            candidates.append(_scored(match, _foreign_score(match)))
    return candidates


def stating(
    gate: Gate, encoder: Encoder, conversation: Conversation, statement: Statement
) -> list[float]:
    """The scores that a sentence of the reply states a fact: after the message, and alone."""
    fact, value, written = statement
    whole = SURROGATE.sub("", written)  # an upstream may send half a character
    sentence, asked = (without_aliases(text, fact) for text in (whole, conversation.question))
    passage = Passage(prompts(fact)[0], value if fact.target else "")
    first, second = encoder.embed([sentence, str(passage)]).numpy()
    similarity = float(encoder.similarity(first[None] @ second)[0])
    histories = History([asked]).about(str(passage)), ""
    matches = [Match(fact, JudgeInput(sentence, passage, one), similarity) for one in histories]
    said = Conversation([*conversation.messages, {"role": "user", "content": whole}])
    return [one.score for one in finished(gate(said, matches))]


def judge_given(asked: Sequence[tuple[str, Fact]], device: torch.device) -> list[Candidate]:
    """What each question wants of a fact that it is given, and that no memory has judged."""
    pairs = [JudgeInput(question, passages(fact)[0]) for question, fact in asked]
    verdicts = default_judge(device)(pairs) if pairs else []
    return [
        Candidate(fact, 1.0, needs={"answer": 1.0})
        if normalised(question) == normalised(fact.prompt)
        else Candidate(fact, verdict.score, needs=_needs(verdict))
        for (question, fact), verdict in zip(asked, verdicts, strict=True)
    ]


def _needs(verdict: Verdict) -> dict[Need, float]:
    return {need: verdict.share(need) for need in NEEDS[1:] if verdict.english}


def _only_asks(message: str, match: Match) -> bool:
    """An instruction such as "in German" hardly lowers the similarity, but it takes words."""
    further = len(words(message)) - len(words(match.pair.passage.prompt))
    return (
        match.pair.question == message.strip() and match.similarity >= tuning.PLAIN and further <= 1
    )


def is_judge(gate: Gate) -> bool:
    return isinstance(gate, partial) and gate.func is judge_gate


def _foreign_score(match: Match) -> float:
    """An encoder hardly tells one number from another, so a changed number rules a fact out."""
    question, subject = match.pair.question, match.fact.subject
    asked, stored = _numbers(question), _numbers(match.pair.passage.prompt)
    if stored - asked and asked - _numbers(str(match.fact)):
        return 0.0
    middle = (
        tuning.FOREIGN_NAMED if subject and mentions(question, subject) else tuning.FOREIGN_UNNAMED
    )
    return float(np.interp(match.similarity, (0, middle, 1), (0, 0.5, 1)))


def _numbers(text: str) -> set[str]:
    return {word for word in words(text) if word[0].isdigit()}


def similarity_gate(
    conversation: Conversation, matches: Sequence[Match]
) -> Pausing[list[Candidate]]:
    yield from ()
    return [_scored(match, min(max(match.similarity, 0.0), 1.0)) for match in matches]


def function_gate(
    function: GateFunction, conversation: Conversation, matches: Sequence[Match]
) -> Pausing[list[Candidate]]:
    """A user's function from the messages and the candidate facts to their scores."""
    yield from ()
    facts = list(dict.fromkeys(match.fact for match in matches))
    returned = function(list(conversation.messages), list(facts))
    try:
        scores = dict(zip(facts, map(float, returned), strict=True))
    except (TypeError, ValueError):
        raise InputError(
            f"The gate must return one number for each of its {len(facts)} candidate facts, "
            f"not {returned!r}."
        ) from None
    return [_scored(match, scores[match.fact]) for match in matches]


def get_gate(gate: GateLike, device: torch.device) -> Gate:
    """From `judge`, `similarity`, an adapter's file, `module:object` or a function."""
    if isinstance(gate, os.PathLike) or (isinstance(gate, str) and gate.endswith(".safetensors")):
        judge = Judge(Path(gate).expanduser(), device)
        return partial(judge_gate, lambda: judge, -math.inf)  # it may have learned a user's jargon
    builtin: dict[str, Gate] = {
        "judge": partial(judge_gate, cache(lambda: default_judge(device)), tuning.RELATED),
        "similarity": similarity_gate,
    }
    found = resolve(gate, builtin, "gate") if isinstance(gate, str) else gate
    if any(found is own for own in builtin.values()):
        return builtin[str(gate).lower()]
    if not callable(found):
        raise InputError(f"The gate {gate!r} must be a function of the messages and the facts.")
    return partial(function_gate, found)
