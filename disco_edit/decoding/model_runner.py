"""A transformers model behind one call, and what its architecture allows."""

import inspect
import threading
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, PreTrainedModel

from disco_edit.core.errors import InputError
from disco_edit.decoding.delta import Delta
from disco_edit.decoding.fusion import is_fused

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")
_WINDOW_NAMES = ("max_position_embeddings", "n_positions", "max_seq_len")
# transformers' kinds of cache layer go by name, since its releases differ in which they have.
_ATTENTION = {"DynamicLayer", "DynamicSlidingWindowLayer", "LinearAttentionAndFullAttentionLayer"}
_RECURRENT = {"LinearAttentionLayer", "LinearAttentionAndFullAttentionLayer"}
_NO_STATE = "DummyLayer"
_LOCKS: "WeakKeyDictionary[Any, threading.RLock]" = WeakKeyDictionary()


def indices(values: Sequence[Any], device: torch.device) -> Tensor:
    """Integers on a device, without waiting for the work that is queued there."""
    return torch.tensor(values, dtype=torch.long).to(device, non_blocking=device.type == "cuda")


class ModelRunner:
    """Runs the model without moving, casting or reconfiguring it."""

    def __init__(self, model: Any) -> None:
        if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
            raise InputError("Prompt-tuning and prefix-tuning adapters are not supported; LoRA is.")
        self.model = model
        # PEFT and torch.compile wrap the model, and hide its signature.
        named = ((n, m) for n, m in model.named_modules() if isinstance(m, PreTrainedModel))
        self._core_name, core = next(named)
        self.core: Any = core
        self.lock = _LOCKS.setdefault(core, threading.RLock())
        """Each model has one. It is held during a pass, and while weights or hooks are swapped."""
        self.weights: Mapping[str, Tensor] = {}
        """Tensors that replace the parameters of these names during a call."""
        self._gradients = False
        self._parameters = inspect.signature(core.forward).parameters
        self._cache_name = next((name for name in _CACHE_NAMES if name in self._parameters), None)
        config = core.config.get_text_config(decoder=True)
        self.encoder_decoder = bool(core.config.is_encoder_decoder)
        self.window: int | None = next(
            (size for name in _WINDOW_NAMES if (size := getattr(config, name, 0) or 0) > 0), None
        )
        self.rope_switch = _rope_switch(config)
        """A pass that reaches past this many positions gives all of its rows other frequencies."""
        layers = DynamicCache(config=config).layers
        kinds = {type(layer).__name__ for layer in layers}
        if kinds & _RECURRENT:  # a hybrid model masks the padding out of its recurrent layers
            masks_padding = kinds & _ATTENTION and core._supports_default_dynamic_cache()
        else:
            masks_padding = not getattr(core, "_is_stateful", False)
        self.supports_left_padding = bool(
            {"position_ids", "attention_mask"} <= self._parameters.keys()
            and self._cache_name is not None
            and masks_padding
            and kinds <= _ATTENTION | _RECURRENT | {_NO_STATE}
            and not hasattr(config, "type_vocab_size")  # RoBERTa's positions do not start at 0
        )
        """Whether rows of different lengths can be left-padded into one cache."""
        self._sliding_window: int | None = getattr(config, "sliding_window", None)
        slides = "sliding_attention" if self._sliding_window else "full_attention"
        self._layer_types = set(getattr(config, "layer_types", None) or [slides])
        self.supports_tree_attention = bool(
            self.supports_left_padding
            and core._supports_attention_backend
            and config._attn_implementation in ("sdpa", "eager")
            and "logits_to_keep" in self._parameters
            and self._layer_types <= {"full_attention", "sliding_attention"}
            and not kinds & _RECURRENT
            # A converted checkpoint may keep this key, although its architecture ignores it.
            and (hasattr(type(config), "sliding_window") or not self._sliding_window)
        )
        """Whether attention follows any mask that we give it, in every layer."""
        self.drafts = is_fused(core) and self.rope_switch is None
        """Whether a pass over a few tokens costs little more than one over a single token."""
        self.shares_kv = _NO_STATE in kinds or len(layers) < getattr(config, "num_hidden_layers", 0)
        """Whether some layers read the keys and values of others, as Gemma 4's do."""

    @property
    def path(self) -> str:
        """How the engine batches this model's prompts."""
        if self.encoder_decoder:
            return "encoder-decoder batches"
        if self.supports_tree_attention:
            return "prefix trees"
        return "left-padded batches" if self.supports_left_padding else "row by row"

    def runs_alone(self, length: int) -> bool:
        """Whether a row of this many tokens would change the other rows of its batch."""
        return self.rope_switch is not None and length > self.rope_switch

    def with_delta(self, delta: "WeightChange") -> "ModelRunner":
        """The same model with `delta` on top of any that this runner has."""
        if isinstance(delta, ModelRunner):
            return delta
        edited = copy(self)
        edited.weights = {**self.weights, **delta.edited(self.core, self.weights)}
        return edited

    def with_gradients(self, weights: Mapping[str, Tensor] | None = None) -> "ModelRunner":
        """The same model with gradients on, and with these weights for its own."""
        learning = copy(self)
        learning.weights, learning._gradients = {**self.weights, **(weights or {})}, True
        return learning

    @property
    def device(self) -> torch.device:
        device: torch.device = self.core.device
        return device

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = self.core.dtype
        return dtype

    @property
    def vocabulary_size(self) -> int:
        return int(self.core.get_input_embeddings().weight.shape[0])

    @property
    def end_tokens(self) -> list[int]:
        ends = self.core.generation_config.eos_token_id
        return [] if ends is None else [ends] if isinstance(ends, int) else list(ends)

    @property
    def decoder_start_tokens(self) -> list[int]:
        """The tokens that an encoder-decoder's every answer starts from."""
        config = self.core.generation_config
        tokens = config.decoder_start_token_id, config.forced_bos_token_id
        return [token for token in tokens if token is not None]

    @property
    def kv_bytes_per_token(self) -> int:
        """An upper bound, with a key and a value of the model's width in every layer."""
        config = self.core.config.get_text_config(decoder=True)
        layers, width = (getattr(config, name, 1) for name in ("num_hidden_layers", "hidden_size"))
        return 2 * layers * width * self.dtype.itemsize

    def tensor(self, values: Sequence[Any]) -> Tensor:
        return indices(values, self.device)

    def padded(self, rows: Sequence[Sequence[int]], side: str) -> tuple[Tensor, Tensor]:
        """Rows as one tensor, and its mask. Padding is never attended to, so any id serves."""
        tensors = [self.tensor(row) for row in rows]
        ones = [torch.ones_like(tensor) for tensor in tensors]
        return pad_sequence(tensors, True, 0, side), pad_sequence(ones, True, 0, side)

    def mask(self, visible: Tensor, queries: Tensor, keys: Tensor) -> Tensor | dict[str, Tensor]:
        """An additive 4D attention mask, or one for each type of layer if the model has several.

        `visible` has the shape (rows, queries, keys). `queries` and `keys` are their positions.
        """
        masks, dtype = {}, self.dtype
        for kind in self._layer_types:
            hidden = ~visible.to(self.device)
            if kind == "sliding_attention" and self._sliding_window:
                distances = queries.to(self.device)[..., None] - keys.to(self.device)
                hidden = hidden | (distances >= self._sliding_window)
            zeros = torch.zeros_like(hidden, dtype=dtype)
            masks[kind] = zeros.masked_fill_(hidden, torch.finfo(dtype).min)[:, None]
        return masks if len(masks) > 1 else masks.popitem()[1]

    def __call__(
        self, *, keep: list[int] | None = None, cache: Any = None, use_cache: bool, **inputs: Any
    ) -> tuple[Tensor, Any]:
        """Logits at the positions in `keep`, or at the last, and the cache if there is one.

        `keep` is a list, since accelerate would move a tensor to the first of several devices.
        """
        sliced = "logits_to_keep" in self._parameters
        if sliced:
            inputs["logits_to_keep"] = 1 if keep is None else keep
        if self._cache_name:
            inputs |= {self._cache_name: cache, "use_cache": use_cache}
        with self.lock:
            output = self._run(self.model, inputs)
        logits = output.logits
        if not sliced:
            logits = logits[:, -1:] if keep is None else logits[:, keep]
        cache = output.get(self._cache_name) if use_cache else None
        return logits.to(self.core.device), cache

    def row(self, tokens: Sequence[int], prompt_length: int, cache: Any) -> tuple[Tensor, Any]:
        """The next token's logits for one row. With a cache, only its last token is new."""
        ids = self.tensor([tokens if cache is None else tokens[-1:]])
        logits, cache = self(input_ids=ids, cache=cache, use_cache=True)
        return logits[0, -1], cache

    def forced(self, prompt: Sequence[int], answer: Sequence[int]) -> Tensor:
        """The logits that predict each of the answer's tokens, from a pass of this row alone."""
        keep = list(range(len(prompt) - 1, len(prompt) + len(answer) - 1))
        ids = self.tensor([[*prompt, *answer[:-1]]])
        return self(input_ids=ids, keep=keep, use_cache=False)[0][0]

    def next_token(self, prompt: Sequence[int]) -> int:
        """A causal model's likeliest token after the prompt."""
        return int(self.row(prompt, len(prompt), None)[0].argmax())

    def encode(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        with self.lock:
            states: Tensor = self._run(self.core.get_encoder(), inputs).last_hidden_state
        return states.to(self.core.device)

    def _run(self, module: Any, inputs: dict[str, Any]) -> Any:
        """Dropout is off for the call, and as it was afterwards."""
        training = [part for part in module.modules() if part.training]
        try:
            for part in training:
                part.training = False
            with torch.set_grad_enabled(self._gradients):
                if not self.weights:
                    return module(**inputs, return_dict=True)
                named = {f"{self._core_name}.{n}".lstrip("."): w for n, w in self.weights.items()}
                inputs = inputs | {"return_dict": True}
                return functional_call(module, named, kwargs=inputs, tie_weights=False)
        finally:
            for part in training:
                part.training = True


WeightChange = Delta | ModelRunner
"""A weight edit, or a whole edited model, as EasyEdit's methods give one."""


def _rope_switch(config: Any) -> int | None:
    """LongRoPE chooses its frequencies by the greatest position in the whole batch."""
    rope = getattr(config, "rope_parameters", None) or {}
    each = [rope, *(one for one in rope.values() if isinstance(one, dict))]
    long = [one for one in each if one.get("rope_type") == "longrope"]
    return min((one["original_max_position_embeddings"] for one in long), default=None)
