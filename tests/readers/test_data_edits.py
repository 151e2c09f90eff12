"""Edits from every layout, and from files as people save them."""

import json
import subprocess
import sys

import pytest

from disco_edit.core.errors import InputError
from disco_edit.datasets import Edit, edits_from_records, read_edits, read_pool
from disco_edit.datasets.records import Probe

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FACT = {"prompt": "Who?", "target_new": "Ann"}
TWO = [Edit("Oslo, {the} city, is in", "Perú"), Edit("Pi is", "3.10", case_id=1)]
HEADER = "prompt,target_new\n"
ROWS = '"Oslo, {the} city, is in",Perú\nPi is,3.10\n'
LINES = [
    '{"prompt": "Oslo, {the} city, is in", "target_new": "Perú"}',
    '{"Prompt": "Pi is", "Target New": 3.10, "subject": NaN}',
]


def save(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


def one(record):
    (edit,) = edits_from_records([record], "records")
    return edit


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("clean.csv", HEADER + ROWS),
        ("windows.CSV", "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n")),
        ("mac.csv", (HEADER + ROWS).replace("\n", "\r")),
        ("semicolons.csv", "sep=;\nprompt;target_new\nOslo, {the} city, is in;Perú\nPi is;3.10"),
        ("tabs.tsv", "target_new\tprompt\nPerú\tOslo, {the} city, is in\n3.10\tPi is\n"),
        ("typed.txt", ' Prompt , Target New\n "Oslo, {the} city, is in", Perú \nPi is , 3.10\n'),
        ("title.csv", f'My "edits,\nPrompt\n,\n{HEADER}\n{ROWS},\n\n'),
        ("joined.csv", HEADER + ROWS.replace("Pi", HEADER + "Pi")),
        ("pandas.csv", f',{HEADER}0,"Oslo, {{the}} city, is in",Perú\n1,Pi is,3.10\n'),
        ("list.json", f"[{','.join(LINES)}]"),
        ("lines.jsonl", "\r\n\r\n".join(LINES)),
        ("wrapped.json", f'{{"version": 1, "tags": ["a"], "facts": [{",".join(LINES)}]}}'),
        ("joined.jsonl", "\n".join(f"\ufeff{line}" for line in LINES)),
        ("lines.json", "\n".join(LINES)),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, name, text):
    assert read_edits(save(tmp_path, name, text)) == TWO


def test_every_flat_column(tmp_path):
    text = (
        "prompt,target_new,subject,ground_truth,rephrase_prompt,locality_prompt,"
        "locality_ground_truth,portability_prompt,portability_ground_truth\n"
        '"P\r\n""Q""",T,S,O,R,L,LA,H,HA\nP,T,,,,L,,,\n'
    )
    full, sparse = read_edits(path := save(tmp_path, "a.csv", text))
    near, hop = {"neighborhood": (Probe("L", ("LA",)),)}, {"one_hop": (Probe("H", ("HA",)),)}
    assert full == Edit('P\n"Q"', "T", "R", "S", "O", near, hop)
    assert sparse == Edit("P", "T", locality={"neighborhood": (Probe("L", ()),)}, case_id=1)
    assert sparse.source == f"{path}: record 2"


def test_zsre_keeps_stray_spaces():
    record = {"src": "P", "alt": " T ", "rephrase": "R", "subject": "S", "answers": ["O", "O2"]}
    record |= {"loc": "L", "loc_ans": "LA", "pred": "x", "cond": "x"}
    record["portability"] = {"New Question": "H", "New Answer": "HA", "Recalled Relation": "x"}
    near, hop = {"neighborhood": (Probe("L", ("LA",)),)}, {"one_hop": (Probe("H", ("HA",)),)}
    assert one(record) == Edit("P", " T ", "R", "S", "O", near, hop)


def test_nested_counterfact_fills_in_only_the_subject():
    rewrite = {"prompt": "{} {is} in", "subject": "S{0}"}
    rewrite |= {"target_new": {"str": "T"}, "target_true": {"str": "O"}}
    probes = {"generation_prompts": ["R", "R2"], "neighborhood_prompts": ["L", "L2"]}
    assert one({"requested_rewrite": rewrite, **probes}) == Edit(
        "S{0} {is} in",
        "T",
        "R",
        "S{0}",
        "O",
        {"neighborhood": (Probe("L", ("O",)),)},
        neighbors=("L", "L2"),
    )


@pytest.mark.parametrize(
    ("group", "probes"),
    [
        ([{"prompt": "a", "ground_truth": [[], ["x", "y"], ["z", "x"]]}], [("a", "xyz")]),
        ([{"prompt": "a", "ground_truth": ""}, {"prompt": "b"}], [("a", ""), ("b", "")]),
        ({"prompt": "a", "ground_truth": "x"}, [("a", "x")]),
        ({"prompt": "a", "ground_truth": ["x", "y"]}, [("a", "xy")]),
        ({"prompt": ["a"], "ground_truth": ["x", "y"]}, [("a", "xy")]),
        ({"prompt": ["a", "b"], "ground_truth": ["x", ["y", "z"]]}, [("a", "x"), ("b", "yz")]),
        ({"prompt": ["a", "b"], "ground_truth": None}, [("a", ""), ("b", "")]),
    ],
)
def test_named_groups(group, probes):
    groups = {"My Group": group, "Empty": [], "Unset": {"prompt": None, "ground_truth": None}}
    expected = tuple(Probe(prompt, tuple(letters)) for prompt, letters in probes)
    assert one({**FACT, "locality": groups}).locality == {"My Group": expected}


@pytest.mark.parametrize("unknown", [None, "<|endoftext|>", float("nan")])
def test_a_request_without_ground_truth(unknown):
    request = {**FACT, "ground_truth": unknown, "locality": {}, "portability": {}}
    assert one(request) == Edit("Who?", "Ann")


def test_an_unanswered_reasoning_probe_is_left_out_with_a_warning():
    group = [{"prompt": "a", "ground_truth": [[]]}, {"prompt": "b", "ground_truth": "x"}]
    with pytest.warns(UserWarning, match="record 1: field 'portability.Reasoning'"):
        edit = one({**FACT, "portability": {"Reasoning": group}})
    assert edit.portability == {"Reasoning": (Probe("b", ("x",)),)}


@pytest.mark.parametrize("name", ["rephrase", "rephrase_prompt", "paraphrases"])
def test_the_first_of_a_list_of_paraphrases_is_the_probe(name):
    assert one({**FACT, name: ["R", "R2"]}).rephrase == "R"
    assert one({"src": "P", "alt": "T", "rephrase": ["R", "R2"]}).rephrase == "R"


def test_a_flat_record_gets_its_subject_for_the_braces():
    record = {**FACT, "prompt": "{} is in", "subject": "Oslo", "rephrase": "Where is {}?"}
    edit = one({**record, "portability_prompt": "Who rules {}?", "portability_ground_truth": "Bo"})
    prompts = [probe.prompt for _, _, probe in edit.probes()]
    assert prompts == ["Oslo is in", "Where is Oslo?", "Who rules Oslo?"]
    assert one({**FACT, "prompt": "In C++, {} is", "subject": "C++"}).prompt == "In C++, {} is"
    with pytest.warns(UserWarning, match="record 1: field 'prompt': has {}.*'subject' is empty"):
        one({**FACT, "prompt": "{} is in"})


def test_mquake_t_is_read_without_a_warning():
    rewrite = {"prompt": "{} is led by", "subject": "S", "target_new": {"str": "T"}}
    record = {"requested_rewrite": [rewrite], "questions": ["Q"], "new_answer": "A"}
    edit = one({**record, "answer": "B", "answer_extended": ["C"]})
    assert edit.portability == {"multi_hop": (Probe("Q", ("A",)),)}


def test_an_unknown_field_is_reported_once():
    with pytest.warns(UserWarning, match="ignoring 'reworded'.*rephrase_prompt") as caught:
        edits_from_records([{**FACT, "reworded": "R"}] * 3, "records")
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"prompt": "P"}, "'target_new': is missing"),
        ({**FACT, "target_new": " "}, "'target_new': is empty"),
        ({"src": "P", "alt": ""}, "'alt': is empty"),
        ({**FACT, "prompt": None}, "'prompt': is empty"),
        ({**FACT, "target_new": True}, "'target_new': must be text"),
        ({**FACT, "target_new": ["a"]}, "'target_new': must be text"),
        ({**FACT, "prompt": "\ud83d"}, "'prompt': .*lone surrogate"),
        ({**FACT, "PROMPT": "P"}, "'prompt': is given twice"),
        ({**FACT, "rephrase_promt": "R"}, "Did you mean 'rephrase_prompt'"),
        ({**FACT, "portability_prompt": "H"}, "'portability_ground_truth': is empty"),
        ({**FACT, "locality_ground_truth": "x"}, "'locality_prompt': is empty"),
        ({**FACT, "locality": {"g": [{"prompt": "a", "anser": "x"}]}}, r"'locality.g\[0\].anser"),
        ({**FACT, "locality": {"g": {"prompt": ["a", "b"], "ground_truth": "xy"}}}, "2 prompts"),
        ({"requested_rewrite": [{}, {}]}, r"'requested_rewrite\[0\].prompt': is missing"),
        ("text", "not an object"),
    ],
)
def test_a_bad_record_is_named(record, message):
    with pytest.raises(InputError, match=f"^mine: record 2: .*{message}"):
        edits_from_records([FACT, record], "mine")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", HEADER, "holds no records"),
        ("a.csv", "P,T\n", "no header"),
        ("a.csv", "prompt,target_new,Prompt\nP,T,Q\n", "column 'prompt' is given twice"),
        ("a.csv", "prompt,target_new,\nP,T,x\n", "column 3 has no name"),
        ("a.csv", HEADER + 'P,T\n"Q,T\nR,T\n', "line 3: a cell's quotes do not close"),
        ("a.csv", HEADER + '"Q,T\n"R",T\n', "line 2: a cell's quotes do not close"),
        ("a.csv", HEADER + "\nP\n", "record 1: field 'target_new': is empty"),
        ("a.csv", HEADER + "\nP,T,x\n", "record 1, line 3: the header has 2 cells and this row 3"),
        ("a.csv", "prompt,target_new,subject\nOslo, Norway is,T,\n", "and this row 4"),
        ("a.json", '{"old": [{}], "new": [{}]}', "several lists, 'old', 'new'"),
        ("a.jsonl", LINES[0] + "\n{oops}", "record 2, line 2, column 2: not valid JSON"),
        ("a.json", '[{"prompt": "a", "prompt": "b"}]', "record 1: field 'prompt': is given twice"),
    ],
)
def test_an_ambiguous_file_is_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_edits(save(tmp_path, name, text))


def test_a_pool_skips_empty_targets_and_keeps_positions(tmp_path):
    empty = {**FACT, "target_new": ""}
    assert read_pool(save(tmp_path, "a.json", json.dumps([empty, FACT]))) == [
        Edit("Who?", "Ann", case_id=1)
    ]
    with pytest.raises(InputError, match="every record's target is empty"):
        read_pool(save(tmp_path, "b.json", json.dumps([empty])))


def test_the_bundled_sample():
    demo, pool = read_edits("demo"), read_pool(None)
    assert (len(demo), len(pool)) == (20, 48)
    for edit in demo + pool:
        assert edit.subject in edit.prompt and edit.subject in edit.rephrase
        assert edit.target != edit.old_target
        assert edit.locality["neighborhood"][0].answers
    for edit in demo:
        (probe,) = edit.portability["one_hop"]
        assert probe.answers[0] not in (edit.target, edit.old_target)
        assert edit.target not in probe.prompt
        assert edit.subject not in repr(pool)


def test_reading_loads_no_model_library():
    code = (
        "import sys, disco_edit.datasets as d; d.read_edits('demo');"
        "sys.exit('torch' in sys.modules or 'transformers' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
