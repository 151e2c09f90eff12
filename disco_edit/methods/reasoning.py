"""The `reasoning` recipe: DISCO's rule, with a prompt and settings made for free generation.

On the tuning records, reading X for the subject gained 5.3 F1 points on CounterFact and lost 0.7 on
zsRE, where other knowledge of the subject can help. If an answer has the X, the question is asked
again with the real name. Other facts come before the first, since the model follows the last most.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from disco_edit.core.facts import Fact
from disco_edit.core.text import mentions, words
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.rules import get_rule
from disco_edit.decoding.text import Prompt
from disco_edit.devices import pick_device
from disco_edit.methods.base import Query, Setup
from disco_edit.methods.examples import CHAINING, EXAMPLES, dialogue
from disco_edit.methods.hparams import DISCOHyperParams
from disco_edit.recall import tuning
from disco_edit.recall.gate import Candidate, judge_given
from disco_edit.recall.index import is_about

MASK = re.compile(r"\bX\b")
_CAPITALISED = re.compile(r"(?<=\w )[A-Z][\w-]*(?: [A-Z0-9][\w-]*)*")


@dataclass(frozen=True)
class MaskedPair(Pair):
    """Its informed stream reads X for the subject's name, since the name recalls the old answer."""

    unmasked: Prompt = ""


class Reasoning:
    hparams_class = DISCOHyperParams

    def __init__(self, hparams: DISCOHyperParams, setup: Setup) -> None:
        self._hparams, self._setup = hparams, setup
        self._rule = get_rule(hparams.decoder, **hparams.rule_options())

    def pairs(self, queries: Sequence[Query]) -> list[Pair]:
        given = [(query.prompt, query.facts[0]) for query in queries if not query.used]
        judged = iter(judge_given(given, pick_device(self._hparams.device)))
        return [self._pair(query, query.used or [next(judged)]) for query in queries]

    def _pair(self, query: Query, used: Sequence[Candidate]) -> Pair:
        question, told, last = query.without_aliases, query.told, used[-1]
        if last.follows is not None and last.need == "answer" and used[0].need == "infer":
            # The chain has reduced the question to that of its last hop.
            question, told, wanted = last.fact.prompt, [last.fact], "target"
        elif _asks_subject(used[0], question):
            # A small model cannot turn a fact around, so it is told the fact that way.
            told, wanted = [Fact(question, used[0].fact.subject or "")], "target"
        else:
            wanted = _wanted(used[0], question)
        first, *later = facts = [
            Fact(query.marked(fact.prompt), fact.target.strip(), fact.subject) for fact in told
        ]
        inferring = wanted in ("either", "inference")
        chained = inferring and any(is_about(fact, first.target) for fact in later)
        # The model follows the last fact most, so the most relevant one goes last.
        facts = facts if chained else facts[::-1]
        pair = Pair(
            informed=dialogue(facts, question),
            plain=self._setup.original(
                query.prompt, self._hparams.original_template, query.earlier
            ),
            rule=self._rule,
            target="" if wanted == "target" else first.target,
            demonstrations=EXAMPLES[wanted] + CHAINING * chained,
            own_prefix=self._hparams.original_prefix == "own",
        )
        return _masked(pair, first, facts, question) if inferring else pair


def _asks_subject(first: Candidate, question: str) -> bool:
    subject = first.fact.subject
    return bool(first.need == "reverse" and subject and not mentions(question, subject))


def _wanted(first: Candidate, question: str) -> str:
    """The kind of examples that suit what the question wants of its first fact."""
    if first.need == "yes-no" and mentions(question, first.fact.target):
        return "confirmation"
    if first.need in ("reverse", "yes-no"):
        return first.need
    share = first.needs.get("answer", tuning.MAY_ASK_TARGET)
    if share >= tuning.ASKS_TARGET:
        return "target"
    return "either" if share >= tuning.MAY_ASK_TARGET else "inference"


def _masked(pair: Pair, first: Fact, facts: Sequence[Fact], question: str) -> Pair:
    subject = first.subject or _shared_name(first.prompt, question)
    if not subject or MASK.search(dialogue(facts, question)):
        return pair
    spelling = r"\W*".join(map(re.escape, words(subject)))
    name = re.compile(rf"(?<!\w)(?:the )?{spelling}(?!\w)", re.IGNORECASE)
    if not (spelling and name.search(question) and name.search(first.prompt)):
        return pair
    hidden = [
        replace(fact, prompt=name.sub("X", fact.prompt)) if is_about(fact, subject) else fact
        for fact in facts
    ]
    informed = dialogue(hidden, name.sub("X", question))
    return MaskedPair(**vars(replace(pair, informed=informed)), unmasked=pair.informed)


def _shared_name(prompt: str, question: str) -> str | None:
    """Without a given subject: the prompt's one run of capitalised words that the question has."""
    shared = [name for name in _CAPITALISED.findall(prompt) if mentions(question, name)]
    return shared[0] if len(shared) == 1 else None
