"""The settings of one `run` or `qa`, from its flags or from a cell of a sweep's grid."""

import json
import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, ConfigDict
from pydantic.dataclasses import dataclass

from disco_edit import options
from disco_edit.core.errors import InputError, suggest
from disco_edit.core.files import read_json
from disco_edit.core.settings import Count, build, given, read_yaml, select
from disco_edit.evaluation.results import SUMMARY, Checkpoint, differing, folder_name
from disco_edit.options import flag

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
class Job(options.DataFlags, options.ChatFlags, options.SamplingFlags, options.ModelFlags):
    """Each flag of the command is also a key of a sweep."""

    save_dir: options.SaveDir
    alpha: options.Alpha = None
    dtype: options.Dtype = "float32"
    batch_size: int | None = flag(
        None, "The largest batch. By default it depends on free memory.", min=1
    )
    overwrite: options.Overwrite = False
    cell: dict[str, Any] | None = None
    """This job's place in a sweep."""

    def values(self, *keys: str) -> dict[str, Any]:
        return {key: getattr(self, key) for key in keys}

    def config(self) -> dict[str, Any]:
        config = self.values("data_file", "offset", "ds_size", "seed")
        return config | given(template_options=self.template_options)


@dataclass(config=_CONFIG, kw_only=True)
class EditJob(Job):
    editing_method: str | None = flag(
        None, "DISCO, IKE, FT, ROME, MEMIT, AlphaEdit, Distill, easyedit:NAME or module:object."
    )
    hparams_dir: str | None = flag(None, "A YAML file; flags override it.")
    train_file: str | None = flag(
        None, "The records for demonstrations; by default, a built-in pool."
    )
    model: str | None = flag(None, "A Hugging Face name or a folder.")
    sentence_model: str | None = flag(None, "The encoder for retrieval.")
    protocol: str = flag("paper", "paper (teacher forcing) or generate.")
    recipe: str = flag("paper", "DISCO's prompt and rule: paper or reasoning.")
    sequential: bool = flag(
        False, "Apply all edits first, and retrieve each question's edit from them.", "--sequential"
    )
    eval_at: Annotated[tuple[Count, ...], BeforeValidator(_counts)] = flag(
        (),
        "Edit sequentially, and at each count score all edits so far and the damage.",
        metavar="10,100,1000",
    )
    held_out: str | None = flag(
        None, "For perplexity: a .txt or question file. By default, squad2."
    )
    shuffle: bool = flag(False, "Order the edits by --seed.", "--shuffle")
    distinct_subjects: bool = flag(
        False, "Take only the first record of each subject.", "--distinct-subjects"
    )
    skip_invalid: bool = flag(
        False, "Leave out the records that the method cannot take.", "--skip-invalid"
    )
    unstructured: bool = flag(False, "Take AKEW's paragraphs as the targets.", "--unstructured")
    success: bool = flag(True, "Compare P(new) with P(old), where a record has the old answer.")
    decoder: str | None = flag(None, "A rule's name or module:object.")
    corpus: str | None = flag(None, "For the key statistics: a .txt or question file.")
    chat: bool = flag(False, "Edit and ask through the model's chat template.")
    hparams: dict[str, Any] = field(default_factory=dict)
    """Further keys that override the YAML file's."""

    def read(self, reader: Callable[..., T], source: str | Path) -> T:
        return options.FileFlags.read(self, partial(reader, unstructured=self.unstructured), source)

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
class QuestionJob(Job, options.ContextFlags):
    model: options.ModelName
    decoder: str = flag(
        options.CONTEXT_DECODER,
        "regular, closed-book, sc, cd, cad, adacad, coiecd or module:object. Several, "
        "joined by commas, get a folder each and are compared with the first.",
    )
    max_new_tokens: int = flag(32, "The longest answer.", min=1)
    counterfacts: bool = flag(
        False, "First swap each answer in its context for another.", "--counterfacts"
    )
    retrieve: int | None = flag(
        None, "For the context, take this many of the file's nearest passages.", min=1
    )

    def by_decoder(self) -> dict[str, "QuestionJob"]:
        """Several decoders, joined by commas, get a job and a folder each."""
        parts = (part.strip() for part in self.decoder.split(","))
        names = dict.fromkeys(part if ":" in part else part.lower() for part in parts)
        folders = {n: self.save_dir / (folder_name(n) if len(names) > 1 else "") for n in names}
        return {name: replace(self, decoder=name, save_dir=own) for name, own in folders.items()}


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
