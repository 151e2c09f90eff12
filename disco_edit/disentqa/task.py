"""Both answers to a question from a DisentQA model, and the task of `disentqa eval`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from disco_edit.caching import digest
from disco_edit.core.errors import InputError
from disco_edit.core.settings import given
from disco_edit.datasets.records import Question
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.rules import Masks, Rule
from disco_edit.disentqa.examples import Example
from disco_edit.disentqa.scoring import ANSWERS, Reply, Response, respond, summarise_responses
from disco_edit.disentqa.text import (
    CONTEXTUAL,
    INPUT,
    asked,
    literal,
    parse_output,
    special_token_escape,
)
from disco_edit.disentqa.variants import Variant, variant_of
from disco_edit.evaluation.jobs import QuestionJob
from disco_edit.evaluation.questions.decoders import warn_of_contexts
from disco_edit.evaluation.questions.task import QuestionTask
from disco_edit.evaluation.runner import Configs, Rows
from disco_edit.methods.context import Prompter, QuestionPrompts, Templates

_TEMPLATES = Templates(INPUT, INPUT.replace("{context}", ""))
_LABEL_TOKENS = 8  # room for a label, beside its answer


def trained_replies(
    engine: Engine, variant: Variant, chunks: Sequence[Sequence[Question]], max_new_tokens: int
) -> Iterator[Rows[Reply]]:
    """What the model writes, greedily and in order. Each answer has `max_new_tokens`."""
    limit = len(variant.labels) * (max_new_tokens + _LABEL_TOKENS)
    prompter = Prompter(engine, limit, _TEMPLATES, chat=False)
    escape = special_token_escape(engine.codec.tokenizer)
    unknown = engine.codec.tokenizer.unk_token_id
    rule = Rule(_without_unknown, reads_plain=False, options=(("unknown", unknown),))

    def as_in_training(one: Question) -> Question:
        context = one.context if CONTEXTUAL in variant.labels else ""
        question, context = (escape(literal(text)) for text in (asked(one.question), context))
        return replace(one, question=question, context=context)

    prompts = [[prompter.prompts(as_in_training(question)) for question in own] for own in chunks]
    warn_of_contexts([one for own in prompts for one in own], empty_is_fine=True)
    params = GenerationParams(limit, stop=())

    def pair(one: QuestionPrompts) -> Pair:
        return Pair(one.informed, one.informed, rule, source=one.question.source)

    def reply(output: str) -> Reply:
        answers = parse_output(output, variant.labels) or dict.fromkeys(variant.labels)
        return Reply(answers=dict(answers), output=output)

    for outcomes in engine.generate_chunks([(pair(one), params) for one in own] for own in prompts):
        yield [[reply(outcome.answer.text)] for outcome in outcomes]


def _without_unknown(informed: Tensor, plain: Tensor, masks: Masks, unknown: int | None) -> Tensor:
    """Never `<unk>`. T5 learns it from answers in letters that it lacks, and it has no text."""
    scores = informed.clone()
    if unknown is not None:
        scores[:, unknown] = -math.inf
    return scores


def refuse_stream_flags(model: str, **flags: object) -> None:
    if named := [f"--{name}" for name in given(**flags)]:
        raise InputError(
            f"{model} is a DisentQA model, which writes its answers greedily on one stream. "
            f"Leave out {', '.join(named)}."
        )


@dataclass
class ExampleTask(QuestionTask):
    """A trained model writes both answers. Any other model gives one from each stream."""

    given_job: QuestionJob
    """Its `offset` and `ds_size` count questions, and have chosen the examples already."""
    examples: Sequence[Example]
    train_file: Path | None
    training_answers: set[str] | None
    stream_flags: Mapping[str, object]
    """The flags that a trained model has no use for."""

    result_file, record_type, expects_empty_contexts = ANSWERS, Response, True

    def __post_init__(self) -> None:
        questions = [
            Question("", e.question, e.context, (), source=e.source) for e in self.examples
        ]
        super().__init__(replace(self.given_job, offset=0, ds_size=None), questions)

    def config(self) -> dict[str, Any]:
        train_file = self.train_file and str(self.train_file)
        shared = super().config()
        del shared["counterfacts"], shared["retrieve"]  # only `qa` has these flags
        return shared | self.given_job.config() | {"train_file": train_file}

    def data(self) -> str:
        return digest([list(map(repr, self.examples)), sorted(self.training_answers or ())])

    def _make_prompts(self, questions: Sequence[Question], group: Mapping[str, Any]) -> Configs:
        self._variant = variant_of(self.engine.runner.core.config)
        if self._variant is None:
            return super()._make_prompts(questions, group)
        refuse_stream_flags(self.job.model, **self.stream_flags)
        return {self._variant.name: self.config() | {"variant": self._variant.name}}

    def compute(self, chunks: Sequence[range]) -> Iterator[Rows[Response]]:
        if self._variant:
            own = [[self.every[number] for number in chunk] for chunk in chunks]
            replies = trained_replies(self.engine, self._variant, own, self.job.max_new_tokens)
        else:
            replies = (
                [[Reply.of(one.prediction, one.closed_book) for one in row] for row in rows]
                for rows in super().compute(chunks)
            )
        for chunk, rows in zip(chunks, replies, strict=True):
            answered, seen = zip(chunk, rows, strict=True), self.training_answers
            yield [[respond(self.examples[n], reply, seen) for reply in row] for n, row in answered]

    def summarise(self, columns: Mapping[str, Sequence[Response]]) -> dict[str, dict[str, Any]]:
        return summarise_responses(columns, self.job.seed)
