"""ROME (Meng et al. 2022), with the mean key throughout as in r-ROME (Gupta et al. 2024)."""

from collections.abc import Sequence

from torch import Tensor

from disco_edit.decoding.delta import Delta
from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.methods.base import Setup
from disco_edit.methods.weights.base import LayerMethod, Rewrites
from disco_edit.methods.weights.hparams import ROMEHyperParams
from disco_edit.methods.weights.modules import at_subjects
from disco_edit.methods.weights.moments import solvers
from disco_edit.methods.weights.rewrites import Rewrite, context_prefixes
from disco_edit.methods.weights.value_search import ValueSearch


class ROME(LayerMethod):
    hparams_class = ROMEHyperParams
    hparams: ROMEHyperParams

    def __init__(self, hparams: ROMEHyperParams, setup: Setup) -> None:
        super().__init__(hparams, setup)
        self._searches = {
            layer: ValueSearch(hparams, self.modules.projection(layer), self.modules.blocks[:layer])
            for layer in hparams.layers
        }
        self._solvers = solvers(setup, self.modules, hparams) if hparams.mom2_adjustment else {}
        self.corpus = hparams.mom2_dataset if hparams.mom2_adjustment else None
        sizes = hparams.context_template_length_params
        self.prefixes = context_prefixes(setup.engine, sizes, setup.seed)

    def deltas(self, runner: ModelRunner, groups: Sequence[Rewrites]) -> list[Delta]:
        """Each group's first update starts from the same weights, so they run together."""
        first = self.hparams.layers[0]
        deltas = self._updates(runner, first, [group[0] for group in groups])
        for n, group in enumerate(groups):
            steps = [(layer, rewrite) for rewrite in group for layer in self.hparams.layers]
            for layer, rewrite in steps[1:]:
                deltas[n] += self._updates(runner.with_delta(deltas[n]), layer, [rewrite])[0]
        return deltas

    def _updates(self, runner: ModelRunner, layer: int, rewrites: Sequence[Rewrite]) -> list[Delta]:
        """ΔW = (h + δ − Wk̄ − b) uᵀ / (uᵀk̄), where u = C⁻¹k̄."""
        search = self._searches[layer]
        positions = [position for rewrite in rewrites for position in rewrite.prompts]
        keys, values = (
            side.unflatten(0, (len(rewrites), -1)).mean(1).T.double()
            for side in at_subjects(runner, search.module, positions)
        )
        u: Tensor = self._solvers[layer](keys) if self._solvers else keys
        residuals = (search(runner, rewrites).T - values) / (u * keys).sum(0)
        return [
            self.finite(self.modules.low_rank(layer, residuals[:, [n]], u[:, [n]]), rewrite.source)
            for n, rewrite in enumerate(rewrites)
        ]
