"""What storing some facts would change in a memory."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass

from disco_edit.memory.facts import Fact, completed, normalised
from disco_edit.memory.store import Change, Store


@dataclass(frozen=True)
class Plan:
    changes: list[Change]
    unchanged: int
    """The number of facts that are stored already."""
    skipped: list[tuple[Fact, Fact]]
    """Each fact that is left out, and the later one that has the same prompt."""


def plan_import(facts: Iterable[Fact], store: Store | None) -> Plan:
    """Where several facts have one prompt, the last is kept. None is a memory not yet made."""
    keyed, latest = [(normalised(fact.prompt), fact) for fact in facts], dict[str, Fact]()
    for key, fact in keyed:
        latest.pop(key, None)
        latest[key] = fact
    with store.transaction() if store else nullcontext():
        held = [(fact, store.holder(fact.prompt) if store else None) for fact in latest.values()]
    held = [(completed(fact, old), old) for fact, old in held]
    changes = [Change(fact, (old,) if old else ()) for fact, old in held if old != fact]
    skipped = [(fact, latest[key]) for key, fact in keyed if fact != latest[key]]
    return Plan(changes, len(held) - len(changes), skipped)
