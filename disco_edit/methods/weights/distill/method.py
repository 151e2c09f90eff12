"""Distill as a weight method: write the training text of all facts, then train one LoRA on it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from functools import cache
from itertools import cycle, islice
from random import Random

import torch
from torch import Tensor

from disco_edit.caching import digest
from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact, identity
from disco_edit.datasets.records import Edit, facts_of
from disco_edit.decoding.delta import Delta
from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.sampling import Sampling
from disco_edit.methods.base import Setup
from disco_edit.methods.weights.base import DeltaMethod, EditState, edit_seed
from disco_edit.methods.weights.distill import anchors, questions
from disco_edit.methods.weights.distill.examples import (
    ANCHORS,
    Example,
    Row,
    frames,
    retyped,
    stored_examples,
)
from disco_edit.methods.weights.distill.lora import adapted_modules
from disco_edit.methods.weights.distill.questions import Question, Writer
from disco_edit.methods.weights.distill.teacher import Teacher
from disco_edit.methods.weights.distill.training import Trainer
from disco_edit.methods.weights.hparams import DistillHyperParams
from disco_edit.recall.features import passages
from disco_edit.recall.judge import default_judge

QUESTION_TOKENS = 28

Lessons = dict[str, list[Example]]
"""The examples of each fact, under `lesson_key`."""

_LESSONS = "lessons"
_CHUNK = 32  # facts whose text is written together
_STORED_SHARE = 0.3  # of a fact's rows; half of them are not retyped
_ANCHORS_BASE, _ANCHORS_PER_FACT = 100, 6
_HELD_OUT = 10  # one anchor in this many is not trained on


class Distill(DeltaMethod):
    """Like MEMIT, it makes one update of the unedited model for all edits so far."""

    hparams_class = DistillHyperParams
    hparams: DistillHyperParams

    def __init__(self, hparams: DistillHyperParams, setup: Setup) -> None:
        super().__init__(hparams, setup)
        self._modules = adapted_modules(self.runner, hparams)
        self.frames = frames(setup, hparams.original_template)
        self._teacher = Teacher(hparams, self.frames[0])
        self._general = cache(lambda count: anchors.general(self.frames[0], count, setup.seed))
        self.writer: Writer | None = None
        """A better writer of questions than the model itself. It is given chat messages."""
        self.kept: Sequence[Example] = ()
        """Further anchors, such as the edits that the model holds already."""

    def group(self, edit: Edit) -> tuple[Fact, ...]:
        facts = tuple(facts_of([edit]))
        for fact in facts:
            if not fact.target:
                problem = "field 'target_new' is empty, and a weight edit needs one."
                raise InputError(f"{edit.source}: {problem}")
            self.check_length(fact, edit.source)
        return facts

    def check_length(self, fact: Fact, source: str) -> None:
        rows = map(self.frames[0].row, stored_examples(fact, self.setup.chat))
        size = self.setup.engine.window.size
        if (needed := max(len(row.prompt + row.reply) for row in rows)) > size:
            raise InputError(
                f"{source}: the prompt and its target need {needed} tokens, but the model's "
                f"window is {size}. Shorten them."
            )

    def deltas(self, runner: ModelRunner, groups: Sequence[tuple[Fact, ...]]) -> list[Delta]:
        runs = (self.distilling(facts, EditState(), runner) for facts in groups)
        return [state.delta for states in runs for state in states if state.delta.changes]

    def steps(self, state: EditState, edits: Sequence[Edit]) -> Iterator[EditState]:
        if state.count < len(edits):
            latest = {identity(fact): fact for edit in edits for fact in self.group(edit)}
            for state in self.distilling(list(latest.values()), state, self.runner):  # noqa: B020
                yield replace(state, count=len(edits)) if state.delta.changes else state

    def distilling(
        self, facts: Sequence[Fact], state: EditState, runner: ModelRunner
    ) -> Iterator[EditState]:
        """Yield states to resume from. Only the last has a delta."""
        lessons, state = lessons_of(state), replace(state, delta=Delta({}))
        new = [fact for fact in facts if lesson_key(fact) not in lessons]
        starts = range(0, len(new), _CHUNK)
        for start in self.setup.progress(starts, "Writing the training text") if new else ():
            lessons |= self._written(new[start : start + _CHUNK])
            yield (state := replace(state, carried=_carried(lessons)))
        trainer = Trainer(runner, self._modules, self.hparams, self.setup.seed)
        text, random = _carried(lessons), Random(self.setup.seed)
        trained = self.anchors(facts, lessons)[0]
        rows = self._taught_rows(facts, lessons, random), self._anchor_rows(trained, facts, random)
        trainer.prepare(*rows, self.setup.progress)
        for tensors in trainer.train(state.carried, self.setup.progress):
            yield replace(state, carried=text | tensors)
        delta = self.finite(trainer.lora.delta(self.hparams.model_name), "the facts")
        yield replace(state, delta=delta, carried=text)

    def anchors(self, facts: Sequence[Fact], lessons: Lessons) -> tuple[list[Example], ...]:
        """Those to train on, and those that are held out to measure the damage."""
        examples = [example for fact in facts for example in lessons[lesson_key(fact)]]
        count = min(self.hparams.anchors, _ANCHORS_BASE + _ANCHORS_PER_FACT * len(facts))
        every = [*(one for one in examples if one.kind in ANCHORS), *self._general(count)]
        taught = [one for one in examples if one.kind not in ANCHORS]
        distinct = list(dict.fromkeys([*every, *self.kept]))
        kept = anchors.untouched(distinct, facts, taught, self.frames[0])
        held = [one for one in kept[::_HELD_OUT] if one not in self.kept]
        return [one for n, one in enumerate(kept) if n % _HELD_OUT or one in self.kept], held

    def _written(self, facts: Sequence[Fact]) -> Lessons:
        chat, writes = self.setup.chat, self.hparams.teacher
        lessons = {lesson_key(fact): list(stored_examples(fact, chat)) for fact in facts}
        judge, found = default_judge(self.runner.device), list[Question]()
        known = questions.known_relations(facts, judge)
        for fact in facts:
            random = Random(edit_seed(self.setup.seed, fact.prompt))
            found += questions.about_others(fact, random)
            found += questions.from_relation(fact, known[fact], random) if fact in known else ()
        if writes:
            writer, count = self.writer or self._own_questions, self.hparams.questions
            proposed = questions.written(facts, writer, count, chat or bool(self.writer))
            found += questions.judged(list(proposed), judge)
        misses = [question for question in found if question.example.kind in ANCHORS]
        asked = [question for question in found if writes and question.example.kind not in ANCHORS]
        if chat and writes:  # the teacher says the target in a sentence, as it does elsewhere
            for fact in (fact for fact in facts if fact.target):
                own = lessons[lesson_key(fact)]
                asked += [Question(fact, passages(fact)[0], example) for example in own]
                own.clear()
        replies = anchors.with_own_replies([miss.example for miss in misses], self.frames[0])
        both = zip([*asked, *misses], [*self._teacher.answered(asked), *replies], strict=True)
        for question, example in both:
            if example:
                lessons[lesson_key(question.fact)].append(example)
        return lessons

    def _own_questions(self, pairs: Sequence[Pair]) -> list[str]:
        sampling = Sampling(0.8, top_k=20, seed=self.setup.seed)
        outcomes = self.setup.engine.generate(pairs, QUESTION_TOKENS, sampling=sampling)
        return [one.answer.text * (one.answer.finish_reason == "stop") for one in outcomes]

    def _taught_rows(
        self, facts: Sequence[Fact], lessons: Lessons, random: Random
    ) -> list[list[Row]]:
        """For each frame, its share of the rows. An epoch has one row of each fact."""
        draws = [self._draws(fact, lessons[lesson_key(fact)], random) for fact in facts]
        counts = [1 if fact.target else len(passages(fact)) for fact in facts]
        rows: list[list[Row]] = [[] for _ in self.frames]
        for epoch in range(self.hparams.epochs):
            examples = [e for own, n in zip(draws, counts, strict=True) for e in islice(own, n)]
            random.shuffle(examples)
            number = epoch % len(self.frames)
            rows[number] += self._fitting(list(map(self.frames[number].row, examples)))
        return rows

    def _draws(self, fact: Fact, lesson: Sequence[Example], random: Random) -> Iterator[Example]:
        stored = [example for example in lesson if example.kind == "stored"]
        others = [example for example in lesson if example.kind not in ("stored", *ANCHORS)]
        random.shuffle(others)
        own, further = cycle(stored), cycle(others or stored)
        for example in stored:  # as it is, once in each frame
            yield from [example] * len(self.frames)
        while True:
            is_stored = random.random() < _STORED_SHARE
            example = next(own if is_stored else further)
            changes = self.hparams.teacher and random.random() < 0.5
            yield retyped(example, fact.subject, random) if changes else example

    def _anchor_rows(
        self, examples: Sequence[Example], facts: Sequence[Fact], random: Random
    ) -> list[list[Row]]:
        """Each frame's rows, and last the plain texts. They are retyped as the taught ones are.

        A question with no reply is followed by some name, so that names go on as they did.
        """
        names = [*questions.shipped_names(), *(fact.subject for fact in facts if fact.subject)]
        rows: list[list[Row]] = [[] for _ in range(len(self.frames) + 1)]
        for example in random.sample(examples, len(examples)):
            if example.kind == "text":
                rows[-1].append(self.frames[0].row(example))
                continue
            for own, frame in zip(rows, self.frames, strict=False):
                if frame.is_bare and example.kind == "other question":
                    continue  # a newline follows a bare question, so there is no answer to keep
                one = retyped(example, None, random) if random.random() < 0.5 else example
                named = replace(one, reply=random.choice(names), finished=False)
                own.append(frame.row(one if one.reply else named))
        return list(map(self._fitting, rows))

    def _fitting(self, rows: Sequence[Row]) -> list[Row]:
        return [row for row in rows if len(row.prompt + row.reply) <= self.setup.engine.window.size]


def lesson_key(fact: Fact) -> str:
    texts = fact.prompt, fact.target, fact.subject, fact.aliases, fact.wordings, fact.outdated
    return digest([*texts, fact.verbatim])[:16]


def lessons_of(state: EditState) -> Lessons:
    stored = json.loads(state.carried[_LESSONS].numpy().tobytes()) if state.carried else {}
    return {key: [Example(*fields) for fields in own] for key, own in stored.items()}


def _carried(lessons: Mapping[str, Sequence[Example]]) -> dict[str, Tensor]:
    """A checkpoint holds tensors, so the text is kept as the bytes of its JSON."""
    text = json.dumps({key: list(map(astuple, own)) for key, own in lessons.items()})
    return {_LESSONS: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}
