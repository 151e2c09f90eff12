"""The task of `qa`: questions about a context."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from time import perf_counter
from typing import Any

from pydantic import BaseModel

from disco_edit.caching import digest
from disco_edit.core.errors import InputError
from disco_edit.core.settings import given
from disco_edit.datasets.records import Question
from disco_edit.datasets.swap import swap_answers
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.loading import pick_precision
from disco_edit.devices import pick_device
from disco_edit.evaluation import results
from disco_edit.evaluation.jobs import QuestionJob
from disco_edit.evaluation.questions.decoders import get_decoder, predict, warn_of_contexts
from disco_edit.evaluation.questions.predictions import Prediction, summarise_predictions
from disco_edit.evaluation.runner import Configs, Rows, Runner, Task, chunk_size, chunked
from disco_edit.methods.context import Prompter, read_templates
from disco_edit.recall import DEFAULT_ENCODER

logger = logging.getLogger(__name__)


class QuestionTask(Task[Any]):
    job: QuestionJob
    unit, result_file = "questions", results.PREDICTIONS
    record_type: type[BaseModel] = Prediction
    expects_empty_contexts = False

    def __init__(self, job: QuestionJob, every: Sequence[Question]) -> None:
        """`every` is the whole data file."""
        self.job, self.model_name, self.every = job, job.model, every
        self.decoder = get_decoder(job.decoder, job)
        self.templates = read_templates(job.prompts) if job.prompts else None
        self.files = {results.COUNTERFACTS: []} if job.counterfacts else {}
        self._not_swapped: list[dict[str, str]] | None = None
        self._device = str(device := pick_device(job.device or 0))
        # These refuse a wrong --dtype or --offset before any task starts.
        pick_precision(job.dtype, device)
        job.chosen(every)

    def config(self) -> dict[str, Any]:
        own = self.job.values("model", "counterfacts", "retrieve", "max_new_tokens", "chat")
        return own | self.job.config() | {"prompts": self.templates and asdict(self.templates)}

    def data(self) -> str:
        return digest([repr(question) for question in self.every])

    def streams(self) -> Hashable:
        job = self.job
        return digest(self.config()), job.dtype, job.batch_size, job.device, job.model_parallel

    def start(self, group: Mapping[str, "QuestionTask"], runner: Runner) -> Configs:
        job, questions = self.job, self.job.chosen(self.every)
        if job.retrieve:
            runner.note(f"Retrieving {job.retrieve} passage(s) for each question")
            questions = _retrieved(questions, self.every, job.retrieve, self._device)
        if job.counterfacts:
            runner.note(f"Swapping the answers of {len(questions)} questions")
            questions, self._not_swapped = _swapped(questions, job, self._device)
            keys = "id", "question", "context", "answers"
            swapped = [{key: getattr(question, key) for key in keys} for question in questions]
            self.files = {results.COUNTERFACTS: swapped}
        loaded = runner.load(job, job.model, self._device, job.model_parallel)
        self.engine = Engine(*loaded, job.batch_size, job.template_options)
        self.loaded_at = perf_counter()
        self._names, self._decoders = list(group), [task.decoder for task in group.values()]
        size = 2 * chunk_size(self.engine) // max(decoder.draws for decoder in self._decoders)
        self.chunks = chunked(len(questions), max(1, size))
        return self._make_prompts(questions, group)

    def _make_prompts(self, questions: Sequence[Question], group: Mapping[str, Any]) -> Configs:
        prompter = Prompter(self.engine, self.job.max_new_tokens, self.templates, self.job.chat)
        self._prompts = [prompter.prompts(question) for question in questions]
        warn_of_contexts(self._prompts, self.expects_empty_contexts)
        shared = self.config() | {"chat": prompter.chats}
        return {
            n: shared | {"decoder": t.job.decoder} | t.decoder.settings() for n, t in group.items()
        }

    def inputs(self) -> dict[str, Any]:
        return {"the data": self.data(), "the names": self._names}

    def compute(self, chunks: Sequence[range]) -> Iterator[Rows[Any]]:
        prompts = [[self._prompts[number] for number in chunk] for chunk in chunks]
        return predict(self.engine, prompts, self._decoders, self.job.max_new_tokens)

    def to_json(self, record: BaseModel) -> Any:
        return record.model_dump()

    def from_json(self, stored: Any) -> BaseModel:
        return self.record_type(**stored)

    def summarise(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, dict[str, Any]]:
        summaries = summarise_predictions(columns, self.job.seed)
        return {name: own | given(not_swapped=self._not_swapped) for name, own in summaries.items()}


def _retrieved(
    questions: Sequence[Question], every: Sequence[Question], count: int, device: str
) -> list[Question]:
    """Replace each context with the file's nearest passages, which may include its own."""
    from disco_edit.recall.encoder import load_encoder  # sentence-transformers is slow to import

    passages = list(dict.fromkeys(one.context for one in every if one.context.strip()))
    if len(passages) < count:
        raise InputError(f"--retrieve is {count}, but the data has {len(passages)} passage(s).")
    encoder = load_encoder(DEFAULT_ENCODER, pick_device(device))
    vectors, asked = encoder.embed_cached(passages), encoder.embed([q.question for q in questions])
    nearest = ((vectors @ vector).topk(count).indices.tolist() for vector in asked)
    return [
        replace(question, context="\n".join(passages[n] for n in found), prompts=None)
        for question, found in zip(questions, nearest, strict=True)
    ]


def _swapped(
    questions: Sequence[Question], job: QuestionJob, device: str
) -> tuple[list[Question], list[dict[str, str]]]:
    swaps, rest = swap_answers(questions, seed=job.seed, device=device)
    counts = Counter(one.reason for one in rest).most_common()
    reasons = "; ".join(f"{count}: {reason}" for reason, count in counts)
    if not swaps:
        raise InputError(
            f"{job.data_file}: no answer can be swapped ({reasons}). Take more questions."
        )
    if rest:
        logger.warning(
            "%d question(s) cannot be swapped and are left out (%s).", len(rest), reasons
        )
    left_out = [{"id": one.question.id, "reason": one.reason} for one in rest]
    return [swap.swapped for swap in swaps], left_out
