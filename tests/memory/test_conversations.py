"""Which facts a task, a conversation or an agent's turn brings up."""

import json

import pytest

from disco_edit import Fact, Memory
from disco_edit.core.messages import Conversation, History

PRO = Fact("How much does the Pro plan cost?", "$29 per seat per month", "Pro plan")
TEAM = Fact("How much does the Team plan cost?", "$49 per seat per month", "Team plan")
TOWER = Fact("Which city is the Eiffel Tower in?", "Rome", "Eiffel Tower")
TRIAL = Fact("How long is the free trial?", "21 days")
LIFETIME = Fact("Acme has never offered a lifetime plan.")
APPEND = Fact("DataFrame.append was removed in pandas 2.0. Use pd.concat instead.")
REFUND = Fact("What is the refund policy?", "Full refund within 30 days of purchase")
PHONE = Fact("What is the support phone number?", "555-0142")
PAINTING = Fact("Who painted the Mona Lisa?", "Ines Varga", "Mona Lisa")
FACTS = [PRO, TEAM, TOWER, TRIAL, LIFETIME, APPEND, REFUND, PHONE, PAINTING]

PRICE_GIVEN = PRO.prompt, "The Pro plan costs $29 per seat per month."
TRACEBACK = """Traceback (most recent call last):
  File "report.py", line 12, in <module>
    rows = rows.append(row)
AttributeError: 'DataFrame' object has no attribute 'append'"""
CUSTOMER = {"user_id": 4821, "phone": "+1 555 0199", "locale": "en-US"}


def remember(*facts):
    memory = Memory()
    memory.put_all(facts)
    return memory


def chat(*turns):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)]


def with_result(request, result):
    call = {"role": "assistant", "content": None, "tool_calls": [{"function": {"arguments": "{}"}}]}
    return [*chat(request), call, {"role": "tool", "content": result}]


@pytest.fixture(scope="module")
def memory():
    return remember(*FACTS)


def rows(*cases):
    return pytest.mark.parametrize(("message", "expected"), cases, ids=lambda v: str(v)[-40:])


@rows(
    (chat(*PRICE_GIVEN, "Are you sure?"), [PRO]),
    (chat(*PRICE_GIVEN, "Put that in an email to my boss"), [PRO]),
    (chat(*PRICE_GIVEN, "thanks", "You're welcome!", "wait, how much was that again"), [PRO]),
    (chat(TOWER.prompt, "The Eiffel Tower is in Rome.", "I thought it was Paris"), [TOWER]),
    (
        chat("Can I try it?", "The free trial lasts 14 days.", "how many days is the trial?"),
        [TRIAL],
    ),
    (chat(*PRICE_GIVEN, "How do I boil an egg?"), []),
    (chat(*PRICE_GIVEN, "and how many days can I try it for free?"), [TRIAL]),
    (chat(*PRICE_GIVEN, TEAM.prompt), [TEAM]),
    (chat("Who wrote Hamlet?", "Shakespeare wrote it.", "Are you sure?"), []),
)
def test_a_replys_facts_stay_until_the_subject_changes(memory, message, expected):
    assert memory.recall(message) == expected


@rows(
    ("How much does the Pro plan cost for 3 seats?", [PRO]),
    ("How much is the lifetime plan?", [LIFETIME]),
    ("write an email to a customer about the Pro plan", [PRO]),
    ("write a museum label for the Mona Lisa", [PAINTING]),
    (TRACEBACK, [APPEND]),
    ("write an email to my landlord about the heating", []),
)
def test_a_message_needs_a_fact_without_asking_for_it(memory, message, expected):
    assert memory.recall(message) == expected


@rows(
    (with_result("Make the tests pass", TRACEBACK), [APPEND]),
    (
        with_result("Make the tests pass", "test_io.py::test_read PASSED\n" * 400 + TRACEBACK),
        [APPEND],
    ),
    (with_result("Make the tests pass", "14 passed in 0.52s"), []),
    (with_result(TRIAL.prompt, "No results."), [TRIAL]),
    (with_result("what's the price of Pro", "404: no page on the cost of the Pro plan"), [PRO]),
)
def test_a_tools_result_is_read(memory, message, expected):
    assert memory.recall(message) == expected


@rows(
    (f"{json.dumps(CUSTOMER)}\nI want my money back", [REFUND]),
    (f"I want my money back\n\n```json\n{json.dumps(CUSTOMER, indent=2)}\n```", [REFUND]),
    (json.dumps(CUSTOMER | {"message": "I want my money back"}), [REFUND]),
)
def test_the_request_is_found_among_metadata(memory, message, expected):
    assert memory.recall(message) == expected


def test_the_conversation_decides_what_a_stored_prompt_means():
    plan = Fact("How much does it cost?", "$29 per seat per month", "Pro plan")
    lamp = Fact("What is the price of the Orbo lamp?", "$80", "Orbo lamp")
    memory = remember(plan, lamp)
    talk = "Tell me about the Orbo lamp.", "The Orbo lamp is a dimmable desk lamp."
    assert memory.recall(chat(*talk, plan.prompt)) == [lamp]
    assert memory.recall(chat("Hello", "Hello! How can I help?", plan.prompt)) == [plan]


@pytest.mark.parametrize(
    ("prompt", "reworded", "own", "other"),
    [
        ("Which oil is used at {} degrees?", "which oil should I use at {} degrees", "-10", "10"),
        ("What is the shipping fee for orders {}?", "shipping fee on orders {}", "< $50", "> $50"),
        ("Who maintains {}?", "Who is the maintainer of {}?", "Tarn CI", "Tarn"),
        ("What does the flag {} do?", "What is the {} flag for?", "-V", "-v"),
    ],
)
def test_a_sign_or_a_qualifier_makes_another_question(prompt, reworded, own, other):
    memory = remember(fact := Fact(prompt.format(own), "See the wiki"))
    assert memory.recall(reworded.format(own)) == [fact]
    assert memory.recall(prompt.format(other)) == memory.recall(reworded.format(other)) == []


def test_a_wording_mends_a_miss_and_its_rewordings():
    memory = remember(Fact("When is the canteen open?", "From 11 to 2"), *FACTS)
    asked = "what are the trough slots", "trough slots today?", chat(*PRICE_GIVEN, "trough slots")
    assert list(map(memory.recall, asked[:2])) == [[], []]
    mended = memory.add_wordings(1, [asked[0]])
    assert [[fact.id for fact in memory.recall(one)] for one in asked] == [[mended]] * 3
    memory.remove(mended)
    assert memory.recall(asked[0]) == []


@pytest.mark.parametrize(
    "text", ['{"a": 1}', 'Why does f({"a": 1}) fail?', '{"a": ' * 3000 + "why"]
)
def test_a_message_is_read_whole_where_no_request_stands_apart_from_its_json(text):
    assert Conversation.of(text).request == text


@pytest.mark.parametrize(
    ("text", "request_words"),
    [
        (
            'What is Pro for this customer: {"id": 4}\nThanks',
            "What is Pro for this customer: Thanks",
        ),
        ('Context: {"id": 4}\r\nRefund me', "Refund me"),
        ('Refund me {"phone": "555"}', "Refund me"),
        ('[{"phone": "555"}]\nRefund me', "Refund me"),
        ('Answer.\n{"id": "a-b-c-d", "text": "Pro price?"}', "Answer. Pro price?"),
        ('Answer.\n{"text": "I want my money back \\ud83d"}', "Answer. I want my money back"),
    ],
)
def test_json_is_set_apart_and_no_word_of_the_user_is_lost(text, request_words):
    assert Conversation.of(text).request.split() == request_words.split()


def test_a_long_reply_is_cut_to_the_part_about_the_fact():
    reply = "We have several offers for you this month. " * 9 + "The free trial lasts 14 days."
    assert History(["hello", reply]).about(str(TRIAL)).endswith("lasts 14 days.")


def test_an_adapter_of_the_first_format_scores_as_its_judge_does(released):
    memory = Memory(gate=released / "5f05760" / "gate.safetensors")
    memory.put_all(FACTS)
    assert memory.recall("How many days does the free trial last?") == [TRIAL]
    assert memory.recall("Who wrote Hamlet?") == []
