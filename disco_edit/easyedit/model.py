"""The edited model that the host evaluates and returns, with its `forward` and `generate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NoReturn

import pydantic
import torch
from pydantic import BeforeValidator, Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from disco_edit.core.errors import InputError
from disco_edit.core.settings import build, given
from disco_edit.datasets.records import Edit
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.prefix_cache import PrefixCache
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.sampling import Sampling
from disco_edit.decoding.streams import last_logits
from disco_edit.decoding.text import Tokens
from disco_edit.easyedit.rows import IGNORED, InputRow, Router
from disco_edit.easyedit.runtime import Runtime

_ROOM = 128  # kept free of demonstrations for a continuation; the host's fluency test takes 100
_ANY_TOKEN = 0  # an answer's last token is predicted, never read

_FROM_BASE = ("config", "device", "dtype", "generation_config", "name_or_path")
_WITHOUT_EFFECT = ("position_ids", "return_dict", "token_type_ids")


class Continuation:
    """Both streams of a batch, which the caller holds as its `past_key_values`."""

    def __init__(self, runtime: Runtime, rows: Sequence[InputRow], router: Router) -> None:
        engine = runtime.engine
        pairs = runtime.free_pairs(rows, router)
        room = min(_ROOM, engine.window.size // 8)
        self._batch = engine.open_batch(pairs, room, runtime.hparams.max_new_tokens, informed=True)
        longest = max(max(len(r.informed), len(r.plain)) for r in self._batch.requests)
        self._left = engine.window.size - longest

    def logits(self) -> Tensor:
        """For each row's next token: (rows, vocabulary)."""
        return self._batch.scores()

    def feed(self, input_ids: Tensor) -> Tensor:
        """Append these tokens, and return the logits after each: (rows, tokens, vocabulary)."""
        if input_ids.ndim != 2 or len(input_ids) != len(self._batch.requests):
            raise InputError("With past_key_values, input_ids must hold each row's new tokens.")
        if input_ids.shape[1] > self._left:
            raise InputError("The edit's prompt and the text so far fill the model's window.")
        self._left -= input_ids.shape[1]
        steps = []
        for column in input_ids.T:
            self._batch.advance(column)
            steps.append(self.logits())
        return torch.stack(steps, 1)


@dataclass(frozen=True)
class ForwardOutput:
    logits: Tensor
    """(rows, tokens, vocabulary). Their softmax is DISCO's score, clipped and renormalised."""
    loss: Tensor | None = None
    past_key_values: Continuation | None = None

    @property
    def cache(self) -> Continuation | None:
        """transformers' newer name for `past_key_values`."""
        return self.past_key_values


class EditedModel(torch.nn.Module):
    """A causal model with DISCO's decoding around it. `base` is that model, untouched."""

    def __init__(self, runtime: Runtime, router: Router | None = None) -> None:
        super().__init__()
        self.base = runtime.model
        self.runtime, self.router = runtime, router or Router()
        self.training = self.base.training

    def __getattr__(self, name: str) -> Any:
        return getattr(self.base, name) if name in _FROM_BASE else super().__getattr__(name)

    @property
    def edits(self) -> tuple[Edit, ...]:
        """The edits in force, one for each prompt."""
        return self.router.edits

    def with_edits(self, edits: Sequence[Edit]) -> "EditedModel":
        """A new model that also holds these edits."""
        if not (edits or self.edits):
            raise InputError("There is no edit to apply. Give at least one prompt and target.")
        return EditedModel(self.runtime, self.router.extended(edits, self.runtime.reader.respell))

    def save_pretrained(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise InputError(
            "DISCO keeps its edits in the prompt, so there are no edited weights to save. Edit "
            "with DistillHyperParams, or run `disco-edit distill` on a memory of the facts."
        )

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        past_key_values: Continuation | None = None,
        use_cache: bool | None = None,
        cache: Continuation | None = None,
        **others: Any,
    ) -> ForwardOutput:
        """Logits that line up with `input_ids`, without gradients."""
        for name, value in others.items():
            if name not in _WITHOUT_EFFECT and value is not None and value is not False:
                raise InputError(f"The edited model cannot take {name}. Its `base` model can.")
        if (continuation := cache if past_key_values is None else past_key_values) is not None:
            if not isinstance(continuation, Continuation):
                raise InputError("past_key_values must come from this model, with use_cache=True.")
            logits = continuation.feed(input_ids)
        else:
            rows = self.runtime.reader.rows(input_ids, attention_mask, labels)
            logits, continuation = _batch_logits(
                self.runtime, rows, input_ids.shape[1], self.router, bool(use_cache)
            )
        if labels is None:
            return ForwardOutput(logits, None, continuation)
        following = labels[:, 1:].flatten().to(logits.device)
        loss = cross_entropy(logits[:, :-1].flatten(0, 1), following, ignore_index=IGNORED)
        return ForwardOutput(logits, loss, continuation)

    def generate(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **options: Any
    ) -> Tensor:
        """`input_ids` and their continuations, as transformers' `generate` returns them."""
        checked = build(_GenerateOptions, given(**options), "generate", {})
        if checked.num_beams != 1:
            raise InputError(f"The edited model cannot take num_beams={checked.num_beams}. Use 1.")
        rows = self.runtime.reader.rows(input_ids, attention_mask)
        pairs = self.runtime.free_pairs(rows, self.router)
        return _continue_rows(self.runtime, pairs, input_ids, checked)


def _batch_logits(
    runtime: Runtime, rows: Sequence[InputRow], width: int, router: Router, continuing: bool
) -> tuple[Tensor, Continuation | None]:
    """The logits, (rows, width, vocabulary), and the streams if the caller will go on.

    A given answer is scored as in the `paper` protocol, and the question before it keeps the
    unedited logits. A row that is only a question ends with the first step of `generate`.
    """
    splits = [runtime.reader.split(row, router) for row in rows]
    pairs = runtime.forced_pairs(rows, splits, router)
    free = [i for i, s in enumerate(splits) if continuing or not (s.certain and s.answer)]

    jobs: list[tuple[int, Tokens, list[int]]] = []  # a row, its answer, the columns to fill
    for i, (row, split) in enumerate(zip(rows, splits, strict=True)):
        if split.answer:
            jobs.append((i, split.answer, row.columns[-len(split.answer) - 1 : -1]))
        if i not in free:  # apart, because one more position adds a token to V_out
            jobs.append((i, (*split.answer, _ANY_TOKEN), row.columns[-1:]))
    # The engine goes first, since it refuses a row that overruns the window.
    forced = list(runtime.engine.compare([pairs[job[0]] for job in jobs], [job[1] for job in jobs]))
    continuation = Continuation(runtime, [rows[i] for i in free], router) if free else None

    logits = _unedited(runtime, rows, width)
    for job, distributions in forced:
        i, _, columns = jobs[job]
        logits[i, columns] = pairs[i].rule.logits(pairs[i].rule(*distributions))[-len(columns) :]
    if continuation:
        logits[free, [rows[i].columns[-1] for i in free]] = continuation.logits()
    return logits, continuation if continuing else None


def _unedited(runtime: Runtime, rows: Sequence[InputRow], width: int) -> Tensor:
    found = last_logits(PrefixCache(runtime.engine.runner), {row.ids: len(row.ids) for row in rows})
    first = found[rows[0].ids].float()
    logits = first.new_zeros(len(rows), width, first.shape[-1])
    for i, row in enumerate(rows):
        logits[i, row.columns] = found[row.ids].float()
    return logits


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, (str, int)) else value


@pydantic.dataclasses.dataclass(kw_only=True)
class _GenerateOptions:
    """The defaults are transformers' own, not those of the model's generation config."""

    max_new_tokens: Annotated[int, Field(ge=1)] | None = None
    max_length: int | None = None
    do_sample: bool = False
    temperature: float = 1.0
    top_k: int = 50
    top_p: float = 1.0
    typical_p: float = 1.0
    num_return_sequences: Annotated[int, Field(ge=1)] = 1
    stop_strings: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    eos_token_id: Annotated[tuple[int, ...], BeforeValidator(_listed)] = ()
    pad_token_id: int | None = None
    num_beams: int = 1
    # Accepted, and without effect on the result.
    tokenizer: Any = None
    token_type_ids: Any = None
    use_cache: bool = True

    def limit(self, width: int, default: int) -> int:
        if self.max_new_tokens or self.max_length is None:
            return self.max_new_tokens or default
        if self.max_length <= width:
            raise InputError(
                f"max_length is {self.max_length}, but input_ids has {width} tokens already. "
                "Give max_new_tokens."
            )
        return self.max_length - width

    def sampling(self) -> Sampling | None:
        """Seeded from torch's generator, so that `torch.manual_seed` repeats a sample."""
        if not self.do_sample:
            return None
        seed = int(torch.randint(2**62, ()))
        return Sampling(self.temperature, self.top_k, self.top_p, self.typical_p, seed)


def _continue_rows(
    runtime: Runtime, pairs: Sequence[Pair], input_ids: Tensor, options: _GenerateOptions
) -> Tensor:
    """Each row followed by its continuation, with the token that ended it, padded on the right."""
    tokenizer, copies = runtime.tokenizer, options.num_return_sequences
    end_tokens = (
        options.eos_token_id or runtime.engine.runner.end_tokens or [tokenizer.eos_token_id]
    )
    params = GenerationParams(
        options.limit(input_ids.shape[1], runtime.hparams.max_new_tokens),
        options.sampling(),
        options.stop_strings,
        tuple(end_tokens),
        original=GenerationParams(runtime.hparams.max_new_tokens),
    )
    repeated = [replace(p, draw=n) for n, p in enumerate(p for p in pairs for _ in range(copies))]
    answers = (outcome.answer for outcome in runtime.engine.generate_with(repeated, params))
    pads = options.pad_token_id, tokenizer.pad_token_id, *end_tokens, 0
    written = torch.nn.utils.rnn.pad_sequence(
        [input_ids.new_tensor([*answer.ids, *answer.ending]) for answer in answers],
        batch_first=True,
        padding_value=next(pad for pad in pads if pad is not None),
    )
    return torch.cat([input_ids.repeat_interleave(copies, 0), written], 1)
