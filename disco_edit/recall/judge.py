"""The judge: a cross-encoder with a LoRA adapter, which says what a question needs of a fact."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, get_args

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from disco_edit.core.errors import InputError, one_line
from disco_edit.core.files import BUNDLED, replacing
from disco_edit.core.pauses import Pausing
from disco_edit.kernels import computes_in_bfloat16, tune
from disco_edit.recall.batching import Batcher, batches
from disco_edit.recall.features import EVIDENCE, FEATURES, Encoded, Featurizer, JudgeInput

BASE_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
DEFAULT_ADAPTER = BUNDLED / "data" / "gate" / "adapter.safetensors"
FORMAT_VERSION = 2
RANKER = "ranker"
"""The name of the ranker's weights in an adapter's file. Format 1 has none."""

Need = Literal["none", "answer", "yes-no", "reverse", "infer"]
NEEDS: tuple[Need, ...] = get_args(Need)

_PIECE_TOKENS = 384


@dataclass(frozen=True)
class Verdict:
    needs: Mapping[Need, float]
    """The probability that the question does not need the fact, asks for its target, checks it,
    asks for its subject, or asks for something that follows from it."""
    english: bool
    """Whether both texts are English. If not, `needs` is meaningless."""

    @property
    def score(self) -> float:
        """The probability p of any need, at doubled odds: a miss costs more than a wrong fact."""
        p = 1 - self.needs["none"]
        return 2 * p / (1 + p)

    @property
    def logit(self) -> float:
        """The log-odds of any need."""
        needed = sum(self.needs[need] for need in NEEDS[1:])
        return math.log(max(needed, 1e-30) / max(self.needs["none"], 1e-30))

    @property
    def need(self) -> Need:
        """The likeliest need, given that the fact is needed at all."""
        return max(NEEDS[1:], key=self.share)

    def share(self, need: Need) -> float:
        """The probability of one need, given that the fact is needed at all."""
        return self.needs[need] / max(sum(self.needs[other] for other in NEEDS[1:]), 1e-30)


class JudgeModel(nn.Module):
    """The base model, with the features and evidence added to its embeddings, and a new head."""

    def __init__(self, base: str) -> None:
        super().__init__()
        try:
            tokenizer = AutoTokenizer.from_pretrained(base)
            loaded = AutoModelForSequenceClassification.from_pretrained(
                base, use_safetensors=True, use_kernels=False
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the gate's base model {base!r}. Check that Hugging Face can be "
                f"reached, or that the model is in its cache. ({one_line(error)[:400]})"
            ) from error
        self.base, self.bert = base, loaded.bert.float().eval().requires_grad_(False)
        width = self.bert.config.hidden_size
        self.features = nn.Linear(FEATURES, width, bias=False)
        self.head = nn.Linear(width, len(NEEDS) + 1)
        self.evidence_in = nn.Linear(EVIDENCE, width, bias=False)
        self.evidence_out = nn.Linear(EVIDENCE, 1, bias=False)
        for layer in (self.evidence_in, self.evidence_out):  # an adapter in format 1 has neither
            nn.init.zeros_(layer.weight)
        embeddings = self.bert.get_input_embeddings().weight.numpy()
        self.featurize = Featurizer(tokenizer, embeddings)
        # The head reads the first token alone, so the last layer need not finish the others.
        self.bert.encoder.layer[-1].attention.output.register_forward_pre_hook(_first_token)

    def linear_layers(self) -> dict[str, nn.Linear]:
        """The layers that the adapter changes, by name."""
        modules = self.bert.named_modules(prefix="bert")
        return {name: module for name, module in modules if isinstance(module, nn.Linear)}

    def forward(self, batch: Sequence[Encoded]) -> Tensor:
        """(pairs, needs + 1): a logit for each need, and one for a text that is not English."""

        def padded(rows: Sequence[Any]) -> Tensor:
            tensors = [torch.as_tensor(row) for row in rows]
            return pad_sequence(tensors, batch_first=True).to(self.head.weight.device)

        ids, segments, features, evidence = map(padded, zip(*batch, strict=True))
        added = self.features(features) + self.evidence_in(evidence)[:, None]
        output = self.bert(
            inputs_embeds=self.bert.get_input_embeddings()(ids) + added,
            token_type_ids=segments,
            attention_mask=padded([[1] * len(pair.ids) for pair in batch]),
        )
        logits: Tensor = self.head(output.pooler_output)
        return logits - nn.functional.pad(self.evidence_out(evidence), (0, len(NEEDS)))


def _first_token(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(states[:, :1] for states in inputs)


def _multiply_in_bfloat16(model: nn.Module) -> None:
    """The sums and norms stay in float32, so a score moves by about 0.01 at most."""
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            layer.bfloat16().register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16())
            layer.register_forward_hook(lambda _, inputs, output: output.float())


def save_adapter(path: Path, base: str, tensors: Mapping[str, Tensor]) -> None:
    """The tensors are the new weights by name, and `NAME.down` and `NAME.up` for each layer."""
    halves = {name: tensor.detach().half().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as scratch:
        save_file(halves, scratch, {"gate_format": str(FORMAT_VERSION), "base_model": base})


def read_adapter(path: Path) -> tuple[str, dict[str, Tensor]]:
    """The name of an adapter's base model, and its tensors."""
    try:
        with safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name).float() for name in names}
        version, base = int(metadata["gate_format"]), metadata["base_model"]
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{path}: not a gate's adapter ({one_line(error)}). "
            "Name a file that `disco-edit memory train` wrote."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: gate format {version} is newer than this release. Upgrade it.")
    return base, tensors


class Judge:
    """The judge with its adapter merged in. Threads may share one."""

    def __init__(self, adapter: Path, device: torch.device) -> None:
        base, tensors = read_adapter(adapter)
        self.ranker = tensors.pop(RANKER, None)
        self._model = JudgeModel(base).requires_grad_(False)
        try:
            for name, layer in self._model.linear_layers().items():
                layer.weight += tensors.pop(f"{name}.up") @ tensors.pop(f"{name}.down")
            self._model.load_state_dict(self._model.state_dict() | tensors)
        except (KeyError, RuntimeError) as error:
            raise InputError(f"{adapter}: does not fit {base!r} ({one_line(error)}).") from error
        if device.type == "cpu" and computes_in_bfloat16(device):
            _multiply_in_bfloat16(self._model.bert.encoder)
        tune(self._model.to(device))
        self._lock = threading.Lock()  # a tokenizer serves one thread at a time
        self._batcher = Batcher[JudgeInput, Verdict](_PIECE_TOKENS)

    def judging(self, pairs: Sequence[JudgeInput]) -> Pausing[list[Verdict]]:
        return self._batcher.outputs(self, pairs)

    @torch.inference_mode()
    def __call__(self, pairs: Sequence[JudgeInput]) -> list[Verdict]:
        with self._lock:
            encoded = [self._model.featurize(pair) for pair in pairs]
        logits = torch.zeros(len(pairs), len(NEEDS) + 1)
        for batch in batches([len(pair.ids) for pair in encoded]):
            logits[batch] = self._model([encoded[number] for number in batch]).cpu()
        rows = zip(logits[:, :-1].softmax(1).tolist(), logits[:, -1].tolist(), strict=True)
        return [Verdict(dict(zip(NEEDS, row, strict=True)), foreign < 0) for row, foreign in rows]


@lru_cache(maxsize=1)
def default_judge(device: torch.device) -> Judge:
    """The shipped judge, which memories and recipes share."""
    return Judge(DEFAULT_ADAPTER, device)
