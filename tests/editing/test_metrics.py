"""Each measure, on cases small enough to work out by hand."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disco_edit.evaluation import metrics
from disco_edit.evaluation.metrics import interval
from disco_edit.evaluation.questions.predictions import Prediction, summarise_predictions
from disco_edit.evaluation.summary import summarise

TOKENS = st.lists(st.integers(0, 5), min_size=1, max_size=8)


def entry(ids, gold):
    accuracy = sum(a == b for a, b in zip(ids, gold, strict=True)) / len(gold)
    texts = {"ans": str(ids), "target": str(gold)}
    return texts | {"ans_ids": ids, "target_ids": gold, "acc": accuracy}


def case(*portability, original=(9, 9, 9, 9)):
    before = [entry(list(original), probe["target_ids"]) for probe in portability]
    return {
        "pre": {"portability": {"one_hop_acc": before}},
        "post": {"rewrite_acc": entry([7], [7]), "portability": {"one_hop_acc": list(portability)}},
    }


def test_the_paper_protocols_measures():
    probe = entry([1, 7, 9, 2], [1, 2, 3, 4])
    found = summarise([case(probe, original=[9, 1, 9, 9])])["metrics"]
    assert found["portability"] == {
        "f1": 50,
        "em": 0,
        "f1_paper": 25,
        "acc": 25,
        "oe": 25,
        "te": 25,
    }
    assert found["reliability"]["em"] == 100
    assert set(found["locality"].values()) == {None}


def test_a_case_counts_once_however_many_probes_it_has():
    right, wrong = entry([1] * 4, [1] * 4), entry([2] * 4, [1] * 4)
    summary = summarise([case(right), case(wrong, wrong, wrong)])
    assert summary["metrics"]["portability"]["em"] == 50


@given(TOKENS, TOKENS)
def test_the_authors_f1_never_exceeds_the_harmonic_one(ids, gold):
    assert 0 <= metrics.f1_paper("a", "b", ids, gold) <= metrics.f1(ids, gold) + 1e-9
    assert (metrics.f1(ids, gold) == 1) == (sorted(ids) == sorted(gold))


@pytest.mark.parametrize(
    ("text", "answers", "f1", "em"),
    [
        ("The  Hague.", ["hague"], 1, 1),
        ("New York City", ["Albany", "New York"], 0.8, 0),
        ("", ["Rome"], 0, 0),
    ],
)
def test_word_scores(text, answers, f1, em):
    scores = metrics.word_scores(text, answers)
    assert (scores["f1"], scores["em"]) == pytest.approx((f1, em))


def test_the_bootstrap_agrees_with_the_normal_interval():
    margin = 196 * math.sqrt(0.3 * 0.7 / 1000)
    assert interval([1] * 300 + [0] * 700) == pytest.approx([30 - margin, 30 + margin], abs=0.3)


def test_answers_are_split_by_the_closed_book_answer_and_paired():
    def run(*texts):
        return [
            Prediction(id=str(n), question="?", answers=("Oslo",), prediction=t, closed_book=known)
            for n, (t, known) in enumerate(zip(texts, ("in Oslo", "Rome", "Bern"), strict=True))
        ]

    ours = summarise_predictions(
        {"theirs": run("Oslo", "x", "x"), "ours": run("x", "Oslo", "Oslo")}
    )["ours"]
    assert (ours["conflicting"]["n"], ours["conflicting"]["metrics"]["em"]) == (2, 100)
    assert ours["difference"]["metrics"]["em"] == 33.33
    assert ours["difference"]["conflicting"]["intervals"]["em"] == [100, 100]
    assert ours["difference"]["non_conflicting"]["metrics"]["em"] == -100


@pytest.mark.parametrize(("text", "right"), [("Yes, it is.", 1), ("True", 1), ("No", 0), ("", 0)])
def test_yes_or_no_is_judged_by_the_first_word(text, right):
    prediction = Prediction(id="0", question="?", answers=("yes",), prediction=text, yes_no=True)
    assert prediction.scores(text)["accuracy"] == right
