"""FT: Adam on one module's parameters, within an L∞ bound if there is one (Zhu et al. 2020)."""

from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from disco_edit.decoding.delta import Delta
from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.methods.weights.base import LayerMethod, Rewrites
from disco_edit.methods.weights.cached_forward import ForwardInput, cached_forward
from disco_edit.methods.weights.hparams import FTHyperParams
from disco_edit.methods.weights.rewrites import Rewrite

_STOPPING_LOSS = 0.01


class FT(LayerMethod):
    hparams_class = FTHyperParams
    hparams: FTHyperParams

    def deltas(self, runner: ModelRunner, groups: Sequence[Rewrites]) -> list[Delta]:
        return [self.finite(self._train(runner, group), group[0].source) for group in groups]

    @torch.enable_grad()
    def _train(self, runner: ModelRunner, group: Rewrites) -> Delta:
        hparams, size = self.hparams, self.hparams.batch_size
        own = {n: p for layer in hparams.layers for n, p in self.modules.parameters(layer).items()}
        before = {name: runner.weights.get(name, p).detach().float() for name, p in own.items()}
        weights = {name: weight.clone().requires_grad_() for name, weight in before.items()}
        optimiser = torch.optim.Adam(
            weights.values(), hparams.lr, weight_decay=hparams.weight_decay, fused=True
        )
        rows = [self._row(rewrite) for rewrite in group]
        passes = cached_forward(runner, rows, self.modules.blocks[: hparams.layers[0]])
        for _ in range(hparams.num_steps):
            losses = []
            for chunk in (range(len(group))[n : n + size] for n in range(0, len(group), size)):
                passes.select(chunk)
                cast = {name: weight.to(own[name].dtype) for name, weight in weights.items()}
                logits = passes.logits(runner.with_gradients(cast))
                parts = zip(chunk, logits.split([len(rows[i].reads) for i in chunk]), strict=True)
                loss = torch.stack([_nll(part, group[i]) for i, part in parts]).mean()
                losses += [loss.item()] * len(chunk)
                if losses[-1] < _STOPPING_LOSS:
                    continue
                optimiser.zero_grad()
                loss.backward(inputs=list(weights.values()))
                optimiser.step()
                if bound := hparams.norm_constraint:
                    for name, weight in weights.items():
                        weight.data.clamp_(before[name] - bound, before[name] + bound)
            if fmean(losses) < _STOPPING_LOSS:
                break
        return Delta({n: [w.detach() - before[n]] for n, w in weights.items()}, hparams.model_name)

    def _row(self, rewrite: Rewrite) -> ForwardInput:
        """FT-L reads every target token at the prompt's end; FT-M teacher-forces them."""
        prompt = rewrite.prompts[0].tokens
        forced = rewrite.target[:-1] if self.hparams.objective_optimization == "target_new" else ()
        return ForwardInput(prompt + forced, 0, range(len(prompt) - 1, len(prompt) + len(forced)))


def _nll(logits: Tensor, rewrite: Rewrite) -> Tensor:
    target = torch.tensor(rewrite.target, device=logits.device)
    return cross_entropy(logits.float().expand(len(target), -1), target)
