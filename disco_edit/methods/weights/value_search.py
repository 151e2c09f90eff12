"""The value search of ROME and MEMIT: a shift δ at the subject that makes the target likely."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss

from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.devices import Capacity
from disco_edit.methods.weights.cached_forward import ForwardInput, cached_forward, reading_early
from disco_edit.methods.weights.hparams import SearchHyperParams
from disco_edit.methods.weights.modules import at_subjects, changing
from disco_edit.methods.weights.rewrites import Rewrite

_STOPPING_LOSS = 0.05
_TOKENS = 900  # of the rewrites that are searched together; attention costs the square of this


@dataclass(frozen=True)
class ValueSearch:
    hparams: SearchHyperParams
    module: nn.Module
    """δ is added to its output."""
    frozen: Sequence[nn.Module]
    """The blocks that run before δ is added."""
    read_out: tuple[nn.Module, nn.Module] | None = None
    """The block that the NLL is read from, and the model's last, where they differ."""

    def __call__(self, runner: ModelRunner, rewrites: Sequence[Rewrite]) -> Tensor:
        """z = h + δ for each rewrite, as (rewrites, size). No rewrite affects another."""
        _, h = at_subjects(runner, self.module, [rewrite.prompts[0] for rewrite in rewrites])
        sizes = [sum(len(row.tokens) for row in _rows(rewrite)) for rewrite in rewrites]
        shifts = [
            self._shifts(runner, [rewrites[i] for i in batch], h[batch].to(runner.device))
            for batch in Capacity(len(rewrites), _TOKENS).batches(range(len(rewrites)), sizes)
        ]
        return h + torch.cat(shifts).cpu()

    @torch.enable_grad()
    def _shifts(self, runner: ModelRunner, rewrites: Sequence[Rewrite], h: Tensor) -> Tensor:
        rows = [row for rewrite in rewrites for row in _rows(rewrite)]
        each = len(rows) // len(rewrites)
        passes, learning = cached_forward(runner, rows, self.frozen), runner.with_gradients()
        starts = torch.tensor([row.start for row in rows])
        deltas = [torch.zeros_like(one, requires_grad=True) for one in h]
        optimiser = torch.optim.Adam(deltas, lr=self.hparams.v_lr)
        unedited: dict[int, Tensor] = {}
        live, selected = list(range(len(rewrites))), None
        for _ in range(self.hparams.v_num_grad_steps - 1):
            if live != selected:
                owners, positions = passes.select([i * each + n for i in live for n in range(each)])
                subjects, selected = (positions == starts[owners]).nonzero()[:, 0], live
            shifts = torch.stack([deltas[i] for i in live]).repeat_interleave(each, 0)
            prompts = owners % each != each - 1
            early = reading_early(*self.read_out, prompts) if self.read_out else nullcontext()
            with changing(self.module, partial(_shifted, subjects, shifts)), early:
                log_p = passes.logits(learning).float().log_softmax(-1)
            parts = log_p.split([len(rewrites[i].target) * (each - 1) + 1 for i in live])
            losses = {
                i: self._loss(
                    rewrites[i], p, unedited.setdefault(i, p[-1].detach()), deltas[i], h[i]
                )
                for i, p in zip(live, parts, strict=True)
            }
            if not (live := [i for i in live if not losses[i] < _STOPPING_LOSS]):
                break
            optimiser.zero_grad()
            torch.autograd.backward([losses[i] for i in live], inputs=[deltas[i] for i in live])
            optimiser.step()
            for i in live:
                limit = self.hparams.clamp_norm_factor * h[i].norm()
                deltas[i].data *= (limit / deltas[i].data.norm()).clamp(max=1)
        return torch.stack(deltas).detach()

    def _loss(
        self, rewrite: Rewrite, log_p: Tensor, log_p0: Tensor, delta: Tensor, h: Tensor
    ) -> Tensor:
        """NLL(target) + kl_factor·KL(p_δ ‖ p₀) + v_weight_decay·‖δ‖/‖h‖²."""
        target = torch.tensor(rewrite.target * len(rewrite.prompts), device=log_p.device)
        kl = (log_p[-1].exp() * (log_p[-1] - log_p0)).sum()
        decay: Tensor = delta.norm() / h.norm() ** 2
        nll = nll_loss(log_p[:-1], target)
        return nll + self.hparams.kl_factor * kl + self.hparams.v_weight_decay * decay


def _rows(rewrite: Rewrite) -> list[ForwardInput]:
    """Each prompt, teacher-forced on the target, and last the row that the KL is read from."""
    count, essence = len(rewrite.target), rewrite.essence
    return [
        ForwardInput(p.tokens + rewrite.target[:-1], p.index, range(last, last + count))
        for p in rewrite.prompts
        for last in [len(p.tokens) - 1]
    ] + [ForwardInput(essence.tokens[: essence.index + 1], essence.index, [essence.index])]


def _shifted(subjects: Tensor, shifts: Tensor, states: Tensor) -> Tensor:
    return states.index_add(0, subjects.to(states.device), shifts.to(states))
