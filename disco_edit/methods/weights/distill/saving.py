"""A LoRA's delta as a folder that peft or transformers loads."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers.pytorch_utils import Conv1D

from disco_edit.decoding.delta import Delta


def save_adapter(model: Any, delta: Delta, folder: Path, merge: bool) -> None:
    """Save the adapter, or the whole model with it merged in. The model is used up."""
    factors = {name.removesuffix(".weight"): own for name, own in delta.changes.items()}
    first = next(iter(factors))
    transposed = isinstance(model.get_submodule(first), Conv1D)
    rank = factors[first][0].shape[1]
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=rank,
        target_modules=list(factors),
        fan_in_fan_out=transposed,
    )
    adapted: Any = get_peft_model(model, config)
    with torch.no_grad():
        for name, (left, right) in factors.items():
            layer = model.get_submodule(name)
            layer.lora_A["default"].weight.copy_(left.T if transposed else right)
            layer.lora_B["default"].weight.copy_(right.T if transposed else left)
    if merge:
        adapted.merge_and_unload().save_pretrained(folder)
    else:
        adapted.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # a model card with nothing filled in
