"""From the settings of `memory train` to a saved adapter."""

from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import torch

from disco_edit.memory import DEFAULT_ENCODER
from disco_edit.memory.encoder import load_encoder
from disco_edit.memory.judge import (
    BASE_MODEL,
    DEFAULT_ADAPTER,
    RANKER,
    Judge,
    JudgeModel,
    read_adapter,
    save_adapter,
)
from disco_edit.memory.training import mixture
from disco_edit.memory.training.calibration import fit_ranker
from disco_edit.memory.training.example import Example
from disco_edit.memory.training.groups import Group, written_groups
from disco_edit.memory.training.trainer import fit

_LEARNING_RATE, _LEARNING_RATE_TO_GO_ON = 7e-4, 2e-4
_RANKER_MESSAGES = 4500


def train(
    path: Path,
    own: Group | None,
    count: int,
    *,
    from_scratch: bool,
    seed: int,
    device: torch.device,
    progress: Callable[[Iterable[Example], int], Iterable[Example]],
) -> None:
    """Start from the base model, or continue from the shipped adapter and keep its ranker."""
    base, start = (BASE_MODEL, None) if from_scratch else read_adapter(DEFAULT_ADAPTER)
    random, encoder = Random(seed), load_encoder(DEFAULT_ENCODER, device)
    groups = written_groups()
    written = [group for group in groups if not group.for_validation]
    tensors = fit(
        JudgeModel(base),
        mixture.examples(written, own, encoder, random, whole=from_scratch),
        count,
        start=start,
        learning_rate=_LEARNING_RATE if from_scratch else _LEARNING_RATE_TO_GO_ON,
        device=device,
        random=random,
        progress=progress,
    )
    if start:
        ranker = start[RANKER]
    else:
        with TemporaryDirectory() as folder:
            save_adapter(unranked := Path(folder, path.name), base, tensors)
            judge = Judge(unranked, device)
        validation = [group for group in groups if group.for_validation]
        ranker = fit_ranker(judge, validation, encoder, min(count, _RANKER_MESSAGES), random)
    save_adapter(path, base, tensors | {RANKER: ranker})
