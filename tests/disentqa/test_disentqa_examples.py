"""`disentqa prepare`, the CSV files, and the text that a model reads and writes."""

import csv
import json
from itertools import combinations
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disco_edit.core.errors import InputError
from disco_edit.datasets.records import Question
from disco_edit.disentqa import augment
from disco_edit.disentqa.examples import Example, read_examples, write_examples
from disco_edit.disentqa.text import parse_output, write_output

BOTH = ("contextual", "parametric")
HEADER = "question,context,parametric_answer,contextual_answer,answerable,type\n"


@pytest.fixture
def prepare(cli, tmp_path, monkeypatch):
    """Years need no NER model."""
    monkeypatch.chdir(tmp_path)
    rows = [f"When was mill {n} built?,Mill {n} is from {1800 + n}.,{1800 + n}" for n in range(20)]
    rows += ["When?,Nobody knows.,1999", "Why?,For no reason.,[]", rows[0]]
    (tmp_path / "q.csv").write_text("\n".join(["question,context,answers", *rows]))
    return lambda *flags, source="q.csv": cli("disentqa", "prepare", "--data_file", source, *flags)


def test_prepare_is_seeded_and_reports_what_it_leaves(prepare, tmp_path):
    out = prepare("--save_dir", "a", "--test_share", 0.3).out
    prepare("--save_dir", "b", "--test_share", 0.3)
    prepare("--save_dir", "c", "--test_share", 0.3, "--seed", 1)
    first, again, other = ((tmp_path / name / "test.csv").read_bytes() for name in "abc")
    assert first == again != other
    summary = json.loads((tmp_path / "a/summary.json").read_text())
    assert [split["examples"]["factual"] for split in summary["splits"].values()] == [13, 2, 6]
    assert [left["id"] for left in summary["left_out"]] == ["21", "22"]
    reason = "the passage does not have the answer"
    assert {"id": "20", "reason": reason} in summary["splits"]["train"]["not_swapped"]
    assert reason in out and "it has no answer" in out


def test_prepare_takes_the_factual_rows_of_a_file_of_examples(prepare, tmp_path):
    prepare("--save_dir", "a")
    prepare("--save_dir", "b", "--dev_share", 0, "--test_share", 0, source="a/train.csv")
    before, after = (
        {e for e in read_examples(tmp_path / name / "train.csv") if e.type == "factual"}
        for name in "ab"
    )
    assert before == after and len(after) == 17


def test_prepare_replaces_nothing_unasked(prepare, tmp_path):
    (tmp_path / "dev.csv").write_text("mine")
    assert "--overwrite" in prepare("--save_dir", ".").err
    assert (tmp_path / "dev.csv").read_text() == "mine"
    assert prepare("--save_dir", ".", "--overwrite", "--dev_share", 0).status == 0
    assert not (tmp_path / "dev.csv").exists()
    assert "its own split" in prepare("--save_dir", ".", "--overwrite", source="train.csv").err
    assert "too few" in prepare("--save_dir", "d", "--ds_size", 2).err


@settings(max_examples=30)
@given(st.lists(st.tuples(*[st.integers(0, 30)] * 2), min_size=8, max_size=25), st.integers())
def test_splits_share_nothing_and_each_type_keeps_its_rule(links, seed):
    """Wordings and passages recur, and a swap can turn one passage into another."""
    questions = []
    for wording, passage in links:
        year = str(1900 + passage // 3)
        context = f"{'ABC'[passage % 3]}x opened in {year}."
        context = Random(wording).choice([context, context.upper()])
        questions.append(Question("0", f"When, q{wording}?", context, ("long ago", year)))
    splits = augment.divide(augment.usable(questions)[0], {"train": 0.5, "test": 0.5}, seed)
    augment.augment(splits.values(), lambda mentions: [], seed)
    for one, other in combinations([split.examples for split in splits.values()], 2):
        assert {e.context.lower() for e in one} & {e.context.lower() for e in other} <= {""}
        assert not {e.question for e in one} & {e.question for e in other}
    examples = [e for split in splits.values() for e in split.examples]
    assert sum(e.type == "factual" for e in examples) == len(set(links))
    for e in examples:
        assert e.aliases == ("long ago",)
        assert (e.parametric in e.context) == (e.type == "factual")
        assert (e.contextual in e.context) == (e.type in ("factual", "counterfactual"))
        assert (e.contextual == "unanswerable") == (e.type in ("closed_book", "random_context"))
        assert (e.context == "") == (e.type == "closed_book")


CELLS = st.text("=+-@'\",;|[\n é1a", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(max_examples=50)
@given(cells=st.lists(CELLS, min_size=5, max_size=5))
def test_a_cell_is_no_formula_and_reads_back_the_same(cells, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    example = Example("counterfactual", *cells[:4], aliases=(cells[4],))
    write_examples(path, [example])
    assert read_examples(path) == [example]
    with path.open(encoding="utf-8-sig", newline="") as stream:
        header, row = csv.reader(stream)
    assert ",".join(header).startswith(HEADER.strip())
    assert not [cell for cell in row if cell[0] in "=+-@" and cell[1:].strip("1,")]


def test_the_authors_layout_is_read_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "e.csv").write_text(
        "My data\n\n;Question;Context;Parametric Answer;Contextual Answer;Answerable;Type;input\n"
        "7;Who?;Ada did.;Ada;unanswerable;FALSE;Closed Book;anything\n;;;;;;;\n"
    )
    assert read_examples(tmp_path / "e.csv") == [
        Example("closed_book", "Who?", "", "unanswerable", "Ada")
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Who?,Ada.,Ada,Ada,True,factaul", "'type'.*Did you mean 'factual'"),
        ("Who?,,Ada,Ada,True,factual", "'context'"),
        ("Who?,Ada.,,Ada,True,factual", "'parametric_answer'"),
        ("Who?,Ada.,Ada,Ada,False,factual", "'answerable'"),
        ("Who?,Bo.,Ada,Bo,False,random_context", "'contextual_answer'"),
    ],
)
def test_a_bad_row_is_refused_with_its_field(tmp_path, row, message):
    (tmp_path / "e.csv").write_text(HEADER + row)
    with pytest.raises(InputError, match=f"e.csv: record 1: field {message}"):
        read_examples(tmp_path / "e.csv")


@pytest.mark.parametrize(
    "output",
    [
        "Oslo",
        "contextual: Oslo",
        "contextual: parametric: Lima",
        "contextual: Oslo parametric:",
        "parametric: Lima contextual: Oslo",
        "so contextual: Oslo parametric: Lima",
        "contextual: Oslo parametric: Lima parametric: Rome",
    ],
)
def test_only_the_whole_format_parses(output):
    assert parse_output(output, BOTH) is None


def test_a_label_inside_an_answer_stays_text():
    output = write_output({"contextual": "a parametric: b", "parametric": "contextual: c"})
    assert parse_output(output, BOTH) == {
        "contextual": "a parametric : b",
        "parametric": "contextual : c",
    }
