"""Going back to where a reply gives an outdated value, and writing on from there."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from disco_edit.answering.answer import Correction
from disco_edit.answering.backend import Backend, Steps, generate
from disco_edit.core.errors import UpstreamError
from disco_edit.core.facts import Fact
from disco_edit.core.text import mentions, words
from disco_edit.decoding.pairs import Outcome, Pair, Pending
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.rules import RULES, Rule
from disco_edit.decoding.text import Chat, Codec, Prompt
from disco_edit.recall import tuning
from disco_edit.recall.outdated import Sighting, Watch, has, is_phrase

Forcing = Literal["at once", "after a second try", "never"]

_SHORT = GenerationParams(12)  # an answer that is longer than this names nothing
_CUT = " ..."
_FILLERS = {"a", "an", "the", "it", "is", "was", "are", "in", "by", "of", "s"}
_QUOTE = re.compile(r'(?<!\\)"')


def short_answer(backend: Backend, prompt: Prompt) -> Steps[str]:
    """The unedited model's answer in a few words, with three dots if it was cut."""
    said = (yield from generate(backend, Pair.alone(prompt), _SHORT)).answer
    return said.text.rstrip(".") + _CUT * (said.finish_reason == "length")


@dataclass
class OwnAnswers:
    """What the unedited model says to a fact's prompt, as DISCO's V_out, or to a chain's hop."""

    prompt: Callable[[str], Prompt]
    known: dict[str, str] = field(default_factory=dict)

    def of_hop(self, backend: Backend, question: str) -> Steps[str]:
        said = yield from short_answer(backend, self.prompt(question))
        return "" if said.endswith(_CUT) else said

    def of_facts(self, backend: Backend, facts: Sequence[Fact]) -> Steps[list[str]]:
        """The outdated value of each fact, if it has one. A prompt is asked only once."""
        for prompt in (fact.prompt for fact in facts if fact.prompt not in self.known):
            self.known[prompt] = yield from short_answer(backend, self.prompt(prompt))
        return [outdated_value(fact, self.known[fact.prompt]) for fact in facts]


def outdated_value(fact: Fact, said: str) -> str:
    """The words of the model's answer that stand in the target's place, if they differ from it."""
    if said.endswith(_CUT) or mentions(said, fact.target):
        return ""
    known, parts = _FILLERS | set(words(fact.prompt)), said.split(", ")[0].split()
    while parts and set(words(parts[0])) <= known:
        del parts[0]
    value = " ".join(parts).strip("\"'`*")
    differs = not has(fact.target, value)
    return value if differs and is_phrase(value) and words(value) not in (("yes",), ("no",)) else ""


@dataclass(frozen=True)
class Repair:
    """How a local model writes on from the place of an outdated value."""

    forces: Forcing = "at once"
    """When a short target is written in. `benchmarks/chat_scores.py` compares the choices."""
    rule: Rule = RULES["disco"]
    """It joins the streams with and without the fact, for as many tokens as the value had."""

    def write_on(
        self,
        backend: Backend,
        codec: Codec,
        pair: Pair,
        params: GenerationParams,
        told: Callable[[Fact], Pair],
        opening: str,
        caught: Correction,
        forced: bool,
    ) -> Pending:
        """After the target, the prompt stays as it was, so that its KV cache is used again."""

        def continued(prompt: Prompt) -> Prompt:
            if isinstance(prompt, Chat):
                return replace(prompt, opening=opening)
            return f"{prompt}{' ' * bool(params.strip and opening)}{opening}"

        own = pair if forced else told(caught.fact)
        new = Pair(continued(own.informed), continued(pair.plain), RULES["regular"])
        new = replace(new, demonstrations=own.demonstrations, source=pair.source)
        if not forced:
            new = replace(new, rule=self.rule, target=caught.fact.target, outdated=caught.outdated)
        room = max(1, params.max_new_tokens - len(codec.text(opening)))
        rest = replace(params, max_new_tokens=room, strip=params.strip and not opening)
        return backend.add(new, replace(rest, with_original=False, shrinks=True))


@dataclass
class Corrector:
    """Writes one reply, under a watch."""

    backend: Backend
    watch: Watch
    own_answers: OwnAnswers
    write_on: Callable[[str, Correction, bool], Pending]
    """Starts the text that follows an opening. It is told whether that ends with the target."""
    request: Pending
    """The one whose text the reply is taking."""
    strips: bool = False
    forces: Forcing = "at once"

    def reply(self) -> Steps[tuple[Outcome, list[Correction]]]:
        """Yield the text as soon as it is final. The outcome's tokens are the last request's."""
        watch, found, sent = self.watch, dict[int, Correction](), 0
        self._opening, self._skipped, self._goes_on = "", 0, True
        try:
            while True:
                if watch.unknown:
                    watch.learn((yield from self.own_answers.of_facts(self.backend, watch.unknown)))
                finished = (request := self.request).finished
                written = request.result().answer.text if finished else request.settled_text()
                text = self._opening + written[self._skipped :]
                if seen := watch.read(text, finished):
                    again, value = seen.start in found, text[seen.start : seen.end]
                    found[seen.start] = caught = Correction(seen.fact, value)
                    allowed = len(found) <= tuning.CORRECTIONS
                    if not (allowed and (yield from self._repair(text, seen, caught, again))):
                        found[seen.start], watch.read_to = (
                            replace(caught, corrected=False),
                            seen.end,
                        )
                elif finished and not watch.unknown:
                    break
                elif not watch.unknown:
                    piece = text[: watch.final_to].rstrip()[sent:]
                    sent += len(piece)
                    yield piece
        finally:
            if not self.request.finished:
                self.backend.abort(self.request)
        outcome, text = request.result(), text.rstrip() if self.strips else text
        yield text[sent:]
        return replace(outcome, answer=replace(outcome.answer, text=text)), [*found.values()]

    def _repair(self, text: str, seen: Sighting, caught: Correction, again: bool) -> Steps[bool]:
        """Write on from the target, or else let the model write that place again, once."""
        forces = self.forces == "at once" or (again and self.forces != "never")
        target = _in_place(text, seen) if forces else None
        opening = text[: seen.start] + target if target else text[: seen.start].rstrip()
        if self._goes_on and (target or not again):
            new = self.write_on(opening, caught, bool(target))
            try:
                while not (new.finished or new.settled_text()):
                    yield ""
                self._goes_on = not isinstance(new.error, UpstreamError)
                if self._goes_on:
                    new, self.request = self.request, new
            finally:
                if not new.finished:
                    self.backend.abort(new)
            if self._goes_on:
                self._opening, self._skipped, self.watch.read_to = opening, 0, len(opening)
                return True
        if target:  # the upstream will not go on from an opening, so the rest of its text stays
            bracket = target.count("(") > target.count(")")  # which stands for the call's own
            self._skipped += seen.end + bracket - len(self._opening)
            self._opening, self.watch.read_to = opening, len(opening)
        return bool(target)


def _in_place(text: str, seen: Sighting) -> str | None:
    """The target as it reads in the place of the outdated value, if it can stand there."""
    target, value, before = seen.fact.target, text[seen.start : seen.end], text[: seen.start]
    if not is_phrase(target):
        return None
    article, _, rest = target.partition(" ")
    if rest and article.lower() == "the" and words(before)[-1:] == ("the",):
        target = rest
    if target.endswith(")") and "(" in target and text.startswith("(", seen.end):
        # The model has arguments of its own, which take the place of the target's last one.
        target = target[: max(target.rfind("("), target.rfind(",")) + 1]
    if value.istitle() and value.casefold() in seen.fact.outdated:
        target = target[0].upper() + target[1:]
    if text.lstrip().removeprefix("```json").lstrip().startswith(("{", "[")):
        in_string = len(_QUOTE.findall(before)) % 2
        escaped = target.replace("\\", "\\\\").replace('"', '\\"')
        return escaped if in_string else target if target.isdecimal() else f'"{escaped}"'
    return target
