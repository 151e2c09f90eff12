"""The records of zsRE and MzsRE, of nested CounterFact and MQuAKE, and of AKEW's forms of those.

Each layout gives its prompt, its target, its paraphrase and its other probes in these fields:

- zsRE: `src`, `alt`, `rephrase`, `loc` with `loc_ans`, and `New Question` with `New Answer`.
- Nested CounterFact: `requested_rewrite.prompt`, `target_new.str`, the first of
  `generation_prompts`, and the first of `neighborhood_prompts` with `target_true`.
- MQuAKE: a list of such rewrites, and `questions` with `new_answer` and its aliases.
- QAEdit: `prompt`, `target`, `rephrase`, and a list of `loc` with `loc_ans`.
- CKnowEdit: `prompt`, `target_new`, the first of `rephrase`, and lists of `prompt` with `answer`.
- UnKE: `question`, `answer`, `para_question`, and `sub_question` with `sub_answer`.
- WikiBio: `text` with its subject in `concept`, `labels`, and named groups.

The last four are flat, and `edits` reads them. To add a layout, write a pydantic model of one
record with a method `edit`. In `edits`, let `_layout` know it by its fields, and put its target's
field into `_TARGET_FIELD`. A benchmark's address and checksum go in data/benchmarks.json.
"""

from collections.abc import Mapping
from dataclasses import replace

from pydantic import BaseModel, Field

from disco_edit.core.errors import FieldPath, InputError, field_error
from disco_edit.datasets.records import Edit, Probe
from disco_edit.formats.sources import Aliases, OptionalText, Text, aliases

Groups = dict[str, tuple[Probe, ...]]

SUB_QUESTIONS = "sub_questions"
"""The group of questions about the parts of a long target."""


class _OneHop(BaseModel):
    question: Text = Field(alias="New Question")
    answer: Text = Field(alias="New Answer")


class Zsre(BaseModel):
    src: Text
    alt: OptionalText
    subject: OptionalText = None
    answers: Aliases = ()
    rephrase: Aliases = ()
    loc: OptionalText = None
    loc_ans: Aliases = ()
    portability: _OneHop | None = None

    def edit(self, where: str) -> Edit:
        return Edit(
            self.src,
            self.alt or "",
            rephrase=next(iter(self.rephrase), None),
            paraphrases=self.rephrase if len(self.rephrase) > 1 else (),
            subject=self.subject,
            old_target=self.answers[0] if self.answers else None,
            locality=probe_group("neighborhood", self.loc, self.loc_ans),
            portability=_one_hop(self.portability),
        )


def multilingual(by_language: Mapping[str, Edit]) -> Edit:
    """MzsRE: the edit is made in English, or else in the first language. The others are probes."""
    (_, edit), *translations = sorted(by_language.items(), key=lambda item: item[0] != "en")
    locality, portability = dict(edit.locality), dict(edit.portability)
    for language, translation in translations:
        for kind, group, probe in translation.probes():
            if not all(probe.answers):  # the translation's target is empty
                continue
            groups, name = locality if kind == "locality" else portability, f"{language}_{group}"
            groups[name] = (*groups.get(name, ()), probe)
    return replace(edit, locality=locality, portability=portability)


class _Triple(BaseModel):
    subject: OptionalText
    prompt: Text
    target: Aliases


class _Target(BaseModel):
    text: OptionalText = Field(alias="str")


class _RequestedRewrite(BaseModel):
    prompt: Text
    subject: Text
    target_new: _Target
    target_true: _Target | None = None
    paragraph: OptionalText = Field(None, alias="fact_new_uns")
    triples: list[_Triple] = Field([], alias="unsfact_triplets_GPT")

    def edit(self) -> Edit:
        return Edit(
            self.prompt.replace("{}", self.subject),
            self.target_new.text or "",
            subject=self.subject,
            old_target=self.target_true.text if self.target_true else None,
        )


class CounterFact(BaseModel):
    requested_rewrite: _RequestedRewrite
    generation_prompts: Aliases = ()
    paraphrase_prompts: Aliases = ()
    neighborhood_prompts: Aliases = ()
    portability: _OneHop | None = None

    def rewrites(self) -> dict[FieldPath, _RequestedRewrite]:
        return {("requested_rewrite",): self.requested_rewrite}

    def edit(self, where: str) -> Edit:
        edit = self.requested_rewrite.edit()
        neighbor = next(iter(self.neighborhood_prompts), None)
        return replace(
            edit,
            rephrase=next(iter(self.generation_prompts), None),
            paraphrases=self.paraphrase_prompts,
            neighbors=self.neighborhood_prompts,
            locality=probe_group("neighborhood", neighbor, aliases(edit.old_target)),
            portability=_one_hop(self.portability),
        )


class MQuAKE(BaseModel):
    requested_rewrite: list[_RequestedRewrite] = Field(min_length=1)
    questions: Aliases
    new_answer: Text
    new_answer_alias: Aliases = ()

    def rewrites(self) -> dict[FieldPath, _RequestedRewrite]:
        return {("requested_rewrite", n): one for n, one in enumerate(self.requested_rewrite)}

    def edit(self, where: str) -> Edit:
        first, *further = (replace(one.edit(), source=where) for one in self.requested_rewrite)
        for number, edit in enumerate(further, start=1):
            if not edit.target:
                place = ("requested_rewrite", number, "target_new", "str")
                raise field_error(where, place, "is empty. Fill in the new answer.")
        answers = aliases([self.new_answer, self.new_answer_alias])
        probes = tuple(Probe(question, answers) for question in self.questions)
        groups = {"multi_hop": probes} if probes else {}
        return replace(first, further=tuple(further), portability=groups)


def with_paragraphs(
    edit: Edit, rewrites: Mapping[FieldPath, _RequestedRewrite], where: str
) -> Edit:
    """AKEW's unstructured edit: each target is a paragraph, whose triples are sub-questions."""
    if not rewrites:
        raise InputError(f"{where}: has no 'fact_new_uns', as AKEW does. Leave out --unstructured.")
    facts = []
    for fact, (place, rewrite) in zip(edit.facts, rewrites.items(), strict=True):
        if not rewrite.paragraph:
            problem = "is missing or empty. Fill it in, or leave out --unstructured."
            raise field_error(where, (*place, "fact_new_uns"), problem)
        facts.append(replace(fact, target=rewrite.paragraph, old_target=None))
    probes = tuple(
        Probe(triple.prompt.replace("{}", triple.subject or ""), triple.target)
        for rewrite in rewrites.values()
        for triple in rewrite.triples
        if triple.target
    )
    groups = {**edit.portability, SUB_QUESTIONS: probes} if probes else edit.portability
    return replace(facts[0], further=tuple(facts[1:]), portability=groups)


def probe_group(name: str, prompt: str | None, answers: tuple[str, ...]) -> Groups:
    return {name: (Probe(prompt, answers),)} if prompt else {}


def _one_hop(probe: _OneHop | None) -> Groups:
    return probe_group("one_hop", probe.question, (probe.answer,)) if probe else {}
