"""Going back to where a reply gives an outdated value, and writing on from there."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from disco_edit.answering.answer import Correction
from disco_edit.answering.backend import Backend, Steps, generate, together
from disco_edit.core.errors import ContextLengthError, UpstreamError
from disco_edit.core.facts import Fact
from disco_edit.core.text import mentions, words
from disco_edit.decoding.pairs import FinishReason, Outcome, Output, Pair, Pending
from disco_edit.decoding.requests import ContextWindow, GenerationParams
from disco_edit.decoding.rules import RULES, Rule
from disco_edit.decoding.text import Chat, Prompt
from disco_edit.recall import tuning
from disco_edit.recall.outdated import Sighting, Watch, has, is_phrase, only_restates

Forcing = Literal["at once", "after a second try", "never"]

_SHORT = GenerationParams(12)  # an answer that is longer than this names nothing
_CUT = " ..."
_SCALAR = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?|true|false|null", re.ASCII)
_OPEN_STRING = r'"(?:[^"\\\n]|\\.)*'
# A text that ends inside a JSON object or list. The group is a string that is still open there.
_IN_JSON = re.compile(
    rf'^[ \t]*[{{[](?:[][{{}}\s\d,:.+Ee-]|true|false|null|{_OPEN_STRING}")*({_OPEN_STRING})?\Z',
    re.MULTILINE,
)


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
        with suppress(UpstreamError):  # the reply can do without, and its own call may succeed
            said = yield from short_answer(backend, self.prompt(question))
            return "" if said.endswith(_CUT) else said
        return ""

    def of_facts(self, backend: Backend, facts: Sequence[Fact]) -> Steps[list[str]]:
        """The outdated value of each fact, if it has one. A prompt is answered only once."""

        def learn(prompt: str) -> Steps[None]:
            with suppress(UpstreamError, ContextLengthError):
                self.known[prompt] = yield from short_answer(backend, self.prompt(prompt))

        unknown = dict.fromkeys(fact.prompt for fact in facts if fact.prompt not in self.known)
        yield from together(map(learn, unknown))
        return [outdated_value(fact, self.known.get(fact.prompt, "")) for fact in facts]


def outdated_value(fact: Fact, said: str) -> str:
    """The words of the model's answer that stand in the target's place, if they differ from it."""
    if said.endswith(_CUT) or mentions(said, fact.target):
        return ""
    parts = said.split(", ")[0].split()
    while parts and only_restates(parts[0], fact):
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

    def reply(
        self,
        backend: Backend,
        window: ContextWindow,
        pair: Pair,
        params: GenerationParams,
        told: Callable[[Fact], Pair],
        watch: Watch,
        own_answers: OwnAnswers,
    ) -> Steps[tuple[Outcome, list[Correction]]]:
        """The pair's text, with its corrections. `told` gives the pair that has one more fact."""
        codec, limit = window.codec, params.max_new_tokens

        def write_on(opening: str, caught: Correction, forced: bool) -> Pending:
            """After the target, the prompt stays as it was, so that its KV cache is used again."""

            def continued(prompt: Prompt) -> Prompt:
                if isinstance(prompt, Chat):
                    return replace(prompt, opening=opening)
                return f"{prompt}{' ' * bool(params.strip and opening)}{opening}"

            own = pair if forced else told(caught.fact)
            new = Pair(continued(own.informed), continued(pair.plain), RULES["regular"])
            new = replace(new, demonstrations=own.demonstrations, source=pair.source)
            if not forced:
                target = caught.fact.target
                new = replace(new, rule=self.rule, target=target, outdated=caught.outdated)
            room = max(1, limit - len(codec.text(opening)))
            rest = replace(params, max_new_tokens=room, strip=params.strip and not opening)
            return backend.add(new, replace(rest, with_original=False, shrinks=True))

        def cut_at(text: str) -> int | None:
            tokens = codec.text(text)
            return len(codec.decode(tokens[:limit])) if len(tokens) >= limit else None

        parts = watch, own_answers, write_on, backend.add(pair, params), params, self.forces, cut_at
        outcome, found = yield from Corrector(backend, *parts).reply()
        if found:
            said = replace(outcome.answer, ids=list(codec.text(outcome.answer.text)), probs=[])
            outcome = Outcome(
                said, outcome.original, prompt_tokens=len(window.informed_tokens(pair))
            )
        return outcome, found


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
    params: GenerationParams
    """Its stop strings hold for the whole reply, with the targets that are written in."""
    forces: Forcing = "at once"
    cut_at: Callable[[str], int | None] = lambda opening: None
    """If an opening takes all of the reply's tokens, the number of its characters that fit."""

    def reply(self) -> Steps[tuple[Outcome, list[Correction]]]:
        """Yield the text as soon as it is final. The outcome's tokens are the last request's."""
        watch, found, self._sent = self.watch, dict[int, Correction](), 0
        self._opening, self._skipped, self._goes_on, self._is_full = "", 0, True, False
        try:
            while True:
                if watch.unknown:
                    yield from self._learn()
                text, ending = self._so_far()
                if seen := (yield from watch.reading(text, bool(ending))):
                    again, value = seen.start in found, text[seen.start : seen.end]
                    found[seen.start] = caught = Correction(seen.fact, value)
                    allowed = len(found) <= tuning.CORRECTIONS
                    if not (allowed and (yield from self._repair(text, seen, caught, again))):
                        found[seen.start] = replace(caught, corrected=False)
                        watch.read_to = seen.end
                elif ending and not watch.unknown:
                    break
                elif not watch.unknown:
                    yield self._unsent(text[: watch.final_to])
        finally:
            if not self.request.finished:
                self.backend.abort(self.request)
        text = text.rstrip() if self.params.strip else text
        yield text[self._sent :]
        outcome = self.request.outcome or Outcome(Output("", [], []))
        said = replace(outcome.answer, text=text, finish_reason=ending)
        return replace(outcome, answer=said), [*found.values()]

    def _learn(self) -> Steps[None]:
        """Ask for the model's own answers. Meanwhile, yield the words that none of them can be."""
        with closing(self.own_answers.of_facts(self.backend, self.watch.unknown)) as asking:
            while True:
                try:
                    next(asking)
                except StopIteration as done:
                    return self.watch.learn(done.value)
                text, _ = self._so_far()
                yield self._unsent(text[: self.watch.final_before_learning(text)])

    def _unsent(self, final: str) -> str:
        piece = self.params.before_begun_stop(final).rstrip()[self._sent :]
        self._sent += len(piece)
        return piece

    def _so_far(self) -> tuple[str, FinishReason | None]:
        """The reply, and why it has ended if it has."""
        ending: FinishReason | None
        if self._is_full:
            text, ending = self._opening, "length"
        else:
            said = self.request.result().answer if self.request.finished else None
            written = said.text if said else self.request.settled_text()
            text = self._opening + written[self._skipped :]
            ending = said.finish_reason if said else None
        kept = self.params.before_stop(text)
        return kept, ending if kept == text else "stop"

    def _repair(self, text: str, seen: Sighting, caught: Correction, again: bool) -> Steps[bool]:
        """Write on from the target, or else let the model write that place again, once."""
        forces = self.forces == "at once" or (again and self.forces != "never")
        target = _in_place(text, seen) if forces else None
        opening = text[: seen.start] + target if target else text[: seen.start].rstrip()
        if (cut := self.cut_at(opening)) is not None:
            opening, self._is_full = opening[: max(cut, seen.start)], True
        elif (target or not again) and (yield from self._go_on(opening, caught, bool(target))):
            self._skipped = 0
        elif target:  # the model will not go on from an opening, so the rest of its text stays
            bracket = target.count("(") > target.count(")")  # which stands for the call's own
            self._skipped += seen.end + bracket - len(self._opening)
        else:
            return False
        self._opening, self.watch.read_to = opening, len(opening)
        return True

    def _go_on(self, opening: str, caught: Correction, forced: bool) -> Steps[bool]:
        """Change to a request that follows the opening. After one refusal, none is tried."""
        if not self._goes_on:
            return False
        try:
            new = self.write_on(opening, caught, forced)
        except ContextLengthError:
            return False
        try:
            while not (new.finished or new.settled_text()):
                yield ""
            self._goes_on = not isinstance(new.error, UpstreamError)
            if self._goes_on:
                new, self.request = self.request, new
        finally:
            if not new.finished:
                self.backend.abort(new)
        return self._goes_on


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
    in_json = _IN_JSON.search(before)
    if in_json and in_json[1]:
        return json.dumps(target, ensure_ascii=False)[1:-1]
    if in_json and _SCALAR.fullmatch(value) and not _SCALAR.fullmatch(target):
        return json.dumps(target, ensure_ascii=False)
    return target
