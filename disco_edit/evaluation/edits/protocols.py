"""The two ways to put probes to an edited model, and to score what it said."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import tee
from typing import NamedTuple

from disco_edit.answering.backend import results
from disco_edit.answering.steps import write
from disco_edit.decoding.pairs import Outcome, Output, Pair
from disco_edit.decoding.sampling import Sampling
from disco_edit.editor import Editor
from disco_edit.evaluation.edits.cases import ProbeResult
from disco_edit.evaluation.metrics import token_accuracy, word_scores

Golds = Sequence[str]
"""A probe's gold answer, followed by its aliases."""


class ProbeChunk(NamedTuple):
    """A chunk's probes. A protocol gives their outcomes, and then those of `forced`."""

    pairs: Sequence[Pair]
    golds: Sequence[Golds]
    forced: Sequence[tuple[Pair, str]] = ()
    """Answers whose likelihood is wanted."""


class _BaseProtocol(ABC):
    def __init__(self, editor: Editor, sampling: Sampling | None = None) -> None:
        self.engine = editor.engine
        self._tokens = partial(self.engine.codec.answer, chat=editor.setup.chat)
        self.params = replace(editor.params, sampling=sampling, with_original=True)

    @abstractmethod
    def accuracy(self, answer: Output, original: Output) -> float: ...

    def can_ask(self, golds: Golds) -> bool:
        return True

    def against_original(self, answer: Output, original: Output, golds: Golds) -> ProbeResult:
        """A locality probe's reference is the unedited model's answer."""
        result = _result(answer, original.text, original.ids, self.accuracy(answer, original))
        result.reference_probs = original.probs
        result.gold_ids = list(self._tokens(golds[0])) if golds else []
        return result


class Paper(_BaseProtocol):
    """The DISCO authors' protocol: both streams are teacher-forced on the gold answer."""

    name = "paper"

    def can_ask(self, golds: Golds) -> bool:
        return bool(golds)

    def answer_length(self, golds: Golds) -> int:
        return len(self._tokens(golds[0]))

    def ask(self, chunks: Iterable[ProbeChunk]) -> Iterator[list[Outcome]]:
        for pairs, golds, forced in chunks:
            answers = [*(own[0] for own in golds), *(answer for _, answer in forced)]
            yield self.engine.score([*pairs, *(pair for pair, _ in forced)], answers, len(pairs))

    def against_gold(self, answer: Output, golds: Golds) -> ProbeResult:
        gold = self._tokens(golds[0])
        return _result(answer, self.engine.codec.line(gold), gold, token_accuracy(answer.ids, gold))

    def accuracy(self, answer: Output, original: Output) -> float:
        return token_accuracy(answer.ids, original.ids)


class Generate(_BaseProtocol):
    """The model generates its own answer. No answer but the edit's target reaches the method."""

    name = "generate"

    def answer_length(self, golds: Golds) -> int:
        return self.params.max_new_tokens

    def ask(self, chunks: Iterable[ProbeChunk]) -> Iterator[list[Outcome]]:
        """Equal pairs are generated once, and those with a common prefix together."""
        backend, key = self.engine.scheduler(), self.engine.sort_key
        ordered, ahead = tee((own, sorted(dict.fromkeys(own.pairs), key=key)) for own in chunks)
        jobs = (write(backend, pair, self.params) for _, pairs in ahead for pair in pairs)
        outcomes = results(backend, jobs)
        for (pairs, _, forced), distinct in ordered:
            written = dict(zip(distinct, outcomes, strict=False))
            scored = self.engine.score([p for p, _ in forced], [a for _, a in forced], 0)
            yield [written[pair] for pair in pairs] + scored

    def against_gold(self, answer: Output, golds: Golds) -> ProbeResult:
        exact = word_scores(answer.text, golds)["em"]
        result = _result(answer, golds[0], self._tokens(golds[0]), exact)
        result.aliases = list(golds[1:])
        return result

    def accuracy(self, answer: Output, original: Output) -> float:
        return word_scores(answer.text, [original.text])["em"]


EditProtocol = Paper | Generate


def _result(answer: Output, reference: str, ids: Sequence[int], accuracy: float) -> ProbeResult:
    return ProbeResult.model_construct(
        acc=accuracy,
        text=answer.text,
        ids=answer.ids,
        probs=answer.probs,
        gold_probs=answer.gold_probs,
        reference=reference,
        reference_ids=list(ids),
    )
