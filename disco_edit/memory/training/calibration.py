"""Fitting the ranker, on memories and messages that the judge was not trained on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from math import ceil
from random import Random

import torch
from torch import Tensor

from disco_edit.memory.encoder import Encoder
from disco_edit.memory.evidence import with_evidence
from disco_edit.memory.judge import Judge
from disco_edit.memory.ranker import signals
from disco_edit.memory.training import edit_sets, people
from disco_edit.memory.training.conversations import Conversations
from disco_edit.memory.training.groups import Group
from disco_edit.memory.training.mining import Cases, Miner, cases_of
from disco_edit.memory.training.mixture import asked_of

_MEMORIES = 12  # of each set, with other facts stored in each
_NEEDING = 0.6  # the share of people's messages that need a fact
_PENALTY, _STEPS = 3.0, 12


def fit_ranker(
    judge: Judge, written: Sequence[Group], encoder: Encoder, count: int, random: Random
) -> Tensor:
    """The ranker's weights, from `count` messages. `written` are the groups for validation."""
    rows, labels, miner = [], [], Miner(encoder)
    for draw, share in sources(written, random).values():
        cases = [draw(random) for _ in range(ceil(count * share / 100))]
        for case, search in zip(cases, miner.searches(cases), strict=True):
            matches = with_evidence(search, search.candidates())
            rows.append(signals(matches, judge([match.pair for match in matches])))
            labels += [match.fact.prompt in case.question.facts for match in matches]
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
    """Each source of cases with its share in percent."""
    bots = [people.bot("powerplay11", own) for own in (None, random) * (_MEMORIES // 2)]
    rules = [people.or_sharc("tune", random, scenarios=0.7) for _ in range(_MEMORIES)]
    [chains] = edit_sets.chains(tune=True)
    chains.questions = [replace(one, facts=one.facts[:1]) for one in chains.questions]
    return {
        "written": (cases_of([group for group in written if not group.scarce]), 12),
        "scarce": (cases_of([group for group in written if group.scarce]), 16),
        "conversations": (Conversations(written), 10),
        "banking77": (cases_of([*islice(people.banking77("tune", random), _MEMORIES)]), 10),
        "clinc150": (cases_of([*islice(people.clinc150("tune", random), _MEMORIES)]), 10),
        "powerplay11": (cases_of(bots, _NEEDING), 12),
        "or-sharc": (cases_of(rules, _NEEDING), 5),
        "mtrag": (cases_of([*people.mtrag("tune", random)]), 2),
        "prompts": (asked_of(written, people.general_prompts("tune")), 5),
        "zsre": (cases_of([*edit_sets.zsre(tune=True)]), 8),
        "counterfact": (cases_of([*edit_sets.counterfact_hard(tune=True)]), 7),
        "reversed": (cases_of([*edit_sets.reversed_zsre(tune=True)]), 1),
        "chains": (cases_of([chains]), 2),
    }
