"""Everyday steps that must not lose a good fact."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from openpyxl import load_workbook
from storing import added, imported, new_store, texts

from disco_edit import Editor, Fact, InputError, Memory
from disco_edit.core.facts import new_fact, relabelled
from disco_edit.ingest.export import exported_file
from disco_edit.ingest.files import read_facts
from disco_edit.store.history import restore, undo_write, writes

TRIAL, WARRANTY = "How long is the free trial?", "What is the warranty?"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def store():
    return new_store()


@pytest.fixture
def command(cli):
    return lambda *words: cli("memory", *words, "--memory", "facts.db")


def read(text, name="a.csv"):
    Path(name).write_text(text)
    return read_facts(name)


def export_of(store):
    return exported_file(store.facts(), "csv").decode()


def passages(source, *sentences, **fields):
    return [new_fact(text, source=source, **fields) for text in sentences]


def test_a_fact_of_two_files_stays_when_the_first_is_undone(store):
    imported(store, passages("a.csv", "A.", "Shared."))
    imported(store, passages("b.csv", "Shared."))
    undo_write(store, 1)
    assert [(str(fact), fact.source) for fact in store.facts()] == [("Shared.", "b.csv")]
    undo_write(store)
    assert texts(store) == []


def test_what_a_shared_fact_replaced_returns_with_the_undo_of_its_last_file(store):
    added(store, new_fact(TRIAL, "14"))
    for name in ("a.csv", "b.csv"):
        imported(store, [new_fact(TRIAL, "21", source=name)])
    undo_write(store, 2)
    assert texts(store) == [f"{TRIAL} 21"]
    undo_write(store, 3)
    assert texts(store) == [f"{TRIAL} 14"]


@pytest.mark.parametrize("again", [added, lambda store, fact: imported(store, [fact])])
def test_undoing_a_repeated_add_leaves_the_import(store, again):
    imported(store, passages("a.csv", "A.", "B."))
    again(store, new_fact("A."))
    undo_write(store)
    assert [(str(f), f.source) for f in store.facts() if f.id == 1] == [("A.", "a.csv")]
    assert texts(store) == ["A.", "B."]


def test_removing_a_mistake_keeps_the_good_version_until_that_is_erased_too(command):
    store = new_store(Path("facts.db"))
    for target in ("good", "mistaken"):
        added(store, new_fact(TRIAL, target))
    assert f"the history keeps fact 1: {TRIAL} good" in command("remove", 2).out
    assert (texts(store), command("remove", 1).status) == ([], 2)
    assert command("restore", 1).out == f"restored fact 1: {TRIAL} good\n"
    assert "in use already" in command("restore", 1).err
    added(store, new_fact(TRIAL, "undone"))
    assert "`undo 5` takes this back" in command("undo").out
    assert texts(store) == [f"{TRIAL} good"]
    command("remove", 1, "--history")
    assert (b"free trial" in Path("facts.db").read_bytes(), writes(store)) == (False, [])


def test_an_undo_is_taken_back(store):
    added(store, new_fact(TRIAL, "14"))
    imported(store, [new_fact(TRIAL, "21"), new_fact("A.")])
    before = repr(store.facts())
    undo, _ = undo_write(store)
    with pytest.raises(InputError, match="write 2 is undone already"):
        undo_write(store, 2)
    undo_write(store, undo)
    assert repr(store.facts()) == before
    undo_write(store)
    assert texts(store) == [f"{TRIAL} 14"]


@pytest.mark.parametrize("subjects", [("Kettle", "Blender"), ("-v", "-V"), ("", "Blender")])
def test_one_question_for_two_subjects_is_two_facts(store, subjects):
    facts = [new_fact(WARRANTY, *own) for own in zip("15", subjects, strict=True)]
    imported(other := new_store(), facts)
    for fact in facts:
        added(store, fact)
    assert store.facts() == other.facts() == facts


def test_a_subject_that_is_left_out_means_the_only_fact_with_the_prompt(store):
    added(store, new_fact(WARRANTY, "1", "Kettle"))
    assert added(store, new_fact(WARRANTY, "2")).fact.subject == "Kettle"
    added(store, new_fact(WARRANTY, "5", "Blender"))
    assert added(store, new_fact(WARRANTY, "3")).replaced == ()


def test_an_absent_column_changes_nothing(store):
    added(store, fact := new_fact(WARRANTY, "1", "Kettle", aliases=["Boiler"]))
    assert imported(store, read(f"Question,Answer\n{WARRANTY},1\n")).changes == []
    imported(store, read(f"Question,Answer\n{WARRANTY},2\n"))
    assert store.facts() == [replace(fact, target="2", outdated=("1",))]


def test_a_reworded_row_updates_its_fact_and_a_copied_row_adds_one(store):
    added(store, new_fact(TRIAL, "14", scope="acme"))
    text = export_of(store).replace(f"{TRIAL},14", "How long may I test?,21")
    imported(store, read(text))
    assert store.facts() == [Fact("How long may I test?", "21", outdated=("14",), scope="acme")]
    assert len(imported(store, read(text)).unchanged) == 1
    text = export_of(store)
    imported(store, read(text + text.splitlines()[1].replace("I test", "we wait")))
    assert texts(store) == ["How long may I test? 21", "How long may we wait? 21"]


def test_a_foreign_id_overwrites_nothing(store):
    added(store, new_fact(TRIAL, "14"))
    added(other := new_store(), new_fact(WARRANTY, "1"))
    imported(store, read(export_of(other)))
    imported(store, read("id,prompt,target\n1,Who leads Acme?,Bo\n"))
    assert texts(store) == [f"{TRIAL} 14", f"{WARRANTY} 1", "Who leads Acme? Bo"]


@pytest.mark.parametrize("prompt", [TRIAL, "How long may I test?"])
def test_an_older_export_leaves_a_newer_correction_and_lists_it(command, prompt):
    added(store := new_store(Path("facts.db")), new_fact(TRIAL, "14"))
    command("export", "old.csv")
    added(store, new_fact(prompt, "21"), replaces=1)
    assert f"kept the newer fact 2: {prompt} 21" in command("import", "old.csv", "--dry_run").out
    assert len(imported(store, read_facts("old.csv")).superseded) == 1
    assert texts(store) == [f"{prompt} 21"]


def test_an_export_of_an_earlier_release_is_older_by_its_time(store):
    added(store, new_fact(TRIAL, "21"))
    header = "id,prompt,target_new,subject,aliases,source,time"
    imported(store, read(f"{header}\n7,{TRIAL},14,,,,2020-01-02T03:04:05+00:00\n"))
    assert texts(store) == [f"{TRIAL} 21"]


def test_a_workbook_has_text_cells_and_survives_being_saved(command):
    store = new_store(Path("facts.db"))
    targets = "02134", "=1+1", "1/2", "#N/A", "a\x1b\nb", "_x0041_", "Is it? Why not?"
    imported(store, [*(Fact(f"Code {n}", one) for n, one in enumerate(targets)), Fact("Why?")])
    assert command("export", "a.xlsx").status == 0
    book = load_workbook("a.xlsx")
    cells = [cell for row in book.active for cell in row]
    assert {(cell.data_type, cell.number_format) for cell in cells if cell.value} == {("s", "@")}
    book.save("a.xlsx")
    assert read_facts("a.xlsx") == store.facts()


def test_save_refuses_to_erase_facts_that_the_editor_never_held(distilgpt2):
    (editor := Editor(*distilgpt2)).add("Snow is black.")
    editor.save("facts.db")
    editor.remove(1)
    editor.save("facts.db")
    added(theirs := new_store(Path("facts.db")), new_fact("Grass is blue."))
    with pytest.raises(InputError, match=r"1 fact.* never held.*overwrite=True"):
        editor.save("facts.db")
    assert texts(theirs) == ["Grass is blue."]
    editor.save("facts.db", overwrite=True)
    assert texts(theirs) == []


@pytest.mark.parametrize("question", [TRIAL, "how long is the trial", "Hi. Is it free?"])
def test_a_question_without_an_answer_is_refused(command, question):
    memory = Memory()
    for store_it in (memory.add, lambda text: memory.add_all([Fact(text)])):
        with pytest.raises(InputError, match="'target': is empty, and the prompt is a question"):
            store_it(question)
    assert (command("add", question).status, memory.facts) == (2, [])


def test_remove_leaves_nothing_in_a_write_ahead_log(tmp_path):
    store = new_store(Path("facts.db"))
    with closing(sqlite3.connect("facts.db")) as other:
        other.execute("PRAGMA journal_mode = WAL")
        added(store, new_fact("The secret is plum."))
        assert b"plum" in Path("facts.db-wal").read_bytes()
        store.remove([1])
        assert not any(b"plum" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_document_is_matched_in_one_write_within_its_scope(store):
    imported(store, passages("a.md", "Old.", scope="acme"), ["a.md"])
    imported(store, passages("a.md", "Same.", "Old.", "Shared."), ["a.md"])
    imported(store, passages("b.md", "Shared."), ["b.md"])
    before, newer = store.facts(), passages("a.md", "Same.", "New.")
    assert imported(store, newer, ["a.md"]).removed == [Fact("Old.")]
    assert [(str(f), f.source, f.scope) for f in store.facts()] == [
        ("Old.", "a.md", "acme"),
        ("Same.", "a.md", None),
        ("Shared.", "b.md", None),
        ("New.", "a.md", None),
    ]
    assert imported(store, newer, ["a.md"]).repeated
    undo_write(store)
    assert store.facts() == before


def test_a_folder_loses_the_passages_of_a_file_that_is_gone(store):
    facts = [*passages("v1/a.md", "A.", "Both."), *passages("v1/b/b.md", "B.", "Both.")]
    imported(store, [*facts, *passages("v10/c.md", "C.")], ["v1/"])
    imported(store, *relabelled(passages("v2/a.md", "A.", "Both."), ["v2/"], "v2", source="v1"))
    assert [(str(f), f.source) for f in sorted(store.facts(), key=str)] == [
        ("A.", "v1/a.md"),
        ("Both.", "v1/a.md"),
        ("C.", "v10/c.md"),
    ]


def test_a_newer_document_with_another_name_is_previewed_imported_and_undone(command):
    Path("old.txt").write_text("Refunds take ten days.\n\nWe ship to Norway.\n")
    Path("new.txt").write_text("We ship to Norway.\n")
    command("import", "old.txt")
    reader, flags = Memory("facts.db"), ("new.txt", "--source", "old.txt")
    assert "would remove fact 1: Refunds" in command("import", *flags, "--dry_run").out
    assert reader.recall("Refunds take ten days.")
    assert "1 there already, 1 removed" in command("import", *flags).out
    assert reader.facts == [Fact("We ship to Norway.")]
    assert [one.fact.id for one in reader.explain("Refunds take ten days.")] == [2]
    command("undo")
    assert reader.recall("Refunds take ten days.")


def test_a_source_with_a_slash_names_one_document(store):
    for name in ("site/terms", "site/", "site/prices"):
        imported(store, *relabelled(passages("a.md", f"Of {name}."), ["a.md"], "a.md", source=name))
    assert store.count() == 3


def test_a_document_leaves_other_periods_and_the_questions_that_cite_it(store):
    added(store, new_fact(TRIAL, "14", source="a.md"))
    imported(store, passages("a.md", "Old.", valid_until="2990-12-31"), ["a.md"])
    imported(store, passages("a.md", "New.", valid_from="2991-01-01"), ["a.md"])
    assert store.count() == 3


def test_a_document_keeps_its_wordings_and_is_not_replaced_by_a_namesake(command):
    for folder, text in (("hr", "Leave is paid."), ("it", "Laptops are free.")):
        Path(folder).mkdir()
        Path(folder, "a.md").write_text(text)
    command("import", "hr/a.md")
    command("add-wordings", 1, "do I get holiday pay")
    assert "--source 'a.md'" in command("import", "it/a.md").err
    Path("hr").rename("moved")
    Path("moved/a.md").write_text("Leave is paid.\n\nTea is free.")
    assert command("import", "moved/a.md").status == 0
    assert [f.wordings for f in Memory("facts.db").facts] == [("do I get holiday pay",), ()]
    assert "2 removed" in command("import", "it/a.md", "--source", "a.md").out


def test_a_folder_that_is_empty_or_has_a_bad_file_removes_nothing(command):
    Path("wiki").mkdir()
    imported(store := new_store(Path("facts.db")), passages("wiki/a.md", "A."), ["wiki/"])
    assert "holds no sentences" in command("import", "wiki").err
    Path("wiki/a.md").write_bytes(b"Caf\xe9 is free.")
    Path("wiki/b.md").write_text("B is here.")
    assert (command("import", "wiki").status, texts(store)) == (2, ["A."])


def test_an_import_that_forgets_its_scope_warns(command):
    Path("a.md").write_text("Tea is free.")
    command("import", "a.md", "--scope", "acme")
    assert "for the scope 'acme' before" in command("import", "a.md", "--dry_run").err


def test_an_export_is_edited_twice_until_someone_else_corrects_the_fact(command):
    command("add", TRIAL, "14 days")
    command("export", "a.csv")
    text, memory = Path("a.csv").read_text(), Memory("facts.db")
    for target in ("21 days", "28 days"):
        Path("a.csv").write_text(text.replace("14 days", target))
        command("import", "a.csv")
        assert [fact.target for fact in memory.facts] == [target]
    memory.add(TRIAL, "30 days")
    assert "kept the newer fact 4" in command("import", "a.csv").out


class Model:
    """The writes that stand, by id. The memory is what they give when they are run again."""

    def __init__(self):
        self.writes, self.erased = {}, set()

    def state(self):
        """For each prompt and scope, its target, its id and the sources that have it."""
        facts = {}
        for stored, replaced, document in self.writes.values():
            facts = {key: own for key, own in facts.items() if own[1] != replaced}
            for key, (target, number, sources) in list(facts.items()):
                if document and not target and key[1] == document[1] and key not in stored:
                    facts[key] = target, number, sources - {document[0]}
            for key, (target, number, source) in stored.items():
                old = facts.get(key, (None, None, set()))
                facts[key] = target, number, {source} | (old[2] if old[1] == number else set())
            facts = {key: own for key, own in facts.items() if own[2]}
        return {key: own for key, own in facts.items() if own[1] not in self.erased}


@pytest.mark.parametrize("seed", range(12))
def test_any_run_of_steps_agrees_with_a_plain_model_and_loses_nothing(seed):
    store, model, random, every_id = new_store(), Model(), Random(seed), set()

    def held(store):
        return {(f.prompt, f.scope): (f.target, f.id) for f in store.facts()}

    def write(facts, replaced=None, document=None):
        if len(writes(store)) > count:
            ids = {key: number for key, (_, number) in held(store).items()}
            own = {(f.prompt, f.scope): (f.target, ids[f.prompt, f.scope], f.source) for f in facts}
            model.writes[writes(store)[0].id] = own, replaced, document

    for _ in range(30):
        before, count = held(store), len(writes(store))
        scope, source = random.choice(["", "acme"]), random.choice(["a", "b"])
        prompts = random.sample("pqrs", random.randint(1, 3))
        facts = [new_fact(p, random.choice("xxy"), scope=scope, source=source) for p in prompts]
        chosen = random.choice(sorted(store.ids()) or [None])
        match random.choice(["add", "replace", "import", "match", "undo", "remove", "export"]):
            case "add":
                added(store, facts[0])
                write(facts[:1])
            case "replace" if chosen and (prompts[0], scope or None) not in before:
                added(store, facts[0], chosen)
                write(facts[:1], chosen)
            case "import":
                imported(store, facts)
                write(facts)
            case "match":
                facts = passages(source, *(f"{p} holds." for p in prompts), scope=scope)
                imported(store, facts, [source])
                write(facts, document=(source, scope or None))
            case "undo" if any(not (one.undone or one.undoes) for one in writes(store)):
                undo, _ = undo_write(store)
                if random.random() < 0.3:
                    undo_write(store, undo)
                else:
                    del model.writes[writes(store)[0].undoes]
            case "remove" if chosen:
                store.remove([chosen])
                model.erased.add(chosen)
            case "export" if chosen:
                Path("out.jsonl").write_bytes(exported_file(store.facts(), "jsonl"))
                imported(copy := new_store(), read_facts("out.jsonl"))
                assert copy.facts() == store.facts()
        assert held(store) == {key: own[:2] for key, own in model.state().items()}
        every_id |= store.ids()
    for number in every_id - model.erased:
        if number not in store.ids():
            restore(store, number)
        assert number in store.ids()
