"""The flags that several commands share. A group of them is a dataclass, with what uses them.

A method imports what needs torch only when it is called, so that `--help` stays fast.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, get_annotations, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_origin, get_type_hints
from urllib.parse import urlsplit

from pydantic import BeforeValidator, NonNegativeInt
from typer import Option

import disco_edit
from disco_edit.core.errors import InputError
from disco_edit.core.settings import UPSTREAM_KEY, build, choice, given, key_in, select
from disco_edit.recall import DEFAULT_THRESHOLD

if TYPE_CHECKING:
    from disco_edit.answering.upstream import Upstream
    from disco_edit.decoding.sampling import Sampling

T = TypeVar("T")
Command = Callable[..., None]
Note = Callable[[str], None]

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M"
DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONTEXT_DECODER = "coiecd"

# typer has no flags of these types, so it takes text, which a callback or a validator converts.
_TAKEN_AS_TEXT = int | str | None, dict[str, Any] | None, tuple[int, ...]
_DEVICE = "cpu, cuda:0, mps, or an accelerator's number."
_TEMPLATE_EXAMPLE = """'{"enable_thinking": true}'"""
# `disentqa eval` takes its data file as a path.
_Name = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]


def flag(default: Any, help: str, *names: str, **options: Any) -> Any:
    """A field that typer shows as an `Option`. A sweep's key has the same `min` and `max`."""
    bounds = given(ge=options.get("min"), le=options.get("max"))
    return field(default=default, metadata={"flag": Option(*names, help=help, **options), **bounds})


def _recipe(name: str) -> str:
    return choice(name, ("auto", "paper", "reasoning"), "--recipe")


def _header_name(name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise InputError(
            f"--upstream_key_header takes a header's name alone. Put the key in {UPSTREAM_KEY}."
        )
    return name


def _base_url(upstream: str | None) -> str | None:
    """An address without a path gets the usual /v1."""
    if upstream is None:
        return None
    example = "Give it as an OpenAI client takes it, such as http://127.0.0.1:8080/v1."
    try:
        url = urlsplit(upstream)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or url.fragment or not upstream.isprintable():
        raise InputError(f"--upstream is not a base URL. {example}")
    if url.username or url.password:
        raise InputError(f"--upstream holds a name or a password. Put the key in {UPSTREAM_KEY}.")
    path = url.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
    return url._replace(path=path or "/v1").geturl()


def _template_options(written: str | None) -> dict[str, Any] | None:
    try:
        values = None if written is None else json.loads(written)
    except ValueError:
        values = written
    if not isinstance(values, dict | None):
        raise InputError(f"--template_options must be a JSON object, such as {_TEMPLATE_EXAMPLE}.")
    return values


SaveDir = Annotated[Path, Option(help="The folder for the result files.")]
ModelName = Annotated[str, Option(help="A Hugging Face name or a folder.")]
ChatModel = Annotated[
    str | None, Option(help=f"By default the memory's model, or {DEFAULT_CHAT_MODEL}.")
]
Alpha = Annotated[float | None, Option(help="The weight of the contrast; 1 unless set.")]
Recipe = Annotated[
    str, Option(help="DISCO's prompt and rule: paper, reasoning or auto.", callback=_recipe)
]
Dtype = Annotated[str, Option(help="float32, bfloat16, float16, auto, or quantised: int8, nf4.")]
Device = Annotated[str | None, Option(help=_DEVICE)]
Seed = Annotated[NonNegativeInt, Option(min=0, help="For sampling and the bootstrap.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a finished run, or start an unfinished one again.")
]
TrustRemoteCode = Annotated[
    bool, Option("--trust-remote-code", help="Let the model's repository run its own code.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, not a table.")]
UpstreamContinues = Annotated[
    bool,
    Option("--upstream-continues", help="The upstream goes on from an assistant's last message."),
]
Scope = Annotated[str | None, Option(help="Use this scope's facts, besides those with no scope.")]
MemoryFile = Annotated[Path, Option(help="The memory file.")]


@dataclass(kw_only=True)
class FileFlags:
    encoding: str | None = flag(None, "The data file's encoding; UTF-8 unless set.")
    column: list[str] | None = flag(
        None, "Read a field from this column. Repeat the flag for each.", metavar="FIELD=NAME"
    )

    def read(self, reader: Callable[..., T], source: str | Path) -> T:
        return reader(source, encoding=self.encoding, columns=self.columns())

    def columns(self) -> dict[str, str]:
        columns = {}
        for pair in self.column or ():
            name, _, column = map(str.strip, pair.partition("="))
            if not (name and column):
                raise InputError(f"--column {pair}: expected FIELD=NAME, as in prompt=Query.")
            if name in columns:
                raise InputError(f"--column {pair}: the field {name!r} is given twice. Keep one.")
            columns[name] = column
        return columns


@dataclass(kw_only=True)
class DataFlags(FileFlags):
    data_file: _Name = flag(MISSING, "A benchmark's name, or a JSON, JSONL, CSV or .xlsx file.")
    ds_size: int | None = flag(None, "Take this many records.", min=1)
    offset: int = flag(0, "Skip this many records first.", min=0)

    def chosen(self, records: Sequence[T]) -> Sequence[T]:
        return select(records, self.offset, self.ds_size, self.data_file)


@dataclass(kw_only=True)
class LabelFlags:
    """The fields that an import can give to all of its facts."""

    source: str | None = flag(None, "Where it comes from, such as a document's name.")
    scope: str | None = flag(None, "The customer, product or tenant that alone sees it.")
    valid_from: str | None = flag(None, "The first day on which it is used, as 2026-05-01.")
    valid_until: str | None = flag(None, "The last day on which it is used, as 2026-05-31.")


@dataclass(kw_only=True)
class FactFlags(LabelFlags):
    """A new fact's optional fields. They are also keys of the body of `POST /facts`."""

    subject: str | None = flag(None, "What the fact is about.")
    aliases: list[str] | None = flag(
        None, "Another name of the subject. Repeat the flag for each.", "--alias"
    )
    wordings: list[str] | None = flag(
        None, "Another question that the fact answers. Repeat the flag for each."
    )
    outdated: list[str] | None = flag(
        None, "What a model says in the target's place. Repeat the flag for each."
    )
    verbatim: bool | None = flag(None, "Reply to this question with the target itself.")


@dataclass(kw_only=True)
class GateFlags:
    gate: str = flag(
        "judge", "judge, similarity, an adapter from `memory train`, or module:object."
    )
    threshold: float = flag(
        DEFAULT_THRESHOLD, "The lowest score of a fact that is used.", min=0, max=1
    )
    device: int | str | None = flag(None, _DEVICE)

    def open(self, path: Path) -> "disco_edit.Memory":
        device = self.device or 0
        return disco_edit.Memory(path, gate=self.gate, threshold=self.threshold, device=device)


@dataclass(kw_only=True)
class ModelFlags:
    dtype: Dtype = "auto"
    device: int | str | None = flag(None, _DEVICE)
    model_parallel: bool = flag(
        False, "Spread a large model over the accelerators.", "--model-parallel"
    )
    trust_remote_code: TrustRemoteCode = False

    def load(self, name: str, note: Note) -> tuple[Any, Any]:
        """Load a model and its tokenizer, and say so."""
        from disco_edit.decoding.loading import load_model, loading_note

        note(loading_note(name, self.device or 0, self.dtype))
        flags = {"model_parallel": self.model_parallel, "trust_remote_code": self.trust_remote_code}
        return load_model(name, self.device or 0, self.dtype, editable=False, **flags)


@dataclass(kw_only=True)
class UpstreamFlags:
    upstream: str | None = flag(
        None,
        f"The base URL of another server to ask. Its key is read from {UPSTREAM_KEY}.",
        callback=_base_url,
    )
    upstream_key_header: str | None = flag(
        None, "The header for that key, such as Azure's api-key.", callback=_header_name
    )
    timeout: float = flag(300, "The upstream's longest silence, in s.", min=0.1)

    def open(self, model: str | None, continues: bool = False) -> "Upstream":
        """By default, requests go to the first model that the upstream lists."""
        from disco_edit.answering.upstream import Upstream

        url, key = str(self.upstream), key_in(UPSTREAM_KEY)
        upstream = Upstream(url, key, self.timeout, continues, self.upstream_key_header)
        return upstream.asking(model or upstream.first_model())


@dataclass(kw_only=True)
class ChatFlags:
    chat: bool | None = flag(None, "Use the chat template; by default, if there is one.")
    template_options: dict[str, Any] | None = flag(
        None,
        f"For the chat template, such as {_TEMPLATE_EXAMPLE}.",
        metavar="JSON",
        callback=_template_options,
    )


@dataclass(kw_only=True)
class EditorFlags(GateFlags, ChatFlags, ModelFlags):
    def load(self, name: str, note: Note) -> tuple[Any, Any]:
        from disco_edit.decoding.text import mode_note

        model, tokenizer = super().load(name, note)
        if mode := mode_note(tokenizer, self.chat):
            note(mode)
        return model, tokenizer

    def editor(self, loaded: tuple[Any, Any], **options: Any) -> "disco_edit.Editor":
        template = self.template_options
        return disco_edit.Editor(*loaded, chat=self.chat, template_options=template, **options)


@dataclass(kw_only=True)
class SamplingFlags:
    temperature: float | None = flag(None, "Sample at this temperature.")
    top_k: int | None = flag(None, "Sample among the k best tokens.")
    top_p: float | None = flag(None, "Sample from the nucleus of this mass.")
    typical_p: float | None = flag(None, "Sample from the typical set of this mass.")
    seed: Seed = 0

    def sampling_options(self) -> dict[str, Any]:
        names = "temperature", "top_k", "top_p", "typical_p"
        return given(**{name: getattr(self, name) for name in names})

    def sampling(self, **defaults: Any) -> "Sampling | None":
        """None, for greedy decoding, if there is neither a flag nor a default."""
        from disco_edit.decoding.sampling import Sampling

        options = defaults | self.sampling_options()
        return Sampling(seed=self.seed, **options) if options else None


@dataclass(kw_only=True)
class ContextFlags(SamplingFlags):
    alpha: Alpha = None
    lam: float | None = flag(None, "COIECD's λ, in (0, 1]; 0.25 unless set.")
    lower_bound: bool = flag(True, "COIECD's lower bound.")
    upper_bound: bool = flag(True, "COIECD's upper bound.")
    prompts: Path | None = flag(None, "A YAML file with templates: informed and plain.")
    samples: int = flag(40, "The answers that SC draws.", min=1, max=10_000)

    def rule_options(self) -> dict[str, Any]:
        bounds = {"lower_bound": self.lower_bound, "upper_bound": self.upper_bound}
        return given(alpha=self.alpha, lam=self.lam) | bounds


def with_groups(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Show typer a command's dataclass parameters as their flags, but for those in `without`.

    Groups may share a flag. A parameter with the name of a group's flag takes that flag's place.
    """

    def decorate(command: Command) -> Command:
        own, shown = signature(command).parameters, dict[str, Parameter]()
        groups = {name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)}
        for name, parameter in own.items():
            for one in _flags(groups[name]) if name in groups else [parameter]:
                shown[one.name] = own.get(one.name, one)

        @wraps(command)
        def expanded(**values: Any) -> None:
            for name, group in groups.items():
                flags = {one.name: values.get(one.name) for one in fields(group)}
                values[name] = build(own[name].annotation, {}, command.__name__, flags)
            command(**{name: values[name] for name in own})

        taken = [one for name, one in shown.items() if name not in without]
        vars(expanded)["__signature__"] = Signature(taken)
        return expanded

    return decorate


def _flags(group: Any) -> Iterator[Parameter]:
    """The fields that have an `Option`. A subclass's come first, since they matter most."""
    types, known = get_type_hints(group), {one.name: one for one in fields(group)}
    for name in dict.fromkeys(name for base in group.__mro__ for name in get_annotations(base)):
        hint, default = known[name].type, known[name].default
        if option := known[name].metadata.get("flag"):
            kind, default = (str, None) if types[name] in _TAKEN_AS_TEXT else (types[name], default)
            hint = Annotated[kind, option]
        if get_origin(hint) is Annotated:
            default = Parameter.empty if default is MISSING else default
            yield Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint)
