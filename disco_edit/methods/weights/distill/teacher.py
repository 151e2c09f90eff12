"""The replies that are taught: the edited model's, where they can be trusted."""

from collections.abc import Sequence
from dataclasses import replace

from disco_edit.core.facts import Fact
from disco_edit.core.text import mentions, words
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.methods.base import Query
from disco_edit.methods.hparams import DISCOHyperParams, HyperParams
from disco_edit.methods.reasoning import MASK, MaskedPair
from disco_edit.methods.weights.distill.examples import Example, Frame
from disco_edit.methods.weights.distill.questions import Question
from disco_edit.recall.gate import Candidate
from disco_edit.recall.judge import Need

_CHAT_TOKENS, _SHORT_TOKENS = 48, 10
_RESTATED = 0.75  # the share of a sentence's words that a reply must have to state it
_NEGATIONS = {"no", "not", "never", "t", "cannot"}


class Teacher:
    """The model as `Editor` runs it, with one fact in its prompt."""

    def __init__(self, hparams: HyperParams, frame: Frame) -> None:
        self._frame, self._chat = frame, frame.setup.chat
        settings = DISCOHyperParams(
            model_name=hparams.model_name,
            device=str(frame.setup.engine.runner.device),
            decoder="regular" if self._chat else "disco",
            original_template=hparams.original_template,
        )
        assert frame.setup.assistant
        self._recipe = frame.setup.assistant(settings, replace(frame.setup, generating=True))

    def answered(self, questions: Sequence[Question]) -> list[Example | None]:
        """Each question with the reply to teach, or None if there is no safe one."""
        asked = [question for question in questions if self._asks(question)]
        said = dict(
            zip(asked, self._say(self._recipe.pairs(list(map(_query, asked)))), strict=True)
        )
        hops = [] if self._chat else [question for question in asked if said[question]]
        pairs = [Pair.alone(self._frame.prompt(question.direct)) for question in hops]
        direct = dict(zip(hops, self._say(pairs), strict=True))
        replies = (reply_to(q, said.get(q, ""), direct.get(q, "")) for q in questions)
        both = zip(questions, replies, strict=True)
        return [replace(q.example, reply=reply) if reply else None for q, reply in both]

    def _asks(self, question: Question) -> bool:
        """A base model gives short answers, and most of those are known without asking it."""
        return not question.fact.verbatim and (self._chat or bool(question.direct))

    def _say(self, pairs: Sequence[Pair]) -> list[str]:
        """Nothing in the place of a reply that was cut off, or that has the subject's mask."""
        chat, short = GenerationParams(_CHAT_TOKENS, stop=()), GenerationParams(_SHORT_TOKENS)
        outcomes = self._frame.setup.engine.generate_with(pairs, chat if self._chat else short)
        return [
            ""
            if said.finish_reason != "stop"
            or (isinstance(pair, MaskedPair) and MASK.search(said.text))
            else said.text.strip()
            for pair, said in zip(pairs, (outcome.answer for outcome in outcomes), strict=True)
        ]


def reply_to(question: Question, said: str, direct: str = "") -> str:
    """What the teacher said, if that shows the new fact. Otherwise the fact's own words, or none.

    A follow-on answer without the target must be the unedited model's `direct` answer about the
    target. Any other may follow from the old fact.
    """
    fact, kind = question.fact, question.example.kind
    if any(mentions(said, old) and not mentions(str(fact), old) for old in fact.outdated):
        said = ""
    if not fact.target:
        sentence = question.passage.prompt
        return said if restates(said, sentence) else sentence * (kind != "task")
    if direct:
        agrees = words(said) == words(direct) and not mentions(question.direct, said)
        return said * (agrees and not mentions(said, fact.target))
    if mentions(said, fact.target) and (kind != "reverse" or _names_subject(said, fact)):
        return said
    own_words = {"stored": fact.target, "paraphrase": fact.target, "reverse": fact.subject}
    return own_words.get(kind) or ""


def restates(reply: str, sentence: str) -> bool:
    """Whether the reply has most of the sentence's words, all of its numbers, and its polarity."""
    said, stated = set(words(reply)), set(words(sentence))
    missing = stated - said
    return (
        len(missing) <= (1 - _RESTATED) * len(stated)
        and not any(word[0].isdigit() for word in missing)
        and bool(said & _NEGATIONS) == bool(stated & _NEGATIONS)
    )


def _names_subject(reply: str, fact: Fact) -> bool:
    return not fact.subject or mentions(reply, fact.subject)


def _query(question: Question) -> Query:
    fact = question.fact
    told = fact if fact.target else Fact(str(question.passage))
    needs: dict[Need, float] = {"answer": 0.0, question.need: 1.0}
    used = Candidate(told, 1.0, needs=needs, used=True)
    return Query([{"role": "user", "content": question.example.prompt}], [told], candidates=[used])
