"""A scored edit, read from and written in the layout of the DISCO authors' results.json."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    TypeAdapter,
    model_validator,
)

from disco_edit.core.errors import InputError, validating
from disco_edit.datasets.edits import edits_from_records
from disco_edit.datasets.records import Edit, Kind, Probe
from disco_edit.evaluation.metrics import token_accuracy, word_scores
from disco_edit.evaluation.results import FORMAT_VERSION, FormatVersion

T = TypeVar("T")

Key = tuple[str, str]
"""A kind of probe, and a group."""
Step = tuple[str, FiniteFloat, FiniteFloat | None, str]
"""A token, its probability in the edited and the original stream, and the clamps that applied."""

_OWN = (("reliability", "rewrite"), ("generality", "rephrase"))
_TEXTS = TypeAdapter(list[str])
_TOKENS = TypeAdapter(list[Annotated[list[int], Field(min_length=1)]])


def _first(value: Any) -> Any:
    """The authors' files hold some values as lists of one."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


_SavedText = Annotated[str | None, BeforeValidator(_first)]


class ProbeResult(BaseModel):
    """One probe's prediction and reference. EasyEdit records the accuracy alone."""

    acc: Annotated[float, BeforeValidator(_first), Field(ge=0, le=1)]
    text: _SavedText = Field(None, validation_alias=AliasChoices("ans", "post"))
    reference: _SavedText = Field(None, validation_alias=AliasChoices("target", "pre"))
    aliases: list[str] = []
    ids: list[int] | None = Field(None, validation_alias=AliasChoices("ans_ids", "post_ids"))
    reference_ids: list[int] | None = Field(
        None, validation_alias=AliasChoices("target_ids", "targ_ids", "pre_ids")
    )
    probs: list[float] = Field([], validation_alias=AliasChoices("ans_prob", "post_prob"))
    trace: list[Step] = []
    divergence: float | None = None
    facts: list[str] | None = None
    found: bool = False
    cut: bool | None = None
    """Whether a generated answer ran into its limit. Other programs' files do not say."""
    # These are saved for the authors' scripts. No score reads them.
    reference_probs: list[float] = []
    gold_ids: list[int] = []
    gold_probs: list[float] = []

    @model_validator(mode="before")
    @classmethod
    def _from_accuracy(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"acc": value}


class Contrast(BaseModel):
    """The mean log-likelihood of a token of the new and of the old answer, after one prompt."""

    kind: Kind
    prompt: str
    new: FiniteFloat
    old: FiniteFloat
    pre_new: FiniteFloat
    pre_old: FiniteFloat

    def succeeds(self, edited: bool) -> bool:
        new, old = (self.new, self.old) if edited else (self.pre_new, self.pre_old)
        return old > new if self.kind == "locality" else new > old


Phase = dict[Key, list[ProbeResult]]
_RESULTS = TypeAdapter(list[ProbeResult])


class _Layout(BaseModel):
    format_version: FormatVersion = FORMAT_VERSION
    protocol: Literal["paper", "generate"] = "paper"
    pre: dict[str, Any] = {}
    post: dict[str, Any]
    requested_rewrite: Any = None
    log_likelihoods: list[Contrast] = []


@dataclass(frozen=True)
class Case:
    protocol: str
    pre: Phase
    post: Phase
    edit: Edit | None = None
    seconds: float = 0.0
    stored: dict[str, Any] = field(default_factory=dict)
    """A case that was read from a file has its record there, in place of an `edit`."""
    contrasts: Sequence[Contrast] = ()


def parse(cases: Any, origin: object) -> list[Case]:
    if not isinstance(cases, list) or not cases:
        raise InputError(f"{origin}: expected a list of cases, each with 'pre' and 'post'.")
    parsed = [_case(case, f"{origin}: record {n}") for n, case in enumerate(cases, start=1)]
    if len({case.protocol for case in parsed}) > 1:
        raise InputError(f"{origin}: the cases mix both protocols. Score each run on its own.")
    return parsed


def _case(case: Any, place: str) -> Case:
    with validating(place):
        layout = _Layout.model_validate(case)
    if "rewrite_gen_content" in layout.post:
        return Case("generate", *_generated(layout, place), stored=case)
    pre, post = _phases(layout, "_acc", _probe_results, place)
    if not post:
        raise InputError(f"{place}: field 'post' has no scores, such as 'rewrite_acc'.")
    # The easyeditor package's batch_edit leaves locality as the tokens before and after.
    before, after = _phases(layout, "_output", _TOKENS.validate_python, place)
    for key in (before.keys() & after.keys()) - post.keys():
        if list(map(len, before[key])) != list(map(len, after[key])):
            raise InputError(
                f"{place}: field '{key[1]}_output' differs in length before and after."
            )
        post[key] = _probe_results(list(map(token_accuracy, after[key], before[key])))
    return Case(layout.protocol, pre, post, stored=case, contrasts=layout.log_likelihoods)


def _probe_results(value: Any) -> list[ProbeResult]:
    if isinstance(value, list):
        return _RESULTS.validate_python(value)
    return [ProbeResult.model_validate(value)]


def _generated(layout: _Layout, place: str) -> tuple[Phase, Phase]:
    """EasyEdit's `generate-text` and `LLM-judge` record answers; the request has the gold ones."""
    edit = edits_from_records([layout.requested_rewrite], f"{place}: 'requested_rewrite'")[0]
    pre, post = _phases(layout, "_gen_content", _TEXTS.validate_python, place)
    golds: dict[Key, list[tuple[str, ...]]] = {key: [(edit.target,)] for key in _OWN}
    golds |= {("portability", g): [p.answers for p in own] for g, own in edit.portability.items()}
    golds |= {key: [(text,) for text in pre[key]] for key in pre if key[0] == "locality"}

    def scored(key: Key, texts: list[str]) -> list[ProbeResult]:
        if len(texts) != len(golds[key]):
            raise InputError(
                f"{place}: field '{key[1]}_gen_content' has {len(texts)} answers, "
                f"but {len(golds[key])} to compare them with."
            )
        return [
            ProbeResult.model_validate(
                {"acc": word_scores(t, g)["em"], "ans": t, "target": g[0], "aliases": g[1:]}
            )
            for t, g in zip(texts, golds[key], strict=True)
        ]

    before, after = ({k: scored(k, v) for k, v in own.items() if k in golds} for own in (pre, post))
    return before, after


def _phases(
    layout: _Layout, suffix: str, read: Callable[[Any], T], place: str
) -> tuple[dict[Key, T], dict[Key, T]]:
    """The fields that end in `suffix`, before and after the edit."""
    found: dict[str, dict[Key, T]] = {"pre": {}, "post": {}}
    for name, values in found.items():
        for key, path, value in _fields(getattr(layout, name), suffix, place, name):
            with validating(place, name, *path):
                values[key] = read(value)
    return found["pre"], found["post"]


def _fields(
    phase: Mapping[str, Any], suffix: str, place: str, name: str
) -> Iterator[tuple[Key, list[str], Any]]:
    for key in _OWN:
        if (label := key[1] + suffix) in phase:
            yield key, [label], phase[label]
    for kind in ("locality", "portability"):
        if not isinstance(groups := phase.get(kind) or {}, dict):
            raise InputError(f"{place}: field '{name}.{kind}': expected an object of groups.")
        for label, value in groups.items():
            if label.endswith(suffix):
                yield (kind, label.removesuffix(suffix)), [kind, label], value


def case_to_json(case: Case) -> dict[str, Any]:
    if case.edit is None:
        return case.stored
    contrasts = [contrast.model_dump() for contrast in case.contrasts]
    return {
        "case_id": case.edit.case_id,
        "format_version": FORMAT_VERSION,
        "protocol": case.protocol,
        "requested_rewrite": _request_to_json(case.edit),
        "time": case.seconds,
        "pre": _phase_to_json(case.pre, ["portability"]),
        "post": _phase_to_json(case.post, ["locality", "portability"]),
        **({"log_likelihoods": contrasts} if contrasts else {}),
    }


def _phase_to_json(phase: Phase, grouped_kinds: Sequence[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {kind: {} for kind in grouped_kinds}
    for (kind, group), probes in phase.items():
        written = [_probe_to_json(result, kind == "locality") for result in probes]
        fields.get(kind, fields)[f"{group}_acc"] = _unwrapped(written)
    return fields


def _probe_to_json(result: ProbeResult, locality: bool) -> dict[str, Any]:
    if locality:
        fields = {
            "pre": [result.reference],
            "post": [result.text],
            "acc": result.acc,
            "pre_ids": result.reference_ids,
            "post_ids": result.ids,
            "pre_prob": _rounded(result.reference_probs),
            "post_prob": _rounded(result.probs),
            "golden_ids": result.gold_ids,
            "golden_probs": _rounded(result.gold_probs),
        }
    else:
        fields = {
            "ans": result.text,
            "target": result.reference,
            "acc": result.acc,
            "ans_ids": result.ids,
            "ans_prob": _rounded(result.probs),
            "target_ids": result.reference_ids,
            "targ_prob": _rounded(result.gold_probs),
        }
    ours = {"aliases", "divergence", "trace", "facts", "found", "cut"}
    return fields | result.model_dump(
        mode="json", include=ours, exclude_unset=True, exclude_none=True
    )


def _request_to_json(edit: Edit) -> dict[str, Any]:
    """The edit as EasyEdit writes a request."""

    def group(probes: Sequence[Probe]) -> dict[str, Any]:
        golds = [next(iter(probe.answers), "") for probe in probes]
        return {"prompt": _unwrapped([p.prompt for p in probes]), "ground_truth": _unwrapped(golds)}

    further = [{"prompt": fact.prompt, "target_new": fact.target} for fact in edit.further]
    optional = {"subject": edit.subject, "rephrase_prompt": edit.rephrase, "further": further}
    return {
        "prompt": edit.prompt,
        "target_new": edit.target,
        "ground_truth": edit.old_target,
        **{key: value for key, value in optional.items() if value},
        "locality": {name: group(probes) for name, probes in edit.locality.items()},
        "portability": {name: group(probes) for name, probes in edit.portability.items()},
    }


def _unwrapped(values: list[Any]) -> Any:
    """A group of one probe is written without a list around it."""
    return values[0] if len(values) == 1 else values


def _rounded(probs: Sequence[float]) -> list[float]:
    return [round(p, 4) for p in probs]
