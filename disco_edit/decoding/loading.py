"""Loading a model by name, on the device and in the precision asked for, if it fits the memory."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import psutil
import torch
from accelerate import init_empty_weights
from accelerate.utils.memory import clear_device_cache
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    BitsAndBytesConfig,
)
from transformers.utils import find_adapter_config_file

from disco_edit import kernels
from disco_edit.core.errors import InputError, one_line, suggest
from disco_edit.decoding import fusion
from disco_edit.devices import accelerators, free_bytes, is_out_of_memory, pick_device

logger = logging.getLogger(__name__)

FLOATS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
QUANTISED = {"int8": 1.0, "nf4": 0.5625}
"""The bytes that a weight and its share of the scales take in each format."""

_FLOAT16_CORES = 7, 0  # the compute capability of a V100; older GPUs gain nothing from float16
_HEADROOM = 4  # other texts may reach this many times the greatest state of the trial text
_TRIAL = (
    "In 1889, the Eiffel Tower (330 m) opened in Paris.\n\nQ: Who built it?\nA: Gustave Eiffel."
)


def loading_note(name: str, device: int | str, dtype: str) -> str:
    """What is about to be loaded, with `auto` and a device's number made plain."""
    return f"Loading {name} in {pick_precision(dtype, place := pick_device(device))} on {place}"


def load_model(
    name: str,
    device: int | str = 0,
    dtype: str = "float32",
    *,
    model_parallel: bool = False,
    trust_remote_code: bool = False,
    tuned: bool = True,
    editable: bool = True,
) -> tuple[Any, Any]:
    """A causal or encoder-decoder model, and its tokenizer.

    A `tuned` model is for decoding; one that will be trained or saved should not be. If its
    weights need not be `editable`, as those in int8 never are, its layers may be fused.
    """
    place, trust = pick_device(device), {"trust_remote_code": trust_remote_code}
    precision = pick_precision(dtype, place)
    config = load_config(name, trust_remote_code)
    with _reporting(name):
        tokenizer = AutoTokenizer.from_pretrained(name, **trust)
        kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        footprint = Footprint.of(kind, deepcopy(config), **trust)

    activations, frozen = _activations(dtype, place), precision == "int8" or not editable
    fused = tuned and frozen and can_fuse(config, place, dtype, model_parallel)
    if precision in QUANTISED and not fused and not find_spec("bitsandbytes"):
        raise InputError(
            f"The dtype {precision} needs an extra. In the checkout, run: pip install '.[quantize]'"
        )

    def load(precision: str, activations: torch.dtype) -> Any:
        if not getattr(config, "quantization_config", None):  # else its size is the file's own
            footprint.check(name, precision, place, model_parallel)
        with _reporting(name, footprint.advice(precision, place, model_parallel)):
            # In the file's own type, the weights stay mapped from it until they are quantised.
            model = kind.from_pretrained(
                name,
                dtype="auto" if fused and precision == "int8" else activations,
                device_map="auto" if model_parallel else place,
                weights_only=True,
                use_kernels=False,  # on a GPU, transformers would download and run compiled code
                **trust | ({} if fused else _quantisation(precision, activations)),
            )
            if fused:
                fusion.fuse(model, activations, int8=precision == "int8")
            elif tuned:
                kernels.widen_head(model)
                kernels.tune(model)
        return model

    model = load(precision, activations)
    if dtype not in FLOATS and activations == torch.float16 and _nears_overflow(model, tokenizer):
        logger.warning("%s may overflow in float16, so it computes in float32.", name)
        del model
        clear_device_cache(garbage_collection=True)
        model = load("float32" if precision in FLOATS else precision, torch.float32)
    return model, tokenizer


def load_config(name: str, trust_remote_code: bool) -> Any:
    with _reporting(name):
        adapter, config = (Path(name, f"{kind}config.json").is_file() for kind in ("adapter_", ""))
        if config or not adapter:
            return AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
    raise InputError(
        f"{name} holds an adapter, and no whole model. Load it with peft, or merge it into its "
        "model, as `disco-edit distill --merge` does."
    )


def can_fuse(config: Any, device: torch.device, dtype: str, model_parallel: bool) -> bool:
    """transformers loads an adapter that lies beside the config, and fusing would drop it."""
    return (
        not (model_parallel or dtype == "nf4")
        and kernels.suits_onednn(torch.empty(0, dtype=_activations(dtype, device), device=device))
        and fusion.supports(config)
        and not find_adapter_config_file(config.name_or_path)
    )


def _activations(dtype: str, device: torch.device) -> torch.dtype:
    return pick_dtype(dtype if dtype in FLOATS else "auto", device)


def _quantisation(precision: str, activations: torch.dtype) -> dict[str, Any]:
    if precision in FLOATS:
        return {}
    config = BitsAndBytesConfig(
        load_in_8bit=precision == "int8",
        load_in_4bit=precision == "nf4",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=activations,
    )
    return {"quantization_config": config}


@contextmanager
def _reporting(name: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except UnpicklingError as error:
        raise InputError(
            f"Cannot load the model {name!r}: its weights file is damaged, or holds more than "
            "tensors. Such a file could run code, so it is not opened."
        ) from error
    except (OSError, ValueError, RuntimeError, MemoryError, EOFError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise InputError(f"Memory ran out while {name} was loading. {advice}") from error
        raise InputError(
            f"Cannot load the model {name!r}. Give a Hugging Face name or a folder with its "
            f"weights, as model_name or --model. ({one_line(error)[:400]})"
        ) from error


def pick_dtype(wanted: str, device: torch.device) -> torch.dtype:
    """`auto` is the half precision that the device computes in, or else float32."""
    if wanted != "auto":
        if wanted not in FLOATS:
            raise InputError(f"Unknown dtype {wanted!r}. {suggest(wanted, [*FLOATS, 'auto'])}")
        return FLOATS[wanted]
    if device.type == "mps" or kernels.computes_in_bfloat16(device):
        return torch.bfloat16
    if device.type == "cuda" and torch.cuda.get_device_capability(device) >= _FLOAT16_CORES:
        return torch.float16
    return torch.float32


def pick_precision(wanted: str, device: torch.device) -> str:
    """The name of a float type or of a quantised format."""
    known = [*FLOATS, *QUANTISED, "auto"]
    if wanted not in known:
        raise InputError(f"Unknown dtype {wanted!r}. {suggest(wanted, known)}")
    return wanted if wanted in QUANTISED else str(pick_dtype(wanted, device)).removeprefix("torch.")


def precision_of(model: Any) -> str:
    if fusion.is_fused(model):
        return str(model.fused_precision)
    if getattr(model, "is_loaded_in_8bit", False):
        return "int8"
    if getattr(model, "is_loaded_in_4bit", False):
        return "nf4"
    return str(model.dtype).removeprefix("torch.")


@torch.no_grad()
def _nears_overflow(model: Any, tokenizer: Any) -> bool:
    """Whether a model's states, on a trial text, come close to the greatest float16.

    A model that was trained in bfloat16 may have states far above it, as T5 and Gemma do.
    """
    ids = torch.tensor([tokenizer.encode(_TRIAL)], device=model.device)
    decoder = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
    output = model(input_ids=ids, output_hidden_states=True, **decoder)
    states = [one for key in output if key.endswith("hidden_states") for one in output[key]]
    limit = torch.finfo(torch.float16).max / _HEADROOM
    return not all(one.abs().max() < limit for one in [*states, output.logits])


@dataclass(frozen=True)
class Footprint:
    """A model's parameters, counted before they are downloaded. Embeddings are never quantised."""

    parameters: int
    embeddings: int

    @classmethod
    def of(cls, auto_class: Any, config: Any, **options: Any) -> "Footprint":
        with init_empty_weights():
            model = auto_class.from_config(config, **options)
        model.tie_weights()
        ends = model.get_input_embeddings(), model.get_output_embeddings()
        weights = {id(end.weight): end.weight.numel() for end in ends if hasattr(end, "weight")}
        return cls(sum(weight.numel() for weight in model.parameters()), sum(weights.values()))

    def bytes(self, precision: str) -> float:
        if precision in FLOATS:
            return self.parameters * FLOATS[precision].itemsize
        return (self.parameters - self.embeddings) * QUANTISED[precision] + 2 * self.embeddings

    def fits(self, precision: str, device: torch.device, parallel: bool) -> bool:
        return self.bytes(precision) <= _room(device, parallel)

    def check(self, name: str, precision: str, device: torch.device, parallel: bool) -> None:
        if not self.fits(precision, device, parallel):
            place, room = "this machine" if parallel else device, _room(device, parallel)
            advice = self.advice(precision, device, parallel)
            raise InputError(
                f"{name} needs {gigabytes(self.bytes(precision))} for its weights in {precision}, "
                f"but {place} has room for {gigabytes(room)}. {advice}"
            )

    def advice(self, precision: str, device: torch.device, parallel: bool) -> str:
        limit = min(_room(device, parallel), self.bytes(precision))
        ways = [
            f"--dtype {smaller} ({gigabytes(self.bytes(smaller))})"
            for smaller in ("bfloat16", *QUANTISED)
            if self.bytes(smaller) < limit
        ]
        if not parallel and device.type != "cpu" and self.fits(precision, device, True):
            ways.append("--model_parallel")
        return f"Use {', or '.join([*ways, 'a smaller model'])}."


def gigabytes(count: float) -> str:
    return f"{count / 1e9:.1f} GB"


def _room(device: torch.device, parallel: bool) -> int:
    """`model_parallel` keeps in the CPU's memory what the GPUs cannot hold.

    All of the CPU's memory counts, since the system can page other programs out.
    """
    on_cpu = int(psutil.virtual_memory().total + psutil.swap_memory().free)
    if parallel:
        return on_cpu + sum(free_bytes(one) for one in accelerators() if one.type == "cuda")
    return free_bytes(device) if device.type == "cuda" else on_cpu
