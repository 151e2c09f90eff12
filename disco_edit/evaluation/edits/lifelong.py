"""A sequential run: the edits held up to each count, their scores, and the damage elsewhere."""

import math
import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from statistics import fmean
from time import monotonic
from typing import Any, NamedTuple

import torch
from safetensors.torch import load, save

from disco_edit.core.errors import InputError
from disco_edit.datasets.records import Edit
from disco_edit.decoding.delta import Delta
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.sampling import Sampling
from disco_edit.editor import Editor
from disco_edit.evaluation.results import Checkpoint
from disco_edit.evaluation.runner import Runner, chunked
from disco_edit.evaluation.summary import summarise_cases
from disco_edit.evaluation.text_model import TextModel
from disco_edit.methods.weights.base import DeltaMethod, EditState, WeightMethod

HELD_OUT = "squad2"
PROMPTS = 10

_SAMPLE_TOKENS, _TOP_K = 100, 5  # as in the ROME paper
_PASSAGES, _CONTEXT_TOKENS, _PASSAGE_TOKENS = 24, 16, 80
_CURVE_KEYS = "metrics", "intervals", "success_harmonic_mean", "cut"
_INTERVAL = 30  # seconds between two checkpoints
_STATE, _CARRIED, _COUNT = "state", "carried:", "count"


class Item(NamedTuple):
    """What one record of a run measures."""

    held: int
    """The number of edits that a sequential run holds at the time."""
    edit: Edit | None
    """None stands for the damage."""


def lay_out(
    edits: Sequence[Edit], eval_at: Sequence[int], size: int
) -> tuple[list[Item], list[range]]:
    """A sequential run's items and chunks. At each count, the damage is a chunk of its own."""
    items: list[Item] = []
    chunks = []
    for count in sorted({0, *eval_at, len(edits)}):
        groups = [[Item(count, edits[n]) for n in chunk] for chunk in chunked(count, size)]
        measured = eval_at and count in (0, *eval_at)
        for own in [[Item(count, None)], *groups] if measured else groups:
            chunks.append(range(len(items), len(items) + len(own)))
            items += own
    return items, chunks


class EditSequence:
    """The main process computes a method's deltas once. Other methods edit in each process."""

    def __init__(self, editor: Editor, edits: Sequence[Edit], runner: Runner) -> None:
        self._editor, self._edits, self._runner = editor, edits, runner
        self._model_name = editor.config.hparams.model_name
        self._read: Callable[[str], bytes | None] = runner.shards.receive_bytes
        self._count = 0

    def prepare(self, counts: Sequence[int], checkpoint: Checkpoint) -> None:
        """Checkpoint the delta at each count, and send it to the other processes."""
        method = self._editor.method
        assert isinstance(method, DeltaMethod)
        self._read, saved_at = checkpoint.tensors, monotonic()
        state = self._state(stored) if (stored := checkpoint.tensors(_STATE)) else EditState()
        if state.count:
            self._runner.note(f"Resuming after {state.count} edits")
        for count in counts:
            if not (data := checkpoint.tensors(name := f"delta-{count}")):
                edits = self._edits[:count]
                for state in method.steps(state, edits):  # noqa: B020
                    if state.count == count or monotonic() > saved_at + _INTERVAL:
                        checkpoint.add_tensors(_STATE, _state_bytes(state))
                        saved_at = monotonic()
                checkpoint.add_tensors(name, data := save(method.result(state, edits).tensors()))
            if self._runner.shards.count > 1:
                self._runner.shards.send_bytes(name, data)

    def hold(self, count: int) -> None:
        """Make the editor hold the first `count` edits. The counts must not fall."""
        if count == self._count:
            return
        if isinstance(method := self._editor.method, DeltaMethod):
            method.applied = self.delta(count)
        else:
            start = 0 if isinstance(method, WeightMethod) else self._count
            self._editor.apply(self._edits[start:count])
        self._count = count

    def delta(self, count: int) -> Delta:
        data = self._read(f"delta-{count}")
        assert data
        return Delta.of_tensors(load(data), self._model_name)

    def _state(self, data: bytes) -> EditState:
        tensors = load(data)
        count = int(tensors.pop(_COUNT))
        keys = [key for key in tensors if key.startswith(_CARRIED)]
        carried = {key.removeprefix(_CARRIED): tensors.pop(key) for key in keys}
        return EditState(count, Delta.of_tensors(tensors, self._model_name), carried)


def _state_bytes(state: EditState) -> bytes:
    carried = {_CARRIED + key: tensor.contiguous() for key, tensor in state.carried.items()}
    return save({_COUNT: torch.tensor(state.count), **carried, **state.delta.tensors()})


class Damage(NamedTuple):
    fluency: float
    perplexity: float


def measure(model: TextModel, prompts: Sequence[str], passages: Sequence[str], seed: int) -> Damage:
    """Fluency is that of samples from the prompts. The passages are the same for every seed."""
    limit = min(_SAMPLE_TOKENS, model.engine.window.size // 2)
    params = GenerationParams(limit, Sampling(top_k=_TOP_K, seed=seed), stop=())
    samples = map(str.__add__, prompts, model.continuations(prompts, params))
    return Damage(round(fmean(map(fluency, samples)), 3), round(perplexity(model, passages), 3))


def fluency(text: str) -> float:
    """The ROME paper's weighted entropy of bigrams and trigrams, in bits: ⅓·H₂ + ⅔·H₃."""
    words = re.findall(r"\w+|[^\w\s]", text)

    def entropy(n: int) -> float:
        counts = Counter(zip(*(words[start:] for start in range(n)), strict=False))
        total = counts.total()
        return -sum(count / total * math.log2(count / total) for count in counts.values())

    return entropy(2) / 3 + 2 * entropy(3) / 3


def perplexity(model: TextModel, passages: Sequence[str]) -> float:
    """Of each passage's tokens after its opening, which is all that a memory is searched with."""
    chosen = random.Random(0).sample(passages, min(_PASSAGES, len(passages)))
    limit = min(_PASSAGE_TOKENS, model.engine.window.size // 2)
    rows = [model.engine.codec.prompt(text)[:limit] for text in chosen]
    if not (rows := [row for row in rows if len(row) > _CONTEXT_TOKENS]):
        raise InputError(f"--held_out needs passages of more than {_CONTEXT_TOKENS} tokens.")
    scored = [row[_CONTEXT_TOKENS:] for row in rows]
    totals = model.log_likelihoods([row[:_CONTEXT_TOKENS] for row in rows], scored)
    return math.exp(min(-sum(total for total, _ in totals) / sum(map(len, scored)), 700))


def add_curve(
    summary: dict[str, Any], items: Sequence[Item], records: Sequence[Any], seed: int
) -> None:
    for held, own in groupby(zip(items, records, strict=True), lambda one: one[0].held):
        first, *cases = (record for _, record in own)
        if isinstance(first, Damage) and not held:
            summary["unedited"]["damage"] = first._asdict()
        elif isinstance(first, Damage):
            scores = summarise_cases(cases, seed)
            point = {key: scores[key] for key in _CURVE_KEYS if key in scores}
            summary.setdefault("curve", []).append(
                {"edits": held, **point, "damage": first._asdict()}
            )
