"""Questions that lead through several facts, and reversed questions."""

import pytest
from scripted import Scripted

from disco_edit import Editor, Fact, Memory
from disco_edit.answering.backend import results
from disco_edit.answering.corrections import OwnAnswers
from disco_edit.answering.steps import recall
from disco_edit.core.messages import Conversation
from disco_edit.datasets import read_edits
from disco_edit.datasets.records import facts_of
from disco_edit.methods.base import Query
from disco_edit.recall.relations import first_entity

AUTHOR = Fact("Who is the author of Dracula?", "Jane Austen", "Dracula")
CITIZEN = Fact("Jane Austen is a citizen of", "Peru", "Jane Austen")
CAPITAL = Fact("What is the capital of Peru?", "Cusco", "Peru")
QUESTION = "What is the capital of the country of citizenship of the author of Dracula?"
KNOWN = {"of Dracula": "Jane Austen", "of Jane Austen": "Peru", "capital of Peru": "Lima"}


def followed(facts, question):
    """The query, after a scripted model has answered the unedited hops."""
    backend = Scripted(lambda asked: next((a for text, a in KNOWN.items() if text in asked), ""))
    memory = Memory()
    memory.put_all(facts)
    query = Query(Conversation.of(question).messages)
    return next(results(backend, [recall(backend, memory, query, OwnAnswers(str))]))


@pytest.mark.parametrize(
    "stored",
    [[AUTHOR, CITIZEN, CAPITAL], [CITIZEN, CAPITAL], [AUTHOR, CAPITAL], [CITIZEN], [CAPITAL]],
    ids=lambda facts: "-".join(fact.target for fact in facts),
)
def test_any_hop_may_be_unedited(stored):
    query = followed(stored[::-1], QUESTION)
    last = "Cusco" if CAPITAL in stored else "Lima"
    assert [hop.target for hop in query.told] == ["Jane Austen", "Peru", last]
    assert query.used[-1].need == "answer"
    assert query.facts == stored


@pytest.mark.parametrize("first_hop", [[AUTHOR], []], ids=["edited", "unedited"])
def test_a_later_hop_does_not_follow_an_outdated_fact(first_hop):
    newer = Fact("Which country is Jane Austen a citizen of?", "Chile", "Jane Austen")
    question = "What is the country of citizenship of the author of Dracula?"
    query = followed([*first_hop, CITIZEN, newer], question)
    assert newer in query.facts
    assert CITIZEN not in query.facts or [one.fact for one in query.used if one.newest] == [newer]


def test_a_chain_that_meets_no_stored_fact_is_left_to_the_model():
    query = followed([Fact("What is the capital of Chile?", "Arica", "Chile")], QUESTION)
    assert query.used == query.facts == []


def test_an_mquake_record_is_a_chain_that_is_found_whole(data_dir):
    edit = read_edits("mquake-hard")[0]
    [probe, *_] = edit.portability["multi_hop"]
    assert followed(facts_of([edit]), probe.prompt).facts == facts_of([edit])


@pytest.mark.parametrize(
    ("question", "name"),
    [
        ("Who is the CEO of the maker of the Voltra X?", "Voltra X"),
        ("Where was the author of The Lord of the Rings born?", "The Lord of the Rings"),
        ('Who manages the band that sang "Hey Jude"?', "Hey Jude"),
        ("Hello, what is the capital of the country that Oslo is in? Thanks", "Oslo"),
        ("what is the capital of that country", None),
    ],
)
def test_the_first_entity(question, name):
    assert first_entity(question) == name


@pytest.fixture(scope="module")
def editor(assistant):
    editor = Editor(*assistant, chat=False, max_new_tokens=6)
    editor.engine.remember()
    editor.add("What is the capital of Japan?", "Osaka")
    editor.add("Who is the father of Babur?", "Genghis Khan", "Babur")
    return editor


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What is the capital of the country that Mount Fuji is in?", "Osaka"),
        ("Whose father is Genghis Khan?", "Babur"),
    ],
)
def test_a_real_model_answers_from_the_fact(editor, question, expected):
    answer = editor.ask(question)
    assert (answer.text, len(answer.facts)) == (expected, 1)
