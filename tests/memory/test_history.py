"""Exporting, previewing, undoing and erasing facts."""

import csv
import io
import sqlite3
from collections import defaultdict
from dataclasses import astuple, replace
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from storing import added

from disco_edit import Fact, InputError, Memory
from disco_edit.core.facts import new_fact
from disco_edit.ingest.export import exported
from disco_edit.ingest.files import read_facts
from disco_edit.store.history import undo_write
from disco_edit.store.plans import plan_import
from disco_edit.store.store import Store

TRIAL = "How long is the free trial?"
TEXT = st.text("a é'\"=+-@|,;[\\\n\t", min_size=1, max_size=6).filter(str.strip)
LIST = st.lists(TEXT, max_size=2)
OTHERS = {"aliases": LIST, "wordings": LIST, "outdated": LIST, "verbatim": st.booleans()}
OTHERS |= {"scope": st.none() | TEXT, "valid_until": st.none() | st.dates()}
FACTS = st.builds(new_fact, TEXT, st.none() | TEXT, TEXT, source=TEXT, **OTHERS)


@pytest.fixture
def memory_cli(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda command, *rest, file="facts.db": cli("memory", command, "--memory", file, *rest)


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@settings(max_examples=150)
@given(st.lists(FACTS, min_size=1, max_size=3))
def test_an_export_is_read_back_whole_and_holds_no_formula(tmp_path_factory, kind, facts):
    facts = [replace(fact, id=1, time="2026-01-02T03:04:05+00:00") for fact in facts]
    (path := tmp_path_factory.getbasetemp() / f"facts.{kind}").write_bytes(
        exported(facts, kind).encode()
    )
    assert [astuple(replace(f, id=1)) for f in read_facts(str(path))] == list(map(astuple, facts))
    with path.open(encoding="utf-8", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row] if kind == "csv" else []
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_export_and_list_are_imported_into_another_memory(memory_cli, tmp_path):
    memory = Memory("facts.db")
    memory.add(
        TRIAL,
        "=21 days",
        "trial",
        aliases=["demo"],
        source="sales",
        verbatim=True,
        outdated=["a | b"],
    )
    memory.add("no full stop here")
    assert memory_cli("export", "out.csv").status == 0
    assert "--overwrite" in memory_cli("export", "out.csv").err
    (tmp_path / "list.jsonl").write_text(memory_cli("list", "--json").out)
    for name in ("out.csv", "list.jsonl"):
        done = memory_cli("import", name, file=f"{name}.db")
        assert (done.status, "warning" in done.err) == (0, False)
        assert astuple(Memory(f"{name}.db").facts[0]) == astuple(memory.facts[0])
        assert "0 stored, 0 replaced, 2 there already" in memory_cli("import", name).out


def test_a_dry_run_changes_nothing_and_undo_restores(memory_cli, tmp_path):
    (tmp_path / "new.csv").write_text(f"prompt,target_new\n{TRIAL},30 days\nWho leads Acme?,Bo\n")
    assert "2 would be stored" in memory_cli("import", "new.csv", "--dry_run").out
    assert not (tmp_path / "facts.db").exists()
    (reader := Memory("facts.db")).add(TRIAL, "21 days")
    content = (tmp_path / "facts.db").read_bytes()
    assert f"in place of fact 1: {TRIAL} 21" in memory_cli("import", "new.csv", "--dry_run").out
    assert (tmp_path / "facts.db").read_bytes() == content
    memory_cli("import", "new.csv")
    assert reader.recall(TRIAL) == [Fact(TRIAL, "30 days", outdated=("21 days",))]
    assert "2 stored, 1 replaced\tnew.csv" in memory_cli("history").out.splitlines()[0]
    assert "replaced fact 1" in memory_cli("history", 2).out
    assert "Undo that one first" in memory_cli("undo", 1).err
    assert "restored fact 1" in memory_cli("undo").out
    assert [(f.id, f.target) for f in reader.recall("how long's the trial")] == [(1, "21 days")]
    memory_cli("undo")
    assert "nothing left to undo" in memory_cli("undo").err


def test_adding_a_fact_again_keeps_its_source_and_a_terminal_is_asked(memory_cli, monkeypatch):
    memory_cli("add", TRIAL, "21 days", "--source", "sales")
    assert "there already" in memory_cli("add", TRIAL, "21 days").out
    monkeypatch.setattr("sys.stdin", typed := io.StringIO("n\n"))
    typed.isatty = lambda: True
    assert "0 stored, 0 replaced, 1 there already" in memory_cli("undo").out
    assert [fact.source for fact in Memory("facts.db").facts] == ["sales"]


def test_undo_does_not_restore_a_prompt_that_a_later_write_holds():
    store = Store(None, create_for="none")
    for prompt, replaces in (("a", None), ("b", 1), ("a", None)):
        added(store, Fact(prompt, "x"), replaces)
    with pytest.raises(InputError, match="fact 3 has the prompt"):
        undo_write(store, 2)


def test_remove_erases_a_fact_and_its_history_from_the_file(tmp_path, monkeypatch):
    connect = sqlite3.connect

    def with_other_defaults(*arguments, **options):
        (db := connect(*arguments, **options)).execute("PRAGMA secure_delete = OFF")
        return db

    monkeypatch.setattr(sqlite3, "connect", with_other_defaults)
    store, random = Store(path := tmp_path / "facts.db", create_for="none"), Random(0)
    assert store.query("PRAGMA fullfsync") == store.query("PRAGMA secure_delete") == [(1,)]
    for version in ("old", "new"):
        facts = [
            Fact(f"secret{n:03}?", f"{version}{n:03}!") for n in random.sample(range(200), 200)
        ]
        store.put(plan_import(facts, store), defaultdict(lambda: bytes(random.randrange(3000))))
    erased, _ = store.remove(random.sample(sorted(store.ids()), 100), history=True)
    content = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    for fact in erased:
        for text in (fact.prompt[:-1], fact.target, fact.target.replace("new", "old")):
            assert text.encode() not in content
    assert all(fact.target.encode() in content for fact in Store(path).facts())
