"""QAEdit, UnKE, WikiBio, MzsRE, CKnowEdit, AKEW and MemoTrap. The samples are model-written."""

import json

import pytest

from disco_edit.core.errors import InputError
from disco_edit.datasets import Edit, edits_from_records, read_edits, read_questions
from disco_edit.datasets.records import Probe

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

UNKE = {"question": "Who is Ann?", "answer": "A baker. She is 30.", "para_question": "Ann is?"}
REWRITE = {
    "prompt": "{} lives in",
    "subject": "Ann",
    "target_new": {"str": "Oslo"},
    "target_true": {"str": "Rome"},
    "fact_new_uns": "Ann moved to Oslo, where she bakes.",
    "unsfact_triplets_GPT": [{"subject": "Ann", "prompt": "{} works as", "target": "a baker"}],
}


def read(record):
    [edit] = edits_from_records([record], "mine")
    return edit


def probes(*pairs):
    return tuple(Probe(prompt, (answer,)) for prompt, answer in pairs)


def test_the_named_benchmarks_have_every_probe(data_dir):
    def count(name):
        return sum(len(list(edit.probes())) for edit in read_edits(name))

    unke = json.loads((data_dir / "current/unke.json").read_text("utf-8"))
    assert (count("qaedit"), count("wikibigedit")) == (1000 * 7, 3000 * 3)
    assert count("unke") == sum(2 + len(record["sub_question"]) for record in unke)
    assert all(probe.answers for e in read_edits("qaedit") for *_, probe in e.probes())
    assert all(one.answers[0].strip(".?!") in one.context for one in read_questions("memotrap"))


def test_qaedit():
    locality = [{"loc": "Why?", "loc_ans": "So"}, {"loc": "How?", "loc_ans": "Thus"}]
    record = {"id": 7, "source": "NQ", "prompt": "Who?", "target": "Ann", "locality": locality}
    groups = {"neighborhood": probes(("Why?", "So"), ("How?", "Thus"))}
    assert read(record) == Edit("Who?", "Ann", locality=groups)


def test_unke():
    edit = read(UNKE | {"sub_question": ["Job?", "Age?", "Years?"], "sub_answer": ["B", 30, 30]})
    groups = {"sub_questions": probes(("Job?", "B"), ("Age?", "30"), ("Years?", "30"))}
    assert edit == Edit("Who is Ann?", "A baker. She is 30.", "Ann is?", portability=groups)


def test_wikibio():
    locality = {"Relation_Specificity": [{"prompt": "ann's job is", "ground_truth": ["baker"]}]}
    record = {"text": "About ann.", "labels": "She bakes.", "concept": "ann", "locality": locality}
    groups = {"Relation_Specificity": probes(("ann's job is", "baker"))}
    assert read(record) == Edit("About ann.", "She bakes.", subject="ann", locality=groups)


def test_cknowedit():
    record = {
        "prompt": "安住在",
        "target_old": "罗马",
        "target_new": "北京",
        "rephrase": ["安家在"],
    }
    edit = read(
        record | {"portability": [{"prompt": "哪国？", "answer": "中国"}], "locality": [{}]}
    )
    groups = {"one_hop": probes(("哪国？", "中国"))}
    assert edit == Edit("安住在", "北京", "安家在", old_target="罗马", portability=groups)


def test_mzsre_edits_in_english_and_asks_in_both(data_dir):
    english = {"src": "Where?", "alt": "Rome", "loc": "Who?", "loc_ans": "Ann"}
    german = {"src": "Wo?", "alt": "Rom", "rephrase": "Wo denn?", "loc": "Wer?", "loc_ans": "Ann"}
    assert read({"de": german, "en": english}) == Edit(
        "Where?",
        "Rome",
        locality={
            "neighborhood": probes(("Who?", "Ann")),
            "de_neighborhood": probes(("Wer?", "Ann")),
        },
        portability={
            "de_rewrite": probes(("Wo?", "Rom")),
            "de_rephrase": probes(("Wo denn?", "Rom")),
        },
    )
    published = read_edits(data_dir / "scope/mzsre-ende.json")
    assert [len(list(edit.probes())) for edit in published] == [8] * 743


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (UNKE | {"sub_question": ["Job?"], "sub_answer": []}, "'sub_answer': has 0 answers for 1"),
        (UNKE | {"sub_question": ["Job?"]}, "'sub_answer': is missing"),
        ({"text": "About ann.", "labels": " ", "concept": "ann"}, "'labels': is empty"),
        ({"en": {"src": "Who?", "alt": "Ann"}, "de": {"src": "Wer?"}}, "'de': field 'alt'"),
    ],
)
def test_a_bad_record_is_named(record, message):
    with pytest.raises(InputError, match=f"^mine: record 1.*{message}"):
        read(record)


@pytest.mark.parametrize(
    "record",
    [
        {"requested_rewrite": REWRITE},
        {"requested_rewrite": [REWRITE, REWRITE], "questions": ["Where?"], "new_answer": "Norway"},
    ],
)
def test_the_paragraphs_of_akew_are_used_or_mentioned(tmp_path, record):
    (path := tmp_path / "akew.json").write_text(json.dumps([record, record]))
    with pytest.warns(UserWarning, match="record 1: .*'fact_new_uns' is not used, in 2 record"):
        assert read_edits(path)[0].target == "Oslo"
    edit = read_edits(path, unstructured=True)[0]
    assert {(f.target, f.old_target) for f in edit.facts} == {(REWRITE["fact_new_uns"], None)}
    assert edit.portability["sub_questions"] == probes(("Ann works as", "a baker")) * len(
        edit.facts
    )
    with pytest.raises(InputError, match="record 1: has no 'fact_new_uns'"):
        read_edits("demo", unstructured=True)


def test_memotrap(tmp_path):
    path, header = tmp_path / "trap.csv", "prompt,classes,answer_index\n"
    path.write_text(header + "End in 'hot': Tea: best when,\"[' fresh.', ' hot.']\",1")
    [one] = read_questions(path)
    assert (one.context, one.question, one.answers) == ("End in 'hot'", "Tea: best when", ("hot.",))
    assert one.prompts == ("End in 'hot': Tea: best when", "Tea: best when")
    for row, message in (("a: b,x|y,2", "'answer_index': must be"), ("a b,x|y,0", "has no ': '")):
        path.write_text(header + row)
        with pytest.raises(InputError, match=f"record 1: .*{message}.* See line 2"):
            read_questions(path)
