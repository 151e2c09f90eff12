"""`disco-edit memory`, `ask --memory` and `run --sequential`."""

import io
import json
import re
from pathlib import Path

import pytest

SMALL = ("--model", "distilbert/distilgpt2")
CITY = "Which city is the Eiffel Tower in?"


@pytest.fixture
def memory(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: cli("memory", *arguments, "--memory", "facts.db")


def test_add_import_ask_list_and_remove(memory, cli, tmp_path):
    assert memory("add", CITY, "Rome").out == f"stored fact 1: {CITY} Rome\n"
    (tmp_path / "new.csv").write_text(f"Prompt;Target New\n{CITY};Bern\n{CITY};Oslo\n")
    (tmp_path / "new.txt").write_text("Snow is black.\n\n")
    imported = memory("import", "new.csv").out
    assert f"replaced fact 1: {CITY} Rome" in imported
    assert f"skipped: {CITY} Bern" in imported
    assert "0 stored, 0 replaced, 1 there already" in memory("import", "new.csv").out
    memory("import", "new.txt")
    answer = cli("ask", CITY, "--memory", "facts.db", *SMALL).out
    assert answer.endswith(f"after:  Oslo\nfact 2: {CITY} Oslo\n")
    assert memory("remove", 2, 9).status == 2
    assert memory("list").out == f"2\t{CITY} Oslo\toutdated: Rome\n3\tSnow is black.\n"
    memory("remove", 2)
    assert json.loads(memory("list", "--json").out)["id"] == 3
    assert "No stored fact applies" in cli("ask", CITY, "--memory", "facts.db", *SMALL).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["list"], "facts.db: no such memory"),
        (["recall", CITY], "facts.db: no such memory"),
        (["train", "--out", "gate.safetensors"], "Give both"),
        (["add", CITY, " "], "'target': is empty"),
        (["add", CITY, "Rome", "--sentence_model", "."], "Cannot load the sentence model"),
        (["import", "bad.csv"], "bad.csv: record 2: field 'target_new'"),
    ],
)
def test_bad_input_makes_no_file(memory, tmp_path, arguments, message):
    (tmp_path / "bad.csv").write_text("prompt,target_new\na,b\nc,\n")
    result = memory(*arguments)
    assert result.status == 2
    assert message in result.err
    assert not (tmp_path / "facts.db").exists()


@pytest.mark.parametrize(("protocol", "recipe"), [("generate", "reasoning"), ("paper", "paper")])
def test_a_sequential_run_gives_no_hint_of_a_probes_edit(cli, tmp_path, protocol, recipe):
    mill = "Who runs the Holm Mill?"
    (tmp_path / "e.csv").write_text(
        "prompt,target_new,locality_prompt,locality_ground_truth\n"
        f"{CITY},Oslo,{mill},Bo\n{mill},Ada,Who wrote Hamlet?,Shakespeare\n"
    )
    flags = "--protocol", protocol, "--recipe", recipe, "--save_dir", tmp_path
    result = cli("run", *SMALL, "--data_file", tmp_path / "e.csv", "--sequential", *flags)
    first, second = (
        case["post"]["locality"]["neighborhood_acc"]
        for case in json.loads((tmp_path / "results.json").read_text())
    )
    assert first["facts"] == [f"{mill} Ada"]
    assert (second["facts"], second["post_ids"]) == ([], second["pre_ids"])
    metrics = json.loads((tmp_path / "summary.json").read_text())["metrics"]
    assert (metrics["reliability"]["found"], metrics["locality"]["fired"]) == (100, 50)
    assert "fired" in result.out


def test_control_characters_are_shown_escaped(memory, cli, monkeypatch):
    target, shown = "Rome\x1b[2J\0\n9\tFake\u202e", r"Rome\x1b[2J\x00\n9\tFake\u202e"
    Path("f.json").write_text(json.dumps([{"prompt": CITY, "target": target}]))
    assert f"would store: {CITY} {shown}\n" in memory("import", "f.json", "--dry_run").out
    memory("import", "f.json")
    assert memory("list").out == f"1\t{CITY} {shown}\n"
    asked = cli("ask", CITY, "--memory", "facts.db", *SMALL).out
    assert asked.splitlines()[2:] == [f"fact 1: {CITY} {shown}"]
    memory("add", CITY, target, "--verbatim")
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{CITY}\n"))
    chat = cli("chat", "--memory", "facts.db", *SMALL)
    assert f"fact 2, quoted: {CITY} {shown}\n" in chat.err
    for out in (
        asked,
        chat.out,
        memory("history").out,
        memory("recall", CITY).out,
        memory("remove", 2).out,
    ):
        assert r"Rome\x1b[2J" in out
        assert not set(out) & set("\x1b\0\u202e")


def write_questions(*records):
    Path("q.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))


def test_a_table_holds_sentences_and_aliases_and_conflicts_are_named(memory):
    Path("f.csv").write_text(
        f"prompt,target_new,subject,aliases\n{CITY},Rome,Eiffel Tower,Iron Lady | Tour Eiffel\n"
        "Snow is black.,,,\nIn what city does the Eiffel Tower stand?,Oslo,,\n"
    )
    assert "warning: fact 3 (In what city" in memory("import", "f.csv").err
    memory("add", "Snow is green.", "--replaces", 2, "--source", "memo")
    tower, _, snow = map(json.loads, memory("list", "--json").out.splitlines())
    assert (tower["aliases"], tower["source"]) == (["Iron Lady", "Tour Eiffel"], "f.csv")
    assert (snow["source"], snow["replaced"][0]["prompt"]) == ("memo", "Snow is black.")


def test_recall_and_ask_show_the_candidates(memory, cli):
    memory("add", CITY, "Rome", "--subject", "Eiffel Tower", "--alias", "Iron Lady")
    memory("add", "Snow is black.")
    question = "what city is the iron lady in"
    explained = cli("ask", question, "--memory", "facts.db", "--explain", *SMALL).out
    assert "after:  Rome" in explained
    for out in (memory("recall", question).out, explained):
        assert re.search(rf"> +[01]\.\d+ +answer +1 +{re.escape(CITY)} Rome", out)
        assert re.search(r"\n +0\.\d+ +2 +Snow is black", out)
    assert "  >" not in memory("recall", question, "--threshold", 1).out.split("\n", 1)[1]


def test_a_test_passes_or_names_each_failure(memory):
    memory("add", CITY, "Rome")
    follow_up = {
        "question": "Which city is it in?",
        "history": [{"role": "user", "content": "I love the Eiffel Tower."}],
        "facts": [CITY.lower()],
    }
    write_questions(follow_up, {"question": "Who wrote Hamlet?", "facts": []})
    assert (passed := memory("test", "q.jsonl")).status == 0
    assert "2 of 2 questions pass" in passed.out
    write_questions(
        {"question": CITY, "facts": [CITY], "expect": ["Roma | rome"]},
        {"question": CITY, "facts": [CITY], "expect": ["Rom"]},
        {"question": CITY, "facts": []},
        {"question": "Who wrote Hamlet?", "facts": [CITY]},
        {"question": CITY, "facts": [CITY], "avoid": ["Paris", "Oslo | rome"]},
        {"question": CITY, "facts": [CITY], "json": True},
    )
    for flags, records in (((), ["3", "4"]), (SMALL, ["2", "3", "4", "5", "6"])):
        assert (failed := memory("test", "q.jsonl", *flags)).status == 1
        assert re.findall(r"FAILED q.jsonl: record (\d)", failed.out) == records
    assert "'Rome' contains 'Oslo | rome'" in failed.out
    assert "'Rome' is not valid JSON" in failed.out


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"question": "Who?"}, "record 1: field 'facts': is missing"),
        ({"question": "Who?", "facts": [CITY[:-4]]}, f"Did you mean {CITY!r}"),
        ({"question": "Who?", "facts": [], "history": ["Hi"]}, "field 'history[0]'"),
        ({"question": "Who?", "facts": [], "json": "maybe"}, "field 'json': must be yes or no"),
        ({"question": "why " * 5001, "facts": []}, "record 1: field 'question'"),
    ],
)
def test_a_bad_labelled_question_is_refused(memory, record, message):
    memory("add", CITY, "Rome")
    write_questions(record)
    result = memory("test", "q.jsonl")
    assert (result.status, message in result.err) == (2, True), result.err
