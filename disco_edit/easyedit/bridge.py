"""Any editing method of the installed EasyEdit, under our protocols and metrics."""

import gc
import inspect
import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from copy import deepcopy
from dataclasses import field, fields, is_dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
import yaml
from pydantic.dataclasses import dataclass
from torch import Tensor
from transformers import set_seed

from disco_edit.core.errors import InputError, one_line, suggest
from disco_edit.datasets.records import Edit
from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.easyedit.host import find_host, host_device, running_on
from disco_edit.methods.base import Setup
from disco_edit.methods.hparams import CONFIG, HyperParams
from disco_edit.methods.weights.base import WeightMethod, edit_seed, learns_in_order
from disco_edit.methods.weights.rewrites import subject_span

_REFUSED = {
    "IKE": "edits no model. Use --editing_method IKE",
    "DISCO": "edits no model. Use --editing_method DISCO",
    "FT-Api": "edits no local model",
    "DeepEdit-Api": "edits no local model",
}
_SHARED_KEYS = "alg_name", "model_name", "device", "model_parallel"

# These hold their own model, or earlier edits, where nothing can reset them.
_SEQUENTIAL_ONLY = {"MELO", "MEND", "SERAC", "SimIE", "ULTRAEDIT"}
# These look up the state of the prompt's last token, so they must learn the whole prompt as asked.
_CODEBOOKS = {"GRACE", "MELO"}


@dataclass(config=CONFIG, kw_only=True)
class BridgeHyperParams(HyperParams):
    easyedit: dict[str, Any] = field(default_factory=dict)
    """The keys of EasyEdit's own file."""

    @classmethod
    def split(
        cls, name: str, path: Path | None, values: Mapping[str, Any], flags: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """A file's values and the flags as ours, with EasyEdit's keys gathered under one."""
        method = _known(name)
        if path is None:
            raise InputError(f"{name} needs EasyEdit's own YAML file. Give it as --hparams_dir.")
        ours = {key.name for key in fields(HyperParams)}
        declared = {key.name for key in fields(_host_class(method))}  # such as DPO's own alpha
        theirs = {k: v for k, v in values.items() if k not in ours or k in declared}
        theirs |= {k: v for k, v in flags.items() if k not in ours and v is not None}
        theirs["alg_name"] = theirs.get("alg_name", method).removeprefix("easyedit:")
        _host_hparams(method, theirs, path)
        own = {k: v for k, v in values.items() if k not in theirs or k in _SHARED_KEYS}
        own["easyedit"] = theirs
        own_flags = {k: v for k, v in flags.items() if k in ours}
        return own, own_flags | {"alg_name": f"easyedit:{method}"}

    @property
    def method(self) -> str:
        return self.alg_name.partition(":")[2]

    @property
    def edits_at_subject(self) -> bool:
        return str(self.easyedit.get("fact_token")).startswith("subject")


def _host_hparams(method: str, values: Mapping[str, Any], origin: object) -> Any:
    """EasyEdit's own loader reads the values, since some of its classes convert them."""
    kind = _host_class(method)
    with TemporaryDirectory() as folder:
        (path := Path(folder, "hparams.yaml")).write_text(yaml.safe_dump(dict(values)), "utf-8")
        try:
            with redirect_stdout(io.StringIO()):
                return kind.from_hparams(str(path))
        except (AssertionError, AttributeError, KeyError, TypeError, ValueError) as error:
            problem = one_line(error).replace(str(path), "it")
            raise InputError(f"{origin}: EasyEdit's {method} cannot load it: {problem}") from error


def _host_class(method: str) -> Any:
    kind = inspect.signature(find_host().methods[method]).parameters["hparams"].annotation
    if not is_dataclass(kind):
        raise InputError(f"EasyEdit's {method} does not say which class reads its YAML file.")
    return kind


def _known(name: str) -> str:
    """The method's name as EasyEdit spells it."""
    written, methods = name.partition(":")[2], find_host().methods
    for method in methods:
        if method.lower() == written.lower():
            if method in _REFUSED:
                raise InputError(f"EasyEdit's {method} {_REFUSED[method]}.")
            return method
    known = [method for method in methods if method not in _REFUSED]
    raise InputError(f"The installed EasyEdit has no method {written!r}. {suggest(written, known)}")


class EditedRunner(ModelRunner):
    """A model that EasyEdit has edited, as the engine's informed stream.

    Rows run one at a time, since adapters such as WISE's decide once for their whole input.
    """

    def __init__(self, model: Any, whole_rows: bool) -> None:
        """With `whole_rows`, no cache is kept, so that an adapter sees the prompt at every step."""
        super().__init__(model)
        self.supports_left_padding = self.supports_tree_attention = False
        self._whole_rows = whole_rows
        self._codebooks = [module for module in model.modules() if hasattr(module, "key_id")]

    def runs_alone(self, length: int) -> bool:
        return True

    def row(self, tokens: Sequence[int], prompt_length: int, cache: Any) -> tuple[Tensor, Any]:
        self._mark(prompt_length)
        logits, cache = super().row(tokens, prompt_length, cache)
        return logits, None if self._whole_rows else cache

    def forced(self, prompt: Sequence[int], answer: Sequence[int]) -> Tensor:
        """The answer's last token is in the input too, as it is in EasyEdit's own evaluation."""
        self._mark(len(prompt))
        return super().forced(prompt, [*answer, 0])[:-1]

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
        self._apply = find_host().methods[hparams.method]
        self._host = _host_hparams(hparams.method, hparams.easyedit, hparams.alg_name)
        self._host.model_name = hparams.model_name
        self._host.device = host_device(self.runner.device)
        self._tokenizer = tokenizer = deepcopy(setup.engine.codec.tokenizer)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        tokenizer.padding_side = "right" if hparams.edits_at_subject else "left"
        # WISE trains against an unrelated question, which must not be one of the test's own.
        probes = (p for edit in setup.pool for group in edit.locality.values() for p in group)
        self._unrelated = [f"{p.prompt} {p.answers[0]}" for p in probes if p.answers]
        self._alone: dict[Any, EditedRunner] = {}
        self._model: Any = None
        self._count = 0

    @classmethod
    def check(cls, hparams: BridgeHyperParams, edit: Edit) -> None:
        for fact in edit.facts if hparams.edits_at_subject else ():
            subject_span(fact, edit.source)

    @classmethod
    def check_single_edits(cls, hparams: BridgeHyperParams) -> None:
        if hparams.method in _SEQUENTIAL_ONLY or hparams.easyedit.get("replay"):
            raise InputError(
                f"EasyEdit's {hparams.method} keeps its earlier edits, so the model cannot be "
                "restored between single ones. Add --sequential."
            )

    def group(self, edit: Edit) -> tuple[_HostRequest, ...]:
        method, opening = self.hparams.method, ""
        if method in _CODEBOOKS and self.setup.generating:
            opening = self.hparams.original_template.partition("{question}")[0]
        # The easyeditor package has no key for FT's objective, and its FT is FT-L.
        default = {"objective_optimization": "prompt_last"} if method == "FT" else {}
        return tuple(
            _HostRequest(opening + f.prompt, f.target, f.subject, f.old_target, edit.source)
            for f in self.facts_to_learn(edit, learns_in_order(default | vars(self._host)))
        )

    def change(self, groups: tuple[Any, ...], index: int) -> EditedRunner:
        """One edited copy exists at a time."""
        if (group := groups[index]) not in self._alone:
            self._alone.clear()
            self._host.sequential_edit = len(group) > 1
            self._alone[group] = self._edit(self._copy(), group, first=True)
        return self._alone[group]

    def apply(self, edits: Sequence[Edit]) -> EditedRunner:
        self._host.sequential_edit = True
        if self._model is None:
            self._model = self._copy()
        for edit in self.setup.progress(edits[self._count :], "Editing the weights"):
            self.applied = self._edit(self._model, self.group(edit), first=not self._count)
            self._count += 1
        assert isinstance(self.applied, EditedRunner)
        return self.applied

    def _copy(self) -> Any:
        gc.collect()
        return deepcopy(self.runner.model)

    def _edit(self, model: Any, group: tuple[_HostRequest, ...], first: bool) -> EditedRunner:
        module = inspect.getmodule(self._apply)
        if first and hasattr(module, "CONTEXT_TEMPLATES_CACHE"):  # it holds another edit's samples
            vars(module)["CONTEXT_TEMPLATES_CACHE"] = None
        for number, fact in enumerate(group):
            seed = edit_seed(self.setup.seed, fact.prompt)
            request = fact._asdict() | {"locality": {}, "portability": {}, "case_id": seed}
            if self._unrelated:
                request["loc_prompt"] = self._unrelated[seed % len(self._unrelated)]
            options = {"copy": False, "return_orig_weights": True, "keep_original_weight": False}
            if "reset_cache" in inspect.signature(self._apply).parameters:
                options["reset_cache"] = first and not number
            set_seed(seed)
            try:
                devices = running_on(host_device(self.runner.device))
                with devices, torch.enable_grad(), redirect_stdout(io.StringIO()):
                    edited, _ = self._apply(
                        model, self._tokenizer, [request], self._host, **options
                    )
            except Exception as error:
                raise InputError(
                    f"{fact.source}: EasyEdit's {self.hparams.method} failed with "
                    f"{type(error).__name__}: {one_line(error)[:400]}"
                ) from error
        return EditedRunner(edited, whole_rows=self.hparams.method == "WISE")
