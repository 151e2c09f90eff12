"""Files of the earlier formats, which are read as they are and migrated by the first write."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from storing import added

from disco_edit import Editor, Fact, InputError, Memory
from disco_edit.core.facts import normalised
from disco_edit.store import schema
from disco_edit.store.history import contents, undo_write, writes
from disco_edit.store.store import Store

TOWER = Fact("Which city is the Eiffel Tower in?", "Rome", "Eiffel Tower")
FACTS = [TOWER, Fact("Acme was founded by Ada Holm."), Fact("Wer leitet Müller & Söhne?", "Zoë")]
QUESTIONS = ["what city is the eiffel tower in", "Who founded Acme?", "Who wrote Hamlet?"]
TRIAL = "How long is the free trial?"
RELEASES = {1: "ed437a2", 2: "5f05760", 3: "5f05760"}
KILLED_IN_EACH_STEP = """
import os, pathlib, shutil, signal, sys
from disco_edit.core.facts import normalised
from disco_edit.store import schema
from disco_edit.store.store import Store

for step in range(len(schema._TO_FORMAT_4) + 1):
    copy = shutil.copy(sys.argv[1], f"{sys.argv[1]}.{step}")
    if not (child := os.fork()):
        store = Store(pathlib.Path(copy))
        store._file.execute("PRAGMA cache_size = 1")  # so that changed pages reach the file
        store._file.create_function("kill", 0, lambda: os.kill(os.getpid(), signal.SIGKILL))
        schema._TO_FORMAT_4 = (*schema._TO_FORMAT_4[:step], "SELECT kill()")
        store.set_model("any")
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
every_earlier_format = pytest.mark.parametrize("version", RELEASES)


@pytest.fixture
def version():
    return 1


@pytest.fixture
def path(released, tmp_path, version):
    path = shutil.copyfile(released / RELEASES[version] / "facts.db", tmp_path / "facts.db")
    with closing(sqlite3.connect(path)) as db, db:
        db.create_function("normalised", 1, normalised)
        for statement in schema._TO_FORMAT_3 if version == 3 else ():
            db.execute(statement)
    return path


def query(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def everything(store):
    """The text of all that a store shows, with the ids and times that `==` leaves out."""
    history = [(write, contents(store, write.id)) for write in writes(store)]
    return repr((store.facts(), store.replaced(), history))


def scores(memory):
    return [one.score for question in QUESTIONS for one in memory.explain(question)]


def test_format_1_is_read_as_it_is_and_recalls_as_a_new_memory_does(path):
    content, memory, new = path.read_bytes(), Memory(path), Memory()
    new.add_all(FACTS)
    assert memory.facts == FACTS
    assert [(fact.id, fact.time) for fact in memory.facts] == [(1, None), (3, None), (4, None)]
    assert scores(memory) == pytest.approx(scores(new), abs=1e-4)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (content, [path])


@pytest.mark.parametrize("version", [2])
def test_format_2_is_read_whole_and_its_last_write_is_undone(path):
    content, store, new = path.read_bytes(), Store(path), Memory()
    new.add_all(facts := store.facts())
    assert [(fact.id, fact.wordings) for fact in facts] == [(n, ()) for n in range(2, 7)]
    assert (facts[0].aliases[0], facts[0].source) == ("Big Blue", "a.csv")
    assert store.replaced() == {5: [Fact(TRIAL, "14 days")]}
    assert [(one.source, one.stored, one.replaced) for one in writes(store)] == [
        ("b.csv", 2, 1),
        ("a.csv", 4, 0),
    ]
    assert scores(Memory(path)) == pytest.approx(scores(new), abs=1e-4)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (content, [path])
    undo_write(store)
    assert Memory(path).recall(TRIAL) == [Fact(TRIAL, "14 days")]


@every_earlier_format
def test_migration_keeps_everything_but_the_vectors(path, tmp_path):
    before = everything(store := Store(path))
    (copy := Store(None, create_for="none")).copy_from(store)
    store.set_model("any")
    assert everything(store) == everything(Store(path)) == everything(copy) == before
    Store(new := tmp_path / "new.db", create_for="none")
    for layout in ("PRAGMA user_version", "SELECT sql FROM sqlite_master ORDER BY name"):
        assert query(path, layout) == query(new, layout)
    assert query(path, "SELECT DISTINCT vector FROM versions") == [(b"",)]


@pytest.mark.parametrize("version", [3])
def test_format_3_keeps_its_vectors_its_fields_and_its_last_id(path):
    for table in ("facts", "replaced"):
        query(path, f"""UPDATE {table} SET vector = x'01', outdated = '["a"]', verbatim = 1""")
    query(path, "DELETE FROM facts WHERE id = 6")
    assert added(Store(path), Fact("Snow is black.")).fact.id == 7
    kept = query(path, "SELECT vector, outdated, verbatim FROM versions WHERE id < 7")
    assert kept == [(b"\1", '["a"]', 1)] * 5


@pytest.mark.parametrize("version", [1, 2])
def test_a_kill_in_any_step_of_the_migration_loses_nothing(path):
    before = everything(Store(path))
    statuses = subprocess.check_output([sys.executable, "-c", KILLED_IN_EACH_STEP, path]).split()
    assert set(map(int, statuses)) == {-signal.SIGKILL}
    for step in range(len(statuses)):
        assert everything(Store(copy := path.with_name(f"facts.db.{step}"))) == before
        assert query(copy, "PRAGMA user_version") == query(path, "PRAGMA user_version")


def test_remove_leaves_no_cached_vector(path, tmp_path, monkeypatch):
    monkeypatch.setenv("DISCO_EDIT_CACHE", str(cache := tmp_path / "cache"))
    (of_a_release := cache / "embeddings-v1").mkdir(parents=True)
    (of_a_release / "0.safetensors").touch()
    Memory(path).recall(TOWER.prompt)
    assert len(list(cache.rglob("*.safetensors"))) == 2
    Store(path).remove([1])
    assert (list(cache.iterdir()), b"Eiffel" in path.read_bytes()) == ([], False)


@every_earlier_format
def test_a_reader_sees_a_write_that_leaves_the_format_as_it_is(path):
    """The earlier release writes such changes."""
    reader = Memory(path)
    last = reader.facts[-1]
    assert reader.recall(last.prompt) == [last]
    query(path, f"DELETE FROM facts WHERE id = {last.id}")
    query(path, "UPDATE state SET revision = revision + 1")
    assert last not in [*reader.facts, *reader.recall(last.prompt)]


@pytest.mark.parametrize("version", [2])
def test_migration_gives_keys_the_case_of_their_flags(path):
    for table, number in (("facts", 5), ("replaced", 1)):
        change = "prompt = 'What does -V do?', key = 'what does -v do'"
        query(path, f"UPDATE {table} SET {change} WHERE id = {number}")
    store = Store(path)
    upper, lower = Fact("what does -V do"), Fact("what does -v do")
    assert (store.alike(upper)[0].id, store.alike(lower)) == (5, [])
    undo_write(store)
    assert (store.alike(upper)[0].id, store.alike(lower)) == (1, [])


def test_a_replaced_fact_keeps_every_column(tmp_path):
    store = Store(path := tmp_path / "facts.db", create_for="none")
    fields = {"wordings": ("Is it free?",), "outdated": ("7",), "verbatim": True, "scope": "a"}
    added(store, Fact(TRIAL, "14 days", **fields), vector=b"1")
    before = query(path, f"SELECT {schema.FACT}, revision, vector FROM in_use")
    added(store, Fact(TRIAL, "21 days"), 1, b"2")
    undo_write(store)
    assert query(path, f"SELECT {schema.FACT}, revision, vector FROM in_use") == before


@every_earlier_format
def test_an_editor_records_its_model_only_with_its_first_write(path, distilgpt2):
    query(path, "UPDATE state SET model = NULL")
    content, editor = path.read_bytes(), Editor(*distilgpt2, memory=path, max_new_tokens=1)
    editor.ask(TRIAL)
    assert path.read_bytes() == content
    editor.add("Snow is black.")
    assert query(path, "SELECT model FROM state") == [("distilbert/distilgpt2",)]


@pytest.mark.parametrize(("version", "migrated"), [(1, False), (2, False), (2, True)])
def test_a_read_only_file_answers_and_refuses_a_write(path, distilgpt2, monkeypatch, migrated):
    """File modes do not bind root, so the connection itself is read-only."""
    connect, access = sqlite3.connect, os.access
    query(path, "UPDATE state SET model = NULL")
    if migrated:
        Memory(path).add("Grass is blue.")
    content, before = path.read_bytes(), everything(Store(path))

    def read_only(file, **options):
        return connect(file if file == ":memory:" else f"file:{file}?mode=ro", uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    monkeypatch.setattr(os, "access", lambda file, mode: mode != os.W_OK and access(file, mode))
    editor = Editor(*distilgpt2, memory=path, max_new_tokens=4)
    assert editor.ask(editor.facts[0].prompt).text == editor.facts[0].target
    with pytest.raises(InputError, match="readonly"):
        editor.add("Snow is black.")
    assert (path.read_bytes(), everything(editor.memory.store)) == (content, before)


@pytest.mark.parametrize("first_write", ["add", "remove"])
def test_the_first_write_migrates_and_another_reader_follows(path, first_write):
    reader, writer = Memory(path), Memory(path)
    assert reader.recall(QUESTIONS[0]) == [TOWER]
    if first_write == "remove":
        Store(path).remove([4])
        assert Memory(path).recall(QUESTIONS[0]) == [TOWER]
    assert writer.add(TOWER.prompt, "Oslo", "Eiffel Tower", aliases=["Iron Lady"]) == 5
    assert query(path, "PRAGMA user_version") == [(4,)]
    assert query(path, "SELECT id FROM in_use WHERE vector = x''") == []
    assert Store(path).replaced() == {5: [TOWER]}
    assert [[f.id for f in reader.recall(question)] for question in QUESTIONS] == [[5], [3], []]


@every_earlier_format
def test_a_migration_that_fails_leaves_the_file_as_it_was(path, monkeypatch):
    content, memory = path.read_bytes(), Memory(path)
    facts = memory.facts
    with pytest.raises(InputError, match="no fact has the id 9"):
        memory.remove(9)
    assert memory.facts == facts
    monkeypatch.setattr(schema, "_TO_FORMAT_4", (*schema._TO_FORMAT_4, "SELECT broken"))
    with pytest.raises(InputError, match="broken"):
        memory.add("Snow is black.")
    assert path.read_bytes() == content


@pytest.mark.parametrize("statement", ["SELECT * FROM facts", "INSERT INTO facts DEFAULT VALUES"])
def test_an_earlier_release_that_still_runs_cannot_use_a_migrated_file(path, statement):
    added(Store(path), Fact("Who runs Orbo?", "Bo", scope="acme"))
    with pytest.raises(sqlite3.OperationalError, match="no such table"):
        query(path, statement)
