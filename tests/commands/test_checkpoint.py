"""Runs that are stopped, resumed and sharded."""

import json
import subprocess
import sys

import pytest
from filelock import FileLock

from disco_edit.evaluation import results, runner

RUN = "run", "--data_file", "edits.csv", "--hparams_dir", "h.yaml", "--protocol", "generate"
QA = "qa", "--data_file", "questions.csv", "--model", "model", "--max_new_tokens", "3"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, tiny_model):
    """Files of three chunks each."""
    monkeypatch.chdir(tmp_path)
    tiny_model(tmp_path / "model")
    (tmp_path / "h.yaml").write_text("model_name: model\nk: 0\nmax_new_tokens: 3")
    edits = (f"Town {n} is in,Land {n}\n" for n in range(2 * runner._CHUNK_ON_CPU + 1))
    (tmp_path / "edits.csv").write_text("prompt,target_new\n" + "".join(edits))
    questions = (f"Where is {n}?,In Land {n}.,Land\n" for n in range(4 * runner._CHUNK_ON_CPU + 1))
    (tmp_path / "questions.csv").write_text("question,context,answers\n" + "".join(questions))


@pytest.fixture
def stopped(cli, monkeypatch):
    """Runs a command up to its second chunk."""

    def run(*words):
        add = results.Checkpoint.add

        def dying(self, number, items):
            if number:
                raise KeyboardInterrupt
            add(self, number, items)

        with monkeypatch.context() as patch:
            patch.setattr(results.Checkpoint, "add", dying)
            assert cli(*words, "--save_dir", "out").status != 0

    return run


def about(text):
    """The last digit of a probability depends on the batch that it was computed in."""
    return pytest.approx(float(text), abs=2e-4)


def records(folder, number=float):
    files = sorted(folder.iterdir())
    assert len(files) == 2  # and no checkpoint
    if files[0].suffix == ".jsonl":
        return files[0].read_text()
    cases = json.loads(files[0].read_text(), parse_float=number)
    return [case | {"time": 0} for case in cases]


@pytest.mark.parametrize("command", [RUN, QA], ids=["run", "qa"])
def test_a_stopped_run_resumes_to_the_same_results(cli, stopped, tmp_path, command):
    cli(*command, "--save_dir", "whole")
    stopped(*command)
    assert "Resuming after" in cli(*command, "--save_dir", "out").err
    assert records(tmp_path / "out") == records(tmp_path / "whole", about)


def test_two_processes_resume_what_one_began(cli, stopped, tmp_path):
    cli(*RUN, "--save_dir", "whole")
    stopped(*RUN)
    launcher = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"
    command = [sys.executable, *launcher, "-m", "disco_edit", *RUN, "--save_dir", "out"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    assert "Resuming after" in done.stderr
    assert done.stdout.count("reliability") == 1
    assert records(tmp_path / "out") == records(tmp_path / "whole", about)


def test_a_run_does_not_resume_as_another(cli, stopped, tmp_path, tiny_model):
    def refusal(*flags):
        done = cli(*RUN, "--save_dir", "out", *flags)
        assert done.status == 2
        return done.err

    stopped(*RUN)
    assert "differs in: alpha." in refusal("--alpha", 2)
    with FileLock(tmp_path / "out/.journal/lock"):
        assert "Another run is writing" in refusal()
    tiny_model(tmp_path / "model", seed=1)
    assert "differs in: the model's weights." in refusal()
    (tmp_path / "edits.csv").write_text("prompt,target_new\nThe sky is,green\n")
    assert "the data" in refusal()
    assert cli(*RUN, "--save_dir", "out", "--overwrite").status == 0
    assert len(records(tmp_path / "out")) == 1


def test_a_run_that_finishes_while_another_loads_is_kept(cli, tmp_path, monkeypatch):
    load = runner.Runner.load

    def slowly(self, *arguments, **options):
        monkeypatch.setattr(runner.Runner, "load", load)
        assert cli(*RUN, "--save_dir", "out", "--ds_size", 1).status == 0
        return load(self, *arguments, **options)

    monkeypatch.setattr(runner.Runner, "load", slowly)
    assert "holds a finished run" in cli(*RUN, "--save_dir", "out").err
    assert len(records(tmp_path / "out")) == 1


def test_the_temporary_files_of_a_killed_run_are_removed(cli, stopped, tmp_path):
    stopped(*RUN)
    (tmp_path / "out" / f".results.json.{'0a' * 16}").write_text("[")
    (tmp_path / "out/.notes.txt").write_text("mine")
    assert cli(*RUN, "--save_dir", "out").status == 0
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == [".notes.txt", "results.json", "summary.json"]
