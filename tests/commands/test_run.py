"""`disco-edit run`, `score`, `ask --fact` and `demo`."""

import json
import subprocess
import sys

import pytest

from disco_edit.core.files import BUNDLED

SMALL = ("--model", "distilbert/distilgpt2")
OWN_CODE = """
from disco_edit.decoding import Pair, get_rule

def always(informed, plain, masks):
    return masks.target.float()

class Ignoring:
    def __init__(self, hparams, setup):
        pass

    def pairs(self, queries):
        return [Pair(q.prompt, q.prompt, get_rule("regular")) for q in queries]
"""


def read(path):
    return json.loads(path.read_text())


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edits.csv").write_text(
        "prompt,target_new,locality_prompt,locality_ground_truth\n"
        "The Louvre is in,Rome,Snow is,white\nThe sky is,green,Two and two make,four\n"
    )
    return lambda *flags: cli("run", "--data_file", "edits.csv", "--save-dir", "out", *flags)


def test_the_tokens_are_those_of_the_authors_code(cli, data_dir, tmp_path):
    result = cli(
        *("run", "--editing_method", "DISCO", "--hparams_dir", "hparams/DISCO/gpt2.yaml"),
        *("--train_file", "zsre-train", "--data_file", "zsre", "--ds_size", 100),
        *("--save_dir", tmp_path, "--no-success"),
    )
    golden = read(data_dir / "golden/disco-gpt2-zsre100.json")
    same = 0
    for ours, theirs in zip(read(tmp_path / "results.json"), golden, strict=True):
        pre, post = (ours[phase] | ours[phase]["portability"] for phase in ("pre", "post"))
        for name, key in (("rewrite",) * 2, ("rephrase",) * 2, ("portability", "one_hop")):
            before, after = pre[f"{key}_acc"], post[f"{key}_acc"]
            found = {"pre": before["ans_ids"], "post": after["ans_ids"]}
            same += found | {"gold": after["target_ids"]} == theirs[name]
        entry = post["locality"]["neighborhood_acc"]
        found = {"pre": entry["pre_ids"], "post": entry["post_ids"], "gold": entry["golden_ids"]}
        same += found == theirs["locality"]
    assert same == 400
    portability = read(tmp_path / "summary.json")["metrics"]["portability"]
    printed_by_the_authors = {"f1_paper": 21.26, "em": 0, "oe": 11.78, "te": 28.91}
    for name, figure in printed_by_the_authors.items():
        assert portability[name] == pytest.approx(figure, abs=0.5)
    assert f"{portability['f1_paper']:.2f}" in result.out


@pytest.mark.parametrize("protocol", ["paper", "generate"])
def test_score_gives_a_runs_own_figures(run, cli, tmp_path, protocol):
    assert run(*SMALL, "--protocol", protocol).status == 0
    summary, scored = (
        read(tmp_path / "out/summary.json"),
        json.loads(cli("score", "out", "--json").out),
    )
    assert (summary["format_version"], summary["n"], summary["protocol"]) == (1, 2, protocol)
    assert scored.items() <= summary.items()
    assert (
        summary["metrics"]["reliability"]["f1"]
        > summary["unedited"]["metrics"]["reliability"]["f1"]
    )
    assert summary["metrics"]["portability"]["f1"] is None


def test_a_finished_run_is_replaced_only_on_request(run, tmp_path):
    run(*SMALL)
    saved = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    refused, failed = run(*SMALL), run("--model", tmp_path, "--overwrite")
    assert (refused.status, failed.status) == (2, 2)
    assert "--overwrite" in refused.err
    assert "Cannot load the model" in failed.err
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == saved
    assert run(*SMALL, "--overwrite", "--offset", 1).status == 0
    assert [case["case_id"] for case in read(tmp_path / "out/results.json")] == [1]


def test_a_researchers_own_rule_and_editor(run, tmp_path, monkeypatch):
    (tmp_path / "own_code.py").write_text(OWN_CODE)
    monkeypatch.syspath_prepend(tmp_path)
    run(*SMALL, "--decoder", "own_code:always")
    first = read(tmp_path / "out/results.json")[0]["post"]
    assert first["locality"]["neighborhood_acc"]["post"] == ["Rome"]
    run(*SMALL, "--editing_method", "own_code:Ignoring", "--overwrite")
    metrics = read(tmp_path / "out/summary.json")["metrics"]
    assert (metrics["reliability"]["em"], metrics["locality"]["em"]) == (0, 100)


@pytest.mark.parametrize(
    ("flags", "content", "message"),
    [
        (["--data_file", "none.json"], "", "none.json"),
        (["--data_file", "e.json"], '[{"prompt": "a",]', "e.json: line 1"),
        (["--data_file", "e.json"], '[{"prompt": "a"}]', "e.json: record 1: field 'target_new'"),
        (["--data_file", "e.json"], '[{"prompt": "a", "target_new": " "}]', "field 'target_new'"),
        (["--editing_method", "DISKO"], "", "Did you mean 'DISCO'"),
        (["--decoder", "nowhere:rule"], "", "Cannot load the decoder"),
        (["--alpha", -1], "", "'alpha' is -1"),
        (["--offset", 2], "", "has 2 records"),
        (["--top_k", 5], "", "--protocol generate"),
        (["--save_dir", "edits.csv/out"], "", "Cannot write to --save_dir"),
    ],
)
def test_bad_input_is_refused_before_a_model_loads(run, tmp_path, flags, content, message):
    (tmp_path / "e.json").write_text(content)
    result = run(*SMALL, *flags)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert "Loading" not in result.err


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([], "expected a list of cases"),
        ([{"post": {"rewrite_acc": {"acc": "x"}}}], "record 1: field 'post.rewrite_acc.acc'"),
        (
            [{"format_version": 99, "post": {}}],
            "record 1: field 'format_version': format 99",
        ),
    ],
)
def test_score_refuses_a_bad_file(cli, tmp_path, cases, message):
    (tmp_path / "results.json").write_text(json.dumps(cases))
    result = cli("score", tmp_path)
    assert result.status == 2
    assert f"results.json: {message}" in result.err


def test_ask_explains_the_clamp_on_the_target(cli):
    question = "Which city is the Eiffel Tower in?"
    result = cli(
        "ask", *SMALL, "--fact", question, "Rome", question, "--recipe", "paper", "--explain"
    )
    before, after, *table = result.out.splitlines()
    assert "Rome" not in before
    assert after == "after:  Rome"
    row = next(line for line in table if "' Rome'" in line).split()
    edited, original, delta, score = map(float, row[4:8])
    assert delta == pytest.approx(edited - original, abs=2e-3)
    assert (score, row[8:]) == (edited, ["target", "clamp"])


def test_the_demo_shows_answers_and_the_table(cli):
    result = cli("demo", *SMALL, "--ds_size", 2)
    assert "after:  Rome\n" in result.out
    assert "generate protocol, N = 2" in result.out


@pytest.mark.parametrize("arguments", [["-m", "disco_edit"], [str(BUNDLED / "run_edit.py")]])
def test_help_does_not_load_torch(arguments):
    command = [sys.executable, "-X", "importtime", *arguments, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "disco_edit" in imported
    assert "torch" not in imported
