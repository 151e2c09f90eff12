"""Labelled questions, and the checks of an answer."""

import pytest

from disco_edit.datasets.labelled import Checked, LabelledQuestion, read_labelled_questions

QUESTION = LabelledQuestion("Where?", (), expect=("Rome",), avoid=("Paris | Lyon",), json=True)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_table_gives_avoid_and_json(tmp_path):
    (path := tmp_path / "q.csv").write_text(
        "question,facts,expect,avoid,JSON\nWhere?,,Rome,Paris | Lyon,x\nWho?,,,,\n"
    )
    read = [(one.avoid, one.json) for one in read_labelled_questions(path)]
    assert read == [(("Paris | Lyon",), True), ((), False)]


@pytest.mark.parametrize(
    ("answer", "faults"),
    [
        (None, ([], [], False)),
        ('{"city": "Rome", "people": "Parisians"}', ([], [], False)),
        (' ```json\n["Rome"]\n```\n', ([], [], False)),
        ('```\n["Rome"]\n```', ([], [], False)),
        ('["Rome", "lyon!"]', ([], ["Paris | Lyon"], False)),
        ('["Oslo"]', (["Rome"], [], False)),
        ('Here it is: ```json\n["Rome"]\n```', ([], [], True)),
        ('["Rome", NaN]', ([], [], True)),
        ('["Rome"', ([], [], True)),
        ("", (["Rome"], [], True)),
    ],
)
def test_an_answer_is_right_when_all_three_checks_hold(answer, faults):
    checked = Checked(QUESTION, (), answer)
    assert (checked.missing_words, checked.avoided_words, checked.bad_json) == faults
    assert checked.right_answer == (not any(faults))
