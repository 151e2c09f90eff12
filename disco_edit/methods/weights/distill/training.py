"""The training loop: cross-entropy on the taught replies, and KL divergence on the anchors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div
from transformers.pytorch_utils import Conv1D

from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.decoding.text import Tokens, shared_length
from disco_edit.kernels import computes_in_bfloat16
from disco_edit.methods.base import Progress
from disco_edit.methods.weights.distill.examples import Row
from disco_edit.methods.weights.distill.lora import Curvature, Lora, hooked
from disco_edit.methods.weights.distill.packs import Pack, packed
from disco_edit.methods.weights.hparams import DistillHyperParams

_TOP_K = 8  # of each position's tokens join its pack's vocabulary
_TAUGHT_TOKENS = 1024  # the most tokens of the taught replies that join it
_PROMPT_WEIGHT = 0.25  # of an anchor's position before its reply
_KEY_TOKENS = 12_288  # that the keys' moment is taken from
_GRADIENT_TOKENS = 3072  # that the gradients' moment is taken from
_LEARNT = 0.15  # a taught token with a lower loss is pushed no further
_WARM_UP = 0.05
_MOMENTUM = 0.3  # at 0.9 the KL term overshoots, and the damage is three times as large
_STEP, _BUFFER = "step", "momentum_buffer"


@dataclass(frozen=True)
class _Anchors:
    """A pack with the unedited model's distributions, over the only tokens that may matter.

    Those are the likeliest at any of its positions, and the taught ones, which may intrude.
    """

    pack: Pack
    weights: Tensor
    vocabulary: Tensor
    logits: Tensor


class Trainer:
    def __init__(
        self,
        runner: ModelRunner,
        modules: Mapping[str, nn.Module],
        hparams: DistillHyperParams,
        seed: int,
    ) -> None:
        self._modules, self._hparams, self._seed = modules, hparams, seed
        self._half = computes_in_bfloat16(runner.device) and runner.dtype != torch.float16
        head = runner.core.get_output_embeddings()
        [name] = (name for name, module in runner.core.named_modules() if module is head)
        self._head = [key for key, _ in head.named_parameters(name)]
        with runner.lock:
            self._runner = copy(runner)
            self._runner.weights = _frozen(runner, f"{name}.weight", self._half)

    def prepare(
        self, taught: Sequence[Sequence[Row]], anchors: Sequence[Sequence[Row]], progress: Progress
    ) -> None:
        """Pack the rows, and read the anchors once. Each list of rows has one frame."""
        size, random = self._hparams.batch_tokens, Random(self._seed)
        each = [list(_labelled(rows, size)) for rows in taught]
        placed = [(n / len(own), one) for own in each for n, one in enumerate(own)]
        self._taught = [one for _, one in sorted(placed, key=lambda pair: pair[0])]
        self._taught *= math.ceil(self._hparams.min_steps / len(self._taught))
        tokens = sorted({token for _, labels in self._taught for token in labels})
        packs = [one for rows in anchors for one in _weighted(rows, size)]
        random.shuffle(packs)
        enough = max(len(self._taught) * bool(self._hparams.kl_factor), _KEY_TOKENS // size)
        self._anchors, curvature = list[_Anchors](), Curvature()
        for pack, weights in progress(packs[:enough], "Reading the anchors"):
            observed = self._modules if len(self._anchors) * size < _KEY_TOKENS else {}
            with self._computing(), hooked(observed, curvature.add_keys):
                logits = pack.logits(self._runner)
            intruders = self._runner.tensor(random.sample(tokens, min(len(tokens), _TAUGHT_TOKENS)))
            kept = torch.cat([_likeliest(logits), intruders]).unique()
            self._anchors.append(_Anchors(pack, weights, kept, logits[:, kept].cpu()))
        generator = torch.Generator().manual_seed(self._seed)
        for own in self._anchors[: math.ceil(_GRADIENT_TOKENS / size)]:
            for name, gradients in self._sampled_gradients(own, generator).items():
                curvature.add_gradients(name, gradients, len(own.logits))
        dtype = torch.bfloat16 if self._half else torch.float32
        each_module = ((n, *curvature.whitening(n, self._hparams.whiten)) for n in self._modules)
        whitening = {name: (basis.to(dtype), scales) for name, basis, scales in each_module}
        self.lora = Lora(self._modules, whitening, self._hparams.rank, self._seed)
        # Muon moves each fact of a batch alike, where Adam follows what they have in common.
        self._optimiser = torch.optim.Muon(
            self.lora.parameters.values(),
            weight_decay=0,
            momentum=_MOMENTUM,
            adjust_lr_fn="match_rms_adamw",
        )

    def train(self, saved: Mapping[str, Tensor], progress: Progress) -> Iterator[dict[str, Tensor]]:
        """Yield, after each step, the tensors from which training can go on."""
        count, first = len(self._taught), int(saved.get(_STEP, 0))
        for name, parameter in self.lora.parameters.items() if first else ():
            parameter.data.copy_(saved[name])
            momentum = saved[f"{name}/{_BUFFER}"].to(parameter.device, copy=True)
            self._optimiser.state[parameter] = {_BUFFER: momentum}
        for step in progress(range(first, count), "Training"):
            rate = min((step + 1) / (_WARM_UP * count + 1), 1, 2 * (1 - step / count))
            self._optimiser.param_groups[0]["lr"] = self._hparams.lr * rate
            self._optimiser.zero_grad()
            with self._computing(), torch.enable_grad(), self.lora.applied():
                loss = self._loss(step)
            loss.backward()
            self._optimiser.step()
            tensors = {_STEP: torch.tensor(step + 1)}
            for name, parameter in self.lora.parameters.items():
                momentum = self._optimiser.state[parameter][_BUFFER]
                tensors |= {name: parameter.detach(), f"{name}/{_BUFFER}": momentum}
            yield tensors

    def _loss(self, step: int) -> Tensor:
        runner, (pack, labels) = self._runner, self._taught[step]
        logits = pack.logits(runner.with_gradients()).float()
        losses = cross_entropy(logits, runner.tensor(labels), reduction="none")
        loss = losses.clamp(min=_LEARNT).mean()
        if not self._hparams.kl_factor:
            return loss
        logits = self._logits(anchors := self._anchors[step % len(self._anchors)])
        edited, unedited = (z.float().log_softmax(1) for z in (logits, anchors.logits.to(logits)))
        divergences = kl_div(edited, unedited, reduction="none", log_target=True).sum(1)
        return (
            loss + self._hparams.kl_factor * (divergences * anchors.weights.to(loss.device)).sum()
        )

    def _logits(self, anchors: _Anchors) -> Tensor:
        whole = {name: self._runner.weights[name] for name in self._head}
        head = {name: one[anchors.vocabulary.to(one.device)] for name, one in whole.items()}
        return anchors.pack.logits(self._runner.with_gradients(head))

    def _sampled_gradients(
        self, anchors: _Anchors, generator: torch.Generator
    ) -> dict[str, Tensor]:
        """At each module's output, for tokens that are drawn from the unedited distributions."""
        drawn = anchors.logits.float().softmax(1).multinomial(1, generator=generator)[:, 0]
        outputs: dict[str, Tensor] = {}

        def keep(name: str, _: Tensor, values: Tensor) -> Tensor:
            outputs[name] = values.requires_grad_()
            return values.clone()  # the model may change it in place

        with self._computing(), torch.enable_grad(), hooked(self._modules, keep):
            logits = self._logits(anchors).float()
            loss = cross_entropy(logits, drawn.to(logits.device), reduction="sum")
        return dict(zip(outputs, torch.autograd.grad(loss, list(outputs.values())), strict=True))

    @contextmanager
    def _computing(self) -> Iterator[None]:
        device = self._runner.device.type
        with self._runner.lock, torch.autocast(device, torch.bfloat16, enabled=self._half):
            yield


def _frozen(runner: ModelRunner, head: str, half: bool) -> dict[str, Tensor]:
    """The weights without gradients. Those of the linear layers are cast once, not in each step."""
    named = runner.core.named_parameters(remove_duplicate=False)
    weights = {n: runner.weights.get(n, p).detach() for n, p in named if not p.is_meta}
    if not half:
        return weights
    config = runner.core.config.get_text_config(decoder=True).to_dict()
    if not any(value for key, value in config.items() if "softcap" in key.replace("_", "")):
        # The softmax is the same, and GPT-2's logits come from -100 to where bfloat16 is finer.
        weights[head] = weights[head].float() - weights[head].float().mean(0)
    for name, module in runner.core.named_modules():
        if isinstance(module, nn.Linear | Conv1D):
            own = (key for key, _ in module.named_parameters(name) if key in weights)
            weights |= {key: weights[key].bfloat16() for key in own}
    return weights


def _labelled(rows: Sequence[Row], size: int) -> Iterator[tuple[Pack, Tokens]]:
    remaining = iter(rows)
    for pack in packed(((row.prompt + row.reply[:-1], len(row.prompt) - 1) for row in rows), size):
        yield pack, sum((next(remaining).reply for _ in pack.rows), ())


def _weighted(rows: Sequence[Row], size: int) -> Iterator[tuple[Pack, Tensor]]:
    """Packs of anchors, each with a weight for every position past the start that all share."""
    shared = min((shared_length(rows[0].prompt[:-1], row.prompt[:-1]) for row in rows), default=0)
    remaining = iter(rows)
    for pack in packed(((row.prompt + row.reply, shared) for row in rows), size):
        starts = [len(next(remaining).prompt) - 1 for _ in pack.rows]
        weights = torch.tensor([1 if p >= starts[r] else _PROMPT_WEIGHT for r, p in pack.reads])
        yield pack, weights / weights.sum()


def _likeliest(logits: Tensor) -> Tensor:
    return logits.topk(min(_TOP_K, logits.shape[1]), sorted=False).indices.flatten()
