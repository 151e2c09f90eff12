"""The files that `memory import` reads, and the flags that say how to read a file."""

import json

import pytest

from disco_edit import Fact, InputError
from disco_edit.ingest.export import exported
from disco_edit.ingest.files import read_facts

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SNOW, CHIEF = Fact("Snow is black."), Fact("Who leads Acme?", "Zoë")
RECORDS = [{"question": CHIEF.prompt, "answer": "Zoë"}, {"prompt": SNOW.prompt}]


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return read_facts(str(tmp_path / name))

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "Question,Answer\nWho leads Acme?,Zoë\nSnow is black.\n"),
        ("a.csv", "prompt,target,subject\nWho leads Acme?,Zoë,\nSnow is black.,,\n"),
        ("a.txt", "My facts\nprompt;target\nWho leads Acme?;Zoë\nSnow is black.\n"),
        ("a.txt", "Question\tAnswer\nWho leads Acme?\tZoë\nSnow is black.\t\n"),
        ("a.txt", "| prompt | target |\n|-|-|\n| Who leads Acme? | Zoë |\n| Snow is black. | |\n"),
        ("a.txt", json.dumps(RECORDS, indent=2)),
        ("a.txt", "\n".join(map(json.dumps, RECORDS))),
        ("a.json", json.dumps({"facts": [RECORDS[0], SNOW.prompt]})),
    ],
)
def test_pairs_and_sentences_in_any_format(read, name, text):
    assert read(name, text) == [CHIEF, SNOW]


@pytest.mark.parametrize("name", ["a.txt", "a.md"])
def test_rules_and_bullets_are_dropped_and_headings_are_carried(read, name):
    text = (
        "Facts\n=====\n\n## Weather\n- Snow is **black**.\n---\n## Staff\nSince May:\n"
        "1. Zoë leads Acme\n\n* * *\n\ufeff#1 in sales is Bo.\n"
    )
    assert [fact.prompt for fact in read(name, text)] == [
        "Weather (Facts): Snow is black.",
        "Staff (Facts): Since May: Zoë leads Acme",
        "Staff (Facts): #1 in sales is Bo.",
    ]


@pytest.mark.parametrize(
    "lines",
    [
        ["[New] Acme is in Oslo, Norway", "Bo, its chief, earns 1,000"],
        ["It costs 1,000.", "It weighs 2,5 kg."],
        ["Answer, as a rule, within a day.", "Question, then decide."],
    ],
)
def test_sentences_that_resemble_a_table_or_json(read, lines):
    assert read("a.txt", "\n".join(lines)) == list(map(Fact, lines))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Frage,Antwort\nWer?,Zoë\n", "line 2: looks like a table.*'Wer\\?,Zoë'.*--column"),
        ("Frage, Antwort\nWer, Zoë\n", "line 1: looks like a table"),
        ("Acme is led by;Zoë\nSnow is;black\n", "line 1: looks like a table"),
        ("Acme is led by\tZoë\n", "line 1: looks like a table"),
        ("Where?,Oslo", "line 1: looks like a table"),
        ("Who leads Acme?\n", "holds no sentences"),
        ('[{"prompt": "a"', "line 1, column 16: not valid JSON"),
        ("# Facts\n---\n", "holds no sentences"),
    ],
)
def test_a_text_file_that_is_not_sentences_is_refused(read, text, message):
    with pytest.raises(InputError, match=f"a.txt: {message}"):
        read("a.txt", text)


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("prompt", ["Is it Zoë's?", "who leads acme"])
def test_a_question_whose_target_was_cleared_in_an_export_is_refused(read, kind, prompt):
    text = exported([Fact("What we sell is snow.", id=1), Fact(prompt, "TARGET", id=2)], kind)
    with pytest.raises(InputError, match="record 2: field 'target_new': is empty"):
        read(f"a.{kind}", text.replace("TARGET", ""))


def test_an_export_tells_a_stored_error_value_from_a_broken_formula(read):
    text = exported(facts := [Fact("A failed lookup gives", "#N/A", id=1)], "csv")
    assert read("a.csv", text) == facts
    with pytest.raises(InputError, match="record 1: field 'target_new': '#N/A'"):
        read("a.csv", text.replace("'#N/A", "#N/A"))


@pytest.fixture
def german(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("Frage;Antwort\nWho leads Acme?;Zoë\n", "cp1252")


@pytest.mark.parametrize(
    ("column", "printed"),
    [
        ("target=Antwort", f"would store: {CHIEF}"),
        ("Antwort", "expected FIELD=NAME"),
        ("prompt=Antwort", "'prompt' is given twice"),
    ],
)
def test_import_takes_an_encoding_and_columns(cli, german, column, printed):
    flags = "--encoding", "cp1252", "--column", "prompt=Frage", "--column", column
    done = cli("memory", "import", "a.txt", "--memory", "m.db", "--dry_run", *flags)
    assert printed in done.out + done.err


@pytest.mark.parametrize("command", ["run", "qa", "disentqa prepare"])
def test_other_commands_take_them_too(cli, german, command):
    flags = ["--encoding", "cp1252", "--column", "question=Frage", "--column", "answer=Antwort"]
    flags += ["--model", "unused"] * (command == "qa")
    done = cli(*command.split(), "--data_file", "a.txt", "--save_dir", "out", "--offset", 1, *flags)
    assert "a.txt has 1 records, so --offset 1 leaves none" in done.err


def test_a_sweep_takes_them_as_settings(cli, german, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "settings: {data_file: a.txt, encoding: cp1252, column: [prompt=Frage, target=Antwort]}\n"
        "grid: {offset: [010]}\n"
    )
    assert "a.txt has 1 records, so --offset 10 leaves none" in cli("sweep", "s.yaml").err
