"""The settings of one `run` or `qa`, from its flags or from a cell of a sweep's grid."""

import json
import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeInt
from pydantic.dataclasses import dataclass

from disco_edit.core.errors import InputError, suggest
from disco_edit.core.files import read_json
from disco_edit.core.settings import Count, build, column_map, given, read_yaml, select
from disco_edit.evaluation.results import SUMMARY, Checkpoint, differing, folder_name

T = TypeVar("T")

_CONFIG = ConfigDict(extra="forbid", protected_namespaces=())
_MOST_CELLS = 10_000
_NOT_SETTINGS = "save_dir", "overwrite", "trust_remote_code", "cell", "hparams"


def _counts(value: Any) -> Any:
    """A list of numbers, one number, or numbers joined by commas."""
    if isinstance(value, str | int):
        return [part.strip() for part in str(value).split(",")]
    return value or ()


@dataclass(config=_CONFIG, kw_only=True)
class Job:
    save_dir: Path
    data_file: str
    encoding: str | None = None
    column: tuple[str, ...] | None = None
    ds_size: Count | None = None
    offset: NonNegativeInt = 0
    alpha: float | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    typical_p: float | None = None
    dtype: str = "float32"
    device: int | str | None = None
    model_parallel: bool = False
    seed: NonNegativeInt = 0
    batch_size: Count | None = None
    overwrite: bool = False
    trust_remote_code: bool = False
    chat: bool | None = None
    template_options: dict[str, Any] | None = None
    cell: dict[str, Any] | None = None
    """This job's place in a sweep."""

    def values(self, *keys: str) -> dict[str, Any]:
        return {key: getattr(self, key) for key in keys}

    def sampling(self) -> dict[str, Any]:
        return given(**self.values("temperature", "top_k", "top_p", "typical_p"))

    def read(self, reader: Callable[..., list[T]]) -> list[T]:
        return reader(self.data_file, encoding=self.encoding, columns=column_map(self.column))

    def chosen(self, records: Sequence[T]) -> Sequence[T]:
        return select(records, self.offset, self.ds_size, self.data_file)

    def config(self) -> dict[str, Any]:
        config = self.values("data_file", "offset", "ds_size", "seed")
        return config | given(template_options=self.template_options)


@dataclass(config=_CONFIG, kw_only=True)
class EditJob(Job):
    editing_method: str | None = None
    hparams_dir: str | None = None
    train_file: str | None = None
    model: str | None = None
    sentence_model: str | None = None
    protocol: str = "paper"
    recipe: str = "paper"
    sequential: bool = False
    decoder: str | None = None
    corpus: str | None = None
    chat: bool = False
    success: bool = True
    eval_at: Annotated[tuple[Count, ...], BeforeValidator(_counts)] = ()
    held_out: str | None = None
    shuffle: bool = False
    distinct_subjects: bool = False
    skip_invalid: bool = False
    hparams: dict[str, Any] = field(default_factory=dict)
    """Further keys that override the YAML file's."""

    def chosen(self, records: Sequence[Any]) -> Sequence[Any]:
        """The same records for every seed, which changes only their order."""
        edits = list(select(records, self.offset, None, self.data_file))
        if self.distinct_subjects:
            firsts: dict[str, Any] = {}
            for edit in edits:
                firsts.setdefault((edit.subject or edit.prompt).strip().casefold(), edit)
            edits = list(firsts.values())
        edits = edits[: self.ds_size]
        return random.Random(self.seed).sample(edits, len(edits)) if self.shuffle else edits


@dataclass(config=_CONFIG, kw_only=True)
class QuestionJob(Job):
    model: str
    decoder: str = "coiecd"
    lam: float | None = None
    lower_bound: bool = True
    upper_bound: bool = True
    max_new_tokens: Count = 32
    prompts: Path | None = None
    counterfacts: bool = False
    retrieve: Count | None = None
    samples: Annotated[int, Field(ge=1, le=10_000)] = 40


@dataclass(kw_only=True)
class Sweep:
    command: Literal["run", "qa"] = "run"
    save_dir: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, Any]
    """For each axis, the values of the setting of that name, or named groups of settings."""


def read_sweep(
    path: Path, save_dir: Path | None, overrides: Mapping[str, Any], **flags: bool
) -> dict[str, Job]:
    """Each cell's job, by its name, which is that of its folder."""
    sweep = build(Sweep, read_yaml(path), path, {"save_dir": save_dir})
    if not sweep.grid:
        raise InputError(f"{path}: key 'grid' needs an axis, such as 'alpha: [0.5, 1]'.")
    axes = [_points(axis, values, overrides, path) for axis, values in sweep.grid.items()]
    if (count := math.prod(map(len, axes))) > _MOST_CELLS:
        raise InputError(f"{path}: the grid has {count} cells, and the limit is {_MOST_CELLS}.")
    folder = sweep.save_dir or Path("out", path.stem)
    jobs: dict[str, Job] = {}
    for points in product(*axes):
        place = {axis: label for axis, (label, _) in zip(sweep.grid, points, strict=True)}
        name = ",".join(f"{folder_name(axis)}={folder_name(v)}" for axis, v in place.items())
        if name.lower() in jobs:
            raise InputError(f"{path}: key 'grid': two cells would share the folder {name}.")
        own = {key: value for _, group in points for key, value in group.items()}
        settings = sweep.settings | {k: v for k, v in overrides.items() if k not in place} | own
        cell = json.loads(
            json.dumps({"index": len(jobs), "place": place, "settings": settings}, default=str)
        )
        fixed = {"save_dir": folder / name, "cell": cell, **flags}
        jobs[name.lower()] = _job(sweep.command, settings, fixed, f"{path}: cell {name}")
    return {job.save_dir.name: job for job in jobs.values()}


def _points(
    axis: str, values: Any, overrides: Mapping[str, Any], path: Path
) -> list[tuple[Any, dict[str, Any]]]:
    """Each point's label and settings. An override of the axis leaves that one point."""
    if isinstance(values, list) and values:
        return [(v, {axis: v}) for v in ([overrides[axis]] if axis in overrides else values)]
    named = isinstance(values, dict) and all(isinstance(g, dict | None) for g in values.values())
    if named and values:
        groups = {str(label): group or {} for label, group in values.items()}
        for key in (key for group in groups.values() for key in group):
            if key in overrides and key != axis:
                raise InputError(f"{path}: the axis {axis!r} sets {key!r}. Use --set {axis}=NAME.")
        labels = [str(overrides[axis])] if axis in overrides else list(groups)
        if labels[0] not in groups:
            raise InputError(f"{path}: {axis!r} has no {labels[0]!r}. {suggest(labels[0], groups)}")
        return [(label, groups[label]) for label in labels]
    raise InputError(
        f"{path}: key 'grid.{axis}': expected a list of values, as in [0.5, 1], "
        "or names that each have their settings."
    )


def _job(command: str, settings: dict[str, Any], fixed: dict[str, Any], origin: str) -> Job:
    settings = {str(key).replace("-", "_"): value for key, value in settings.items()}
    if misplaced := [key for key in _NOT_SETTINGS if key in settings]:
        raise InputError(f"{origin}: {misplaced[0]!r} cannot be set here. See `sweep --help`.")
    if command == "qa":
        return build(QuestionJob, settings, origin, fixed)
    if "alg_name" in settings:
        settings["editing_method"] = settings.pop("alg_name")
    names = {key.name for key in fields(EditJob)}
    own = [key for key in settings if key not in names]
    hparams = {key.removeprefix("hparams."): settings.pop(key) for key in own}
    return build(EditJob, settings, origin, fixed | {"hparams": hparams})


def is_finished(job: Job) -> bool:
    """Whether the cell has results. Results of other settings or input files are refused."""
    path = job.save_dir / SUMMARY
    if job.overwrite or not path.is_file() or Checkpoint(job.save_dir).started:
        return False
    assert job.cell is not None
    summary = read_json(path)
    cell = summary.get("cell", {}) if isinstance(summary, dict) else {}
    files = "" if cell.get("inputs") == job.cell.get("inputs") else "the files that it reads"
    if keys := differing(cell.get("settings", {}), job.cell["settings"]) or files:
        raise InputError(
            f"{job.save_dir} holds a run that differs in: {keys}. "
            "Choose another --save_dir, or add --overwrite to run every cell again."
        )
    return True
