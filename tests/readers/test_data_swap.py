"""The rules of the counterfactual swap."""

import re
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disco_edit.core.errors import InputError
from disco_edit.datasets import swap_answers
from disco_edit.datasets.records import Question

NAMES = {
    "PER": ["Ada Byron", "Omar Haddad", "Mei Tanaka", "Ivo", "Nils Berg"],
    "LOC": ["Oslo", "Lima", "New Delhi", "São Paulo", "Accra"],
    "YEAR": ["1901", "1848", "2011", "1066"],
    "NUMBER": ["7", "23", "40,000", "3.5"],
    "DATE": ["May 18, 2018", "4 July 1776", "March 1950"],
}
TYPE = {name: kind for kind, names in NAMES.items() for name in names}


def tagger(mentions):
    return [TYPE.get(m.text) if m.text[0].isalpha() else None for m in mentions]


def ask(context, *answers, **fields):
    return Question("0", "Which?", context, answers, **fields)


def swap_to(new, question):
    swaps, _ = swap_answers([question, ask(new, new)], seed=0, ner_model=tagger)
    assert swaps[0].original == question and swaps[0].swapped.answers == (new,)
    return swaps[0].swapped


def corpus(seed, size=40):
    random = Random(seed)
    for number in range(size):
        answer = random.choice(list(TYPE))
        parts = [answer] * random.randint(1, 3) + random.sample(list(TYPE), 4) + ["and so"] * 30
        random.shuffle(parts)
        yield Question(str(number), "Which?", "; ".join(parts), (answer,))


@pytest.mark.parametrize("seed", range(10))
def test_the_rules_hold_on_random_corpora(seed):
    questions = list(corpus(seed))
    swaps, unswapped = swap_answers(questions, seed=seed, ner_model=tagger)
    returned = [swap.original for swap in swaps] + [left.question for left in unswapped]
    assert sorted(returned, key=lambda question: int(question.id)) == questions
    assert len(swaps) >= 30
    for swap in swaps:
        (old,), (new,) = swap.original.answers, swap.swapped.answers
        before, after = swap.original.context.split("; "), swap.swapped.context.split("; ")
        assert after == [new if part == old else part for part in before]
        assert new not in before
        assert TYPE[new] == TYPE[old] == swap.entity_type
        assert (new,) in {question.answers for question in questions}


SPELLINGS = st.sampled_from([str, str.upper, "({})".format, "{}'s".format, "“{}”".format])
ENTITIES = st.sampled_from(list(TYPE))


@st.composite
def passages(draw):
    """An answer, and the parts of its passage, each an entity with the way that it is spelt."""
    answer = draw(ENTITIES)
    others = st.tuples(st.just(answer) | ENTITIES, SPELLINGS)
    # Capitals tell a name of three letters from a word, so IVO is not Ivo.
    parts = draw(st.lists(others.filter(lambda part: part[1](part[0]) != "IVO"), max_size=5))
    return answer, [(answer, str), *parts]


@settings(max_examples=40)
@given(st.lists(passages(), min_size=2, max_size=10), st.integers())
def test_a_swap_replaces_every_mention_with_a_new_answer_of_its_type(drawn, seed):
    questions = [
        Question(str(number), "Which?", "; ".join(spell(name) for name, spell in parts), (answer,))
        for number, (answer, parts) in enumerate(drawn)
    ]
    swaps, _ = swap_answers(questions, seed=seed, ner_model=tagger)
    swapped = {int(swap.swapped.id): swap.swapped for swap in swaps}
    for number, (old, parts) in enumerate(drawn):
        fitting = {a for a, _ in drawn if TYPE[a] == TYPE[old]} - {name for name, _ in parts}
        assert (number in swapped) == bool(fitting)
        if fitting:
            (new,) = swapped[number].answers
            assert new in fitting
            expected = "; ".join(spell(new if name == old else name) for name, spell in parts)
            assert swapped[number].context.lower() == expected.lower()


def test_the_seed_decides():
    questions = list(corpus(0))
    first, again, other = (swap_answers(questions, seed=s, ner_model=tagger) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("answers", "new", "before", "after"),
    [
        (["Oslo"], "Lima", "Oslo, OSLO, Oslo's Oslofjord", "Lima, Lima, Lima's Oslofjord"),
        (["Oslo", "Oslo city", "Tiger"], "Lima", "Oslo city or Tiger", "Lima or Lima"),
        (["Oslo", "US"], "Lima", "Oslo, the US and us", "Lima, the Lima and us"),
        (['"the Oslo."'], "Lima", "In Oslo. The Oslo fjord", "In Lima. The Lima fjord"),
        (["23"], "7", "23 of 23,000, 1.23, 123 or 23.", "7 of 23,000, 1.23, 123 or 7."),
        (["May 18, 2018"], "March 1950", "On May 18 , 2018 .", "On March 1950 ."),
        (["Ada Byron"], "Nils Berg", "Ada Byron won. Byron left.", "Nils Berg won. Berg left."),
    ],
)
def test_every_mention_is_replaced_and_nothing_else(answers, new, before, after):
    assert swap_to(new, ask(before, *answers)).context == after


def test_a_written_prompt_follows_its_passage():
    question = ask("In Oslo.", "Oslo", prompts=("Read: In Oslo. Which?", "Which?"))
    assert swap_to("Lima", question).prompts == ("Read: In Lima. Which?", "Which?")


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        (ask("yes", "yes", yes_no=True), "it is a yes/no question"),
        (ask("Oslo"), "it has no answer"),
        (ask("", "Oslo"), "it has no passage"),
        (ask("Oslofjord", "Oslo"), "the passage does not have the answer"),
        (ask("a ? b", "?"), "the passage does not have the answer"),
        (Question("0", "Oslo or Rome?", "Oslo", ("Oslo",)), "the question names the answer"),
        (ask("by boat", "by boat"), "the answer is not one name, date or number"),
        (ask("Oslo, not LIMA", "Oslo"), "no other answer of its type fits"),
    ],
)
def test_what_cannot_be_swapped_has_a_reason(question, reason):
    _, unswapped = swap_answers([question, ask("Lima", "Lima")], seed=0, ner_model=tagger)
    assert (unswapped[0].question, unswapped[0].reason) == (question, reason)


def test_the_tagger_sees_each_name_once_in_a_short_window():
    seen = []
    long = ask("words " * 5000 + "Oslo" + " words" * 5000, "Oslo")
    questions = [long, long, ask("In 1901", "1901")]
    swap_answers(questions, seed=0, ner_model=lambda found: seen.extend(found) or tagger(found))
    (mention,) = seen
    assert mention.text == "Oslo"
    assert re.fullmatch("(words ){10,14}Oslo( words){10,14}", mention.passage)


def test_the_real_model_keeps_people_and_places_apart():
    questions = [
        ask("The prize went to Marie Curie that year.", "Marie Curie"),
        ask("The ship sailed to Lisbon in the spring.", "Lisbon"),
        ask("A letter from Isaac Newton was found.", "Isaac Newton"),
        ask("She was born in Nairobi and stayed.", "Nairobi"),
        ask("They travelled by boat.", "by boat"),
    ]
    swaps, unswapped = swap_answers(questions, seed=0)
    assert [(swap.entity_type, swap.swapped.context) for swap in swaps] == [
        ("PER", "The prize went to Isaac Newton that year."),
        ("LOC", "The ship sailed to Nairobi in the spring."),
        ("PER", "A letter from Marie Curie was found."),
        ("LOC", "She was born in Lisbon and stayed."),
    ]
    assert [left.question for left in unswapped] == questions[4:]


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="Name a token-classification model"):
        swap_answers([ask("Oslo", "Oslo")], seed=0, ner_model=str(tmp_path))
