"""The sentence encoder, and the cache of its embeddings."""

import threading
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from disco_edit.caching import digest, fingerprint, load_tensor, store_tensor
from disco_edit.core.errors import InputError, one_line
from disco_edit.core.files import SURROGATE
from disco_edit.core.pauses import Pausing
from disco_edit.kernels import tune
from disco_edit.recall import DEFAULT_ENCODER
from disco_edit.recall.batching import Batcher, batches, estimated_tokens

_UNRELATED = (
    "How often should basil be watered?",
    "The train to Porto leaves at noon.",
    "Who painted the chapel's ceiling?",
    "Copper conducts electricity well.",
    "What does a yearly licence cost?",
    "Our goalkeeper broke her wrist.",
)
_LOADING = {"use_safetensors": True, "use_kernels": False}
_PIECE_TOKENS = 160
_DEFAULT_LENGTH = 256  # the tokens that the default encoder reads

Vectors = NDArray[np.float32]


class _DefaultModel(nn.Module):
    """The mean of MiniLM's token states, as its model card computes it with transformers alone.

    Importing sentence-transformers takes a quarter of a start, and it doubles a question's time.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._tokenizer = AutoTokenizer.from_pretrained(DEFAULT_ENCODER)
        self.bert = AutoModel.from_pretrained(DEFAULT_ENCODER, **_LOADING).to(device)
        self._lock = threading.Lock()  # a tokenizer serves one thread at a time

    @torch.no_grad()
    def forward(self, texts: list[str]) -> Tensor:
        with self._lock:
            lists = self._tokenizer(
                texts, padding=True, truncation=True, max_length=_DEFAULT_LENGTH
            )
        inputs = {name: torch.tensor(own, device=self.bert.device) for name, own in lists.items()}
        states = self.bert(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
        return nn.functional.normalize(states.sum(1))


class _SentenceModel(nn.Module):
    def __init__(self, name: str, device: torch.device) -> None:
        from sentence_transformers import SentenceTransformer

        super().__init__()
        self.model = SentenceTransformer(name, device=str(device), model_kwargs=dict(_LOADING))
        self._lock = threading.Lock()

    def forward(self, texts: list[str]) -> Tensor:
        options = {"convert_to_tensor": True, "normalize_embeddings": True}
        with self._lock:
            vectors: Tensor = self.model.encode(texts, show_progress_bar=False, **options)
        return vectors


class Encoder:
    """Threads may share one."""

    def __init__(self, name: str, device: torch.device) -> None:
        try:
            is_default = name == DEFAULT_ENCODER
            self._model = _DefaultModel(device) if is_default else _SentenceModel(name, device)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the sentence model {name!r}. Give a Hugging Face name or a folder, "
                f"as sentence_model_name or --sentence_model. ({one_line(error)[:400]})"
            ) from error
        tune(self._model)
        self._batcher = Batcher[str, Vectors](_PIECE_TOKENS)

    @cached_property
    def width(self) -> int:
        return self.embed([""]).shape[1]

    def embed(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors, so that a dot product is a cosine: (texts, size), on the CPU."""
        _refuse_broken(texts)
        parts, order = [], []
        for batch in batches(list(map(estimated_tokens, texts))):
            parts.append(self._model([texts[number] for number in batch]).float().cpu())
            order += batch
        return torch.cat(parts)[np.argsort(order)] if parts else torch.zeros(0, self.width)

    def embedding(self, texts: Sequence[str]) -> Pausing[Vectors]:
        _refuse_broken(texts)  # here, so that it cannot fail the others in its batch
        rows = yield from self._batcher.outputs(lambda own: list(self.embed(own).numpy()), texts)
        return np.stack(rows)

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


def _refuse_broken(texts: Sequence[str]) -> None:
    if broken := next(filter(SURROGATE.search, texts), None):
        raise InputError(f"{broken[-80:]!a} is not valid Unicode. Use UTF-8.")


@lru_cache(maxsize=1)
def load_encoder(name: str, device: torch.device) -> Encoder:
    """Load an encoder, or reuse the one that was loaded last."""
    return Encoder(name, device)
