"""Tensors that are costly to compute, kept on disk by content. Jobs may share the folder."""

import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from disco_edit.core.files import cache_dir, replacing

logger = logging.getLogger(__name__)

_SAMPLED = 1009  # values of each tensor; a prime, so that they do not fall into one column


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()


def fingerprint(model: nn.Module) -> str:
    """A hash of the layers and a sample of each weight, since a name's weights can change.

    A fused model's weights are no parameters, so it keeps the hash that it had before.
    """
    found = hashlib.sha256((repr(model) + getattr(model, "fingerprint", "")).encode())
    for weight in model.parameters():
        if not weight.is_meta:
            sample = weight.detach().flatten()[:: max(1, weight.numel() // _SAMPLED) | 1]
            found.update(sample.float().cpu().numpy().tobytes())
    return found.hexdigest()


def load_tensor(folder: str, key: str) -> Tensor | None:
    with suppress(OSError, SafetensorError, KeyError):
        return load_file(_path(folder, key))["vectors"]
    return None


def store_tensor(folder: str, key: str, tensor: Tensor) -> None:
    path = _path(folder, key)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            save_file({"vectors": tensor}, scratch)
    except (OSError, SafetensorError) as error:
        logger.warning("%s is not cached (%s). Set DISCO_EDIT_CACHE.", folder, error)


def _path(folder: str, key: str) -> Path:
    return cache_dir() / folder / f"{key}.safetensors"
