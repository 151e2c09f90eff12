"""The sentence encoder, and the cache of its embeddings."""

import threading
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from torch import Tensor

from disco_edit.caching import digest, fingerprint, load_tensor, store_tensor
from disco_edit.core.errors import InputError, one_line
from disco_edit.core.files import SURROGATE
from disco_edit.kernels import tune

_UNRELATED = (
    "How often should basil be watered?",
    "The train to Porto leaves at noon.",
    "Who painted the chapel's ceiling?",
    "Copper conducts electricity well.",
    "What does a yearly licence cost?",
    "Our goalkeeper broke her wrist.",
)

Vectors = NDArray[np.float32]


class Encoder:
    def __init__(self, name: str, device: torch.device) -> None:
        try:
            self._model = SentenceTransformer(
                name,
                device=str(device),
                model_kwargs={"use_safetensors": True, "use_kernels": False},
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the sentence model {name!r}. Give a Hugging Face name or a folder, "
                f"as sentence_model_name or --sentence_model. ({one_line(error)[:400]})"
            ) from error
        tune(self._model)
        self._lock = threading.RLock()  # a tokenizer serves one thread at a time

    @cached_property
    def width(self) -> int:
        return self.embed([""]).shape[1]

    def embed(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors, so that a dot product is a cosine: (texts, size), on the CPU."""
        if broken := next(filter(SURROGATE.search, texts), None):
            raise InputError(f"{broken[-80:]!a} is not valid Unicode. Use UTF-8.")
        with self._lock:
            vectors: Tensor = self._model.encode(
                list(texts),
                convert_to_tensor=True,
                normalize_embeddings=True,
                show_progress_bar=False,
            )
        return vectors.float().cpu()

    @cached_property
    def unrelated_cosine(self) -> float:
        """The cosine that texts have with nothing in common: near 0 for MiniLM, 0.7 for E5."""
        vectors = self.embed(_UNRELATED)
        return float((vectors @ vectors.T)[~torch.eye(len(vectors), dtype=torch.bool)].mean())

    def similarity(self, cosines: Vectors) -> Vectors:
        """Cosines on a scale that suits any encoder: 0 for unrelated texts, and 1 for the same."""
        return (cosines - self.unrelated_cosine) / (1 - self.unrelated_cosine)

    def embed_cached(self, texts: Sequence[str], folder: str = "embeddings-v1") -> Tensor:
        """As `embed`, stored on disk under a hash of the encoder and the texts."""
        key = digest([fingerprint(self._model), list(texts)])
        if (vectors := load_tensor(folder, key)) is None:
            store_tensor(folder, key, vectors := self.embed(texts))
        return vectors


@lru_cache(maxsize=1)
def load_encoder(name: str, device: torch.device) -> Encoder:
    """Load an encoder, or reuse the one that was loaded last."""
    return Encoder(name, device)
