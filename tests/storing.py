"""Writes to a store that need no encoder."""

from collections import defaultdict

from disco_edit.store.plans import plan_add, plan_import
from disco_edit.store.store import Store


def new_store(path=None):
    return Store(path, create_for="none")


def added(store, fact, replaces=None, vector=b""):
    return store.put(plan_add(fact, store, replaces), defaultdict(lambda: vector)).changes[0]


def imported(store, facts, matching=()):
    return store.put(plan_import(facts, store, matching), defaultdict(bytes))


def texts(store):
    return sorted(map(str, store.facts()))
