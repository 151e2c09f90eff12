"""What the weight methods share: the informed stream is the same prompt under an edited model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

from torch import Tensor

from disco_edit.caching import digest
from disco_edit.core.errors import InputError
from disco_edit.datasets.records import Edit
from disco_edit.decoding.delta import Delta
from disco_edit.decoding.model_runner import ModelRunner, WeightChange
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.rules import get_rule
from disco_edit.methods.base import Query, Setup
from disco_edit.methods.hparams import HyperParams
from disco_edit.methods.weights.hparams import WeightHyperParams
from disco_edit.methods.weights.modules import EditedModules
from disco_edit.methods.weights.rewrites import Rewrite, rewrite, subject_span

Rewrites = tuple[Rewrite, ...]
"""The facts of one edit."""


class WeightMethod(ABC):
    """A method that edits the model itself, and puts nothing into the prompt."""

    corpus: str | None = None
    """The text of its key statistics, if it has any."""

    def __init__(self, hparams: HyperParams, setup: Setup) -> None:
        self.hparams, self.setup = hparams, setup
        self.runner = setup.engine.runner
        self.rule = get_rule(hparams.decoder, **hparams.rule_options())
        self.applied: WeightChange | None = None
        """In a sequential run, all edits so far."""

    @classmethod  # noqa: B027
    def check(cls, hparams: Any, edit: Edit) -> None:
        """Refuse, before a model is loaded, an edit that the method cannot take."""

    @classmethod  # noqa: B027
    def check_single_edits(cls, hparams: Any) -> None:
        """Refuse a run that is not sequential, if the method cannot undo an edit."""

    @abstractmethod
    def group(self, edit: Edit) -> Any:
        """The edit in the hashable form that the method works on."""

    @abstractmethod
    def change(self, groups: tuple[Any, ...], index: int) -> WeightChange:
        """The change that makes one of these groups apply on its own."""

    @abstractmethod
    def apply(self, edits: Sequence[Edit]) -> WeightChange:
        """From now on, every question is asked under all of these edits.

        A later call must give the earlier edits again, and then its new ones.
        """

    def pairs(self, queries: Sequence[Query]) -> list[Pair]:
        edits = {} if self.applied else {tuple(query.facts): query.edit for query in queries}
        groups = tuple(self.group(edit) for edit in edits.values())
        deltas = {facts: partial(self._change, groups, n) for n, facts in enumerate(edits)}
        pairs, own_prefix = [], self.hparams.original_prefix == "own"
        for query in queries:
            template = self.hparams.original_template
            prompt = self.setup.original(query.prompt, template, query.earlier)
            pair = Pair(prompt, prompt, self.rule, own_prefix=own_prefix, delta=self._change)
            if not self.applied:
                first, delta = query.facts[0], deltas[tuple(query.facts)]
                outdated = self.setup.outdated_from(query)
                pair = replace(pair, target=first.target, outdated_from=outdated, delta=delta)
            pairs.append(pair)
        return pairs

    def facts_to_learn(self, edit: Edit, with_ending: bool = True) -> tuple[Edit, ...]:
        """Under `generate`, each prompt ends as its question will, and each target with a newline.

        Without the newline the model repeats its target, and without the question's end it may
        stop before it has answered. The end token would not do, since EasyEdit masks it as padding.
        A chat's template has both endings already.
        """
        facts = edit.stripped().facts
        if self.setup.chat or not self.setup.generating:
            return facts
        cue = self.hparams.original_template.rpartition("{question}")[2]
        ending = "\n" if with_ending else ""
        return tuple(
            replace(fact, prompt=fact.prompt + cue, target=fact.target and fact.target + ending)
            for fact in facts
        )

    def continuing(self, text: str) -> Pair:
        """The pair that continues a text under all edits so far."""
        return Pair(text, text, self.rule, delta=self._change) if self.applied else Pair.alone(text)

    def _change(self, groups: tuple[Any, ...] = (), index: int = 0) -> WeightChange:
        with self.runner.lock:
            return self.applied or self.change(groups, index)


@dataclass(frozen=True)
class EditState:
    """How far a sequence of edits has come. It is all that is needed to go on."""

    count: int = 0
    delta: Delta = field(default_factory=lambda: Delta({}))
    carried: Mapping[str, Tensor] = field(default_factory=dict)
    """What a method keeps from one step to the next, beside the delta."""


class DeltaMethod(WeightMethod):
    """A weight method whose edits are a `Delta`, and so can be saved."""

    step_size = 1
    """The edits that one step of a sequence takes."""

    def __init__(self, hparams: HyperParams, setup: Setup) -> None:
        super().__init__(hparams, setup)
        self._compute = lru_cache(maxsize=1)(lambda groups: self.deltas(self.runner, groups))

    @abstractmethod
    def deltas(self, runner: ModelRunner, groups: Sequence[Any]) -> list[Delta]:
        """For each group on its own, the change to `runner` that makes its facts apply."""

    def change(self, groups: tuple[Any, ...], index: int) -> Delta:
        """The groups' deltas are computed together, when the first is needed."""
        return self._compute(groups)[index]

    def step(self, state: EditState, groups: Sequence[Any]) -> EditState:
        """Make the next edit on top of those before it."""
        [delta] = self.deltas(self.runner.with_delta(state.delta), groups)
        return replace(state, delta=state.delta + delta)

    def result(self, state: EditState, edits: Sequence[Edit]) -> Delta:
        """The change for all of these edits, which the state has reached."""
        return state.delta

    def steps(self, state: EditState, edits: Sequence[Edit]) -> Iterator[EditState]:
        """Yield the state after each step through the edits that it has not yet reached."""
        starts = range(state.count, len(edits), self.step_size)
        for start in self.setup.progress(starts, "Editing the weights") if starts else ():
            groups = [self.group(edit) for edit in edits[start : start + self.step_size]]
            with self.runner.lock:
                state = replace(self.step(state, groups), count=start + len(groups))
            yield state

    def apply(self, edits: Sequence[Edit]) -> Delta:
        for edit in edits:  # a bad one is refused before the first step
            self.group(edit)
        state = EditState()
        for state in self.steps(state, edits):  # noqa: B007, B020
            pass
        with self.runner.lock:
            self.applied = delta = self.result(state, edits)
        return delta

    def finite(self, delta: Delta, source: str) -> Delta:
        if not all(part.isfinite().all() for parts in delta.changes.values() for part in parts):
            raise InputError(
                f"{source}: {self.hparams.alg_name}'s update is not finite, so the "
                "weights stay as they were. Lower the learning rate, or use float32."
            )
        return delta


class LayerMethod(DeltaMethod):
    """A method that changes the layers which its hyperparameters name."""

    prefixes: Sequence[str] = ("",)

    def __init__(self, hparams: WeightHyperParams, setup: Setup) -> None:
        super().__init__(hparams, setup)
        self.modules = EditedModules(self.runner, hparams)

    @classmethod
    def check(cls, hparams: WeightHyperParams, edit: Edit) -> None:
        for fact in edit.facts if _fact_token(hparams) != "last" else ():
            subject_span(fact, edit.source)

    def group(self, edit: Edit) -> Rewrites:
        facts = self.facts_to_learn(edit, learns_in_order(vars(self.hparams)))
        fact_token = _fact_token(self.hparams)
        return tuple(rewrite(self.setup, f, edit.source, self.prefixes, fact_token) for f in facts)


def edit_seed(seed: int, prompt: str) -> int:
    """Each edit has its own, so that a resumed or sharded run draws the same numbers."""
    return int(digest([seed, prompt])[:8], 16)


def learns_in_order(hparams: Mapping[str, Any]) -> bool:
    """FT-L makes each target token likely as the first, so an ending would empty its answers."""
    return hparams.get("objective_optimization") != "prompt_last"


def _fact_token(hparams: HyperParams) -> str:
    return getattr(hparams, "fact_token", "last")
