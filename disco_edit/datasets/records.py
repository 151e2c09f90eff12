"""The records that every reader produces."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from disco_edit.core.facts import OPTIONAL, Fact, new_fact

Kind = Literal["reliability", "generality", "locality", "portability"]

DETAILS = OPTIONAL - {"subject", "aliases", "source"}


@dataclass(frozen=True)
class Probe:
    """A question that tests an edit. The first answer is the gold one; the rest are aliases.

    Only a locality probe may have no answer, since it is scored against the unedited model.
    """

    prompt: str
    answers: tuple[str, ...]


@dataclass(frozen=True)
class Edit:
    """A new fact, `prompt` → `target`, with the probes that test it, by group name."""

    prompt: str
    target: str
    rephrase: str | None = None
    subject: str | None = None
    old_target: str | None = None
    locality: Mapping[str, tuple[Probe, ...]] = field(default_factory=dict)
    portability: Mapping[str, tuple[Probe, ...]] = field(default_factory=dict)
    further: tuple["Edit", ...] = ()
    """Facts that change together with this one, as in MQuAKE."""
    case_id: int = 0
    """The record's position in its file, from 0."""
    source: str = field(default="the edit", compare=False, repr=False)
    """How a message names the record, such as `edits.csv: record 12`. A run's digest is that of
    `repr`, and must stay the same when the file moves."""
    aliases: tuple[str, ...] = ()
    """Other names of the subject."""
    paraphrases: tuple[str, ...] = ()
    """Where a record has several, all that the success scores use in place of `rephrase`."""
    neighbors: tuple[str, ...] = ()
    """Prompts about other subjects that have the old target, for the same scores."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Those of `DETAILS` that are set, such as `wordings`. A memory stores them; none is probed."""

    @property
    def facts(self) -> tuple["Edit", ...]:
        return (self, *self.further)

    def probes(self) -> Iterator[tuple[Kind, str, Probe]]:
        """Each probe with its kind and group. The prompt and its paraphrase are probes too."""
        yield "reliability", "rewrite", Probe(self.prompt, (self.target,))
        if self.rephrase:
            yield "generality", "rephrase", Probe(self.rephrase, (self.target,))
        for group, probes in self.locality.items():
            yield from (("locality", group, probe) for probe in probes)
        for group, probes in self.portability.items():
            yield from (("portability", group, probe) for probe in probes)

    def contrasts(self) -> Iterator[tuple[Kind, str, str]]:
        """Each prompt of the success scores, with the answer that the target competes with."""
        if not (old := self.old_target) or old.strip() == self.target.strip():
            return
        yield "reliability", self.prompt, old
        for prompt in self.paraphrases or filter(None, [self.rephrase]):
            yield "generality", prompt, old
        yield from (("locality", prompt, old) for prompt in self.neighbors)
        for group in () if self.neighbors else self.locality.values():
            yield from (("locality", p.prompt, p.answers[0]) for p in group if p.answers)

    def stripped(self) -> "Edit":
        """Without spaces around any prompt or answer, since such a space becomes a token."""

        def strip(groups: Mapping[str, tuple[Probe, ...]]) -> dict[str, tuple[Probe, ...]]:
            return {
                name: tuple(Probe(p.prompt.strip(), tuple(map(str.strip, p.answers))) for p in own)
                for name, own in groups.items()
            }

        return replace(
            self,
            prompt=self.prompt.strip(),
            target=self.target.strip(),
            rephrase=self.rephrase and self.rephrase.strip(),
            old_target=self.old_target and self.old_target.strip(),
            paraphrases=tuple(map(str.strip, self.paraphrases)),
            neighbors=tuple(map(str.strip, self.neighbors)),
            locality=strip(self.locality),
            portability=strip(self.portability),
            further=tuple(fact.stripped() for fact in self.further),
        )

    def shown(self, generating: bool) -> "Edit":
        """What a method may know: the facts, and under teacher forcing also the paraphrase."""
        if not generating:
            return replace(self, locality={}, portability={}, paraphrases=(), neighbors=())
        return Edit(
            self.prompt, self.target, subject=self.subject, further=self.further, source=self.source
        )


@dataclass(frozen=True)
class Question:
    """A question about a passage. The passage may be empty; no answers means unanswerable."""

    id: str
    question: str
    context: str
    answers: tuple[str, ...]
    yes_no: bool = False
    prompts: tuple[str, str] | None = None
    """The informed and the plain prompt, where the file has them written out."""
    source: str = field(default="the question", compare=False, repr=False)
    """How a message names the record, such as `questions.csv: record 12`."""


def facts_of(edits: Iterable[Edit]) -> list[Fact]:
    """An edit's paraphrases are probes that test it, so they never become wordings."""
    blank = dict.fromkeys(DETAILS, "")  # a field that is left out would keep its stored value
    return [
        new_fact(fact.prompt, fact.target or None, fact.subject, edit.source, **fields)
        for edit in edits
        for fact in edit.facts
        for fields in [blank | {"aliases": fact.aliases, **fact.details}]
    ]
