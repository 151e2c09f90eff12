"""The methods' hyperparameters. The DISCO authors' and EasyEdit's YAML files load unchanged."""

from dataclasses import field, fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.dataclasses import dataclass

from disco_edit.core.errors import InputError
from disco_edit.core.files import BUNDLED
from disco_edit.core.settings import build, read_yaml
from disco_edit.recall import DEFAULT_ENCODER

H = TypeVar("H", bound="HyperParams")

CONFIG = ConfigDict(extra="forbid", protected_namespaces=(), allow_inf_nan=False)

# A base model answers a bare question with a newline, and a lone "Q:" with a whole sentence.
# Two examples teach it short answers, to a question and to a sentence to complete.
ORIGINAL_TEMPLATE = (
    "Q: How many days are in a week?\nA: Seven\n"
    "Q: Bees collect nectar to make\nA: honey\n"
    "Q: {question}\nA:"
)


def _has_question(template: str) -> str:
    if "{question}" not in template:
        raise ValueError("the template needs {question} in it")
    return template


@dataclass(config=CONFIG, kw_only=True)
class HyperParams:
    """The settings of every method. docs/editing.md describes each key."""

    alg_name: str
    model_name: str
    device: int | str = 0
    model_parallel: bool = False
    results_dir: str = "./results"

    decoder: str = "regular"
    alpha: Annotated[float, Field(ge=0)] = 1.0
    clamp_outdated: bool = True
    clamp_target: bool = True

    max_new_tokens: Annotated[int, Field(ge=1)] = 24
    original_template: Annotated[str, AfterValidator(_has_question)] = ORIGINAL_TEMPLATE
    original_prefix: Literal["own", "shared"] = "shared"

    @classmethod
    def from_hparams(cls: type[H], hparams_name_or_path: str | Path) -> H:
        """Load a YAML file, whose `.yaml` may be left off."""
        path = locate(hparams_name_or_path)
        hparams = build(cls, read_yaml(path), path, {})
        expected = getattr(cls, "alg_name", hparams.alg_name)
        if hparams.alg_name != expected:
            raise InputError(
                f"{path}: key 'alg_name' is {hparams.alg_name!r}, but {cls.__name__} "
                f"loads files for {expected!r}."
            )
        return hparams

    def public(self) -> dict[str, Any]:
        """The values that a result file records: all but those hidden from `repr`."""
        return {key.name: getattr(self, key.name) for key in fields(self) if key.repr}

    def rule_options(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("alpha", "clamp_outdated", "clamp_target")}


@dataclass(config=CONFIG, kw_only=True)
class InContextHyperParams(HyperParams):
    sentence_model_name: str = DEFAULT_ENCODER
    k: Annotated[int, Field(ge=0)] = 1
    use_icl_examples: bool = True

    # Read by EasyEdit's BaseEditor alone; docs/easyedit.md describes them.
    max_length: Annotated[int, Field(ge=1)] = 1024
    batch_size: Annotated[int, Field(ge=1)] = 1
    fp16: bool = False
    evaluation_type: Literal["generate-text", "LLM-judge"] | None = None
    use_chat_template: bool = False
    api_key: str | None = field(default=None, repr=False)


@dataclass(config=CONFIG, kw_only=True)
class DISCOHyperParams(InContextHyperParams):
    alg_name: str = "DISCO"
    decoder: str = "disco"
    paraphrase: bool = True


@dataclass(config=CONFIG, kw_only=True)
class IKEHyperParams(InContextHyperParams):
    alg_name: str = "IKE"
    k: Annotated[int, Field(ge=0)] = 16


def locate(name: str | Path) -> Path:
    """The file itself, or else ours of that name, so `hparams/...` works outside a checkout."""
    path = Path(name)
    if path.suffix.lower() not in (".yaml", ".yml") and not path.is_file():
        path = Path(f"{path}.yaml")
    return BUNDLED / path if not path.exists() and (BUNDLED / path).is_file() else path
