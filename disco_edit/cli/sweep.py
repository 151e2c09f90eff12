"""`disco-edit sweep`."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import yaml
from typer import Argument, Option

from disco_edit import options
from disco_edit.cli.console import note, print_runs, track
from disco_edit.core.errors import InputError
from disco_edit.core.files import read_json
from disco_edit.core.settings import parse_yaml
from disco_edit.datasets.edits import read_edits, read_pool
from disco_edit.datasets.questions import read_questions
from disco_edit.evaluation.jobs import EditJob, Job, QuestionJob, is_finished, read_sweep
from disco_edit.evaluation.results import SUMMARY
from disco_edit.methods.hparams import locate


def sweep(
    file: Annotated[Path, Argument(help="A YAML file with `settings` and a `grid`.")],
    *,
    save_dir: Annotated[
        Path | None, Option(help="The folder for the results; by default, out/<file's name>.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="A setting for every cell, or one point of an axis."
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Run finished cells again.")] = False,
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Do `run` or `qa` for each cell of a grid of settings, and skip those that are finished."""
    path, overrides = locate(file), dict(map(_setting, changes or ()))
    jobs = read_sweep(
        path, save_dir, overrides, overwrite=overwrite, trust_remote_code=trust_remote_code
    )

    from disco_edit.caching import digest
    from disco_edit.evaluation.edits.task import EditTask
    from disco_edit.evaluation.questions.task import QuestionTask
    from disco_edit.evaluation.runner import Runner

    pool, files = cache(read_pool), dict[object, list[Any]]()

    def records(job: Job, reader: Callable[..., list[Any]]) -> list[Any]:
        unstructured = isinstance(job, EditJob) and job.unstructured
        if (key := (job.data_file, job.encoding, repr(job.column), unstructured)) not in files:
            files[key] = job.read(reader, job.data_file)
        return files[key]

    tasks = {}
    for name, job in jobs.items():
        task: EditTask | QuestionTask
        try:
            if isinstance(job, EditJob):
                task = EditTask(job, job.chosen(records(job, read_edits)), pool(job.train_file))
            else:
                assert isinstance(job, QuestionJob)
                task = QuestionTask(job, records(job, read_questions))
        except InputError as error:
            raise InputError(f"{path}: cell {name}: {error}") from error
        assert task.job.cell is not None
        task.job.cell["inputs"] = digest([task.config(), task.data()])
        tasks[name] = task

    runner = Runner(note, track)
    left = runner.shards.broadcast(
        [n for n in tasks if runner.shards.is_main and not is_finished(tasks[n].job)]
    )
    by_model: dict[Any, dict[Any, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for name in left:
        task = tasks[name]
        by_model[task.model_name, task.job.dtype][task.streams()][name] = task

    runner.note(f"{len(jobs) - len(left)} of {len(jobs)} cells are finished")
    for group in (group for groups in by_model.values() for group in groups.values()):
        runner.note(f"Running {' '.join(group)}")
        # A started task holds its model, so copies run, and the model is freed after them.
        runner.run({name: copy(task) for name, task in group.items()})
    if runner.shards.is_main:
        print_runs({name: read_json(job.save_dir / SUMMARY) for name, job in jobs.items()})
        note(f"To see more: disco-edit report {next(iter(jobs.values())).save_dir.parent}")


def _setting(change: str) -> tuple[str, Any]:
    key, equals, value = change.partition("=")
    try:
        if key and equals:
            return key.replace("-", "_"), parse_yaml(value)
    except (yaml.YAMLError, ValueError):
        pass
    raise InputError(f"--set {change}: expected KEY=VALUE, as in ds_size=100.")
