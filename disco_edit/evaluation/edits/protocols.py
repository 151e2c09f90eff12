"""The two ways to put probes to an edited model, and to score what it said."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import tee
from typing import NamedTuple

from disco_edit.answering.backend import Backend, Steps, results
from disco_edit.answering.steps import write
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Outcome, Output, Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.sampling import Sampling
from disco_edit.editor import Editor
from disco_edit.evaluation.edits.cases import ProbeResult
from disco_edit.evaluation.metrics import token_accuracy, word_scores

Golds = Sequence[str]
"""A probe's gold answer, followed by its aliases."""

_SLACK = 1.25  # an answer may be this much longer than the target, which it may put in other words
_SCORED_TOGETHER = 24  # forced answers, whose tokens about fill a prefill pass


class ProbeChunk(NamedTuple):
    """A chunk's probes. A protocol gives their outcomes, and then those of `forced`."""

    pairs: Sequence[Pair]
    golds: Sequence[Golds]
    targets: Sequence[str]
    """For each probe, the edit's target if the probe asks for that, and otherwise nothing."""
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

    def answer_length(self, golds: Golds, target: str) -> int:
        return len(self._tokens(golds[0]))

    def ask(self, chunks: Iterable[ProbeChunk]) -> Iterator[list[Outcome]]:
        for pairs, golds, _, forced in chunks:
            answers = [*(own[0] for own in golds), *(answer for _, answer in forced)]
            yield self.engine.score([*pairs, *(pair for pair, _ in forced)], answers, len(pairs))

    def against_gold(self, answer: Output, golds: Golds) -> ProbeResult:
        gold = self._tokens(golds[0])
        return _result(answer, self.engine.codec.line(gold), gold, token_accuracy(answer.ids, gold))

    def accuracy(self, answer: Output, original: Output) -> float:
        return token_accuracy(answer.ids, original.ids)


class _Likelihoods:
    """Scores a pair's forced answers soon after it has generated, while its prompt is cached."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._expected: dict[Pair, list[str]] = defaultdict(list)
        self._due: list[tuple[Pair, str]] = []
        self._scored: dict[tuple[Pair, str], Outcome] = {}

    def expect(self, forced: Sequence[tuple[Pair, str]]) -> None:
        for pair, answer in forced:
            if not pair.delta:  # a stream under a delta shares no cache
                self._expected[pair].append(answer)

    def answered(self, pair: Pair) -> None:
        self._due += [(pair, answer) for answer in self._expected.pop(pair, ())]
        if len(self._due) >= _SCORED_TOGETHER:
            self._score_due()

    def take(self, forced: Sequence[tuple[Pair, str]]) -> list[Outcome]:
        self._due += [one for one in forced if one not in self._scored]
        self._score_due()
        outcomes = [self._scored[one] for one in forced]
        for one in forced:
            self._scored.pop(one, None)
            self._expected.pop(one[0], None)
        return outcomes

    def _score_due(self) -> None:
        due, self._due = self._due, []
        outcomes = self._engine.score([pair for pair, _ in due], [text for _, text in due], 0)
        self._scored |= zip(due, outcomes, strict=True)


class Generate(_BaseProtocol):
    """The model generates its own answer. No answer but the edit's target reaches the method."""

    name = "generate"

    def answer_length(self, golds: Golds, target: str) -> int:
        return self._params(target)[0].max_new_tokens

    def _params(self, target: str) -> tuple[GenerationParams, int]:
        """Parameters that leave room for the target and its ending, and its number of lines."""
        limit = max(self.params.max_new_tokens, int(_SLACK * len(self._tokens(target))) + 1)
        lines = target.count("\n") + 1
        stop = self.params.stop if lines == 1 else ()
        return replace(self.params, max_new_tokens=limit, stop=stop), lines

    def ask(self, chunks: Iterable[ProbeChunk]) -> Iterator[list[Outcome]]:
        """Equal pairs are generated once, and those with a common prefix together."""
        engine = self.engine.remembering()
        backend, likelihoods = engine.scheduler(), _Likelihoods(engine)

        def requests(chunk: ProbeChunk) -> list[tuple[Pair, GenerationParams, int]]:
            likelihoods.expect(chunk.forced)
            asked = zip(chunk.pairs, chunk.targets, strict=True)
            return [(pair, *self._params(target)) for pair, target in asked]

        ordered, ahead = tee(
            (every, sorted(dict.fromkeys(every), key=lambda r: self.engine.sort_key(r[0])), forced)
            for chunk in chunks
            for every, forced in [(requests(chunk), chunk.forced)]
        )

        def job(pair: Pair, params: GenerationParams, lines: int) -> Steps[Outcome]:
            outcome = yield from self._write(backend, pair, params, lines)
            likelihoods.answered(pair)
            return outcome

        outcomes = results(backend, (job(*one) for _, distinct, _ in ahead for one in distinct))
        for every, distinct, forced in ordered:
            written = dict(zip(distinct, outcomes, strict=False))
            yield [written[one] for one in every] + likelihoods.take(forced)

    def _write(
        self, backend: Backend, pair: Pair, params: GenerationParams, lines: int
    ) -> Steps[Outcome]:
        """No stop string can count lines, so an answer of several is ended afterwards."""
        outcome = yield from write(backend, pair, params)
        if lines == 1:
            return outcome
        answer = self._first_lines(outcome.answer, lines)
        original = outcome.original and self._first_lines(outcome.original, lines)
        trace = outcome.trace[: len(answer.ids)]
        return replace(outcome, answer=answer, original=original, trace=trace)

    def _first_lines(self, output: Output, count: int) -> Output:
        if len(lines := output.text.split("\n")) <= count:
            return output
        text, ids, decode = "\n".join(lines[:count]).rstrip(), output.ids, self.engine.codec.decode
        end = bisect_left(range(len(ids)), True, key=lambda n: text in decode(ids[:n]))
        return Output(text, ids[:end], output.probs[:end])

    def against_original(self, answer: Output, original: Output, golds: Golds) -> ProbeResult:
        result = super().against_original(answer, original, golds)
        result.cut = answer.finish_reason == "length"
        return result

    def against_gold(self, answer: Output, golds: Golds) -> ProbeResult:
        exact = word_scores(answer.text, golds)["em"]
        result = _result(answer, golds[0], self._tokens(golds[0]), exact)
        result.aliases, result.cut = list(golds[1:]), answer.finish_reason == "length"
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
