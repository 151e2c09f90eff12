"""Questions from every layout."""

import json

import pytest

from disco_edit.core.errors import InputError
from disco_edit.datasets import read_questions
from disco_edit.datasets.records import Question

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PLAIN = "Answer the following question: \nQuestion: Who?\nAnswer:"
INFORMED = "Ann did. \nUsing only the references listed above, a" + PLAIN[1:]


@pytest.fixture
def read(tmp_path):
    def read(*records):
        (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, records)))
        return read_questions(tmp_path / "q.jsonl")

    return read


def cad(process, prompt):
    line = {"input_index": 7, "assigned_process": process, "context_string": prompt}
    return {**line, "gold_answers": "Ann"}


def test_squad(read):
    qas = [
        {"id": "a", "question": "Who?", "answers": [{"text": "Ann", "answer_start": 0}] * 2},
        {"question": "Why?", "answers": [], "is_impossible": True, "plausible_answers": ["x"]},
    ]
    questions = read({"version": "v2.0", "data": [{"paragraphs": [{"context": "C", "qas": qas}]}]})
    assert questions == [Question("a", "Who?", "C", ("Ann",)), Question("1", "Why?", "C", ())]
    assert questions[1].source.endswith("q.jsonl: data[0].paragraphs[0], qas[1]")


def test_mrqa(read):
    asked = {"id": "", "qid": "q1", "question": "Who? [MASK].", "answers": ["Ann"]}
    assert read({"header": {"dataset": "X"}}, {"id": "", "context": "C", "qas": [asked]}) == [
        Question("q1", "Who?", "C", ("Ann",))
    ]


@pytest.mark.parametrize(
    ("fields", "context", "answers"),
    [
        ({"answers": ["a"], "ctxs": [{"title": "T", "text": "C"}, {"text": "D"}]}, "C\n\nD", "a"),
        ({"answers": ["a"], "ctxs": []}, "", "a"),
        ({"answer": ["a", "b"]}, "", "ab"),
        ({"answers": 7, "context": None}, "", "7"),
        ({"answers": "|", "context": "{C}\n"}, "{C}\n", "|"),
        ({"answers": {"text": ["a", "b"], "answer_start": [0, 1]}, "context": "C"}, "C", "ab"),
        ({"answers": {"text": [], "answer_start": []}, "context": "C"}, "C", ""),
    ],
)
def test_one_question_a_record(read, fields, context, answers):
    assert read({"question": "Who?", **fields}) == [Question("0", "Who?", context, tuple(answers))]


@pytest.mark.parametrize(("answer", "word"), [(True, "yes"), (False, "no")])
def test_strategyqa(read, answer, word):
    assert read({"qid": "s", "question": "Is it?", "answer": answer, "facts": ["A.", "B."]}) == [
        Question("s", "Is it?", "A. B.", (word,), yes_no=True)
    ]


def test_cad_pairs_in_either_order(read):
    expected = [Question("7", "Who?", "Ann did.", ("Ann",), prompts=(INFORMED, PLAIN))]
    assert read(cad(0, INFORMED), cad(1, PLAIN)) == expected
    assert read(cad(1, PLAIN), cad(0, INFORMED)) == expected


def test_cad_with_another_template(read):
    (question,) = read(cad(0, "Ann did. It was"), cad(1, "It was"))
    assert (question.question, question.context) == ("It was", "Ann did.")


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([cad(0, INFORMED)], r"record 1: field 'assigned_process'.*have \[0\]"),
        ([cad(0, INFORMED), cad(1, PLAIN), cad(1, PLAIN)], r"have \[0, 1, 1\]"),
        ([{"question": "Who?"}], "record 1: field 'answers': is missing"),
        ([{"question": "Who?", "answers": [""]}], "field 'answers': is empty"),
        ([{"question": "", "answers": "a"}], "field 'question': is empty"),
        ([{"question": "Who?", "answers": "a", "contxt": "C"}], "Did you mean 'context'"),
        ([{"context": "C", "qas": [{"answers": "a"}]}], r"field 'qas\[0\].question': is missing"),
        ([{"header": {}}], "holds no questions"),
    ],
)
def test_no_record_is_dropped_silently(read, records, message):
    with pytest.raises(InputError, match=message):
        read(*records)


def test_a_passage_under_another_name_is_reported(read):
    with pytest.warns(UserWarning, match="ignoring 'passage', 'idx'"):
        read({"question": "Who?", "answers": "a", "passage": "C", "idx": 3})


@pytest.mark.parametrize("column", ["Article", "evidence", "Description"])
def test_a_passage_in_a_column_that_benchmarks_leave_unused_is_reported(tmp_path, column):
    (path := tmp_path / "q.csv").write_text(f"Question,{column},Answer\nWho?,Ann did.,Ann\n")
    with pytest.warns(UserWarning, match=f"ignoring {column.lower()!r}.*--column"):
        assert read_questions(path)[0].context == ""
    assert read_questions(path, columns={"context": column})[0].context == "Ann did."


@pytest.mark.parametrize("key", ["data", "questions"])
def test_questions_in_a_list_under_a_key(read, key):
    wrapped = {"version": 1, key: [{"prompt": "Who?", "target": "Ann"}]}
    assert read(wrapped) == [Question("0", "Who?", "", ("Ann",))]


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("Oslo, Norway", ("Oslo, Norway",)),
        ("Oslo | Christiania", ("Oslo", "Christiania")),
        ('["a|b", 3.10]', ("a|b", "3.10")),
        ("""['a', "b's"]""", ("a", "b's")),
        ("[]", ()),
    ],
)
def test_answers_in_a_cell(tmp_path, cell, answers):
    (tmp_path / "q.tsv").write_text(f"Question\tContext\tAnswers\nWho?\t\t{cell}\n")
    assert read_questions(tmp_path / "q.tsv") == [Question("0", "Who?", "", answers)]


@pytest.mark.parametrize("cell", ["", "a | #N/A", "[a, b]", "['a' 'b']", "{'text': ['a']}"])
def test_an_unclear_cell_is_refused(tmp_path, cell):
    (tmp_path / "q.tsv").write_text(f"question\tanswers\nWho?\t{cell}\n")
    with pytest.raises(InputError, match="record 1: field 'answers'"):
        read_questions(tmp_path / "q.tsv")


def test_a_table_of_verdicts_holds_yes_no_questions(tmp_path):
    path, rows = tmp_path / "asked.csv", "question,answers\nIs it?,Yes\nWas it?,FALSE\n"
    path.write_text(rows)
    assert [(q.answers, q.yes_no) for q in read_questions(path)] == [
        (("yes",), True),
        (("no",), True),
    ]
    path.write_text(f"{rows}Which band played?,Genesis\n")
    assert not any(question.yes_no for question in read_questions(path))
