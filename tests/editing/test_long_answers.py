"""Under `generate`: limits that follow the target, cut answers, substring match and ROUGE-L."""

import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from scripted import Scripted

from disco_edit import Editor
from disco_edit.core.files import BUNDLED
from disco_edit.datasets import Edit, catalog
from disco_edit.datasets.records import Probe
from disco_edit.decoding.pairs import Output
from disco_edit.evaluation import metrics
from disco_edit.evaluation.edits.probes import evaluate
from disco_edit.evaluation.edits.protocols import Generate
from disco_edit.methods.registry import configure

LONG = "Ann bakes bread in Oslo, and she sells it by the old harbour on every day. " * 3
TEXTS = st.lists(st.sampled_from(["The", "a", "cat,", "cat's", "3.5", "sat\n", "x_y"]), min_size=1)


@given(TEXTS.map(" ".join), TEXTS.map(" ".join))
def test_rouge_l_is_that_of_the_reference_library(text, gold):
    expected = RougeScorer(["rougeL"]).score(gold, text)["rougeL"].fmeasure
    assert metrics.rouge_l(text, ["none", gold]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "gold", "expected"),
    [
        ("It is in New York, I think.", "the New York", 1),
        ("York, New", "New York", 0),
        ("always", "way", 0),
        ("Rome", "The", 0),
        ("答案是“北京”。", "北京", 1),
        ("型号是B52。", "B52", 1),
        ("京北", "北京", 0),
    ],
)
def test_substring_match_is_of_whole_words(text, gold, expected):
    assert metrics.word_scores(text, [gold])["substring"] == expected


def test_chinese_is_scored_by_character():
    assert metrics.word_scores("天下归仁焉", ["天下归仁焉。"])["em"] == 1
    assert metrics.word_scores("天下为公", ["天下归仁"])["f1"] == 0.5
    assert metrics.rouge_l("仁归天下", ["天下归仁。"]) == 0.5


class Writing(Scripted):
    """It gives the real tokens of its text, and the same text as the original answer."""

    def __init__(self, text, codec):
        super().__init__(lambda prompt: text)
        self.codec = codec

    def step(self):
        super().step()
        for one in (one for one in self.requests if one.outcome and not one.outcome.original):
            said = one.outcome.answer
            said = Output(
                said.text, list(self.codec.answer(said.text)), [], [], (), said.finish_reason
            )
            one.outcome = type(one.outcome)(said, said)


def answers(loaded, edit, text):
    config = configure("IKE", None, model_name="any", k=0)
    editor = Editor(*loaded, config=replace(config, generating=True))
    editor.engine.scheduler = lambda: Writing(text, editor.engine.codec)
    [case] = evaluate(editor, [edit], Generate(editor))
    return [result for results in case.post.values() for result in results]


def test_only_the_edits_own_target_lengthens_an_answer(distilgpt2):
    edit = Edit("Who?", LONG, "Who, then?", portability={"g": (Probe("Why?", (LONG,)),)})
    rewrite, rephrase, portability = answers(distilgpt2, edit, f"{LONG}\nQ: And?")
    assert [(one.acc, one.cut) for one in (rewrite, rephrase)] == [(1, False)] * 2
    assert (len(portability.text.split()), portability.cut) == (24, True)


def test_an_answer_has_as_many_lines_as_its_target(distilgpt2):
    target = "Ann bakes.\n\nShe sells."
    edit = Edit("Who?", target, portability={"g": (Probe("Why?", ("So",)),)})
    rewrite, portability = answers(distilgpt2, edit, f"{target}\n{LONG}")
    assert (rewrite.text, rewrite.ids, rewrite.cut) == (target, rewrite.reference_ids, False)
    assert portability.text == "Ann bakes."


@pytest.fixture
def folder(tmp_path, monkeypatch, tiny_model):
    monkeypatch.chdir(tmp_path)
    tiny_model(tmp_path / "model")
    return tmp_path


def test_the_new_figures_reach_the_summary_the_tables_and_the_report(cli, folder):
    rewrite = {"prompt": "{} is", "subject": "Ann", "target_new": {"str": "a baker"}}
    record = {"requested_rewrite": rewrite | {"fact_new_uns": LONG[:75]}}
    (folder / "e.json").write_text(json.dumps([record]))
    (folder / "s.yaml").write_text(
        "settings: {model: model, data_file: e.json, k: 0, protocol: generate, decoder: regular}\n"
        "grid: {unstructured: [false, true]}"
    )
    swept = cli("sweep", "s.yaml").out
    short, long = (folder / f"out/s/unstructured={value}" for value in (False, True))
    assert "rouge_l" not in cli("score", short).out
    printed, summary = cli("score", long).out, json.loads((long / "summary.json").read_text())
    assert summary["cut"] == {"reliability": {"answers": 1, "of": 1}}  # a random model never stops
    assert summary["metrics"]["reliability"].keys() == {"f1", "em", "substring", "rouge_l"}
    assert all(
        word in out for word in ("substring", "rouge_l", "1 of 1") for out in (swept, printed)
    )
    assert cli("report", long).status == 0
    assert "reliability rouge_l" in (folder / "report.html").read_text()


def test_qa_counts_its_cut_answers(cli, folder):
    (folder / "q.csv").write_text("question,context,answers\nWho?,Ann did.,Ann")
    flags = "--data_file", "q.csv", "--max_new_tokens", 2, "--save_dir", "out"
    assert "1 of 1 answers were cut" in cli("qa", "--model", "model", *flags).out


def test_a_sweep_stays_finished_when_the_package_moves(cli, folder, monkeypatch):
    (folder / "s.yaml").write_text(
        "settings: {model: model, data_file: demo, ds_size: 1, k: 0}\ngrid: {alpha: [1]}"
    )
    assert cli("sweep", "s.yaml").status == 0
    (moved := folder / "moved/data").mkdir(parents=True)
    for name in ("demo.json", "pool.json"):
        shutil.copy(BUNDLED / "data" / name, moved)
    monkeypatch.setattr("disco_edit.datasets.edits.BUNDLED", moved.parent)
    monkeypatch.setitem(catalog.EDITS, "demo", moved / "demo.json")
    assert "1 of 1 cells are finished" in cli("sweep", "s.yaml").err
