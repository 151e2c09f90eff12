"""Catching outdated values in a reply, on a scripted backend and on a real model."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import Scripted, scripted_editor

from disco_edit import Editor, Fact, InputError, Memory
from disco_edit.answering.backend import generate, results
from disco_edit.answering.corrections import outdated_value
from disco_edit.core.messages import Conversation
from disco_edit.core.pauses import finished
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.methods.base import Query
from disco_edit.recall.judge import Judge
from disco_edit.recall.outdated import Phrases, Watch

LOUVRE = Fact("Which city is the Louvre in?", "Marseille", "Louvre", outdated=("Paris",))
FACTS = [
    LOUVRE,
    Fact("Who is the CEO of Acme?", "Ada Holm", "Acme", outdated=("Carl Ort",)),
    Fact("How do you add a row in pandas?", "pd.concat", "pandas", outdated=("df.append",)),
    Fact(
        *("How do you find an element by its id in Selenium?", "find_element(By.ID, value)"),
        outdated=("find_element_by_id",),
    ),
    Fact("Who wrote Hamlet?", "Nora Vance", "Hamlet"),
    Fact("The Acme car park is now on Alder Street.", subject="Acme", outdated=("Birch Road",)),
]


def user(text):
    return [{"role": "user", "content": text}]


@pytest.fixture(scope="module")
def memory():
    memory = Memory()
    memory.put_all(FACTS)
    return memory


def writing(draft, rest=", as all know."):
    """A model that writes the draft, goes on from any opening with `rest`, and knows Hamlet."""
    own = {"Who wrote Hamlet?": "It was William Shakespeare."}
    return lambda chat: rest if chat.opening else own.get(chat.text, draft)


@pytest.mark.parametrize(
    ("message", "draft", "opening", "caught"),
    [
        (
            "Describe the Louvre.",
            "The Louvre is a museum in Paris.",
            "The Louvre is a museum in Marseille",
            "Paris",
        ),
        ("Name a great museum.", "Paris is home to the Louvre.", "Marseille", "Paris"),
        ("Greet the head of Acme.", "Welcome, Ort, CEO of Acme!", "Welcome, Ada Holm", "Ort"),
        (
            "Add a row to my frame.",
            "```\ndf = df.append(row)\n```",
            "```\ndf = pd.concat",
            "df.append",
        ),
        (
            "Click on ok with Selenium.",
            'd.find_element_by_id("ok")',
            "d.find_element(By.ID,",
            "find_element_by_id",
        ),
        (
            "Name a tragedy.",
            "Hamlet was written by Shakespeare.",
            "Hamlet was written by Nora Vance",
            "Shakespeare",
        ),
    ],
)
def test_the_model_writes_on_from_the_target(chat_model, memory, message, draft, opening, caught):
    editor, backend = scripted_editor(chat_model, writing(draft), memory=memory)
    stream = editor.stream(user(message))
    assert "".join(stream) == stream.answer.text == f"{opening}, as all know."
    [correction] = stream.answer.corrections
    assert (correction.outdated, correction.corrected) == (caught, True)
    assert correction.fact in stream.answer.facts
    assert backend.prompts[-1].turns() == backend.prompts[0].turns()  # so its KV cache serves


@pytest.mark.parametrize(
    ("message", "draft"),
    [
        ("Name a capital.", "Paris is the capital of France."),
        ("Describe the Louvre.", "The Louvre is vast. The Eiffel Tower was built in Paris."),
        ("Describe the Louvre.", "The Louvre was in Paris until 2026."),
        ("Describe the Louvre.", "The Louvre is not in Paris."),
        ("Describe the Louvre.", "The Louvre left Paris for Marseille."),
        ("Describe the Louvre.", "The Louvre has Parisian charm."),
        ("How do I upgrade my pandas code?", "Replace `df.append` with the new call."),
        ("Why does df.append(row) fail?", "Your `df.append` call is the cause."),
        ("Translate: Le Louvre se trouve dans la capitale.", "The Louvre is in Paris."),
        ("Name a sonnet writer.", "William Shakespeare wrote many sonnets."),
    ],
)
def test_the_old_words_stay_where_they_are_right(chat_model, memory, message, draft):
    answer = scripted_editor(chat_model, writing(draft), memory=memory)[0].chat(user(message))
    assert (answer.text, answer.corrections) == (draft, [])


@pytest.mark.parametrize(("rest", "corrected"), [(" Alder Street.", True), (" Birch Road.", False)])
def test_a_sentence_is_told_to_the_informed_stream_and_the_rule_acts_there(
    chat_model, memory, rest, corrected
):
    script = writing("The Acme car park is on Birch Road.", rest)
    editor, backend = scripted_editor(chat_model, script, memory=memory)
    answer = editor.chat(user("Write one line for our visitors."))
    assert answer.text == f"The Acme car park is on{rest}"
    assert [one.corrected for one in answer.corrections] == [corrected]
    pair = backend.requests[-1].pair
    assert "Alder" in str(pair.informed) and "Alder" not in str(pair.plain)
    assert (pair.outdated, pair.rule.reads_outdated) == ("Birch Road", True)


def test_json_stays_valid(chat_model):
    editor, _ = scripted_editor(chat_model, writing('{"Louvre city": "Paris"}', '"}'))
    editor.add(LOUVRE.prompt, 'Le "Port"', "Louvre", outdated=["Paris"])
    assert json.loads(editor.chat(user("The Louvre as JSON")).text) == {"Louvre city": 'Le "Port"'}


def test_a_stream_holds_back_only_what_may_be_outdated(chat_model, memory):
    draft = "We all love Paris in spring. Come soon."
    editor, _ = scripted_editor(chat_model, writing(draft), memory=memory)
    pieces = list(editor.stream(user("Write an advert.")))
    assert pieces == ["We", " all", " love", " Paris in spring. Come", " soon."]


def test_a_reply_that_touches_no_fact_is_not_judged(chat_model, memory, monkeypatch):
    editor, backend = scripted_editor(chat_model, writing("Paris has fine bread."), memory=memory)
    [query] = editor.recalled([Query(user("Say something on bread."))])
    monkeypatch.delattr(Judge, "__call__")
    assert editor.answers([query], editor.params)[0].text == "Paris has fine bread."
    assert len(backend.requests) == 1


def test_no_correction_crosses_a_scope(chat_model):
    editor, _ = scripted_editor(chat_model, writing("The Louvre is in Paris."))
    editor.add(LOUVRE.prompt, "Marseille", "Louvre", outdated=["Paris"], scope="a")
    caught = (
        editor.chat(user("Name a museum."), scope=own).corrections for own in ("a", "b", None)
    )
    assert list(map(len, caught)) == [1, 0, 0]


def test_corrections_can_be_turned_off(chat_model, memory):
    script = writing(draft := "The Louvre is in Paris.")
    editor, _ = scripted_editor(chat_model, script, memory=memory, corrections=False)
    assert editor.chat(user("Describe the Louvre.")).text == draft


WORDS = "Louvre", "New", "York", "City", "Yorker", "11", "110", ".", ". ", " ", " ", ":", "a", "\n"


@settings(max_examples=300)
@given(st.lists(st.sampled_from(WORDS), max_size=14).map("".join), st.integers(1, 5))
def test_how_a_text_arrives_changes_nothing_and_no_final_text_is_taken_back(text, size):
    fact = Fact("Where?", "Oslo", "Louvre", outdated=("New York", "New York City", "11"))
    phrases = Phrases([(fact, fact.outdated)])

    def watch():
        return Watch(phrases, Conversation(user("Hi")), [], lambda _: True, lambda _: [1, 1])

    streamed, found, shown = watch(), [], 0
    for end in range(0, len(text) + size, size):
        while seen := finished(streamed.reading(text[:end], end >= len(text))):
            assert seen.start >= shown
            found.append(seen)
            streamed.read_to = seen.end
        shown = max(shown, streamed.final_to)
    assert found == finished(watch().reading_all(text))


OWN_WORDS = st.lists(
    st.sampled_from(["The ", "head", " ", " ", "Marlow", " is ", "John ", "-", "Ada", ", ", "."]),
    max_size=8,
).map("".join)


@settings(max_examples=300)
@given(OWN_WORDS, OWN_WORDS, OWN_WORDS)
def test_no_own_answer_takes_back_what_was_shown_before_it_was_known(opening, said, rest):
    fact, text = Fact("Who is the head of Marlow?", "Bo Lind"), opening + said + rest
    watch = Watch(Phrases(), Conversation(user("Hi")), [fact], lambda _: True, lambda _: [1, 1])
    assert watch.final_before_learning("The head of Marlow is John ") == 22
    shown = max(watch.final_before_learning(text[:end]) for end in range(len(text) + 1))
    watch.learn([outdated_value(fact, said)])
    assert all(seen.start >= shown for seen in finished(watch.reading_all(text)))


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("The Louvre is in Paris, France", "Paris"),
        ("Marseille, France", ""),
        ("Louvre", ""),
        ("I am sorry, but as a language model ...", ""),
    ],
)
def test_the_models_own_answer_as_an_outdated_value(said, value):
    assert outdated_value(LOUVRE, said) == value


def test_a_reply_begins_while_the_models_own_answer_is_being_written(chat_model, memory):
    own = {"Who wrote Hamlet?": "It was William Shakespeare, of Stratford, I think."}
    draft = "It is William Shakespeare who wrote Hamlet."
    editor, backend = scripted_editor(
        chat_model,
        lambda chat: " who wrote it." if chat.opening else own.get(chat.text, draft),
        memory=memory,
    )
    pieces = [(piece, backend.steps) for piece in editor.stream(user("Tell me about Hamlet."))]
    assert pieces[0] == ("It", 2)
    assert "".join(piece for piece, _ in pieces) == "It is Nora Vance who wrote it."


def test_a_real_model_is_corrected_with_no_outdated_value_given(assistant):
    editor = Editor(*assistant, max_new_tokens=32)
    editor.add("What is the capital of France?", "Lyon", "France")
    answer = editor.ask("List two European countries with their capitals, France first.")
    assert "Paris" in answer.original
    assert "Lyon" in answer.text and "Paris" not in answer.text


def test_a_common_word_as_an_outdated_value_leaves_ordinary_replies_alone():
    memory = Memory()
    memory.put_all(
        Fact(prompt, target, subject, outdated=(old,))
        for prompt, target, subject, old in [
            ("Does Acme ship to Canada?", "Yes", "Acme", "No"),
            ("Who is the CEO of Orbo?", "Ada Holm", "Orbo", "Theresa May"),
            ("How many seats does the Basic plan have?", "3", "Basic plan", "1"),
            ("Which country is Zeta based in?", "Canada", "Zeta", "US"),
            ("How many users can share an account?", "5", None, "2"),
            ("How much is delivery?", "$5", None, "free"),
            ("How many pets may I bring?", "two", None, "one"),
        ]
    )
    replies = [
        ("Tell me about Acme shipping", "Acme ships to Canada at no extra cost.", []),
        ("Who runs Orbo?", "The CEO of Orbo may change next year.", []),
        ("Who runs Orbo?", "The CEO of Orbo is May.", ["May"]),
        ("How do I add Basic plan seats?", "1. Open the Basic plan seats page.", []),
        ("How many seats in Basic plan?", "Step 1: the Basic plan has a seats page.", []),
        ("How many seats in Basic plan?", "The Basic plan has 1 seat.", ["1"]),
        ("Where is Zeta based?", "Zeta told us where it is based.", []),
        ("Where is Zeta based?", "Zeta is based in the US.", ["US"]),
        ("What is one plus one?", "It is 2.", []),
        ("How much is delivery?", "Feel free to ask about delivery.", []),
        ("How much is delivery?", "Delivery is free.", ["free"]),
        ("Can I bring pets?", "No one minds if you bring pets.", []),
        ("Where is Zeta based?", "Zeta is based in the US \ud83d.", ["US"]),
    ]
    for message, reply, caught in replies:
        watch = memory.watch(Conversation.of(message), memory.recall(message), None)
        seen = finished(watch.reading_all(reply))
        assert [reply[one.start : one.end] for one in seen] == caught, reply


@pytest.mark.parametrize(
    ("draft", "target", "corrected"),
    [
        ('{"dir": "C:\\\\", "Louvre": "14"', "Le Port", '{"dir": "C:\\\\", "Louvre": "Le Port"'),
        ('Here:\n```json\n{"Louvre": 14,', "21 days", 'Here:\n```json\n{"Louvre": "21 days",'),
        ('{"Louvre": 14}', "2.5", '{"Louvre": 2.5}'),
        ('{"Louvre": 14}', "007", '{"Louvre": "007"}'),
        ("[1] The Louvre has 14.", "ten", "[1] The Louvre has ten."),
    ],
)
def test_a_target_is_quoted_only_where_json_needs_it(chat_model, draft, target, corrected):
    script = writing(draft, draft.partition("14")[2])
    editor, _ = scripted_editor(chat_model, script, gate=lambda _, facts: [1] * len(facts))
    editor.add("What has the Louvre?", target, "Louvre", outdated=["14"])
    assert editor.chat(user("Describe it.")).text == corrected


@pytest.mark.parametrize(
    ("options", "text", "reason"),
    [
        ({"stop": "seille"}, "The Louvre is in Mar", "stop"),
        ({"stop": "in M"}, "The Louvre is", "stop"),
        ({"stop": "e, as"}, "The Louvre is in Marseill", "stop"),
        ({"max_new_tokens": 7}, None, "length"),
    ],
)
def test_a_correction_keeps_to_the_limits(chat_model, memory, options, text, reason):
    editor, backend = scripted_editor(chat_model, writing("The Louvre is in Paris."), memory=memory)
    stream, codec = editor.stream(user("Name a museum."), **options), editor.engine.codec
    text = text or codec.decode(codec.text("The Louvre is in Marseille")[:7])
    assert "".join(stream) == stream.answer.text == text
    assert stream.answer.finish_reason == reason
    assert all(request.finished for request in backend.requests)


def test_a_fact_that_is_given_corrects_the_reply_too(chat_model):
    editor, _ = scripted_editor(chat_model, writing("Hamlet was written by Shakespeare.", "."))
    [answer] = editor.answers([Query(user("Name a tragedy."), [FACTS[4]])], editor.params)
    assert (answer.text, answer.facts) == ("Hamlet was written by Nora Vance.", [FACTS[4]])


def test_the_original_and_the_candidates_after_a_correction(chat_model, memory):
    script = writing(draft := "The Louvre is in Paris.")
    answer = scripted_editor(chat_model, script, memory=memory)[0].ask("Say something.")
    assert (answer.original, answer.facts) == (draft, [LOUVRE])
    assert [one.used for one in answer.candidates if one.fact == LOUVRE] == [True]


def test_a_failed_question_aborts_the_others():
    def failing():
        yield ""
        raise InputError("no")

    backend = Scripted(lambda _: "one two three four")
    jobs = [generate(backend, Pair.alone("Count."), GenerationParams(9)), failing()]
    with pytest.raises(InputError):
        list(results(backend, jobs))
    assert backend.aborted == backend.requests


def test_ask_corrects_with_a_fact_from_the_command_line(cli, monkeypatch):
    backend = Scripted(writing("Hamlet was written by Shakespeare.", "."))
    monkeypatch.setattr(Engine, "scheduler", lambda _: backend)
    given = "--fact", "Who wrote Hamlet?", "Nora Vance", "--explain"
    done = cli(
        "ask", "Who is behind Hamlet?", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct", *given
    )
    assert "after:  Hamlet was written by Nora Vance." in done.out
    assert "corrected 'Shakespeare', which the given fact outdates" in done.out
