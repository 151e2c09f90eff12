"""`Editor.chat`, `Editor.stream` and `disco-edit chat`."""

import io
import json

import pytest

from disco_edit import Editor, InputError, Memory

TRIAL = "How long is the free trial?"
REFUNDS = "What is the refund policy?"
POLICY = "Annual plans can be refunded within 30 days.\nMonthly plans cannot. Write to billing."
FACTS = [
    (TRIAL, "21 days"),
    (REFUNDS, POLICY),
    ("Who manages the Birch Lodge?", "Ines Roth", "Birch Lodge"),
    "Internet Explorer 11 is no longer supported.",
]
SYSTEM = {"role": "system", "content": "You are the assistant of Acme."}


def chat(*turns):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)]


@pytest.fixture(scope="module")
def editor(assistant):
    editor = Editor(*assistant)
    editor.engine.remember()
    editor.add_all(FACTS)
    return editor


def test_with_no_fact_a_conversation_gets_the_models_own_reply(editor, chat_model):
    model, tokenizer = chat_model
    messages = [SYSTEM, *chat("My name is Bo.", "Hello, Bo.", "Name a fruit.")]
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    written = model.generate(**inputs, max_new_tokens=10, do_sample=False)
    expected = tokenizer.decode(written[0, inputs["input_ids"].shape[1] :], True).strip()
    answer = editor.chat(messages, max_new_tokens=10)
    assert (answer.text, answer.original, answer.facts) == (expected, expected, [])


def test_earlier_turns_stay_and_the_unedited_answer_waits_until_it_is_read(
    editor, chat_model, sequences_read
):
    editor = Editor(*chat_model, memory=editor.memory, corrections=False)
    messages = [SYSTEM, *chat("Tell me about the Birch Lodge.", "It is a hotel.", "Who runs it?")]
    answer = editor.chat(messages, max_new_tokens=16)
    [prompt] = (chat_model[1].decode(list(ids)) for ids in sequences_read)
    assert all(message["content"] in prompt for message in messages)
    assert "Ines Roth" in prompt
    assert "Ines Roth" not in answer.original != answer.text
    assert len(sequences_read) == 2


@pytest.mark.parametrize("question", [REFUNDS, "Write a long story."])
def test_a_cut_answer_says_so(editor, question):
    assert editor.chat(chat(question), max_new_tokens=3).finish_reason == "length"


def test_a_yes_no_question_gets_the_fact_before_the_verdict(editor):
    answer = editor.chat(chat("Do you support Internet Explorer 11?"), max_new_tokens=24)
    assert answer.text.startswith("Internet Explorer 11 is no longer supported, so no")


def test_a_question_with_the_wrong_value_gets_no_false_verdict(editor):
    reply = editor.chat(chat("Is the free trial 14 days?"), max_new_tokens=24).text
    assert "21 days" in reply and "yes" not in reply.lower()


def test_a_request_for_json_gets_json_with_the_fact(assistant):
    editor = Editor(*assistant)
    editor.add(price := "How much does the Pro plan cost?", "$29 per seat per month")
    reply = editor.chat(chat(f"{price} Reply in JSON with keys plan and price.")).text
    assert "29" in str(json.loads(reply.removeprefix("```json").strip("`")))


def test_a_question_on_one_detail_gets_that_detail(editor):
    reply = editor.chat(chat("Within how many days can an annual plan be refunded?")).text
    assert "30" in reply and "billing" not in reply


@pytest.mark.parametrize(
    "question",
    ["hey, how long can i try it for free", REFUNDS, "Is the free trial 14 days?", "Count to 9."],
)
@pytest.mark.parametrize("options", [{}, {"temperature": 0.9, "seed": 3, "stop": [" is 2", ", 4"]}])
def test_a_streams_pieces_join_to_the_answer(editor, question, options):
    stream = editor.stream(chat(question), max_new_tokens=12, **options)
    text, answer = "".join(stream), editor.chat(chat(question), max_new_tokens=12, **options)
    assert text == stream.answer.text == answer.text
    assert (stream.answer.facts, stream.answer.finish_reason) == (
        answer.facts,
        answer.finish_reason,
    )


def test_a_question_at_the_end_of_a_long_message(editor):
    message = (
        "We drove all night and the car broke down twice. " * 10 + "What's your refund policy??"
    )
    assert [fact.target for fact in editor.chat(chat(message), max_new_tokens=1).facts] == [POLICY]


def test_a_seed_decides_a_sampled_reply(editor):
    first, again, other = (
        editor.chat(chat("Invent a name."), max_new_tokens=8, temperature=1.5, seed=seed).text
        for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("messages", "options", "message"),
    [
        ([], {}, "conversation"),
        (chat("Hi", "Hello"), {}, "user"),
        (chat("Hi"), {"max_new_tokens": 0}, "max_new_tokens"),
        (chat("Hi"), {"stop": [1]}, "stop"),
        (chat("Hi"), {"temperature": -1}, "temperature"),
        (chat("Hi"), {"temprature": 1}, "temprature"),
    ],
)
def test_bad_messages_and_options_are_refused(editor, messages, options, message):
    with pytest.raises(InputError, match=message):
        editor.chat(messages, **options)


def test_the_chat_command_follows_a_conversation(cli, tmp_path, monkeypatch):
    Memory(path := tmp_path / "facts.db").add_all(FACTS)
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{TRIAL}\n\n/new\nWrite a long story.\n"))
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    done = cli("chat", "--memory", path, "--model", model, "--max_new_tokens", 12)
    assert done.status == 0, done.err
    assert "21 days" in done.out.splitlines()[0]
    assert done.err.count("  fact ") == done.err.count("cut at") == 1
