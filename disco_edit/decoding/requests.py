"""A request to generate one answer: its parameters, its room in the window, and its state."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from statistics import fmean
from typing import Any

import torch

from disco_edit.core.errors import ContextLengthError, InputError
from disco_edit.core.settings import given
from disco_edit.decoding.distributions import trace
from disco_edit.decoding.pairs import FinishReason, Outcome, Output, Pair, Pending, TokenScore
from disco_edit.decoding.sampling import Sampling
from disco_edit.decoding.text import Chat, Codec, Tokens

_CHARACTERS_PER_TOKEN = 8  # a generous guess, so that a huge text is never tokenised whole


@dataclass(frozen=True)
class ContextWindow:
    codec: Codec
    size: int
    holds_answer: bool
    """False for an encoder-decoder model, whose answer has a window of its own."""

    def informed_tokens(self, pair: Pair, demonstrations: int | None = None) -> Tokens:
        return self.codec.prompt(pair.informed, "".join(pair.demonstrations[:demonstrations]))

    def most_that_fit(self, count: int, prompt: Callable[[int], Tokens], answer_length: int) -> int:
        """The greatest n up to `count` for which `prompt(n)` fits, or -1 if there is none.

        The n may count demonstrations, facts or the characters of a context.
        """
        room = self.size - answer_length * self.holds_answer
        tried = min(count, max(1, _CHARACTERS_PER_TOKEN * room))
        while len(prompt(tried)) <= room:
            if tried == count:
                return count
            tried = min(count, 2 * tried)
        return bisect_left(range(tried), True, key=lambda n: len(prompt(n)) > room) - 1

    def fit(self, pair: Pair, answer_length: int) -> Pair:
        """Drop the last demonstrations until the pair fits, and refuse it if it cannot."""
        plain, count = self.codec.prompt(pair.plain), len(pair.demonstrations)
        if not (plain and self.informed_tokens(pair)):
            raise InputError(f"{pair.source}: the prompt is empty.")

        def longer(demonstrations: int) -> Tokens:
            return max(self.informed_tokens(pair, demonstrations), plain, key=len)

        if (kept := self.most_that_fit(count, longer, answer_length)) < 0:
            raise ContextLengthError(
                f"{pair.source}: the prompt has {len(longer(0))} tokens without demonstrations, "
                f"and the answer needs {answer_length}, but the model's window is {self.size}. "
                "Shorten the text, or lower max_new_tokens (max_tokens over HTTP)."
            )
        return pair if kept == count else replace(pair, demonstrations=pair.demonstrations[:kept])


@dataclass(frozen=True)
class GenerationParams:
    max_new_tokens: int
    sampling: Sampling | None = None
    """None is greedy decoding."""
    stop: tuple[str, ...] = ("\n",)
    """The answer ends before the first of these strings."""
    end_tokens: Tokens = ()
    """By default, the end tokens of the model."""
    with_original: bool = False
    """Whether to generate the original answer even if the rule does not need it."""
    explain: bool = False
    original: "GenerationParams | None" = None
    """The parameters of the original answer. By default it is greedy, with the same limits."""
    shrinks: bool = False
    """Whether `max_new_tokens` gives way to the room that the window has left."""
    strip: bool = True
    """False for the continuation of a text, whose outer spaces matter."""

    def __post_init__(self) -> None:
        if not isinstance(self.max_new_tokens, Integral) or self.max_new_tokens < 1:
            raise InputError(f"max_new_tokens must be 1 or more, not {self.max_new_tokens!r}.")
        if not all(self.stop):
            raise InputError("A stop string must not be empty.")

    def changed(
        self,
        max_new_tokens: int | None = None,
        *,
        stop: str | Sequence[str] | None = None,
        **sampling: Any,
    ) -> "GenerationParams":
        """With a user's options."""
        stops = (stop,) if isinstance(stop, str) else stop or ()
        if not isinstance(stops, Sequence) or not all(isinstance(one, str) for one in stops):
            raise InputError(f"stop must be a string or a list of strings, not {stop!r}.")
        return replace(
            self,
            **given(max_new_tokens=max_new_tokens),
            stop=(*self.stop, *stops),
            sampling=Sampling.from_options(sampling),
        )

    def stripped(self, text: str) -> str:
        return text.strip() if self.strip else text

    def before_stop(self, text: str) -> str:
        return min((text.partition(stop)[0] for stop in self.stop), key=len, default=text)

    def before_begun_stop(self, text: str) -> str:
        """Without an end that may turn out to be the start of a stop string."""
        begun = (n for stop in self.stop for n in range(1, len(stop)) if text.endswith(stop[:n]))
        return text[: len(text) - max(begun, default=0)]

    def for_original(self) -> "GenerationParams":
        return self.original or replace(self, sampling=None, with_original=False, explain=False)


class Request(Pending):
    def __init__(self, pair: Pair, params: GenerationParams, window: ContextWindow) -> None:
        self._codec = codec = window.codec
        self.plain = codec.prompt(pair.plain)
        if params.shrinks and window.holds_answer:
            room = window.size - max(len(window.informed_tokens(pair, 0)), len(self.plain))
            params = replace(params, max_new_tokens=max(1, min(params.max_new_tokens, room)))
        self.params, self.pair = params, window.fit(pair, params.max_new_tokens)
        self.informed = window.informed_tokens(self.pair)
        self.target = codec.answer(pair.target)
        if pair.is_chat:  # the target may also open the reply, with no space before it
            self.target += codec.answer(pair.target, chat=True)
        self.original: Output | None = None
        self._outdated = codec.answer(pair.outdated, pair.is_chat)
        self.start()

    def start(self) -> None:
        """Begin the answer from its first token, at first or after the batch has failed."""
        pair, sampling = self.pair, self.params.sampling
        self.generator = sampling.generator((pair.informed, pair.draw)) if sampling else None
        self.finish_reason: FinishReason | None = None
        self.ids: list[int] = []
        self.candidates: list[list[TokenScore]] = []
        self._statistics: list[list[float]] = []
        self._reasoning = self._may_reason and self._codec.is_reasoning(self.informed)
        self._skipped = 0
        """The number of tokens that the model's reasoning has taken."""

    @property
    def _may_reason(self) -> bool:
        return self._codec.template.thinks and isinstance(self.pair.informed, Chat)

    @property
    def needs_original(self) -> bool:
        rule = self.pair.rule
        read = (rule.reads_outdated and not self._outdated) or (
            self.pair.own_prefix and rule.reads_plain
        )
        return self.original is None and (read or self.params.with_original)

    @property
    def repeats_original(self) -> bool:
        """Whether the answer would be the original answer, which has been generated already."""
        same = replace(self.params, with_original=False) == self.params.for_original()
        return self.original is not None and same and self.pair.unedited

    @property
    def outdated(self) -> Tokens:
        """V_out. It includes the ending, which would otherwise gain and leave answers empty."""
        return (*self.original.ids, *self.original.ending) if self.original else self._outdated

    def is_contrasted(self, step: int) -> bool:
        """Whether the plain stream runs at this step."""
        ended = self.pair.own_prefix and not (self.original and step < len(self.original.ids))
        return self.pair.rule.reads_plain and not (ended or 0 < len(self._outdated) <= step)

    def append(self, token: int, statistics: list[float]) -> None:
        """The statistics are the token's probability, the divergence and `Distributions.at`."""
        if self._may_reason and not (self.ids or self._is_end(token)) and self._skips(token):
            self._skipped += 1
            del self.candidates[:1]
        else:
            self.ids.append(token)
            self._statistics.append(statistics)
        if self._is_end(token) or self._reached_stop_string():
            self.finish_reason = "stop"
        elif self._skipped + len(self.ids) == self.params.max_new_tokens:
            self.finish_reason = "length"

    def _skips(self, token: int) -> bool:
        """The reasoning, and the blank lines after it, are no part of the answer."""
        if self._reasoning or token == self._codec.think:
            self._reasoning = token != self._codec.end_think
            return True
        return self._skipped > 0 and not self._codec.decode([token]).strip()

    def settled_text(self) -> str:
        if self.outcome:
            return self.outcome.answer.text
        text = self._decode(self.ids).rstrip("\ufffd")
        return self.params.stripped(self.params.before_begun_stop(text))

    def to_outcome(self) -> Outcome:
        if not self.ids:  # the reasoning took every token
            cut = Output("", [], [], finish_reason="length")
            return Outcome(cut, self.original, prompt_tokens=len(self.informed))
        text = self._decode(self.ids[:-1] if self._is_end(self.ids[-1]) else self.ids)
        text = self.params.before_stop(text)
        count, reason = len(self.ids), self.finish_reason or "length"
        # A last token such as ".\n" holds text, and so stays in the answer.
        if reason == "stop" and self._decode(self.ids[:-1]).startswith(text.rstrip()):
            count -= 1
        probs = [row[0] for row in self._statistics[:count]]
        text = self.params.stripped(text)
        answer = Output(text, self.ids[:count], probs, [], tuple(self.ids[count:]), reason)
        contrasted = [self.is_contrasted(step) for step in range(len(self.ids))]
        divergences = [row[1] for row in self._statistics[: sum(contrasted)]]
        per_token = torch.tensor(self._statistics)[:, 2:]
        return Outcome(
            answer,
            self.original,
            fmean(divergences) if divergences else None,
            self.candidates[: len(self.ids)],
            trace(self.pair.rule, answer, per_token, contrasted, self._codec),
            len(self.informed),
        )

    def _decode(self, ids: Sequence[int]) -> str:
        return self._codec.decode(ids) if self.params.strip else self._codec.continuation(ids)

    def _is_end(self, token: int) -> bool:
        return token in (self.params.end_tokens or self._codec.end_tokens)

    def _reached_stop_string(self) -> bool:
        """A token has at least one byte, so only the last few tokens can hold a new stop string."""
        return any(
            stop in self._codec.tokenizer.decode(self.ids[-len(stop.encode()) - 1 :])
            for stop in self.params.stop
        )
