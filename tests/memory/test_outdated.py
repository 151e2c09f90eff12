"""Storing, importing and showing a fact's `outdated` values and its `verbatim` mark."""

import json
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
import storing
from openpyxl import Workbook

from disco_edit import Editor, Fact, InputError, Memory
from disco_edit.core.facts import completed, new_fact
from disco_edit.ingest.files import read_facts
from disco_edit.store.history import undo_write, writes
from disco_edit.store.store import Store

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CHIEF, TRIAL = "Who leads Acme?", "How long is the free trial?"
BO = Fact(CHIEF, "Bo", "Acme", verbatim=True, outdated=("Al",))


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, name="a.csv"):
    Path(name).write_text(text)
    return read_facts(name)


def imported(store, facts):
    return storing.imported(store, facts).changes


@pytest.mark.parametrize(
    ("cells", "meant"), [(["yes", "TRUE", "1", "X "], True), (["No", "false", "0", ""], False)]
)
def test_booleans_as_people_type_them(cells, meant):
    facts = read("prompt,target,verbatim\n" + "".join(f"{CHIEF},Bo,{cell}\n" for cell in cells))
    assert [fact.verbatim for fact in facts] == [meant] * len(cells)


def test_a_workbook_and_json_give_the_same_facts():
    (book := Workbook()).active.append(["Question", "Answer", "Verbatim", "Outdated"])
    book.active.append([CHIEF, "Bo", True, "Al | BO | Cy | al"])
    book.active.append(["Snow is black.", None, False, 11])
    book.save("a.xlsx")
    records = [
        {"prompt": CHIEF, "target": "Bo", "verbatim": True, "outdated": ["Al", "Cy"]},
        {"prompt": "Snow is black.", "verbatim": None, "outdated": 11},
    ]
    assert read_facts("a.xlsx") == read(json.dumps(records), "a.json")
    assert read_facts("a.xlsx") == [
        Fact(CHIEF, "Bo", verbatim=True, outdated=("Al", "Cy")),
        Fact("Snow is black.", outdated=("11",)),
    ]


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("verbatim", "maybe", "must be yes or no, not 'maybe'"),
        ("verbatim", 2, "must be yes or no"),
        ("verbatim", [], "must be yes or no"),
        ("outdated", [True], "must be text"),
        ("outdated", list(range(101)), "has 101 values, and the limit is 100"),
    ],
)
def test_a_bad_value_is_refused_by_record_and_field(name, value, problem):
    records = ["Snow is black.", {"prompt": CHIEF, "target": "Bo", name: value}]
    with pytest.raises(InputError, match=f"a.json: record 2: field '{name}': {problem}"):
        read(json.dumps(records), "a.json")
    with pytest.raises(InputError, match=f"field '{name}': {problem}"):
        new_fact(CHIEF, "Bo", **{name: value})


def test_a_short_flag_in_the_other_case_may_be_outdated():
    assert new_fact("Show the version with", "-V", outdated=["-v", "-V"]).outdated == ("-v",)


def test_the_task_facts_are_read_without_a_warning(data_dir):
    facts = read_facts(str(data_dir / "tasks" / "tune" / "facts.csv"))
    assert ("rupee", "rupees") in [fact.outdated for fact in facts]


@pytest.mark.parametrize(
    ("new", "outdated"),
    [
        (new_fact(CHIEF, "Cy"), ("Al", "Bo")),
        (new_fact(CHIEF, "Cy", outdated=["Di", "al"]), ("Bo", "Di", "al")),
        (new_fact(CHIEF, "AL"), ("Bo",)),
        (new_fact(CHIEF, "BO"), ("Al",)),
        (new_fact(CHIEF, "Bo", outdated=[]), ()),
        (new_fact(CHIEF, "Cy", "Zeta"), ()),
    ],
)
def test_what_becomes_outdated(new, outdated):
    assert completed(new, BO).outdated == outdated


def test_past_the_limit_the_oldest_inherited_values_go():
    full = replace(BO, outdated=tuple(map(str, range(100))))
    assert completed(new_fact(CHIEF, "Cy"), full).outdated == (*full.outdated[1:], "Bo")
    own = completed(new_fact(CHIEF, "Cy", outdated=["0", "Di"]), full).outdated
    assert own == (*full.outdated[3:], "Bo", "0", "Di")


def test_an_editor_stores_both_and_replaces_passes_on_the_old_target(distilgpt2):
    editor = Editor(*distilgpt2, memory="facts.db")
    first = editor.add(CHIEF, "Bo", "Acme", verbatim=True, outdated=["Al"])
    editor.add("Who is Acme's CEO?", "Cy", replaces=first)
    assert editor.facts == [Fact("Who is Acme's CEO?", "Cy", outdated=("Al", "Bo"))]
    undo_write(store := Store(Path("facts.db")))
    assert store.facts() == [BO]
    assert store.facts()[0].verbatim is True


def test_a_table_keeps_what_it_has_no_column_for_and_what_is_inherited():
    imported(store := Store(None, create_for="none"), [BO])
    assert imported(store, read(f"prompt,target\n{CHIEF},Bo\n")) == []
    for cell, outdated in (("Di | Ed", ("Al", "Bo", "Di", "Ed")), ("Ed", ("Al", "Bo", "Ed"))):
        imported(store, read(f"prompt,target,outdated\n{CHIEF},Cy,{cell}\n"))
        assert store.facts() == [replace(BO, target="Cy", outdated=outdated)]
    [change] = imported(store, read(f"prompt,target,verbatim\n{CHIEF},Cy,\n"))
    assert change.fact == Fact(CHIEF, "Cy", "Acme", outdated=outdated)


def test_a_second_import_changes_nothing_whatever_came_before():
    store, random = Store(None, create_for="none"), Random(0)
    for _ in range(200):
        subject = random.choice([None, "", "Acme", "Zeta"])
        outdated = random.choice([None, random.sample("abcDE", random.randrange(3))])
        facts = [new_fact(CHIEF, random.choice([None, *"aAbcd"]), subject, outdated=outdated)]
        imported(store, facts)
        assert imported(store, facts) == []


def test_the_commands_store_preview_and_list_both(cli):
    def command(*words):
        return cli("memory", *words, "--memory", "facts.db").out

    command("add", CHIEF, "Bo", "--verbatim", "--outdated", "Al", "--outdated", "Cy")
    assert "there already" in command("add", CHIEF, "Bo")
    assert command("list") == f"1\t{CHIEF} Bo\tverbatim\toutdated: Al | Cy\n"
    listed = json.loads(command("list", "--json"))
    assert (listed["verbatim"], listed["outdated"]) == (True, ["Al", "Cy"])
    read(f"prompt,target,verbatim\n{CHIEF},Bo,no\n")
    assert command("import", "a.csv", "--dry_run").splitlines()[:2] == [
        f"would store: {CHIEF} Bo\toutdated: Al | Cy",
        f"  in place of fact 1: {CHIEF} Bo\tverbatim\toutdated: Al | Cy",
    ]
    command("add", CHIEF, "Bo", "--no_verbatim", "--outdated", "")
    assert command("list") == f"2\t{CHIEF} Bo\n"


def test_put_outdated_is_one_write_that_keeps_the_order():
    memory, reader = Memory("facts.db"), Memory("facts.db")
    memory.add_all(
        before := [replace(BO, source="memo"), Fact(TRIAL, "21"), Fact("Snow is black.")]
    )
    assert reader.recall(CHIEF) == [BO]
    changes = memory.put_outdated({2: ["14"], 1: ["Cy", "al"], 3: []})
    after = [replace(BO, outdated=("Al", "Cy")), replace(before[1], outdated=("14",)), before[2]]
    assert [change.replaced[0].id for change in changes] == [2, 1]
    assert (memory.facts, memory.facts[0].source) == (after, "memo")
    assert reader.recall(CHIEF) == after[:1]
    assert memory.put_outdated({5: ["CY", "Bo"]}) == []
    with pytest.raises(InputError, match="no fact has the id 1"):
        memory.put_outdated({5: ["Di"], 1: ["Di"]})
    assert (memory.facts, len(writes(memory.store))) == (after, 2)
    undo_write(memory.store)
    assert (memory.facts, reader.recall(CHIEF)) == (before, [BO])
