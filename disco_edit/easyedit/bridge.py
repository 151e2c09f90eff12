"""The editing methods of the installed EasyEdit, under our protocols and metrics."""

import gc
import io
import logging
from collections.abc import Sequence
from contextlib import redirect_stdout
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import set_seed

from disco_edit.core.errors import InputError, one_line
from disco_edit.datasets.records import Edit
from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.easyedit import methods
from disco_edit.easyedit.host import find_host, host_device, running_on
from disco_edit.easyedit.hparams import BridgeHyperParams, load_settings
from disco_edit.methods.base import Setup
from disco_edit.methods.weights.base import WeightMethod, edit_seed, learns_in_order
from disco_edit.methods.weights.rewrites import subject_span

logger = logging.getLogger(__name__)


class EditedRunner(ModelRunner):
    """A model that EasyEdit has edited, as the engine's informed stream.

    Rows run one at a time, since adapters such as WISE's decide once for their whole input.
    """

    def __init__(self, model: Any, names: set[str]) -> None:
        """`names` are the methods that have edited it."""
        super().__init__(model)
        self.supports_left_padding = self.supports_tree_attention = False
        self._whole_rows = bool(names & methods.READS_WHOLE_ROWS)
        keyed = [module for module in model.modules() if hasattr(module, "key_id")]
        self._codebooks = keyed if "GRACE" in names else []

    def runs_alone(self, length: int) -> bool:
        return True

    def row(self, tokens: Sequence[int], prompt_length: int, cache: Any) -> tuple[Tensor, Any]:
        if self._whole_rows:  # no cache is kept, so that an adapter sees the prompt at every step
            return self._logits(tokens)[-1], None
        self._mark(prompt_length)
        return super().row(tokens, prompt_length, cache)

    def forced(self, prompt: Sequence[int], answer: Sequence[int]) -> Tensor:
        """The answer's last token is in the input too, as it is in EasyEdit's own evaluation."""
        self._mark(len(prompt))
        return self._logits([*prompt, *answer])[len(prompt) - 1 : -1].clone()

    def _logits(self, tokens: Sequence[int]) -> Tensor:
        """SERAC takes no other inputs, and returns the bare tensor."""
        ids = self.tensor([tokens])
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        with self.lock:
            output = self._run(self.model, inputs)
        logits: Tensor = getattr(output, "logits", output)
        return logits[0].to(self.device)

    def _mark(self, prompt_length: int) -> None:
        """GRACE looks up the state of the prompt's last token, and must be told which that is."""
        for module in self._codebooks:
            module.key_id = prompt_length - 1


class _HostRequest(NamedTuple):
    prompt: str
    target_new: str
    subject: str | None
    ground_truth: str | None
    source: str


class EasyEditMethod(WeightMethod):
    """EasyEdit edits a copy of the model, so the original stays as it was and can still run."""

    hparams_class = BridgeHyperParams
    hparams: BridgeHyperParams

    def __init__(self, hparams: BridgeHyperParams, setup: Setup) -> None:
        super().__init__(hparams, setup)
        if setup.chat:
            raise InputError(f"{hparams.alg_name} makes its own prompts, and cannot take --chat.")
        methods.forget_model()
        self._apply = find_host().methods[hparams.method]
        self._tokenizer = tokenizer = deepcopy(setup.engine.codec.tokenizer)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.padding_side = "right" if hparams.edits_at_subject else "left"
        # An unrelated question to train against must not be one of the test's own.
        probes = (p for edit in setup.pool for group in edit.locality.values() for p in group)
        self._unrelated = [probe for probe in probes if probe.answers]
        if hparams.methods & methods.NEEDS_UNRELATED and not self._unrelated:
            raise InputError(
                f"EasyEdit's {hparams.method} trains against unrelated questions, but --train_file "
                "has no locality probe with an answer. Add some, or leave out that file."
            )
        self._batch_size = _batch_size(hparams)
        self._alone: dict[Any, EditedRunner] = {}
        self._model: Any = None
        self._settings: Any = None
        self._count = 0

    @classmethod
    def check(cls, hparams: BridgeHyperParams, edit: Edit) -> None:
        for fact in edit.facts:
            if hparams.edits_at_subject:
                subject_span(fact, edit.source)
            if hparams.methods & methods.NEEDS_OLD_TARGET and not (fact.old_target or "").strip():
                raise InputError(
                    f"{edit.source}: field 'ground_truth' is missing. EasyEdit's {hparams.method} "
                    "needs the old answer, so give it."
                )

    @classmethod
    def check_single_edits(cls, hparams: BridgeHyperParams) -> None:
        if methods.takes_batches(hparams.method) and hparams.easyedit.get("batch_size", 1) > 1:
            logger.warning("Each edit is made alone. 'batch_size' applies with --sequential.")

    def group(self, edit: Edit) -> tuple[_HostRequest, ...]:
        names, opening = self.hparams.methods, ""
        if names & methods.CODEBOOKS and self.setup.generating:
            opening = self.hparams.original_template.partition("{question}")[0]
        # The easyeditor package has no key for FT's objective, and its FT is FT-L.
        default = {"objective_optimization": "prompt_last"} if "FT" in names else {}
        return tuple(
            _HostRequest(opening + f.prompt, f.target, f.subject, f.old_target, edit.source)
            for f in self.facts_to_learn(edit, learns_in_order(default | self.hparams.base_keys))
        )

    def change(self, groups: tuple[Any, ...], index: int) -> EditedRunner:
        """One edited copy exists at a time."""
        if (group := groups[index]) not in self._alone:
            self._alone.clear()
            self._start(sequential=len(group) > 1)
            for batch in self._batches(group):
                self._alone[group] = self._edit(batch)
        return self._alone[group]

    def apply(self, edits: Sequence[Edit]) -> EditedRunner:
        """The new edits go in batches, of which the last may be short."""
        if not self._count:
            self._start(sequential=True)
        facts = [fact for edit in edits[self._count :] for fact in self.group(edit)]
        for batch in self.setup.progress(self._batches(facts), "Editing the weights"):
            self.applied = self._edit(batch)
        self._count = len(edits)
        assert isinstance(self.applied, EditedRunner)
        return self.applied

    def _batches(self, facts: Sequence[_HostRequest]) -> list[Sequence[_HostRequest]]:
        size = self._batch_size
        return [facts[start : start + size] for start in range(0, len(facts), size)]

    def _start(self, sequential: bool) -> None:
        """A new copy of the model, and new settings, since SimIE keeps its state in those."""
        methods.forget_edits()
        hparams, self._model = self.hparams, None
        self._settings = settings = load_settings(hparams.method, hparams.easyedit, "The file")
        for own in (settings, getattr(settings, "base_hparams", settings)):
            own.model_name = methods.family(self.runner.core.config)
            own.device, own.sequential_edit = host_device(self.runner.device), sequential
        gc.collect()
        self._model = deepcopy(self.runner.model)

    def _edit(self, batch: Sequence[_HostRequest]) -> EditedRunner:
        method, requests = self.hparams.method, [self._request(fact) for fact in batch]
        settings = methods.for_batch(self._settings, len(batch))
        options = {"copy": False, "return_orig_weights": True, "keep_original_weight": False}
        set_seed(requests[0]["case_id"])
        try:
            devices = running_on(host_device(self.runner.device))
            # SERAC's checkpoint holds the model's config, which torch would not load otherwise.
            config = torch.serialization.safe_globals([type(self.runner.core.config)])
            with devices, config, torch.enable_grad(), redirect_stdout(io.StringIO()):
                edited, _ = self._apply(self._model, self._tokenizer, requests, settings, **options)
        except Exception as error:
            later = f" and the {len(batch) - 1} edit(s) after it" if batch[1:] else ""
            raise InputError(
                f"{batch[0].source}{later}: EasyEdit's {method} failed with "
                f"{type(error).__name__}: {one_line(error)[:400]}"
            ) from error
        self._model, answering = methods.after_edit(method, self._model, edited)
        return EditedRunner(answering, self.hparams.methods)

    def _request(self, fact: _HostRequest) -> dict[str, Any]:
        seed = edit_seed(self.setup.seed, fact.prompt)
        request = fact._asdict() | {"locality": {}, "portability": {}, "case_id": seed}
        if fact.ground_truth:  # DPO's two targets must end alike
            request["target_neg"] = fact.ground_truth + "\n" * fact.target_new.endswith("\n")
        if self._unrelated:  # WISE reads the first form, and DINM the second
            probe = self._unrelated[seed % len(self._unrelated)]
            request["loc_prompt"] = f"{probe.prompt} {probe.answers[0]}"
            unrelated = {"prompt": probe.prompt, "ground_truth": probe.answers[0]}
            request["locality"] = {"general knowledge constraint": unrelated}
        return request


def _batch_size(hparams: BridgeHyperParams) -> int:
    """The edits in one call. KN's `batch_size` counts the steps of its integrated gradients."""
    size = int(hparams.easyedit.get("batch_size", 1))
    if methods.takes_batches(hparams.method):
        return size
    if size > 1 and hparams.method != "KN":
        logger.warning("EasyEdit's %s takes one edit a call, not 'batch_size'.", hparams.method)
    return 1
