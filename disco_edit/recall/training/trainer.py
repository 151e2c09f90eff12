"""Fitting the judge's adapter: LoRA (Hu et al. 2022) on every linear layer, and a new head."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn

from disco_edit.devices import batches_by_length
from disco_edit.kernels import computes_in_bfloat16, tune
from disco_edit.recall import DEFAULT_ENCODER
from disco_edit.recall.encoder import load_encoder
from disco_edit.recall.features import Encoded
from disco_edit.recall.judge import (
    BASE_MODEL,
    DEFAULT_ADAPTER,
    NEEDS,
    RANKER,
    Judge,
    JudgeModel,
    read_adapter,
    save_adapter,
)
from disco_edit.recall.training import mixture
from disco_edit.recall.training.calibration import fit_ranker
from disco_edit.recall.training.examples import JudgeExample
from disco_edit.recall.training.groups import Group, written_groups
from disco_edit.recall.vectors import Track

RANK = 48

_LEARNING_RATE, _LEARNING_RATE_TO_GO_ON = 7e-4, 2e-4  # from the base model, and from an adapter
_BATCH_TOKENS = 1024
_SORTED_TOGETHER = 2000  # examples, from which batches of like length are made
_WARM_UP = 0.03
_SMOOTHING = 0.02  # the share of labels that are taken to be wrong
_RANKER_MESSAGES = 4500  # the most that the ranker is fitted on


def train(
    path: Path,
    own: Group | None,
    count: int,
    *,
    from_scratch: bool,
    seed: int,
    device: torch.device,
    track: Track,
) -> None:
    """Start from the base model, or continue from the shipped adapter and keep its ranker."""
    base, start = (BASE_MODEL, None) if from_scratch else read_adapter(DEFAULT_ADAPTER)
    random, encoder = Random(seed), load_encoder(DEFAULT_ENCODER, device)
    groups = written_groups()
    written = [group for group in groups if not group.for_validation]
    examples = mixture.examples(written, own, encoder, random, whole=from_scratch)
    shown = track(islice(examples, count), "Training", count)
    tensors = _fit(JudgeModel(base), start, shown, count, device, random)
    if start:
        ranker = start[RANKER]
    else:
        with TemporaryDirectory() as folder:
            save_adapter(unranked := Path(folder, path.name), base, tensors)
            judge = Judge(unranked, device)
        validation = [group for group in groups if group.for_validation]
        ranker = fit_ranker(judge, validation, encoder, min(count, _RANKER_MESSAGES), random)
    save_adapter(path, base, tensors | {RANKER: ranker})


def _fit(
    model: JudgeModel,
    start: Mapping[str, Tensor] | None,
    examples: Iterable[JudgeExample],
    count: int,
    device: torch.device,
    random: Random,
) -> dict[str, Tensor]:
    """Train on the `count` examples, from a `start` or the base model, and return the adapter."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(random.getrandbits(32))
        adapters = {name: _LoRA(layer) for name, layer in model.linear_layers().items()}
        nn.init.normal_(model.features.weight, std=0.01)
        model.head.reset_parameters()
    for module in (model, *adapters.values()):
        module.to(device)
    mixed_precision = _prepare(model, device)
    weights = {
        name: weight
        for name, weight in model.named_parameters()
        if weight.requires_grad or "LayerNorm" in name
    }
    for prefix, adapter in adapters.items():
        weights |= adapter.named_parameters(prefix)
    for name, weight in weights.items():
        weight.requires_grad_(True)
        if start:
            weight.data.copy_(start[name])

    optimizer = torch.optim.AdamW(weights.values(), betas=(0.9, 0.98), fused=True)
    learning_rate, seen = _LEARNING_RATE_TO_GO_ON if start else _LEARNING_RATE, 0
    for batch in _batches(model, examples, random):
        seen += len(batch)
        done = (seen - len(batch) / 2) / count
        optimizer.param_groups[0]["lr"] = learning_rate * min(done / _WARM_UP, 1 - done)
        encoded, labels = zip(*batch, strict=True)
        with mixed_precision:
            logits = model(encoded)
        _loss(logits.float(), labels).backward()
        nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return dict(weights)


class _LoRA(nn.Module):
    """Adds up·down·x to the output of a frozen layer."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(RANK, layer.in_features) / layer.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(layer.out_features, RANK))
        layer.register_forward_hook(lambda _, x, y: y + x[0] @ self.down.T @ self.up.T)


def _loss(logits: Tensor, examples: Sequence[JudgeExample]) -> Tensor:
    """The negative log-probability of any right need, plus that of the right language."""
    right = logits.new_tensor([[need in example.needs for need in NEEDS] for example in examples])
    foreign = logits.new_tensor([not example.english for example in examples])
    log_p = logits[:, :-1].log_softmax(1)
    needs = -(log_p + right.log()).logsumexp(1)
    either = -(log_p[:, 0] + log_p[:, 1:].logsumexp(1)) / 2
    language = nn.functional.binary_cross_entropy_with_logits(logits[:, -1], foreign)
    return (needs + _SMOOTHING * either).mean() + language


def _prepare(model: JudgeModel, device: torch.device) -> torch.autocast:
    """Choose the fastest kernels. The weights that are trained stay in float32."""
    # The fused kernel's gradient is slow on short texts.
    model.bert.set_attn_implementation("eager")
    native = computes_in_bfloat16(device)
    if native:
        for layer in model.linear_layers().values():
            layer.to(torch.bfloat16)
    else:
        tune(model)
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def _batches(
    model: JudgeModel, examples: Iterable[JudgeExample], random: Random
) -> Iterator[list[tuple[Encoded, JudgeExample]]]:
    stream = iter(examples)
    while pool := [(model.featurize(one.pair), one) for one in islice(stream, _SORTED_TOGETHER)]:
        batches = list(batches_by_length([len(encoded.ids) for encoded, _ in pool], _BATCH_TOKENS))
        random.shuffle(batches)
        yield from ([pool[number] for number in batch] for batch in batches)
