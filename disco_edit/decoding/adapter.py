"""Any rule inside transformers' own `generate` and `pipeline`."""

import logging
import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import torch
from torch import Tensor
from transformers import (
    EncoderRepetitionPenaltyLogitsProcessor,
    ExponentialDecayLengthPenalty,
    LogitsProcessor,
    LogitsProcessorList,
    PreTrainedModel,
    RepetitionPenaltyLogitsProcessor,
    SequenceBiasLogitsProcessor,
    UnbatchedClassifierFreeGuidanceLogitsProcessor,
)

from disco_edit.core.errors import InputError, suggest
from disco_edit.decoding.batch import Batch
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.rules import get_rule
from disco_edit.decoding.text import Tokens

logger = logging.getLogger(__name__)

TextOrMessages = str | Sequence[Mapping[str, Any]]

_ORIGINAL_TOKENS = 24  # the limit on the original answer, whose tokens are V_out

# The processors of `generate` whose change can be undone, and the options whose change cannot.
_SCALING = RepetitionPenaltyLogitsProcessor, EncoderRepetitionPenaltyLogitsProcessor
_PENALTIES = *_SCALING, SequenceBiasLogitsProcessor
_REFUSED = {
    UnbatchedClassifierFreeGuidanceLogitsProcessor: "guidance_scale",
    ExponentialDecayLengthPenalty: "exponential_decay_length_penalty",
}


class ContrastiveLogitsProcessor(LogitsProcessor):  # type: ignore[misc]
    """Runs the plain stream beside `model.generate`, which runs the informed one.

    `prompts[i]` is a prompt that `generate` will be given, and `plain_prompts[i]` the same
    question without the context or the edit. Each is a text or a list of chat messages.
    `targets[i]` is the edit's target, for DISCO. `options` go to the rule.

    One processor serves any number of calls, one at a time, on any of its prompts.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        decoder: str,
        prompts: Sequence[TextOrMessages],
        plain_prompts: Sequence[TextOrMessages],
        targets: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        rule = get_rule(decoder, **options)
        for name in options.keys() - dict(rule.options).keys():
            hint = suggest(name, rule.defaults()) if rule.defaults() else "It takes none."
            raise InputError(f"The decoder {decoder!r} has no option {name!r}. {hint}")
        targets = [""] * len(prompts) if targets is None else targets
        lists = prompts, plain_prompts, targets
        if any(isinstance(given, str) or not 0 < len(given) == len(prompts) for given in lists):
            raise InputError("prompts, plain_prompts and targets must be lists of one length.")
        self._engine = Engine(model, tokenizer)
        runner = self._engine.runner
        self._opening = len(runner.decoder_start_tokens) if runner.encoder_decoder else 0
        self._pairs = []
        self._by_ending: dict[Tokens, dict[Pair, None]] = defaultdict(dict)
        self._endings = []
        for index, (prompt, plain, target) in enumerate(zip(*lists, strict=True)):
            ending = _encode(tokenizer, prompt, False)
            tokens = self._engine.codec.checked(_encode(tokenizer, plain, True))
            if not (ending and tokens):
                raise InputError(f"prompts[{index}] or plain_prompts[{index}] is empty.")
            pair = Pair(tokens, tokens, rule, target, source=f"plain_prompts[{index}]")
            self._pairs.append(pair)
            self._endings.append(ending)
            self._by_ending[ending][pair] = None
        self._lengths = sorted({len(ending) for ending in self._endings}, reverse=True)
        self._rows: list[Tokens] = []
        self._owners: list[Pair] = []
        self._batch: Batch | None = None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if input_ids.shape[1] < self._opening:
            return scores
        caller = sys._getframe(1)
        penalties = _penalties_before(self, caller.f_locals.get("self"))
        rows = [tuple(row) for row in input_ids.tolist()]
        batch, self._batch = self._batch, None  # an error must not leave a half-made step behind
        if batch is not None and (parents := self._parents(rows)):
            batch.advance(input_ids[:, -1], parents)
        else:
            self._check_model(scores, caller.f_back and caller.f_back.f_locals.get("self"))
            self._owners = self._identify(rows)
            batch = self._engine.open_batch(self._owners, 1, _ORIGINAL_TOKENS, informed=False)
        if (scores.isfinite().sum(-1) > 1).any():  # else the token is forced
            logits = penalties(input_ids, batch.scores(_undo(penalties, input_ids, scores)))
            # Tokens that an earlier processor banned stay banned. Beam search needs log p.
            scores = logits.masked_fill(scores == -math.inf, -math.inf).log_softmax(-1)
        self._rows, self._batch = rows, batch
        return scores

    def _check_model(self, scores: Tensor, generating: Any) -> None:
        """A model with the same tokens may be an edited copy, and so only gets a warning."""
        own = self._engine.runner.core
        size = own.config.get_text_config(decoder=True).vocab_size
        if scores.shape[-1] != size:
            raise InputError(
                f"This processor was made for {own.name_or_path!r}, which has {size} tokens, but "
                f"`generate` runs a model with {scores.shape[-1]}. Make a processor for that model."
            )
        if isinstance(generating, PreTrainedModel) and generating.name_or_path != own.name_or_path:
            logger.warning(
                "`generate` runs %r, but this processor's plain stream runs %r. Unless you mean "
                "to contrast the two, make a processor for the first.",
                *(generating.name_or_path, own.name_or_path),
            )

    def _parents(self, rows: Sequence[Tokens]) -> list[int] | None:
        """The last step's row that each row continues, or None when a new call has begun."""
        if len(rows) != len(self._rows):
            return None
        known = {key: index for index, key in enumerate(zip(self._owners, self._rows, strict=True))}
        parents = []
        for index, (owner, row) in enumerate(zip(self._owners, rows, strict=True)):
            parent = index if row[:-1] == self._rows[index] else known.get((owner, row[:-1]))
            if parent is None:
                return None
            parents.append(parent)
        return parents

    def _identify(self, rows: Sequence[Tokens]) -> list[Pair]:
        """Each row's pair. Beams and several samples repeat a prompt in neighbouring rows."""
        copies, extra = divmod(len(rows), len(self._pairs))
        order = [] if extra else [index // copies for index in range(len(rows))]
        if self._engine.runner.encoder_decoder:
            if not order or len(rows[0]) > self._opening:
                raise InputError(
                    "A processor cannot see an encoder's input. Give `generate` all "
                    f"{len(self._pairs)} prompts in one batch, in order, and no decoder prefix."
                )
            return [self._pairs[index] for index in order]
        endings = [self._ending(row) for row in rows]
        if endings == [self._endings[index] for index in order]:
            return [self._pairs[index] for index in order]
        if any(len(self._by_ending[ending]) > 1 for ending in endings):
            raise InputError(
                "A prompt occurs twice, with different plain prompts or targets. "
                "Give `generate` all the prompts in one batch, in order."
            )
        return [next(iter(self._by_ending[ending])) for ending in endings]

    def _ending(self, row: Tokens) -> Tokens:
        for length in self._lengths:
            if row[-length:] in self._by_ending:
                return row[-length:]
        text = self._engine.codec.tokenizer.decode(row[-24:])
        raise InputError(
            f"The input that ends in {text!r} is none of this processor's prompts. Pad on the "
            "left, and do not truncate. Assisted generation and prompt lookup are not supported."
        )


def _encode(tokenizer: Any, prompt: TextOrMessages, framed: bool) -> Tokens:
    """The tokens that the user's own call gives, special ones included."""
    if isinstance(prompt, str):
        return tuple(tokenizer.encode(prompt, add_special_tokens=framed))
    options = {"add_generation_prompt": True, "return_dict": False}
    return tuple(tokenizer.apply_chat_template(prompt, **options))


def _penalties_before(processor: Any, caller: Any) -> Any:
    """The penalties that precede `processor`, if its caller is the list that `generate` built.

    transformers applies penalties after its own guidance, but runs a user's processor last. So
    their changes are undone for the rule, and made again on the rule's scores.
    """
    listed = isinstance(caller, LogitsProcessorList) and processor in caller
    earlier = caller[: caller.index(processor)] if listed else []
    for one in earlier:
        if option := _REFUSED.get(type(one)):
            raise InputError(
                f"ContrastiveLogitsProcessor cannot be combined with {option}. Pass "
                f"{option}=None to `generate`."
            )
    return LogitsProcessorList(one for one in earlier if type(one) in _PENALTIES)


def _undo(penalties: Sequence[Any], input_ids: Tensor, scores: Tensor) -> Tensor:
    for processor in reversed(penalties):
        if isinstance(processor, _SCALING):
            inverse = copy(processor)
            inverse.penalty = 1 / processor.penalty
            scores = inverse(input_ids, scores)
        else:
            bias = processor(input_ids, torch.zeros_like(scores))
            scores = scores - bias.nan_to_num(neginf=0)  # a banned token stays banned
    return scores
