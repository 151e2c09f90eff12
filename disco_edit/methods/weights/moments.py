"""C, the uncentred second moment of a layer's keys over a corpus, and its cache."""

import random
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from disco_edit.caching import digest, fingerprint, load_tensor, store_tensor
from disco_edit.core.errors import InputError
from disco_edit.datasets.questions import read_corpus
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.text import Tokens
from disco_edit.methods.base import Setup
from disco_edit.methods.weights.hparams import SearchHyperParams
from disco_edit.methods.weights.modules import PASS_TOKENS, EditedModules, observe, passes

_FOLDER = "moments-v1"
_RIDGE = 1e-6  # of the mean diagonal; a neuron that never fires would leave C singular

Solver = Callable[[Tensor], Tensor]


def solvers(setup: Setup, modules: EditedModules, hparams: SearchHyperParams) -> dict[int, Solver]:
    """For each edited layer, K ↦ C⁻¹K in float64 on the CPU, with C factored once."""
    found: dict[int, Solver] = {}
    for layer, moment in second_moments(setup, modules, hparams).items():
        c = moment.double()
        c.diagonal().add_(_RIDGE * c.diagonal().mean())
        factor, failed = torch.linalg.cholesky_ex(c)
        if failed:
            raise InputError(
                f"key 'mom2_dataset': the keys of {modules.name(layer)!r} over "
                f"{hparams.mom2_dataset} are too alike, or not finite. Use more varied text."
            )
        found[layer] = partial(_solve, factor)
    return found


def second_moments(
    setup: Setup, modules: EditedModules, hparams: SearchHyperParams
) -> dict[int, Tensor]:
    """Each edited layer's C under the unedited weights. One pass serves all that are not cached."""
    engine = setup.engine
    rows = _sample(engine, hparams)
    corpus, model = digest(rows), fingerprint(engine.runner.core)
    keys = {layer: digest([model, modules.name(layer), corpus]) for layer in hparams.layers}
    cached = {layer: load_tensor(_FOLDER, key) for layer, key in keys.items()}
    found = {layer: c for layer, c in cached.items() if c is not None}
    if missing := [layer for layer in keys if layer not in found]:
        for layer, moment in zip(missing, _collect(setup, modules, missing, rows), strict=True):
            store_tensor(_FOLDER, keys[layer], found.setdefault(layer, moment))
    return found


def _sample(engine: Engine, hparams: SearchHyperParams) -> list[Tokens]:
    passages = read_corpus(hparams.mom2_dataset)
    chosen = random.Random(0).sample(passages, min(hparams.mom2_n_samples, len(passages)))
    limit = min(engine.window.size, PASS_TOKENS)
    return sorted((engine.codec.prompt(text)[:limit] for text in chosen), key=len)


def _collect(
    setup: Setup, modules: EditedModules, layers: Sequence[int], rows: Sequence[Tokens]
) -> list[Tensor]:
    runner, lengths = setup.engine.runner, [len(row) for row in rows]
    projections = [modules.projection(layer) for layer in layers]
    width = observe(runner, projections[:1], rows[:1])[0][0].shape[1]
    if sum(lengths) < width:
        raise InputError(
            f"key 'mom2_dataset': the passages have {sum(lengths)} tokens, fewer than a key's "
            f"{width} dimensions. Name a larger corpus, or raise 'mom2_n_samples'."
        )
    totals = [torch.zeros(width, width, dtype=torch.float64) for _ in layers]
    for batch in setup.progress(passes(rows), f"Key statistics of {len(rows)} passages"):
        seen = observe(runner, projections, [rows[i] for i in batch])
        for total, (keys, _) in zip(totals, seen, strict=True):
            total += (keys.T @ keys).cpu()
    return [(total / sum(lengths)).float() for total in totals]


def _solve(factor: Tensor, keys: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, keys.double(), upper=False)
    solved: Tensor = torch.linalg.solve_triangular(factor.T, half, upper=True)
    return solved
