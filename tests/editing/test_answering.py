"""The path from messages to an answer, on a scripted backend."""

from copy import copy
from functools import partial

import pytest
from scripted import Scripted, scripted_editor

from disco_edit import Memory
from disco_edit.answering.backend import generate, results
from disco_edit.decoding import Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.recall.judge import Judge

RESET, PRICE, TRIAL = (
    "How do I reset my password?",
    "How much does the Pro plan cost?",
    "How long is the free trial?",
)
STEPS = "Open Settings, choose Security and press Reset.\nThe link in the email works for 2 hours."
FACTS = [
    (RESET, STEPS),
    (PRICE, "$29 per seat per month"),
    (TRIAL, "21 days"),
    ("How do I validate a field in pydantic?", "with the @field_validator decorator"),
    ("How do I dump a pydantic model to a dict?", "model.model_dump()"),
    ("What is the currency of Japan?", "the koban", "Japan"),
    (
        "What is the return policy?",
        "Unopened goods can be returned within 45 days. Opened goods can be exchanged within 10 "
        "days. A return label costs $4. Refunds reach your card in 6 working days.",
    ),
]
CLASSIFY = {"role": "system", "content": "Classify the message as BILLING, ACCOUNT or OTHER."}

uncorrected = partial(scripted_editor, corrections=False)


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(scope="module")
def memory():
    memory = Memory()
    memory.add_all(FACTS)
    return memory


@pytest.fixture(scope="module")
def quoting():
    memory = Memory()
    memory.add_all(FACTS[1:3])
    memory.add(RESET, STEPS, verbatim=True, wordings=["I forgot my password"])
    return memory


@pytest.mark.parametrize(
    ("messages", "draft"),
    [
        ([user(f"Translate into German: {RESET}")], "Wie setze ich mein Passwort zurück?"),
        ([CLASSIFY, user(RESET)], "ACCOUNT"),
        (
            [user(f"{PRICE} Reply in JSON with keys plan and price.")],
            '{"plan": "Pro", "price": 29}',
        ),
        ([user("write a pydantic model with a validator and dump it to a dict")], "class A: ..."),
        ([user("I fly to Japan next week. Give me one tip about money there.")], "Carry coins."),
        ([user("The password reset email never arrived. What do I do?")], "Look in your spam."),
        ([user("Under the return policy, how much is a label?")], "It is four dollars."),
        ([user("Is the free trial 14 days?")], "No, three weeks."),
        ([user(RESET)], "Use the reset button under Security."),
    ],
)
def test_the_models_reply_is_the_answer_and_streams_at_once(chat_model, memory, messages, draft):
    editor, backend = uncorrected(chat_model, lambda _: draft, memory=memory)
    stream = editor.stream(messages)
    assert (next(stream), backend.requests[-1].written) == (draft.split()[0], 1)
    assert draft.split()[0] + "".join(stream) == stream.answer.text == draft
    prompt = backend.prompts[-1]
    assert not (stream.answer.quoted or prompt.opening)
    assert messages[-1]["content"] in prompt.text


@pytest.mark.parametrize(
    ("messages", "shown"),
    [
        ([user(TRIAL)], True),
        ([user("is the free trial 14 days")], True),
        ([CLASSIFY, user(TRIAL)], False),
        ([user(f"{TRIAL} Reply in JSON.")], False),
        ([user(f"Translate into German: {TRIAL}")], False),
    ],
)
def test_only_a_bare_question_gets_example_turns(chat_model, memory, messages, shown):
    editor, backend = uncorrected(chat_model, lambda _: "Yes.", memory=memory)
    assert editor.chat(messages).facts
    assert ("assistant" in dict(backend.prompts[-1].turns())) == shown


def test_a_template_without_a_system_prompt_gets_the_facts_in_the_users_turn(chat_model, memory):
    model, tokenizer = chat_model[0], copy(chat_model[1])
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    tokenizer.chat_template = refusal + tokenizer.chat_template
    editor, backend = uncorrected((model, tokenizer), lambda _: "{}", memory=memory)
    editor.chat([user(f"{TRIAL} Reply in JSON.")])
    [(role, text)] = backend.prompts[0].turns()
    assert role == "user" and "21 days" in text


def test_system_and_developer_messages_stay_in_front(chat_model, memory):
    editor, backend = uncorrected(chat_model, lambda _: "Arr.", memory=memory, system="Ours.")
    developer = {"role": "developer", "content": "Talk like a pirate."}
    assert editor.chat([CLASSIFY, developer, user(TRIAL)]).facts
    first, second, last = backend.prompts[0].turns()
    assert first[0] == second[0] == "system" and last[0] == "user"
    assert first[1].startswith(CLASSIFY["content"]) and second[1].startswith(developer["content"])


@pytest.mark.parametrize(
    "question",
    [RESET, "how do i reset my password", "I forgot my password.", "How can I reset my password?"],
)
def test_a_verbatim_fact_is_quoted_whole_for_its_own_question(chat_model, quoting, question):
    editor, backend = uncorrected(chat_model, lambda _: "Written.", memory=quoting)
    answer = editor.chat([user(question)], max_new_tokens=2)
    assert (answer.text, answer.quoted, backend.prompts) == (STEPS, True, [])
    assert "".join(editor.stream([user(question)])) == STEPS
    assert answer.original == "Written."


@pytest.mark.parametrize(
    "question",
    [
        f"Translate into German: {RESET}",
        f"In German: {RESET}",
        f"{RESET} Reply in JSON.",
        f"{RESET} And {TRIAL.lower()}",
        "The password reset email never arrived. What do I do?",
        "How long does the password reset link work?",
        "Can I reset my password?",
        TRIAL,
    ],
)
def test_any_other_message_is_answered_by_the_model(chat_model, quoting, question):
    editor, _ = uncorrected(chat_model, lambda _: "Written.", memory=quoting)
    answer = editor.chat([user(question)])
    assert (answer.text, answer.quoted) == ("Written.", False)


def test_a_message_is_judged_once_and_the_record_stays_on_the_answer(
    chat_model, memory, monkeypatch
):
    asked, judged, judge = [user("what does pro cost these days")], [], Judge.__call__
    explained = memory.explain(asked)
    monkeypatch.setattr(
        Judge, "__call__", lambda own, pairs: judged.extend(pairs) or judge(own, pairs)
    )
    answer = uncorrected(chat_model, lambda _: "$29.", memory=memory)[0].chat(asked)
    assert answer.candidates == explained and len(judged) == len(explained) > 1
    assert answer.facts == [one.fact for one in explained if one.used] != []
    assert all(("below" in one.reason) != one.used for one in explained)


@pytest.mark.parametrize("chat", [True, False])
def test_a_users_gate_is_asked_once_and_never_overruled(chat_model, monkeypatch, chat):
    calls, message = [], f"{TRIAL} And what does the Pro plan cost?"

    def gate(messages, facts):
        calls.append(messages)
        return [0.99 if fact.prompt == RESET else 0.51 for fact in facts]

    editor, backend = uncorrected(chat_model, lambda _: "Yes.", gate=gate, chat=chat)
    editor.add_all(FACTS[:3])
    monkeypatch.delattr(Judge, "__call__")
    assert len(editor.chat([user(message)]).facts) == 3
    assert calls == [[user(message)]]
    assert all(repr(target)[1:-1] in repr(backend.prompts[0]) for _, target in FACTS[:3])


def test_a_fact_that_does_not_fit_the_window_says_so(distilgpt2):
    editor, _ = uncorrected(distilgpt2, lambda _: "A", gate=lambda _, facts: [1] * len(facts))
    editor.add_all((f"What is in box {name}?", "a 7 " * 300) for name in ("one", "two"))
    kept, late = editor.ask("What do the boxes hold?").candidates
    assert (kept.used, late.used) == (True, False) and "window" in late.reason


def test_an_answer_with_the_mask_in_it_is_written_again_with_the_name(distilgpt2):
    def script(prompt):
        return "Johannes Fabry" if "cause of Fabry" in prompt else "X chromosome"

    editor, backend = uncorrected(distilgpt2, script, gate="similarity", threshold=0.1)
    editor.add("What causes Fabry disease?", "GLA", subject="Fabry disease")
    assert (
        "".join(editor.stream([user("Who found the cause of Fabry disease?")])) == "Johannes Fabry"
    )
    assert ["Fabry" in prompt for prompt in backend.prompts] == [False, True]


def test_a_stream_that_is_closed_frees_its_request(chat_model, memory):
    editor, backend = uncorrected(chat_model, lambda _: "one two three", memory=memory)
    next(stream := editor.stream([user(TRIAL)]))
    stream.close()
    assert backend.aborted == backend.requests != []


def test_jobs_share_the_backends_steps_and_end_in_order():
    backend = Scripted(lambda prompt: prompt)

    def twice(text):
        first = yield from generate(backend, Pair.alone(text), GenerationParams(9))
        second = yield from generate(backend, Pair.alone("b"), GenerationParams(9))
        return first.answer.text + second.answer.text

    assert list(results(backend, map(twice, ["a a a a", "", "c"]))) == ["a a a ab", "b", "cb"]
    assert backend.steps == 7
