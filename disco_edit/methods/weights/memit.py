"""MEMIT (Meng et al. 2023) and AlphaEdit (Fang et al. 2025): one update over several layers."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

import torch
from torch import Tensor

from disco_edit.core.errors import InputError
from disco_edit.datasets.records import Edit
from disco_edit.decoding.delta import Delta
from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.methods.base import Setup
from disco_edit.methods.weights.base import EditState, LayerMethod, Rewrites
from disco_edit.methods.weights.hparams import (
    AlphaEditHyperParams,
    MEMITHyperParams,
    SpreadHyperParams,
)
from disco_edit.methods.weights.modules import at_subjects, observe, passes
from disco_edit.methods.weights.moments import second_moments, solvers
from disco_edit.methods.weights.rewrites import context_prefixes
from disco_edit.methods.weights.value_search import ValueSearch

_PREFIXES = ((10, 5),)  # the tokens and the number of the context prefixes

Factors = tuple[Tensor, Tensor]
"""The values and the keys of ΔW = values · keysᵀ."""
Update = Callable[[ModelRunner, int, Tensor, Tensor], Factors]


class SpreadingMethod(LayerMethod):
    hparams: SpreadHyperParams

    def __init__(self, hparams: SpreadHyperParams, setup: Setup) -> None:
        super().__init__(hparams, setup)
        blocks, last = self.modules.blocks, hparams.layers[-1]
        read_out = None
        if hparams.v_loss_layer not in (None, len(blocks) - 1):
            early = self.modules.block(max(hparams.v_loss_layer, last), "v_loss_layer")
            read_out = early, blocks[-1]
        self.corpus = hparams.mom2_dataset
        self.search = ValueSearch(hparams, blocks[last], blocks[: last + 1], read_out)
        self.prefixes = context_prefixes(setup.engine, _PREFIXES, setup.seed)

    @abstractmethod
    def update(self, runner: ModelRunner, layer: int, k: Tensor, r: Tensor) -> Factors:
        """One layer's ΔW for the keys K and the residuals R, on top of `runner`."""

    def deltas(self, runner: ModelRunner, groups: Sequence[Rewrites]) -> list[Delta]:
        targets = self.search(runner, [rewrite for group in groups for rewrite in group])
        parts = zip(groups, targets.split([len(group) for group in groups]), strict=True)
        return [self.spread(runner, own, z, self.update) for own, z in parts]

    def spread(self, runner: ModelRunner, rewrites: Rewrites, z: Tensor, update: Update) -> Delta:
        """Layer i of n is updated to remove the residuals R = (Z − H)/(n − i)."""
        layers, total = self.hparams.layers, Delta({})
        for i, layer in enumerate(layers):
            edited = runner.with_delta(total)
            _, h = at_subjects(edited, self.search.module, [r.prompts[0] for r in rewrites])
            residuals = (z - h).T.double() / (len(layers) - i)
            factors = update(edited, layer, self.keys(edited, layer, rewrites), residuals)
            total += self.finite(self.modules.low_rank(layer, *factors), rewrites[0].source)
        return total

    def keys(self, runner: ModelRunner, layer: int, rewrites: Rewrites) -> Tensor:
        """K, one column per fact. The bare prompt's key weighs as much as all the others."""
        positions = [position for rewrite in rewrites for position in rewrite.prompts]
        found, _ = at_subjects(runner, self.modules.projection(layer), positions)
        keys: Tensor = found.unflatten(0, (len(rewrites), -1))
        return ((keys[:, 0] + keys[:, 1:].mean(1)) / 2).T.double()

    def other_keys(self, runner: ModelRunner, layer: int, rewrites: Rewrites) -> Iterator[Tensor]:
        """Yield, as columns, the keys of the facts' tokens, with zeros for the edited ones.

        A piece of one fact's name resembles the subjects of others, and C holds few rare names.
        """
        rows = [rewrite.prompts[0].tokens + rewrite.target[:-1] for rewrite in rewrites]
        for batch in passes(rows):
            [(keys, _)] = observe(
                runner, [self.modules.projection(layer)], [rows[i] for i in batch]
            )
            for i, own in zip(batch, keys.split([len(rows[i]) for i in batch]), strict=True):
                own[rewrites[i].prompts[0].index] = 0
            yield keys.T


class MEMIT(SpreadingMethod):
    hparams_class = MEMITHyperParams
    hparams: MEMITHyperParams
    step_size = 8

    def __init__(self, hparams: MEMITHyperParams, setup: Setup) -> None:
        super().__init__(hparams, setup)
        self._solvers = solvers(setup, self.modules, hparams)

    def step(self, state: EditState, groups: Sequence[Rewrites]) -> EditState:
        """Only search for the target states. Each `result` is one update of the unedited model."""
        z = self.search(self.runner, [rewrite for group in groups for rewrite in group])
        return replace(state, carried={"z": torch.cat([*state.carried.values(), z])})

    def result(self, state: EditState, edits: Sequence[Edit]) -> Delta:
        """Where several facts have one prompt, the last is used."""
        every = [rewrite for edit in edits for rewrite in self.group(edit)]
        last = list({rewrite.prompts[0]: n for n, rewrite in enumerate(every)}.values())
        rewrites = tuple(every[n] for n in last)
        update = partial(self.update, keeping=rewrites)
        return self.spread(self.runner, rewrites, state.carried["z"][last], update)

    def update(
        self, runner: ModelRunner, layer: int, k: Tensor, r: Tensor, keeping: Rewrites = ()
    ) -> Factors:
        """ΔW = R Kᵀ(λC + KKᵀ)⁻¹.

        With A = (λC)⁻¹K that is R(I + KᵀA)⁻¹Aᵀ, a solve no larger than the number of facts.
        A `keep_weight` μ turns λC into λC + μS, where S = Σkkᵀ over the `other_keys` of `keeping`.
        """
        a = self._solvers[layer](k) / self.hparams.mom2_update_weight
        if (mu := self.hparams.keep_weight) and keeping:
            others = (keys @ keys.T for keys in self.other_keys(runner, layer, keeping))
            s = self._solvers[layer](reduce(torch.add, (part.cpu().double() for part in others)))
            s *= mu / self.hparams.mom2_update_weight
            a = torch.linalg.solve_ex(torch.eye(len(s), dtype=s.dtype) + s, a).result
        gram = torch.eye(k.shape[1], dtype=a.dtype) + k.T @ a
        return torch.linalg.solve_ex(gram, r, left=False).result, a


class AlphaEdit(SpreadingMethod):
    hparams_class = AlphaEditHyperParams
    hparams: AlphaEditHyperParams

    def __init__(self, hparams: AlphaEditHyperParams, setup: Setup) -> None:
        super().__init__(hparams, setup)
        self.step_size = hparams.batch_size
        moments = second_moments(setup, self.modules, hparams)
        self._preserved = {layer: self._preserved_basis(layer, c) for layer, c in moments.items()}

    def step(self, state: EditState, groups: Sequence[Rewrites]) -> EditState:
        """One batch. Its keys, under the new weights, join the Kₚ that later batches keep."""
        rewrites = tuple(rewrite for group in groups for rewrite in group)
        runner = self.runner.with_delta(state.delta)
        update = partial(self.update, keeping=rewrites, earlier=state.carried)
        delta = state.delta + self.spread(runner, rewrites, self.search(runner, rewrites), update)
        edited, carried = self.runner.with_delta(delta), {}
        for layer in self.hparams.layers:
            keys = self._projected(layer, self.keys(edited, layer, rewrites))
            kept = self._kept(state.carried, rewrites, edited, layer)
            carried[str(layer)] = torch.cat([*kept, keys], 1)
        return replace(state, delta=delta, carried=carried)

    def update(
        self,
        runner: ModelRunner,
        layer: int,
        k: Tensor,
        r: Tensor,
        keeping: Rewrites = (),
        earlier: Mapping[str, Tensor] | None = None,
    ) -> Factors:
        """ΔW = R KᵀP (KₚKₚᵀP + KKᵀP + L2·I)⁻¹.

        With A = P[Kₚ K] that is [0 R](AᵀA + L2·I)⁻¹Aᵀ, a smaller solve while there are few keys.
        """
        k = self._projected(layer, k)
        a = torch.cat([*self._kept(earlier or {}, keeping, runner, layer), k], 1)
        identity = torch.eye(min(a.shape), dtype=a.dtype)
        if a.shape[1] > a.shape[0]:
            return r, torch.linalg.solve_ex(a @ a.T + self.hparams.L2 * identity, k).result
        gram = a.T @ a + self.hparams.L2 * identity
        return r, a @ torch.linalg.solve_ex(gram, identity[:, -k.shape[1] :]).result

    def _kept(
        self, earlier: Mapping[str, Tensor], rewrites: Rewrites, runner: ModelRunner, layer: int
    ) -> list[Tensor]:
        """PKₚ: the keys of earlier batches and, with `keep_weight`, this batch's `other_keys`."""
        kept = [earlier[str(layer)]] if earlier else []
        if (mu := self.hparams.keep_weight) and rewrites:
            others = self.other_keys(runner, layer, rewrites)
            kept += [mu**0.5 * self._projected(layer, keys.cpu().double()) for keys in others]
        return kept

    def _projected(self, layer: int, keys: Tensor) -> Tensor:
        """PK, where P = I − UUᵀ."""
        u = self._preserved[layer]
        return keys - u @ (u.T @ keys)

    def _preserved_basis(self, layer: int, moment: Tensor) -> Tensor:
        """U: the eigenvectors of C whose eigenvalues reach the threshold."""
        device = self.runner.device if self.runner.device.type == "cuda" else "cpu"
        values, vectors = (part.cpu() for part in torch.linalg.eigh(moment.to(device)))
        if (kept := values >= self.hparams.nullspace_threshold).all():
            raise InputError(
                f"key 'nullspace_threshold': the keys of {self.modules.name(layer)!r} have no null "
                f"space, since their least eigenvalue is {values[0]:.2g}. Raise the threshold."
            )
        basis: Tensor = vectors[:, kept].double()
        return basis
