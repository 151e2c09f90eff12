"""Examples from the wordings of Wikidata relations, filled in with names drawn at random."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random

from disco_edit.recall.features import JudgeInput, Passage
from disco_edit.recall.judge import Need
from disco_edit.recall.relations import Relation, ranked_relations, relations
from disco_edit.recall.training.examples import JudgeExample
from disco_edit.recall.training.public import HeldOut

_SYMMETRIC = "P26", "P47", "P190", "P3373"  # spouse, border, twin town and sibling
_OF_PLACE_OR_TIME = (
    "P17",
    "P19",
    "P20",
    "P159",
    "P495",
    "P551",
    "P569",
    "P571",
    "P577",
    "P740",
    "P937",
)
# For each kind of answer, the broader kinds that follow from it.
_BROADER = {
    "city": ("country", "country", "nation", "state", "region", "continent"),
    "country": ("continent", "part of the world"),
    "date": ("century", "decade"),
}
# How readily a chain passes through each kind of entity.
_LINKS = {
    "country": 8,
    "sport": 6,
    "city": 2,
    "person": 2,
    "organisation": 2,
    "team": 2,
    "work": 2,
    "place": 0.5,
    "event": 0.5,
    "concept": 0.3,
}
_KIND = re.compile(r"\b(?:city|town|country|year)\b")


class RelationExamples:
    def __init__(
        self,
        names: Sequence[str],
        human: Mapping[str, Sequence[tuple[str, str]]],
        held_out: HeldOut,
    ) -> None:
        self._relations = relations()
        self._by_id = {relation.id: relation for relation in self._relations}
        self._about: dict[str, list[Relation]] = defaultdict(list)
        for relation in self._relations:
            for kind in relation.subject:
                self._about[kind].append(relation)
        self._names, self._held_out = names, held_out
        self._human = [(key, own) for key, own in human.items() if f"P{key[1:]}" in self._by_id]

    def one_hop(self, random: Random) -> JudgeExample:
        relation, subject = random.choice(self._relations), random.choice(self._names)
        target = random.choice(relation.objects)
        passage = _fact(relation, subject, target, random)
        [change] = random.choices(("", "relation", "subject", "roles"), (47, 33, 11, 9))
        needs: tuple[Need, ...] = "answer", "yes-no", "reverse"
        [need] = random.choices(needs, (45, 10, 45) if change == "roles" else (74, 12, 14))
        if change == "roles" and relation.id in _SYMMETRIC:
            change = ""
        if change == "roles":
            subject, target = target, subject
        elif change == "relation":
            relation = self._another(relation, random)
            target = random.choice(relation.objects)
        elif change == "subject":
            subject, target = self._similar(subject, random), self._wrong(relation, target, random)
        elif need == "yes-no" and random.random() < 0.5:
            target = self._wrong(relation, target, random)
        if need == "yes-no" and random.random() < 0.5:  # a new sentence, which may be in conflict
            question = _statement(relation, subject, target, random)
        else:
            asking = relation.questions if random.random() < 0.85 else relation.starts
            wordings = {"answer": asking, "yes-no": relation.yes_no, "reverse": relation.reverse}
            question = _fill(wordings[need], subject, target, random)
        return JudgeExample(JudgeInput(question, passage), ("none" if change else need,))

    def broader(self, random: Random) -> JudgeExample:
        """The fact gives a city or a year, and the question asks for its country or century."""
        relation = self._by_id[random.choice(_OF_PLACE_OR_TIME)]
        subject = random.choice(self._names)
        kind = "date" if relation.object == "date" else random.choice(("city", "city", "country"))
        target = random.choice(
            random.choice([r for r in self._relations if r.object == kind]).objects
        )
        wordings = [text for text in (*relation.questions, *relation.starts) if _KIND.search(text)]
        asked, stored = random.choices(wordings, k=2)
        stored = _KIND.sub(kind.replace("date", "year"), random.choice((asked, stored)))
        passage = Passage(_fill([stored], subject, target, random), target)
        if kind == relation.object and random.random() < 0.4:
            passage = _fact(relation, subject, target, random)
        other = self._similar(subject, random) if random.random() < 0.2 else None
        asked = _fill(
            [_KIND.sub(random.choice(_BROADER[kind]), asked)], other or subject, "", random
        )
        return JudgeExample(JudgeInput(asked, passage), ("none" if other else "infer",))

    def human(self, random: Random) -> JudgeExample:
        key, questions = random.choice(self._human)
        (question, name), relation = random.choice(questions), self._by_id[f"P{key[1:]}"]
        need: Need = "reverse" if key.startswith("R") else "answer"
        if random.random() < 0.45:
            relation, need = self._another(relation, random), "none"
        ends = name, random.choice(relation.objects)
        if key.startswith("R"):
            ends = random.choice(self._names), ends[need == "none"]
        return JudgeExample(JudgeInput(question, _fact(relation, *ends, random)), (need,))

    def chain(self, random: Random) -> JudgeExample:
        """A question of several hops, with its next fact or with a fact that is out of turn."""
        hops = self._hops(random.choice((1, 2, 2, 2, 3, 3, 3, 4, 4)), random)
        entities = [random.choice(self._names), *(self._object(hop, random) for hop in hops)]
        phrase = entities[0]
        for hop in hops[:-1]:
            phrase = random.choice(hop.phrases).replace("{s}", phrase)
        plain = [f"What is {text}?" for text in hops[-1].phrases]
        question = _fill([*hops[-1].questions, *plain], phrase, "", random)

        place = len(hops) if random.random() < 0.1 else random.randrange(len(hops))
        need: Need = "answer" if place == len(hops) - 1 else "infer"
        if place == len(hops) or random.random() < 0.47:
            relation, need = self._out_of_turn(question, hops, place, random), "none"
            target = self._object(relation, random)
        else:
            relation, target = hops[place], entities[place + 1]
        passage = _fact(relation, entities[place], target, random)
        if random.random() < 0.4:  # a hop that the model would have to answer
            passage = Passage(relation.question(entities[place]))
        if place and random.random() < 0.06:  # nothing links this fact to the question
            return JudgeExample(JudgeInput(question, passage), ("none",))
        earlier = (_fact(hops[n], entities[n], entities[n + 1], random) for n in range(place))
        passage = replace(passage, context=" ".join(map(str, earlier)))
        return JudgeExample(JudgeInput(question, passage), (need,))

    def _hops(self, count: int, random: Random) -> list[Relation]:
        """Relations that follow one another. Chains mostly pass through people and places."""
        hops, following = [], self._relations
        for _ in range(count - 1):
            weights = [_LINKS.get(relation.object, 0.001) for relation in following]
            hops += random.choices(following, weights)
            following = self._about[hops[-1].object] or self._relations
        return [*hops, random.choice(following)]

    def _out_of_turn(
        self, question: str, hops: Sequence[Relation], place: int, random: Random
    ) -> Relation:
        """The relation of another hop, one that shares words with the question, or any other."""
        about = self._about[hops[place - 1].object if place else hops[0].subject[0]]
        kinds = hops, hops, ranked_relations(question)[:10], about
        due = hops[place : place + 1]
        wrong = [r for r in random.choice(kinds) if not any(map(r.is_like, due))]
        return random.choice(wrong) if wrong else self._another(hops[place - (not due)], random)

    def _another(self, relation: Relation, random: Random) -> Relation:
        """A relation that says something else of the same kind of subject."""
        about = self._about[random.choice(relation.subject)]
        distinct = [other for other in about if not other.is_like(relation)]
        alike = [other for other in distinct if other.object == relation.object]
        return random.choice(
            (random.random() < 0.25 and alike) or distinct or self._about["person"]
        )

    def _object(self, relation: Relation, random: Random) -> str:
        """An object that can be the subject of the next hop, so no test set may have it as one."""
        target = random.choice(relation.objects)
        return random.choice(self._names) if target in self._held_out else target

    def _wrong(self, relation: Relation, target: str, random: Random) -> str:
        return random.choice([other for other in relation.objects if other != target])

    def _similar(self, name: str, random: Random) -> str:
        """Another name, which mostly shares a word with this one."""
        own, other = name.split(), random.choice(self._names).split()
        if len(own) == 1 or random.random() < 0.3:
            return " ".join(other)
        place = random.randrange(len(own))
        numbered = any(character.isdigit() for character in own[place])
        own[place] = f"{own[place]}{random.randrange(10)}" if numbered else random.choice(other)
        return " ".join(own) if own != name.split() else " ".join(other)


def _fill(wordings: Sequence[str], subject: str, target: str, random: Random) -> str:
    text = random.choice(wordings).replace("{s}", subject).replace("{o}", target)
    return text[0].upper() + text[1:]


def _statement(relation: Relation, subject: str, target: str, random: Random) -> str:
    started = [f"{start} {{o}}." for start in relation.starts]
    return _fill([*started, *relation.sentences], subject, target, random)


def _fact(relation: Relation, subject: str, target: str, random: Random) -> Passage:
    """As a sentence, a question with its answer, or the start of a sentence with its end."""
    if (form := random.random()) < 0.4:
        return Passage(_statement(relation, subject, target, random))
    wordings = relation.questions if form < 0.7 else relation.starts
    return Passage(_fill(wordings, subject, target, random), target)
