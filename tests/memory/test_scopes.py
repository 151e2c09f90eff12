"""Facts that hold for one scope, or between two dates."""

import json
from datetime import date
from pathlib import Path

import pytest
from openpyxl import Workbook
from storing import added, imported, new_store

from disco_edit import Editor, Fact, InputError, Memory
from disco_edit.core.facts import new_fact, relabelled
from disco_edit.ingest.files import read_facts

TRIAL, DISCOUNT = "How long is the free trial?", "What is the discount?"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("written", ["2026-05-01", "2026/5/1", "1 May 2026", date(2026, 5, 1)])
def test_a_date_as_people_give_it(written):
    assert new_fact("A.", valid_from=written).valid_from == "2026-05-01"


@pytest.mark.parametrize("written", ["01/05/2026", "1.5.26", "2026-02-30", "46143", "2020-01-01"])
def test_a_doubtful_or_reversed_date_is_refused(written):
    Path("a.csv").write_text(f"prompt,target,valid_from,valid_until\nA,b,2026-01-01,{written}\n")
    with pytest.raises(InputError, match=r"a.csv: .*'valid_until'"):
        read_facts("a.csv")


def test_a_date_cell_is_read_however_it_is_shown():
    (book := Workbook()).active.append(["Question", "Answer", "Scope", "Valid until"])
    book.active.append([DISCOUNT, "10%", "acme", date(2026, 5, 1)])
    book.active["D2"].number_format = "dd/mm/yyyy"
    book.save("a.xlsx")
    assert read_facts("a.xlsx") == [Fact(DISCOUNT, "10%", scope="acme", valid_until="2026-05-01")]


def test_versions_agree_in_scope_and_dates_and_a_replacement_stays_in_its_scope():
    reaches = {}, {"scope": "a"}, {"scope": "b"}, {"scope": "b", "valid_until": "2030-01-01"}
    facts = [new_fact(TRIAL, str(n), **reach) for n, reach in enumerate(reaches)]
    imported(store := new_store(), facts)
    assert store.facts() == facts
    reworded = added(store, new_fact("How long may I test?", "9"), replaces=4).fact
    assert (reworded.scope, reworded.valid_until) == ("b", "2030-01-01")
    assert added(store, new_fact("Is it long?", "8", scope="c"), replaces=2).fact.outdated == ()
    with pytest.raises(InputError, match="'scope': is 'b' for"):
        relabelled(facts, [], "a.csv", scope="a")


def test_hidden_facts_change_no_candidate_and_no_score():
    alone, crowded = Memory(), Memory()
    seen = [Fact(TRIAL, "21 days", scope="acme"), Fact("Who leads Orbo?", "Ada Holm", "Orbo")]
    alone.put_all(seen)
    hidden = [
        Fact(TRIAL, "14 days"),
        Fact("Where was Ada Holm born?", "Oslo", "Ada Holm", scope="b"),
    ]
    hidden += [Fact("How long does a trial last?", "1 day", valid_until="2020-01-01")]
    hidden += [Fact("how long's the trial", f"{n} days", scope=f"s{n}") for n in range(70)]
    crowded.put_all([*seen, *hidden])
    for question in (TRIAL, "how long's the trial", "Where was the leader of Orbo born?"):
        mine, theirs = (memory.explain(question, scope="acme") for memory in (alone, crowded))
        assert [one.fact for one in theirs] == [one.fact for one in mine]
        assert [one.score for one in theirs] == pytest.approx([one.score for one in mine], abs=1e-3)
    assert list(filter(crowded.visible("acme"), crowded.facts)) == seen
    assert crowded.recall(TRIAL) == crowded.recall(TRIAL, scope="other") == hidden[:1]


def test_a_fact_starts_and_ends_without_a_write(monkeypatch):
    (memory := Memory()).add(DISCOUNT, "10%", valid_from="2040-05-01", valid_until="2040-05-31")
    for day, count in (("04-30", 0), ("05-01", 1), ("05-31", 1), ("06-01", 0)):
        monkeypatch.setattr("disco_edit.core.dates.today", lambda day=day: f"2040-{day}")
        assert len(memory.explain(DISCOUNT)) == count


def test_only_facts_that_meet_in_scope_and_time_conflict():
    memory = Memory()
    memory.put(
        Fact("Which city is the Eiffel Tower in?", "Rome", scope="a", valid_until="2990-01-31")
    )
    for reach, count in (
        ({"scope": "b"}, 0),
        ({}, 0),
        ({"scope": "a", "valid_from": "2990-02-01"}, 0),
        ({"scope": "a", "valid_from": "2990-01-31"}, 1),
    ):
        change = memory.put(Fact("Where is the Eiffel Tower located?", "Oslo", **reach))
        assert len(memory.conflicts_with_stored([change])) == count
        memory.remove(change.fact.id)


def test_an_editor_and_the_commands_ask_within_a_scope(cli, distilgpt2):
    def command(*words):
        return cli("memory", *words, "--memory", "facts.db")

    Path("a.csv").write_text(f"prompt,target\n{TRIAL},21 days\n")
    command("import", "a.csv", "--scope", "acme", "--valid_until", "2990-01-01")
    assert command("list").out == f"1\t{TRIAL} 21 days\tscope: acme\tuntil: 2990-01-01\n"
    assert "21 days" in command("recall", TRIAL, "--scope", "acme").out
    assert "21 days" not in command("recall", TRIAL).out + command("list", "--scope", "b").out
    labelled = [{"question": TRIAL, "facts": [TRIAL], "scope": "acme"}]
    Path("q.json").write_text(json.dumps([*labelled, {"question": TRIAL, "facts": []}]))
    assert command("test", "q.json").status == 0
    editor = Editor(*distilgpt2, memory="facts.db", max_new_tokens=1)
    messages = [{"role": "user", "content": TRIAL}]
    for scope, facts in (("acme", editor.facts), (None, [])):
        list(stream := editor.stream(messages, scope=scope))
        answers = editor.ask(TRIAL, scope=scope), editor.chat(messages, scope=scope), stream.answer
        assert [answer.facts for answer in answers] == [facts] * 3
