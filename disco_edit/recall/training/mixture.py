"""The sources of the judge's training examples, and the share of each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from random import Random

import yaml

from disco_edit.core.files import BUNDLED, read_text
from disco_edit.datasets.labelled import LabelledQuestion
from disco_edit.recall.encoder import Encoder
from disco_edit.recall.training import people
from disco_edit.recall.training.contrasts import Contrasts
from disco_edit.recall.training.conversations import Conversations
from disco_edit.recall.training.examples import (
    NAME,
    JudgeExample,
    Noise,
    Source,
    Variants,
    restated_examples,
)
from disco_edit.recall.training.groups import Group
from disco_edit.recall.training.mining import (
    Cases,
    Miner,
    asked_of,
    cases_of,
    plain_positives,
)
from disco_edit.recall.training.public import (
    HeldOut,
    edit_example,
    human_questions,
    training_edits,
    unrelated_examples,
)
from disco_edit.recall.training.relations import RelationExamples

_MEMORIES = 60  # of each set of intents, with other questions stored in each
_NEEDING = 0.7  # the share of people's messages that need a fact


def examples(
    written: Sequence[Group], own: Group | None, encoder: Encoder, random: Random, *, whole: bool
) -> Iterator[JudgeExample]:
    """An endless stream. A user's `own` questions make a fifth of it.

    Without `whole`, it leaves out a bot's messages that only the gate's first training needs.
    """
    held_out = HeldOut()
    zsre, counterfact = (training_edits(n, held_out) for n in ("zsre-train", "counterfact-train"))
    names = sorted({edit.subject for edit in (*zsre, *counterfact) if edit.subject})
    relations = RelationExamples(names, human_questions(), held_out)
    name_words = sorted({word for name in names for word in NAME.findall(name)})
    phrases = yaml.safe_load(read_text(BUNDLED / "data" / "gate" / "phrases.yaml"))
    miner, positives = Miner(encoder), plain_positives(written)

    def mined(cases: Cases) -> Source:
        stream = miner.examples(cases, random)
        return lambda _: next(stream)

    def searched(source: Source) -> Source:
        stream = miner.searched(source, random)
        return lambda _: next(stream)

    def intents(groups: Iterator[Group]) -> Source:
        return mined(cases_of(_with_other_targets(islice(groups, _MEMORIES), written, random)))

    variants = Variants(positives, phrases, name_words)
    rules = [people.or_sharc("train", random, scenarios=0.7) for _ in range(8)]
    weights: dict[Source, float] = {
        mined(cases_of([_with_prompts(g) for g in written if not g.scarce])): 16,
        mined(cases_of([group for group in written if group.scarce])): 16,
        mined(Conversations(written)): 11,
        searched(Contrasts(positives, phrases, name_words)): 6,
        searched(variants): 2,
        searched(lambda random: variants.titled(relations.one_hop(random), random)): 0.5,
        restated_examples(positives): 1,
        searched(relations.one_hop): 4.5,
        relations.chain: 6,
        searched(relations.chain): 6,
        searched(relations.broader): 1,
        searched(relations.human): 0.5,
        searched(partial(edit_example, zsre)): 1.5,
        searched(partial(edit_example, counterfact)): 1,
        searched(unrelated_examples([*zsre, *counterfact], encoder)): 3.5,
        intents(people.banking77("train", random)): 8,
        intents(people.clinc150("train", random)): 9,
        mined(cases_of(rules, _NEEDING)): 1.5,
        mined(cases_of(people.mtrag("train", random))): 0.7,
        mined(cases_of([people.squad(random)])): 1.5,
        mined(asked_of(written, people.general_prompts("train"))): 2.8,
    }
    if whole:
        bots = [people.bot("curekart", random) for _ in range(_MEMORIES)]
        weights[mined(cases_of(bots, _NEEDING))] = 6
    users = mined(cases_of([_with_prompts(own)])) if own else None
    if users:
        weights[users] = sum(weights.values()) / 4
    noise = Noise(phrases, names, name_words)
    while True:
        [source] = random.choices(list(weights), list(weights.values()))
        example = source(random)
        texts = example.pair.question, example.pair.passage.prompt
        if source is users or not any(text in held_out for text in texts):
            yield noise(example, random)


def _with_prompts(group: Group) -> Group:
    """Each prompt is also asked as it is stored."""
    asked = [
        LabelledQuestion(f.prompt, (f.prompt,), kind="answer") for f in group.facts if f.target
    ]
    return replace(group, questions=[*group.questions, *asked])


def _with_other_targets(
    groups: Iterator[Group], written: Sequence[Group], random: Random
) -> list[Group]:
    """A real target is seldom its intent's name, so most memories get targets that say nothing."""
    targets = [fact.target for group in written for fact in group.facts if fact.target]
    return [
        replace(group, facts=[replace(f, target=random.choice(targets)) for f in group.facts])
        if random.random() < 0.6
        else group
        for group in groups
    ]
