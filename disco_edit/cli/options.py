"""The flags that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from disco_edit.core.errors import InputError
from disco_edit.evaluation.results import folder_name

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M"
DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONTEXT_DECODER = "coiecd"
RECIPES = ("auto", "paper", "reasoning")

DataFile = Annotated[str, Option(help="A benchmark's name, or a JSON, JSONL, CSV or .xlsx file.")]
Encoding = Annotated[str | None, Option(help="The data file's encoding; UTF-8 unless set.")]
Column = Annotated[
    list[str] | None,
    Option(metavar="FIELD=NAME", help="Read a field from this column. Repeat the flag for each."),
]
SaveDir = Annotated[Path, Option(help="The folder for the result files.")]
ModelName = Annotated[str, Option(help="A Hugging Face name or a folder.")]
ChatModel = Annotated[
    str | None, Option(help=f"By default the memory's model, or {DEFAULT_CHAT_MODEL}.")
]
DsSize = Annotated[int | None, Option(min=1, help="Take this many records.")]
Offset = Annotated[int, Option(min=0, help="Skip this many records first.")]
Alpha = Annotated[float | None, Option(help="The weight of the contrast; 1 unless set.")]
Lam = Annotated[float | None, Option(help="COIECD's λ, in (0, 1]; 0.25 unless set.")]
LowerBound = Annotated[bool, Option(help="COIECD's lower bound.")]
UpperBound = Annotated[bool, Option(help="COIECD's upper bound.")]
Recipe = Annotated[str, Option(help="DISCO's prompt and rule: paper, reasoning or auto.")]
Samples = Annotated[int, Option(min=1, max=10_000, help="The answers that SC draws.")]
Prompts = Annotated[Path | None, Option(help="A YAML file with templates: informed and plain.")]
UseChat = Annotated[bool | None, Option(help="Use the chat template; by default, if there is one.")]
TemplateOptions = Annotated[
    str | None,
    Option(metavar="JSON", help="""For the chat template, such as '{"enable_thinking": true}'."""),
]
Dtype = Annotated[str, Option(help="float32, bfloat16, float16, auto, or quantised: int8, nf4.")]
Device = Annotated[str | None, Option(help="cpu, cuda:0, mps, or an accelerator's number.")]
Seed = Annotated[int, Option(min=0, help="For sampling and the bootstrap.")]
BatchSize = Annotated[
    int | None, Option(min=1, help="The largest batch. By default it depends on free memory.")
]
ModelParallel = Annotated[
    bool, Option("--model-parallel", help="Spread a large model over the accelerators.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a finished run, or start an unfinished one again.")
]
TrustRemoteCode = Annotated[
    bool, Option("--trust-remote-code", help="Let the model's repository run its own code.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, not a table.")]
MemoryFile = Annotated[Path, Option(help="The memory file.")]
GateName = Annotated[
    str, Option(help="judge, similarity, an adapter from `memory train`, or module:object.")
]
Threshold = Annotated[float, Option(min=0, max=1, help="The lowest score of a fact that is used.")]
Temperature = Annotated[float | None, Option(help="Sample at this temperature.")]
TopK = Annotated[int | None, Option(help="Sample among the k best tokens.")]
TopP = Annotated[float | None, Option(help="Sample from the nucleus of this mass.")]
TypicalP = Annotated[float | None, Option(help="Sample from the typical set of this mass.")]


def template_options(written: str | None) -> dict[str, Any] | None:
    try:
        values = None if written is None else json.loads(written)
    except ValueError:
        values = written
    if not isinstance(values, dict | None):
        example = """'{"enable_thinking": true}'"""
        raise InputError(f"--template_options must be a JSON object, such as {example}.")
    return values


def parsed(flags: dict[str, Any]) -> dict[str, Any]:
    """A command's flags as its job takes them."""
    return flags | {"template_options": template_options(flags["template_options"])}


def decoder_folders(written: str, save_dir: Path) -> dict[str, Path]:
    """Several decoders, joined by commas, get a folder each."""
    parts = (part.strip() for part in written.split(","))
    names = dict.fromkeys(part if ":" in part else part.lower() for part in parts)
    return {name: save_dir / folder_name(name) if len(names) > 1 else save_dir for name in names}
