"""Questions on a fact, and near misses. Two sources propose them, and the gate judges both."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import cycle, islice
from random import Random
from typing import NamedTuple

from disco_edit.core.facts import Fact, normalised
from disco_edit.core.text import mentions
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.text import Chat, Prompt
from disco_edit.methods.weights.distill.examples import ANCHORS, Example, Kind
from disco_edit.recall.features import JudgeInput, Passage, passages
from disco_edit.recall.judge import Judge, Need, Verdict
from disco_edit.recall.relations import Relation, relation_of, relations

Writer = Callable[[Sequence[Pair]], list[str]]
"""Gives one whole line for each prompt, or nothing."""

NEEDED, UNNEEDED = 0.6, 0.3
"""A question that the gate scores between these is neither taught nor kept in place."""

_TRIED = 3  # wordings of a relation
_KINDS: dict[Need, Kind] = {
    "answer": "paraphrase",
    "reverse": "reverse",
    "yes-no": "yes-no",
    "infer": "follow-on",
}


class Question(NamedTuple):
    fact: Fact
    passage: Passage
    example: Example
    need: Need = "answer"
    direct: str = ""
    """For a follow-on question, the same one about the target by name."""


class _Request(NamedTuple):
    kind: Kind
    instruction: str
    shown: tuple[str, ...]
    """A reply for each of the example facts."""


# The examples are model-written.
_FACTS = (
    Fact("How much is a kayak?", "$14 an hour"),
    Fact("Who composed Bolero?", "Miles Davis"),
    Fact("When does the ferry leave on Mondays?", "7:40 am"),
    Fact("Fishing is no longer allowed at the pier."),
)
_REWORDED = _Request(
    "paraphrase",
    "Ask for this in other words",
    (
        "What do you charge to hire a kayak?",
        "Bolero is the work of which musician?",
        "At what time is Monday's boat?",
        "What are the rules on angling from the pier?",
    ),
)
_TERSE = _Request(
    "paraphrase",
    "Ask for this in a few words",
    ("kayak price", "who wrote bolero", "monday ferry time?", "pier fishing rules"),
)
_CHATTY = _Request(
    "paraphrase",
    "Ask for this as a visitor would",
    (
        "We'd like to go paddling. What would a kayak cost us?",
        "I love Bolero. Can you tell me who wrote the music?",
        "I need to cross on Monday, so when should I be at the ferry?",
        "I've brought my rod. Can I fish off the pier?",
    ),
)
_FOLLOW_ON = _Request(
    "follow-on",
    "Ask something that follows from this",
    (
        "What would two hours in a kayak cost?",
        "Which instrument did the composer of Bolero play?",
        "If I come at eight on Monday, will I catch the ferry?",
        "Should I bring my rod to the pier?",
    ),
)
_REVERSED = _Request(
    "reverse",
    "Ask this the other way round",
    (
        "What can I hire for $14 an hour?",
        "What did Miles Davis compose?",
        "What leaves at 7:40 am?",
        "What is banned at the pier?",
    ),
)
_CHECKING = _Request(
    "yes-no",
    "Ask a yes-or-no question on this",
    (
        "Is a kayak still $10?",
        "Was Bolero written by Miles Davis?",
        "Does the Monday ferry leave at noon?",
        "Can I fish at the pier?",
    ),
)
_TASK = _Request(
    "task",
    "Give a short task that needs this",
    (
        "Write a price sign for the kayaks.",
        "Describe Bolero in one sentence.",
        "Remind me about Monday's ferry.",
        "Write a notice for anglers at the pier.",
    ),
)
_OTHER_SUBJECT = _Request(
    "other subject",
    "Ask the same about something else",
    (
        "How much is a bicycle?",
        "Who composed Carmen?",
        "When does the last train leave?",
        "Is fishing allowed in Lake Tahoe?",
    ),
)
_OTHER_QUESTION = _Request(
    "other question",
    "Ask something else about the same thing",
    (
        "How heavy is a kayak?",
        "How long is Bolero?",
        "Does the ferry take cars?",
        "When was the pier built?",
    ),
)
_REQUESTS = (
    *(_REWORDED, _FOLLOW_ON, _OTHER_SUBJECT, _TERSE, _CHATTY, _REVERSED),
    *(_OTHER_QUESTION, _REWORDED, _CHECKING, _TASK, _CHATTY, _OTHER_SUBJECT),
)


def written(facts: Sequence[Fact], writer: Writer, count: int, chat: bool) -> Iterator[Question]:
    """`count` questions on each passage, by a model that is shown examples of each kind."""
    asked = [
        (fact, passage, request, draw)
        for fact in facts
        for passage in (passages(fact)[: 1 if fact.target else None])
        for draw, request in enumerate(islice(cycle(_REQUESTS), count))
    ]
    pairs = [
        replace(Pair.alone(_prompt(request, passage, draw, chat)), draw=draw)
        for _, passage, request, draw in asked
    ]
    for (fact, passage, request, _), line in zip(asked, writer(pairs), strict=True):
        if text := line.strip().strip('"'):
            yield Question(fact, passage, Example(request.kind, text))


def _prompt(request: _Request, passage: Passage, draw: int, chat: bool) -> Prompt:
    """The examples are rotated, since an upstream is asked without sampling."""

    def task(fact: Fact | Passage) -> str:  # a writer that sees the target puts it in the question
        hides = request.kind in ("paraphrase", *ANCHORS)
        return f"{request.instruction}: {fact.prompt if hides else fact}"

    shown = list(zip(map(task, _FACTS), request.shown, strict=True))
    first = draw // len(_REQUESTS) % len(shown)
    shown = shown[first:] + shown[:first]
    if chat:
        turns = (turn for asked, said in shown for turn in (("user", asked), ("assistant", said)))
        return Chat(task(passage), earlier=tuple(turns))
    examples = "".join(f"{asked}\nMessage: {said}\n\n" for asked, said in shown)
    return f"{examples}{task(passage)}\nMessage:"


def known_relations(facts: Sequence[Fact], judge: Judge) -> dict[Fact, Relation]:
    """Each fact's Wikidata relation, if the gate finds that its wordings ask for the fact."""
    guessed = {f: r for f in facts if f.target and f.subject and (r := relation_of(f))}
    tried = [
        (fact, JudgeInput(wording.replace("{s}", fact.subject or ""), passages(fact)[0]))
        for fact, relation in guessed.items()
        for wording in relation.questions[:_TRIED]
    ]
    verdicts = zip(tried, judge([pair for _, pair in tried]), strict=True)
    passed = Counter(f for (f, _), one in verdicts if _is_needed(one) and one.need == "answer")
    return {fact: relation for fact, relation in guessed.items() if passed[fact] > _TRIED / 2}


def from_relation(fact: Fact, relation: Relation, random: Random) -> Iterator[Question]:
    """The shipped wordings of the relation, of one that follows it, and of one that differs."""
    subject, passage = fact.subject or "", passages(fact)[0]

    def filled(wording: str, about: str = subject) -> str:
        text = wording.replace("{s}", about).replace("{o}", fact.target)
        return text[0].upper() + text[1:]

    for wording in (*relation.questions, *relation.starts[:1]):
        yield Question(fact, passage, Example("paraphrase", filled(wording)))
    for wording in relation.reverse[: relation.object == "person"]:  # a place has many subjects
        yield Question(fact, passage, Example("reverse", filled(wording)), "reverse")
    if following := [other for other in relations() if relation.leads_to(other)]:
        wording = random.choice(following).questions[0]
        phrase = random.choice(relation.phrases).replace("{s}", subject)
        example = Example("follow-on", filled(wording, phrase))
        yield Question(fact, passage, example, "infer", filled(wording, fact.target))
    kind = relation.subject[0]
    if beside := [one for one in relations() if kind in one.subject and not one.is_like(relation)]:
        wording = random.choice(random.choice(beside).questions)
        yield Question(fact, passage, Example("other question", filled(wording)))


@cache
def shipped_names() -> list[str]:
    return sorted({name for one in relations() for name in one.objects if name[0].isupper()})


def about_others(fact: Fact, random: Random) -> Iterator[Question]:
    """The fact's prompt about another name, or about one that shares words with its subject."""
    if not fact.subject or fact.subject not in fact.prompt:
        return
    names, alike = shipped_names(), fact.subject.split()
    alike[random.randrange(len(alike))] = random.choice(names).split()[-1]
    name = random.choice((random.choice(names), " ".join(alike)))
    example = Example("other subject", fact.prompt.replace(fact.subject, name))
    yield Question(fact, passages(fact)[0], example)


def judged(questions: Sequence[Question], judge: Judge) -> Iterator[Question]:
    """The questions that need their fact, each under the kind that the gate gives it.

    Near misses pass, since they are judged later against all facts.
    """
    distinct = {(q.fact, normalised(q.example.prompt)): q for q in questions}
    new = [q for (fact, text), q in distinct.items() if text != normalised(fact.prompt)]
    yield from (q for q in new if q.example.kind in ANCHORS)
    new = [q for q in new if q.example.kind not in ANCHORS and _names_the_fact(q)]
    verdicts = judge([JudgeInput(q.example.prompt, q.passage) for q in new])
    for question, verdict in zip(new, verdicts, strict=True):
        kind: Kind = "task" if question.example.kind == "task" else _KINDS[verdict.need]
        gives_away = kind == "paraphrase" and mentions(
            question.example.prompt, question.fact.target
        )
        if _is_needed(verdict) and not gives_away:
            yield question._replace(example=replace(question.example, kind=kind), need=verdict.need)


def _is_needed(verdict: Verdict) -> bool:
    return verdict.english and verdict.score >= NEEDED


def _names_the_fact(question: Question) -> bool:
    fact, text = question.fact, question.example.prompt
    return not fact.subject or mentions(text, fact.subject) or mentions(text, fact.target)
