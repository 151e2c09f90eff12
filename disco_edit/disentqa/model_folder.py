"""A trained model's folder: the settings that its config records, and its checkpoints."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, ConfigDict, Field, JsonValue

from disco_edit.core.errors import InputError
from disco_edit.core.files import read_json
from disco_edit.core.settings import Count, build, read_yaml
from disco_edit.disentqa.examples import Example
from disco_edit.disentqa.variants import CONFIG_KEY, FORMAT_VERSION, variant_name
from disco_edit.evaluation import results
from disco_edit.methods.hparams import locate


@pydantic.dataclasses.dataclass(
    config=ConfigDict(protected_namespaces=(), allow_inf_nan=False), kw_only=True
)
class TrainingParams:
    alg_name: Literal["DisentQA"] = "DisentQA"
    model_name: str
    variant: Annotated[str, AfterValidator(variant_name)] = "m-f+cf+a"

    epochs: Annotated[float, Field(gt=0)] = 1.0
    max_steps: Count | None = None
    batch_size: Count = 8
    gradient_accumulation_steps: Count = 1
    learning_rate: Annotated[float, Field(gt=0)] = 1e-4
    warmup_steps: Annotated[int, Field(ge=0)] = 0
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    freeze_embeddings: bool = False
    max_input_tokens: Count = 256
    dtype: Literal["float32", "bfloat16", "float16", "auto"] = "float32"
    save_steps: Count = 500
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    trainer: dict[str, JsonValue] = field(default_factory=dict)


def read_params(path: Path, **flags: Any) -> TrainingParams:
    """A YAML file's settings, with the flags that were given on top."""
    path = locate(path)
    return build(TrainingParams, read_yaml(path), path, flags)


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    note: dict[str, Any]
    """What the model's config records: the settings, and a digest of the examples."""
    last: Path | None = None
    """The checkpoint to resume from."""

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    def saved(self) -> list[Path]:
        """The checkpoints, oldest first."""
        steps = {p: p.name.removeprefix("checkpoint-") for p in self.checkpoints.glob("*-*/")}
        return sorted((p for p in steps if steps[p].isdecimal()), key=lambda p: int(steps[p]))

    def drop_checkpoints(self) -> None:
        for checkpoint in self.saved():
            shutil.rmtree(checkpoint)

    def finish(self, summary: Mapping[str, Any]) -> None:
        results.save(self.path, {}, {"config": self.note} | dict(summary))
        self.drop_checkpoints()
        with suppress(OSError):
            self.checkpoints.rmdir()


def claim_model(
    path: Path, params: TrainingParams, examples: Sequence[Example], overwrite: bool, resume: bool
) -> ModelFolder:
    """With `resume`, a run continues from its last complete checkpoint, if it has one."""
    if overwrite and resume:
        raise InputError("Give --resume or --overwrite, not both.")
    rows = [(e.type, e.question, e.context, e.contextual, e.parametric) for e in examples]
    digest = sha256(json.dumps(rows).encode()).hexdigest()
    note = {"format_version": FORMAT_VERSION, **asdict(params), "examples": digest}
    folder = ModelFolder(path, note)
    start = Path(params.model_name).resolve()
    if path.resolve() == start or folder.checkpoints.resolve() in start.parents:
        raise InputError(f"{path} holds the model to start from. Choose another --save_dir.")
    if folder.checkpoints.is_file():
        raise InputError(f"{folder.checkpoints} is a file. Choose another --save_dir.")
    if folder.saved() and not (overwrite or resume):
        raise InputError(
            f"{path} holds an unfinished run. Add --resume to go on, or --overwrite to start again."
        )
    last = next(filter(_is_whole, reversed(folder.saved())), None) if resume else None
    if last:
        earlier = read_json(last / "config.json").get(CONFIG_KEY, {})
        if changed := [key for key in note if earlier.get(key) != note[key]]:
            raise InputError(
                f"{last}: this run differs from it in {', '.join(changed)}. "
                "Give the same settings and files, or --overwrite to start again."
            )
    results.claim(path, overwrite or last is not None, ("config.json", "model.safetensors"))
    return replace(folder, last=last)


def _is_whole(checkpoint: Path) -> bool:
    """The trainer writes its state last, so a kill leaves it missing or cut short."""
    try:
        read_json(checkpoint / "trainer_state.json")
    except InputError:
        return False
    return True
