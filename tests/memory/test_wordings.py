"""A fact's other wordings, and the key that tells two facts apart."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from openpyxl import Workbook
from storing import imported

from disco_edit import Fact, InputError, Memory
from disco_edit.core.facts import new_fact, normalised
from disco_edit.ingest.files import read_facts
from disco_edit.store.history import undo_write, writes
from disco_edit.store.store import Store

PRICE, CHEAP, COST = "What does Pro cost?", "is it cheap", "how much, roughly?"
PRO = Fact(PRICE, "$9", "Pro", aliases=("Premium",), source="sales")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def memory():
    (memory := Memory("facts.db")).add_all([PRO])
    return memory


@pytest.fixture
def command(cli):
    return lambda *words: cli("memory", *words, "--memory", "facts.db")


def written(name, text):
    Path(name).write_text(text)
    return name


def test_wordings_are_stripped_and_repeat_neither_each_other_nor_the_prompt():
    given = [f" {CHEAP} ", "", "Is it cheap?", PRICE.lower(), COST]
    assert new_fact(PRICE, "$9", wordings=given).wordings == (CHEAP, COST)
    assert new_fact(PRICE, "$9", wordings=CHEAP).wordings == (CHEAP,)


@pytest.mark.parametrize(
    ("wordings", "problem"),
    [
        ([f"why {n}" for n in range(101)], "has 101 questions, and the limit is 100"),
        (["x" * 2001], "has 2001 characters"),
        ({"a": "b"}, "must be text"),
        ([True], "must be text"),
    ],
)
def test_bad_wordings_are_refused_by_file_record_and_field(wordings, problem):
    records = ["Snow is black.", {"prompt": PRICE, "target": "$9", "wordings": wordings}]
    with pytest.raises(InputError, match=f"a.json: record 2: field 'wordings': {problem}"):
        read_facts(written("a.json", json.dumps(records)))
    with pytest.raises(InputError, match=f"field 'wordings': {problem}"):
        new_fact(PRICE, "$9", wordings=wordings)


def test_a_bar_separates_wordings_in_a_cell_but_not_in_a_list():
    (book := Workbook()).active.append(["Question", "Answer", "Wordings"])
    book.active.append([PRICE, "$9", f"{CHEAP} | {COST}"])
    book.save("a.xlsx")
    written("a.csv", f'prompt,target,wordings\n{PRICE},$9,"{CHEAP}|{COST}"\n')
    assert (
        read_facts("a.xlsx") == read_facts("a.csv") == [Fact(PRICE, "$9", wordings=(CHEAP, COST))]
    )
    piped = json.dumps([{"prompt": "Pipes are off.", "wordings": ["why does ls | wc fail"]}])
    assert read_facts(written("a.json", piped))[0].wordings == ("why does ls | wc fail",)


@pytest.mark.parametrize(
    "record",
    [
        {"src": PRICE, "alt": "$9", "rephrase": COST},
        {"prompt": PRICE, "target_new": "$9", "rephrase_prompt": COST},
        {"prompt": PRICE, "target_new": "$9", "paraphrases": [COST, CHEAP]},
    ],
)
def test_a_benchmarks_probes_are_no_wordings(record):
    assert read_facts(written("a.json", json.dumps([record]))) == [Fact(PRICE, "$9")]


def test_an_export_without_the_column_is_still_an_export():
    text = f"id,prompt,target_new,subject,aliases,source,time\n7,{PRICE},'=9,,,sales,2026-01-02\n"
    [fact] = read_facts(written("old.csv", text))
    assert (fact, fact.source, fact.time) == (Fact(PRICE, "=9"), "sales", "2026-01-02")


def test_adding_wordings_keeps_the_other_fields_and_is_undone(memory):
    assert memory.add_wordings(memory.add_wordings(1, [CHEAP]), COST) == 3
    assert memory.add_wordings(3, ["Is it cheap?"]) == 3
    [fact] = Store(Path("facts.db")).facts()
    assert (fact, fact.source) == (replace(PRO, wordings=(CHEAP, COST)), "sales")
    with pytest.raises(InputError, match="fact 3: field 'wordings': has 101 questions"):
        memory.add_wordings(3, [f"why {n}" for n in range(99)])
    assert len(writes(memory.store)) == 3
    undo_write(memory.store)
    assert memory.facts == [replace(PRO, wordings=(CHEAP,))]


def test_what_a_fact_that_is_added_again_keeps(memory):
    memory.add(PRICE, "$9", wordings=[CHEAP])
    assert (memory.facts, memory.facts[0].source) == ([replace(PRO, wordings=(CHEAP,))], "sales")
    memory.add(PRICE, "$12", "Pro")
    memory.add_all([(PRICE, "$15", "Pro")])
    dearer = replace(PRO, target="$15", outdated=("$9", "$12"))
    assert (memory.facts, memory.facts[0].source) == ([replace(dearer, wordings=(CHEAP,))], None)
    memory.add(PRICE, "$15", wordings=[])
    assert memory.facts == [dearer]
    memory.add(PRICE, "$15", "", outdated=[])
    assert memory.facts == [Fact(PRICE, "$15")]
    memory.add(PRICE, "$15", "Pro", wordings=[COST], verbatim=True, outdated=["$1"])
    memory.add(PRICE, "$99", "Pro Max")
    assert memory.facts[1:] == [Fact(PRICE, "$99", "Pro Max")]


def test_the_commands_give_wordings(memory, command):
    assert command("add", PRICE, "$9", "--wordings", CHEAP, "--wordings", "Price?").status == 0
    assert "fact 2 is now fact 3" in command("add-wordings", 2, COST).out
    assert "has them already" in command("add-wordings", 3, COST).out
    assert "no fact has the id 2" in command("add-wordings", 2, COST).err
    assert memory.facts == [replace(PRO, wordings=(CHEAP, "Price?", COST))]
    assert json.loads(command("list", "--json").out)["wordings"] == [CHEAP, "Price?", COST]


def test_a_table_sets_wordings_only_if_it_has_the_column(memory, command):
    command("export", "before.csv")
    command("import", written("mend.csv", f"prompt,target,wordings\n{PRICE},$9,{CHEAP}\n"))
    assert memory.facts == [replace(PRO, wordings=(CHEAP,))]
    written("first.csv", f"prompt,target,subject,aliases\n{PRICE},$9,Pro,Premium\n")
    for name in ("mend.csv", "first.csv"):
        assert "0 stored, 0 replaced, 1 there already" in command("import", name).out
    assert "kept the newer fact 2" in command("import", "before.csv").out
    command("import", written("clear.csv", f"prompt,target,wordings\n{PRICE},$9,\n"))
    assert memory.facts == [PRO]
    command("undo")
    assert memory.facts == [replace(PRO, wordings=(CHEAP,))]


@pytest.mark.parametrize("text", ["-v", "ls -r?", "Is `-v` on?", "tar (-xvzf)", "-o2", "-q/-v"])
def test_a_short_flag_keeps_its_case(text):
    assert normalised(text) != normalised(text.upper())


@pytest.mark.parametrize(
    "text", ["--verbose", "--v", "e-mail", "c++-api", "a - b", "-force", "-köln", "-5 c"]
)
def test_nothing_else_keeps_its_case(text):
    assert normalised(text) == normalised(text.upper())


def test_prompts_on_two_flags_are_two_facts():
    store = Store(None, create_for="none")
    imported(store, [Fact("What does -v do?", "verbose"), Fact("What does -V do?", "version")])
    assert [store.alike(Fact(f"WHAT  does {flag} do"))[0].id for flag in ("-v", "-V")] == [1, 2]
