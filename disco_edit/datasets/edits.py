"""Edits from a benchmark or a user's file. The flat layouts are here, and the rest in `layouts`."""

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, PlainValidator

from disco_edit.core.dates import optional_date
from disco_edit.core.errors import InputError, field_error
from disco_edit.core.facts import OPTIONAL
from disco_edit.core.files import BUNDLED
from disco_edit.core.pauses import giving_way
from disco_edit.datasets.catalog import EDITS, locate
from disco_edit.datasets.layouts import (
    SUB_QUESTIONS,
    CounterFact,
    Groups,
    MQuAKE,
    Zsre,
    multilingual,
    probe_group,
    with_paragraphs,
)
from disco_edit.datasets.records import DETAILS, Edit, Probe
from disco_edit.formats.blocks import FULL_STOP
from disco_edit.formats.sources import (
    Aliases,
    Boolean,
    Items,
    OptionalText,
    Records,
    Text,
    Validator,
    named_records,
    read_records,
)
from disco_edit.formats.tables import Schema

# Fields of the benchmarks and of EasyEdit that nothing here needs.
_UNUSED = (
    *("id", "case_id", "loc_prompt", "target_neg"),
    *("cond", "pred"),  # zsRE
    *("pararel_idx", "attribute_prompts"),  # CounterFact
    "source",  # QAEdit
)
_UNUSED_IN_MQUAKE = (
    *("answer", "answer_alias", "answer_extended", "single_hops", "new_single_hops", "orig"),
)
_SYNONYMS = {
    "prompt": ("question", "fact", "sentence"),
    "target_new": (
        *("target", "new_target", "new_answer"),
        *("corrected_answer", "correct_answer", "correction", "answer"),
    ),
    "rephrase_prompt": (
        *("rephrase", "rephrase_prompts", "paraphrase", "paraphrases", "paraphrase_prompts"),
        "para_question",
    ),
    "ground_truth": ("target_old",),
}
_NO_GROUND_TRUTH = "<|endoftext|>"  # EasyEdit's placeholder


def read_edits(
    source: str | Path,
    *,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    unstructured: bool = False,
) -> list[Edit]:
    """The edits of a benchmark, by name, or of a file. `columns` maps fields to its columns.

    With `unstructured`, the targets are AKEW's paragraphs.
    """
    records, _ = read_records(locate(source, EDITS), SCHEMA.with_columns(columns), encoding)
    return parse_edits(records, unstructured=unstructured)


def read_pool(source: str | Path | None = None) -> list[Edit]:
    """Edits to draw demonstrations from: those with a target, or the built-in ones for None."""
    path = BUNDLED / "data" / "pool.json" if source is None else locate(source, EDITS)
    if not (pool := parse_edits(read_records(path, SCHEMA)[0], skip_empty=True)):
        raise InputError(f"{path}: every record's target is empty. Fill in at least one.")
    return pool


def edits_from_records(
    records: Iterable[Mapping[str, Any]], origin: str, *, skip_empty: bool = False
) -> list[Edit]:
    """Edits from records in memory, which messages call `{origin}: record {n}`."""
    return parse_edits(named_records(records, origin, SCHEMA), skip_empty=skip_empty)


class _WrittenProbe(BaseModel, extra="forbid"):
    prompt: Text = Field(validation_alias=AliasChoices("prompt", "loc"))
    ground_truth: Aliases = Field(
        (), validation_alias=AliasChoices("ground_truth", "answer", "loc_ans")
    )


def _as_groups(name: str) -> BeforeValidator:
    """QAEdit and CKnowEdit have one list of probes, which becomes the group of this name."""

    def named(value: object) -> object:
        return {name: [one for one in value if one]} if isinstance(value, list) else value

    return BeforeValidator(named)


def _as_probes(group: object) -> object:
    """EasyEdit writes a group as one probe, or as parallel lists; KnowEdit as a list of probes."""
    if not isinstance(group, Mapping):
        return [] if group is None else group
    prompts, answers = group.get("prompt"), group.get("ground_truth")
    if not isinstance(prompts, (list, tuple)):
        return [group] if any(group.values()) else []
    if answers is None:
        answers = [None] * len(prompts)
    elif len(prompts) == 1:
        answers = answers if isinstance(answers, (list, tuple)) and len(answers) == 1 else [answers]
    if not isinstance(answers, (list, tuple)) or len(answers) != len(prompts):
        raise ValueError(f"has {len(prompts)} prompts. Give 'ground_truth' one answer for each.")
    pairs = zip(prompts, answers, strict=True)
    return [{**group, "prompt": prompt, "ground_truth": answer} for prompt, answer in pairs]


_Date = Annotated[str | None, PlainValidator(optional_date)]
_Named = dict[Text, Annotated[list[_WrittenProbe], BeforeValidator(_as_probes)]]


class _FlatEdit(BaseModel):
    """Flat CounterFact and a user's columns; with named groups, KnowEdit and EasyEdit."""

    prompt: Text
    target_new: OptionalText
    subject: OptionalText = None
    aliases: Items = ()
    wordings: Items = ()
    verbatim: Boolean = False
    outdated: Items = ()
    scope: OptionalText = None
    valid_from: _Date = None
    valid_until: _Date = None
    ground_truth: Aliases = ()
    rephrase_prompt: Aliases = ()
    rephrase: Aliases = ()
    locality_prompt: OptionalText = None
    locality_ground_truth: Aliases = ()
    portability_prompt: OptionalText = None
    portability_ground_truth: Aliases = ()
    locality: Annotated[_Named | None, _as_groups("neighborhood")] = None
    portability: Annotated[_Named | None, _as_groups("one_hop")] = None

    def edit(self, where: str) -> Edit:
        old = [answer for answer in self.ground_truth if answer != _NO_GROUND_TRUTH]
        paraphrases = [self._filled(text) for text in (*self.rephrase_prompt, *self.rephrase)]
        if "{}" in self.prompt and not self.subject:
            problem = "has {}, which stays as it is because 'subject' is empty."
            warnings.warn(str(field_error(where, ("prompt",), problem)), stacklevel=2)
        values = dict(self) | {"wordings": tuple(map(self._filled, self.wordings))}
        return Edit(
            self._filled(self.prompt),
            self.target_new or "",
            rephrase=next(iter(paraphrases), None),
            paraphrases=tuple(paraphrases) if len(paraphrases) > 1 else (),
            subject=self.subject,
            aliases=self.aliases,
            details={name: values[name] for name in sorted(DETAILS) if values[name]},
            old_target=old[0] if old else None,
            locality=self._groups("locality", "neighborhood", where),
            portability=self._groups("portability", "one_hop", where),
        )

    def _filled(self, text: str) -> str:
        """The text with the subject for `{}`, unless it names the subject already."""
        if not self.subject or "{}" not in text:
            return text
        named = re.search(rf"(?<!\w){re.escape(self.subject)}(?!\w)", text)
        return text if named else text.replace("{}", self.subject)

    def _groups(self, kind: str, default: str, where: str) -> Groups:
        """The probes of one kind, from its two columns and from its named groups."""
        prompt_field, answer_field = f"{kind}_prompt", f"{kind}_ground_truth"
        prompt, answers = getattr(self, prompt_field), getattr(self, answer_field)
        needs_answer = kind == "portability"
        if (answers and not prompt) or (needs_answer and prompt and not answers):
            empty, full = (answer_field, prompt_field) if prompt else (prompt_field, answer_field)
            raise field_error(where, (empty,), f"is empty, but {full!r} is not. Fill in both.")
        groups = probe_group(default, prompt and self._filled(prompt), answers)
        for name, written in (getattr(self, kind) or {}).items():
            probes = tuple(
                Probe(self._filled(probe.prompt), probe.ground_truth)
                for probe in written
                if probe.ground_truth or not needs_answer
            )
            if len(probes) < len(written):
                problem = "a probe has no 'ground_truth' to be scored against, and is left out."
                warnings.warn(str(field_error(where, (kind, name), problem)), stacklevel=2)
            if probes:
                groups[name] = groups.get(name, ()) + probes
        return groups


class _WikiBio(_FlatEdit):
    prompt: Text = Field(alias="text")
    target_new: OptionalText = Field(alias="labels")
    subject: OptionalText = Field(alias="concept")


class _Unke(_FlatEdit):
    sub_question: list[Text]
    sub_answer: list[Text]

    def edit(self, where: str) -> Edit:
        if len(self.sub_answer) != (count := len(self.sub_question)):
            problem = (
                f"has {len(self.sub_answer)} answers for {count} questions. Give one for each."
            )
            raise field_error(where, ("sub_answer",), problem)
        edit = super().edit(where)
        probes = tuple(map(Probe, self.sub_question, zip(self.sub_answer)))
        groups = {SUB_QUESTIONS: probes} if probes else {}
        return replace(edit, portability={**edit.portability, **groups})


SCHEMA = Schema(
    [key for key in _FlatEdit.model_fields if key not in ("rephrase", "locality", "portability")],
    _SYNONYMS,
    others=("src", "alt", "requested_rewrite"),
)
_TARGET_FIELD: dict[type, tuple[str | int, ...]] = {
    _WikiBio: ("labels",),
    Zsre: ("alt",),
    CounterFact: ("requested_rewrite", "target_new", "str"),
    MQuAKE: ("requested_rewrite", 0, "target_new", "str"),
}


def parse_edits(
    records: Records,
    *,
    skip_empty: bool = False,
    sentences: bool = False,
    unstructured: bool = False,
) -> list[Edit]:
    """A record without a target is refused, unless it may be skipped or be a whole sentence."""
    validators = Validator(_UNUSED), Validator((*_UNUSED, *_UNUSED_IN_MQUAKE))
    edits, unread = [], []
    for position, (where, fields) in enumerate(giving_way(records)):
        if sentences and fields.keys() <= {"id", "prompt", *OPTIONAL}:
            fields = {"target_new": "", **fields}
        by_language = {}
        for language, (place, part) in _languages(fields, where).items():
            layout = _layout(part)
            record = validators[layout is MQuAKE](layout, part, place)
            by_language[language] = record.edit(place)
        edit = multilingual(by_language)
        rewrites = record.rewrites() if isinstance(record, CounterFact | MQuAKE) else {}
        if unstructured:
            edit = with_paragraphs(edit, rewrites, where)
        elif any(rewrite.paragraph for rewrite in rewrites.values()):
            unread.append(where)
        if edit.target or (sentences and FULL_STOP.search(edit.prompt)):
            edits.append(replace(edit, case_id=position, source=where))
        elif not skip_empty:
            advice = "end a whole sentence with a full stop" if sentences else "remove the record"
            problem = f"is empty. Fill in the new answer, or {advice}."
            raise field_error(where, _TARGET_FIELD.get(layout, ("target_new",)), problem)
    if unread:
        warnings.warn(
            f"{unread[0]}: the paragraph in 'fact_new_uns' is not used, in {len(unread)} record(s) "
            "from here on. `run --unstructured` takes it as the target, in place of 'target_new'.",
            stacklevel=2,
        )
    return edits


def _languages(fields: Mapping[str, Any], where: str) -> dict[str, tuple[str, Mapping[str, Any]]]:
    """MzsRE has a zsRE record under each language's code. Any other record is its own one part."""
    if fields and all(isinstance(part, Mapping) and "src" in part for part in fields.values()):
        return {language: (f"{where}, {language!r}", part) for language, part in fields.items()}
    return {"": (where, fields)}


def _layout(fields: Mapping[str, Any]) -> type[_FlatEdit | Zsre | CounterFact | MQuAKE]:
    if "requested_rewrite" in fields:
        return MQuAKE if isinstance(fields["requested_rewrite"], list) else CounterFact
    if "prompt" in fields:
        return _Unke if fields.keys() & {"sub_question", "sub_answer"} else _FlatEdit
    if fields.keys() & {"src", "alt"}:
        return Zsre
    return _WikiBio if fields.keys() >= {"text", "concept"} else _FlatEdit
