"""Registering our methods with EasyEdit, the host, and passing DISCO what the host omits.

The host's `generate-text` and `LLM-judge` modes wrap each question in the chat template, and stop
at the first full stop or newline. A small model may copy DISCO's demonstration there, which `k: 0`
avoids. The source's `edit` demands a `batch_size` of 1. The package's `batch_edit` reads
`locality_prompts` as `locality_inputs`, and `locality_ground_truth` as `portability_inputs`.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import wraps
from typing import Any

from disco_edit.core.errors import InputError
from disco_edit.datasets.edits import edits_from_records, read_pool
from disco_edit.datasets.records import Edit, facts_of
from disco_edit.decoding.loading import load_model
from disco_edit.decoding.rules import get_rule
from disco_edit.devices import pick_device
from disco_edit.easyedit.distill import apply_distill_to_model
from disco_edit.easyedit.host import find_host, host_device, running_on
from disco_edit.easyedit.model import EditedModel
from disco_edit.easyedit.runtime import Runtime
from disco_edit.methods.hparams import DISCOHyperParams
from disco_edit.methods.weights.hparams import DistillHyperParams
from disco_edit.recall.memory import Memory

NAME = "DISCO"
_HPARAMS: dict[str, Any] = {NAME: DISCOHyperParams, "Distill": DistillHyperParams}
_EDITING = ("edit", "edit_requests", "batch_edit", "edit_dataset", "generate_edit", "normal_edit")

Requests = Sequence[Mapping[str, Any]]


def register() -> None:
    """Add `DISCO` and `Distill` to EasyEdit's `BaseEditor`. A second call does nothing."""
    host = find_host()
    if host.methods.get(NAME) is apply_disco_to_model:
        return
    for name in _HPARAMS.keys() & host.methods.keys():
        raise InputError(
            f"This EasyEdit already has a method {name}, from {host.methods[name].__module__}. "
            "Use https://github.com/zjunlp/EasyEdit itself, not a fork."
        )
    host.editor.__init__ = _constructing(host.editor.__init__)
    for name in _EDITING:
        if hasattr(host.editor, name):
            setattr(host.editor, name, _editing(getattr(host.editor, name)))
    batchable = host.batch_gate.is_batchable_method
    host.batch_gate.is_batchable_method = staticmethod(
        lambda alg_name: alg_name in _HPARAMS or batchable(alg_name)
    )
    host.methods.update({NAME: apply_disco_to_model, "Distill": apply_distill_to_model})


def apply_disco_to_model(
    model: Any,
    tok: Any,
    requests: Requests,
    hparams: DISCOHyperParams,
    train_ds: Any = None,
    **unused: Any,
) -> tuple[EditedModel, dict[str, Any]]:
    """The host's signature for a method. No weight changes, so there is none to restore."""
    return _HostCall(model, tok, hparams, train_ds, sequential=False)(model, tok, requests)


class _HostCall:
    """The method for one call of the host: all its requests share an engine and a pool."""

    def __init__(
        self, model: Any, tok: Any, hparams: DISCOHyperParams, train_ds: Any, sequential: bool
    ) -> None:
        earlier = model if isinstance(model, EditedModel) else None
        pool = earlier.runtime.pool if earlier and train_ds is None else _pool(train_ds)
        self._memory = None
        if sequential:
            self._memory = Memory(sentence_model=hparams.sentence_model_name, device=hparams.device)
            self._memory.put_all(facts_of(earlier.edits if earlier else ()))
        base = earlier.base if earlier else model
        runtime = Runtime(base, tok, copy(hparams), pool, self._memory)
        self.model = EditedModel(runtime, earlier.router if earlier else None)

    def __call__(
        self, model: Any, tok: Any, requests: Requests, *unused: Any, **options: Any
    ) -> tuple[EditedModel, dict[str, Any]]:
        edited = self.model.with_edits(edits := [_edit(request) for request in requests])
        if self._memory:
            for fact in facts_of(edits):
                self._memory.put(fact)
            self.model = edited
        return edited, {}


def _edit(request: Mapping[str, Any]) -> Edit:
    return edits_from_records([request], f"the request {request.get('prompt')!r}")[0]


def _pool(train_ds: Any) -> Sequence[Edit]:
    if train_ds is None:
        return read_pool()
    if isinstance(train_ds, (str, os.PathLike)):
        return read_pool(os.fspath(train_ds))
    # A torch Dataset has __getitem__ alone.
    listed = isinstance(train_ds, Iterable) or hasattr(train_ds, "__getitem__")
    if not listed or not (pool := edits_from_records(train_ds, "train_ds", skip_empty=True)):
        raise InputError(
            "train_ds holds no record with a target. Give records with 'prompt' and "
            "'target_new', or leave it out for the built-in pool."
        )
    return pool


def _constructing(construct: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(construct)
    def __init__(self: Any, hparams: Any, *args: Any, **kwargs: Any) -> None:
        if not (kind := _HPARAMS.get(getattr(hparams, "alg_name", ""))):
            construct(self, hparams, *args, **kwargs)
            return
        if not isinstance(hparams, kind):
            raise InputError(
                f"{hparams.alg_name} needs disco_edit.{kind.__name__}, "
                f"not {type(hparams).__name__}."
            )
        get_rule(hparams.decoder, **hparams.rule_options())
        hparams.device = host_device(pick_device(hparams.device))
        with running_on(hparams.device):
            try:
                construct(self, hparams, *args, **kwargs)
            except NotImplementedError:  # the host has no loader for this name
                construct(self, _with_loaded_model(hparams), *args, **kwargs)
                self.hparams = hparams
        if not isinstance(self.model_name, str):  # the host's evaluation reads it as text
            self.model_name = self.model.name_or_path
        if self.model.config.is_encoder_decoder:
            raise InputError(
                f"{self.model_name} is an encoder-decoder model, and the EasyEdit plug-in takes "
                "causal models only. Edit it with `disco-edit run`."
            )

    return __init__


def _with_loaded_model(hparams: DISCOHyperParams | DistillHyperParams) -> Any:
    dtype = "float16" if hparams.fp16 else "float32"
    model, tok = load_model(
        hparams.model_name, hparams.device, dtype, model_parallel=hparams.model_parallel
    )
    tok.pad_token, tok.padding_side = tok.pad_token or tok.eos_token, "left"
    loaded: Any = copy(hparams)
    loaded.model_name = model, tok
    return loaded


def _editing(method: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(method)

    @wraps(method)
    def edit(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self.apply_algo is apply_distill_to_model:
            with running_on(self.hparams.device):
                return method(self, *args, **kwargs)
        # One editing method of the host may call another.
        if self.alg_name != NAME or self.apply_algo is not apply_disco_to_model:
            return method(self, *args, **kwargs)
        given = signature.bind(self, *args, **kwargs).arguments | kwargs
        sequential = bool(given.get("sequential_edit"))
        call = _HostCall(self.model, self.tok, self.hparams, given.get("train_ds"), sequential)
        self.apply_algo = call
        try:
            with running_on(self.hparams.device):
                result = method(self, *args, **kwargs)
        finally:
            self.apply_algo = apply_disco_to_model
        if sequential:  # like edited weights, these edits stay for the next call
            self.model = call.model
        return result

    return edit
