"""A model rebuilt for decoding on an x86 CPU, with packed weights and fewer operations a layer."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention, silu
from transformers.pytorch_utils import Conv1D

from disco_edit import kernels
from disco_edit.caching import fingerprint
from disco_edit.decoding import products
from disco_edit.decoding.products import Packer, Product

_LLAMAS = "llama", "mistral", "qwen2", "qwen3"  # their layers differ only in biases and head norms


def supports(config: Any) -> bool:
    """Whether transformers' own code for this architecture has a fused form here."""
    is_llama = config.model_type in _LLAMAS and config.hidden_act == "silu"
    altered = getattr(config, "quantization_config", None) or getattr(config, "auto_map", None)
    return (is_llama or config.model_type == "gpt2") and not altered and products.available()


def is_fused(model: Any) -> bool:
    return hasattr(model, "fused_precision")


@torch.no_grad()
def fuse(model: Any, activations: torch.dtype, int8: bool = False) -> None:
    """Replace the layers one by one. The model can then be neither edited, trained nor saved."""
    pack: Packer = products.Int8 if int8 else products.packed
    head, model.fingerprint = model.get_output_embeddings(), fingerprint(model)
    if model.config.model_type == "gpt2":
        if model.config.activation_function == "gelu_new" and not int8:
            for mlp in (block.mlp for block in model.transformer.h):
                weight, bias = mlp.c_fc.weight.T, mlp.c_fc.bias.to(activations)
                mlp.c_fc = products.Linear(products.packed(weight, bias, gelu=True))
                mlp.act = nn.Identity()
        for name, module in list(model.named_modules()):
            if isinstance(module, Conv1D):
                product = pack(module.weight.T, module.bias.to(activations))
                model.set_submodule(name, products.Linear(product))
        model.to(activations)
        kernels.tune(model)
        # Its logits lie near -100, where bfloat16 has steps of 0.5.
        model.lm_head = products.Linear(_in_float32(products.packed(head.weight.float(), None)))
    else:
        for number, layer in enumerate(model.model.layers):
            model.model.layers[number] = FusedLayer(layer, pack, activations)
        for module in (model.model.embed_tokens, model.model.norm, head):
            module.to(activations)
        model.model.rotary_emb.register_forward_hook(_for_rolling)
        product = pack(head.weight, None)
        rounds = int8 or activations != torch.float32
        model.lm_head = products.Head(product, head.weight) if rounds else products.Linear(product)
    model.fused_precision = "int8" if int8 else str(activations).removeprefix("torch.")
    model.eval()


class FusedLayer(nn.Module):
    """A Llama's decoder layer, with one product for Q, K and V, and one for the MLP's inputs."""

    def __init__(self, layer: Any, pack: Packer, dtype: torch.dtype) -> None:
        super().__init__()
        attention, mlp = layer.self_attn, layer.mlp

        def joined(*parts: nn.Linear) -> Product:
            biases = [part.bias.to(dtype) for part in parts if part.bias is not None]
            weight = torch.cat([part.weight for part in parts])
            return pack(weight, torch.cat(biases) if biases else None)

        def norm(module: Any) -> Product:
            weight, epsilon = module.weight.to(dtype, copy=True), module.variance_epsilon
            return lambda states: torch.rms_norm(states, weight.shape, weight, epsilon)

        self._number, self._size = attention.layer_idx, attention.head_dim
        self._heads = attention.config.num_attention_heads
        self._kv_heads = attention.config.num_key_value_heads
        self._before_attention = norm(layer.input_layernorm)
        self._before_mlp = norm(layer.post_attention_layernorm)
        self._head_norms = [norm(m) for n, m in attention.named_children() if n.endswith("_norm")]
        self._qkv = joined(attention.q_proj, attention.k_proj, attention.v_proj)
        self._output = joined(attention.o_proj)
        self._gate_and_up, self._down = joined(mlp.gate_proj, mlp.up_proj), joined(mlp.down_proj)

    def forward(
        self,
        states: Tensor,
        *,
        attention_mask: Tensor | None,
        position_embeddings: tuple[Tensor, Tensor],
        cache: Any = None,
        past_key_values: Any = None,  # the cache's name before transformers 5.27
        **_: Any,
    ) -> Tensor:
        cache = past_key_values if cache is None else cache
        attended = self._attend(states, attention_mask, *position_embeddings, cache)
        states = self._output(attended).add_(states)
        gate, up = self._gate_and_up(self._before_mlp(states)).chunk(2, -1)
        return self._down(silu(gate).mul_(up)).add_(states)

    def _attend(
        self, states: Tensor, mask: Tensor | None, cos: Tensor, sin: Tensor, cache: Any
    ) -> Tensor:
        rows, length, _ = states.shape
        heads, kv_heads, size = self._heads, self._kv_heads, self._size
        qkv = self._qkv(self._before_attention(states)).view(rows, length, -1, size).transpose(1, 2)
        qk, values = qkv.split_with_sizes([heads + kv_heads, kv_heads], 1)
        if self._head_norms:
            parts = zip(self._head_norms, qk.split_with_sizes([heads, kv_heads], 1), strict=True)
            qk = torch.cat([norm(part) for norm, part in parts], 1)
        qk = (qk * cos).addcmul_(qk.roll(size // 2, -1), sin)
        queries, keys = qk.split_with_sizes([heads, kv_heads], 1)
        if cache is not None:
            keys, values = cache.update(keys, values, self._number)
        if length == 1:  # the heads that share their keys attend together, as if they were tokens
            queries = queries.reshape(rows, kv_heads, group := heads // kv_heads, size)
            if group == 1 and queries.dtype == torch.bfloat16:  # two take half the time of one
                queries = queries.repeat(1, 1, 2, 1)
            attended = scaled_dot_product_attention(queries, keys, values, mask)
            return attended[:, :, :group].reshape(rows, 1, -1)
        attended = scaled_dot_product_attention(
            queries, keys, values, mask, is_causal=mask is None, enable_gqa=True
        )
        return attended.transpose(1, 2).reshape(rows, length, -1)


def _for_rolling(_: nn.Module, __: Any, rotation: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """RoPE's rotate_half(x)·sin is roll(x)·sin, once the first half of sin has changed its sign."""
    cos, sin = (part[:, None] for part in rotation)
    first, second = sin.chunk(2, -1)
    return cos, torch.cat([-first, second], -1)


def _in_float32(product: Product) -> Product:
    return lambda states: product(states.float())
