"""An edited model for lm-evaluation-harness, which is the extra `harness`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lm_eval.api.model import LM
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

from disco_edit.core.errors import InputError
from disco_edit.decoding.delta import Delta
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.rules import RULES
from disco_edit.editor import Editor
from disco_edit.evaluation.text_model import TextModel

_NEW_TOKENS = 256  # the harness's own default


class EditedLM(LM):  # type: ignore[misc]
    """`EditedLM(editor)`, or `EditedLM(model, tokenizer, delta)`; without a delta, unedited."""

    def __init__(self, model: Any, tokenizer: Any = None, delta: Delta | None = None) -> None:
        super().__init__()
        if isinstance(model, Editor) != (tokenizer is None):
            raise InputError("Give an Editor alone, or a model with its tokenizer and a delta.")
        if isinstance(model, Editor):
            self._model = TextModel(model.engine, model.continuing)
        else:
            change = (lambda: delta) if delta else None
            self._model = TextModel(
                Engine(model, tokenizer), lambda t: Pair(t, t, RULES["regular"], delta=change)
            )
        self._codec = codec = self._model.engine.codec
        starts = codec.tokenizer.bos_token_id, codec.tokenizer.eos_token_id
        self._start = next(token for token in starts if token is not None)

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        """A space at the end of a context belongs to the continuation."""
        contexts, continuations = [], []
        for context, continuation in (request.args for request in requests):
            text = context.rstrip()
            whole = self._codec.text(context + continuation)
            contexts.append(text or (self._start,))
            continuations.append(whole[len(self._codec.text(text)) :] or whole[-1:])
        return self._model.log_likelihoods(contexts, continuations)

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        totals = []
        for request in requests:
            tokens, size = list(self._codec.text(request.args[0])), self._model.engine.window.size
            windows = get_rolling_token_windows(tokens, self._start, size - 1, context_len=1)
            parts = [tuple(map(tuple, make_disjoint_window(window))) for window in windows]
            scored = self._model.log_likelihoods([p[0] for p in parts], [p[1] for p in parts])
            totals.append(sum(total for total, _ in scored))
        return totals

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        groups = defaultdict(list)
        for index, request in enumerate(requests):
            groups[_params(request.args[1])].append(index)
        texts: dict[int, str] = {}
        for params, indices in groups.items():
            prompts = [requests[index].args[0] for index in indices]
            texts |= zip(indices, self._model.continuations(prompts, params), strict=True)
        return [texts[index] for index in range(len(requests))]


def _params(options: dict[str, Any]) -> GenerationParams:
    limit = options.get("max_gen_toks", options.get("max_new_tokens", _NEW_TOKENS))
    sampling = {}
    if options.get("do_sample", bool(options.get("temperature"))):
        sampling = {key: options.get(key) for key in ("top_k", "top_p")}
        sampling |= {"temperature": options.get("temperature", 1.0), "seed": 0}
    return GenerationParams(1, stop=()).changed(limit, stop=options.get("until"), **sampling)
