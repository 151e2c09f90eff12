"""The fact memory: a store, its encoder, an index of the store, and a gate."""

import os
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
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
from disco_edit.devices import pick_device
from disco_edit.recall import DEFAULT_ENCODER, DEFAULT_THRESHOLD
from disco_edit.recall.candidates import Asking, Selector
from disco_edit.recall.chains import recall
from disco_edit.recall.conflicts import Conflict, Conflicts
from disco_edit.recall.encoder import Encoder, load_encoder
from disco_edit.recall.features import embedded_texts
from disco_edit.recall.gate import Candidate, GateLike, get_gate, stating
from disco_edit.recall.index import Audience, Index, IndexView
from disco_edit.recall.judge import default_judge
from disco_edit.recall.outdated import Statement, Watch
from disco_edit.store.database import State
from disco_edit.store.history import restore
from disco_edit.store.plans import plan_add, plan_import
from disco_edit.store.store import VECTOR_CACHE, Change, Plan, Store

_CHUNK = 256  # facts that are embedded at once
_JUDGED = 32  # facts whose conflicts are looked for at once, while questions wait
_STORED = np.dtype("<f4")
_WARNINGS = 10  # of conflicts, in one call

PathLike = str | os.PathLike[str]
Track = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Shows the progress through some items, from a label and their number."""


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
        self._encoder_name = self.store.state().encoder
        if sentence_model and sentence_model != self._encoder_name:
            raise InputError(
                f"{self.store.name}: its facts are embedded by {self._encoder_name!r}, not "
                f"{sentence_model!r}. Leave the encoder out, or run `disco-edit memory reembed`."
            )
        self._encoder = load_encoder(self._encoder_name, self._device)
        self._lock = threading.RLock()
        self._index = Index(0)
        self._seen: State | None = None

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
        audience = _today_in(scope)
        with self._lock:
            self._update_index()
            hidden, by_id = self._index.hidden_from(audience).facts, self._index.by_id
        return lambda fact: audience.admits(fact) and by_id.get(fact.id) not in hidden

    def recall(self, question: Asked, *, scope: str | None = None) -> list[Fact]:
        """The facts that apply to a question, or to the last question in a list of messages."""
        return [one.fact for one in self.explain(question, scope=scope) if one.used]

    def explain(self, question: Asked, *, scope: str | None = None) -> list[Candidate]:
        """Each candidate, with its score and the reason that it is or is not used."""
        try:
            next(self.recalling(Conversation.of(question), False, scope))
        except StopIteration as done:
            return list(done.value)
        raise AssertionError("without a model, nothing is asked")

    def recalling(
        self, conversation: Conversation, has_model: bool, scope: str | None = None
    ) -> Asking[list[Candidate]]:
        """As `explain`, and with a model to ask, a chain may pass through unedited hops."""
        with self._lock:
            self._update_index()
            view = IndexView(self._index, _today_in(scope))
            parts = view, self._encoder, self._gate, self.threshold, self.conflicts
        steps, answer = recall(Selector(*parts), conversation, has_model), None
        while True:
            with self._lock:  # it is not held while the model answers
                try:
                    question = next(steps) if answer is None else steps.send(answer)
                except StopIteration as done:
                    return list(done.value)
            answer = yield question

    def watch(self, conversation: Conversation, used: Sequence[Fact], scope: str | None) -> Watch:
        """A watch for the outdated values in the reply to this conversation."""

        def states(statement: Statement) -> list[float]:
            with self._lock:
                return stating(self._gate, self._encoder, conversation, statement)

        with self._lock:
            self._update_index()
            return Watch(self._index.phrases, conversation, used, self.visible(scope), states)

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
        with self._lock:
            return self._conflicts().among(facts) if len(facts) > 1 else []

    def conflicts_with_stored(self, changes: Sequence[Change]) -> list[Conflict]:
        """The older facts that the changes' facts may conflict with, in their scope and time."""
        facts, found = sorted((c.fact for c in changes), key=lambda f: f.scope or ""), []
        for scope, own in groupby(facts, lambda fact: fact.scope):
            while chunk := list(islice(own, _JUDGED)):
                with self._lock:
                    found += self._conflicts(Audience(scope, dates.today(), None)).with_stored(
                        chunk
                    )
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

    def _conflicts(self, audience: Audience | None = None) -> Conflicts:
        self._update_index()
        view = IndexView(self._index, audience)
        return Conflicts(view, self._encoder, lambda: default_judge(self._device))

    def _write(self, planner: Callable[[], Plan], track: Track | None = None) -> Plan:
        """Carry out a plan. The same write embeds any facts that remain from an earlier format."""
        while True:  # embedding is slow, so it runs before the memory and the file are locked
            with self._lock, self.store.transaction():
                encoder, old = self._current(), self.store.without_vectors()
                plan, planned_at = planner(), self.store.state()
            if plan.repeated:
                return plan
            facts = [*old, *(change.fact for change in plan.changes)]
            vectors = dict(zip(facts, _embed(encoder, facts, track), strict=True))
            with self._lock, self.store.transaction(write=True):
                plan = plan if self.store.state() == planned_at else planner()
                if self._current() is encoder and all(c.fact in vectors for c in plan.changes):
                    self.store.set_vectors((vectors[fact], fact.id) for fact in old)
                    return self.store.put(plan, vectors)

    def _current(self) -> Encoder:
        """The store's encoder, which another process may have changed."""
        if (name := self.store.state().encoder) != self._encoder_name:
            self._encoder, self._encoder_name = load_encoder(name, self._device), name
        return self._encoder

    def _update_index(self) -> None:
        """Update the index from the store, reading only what has changed."""
        with self.store.transaction():
            if (state := self.store.state()) == self._seen:
                return
            seen, self._seen, encoder = self._seen, None, self._current()
            sparse = 2 * len(self._index.removed_rows) > len(self._index.owners) + _CHUNK
            continues = seen and seen.edition == state.edition and seen.revision <= state.revision
            if sparse or not continues:
                self._index, seen = Index(encoder.width), None
            changed = self.store.since(seen.revision if seen else 0)
            count = self.store.count()
            known = len(self._index.by_id.keys() & {fact.id for fact, _ in changed})
            if len(self._index.by_id) + len(changed) - known != count:
                for gone in self._index.by_id.keys() - self.store.ids():
                    self._index.discard(gone)
        old = [fact for fact, vectors in changed if vectors == b""]
        embedded = iter(_embed(encoder, old, cached=True))
        for fact, stored in changed:
            vectors = next(embedded) if stored == b"" else stored
            shape = len(embedded_texts(fact)), encoder.width
            if not isinstance(vectors, bytes) or len(vectors) != np.prod(shape) * _STORED.itemsize:
                raise self.store.damaged(f"the vector of fact {fact.id} has the wrong size")
            self._index.add(fact, np.frombuffer(vectors, _STORED).reshape(shape))
        self._seen = state


def _today_in(scope: str | None) -> Audience:
    today = dates.today()
    return Audience(checked_text("the question", "scope", scope) or None, today, today)


def reembed(store: Store, name: str, device: torch.device, track: Track | None = None) -> int:
    """Move a memory to another encoder in one write, and count its facts."""
    encoder = load_encoder(name, device)
    vectors: dict[int, bytes] = {}
    while True:  # until no other process has added a fact meanwhile
        waiting = [fact for fact in store.facts() if fact.id not in vectors]
        vectors |= zip((f.id for f in waiting), _embed(encoder, waiting, track), strict=True)
        with store.transaction(write=True):
            if store.ids() <= vectors.keys():
                store.set_vectors((own, number) for number, own in vectors.items())
                store.set_encoder(name)
                return store.count()


def _embed(
    encoder: Encoder, facts: Sequence[Fact], track: Track | None = None, cached: bool = False
) -> list[bytes]:
    """For each fact, the vectors of its prompts and passages as the file holds them."""

    def each() -> Iterable[bytes]:
        embed: Callable[[list[str]], torch.Tensor] = encoder.embed
        if cached:
            embed = partial(encoder.embed_cached, folder=VECTOR_CACHE)
        for start in range(0, len(facts), _CHUNK):
            chunk = [embedded_texts(fact) for fact in facts[start : start + _CHUNK]]
            rows = iter(embed([text for own in chunk for text in own]).numpy().astype(_STORED))
            for own in chunk:
                yield b"".join(row.tobytes() for row in islice(rows, len(own)))

    return list(track(each(), "Embedding", len(facts)) if track else each())
