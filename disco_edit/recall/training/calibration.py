"""Fitting the ranker, on memories and messages that the judge was not trained on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from math import ceil
from random import Random

import torch
from torch import Tensor

from disco_edit.datasets.labelled import LabelledQuestion
from disco_edit.recall.encoder import Encoder
from disco_edit.recall.judge import Judge
from disco_edit.recall.ranker import logits_and_rivals, signals, with_evidence
from disco_edit.recall.training import groups, people
from disco_edit.recall.training.conversations import Conversations
from disco_edit.recall.training.groups import Group
from disco_edit.recall.training.mining import Cases, MinedQuestion, Miner, asked_of, cases_of

_MEMORIES = 12  # of each set, with other facts stored in each
_NEEDING = 0.6  # the share of people's messages that need a fact
# People's messages count more, since the written near misses are harder than most real ones.
_REPEATS = dict.fromkeys(("banking77", "clinc150", "powerplay11", "or-sharc"), 3)
_PENALTY, _STEPS = 3.0, 12


def fit_ranker(
    judge: Judge, written: Sequence[Group], encoder: Encoder, count: int, random: Random
) -> Tensor:
    """The ranker's weights, from `count` messages. `written` are the groups for validation."""
    rows, labels, miner = [], [], Miner(encoder)
    for name, (draw, share) in sources(written, random).items():
        repeats = _REPEATS.get(name, 1)
        cases = [draw(random) for _ in range(ceil(count * share / 100))]
        for case, search in zip(cases, miner.searches(cases), strict=True):
            matches = with_evidence(search, search.candidates())
            verdicts = judge([match.pair for match in matches])
            rows += [signals(matches, *logits_and_rivals(matches, verdicts))] * repeats
            labels += [match.fact.prompt in case.question.facts for match in matches] * repeats
    return logistic_regression(torch.cat(rows), torch.tensor(labels).float())


def logistic_regression(rows: Tensor, labels: Tensor) -> Tensor:
    """By Newton's method, with a penalty on the squares of the weights."""
    weights, penalty = torch.zeros(rows.shape[1]), _PENALTY * torch.eye(rows.shape[1])
    for _ in range(_STEPS):
        p = (rows @ weights).sigmoid()
        gradient = rows.T @ (p - labels) + penalty @ weights
        weights -= torch.linalg.solve((rows.T * p * (1 - p)) @ rows + penalty, gradient)
    return weights


def sources(written: Sequence[Group], random: Random) -> dict[str, tuple[Cases, float]]:
    """Each source of cases with the number that is drawn of it for each 100 of `count`."""
    bots = [people.bot("powerplay11", own) for own in (None, random) * (_MEMORIES // 2)]
    rules = [people.or_sharc("tune", random, scenarios=0.7) for _ in range(_MEMORIES)]
    [chains] = groups.chains(tune=True)
    chains.questions = [replace(one, facts=one.facts[:1]) for one in chains.questions]
    return {
        "written": (cases_of([group for group in written if not group.scarce]), 12),
        "scarce": (cases_of([group for group in written if group.scarce]), 16),
        "conversations": (Conversations(written), 10),
        "banking77": (cases_of(islice(people.banking77("tune", random), _MEMORIES)), 10),
        "clinc150": (cases_of(islice(people.clinc150("tune", random), _MEMORIES)), 10),
        "powerplay11": (cases_of(bots, _NEEDING), 12),
        "or-sharc": (cases_of(rules, _NEEDING), 5),
        "mtrag": (cases_of(people.mtrag("tune", random)), 2),
        "prompts": (asked_of(written, people.general_prompts("tune")), 5),
        "zsre": (cases_of(groups.zsre(tune=True)), 8),
        "counterfact": (cases_of(groups.counterfact_hard(tune=True)), 7),
        "reversed": (cases_of(groups.reversed_zsre(tune=True)), 1),
        "chains": (cases_of([chains]), 2),
        "small memories": (partial(_in_a_small_memory, cases_of(written)), 14),
        "two questions": (partial(_two_questions, cases_of(written, needing=1)), 3),
    }


def _in_a_small_memory(draw: Cases, random: Random) -> MinedQuestion:
    """With few rivals or none, even a wrong fact is far ahead."""
    group, question = draw(random)
    kept = {*question.facts, group.near_miss_of.get(question.question)}
    kept |= {fact.prompt for fact in random.sample(group.facts, random.choice((0, 0, 1, 2)))}
    return MinedQuestion(Group([fact for fact in group.facts if fact.prompt in kept]), question)


def _two_questions(draw: Cases, random: Random) -> MinedQuestion:
    """One of the two needed facts is behind the other, and must not be lost for that."""
    group, question = draw(random)
    first, second = random.sample(group.facts, 2)
    if not (first.target and second.target):
        return MinedQuestion(group, question)
    text = f"{first.prompt.rstrip('?')}{random.choice(('?', ', and'))} {second.prompt}"
    return MinedQuestion(group, LabelledQuestion(text, (first.prompt, second.prompt)))
