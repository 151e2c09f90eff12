"""Each row of EasyEdit's token ids as a question and its answer, with the edit that it tests."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import torch
from jinja2 import TemplateError
from torch import Tensor

from disco_edit.core.errors import InputError
from disco_edit.datasets.records import Edit, Kind
from disco_edit.decoding.text import Tokens, Turn
from disco_edit.recall.encoder import Encoder

IGNORED = -100  # the label of a position that no loss is taken on

_CLAIM = {"generality": 1, "reliability": 2}  # the highest gets a question that probes share
_EARLIER, _SLOT = "DISCOEDITEARLIER", "DISCOEDITQUESTION"  # they stand in for the turns' texts
_HOST_SYSTEM = "You are a helpful assistant."

RowQuestion = str | Turn


@dataclass(frozen=True)
class _Known:
    """A probe as it reads after encoding and decoding, without and with its answer."""

    owner: str
    """The prompt of its edit."""
    kind: Kind
    question: str
    answered: str


class Router:
    """An immutable set of edits, which chooses the edit to answer each question with.

    An edit replaces an earlier one with the same prompt, and takes over its probes. A question
    that several requests share goes to the one that it states or paraphrases, else the latest.
    """

    def __init__(self, edits: Sequence[Edit] = (), probes: Sequence[_Known] = ()) -> None:
        self._by_prompt = {edit.prompt: edit for edit in edits}
        self.edits = tuple(self._by_prompt.values())
        self._probes = sorted(probes, key=lambda probe: _CLAIM.get(probe.kind, 0))
        self._by_question = {probe.question.strip(): probe for probe in self._probes}
        self._questions = {probe.answered: probe.question for probe in self._probes}
        self._vectors: Tensor | None = None

    def extended(self, edits: Sequence[Edit], respell: Callable[[str], str]) -> "Router":
        added = (
            _Known(
                edit.prompt,
                kind,
                respell(probe.prompt),
                respell(" ".join([probe.prompt, *probe.answers[:1]])),
            )
            for edit in edits
            for kind, _, probe in edit.probes()
        )
        return Router([*self.edits, *edits], [*self._probes, *added])

    def question_in(self, text: str) -> str | None:
        """The probe that `text` gives an answer to, if any. One prompt may begin another."""
        if self._questions.get(text, text) != text:
            return self._questions[text]
        if text.strip() in self._by_question:
            return None
        heads = (text[:end] for end in reversed(range(len(text))) if text[end] == " ")
        return next((head for head in heads if head.strip() in self._by_question), None)

    def route(self, question: str, encoder: Callable[[], Encoder]) -> tuple[Edit, Kind | None]:
        """A probe's own edit and kind. Any other question gets the edit with the nearest prompt."""
        if probe := self._by_question.get(question.strip()):
            return self._by_prompt[probe.owner], probe.kind
        if len(self.edits) == 1:
            return self.edits[0], None
        if self._vectors is None:
            self._vectors = encoder().embed([edit.prompt for edit in self.edits])
        cosines = self._vectors @ encoder().embed([question])[0]
        return self.edits[int(cosines.argmax())], None


@dataclass(frozen=True)
class InputRow:
    """One sequence of a batch, without its padding."""

    ids: Tokens
    columns: list[int]
    """Each token's column in the batch."""
    first_label: int = 0


@dataclass(frozen=True)
class SplitRow:
    question: RowQuestion
    answer: Tokens
    certain: bool
    """False when nothing marks the boundary, so that `question` is only the row's start."""


class RowReader:
    """Reads the host's batches, and finds where each row's question ends."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._turns = _TurnFinder(tokenizer)

    def rows(
        self, input_ids: Tensor, mask: Tensor | None, labels: Tensor | None = None
    ) -> list[InputRow]:
        """Without a mask, the pad tokens at either end of a row are its padding."""
        if not isinstance(input_ids, Tensor) or input_ids.ndim != 2 or not input_ids.numel():
            raise InputError(
                "input_ids must be a tensor of shape (rows, tokens), not empty, "
                "as tokenizer(texts, return_tensors='pt') gives."
            )
        for name, given in (("attention_mask", mask), ("labels", labels)):
            if given is not None and given.shape != input_ids.shape:
                raise InputError(f"{name} must have the shape of input_ids, {input_ids.shape}.")
        if mask is None:
            pad = self._tokenizer.pad_token_id
            real = input_ids != (-1 if pad is None else pad)
            mask = (real.cumsum(1) > 0) & (real.flip(1).cumsum(1).flip(1) > 0)
        labelled = torch.ones_like(input_ids) if labels is None else (labels != IGNORED).long()
        rows = []
        for number, ids in enumerate(input_ids):
            columns = mask[number].nonzero().flatten().tolist()
            tokens = tuple(ids[columns].tolist())
            if not self._decode(tokens[self._opening(tokens) :]).strip():
                raise InputError(f"Row {number} of input_ids holds no text. Give it a question.")
            rows.append(InputRow(tokens, columns, int(labelled[number, columns].argmax())))
        return rows

    def respell(self, text: str) -> str:
        """A text as it reads in a row. A tokenizer may normalise it."""
        return self._decode(self._tokenizer.encode(text, add_special_tokens=False))

    def question(self, row: InputRow) -> RowQuestion:
        """All of the row as a question, for a continuation."""
        if turn := self._turns.find(text := self._decode(row.ids)):
            return replace(turn, tail=text[len(turn.head + turn.text) :])
        return self._decode(row.ids[self._opening(row.ids) :])

    def split(self, row: InputRow, router: Router) -> SplitRow:
        """A chat template marks the boundary; else the labels do, or a probe of a request."""
        if turn := self._turns.find(self._decode(row.ids)):
            end = self._covering(row.ids, len(turn.head + turn.text + turn.tail))
            return SplitRow(turn, row.ids[end:], certain=True)
        start = self._opening(row.ids)
        ids, certain = row.ids[start:], True
        text = self._decode(ids)
        if row.first_label > start:
            end = row.first_label - start
        elif probe := router.question_in(text):
            end = self._covering(ids, len(probe))
        else:
            end, certain = self._covering(ids, len(text) - len(text.lstrip()) + 1), False
        return SplitRow(self._decode(ids[:end]), ids[end:], certain)

    def _opening(self, ids: Tokens) -> int:
        """How many special tokens, such as BOS, come before the text."""
        return len(list(takewhile(set(self._tokenizer.all_special_ids).__contains__, ids)))

    def _covering(self, ids: Tokens, characters: int) -> int:
        """The fewest leading tokens that spell this many characters, each one whole."""
        text = self._decode(ids)
        for count in range(1, len(ids)):
            if len(head := self._decode(ids[:count])) >= characters and text.startswith(head):
                return count
        return len(ids)

    def _decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))


class _TurnFinder:
    """Learns from the tokenizer's chat template what comes before and after a user's turn."""

    def __init__(self, tokenizer: Any) -> None:
        frames = list(_frames(tokenizer)) if tokenizer.chat_template else []
        self._openers = [_pattern(opener) for opener, _ in frames if opener.strip()]
        self._closers = [_pattern(closer) for _, closer in frames if closer.strip()]

    def find(self, text: str) -> Turn | None:
        """The last turn. Its tail ends where the assistant's answer starts."""
        closers = (found for pattern in self._closers for found in pattern.finditer(text))
        if not (closer := max(closers, key=re.Match.start, default=None)):
            return None
        before = text[: closer.start()]
        ends = [found.end() for pattern in self._openers for found in pattern.finditer(before)]
        return Turn(before[max(ends) :], before[: max(ends)], closer.group()) if ends else None


def _frames(tokenizer: Any) -> Iterator[tuple[str, str]]:
    """Some templates fold the system message into the user's turn, so the host's is tried too."""
    for earlier in (
        [],
        [("system", _EARLIER)],
        [("system", _EARLIER + _HOST_SYSTEM)],
        [("user", "?"), ("assistant", _EARLIER)],
    ):
        turns = [{"role": role, "content": text} for role, text in [*earlier, ("user", _SLOT)]]
        with suppress(TemplateError):  # a template may refuse a system message
            text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
            opener, _, closer = text.rpartition(_EARLIER)[2].partition(_SLOT)
            yield opener, closer


def _pattern(marker: str) -> re.Pattern[str]:
    """Decoding may put spaces beside special tokens, or take them away."""
    first, _, last = marker.partition(marker.strip())
    middle = r"\s*".join(map(re.escape, "".join(marker.split())))
    return re.compile(f"(?:{re.escape(first)})?{middle}(?:{re.escape(last)})?")
