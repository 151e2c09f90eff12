"""An edited model for lm-evaluation-harness, which is the extra `harness`."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from lm_eval.api.model import LM
from lm_eval.models.utils import normalize_gen_kwargs
from lm_eval.models.utils_hf import stop_sequences_criteria
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from torch import Tensor
from transformers import (
    GenerationConfig,
    NoRepeatNGramLogitsProcessor,
    RepetitionPenaltyLogitsProcessor,
)

from disco_edit.core.errors import InputError, one_line, suggest
from disco_edit.core.settings import given
from disco_edit.decoding.delta import Delta
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.rules import RULES
from disco_edit.editor import Editor
from disco_edit.evaluation.text_model import TextModel

_SAMPLING = {"temperature": 1.0, "top_k": 50, "top_p": 1.0, "typical_p": 1.0}  # as in `generate`
_NEUTRAL = {"num_beams": 1, "num_return_sequences": 1, "repetition_penalty": 1}
_REPETITION = {
    "repetition_penalty": (RepetitionPenaltyLogitsProcessor, 1.0),
    "no_repeat_ngram_size": (NoRepeatNGramLogitsProcessor, 0),
}
# The keys of a model's generation config that ask for no other way of decoding.
_BOOKKEEPING = {
    *("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"),
    *("max_length", "max_new_tokens", "use_cache", "cache_implementation"),
    *("output_attentions", "output_hidden_states", "transformers_version", "_from_model_config"),
}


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
        """The engine decodes greedily or samples, in batches. Other options need `generate`."""
        seed = int(torch.randint(2**62, ()))  # the harness seeds torch's generator
        read = [self._read(request.args[1], seed) for request in requests]
        groups, texts = defaultdict(list), dict[int, str]()
        for index, (request, (params, others)) in enumerate(zip(requests, read, strict=True)):
            pair = self._model.fitted(request.args[0], params.max_new_tokens)
            if others:
                told, asked = (len(self._codec.prompt(p)) for p in (pair.informed, request.args[0]))
                texts[index] = self._generate(pair, params, others, told - asked)
            else:  # a task's `repeats` are equal requests, and each needs its own sample
                groups[params].append((index, replace(pair, draw=index if params.sampling else 0)))
        for params, members in groups.items():
            outcomes = self._model.engine.generate_with([pair for _, pair in members], params)
            texts |= {n: one.answer.text for (n, _), one in zip(members, outcomes, strict=True)}
        return [texts[index] for index in range(len(requests))]

    def _read(self, written: dict[str, Any], seed: int) -> tuple[GenerationParams, dict[str, Any]]:
        """The options that the engine has, and the others. The model's config has the defaults."""
        options = given(**normalize_gen_kwargs(written))
        limit, stop = options.pop("max_gen_toks"), tuple(filter(None, options.pop("until")))
        known = [key for key in vars(GenerationConfig()) if not key.startswith("_")]
        for name in sorted(options.keys() - known):
            raise InputError(f"There is no generation option {name!r}. {suggest(name, known)}")
        config = self._model.engine.runner.core.generation_config.to_diff_dict()
        options = given(**{k: v for k, v in config.items() if k not in _BOOKKEEPING}) | options
        if options.get("num_return_sequences", 1) != 1:
            raise InputError("A request has one answer. Use `repeats` for num_return_sequences.")
        sampling = {key: options.pop(key, default) for key, default in _SAMPLING.items()}
        sampling = sampling | {"seed": seed} if options.pop("do_sample") else {}
        params = GenerationParams(limit, stop=(), strip=False).changed(stop=stop, **sampling)
        neutral = all((key, value) in _NEUTRAL.items() for key, value in options.items())
        return params, {} if neutral else options

    def _generate(
        self, pair: Pair, params: GenerationParams, options: dict[str, Any], facts: int
    ) -> str:
        """One text from transformers' `generate`, with the stopping criteria of HFLM.

        `facts` is the number of tokens that a memory has put before the context.
        """
        runner, tokenizer = self._model.engine.runner, self._codec.tokenizer
        change = pair.delta() if pair.delta else Delta({})
        if pair.rule.reads_plain or not isinstance(change, Delta):
            raise InputError(
                f"{', '.join(options)}: these options cannot be combined with a rule of two "
                "streams, or with a model that EasyEdit has edited."
            )
        ids = runner.tensor([self._codec.prompt(pair.informed)])
        start = 1 if runner.encoder_decoder else ids.shape[1]
        settings = {
            "max_new_tokens": None if "max_length" in options else params.max_new_tokens,
            "do_sample": bool(params.sampling),
            **{key: getattr(params.sampling, key) for key in _SAMPLING if params.sampling},
            "stopping_criteria": stop_sequences_criteria(tokenizer, params.stop, start, 1),
            "pad_token_id": tokenizer.eos_token_id,
            "tokenizer": tokenizer,
        }
        with runner.lock, change.applied(runner.core), ExitStack() as undo:
            for module in (module for module in runner.model.modules() if module.training):
                module.training = False
                undo.callback(setattr, module, "training", True)
            try:
                settings |= _past_facts(options, facts) | {"return_dict_in_generate": True}
                inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
                output = runner.model.generate(**inputs, **settings)
            except (TypeError, ValueError) as error:
                raise InputError(f"`generate` refuses {options}: {one_line(error)}") from error
        return params.before_stop(self._codec.continuation(output.sequences[0, start:].tolist()))


def _past_facts(options: dict[str, Any], length: int) -> dict[str, Any]:
    """A memory's facts take the first `length` tokens. Repeating them must cost nothing."""
    if length <= 0:
        return options
    options, processors = dict(options), []
    for key, (kind, neutral) in _REPETITION.items():
        if (value := options.get(key, neutral)) != neutral:
            processors.append(partial(_from_position, length, kind(value)))
            options[key] = neutral
    if "max_length" in options:
        options["max_length"] += length
    return options | {"logits_processor": processors}


def _from_position(start: int, processor: Any, input_ids: Tensor, scores: Tensor) -> Any:
    return processor(input_ids[:, start:], scores)
