"""The fact memory: a store, its encoder, an index of the store, and a gate."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import torch

from disco_edit.core import dates
from disco_edit.core.errors import InputError
from disco_edit.core.facts import (
    Fact,
    FactLike,
    answered,
    checked_text,
    new_fact,
    new_facts,
    with_outdated,
    with_wordings,
)
from disco_edit.core.messages import Asked, Conversation
from disco_edit.core.pauses import finished, giving_way
from disco_edit.devices import pick_device
from disco_edit.recall import DEFAULT_ENCODER, DEFAULT_THRESHOLD
from disco_edit.recall.candidates import Asking, Selector
from disco_edit.recall.chains import recall
from disco_edit.recall.conflicts import Conflict, Conflicts
from disco_edit.recall.encoder import Encoder, load_encoder
from disco_edit.recall.gate import Candidate, GateLike, get_gate, stating
from disco_edit.recall.index import Audience, IndexView
from disco_edit.recall.judge import default_judge
from disco_edit.recall.outdated import Watch
from disco_edit.recall.replica import Replica
from disco_edit.recall.vectors import Track, embedded
from disco_edit.store.history import restore
from disco_edit.store.plans import plan_add, plan_import
from disco_edit.store.store import Change, Plan, Store

_JUDGED = 32  # facts whose conflicts are judged at once
_WARNINGS = 10  # of conflicts, in one call

PathLike = str | os.PathLike[str]


class Memory:
    """Facts, and the gate that finds those that a question needs. Threads may share one."""

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        sentence_model: str | None = None,
        gate: GateLike = "judge",
        threshold: float = DEFAULT_THRESHOLD,
        device: int | str | torch.device = 0,
    ) -> None:
        """Every change is written to `path`, which is made if need be, or else kept in RAM."""
        self._device = pick_device(device)
        self.threshold = threshold
        self._gate = get_gate(gate, self._device)
        file = None if path is None else Path(path).expanduser()
        if not (file and os.access(file, os.F_OK)):  # a wrong name must leave no file behind
            load_encoder(sentence_model or DEFAULT_ENCODER, self._device)
        self.store = Store(file, create_for=sentence_model or DEFAULT_ENCODER)
        if sentence_model and sentence_model != (name := self.store.state().encoder):
            raise InputError(
                f"{self.store.name}: its facts are embedded by {name!r}, not "
                f"{sentence_model!r}. Leave the encoder out, or run `disco-edit memory reembed`."
            )
        self.replica = Replica(self.store, self._device)

    @property
    def threshold(self) -> float:
        """The score from which a fact is used. A lower one finds more, and more that is wrong."""
        return self._threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 <= value <= 1:
            raise InputError(f"The threshold must be a number from 0 to 1, not {value!r}.")
        self._threshold = value

    @property
    def facts(self) -> list[Fact]:
        """Oldest first."""
        return self.store.facts()

    def add(
        self,
        prompt: str,
        target: str | None = None,
        subject: str | None = None,
        *,
        replaces: int | None = None,
        **fields: Any,
    ) -> int:
        """Store a prompt and its target, or a plain sentence, and return the fact's id.

        `fields` are the other optional fields of a `Fact`, such as `aliases` and `verbatim`.
        """
        change = self.put(answered(new_fact(prompt, target, subject, **fields)), replaces)
        self.warn_of_conflicts([change])
        return change.fact.id

    def add_all(self, facts: Iterable[FactLike]) -> list[Fact]:
        """Store many sentences or `(prompt, target[, subject])` at once; return those replaced."""
        changes = self.put_all(new_facts(facts))
        self.warn_of_conflicts(changes)
        return [old for change in changes for old in change.replaced]

    def add_wordings(self, fact_id: int, wordings: Iterable[str]) -> int:
        """Give a stored fact more questions that it answers, and return its new id."""
        return self.put_wordings(fact_id, wordings).fact.id

    def remove(self, fact_id: int, *, history: bool = False) -> None:
        """Erase a fact. Its earlier versions can be restored, unless `history` erases them too."""
        self.store.remove([fact_id], history)

    def restore(self, fact_id: int) -> None:
        """Bring back a version that was replaced or undone, in the place of the one in use."""
        restore(self.store, fact_id)

    def copy(self) -> "Memory":
        """The same facts and history in RAM, with the default gate, to try a write on."""
        copy = Memory(sentence_model=self.store.state().encoder, device=self._device)
        copy.store.copy_from(self.store)
        return copy

    def visible(self, scope: str | None = None) -> Callable[[Fact], bool]:
        """Whether recall in this scope may use a stored fact today."""
        self.replica.catch_up()
        return self._visible(_today_in(scope))

    def _visible(self, audience: Audience) -> Callable[[Fact], bool]:
        with self.replica.lock:
            index = self.replica.index
            hidden, by_id = index.hidden_from(audience).facts, index.by_id
        return lambda fact: audience.admits(fact) and by_id.get(fact.id) not in hidden

    def recall(self, question: Asked, *, scope: str | None = None) -> list[Fact]:
        """The facts that apply to a question, or to the last question in a list of messages."""
        return [one.fact for one in self.explain(question, scope=scope) if one.used]

    def explain(self, question: Asked, *, scope: str | None = None) -> list[Candidate]:
        """Each candidate, with its score and the reason that it is or is not used."""
        return finished(self.recalling(Conversation.of(question), False, scope))

    def recalling(
        self, conversation: Conversation, has_model: bool, scope: str | None = None
    ) -> Asking[list[Candidate]]:
        """As `explain`, and with a model to ask, a chain may pass through unedited hops."""
        (replica := self.replica).catch_up()
        with replica.lock:
            view, encoder = IndexView(replica.index, _today_in(scope)), replica.encoder
        conflicts = self._conflicts(view, encoder).among
        selector = Selector(view, encoder, self._gate, self.threshold, conflicts)
        with closing(recall(selector, conversation, has_model)) as steps:
            answer: Any = None
            while True:
                with replica.lock:  # the index may change in a pause, and while the model answers
                    try:
                        question = steps.send(answer)
                    except StopIteration as done:
                        return list(done.value)
                answer = yield question

    def watch(self, conversation: Conversation, used: Sequence[Fact], scope: str | None) -> Watch:
        """A watch for the outdated values in the reply to this conversation."""
        (replica := self.replica).catch_up()
        with replica.lock:
            states = partial(stating, self._gate, replica.encoder, conversation)
            phrases, visible = replica.index.phrases(), self._visible(_today_in(scope))
        return Watch(phrases, conversation, used, visible, states)

    def put(self, fact: Fact, replaces: int | None = None) -> Change:
        """Store a checked fact as the newest, even if it is there already."""
        [change] = self._write(partial(plan_add, fact, self.store, replaces)).changes
        return change

    def put_wordings(self, fact_id: int, wordings: Iterable[str]) -> Change:
        """Replace a fact by one that has these wordings too, unless it has them already."""
        stored = self.store.get(fact_id)
        fact = with_wordings(stored, wordings)
        return Change(stored, ()) if fact == stored else self.put(fact, stored.id)

    def put_outdated(self, values: Mapping[int, Sequence[str]]) -> list[Change]:
        """Add outdated values to facts, by id, in one write. No fact becomes newer than another."""
        with self.store.transaction(write=True):
            stored = [(self.store.get(number), own) for number, own in values.items()]
            changed = [new for old, own in stored if (new := with_outdated(old, own)) != old]
            return self.store.amend(changed) if changed else []

    def put_all(self, facts: Iterable[Fact]) -> list[Change]:
        """Store the new facts in one write. Of several versions of one, the last is kept."""
        return self.put_import(list(facts)).changes

    def put_import(
        self,
        facts: Sequence[Fact],
        matching: Collection[str] = (),
        track: Track | None = None,
        path: Path | None = None,
    ) -> Plan:
        """As `put_all`, and the `matching` documents lose the passages that `facts` lacks."""
        return self._write(partial(plan_import, facts, self.store, matching, path), track)

    def conflicts(self, facts: Sequence[Fact]) -> list[Conflict]:
        """The pairs of these stored facts that may answer one question differently."""
        (replica := self.replica).catch_up()
        with replica.lock:
            return finished(self._conflicts(IndexView(replica.index), replica.encoder).among(facts))

    def conflicts_with_stored(self, changes: Sequence[Change]) -> list[Conflict]:
        """The older facts that the changes' facts may conflict with, in their scope and time."""
        facts, found = sorted((c.fact for c in changes), key=lambda f: f.scope or ""), []
        (replica := self.replica).catch_up()
        for scope, own in groupby(facts, lambda fact: fact.scope):
            with replica.lock:
                view = IndexView(replica.index, Audience(scope, dates.today(), None))
                conflicts = self._conflicts(view, replica.encoder)
            while chunk := list(islice(own, _JUDGED)):
                rivals = []
                for fact in giving_way(chunk):
                    with replica.lock:
                        rivals += conflicts.stored_rivals(fact)
                found += conflicts.among_rivals(rivals)
        return found

    def warn_of_conflicts(self, changes: Sequence[Change]) -> None:
        found = self.conflicts_with_stored(changes)
        for conflict in found[:_WARNINGS]:
            warnings.warn(str(conflict), stacklevel=3)
        if rest := found[_WARNINGS:]:
            ids = ", ".join(f"{older.id} and {newer.id}" for older, newer in rest[:200])
            more = ", and more" * (len(rest) > 200)
            warnings.warn(
                f"{len(rest)} more pairs of facts may conflict: {ids}{more}.", stacklevel=3
            )

    def _conflicts(self, view: IndexView, encoder: Encoder) -> Conflicts:
        return Conflicts(view, encoder, lambda: default_judge(self._device))

    def _write(self, planner: Callable[[], Plan], track: Track | None = None) -> Plan:
        """Carry out a plan. The same write embeds any facts that remain from an earlier format."""
        while True:  # embedding is slow, so it runs before the file is locked
            with self.store.transaction():
                old, plan, planned_at = self.store.without_vectors(), planner(), self.store.state()
            if plan.repeated:
                return plan
            encoder = self.replica.encoder_named(planned_at.encoder)
            facts = [*old, *(change.fact for change in plan.changes)]
            vectors = dict(zip(facts, embedded(encoder, facts, track), strict=True))
            with self.store.transaction(write=True):
                plan = plan if (state := self.store.state()) == planned_at else planner()
                # In another edition, the ids of `old` may be those of other facts.
                holds = state.edition == planned_at.edition or not old
                holds = holds and state.encoder == planned_at.encoder
                if holds and all(change.fact in vectors for change in plan.changes):
                    self.store.set_vectors((vectors[fact], fact.id) for fact in old)
                    return self.store.put(plan, vectors)


def _today_in(scope: str | None) -> Audience:
    today = dates.today()
    return Audience(checked_text("the question", "scope", scope) or None, today, today)


def reembed(store: Store, name: str, device: torch.device, track: Track | None = None) -> int:
    """Move a memory to another encoder in one write, and count its facts."""
    encoder = load_encoder(name, device)
    vectors: dict[int, bytes] = {}
    while True:  # until no other process has added a fact meanwhile
        waiting = [fact for fact in store.facts() if fact.id not in vectors]
        vectors |= zip((f.id for f in waiting), embedded(encoder, waiting, track), strict=True)
        with store.transaction(write=True):
            if store.ids() <= vectors.keys():
                store.set_vectors((own, number) for number, own in vectors.items())
                store.set_encoder(name)
                return store.count()
