"""The task of `run`: edits, each scored on its probes."""

import logging
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from hashlib import sha256
from itertools import groupby
from time import perf_counter
from typing import Any

from disco_edit.caching import digest
from disco_edit.core.errors import InputError
from disco_edit.core.facts import normalised
from disco_edit.core.settings import choice, given
from disco_edit.datasets.questions import read_corpus
from disco_edit.datasets.records import Edit, facts_of
from disco_edit.decoding.loading import QUANTISED
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.rules import get_rule
from disco_edit.decoding.text import has_chat_template
from disco_edit.editor import Editor
from disco_edit.evaluation import results
from disco_edit.evaluation.edits import lifelong
from disco_edit.evaluation.edits.cases import Case, case_to_json, parse
from disco_edit.evaluation.edits.lifelong import Damage, EditSequence, Item, add_curve, lay_out
from disco_edit.evaluation.edits.probes import edit_chunks, evaluate_chunks, plan
from disco_edit.evaluation.edits.protocols import EditProtocol, Generate, Paper
from disco_edit.evaluation.jobs import EditJob
from disco_edit.evaluation.results import CORPUS, GATE, Checkpoint
from disco_edit.evaluation.runner import Configs, Rows, Runner, Task, chunk_size
from disco_edit.evaluation.summary import summarise_cases
from disco_edit.evaluation.text_model import TextModel
from disco_edit.methods.registry import METHODS, configure
from disco_edit.methods.weights.base import DeltaMethod, WeightMethod
from disco_edit.recall.judge import DEFAULT_ADAPTER

logger = logging.getLogger(__name__)

_RULE_KEYS = "decoder", "alpha", "clamp_outdated", "clamp_target"
# A config lists these only where they are set. A sweep knows a finished cell by that config.
_OPTIONAL_KEYS = (
    *("chat", "eval_at", "held_out", "shuffle"),
    *("distinct_subjects", "skip_invalid", "unstructured"),
)
_LISTED = 10  # of the records that are left out; the summary has them all


class EditTask(Task[Case | Damage]):
    job: EditJob
    unit, result_file = "edits", results.RESULTS

    def __init__(self, job: EditJob, edits: Sequence[Edit], pool: Sequence[Edit]) -> None:
        self.job = job = replace(
            job,
            protocol=choice(job.protocol, ("paper", "generate"), "--protocol"),
            recipe=choice(job.recipe, ("paper", "reasoning"), "--recipe"),
            sequential=job.sequential or bool(job.eval_at),
            eval_at=tuple(sorted(set(job.eval_at))),
        )
        flags = given(
            model_name=job.model,
            sentence_model_name=job.sentence_model,
            alpha=job.alpha,
            decoder=job.decoder,
            device=job.device,
            model_parallel=job.model_parallel or None,
            mom2_dataset=job.corpus,
        )
        method = configure(job.editing_method, job.hparams_dir, job.recipe, **job.hparams | flags)
        self.hparams, self.model_name = method.hparams, method.hparams.model_name
        self._edits = self._given = edits
        self._skipped: list[dict[str, Any]] = []
        kind: Any = method.method_class
        self._edits_weights = isinstance(kind, type) and issubclass(kind, WeightMethod)
        if self._edits_weights:
            if job.dtype in QUANTISED:
                raise InputError(
                    f"{self.hparams.alg_name} changes weights, and so cannot run in {job.dtype}. "
                    "Use --dtype bfloat16, with --model_parallel if need be."
                )
            if not job.sequential:
                kind.check_single_edits(self.hparams)
        self._keep(lambda edit: self._edits_weights and kind.check(self.hparams, edit))
        if job.held_out and not job.eval_at:
            raise InputError("--held_out goes with --eval_at, which measures the perplexity.")
        self._passages = read_corpus(job.held_out or lifelong.HELD_OUT) if job.eval_at else []
        generating = job.protocol == "generate"
        self._sampling = job.sampling()
        if self._sampling and not generating:
            raise InputError("Sampling needs --protocol generate; `paper` takes the argmax.")
        self._method = replace(
            method, pool=pool, generating=generating, seed=job.seed, batch_size=job.batch_size
        )

    def config(self) -> dict[str, Any]:
        own = self.job.values("train_file", "protocol", "recipe", "sequential")
        sampling = {"sampling": self._sampling and asdict(self._sampling)}
        own |= {key: value for key in _OPTIONAL_KEYS if (value := getattr(self.job, key))}
        own |= {} if self.job.success else {"success": False}
        return self.hparams.public() | self.job.config() | own | sampling

    def data(self) -> str:
        return digest([repr(edit) for edit in (*self._given, *self._method.pool)])

    def streams(self) -> Hashable:
        """A method from outside the package may read any key, so its tasks run apart."""
        known = self.hparams.alg_name in METHODS or self._edits_weights
        free = _RULE_KEYS if known and not self.job.eval_at else ()
        config = {key: value for key, value in self.config().items() if key not in free}
        return digest(config), self.job.dtype, self.job.batch_size

    def start(self, group: Mapping[str, "EditTask"], runner: Runner) -> Configs:
        job, hparams = self.job, self.hparams
        place = hparams.device, hparams.model_parallel
        # A method from outside the package may read the model's layers, or give a pair a delta.
        editable = self._edits_weights or hparams.alg_name not in METHODS
        loaded = runner.load(job, hparams.model_name, *place, editable=editable)
        if job.chat and not has_chat_template(loaded[1]):
            raise InputError(f"{self.model_name} has no chat template. Leave out --chat.")
        config = replace(self._method, progress=runner.track, rule_given=True)
        self._editor = Editor(
            *loaded, chat=job.chat, template_options=job.template_options, config=config
        )
        self._editor.params = GenerationParams(hparams.max_new_tokens)  # one line, in a chat too
        self.engine, self.loaded_at = self._editor.engine, perf_counter()
        if job.skip_invalid or self._edits_weights:
            self._keep(self._check)
        _warn_of_skipped(self._skipped, len(self._given))
        self._sequence = EditSequence(self._editor, self._edits, runner)
        others = (task.hparams for task in group.values() if task is not self)
        self._other_rules = [get_rule(own.decoder, **own.rule_options()) for own in others]
        if job.sequential:
            _warn_of_repeats(self._edits)
            self._items, self.chunks = lay_out(self._edits, job.eval_at, chunk_size(self.engine))
        else:
            self._items = [Item(0, edit) for edit in self._edits]
            self.chunks = edit_chunks(len(self._edits), self._editor)
        return {name: task.config() for name, task in group.items()}

    def inputs(self) -> dict[str, Any]:
        job, inputs = self.job, {"the data": self.data()}
        if job.recipe == "reasoning" or (job.sequential and not self._edits_weights):
            inputs[GATE] = sha256(DEFAULT_ADAPTER.read_bytes()).hexdigest()
        if corpus := getattr(self._editor.method, "corpus", None):
            inputs[CORPUS] = digest(read_corpus(corpus))
        return inputs | ({"the held-out text": digest(self._passages)} if job.eval_at else {})

    def prepare(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint and self.job.sequential and isinstance(self._editor.method, DeltaMethod):
            counts = sorted({*self.job.eval_at, len(self._edits)})
            self._sequence.prepare(counts, checkpoint)
            self.files = {results.DELTA: self._sequence.delta(counts[-1])}

    def compute(self, chunks: Sequence[range]) -> Iterator[Rows[Case | Damage]]:
        job, editor = self.job, self._editor
        items = ([self._items[number] for number in chunk] for chunk in chunks)
        for (held, is_damage), own in groupby(items, lambda c: (c[0].held, c[0].edit is None)):
            self._sequence.hold(held)
            if is_damage:
                model = TextModel(self.engine, editor.continuing if held else Pair.alone)
                prompts = [edit.prompt.strip() for edit in self._edits[: lifelong.PROMPTS]]
                yield [[lifelong.measure(model, prompts, self._passages, job.seed)]]
                continue
            edits = [[item.edit for item in chunk if item.edit] for chunk in own]
            settings = self._protocol(), job.sequential, self._other_rules, job.success
            for rows in evaluate_chunks(editor, edits, *settings):
                yield [list(row) for row in rows]

    def to_json(self, record: Case | Damage) -> Any:
        return {"damage": record._asdict()} if isinstance(record, Damage) else case_to_json(record)

    def from_json(self, stored: Any) -> Case | Damage:
        if "damage" in stored:
            return Damage(**stored["damage"])
        return parse([stored], f"the checkpoint in {self.job.save_dir}")[0]

    def saved(self, records: Sequence[Case | Damage]) -> list[Case]:
        return [one for one in records[-len(self._edits) :] if isinstance(one, Case)]

    def summarise(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, dict[str, Any]]:
        summaries, skipped = {}, {"skipped": self._skipped} if self.job.skip_invalid else {}
        for name, records in columns.items():
            summaries[name] = summarise_cases(self.saved(records), self.job.seed) | skipped
            add_curve(summaries[name], self._items, records, self.job.seed)
        return summaries

    def _keep(self, check: Callable[[Edit], object]) -> None:
        """Refuse the first record that fails the check, or else leave out all that do."""
        kept, skipped = [], list(self._skipped)
        for edit in self._edits:
            try:
                check(edit)
                kept.append(edit)
            except InputError as error:
                if not self.job.skip_invalid:
                    raise InputError(f"{error} Or add --skip_invalid to leave it out.") from error
                skipped.append({"case_id": edit.case_id, "reason": str(error)})
        if skipped and not kept:
            raise InputError(f"The method can take none of the records. {skipped[0]['reason']}")
        if (most := max(self.job.eval_at, default=0)) > len(kept):
            raise InputError(f"--eval_at asks for {most} edits, but there are only {len(kept)}.")
        self._edits, self._skipped = kept, skipped

    def _check(self, edit: Edit) -> None:
        editor, protocol = self._editor, self._protocol()
        if self.job.sequential and not self._edits_weights:
            facts_of([edit])
        [own] = plan(editor, [edit], protocol, False, self.job.success)
        for pair, length in zip(own.pairs, own.lengths(editor, protocol), strict=True):
            editor.engine.window.fit(pair, length)

    def _protocol(self) -> EditProtocol:
        editor = self._editor
        return Generate(editor, self._sampling) if self._method.generating else Paper(editor)


def _warn_of_skipped(skipped: Sequence[Mapping[str, Any]], total: int) -> None:
    if skipped:
        logger.warning(
            "%d of %d records are left out; summary.json lists them.", len(skipped), total
        )
    for one in skipped[:_LISTED]:
        logger.warning("Left out: %s", one["reason"])


def _warn_of_repeats(edits: Sequence[Edit]) -> None:
    facts = facts_of(edits)
    last = {normalised(fact.prompt): fact.target for fact in facts}
    if lost := sum(last[normalised(fact.prompt)] != fact.target for fact in facts):
        logger.warning(
            "%d edit(s) are replaced by a later one with their prompt, but are scored.", lost
        )
