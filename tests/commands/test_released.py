"""The programs, flags and stored files of earlier releases keep working."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from disco_edit.cli import app

RELEASE = "ed437a2"

LIST_FLAGS = """
def flags(command, path=""):
    for name, own in getattr(command, "commands", {}).items():
        yield from flags(own, f"{path} {name}")
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
"""
PRINT_FLAGS = f"""{LIST_FLAGS}
from typer.main import get_command
from disco_edit.cli import app
print(*flags(get_command(app)), sep="\\n")
"""
STOP_AFTER_ONE_CHUNK = """
import json, sys
from disco_edit.cli import main
from disco_edit.evaluation.journal import Journal
add = Journal.add
def add_and_stop(*arguments):
    add(*arguments)
    raise KeyboardInterrupt
Journal.add = add_and_stop
for words in json.loads(sys.argv[1]):
    try:
        main(words)
    except SystemExit as stop:
        assert stop.code == 130
"""


@pytest.fixture(scope="module")
def in_release(tmp_path_factory):
    """Runs a script with the release's source, which comes from this repository's history."""
    folder, git = tmp_path_factory.mktemp("release"), ["git", "archive", RELEASE]
    archive = subprocess.run(git, cwd=Path(__file__).parents[2], capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"the commit {RELEASE} is not in this checkout")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return lambda *words: subprocess.check_output(
        [sys.executable, "-c", *map(str, words)], cwd=folder, text=True
    )


def test_the_released_program_runs(released, capsys):
    runpy.run_path(released / "program.py")
    assert capsys.readouterr().out == "the released program runs\n"


@pytest.mark.parametrize("name", ["run", "qa"])
def test_released_results_get_their_scores_again(released, cli, tmp_path, name):
    folder = released / RELEASE / name
    stored, scored = (
        json.loads((folder / "summary.json").read_text()),
        json.loads(cli("score", folder, "--json").out),
    )

    def without_new_keys(new, old):
        if not isinstance(new, dict):
            return new
        return {key: without_new_keys(new[key], old[key]) for key in old}

    expected = {key: stored[key] for key in scored}
    assert without_new_keys(scored, expected) == expected
    assert name == "qa" or scored == expected
    assert cli("report", folder, "--out", tmp_path / "report.html").status == 0


def test_every_released_flag_is_still_there(in_release):
    exec(LIST_FLAGS, names := {})
    flags = set(in_release(PRINT_FLAGS).splitlines())
    assert " run --sequential" in flags
    assert flags <= set(names["flags"](get_command(app)))


def test_a_run_that_the_first_release_left_unfinished_starts_again(
    in_release, cli, tmp_path, tiny_model
):
    tiny_model(model := tmp_path / "model")
    rows = [f"Where is town {n}?,In land {n},town {n}" for n in range(66)]
    runs = {}
    for name, header in (("run", "prompt,target_new,subject"), ("qa", "question,context,answers")):
        (data := tmp_path / f"{name}.csv").write_text("\n".join([header, *rows]))
        out = tmp_path / name
        runs[out] = name, "--model", model, "--data_file", data, "--save_dir", out
    (hparams := tmp_path / "h.yaml").write_text("model_name: model\nk: 0")  # no pool to embed
    runs[tmp_path / "run"] += "--hparams_dir", hparams
    in_release(STOP_AFTER_ONE_CHUNK, json.dumps(list(runs.values()), default=str))
    for out, words in runs.items():
        (out / ".journal/0.json").write_text("no later release reads this")
        assert "is from an earlier release, so it starts again" in cli(*words).err
        assert json.loads((out / "summary.json").read_text())["n"] == 66
        assert not (out / ".journal").exists()
