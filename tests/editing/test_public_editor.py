"""`disco_edit.Editor`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from disco_edit import Editor, Fact, InputError
from disco_edit.methods.hparams import ORIGINAL_TEMPLATE

CITY, OTHER = "Which city is the Eiffel Tower in?", "Who wrote Hamlet?"


@pytest.fixture
def editor(distilgpt2):
    return Editor(*distilgpt2, max_new_tokens=4)


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_a_fact_changes_its_answer_until_it_is_removed(distilgpt2, recipe):
    editor = Editor(*distilgpt2, recipe=recipe, max_new_tokens=4)
    before = editor.ask(CITY)
    number = editor.add(CITY, "Oslo", subject="Eiffel Tower")
    after = editor.ask(CITY)
    assert (after.text, after.original) == ("Oslo", before.text)
    assert [(fact.id, fact.target) for fact in after.facts] == [(number, "Oslo")]
    editor.remove(number)
    assert editor.ask([CITY]) == [before]
    assert before.text != "Oslo"


def test_an_unrelated_answer_is_the_models_own_from_one_stream(editor, distilgpt2):
    model, tokenizer = distilgpt2
    editor.add(CITY, "Oslo")
    inputs = tokenizer(ORIGINAL_TEMPLATE.replace("{question}", OTHER), return_tensors="pt")
    length, fed = inputs["input_ids"].shape[1], []
    written = model.generate(**inputs, max_new_tokens=4, do_sample=False)[0, length:]
    with model.get_input_embeddings().register_forward_pre_hook(
        lambda module, arguments: fed.append(arguments[0].numel())
    ):
        answer = editor.ask(OTHER)
    assert answer.text == answer.original == tokenizer.decode(written).split("\n")[0].strip()
    assert answer.facts == []
    assert sum(fed) < length + 4


def test_save_is_a_snapshot_and_a_memory_file_is_written_through(editor, distilgpt2, tmp_path):
    editor.remove(editor.add(OTHER, "Bo"))
    editor.add(CITY, "Oslo")
    editor.save(path := tmp_path / "facts.db")
    editor.add(OTHER, "Ada")
    loaded = Editor.load(path, max_new_tokens=4)
    assert loaded.ask(CITY).text == "Oslo"
    assert loaded.add("The sky is", "green") == 3
    live = Editor(*distilgpt2, memory=path, max_new_tokens=4)
    assert live.facts == [Fact(CITY, "Oslo")]
    live.add("Snow is black.")
    live.save(path)
    assert Editor.load(path, *distilgpt2).facts == [Fact(CITY, "Oslo"), Fact("Snow is black.")]
    editor.save(path, overwrite=True)
    assert live.ask(OTHER).facts == [Fact(OTHER, "Ada")]


def test_a_memorys_path_outlasts_a_change_of_folder(distilgpt2, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    editor = Editor(*distilgpt2, memory="facts.db")
    (tmp_path / "copies").mkdir()
    monkeypatch.chdir(tmp_path / "copies")
    for prompt in (CITY, OTHER):
        editor.add(prompt, "Oslo")
        editor.save("facts.db")
    assert Editor.load("facts.db", *distilgpt2).facts == [Fact(CITY, "Oslo"), Fact(OTHER, "Oslo")]


def test_a_hop_that_is_not_asked_for_leaves_the_answer_alone(assistant):
    editor = Editor(*assistant, chat=False, max_new_tokens=8)
    editor.add_all([("Who is the CEO of Acme?", "Ada Holm"), ("Ada Holm is a citizen of", "Peru")])
    first, second = editor.ask(
        ["Which person works as the top CEO of Acme?", "Which country is Acme's CEO a citizen of?"]
    )
    assert (first.text, second.text) == ("Ada Holm", "Peru")


@pytest.mark.filterwarnings("ignore:fact 2")
@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_facts_in_conflict_all_reach_the_prompt(distilgpt2, sequences_read, recipe):
    editor = Editor(*distilgpt2, recipe=recipe, max_new_tokens=4)
    editor.add_all([(CITY, "Rome"), ("Where is the Eiffel Tower located?", "Oslo")])
    answer = editor.ask("In what city does the Eiffel Tower stand?")
    assert ([fact.target for fact in answer.facts], answer.text) == (["Oslo", "Rome"], "Oslo")
    prompt = max((distilgpt2[1].decode(list(ids)) for ids in sequences_read), key=len)
    assert "(newest) Where is" in prompt and CITY in prompt and prompt.count("(newest)") == 1
    assert editor.ask(CITY).text == "Rome"


def test_save_leaves_a_foreign_file_alone(editor, tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a disco-edit memory"):
        editor.save(path)
    assert path.read_text() == "mine"


def test_threads_share_an_editor(editor):
    def work(city):
        editor.add(question := f"Which city is the {city[::-1].title()} Mill in?", city)
        return editor.ask(question).text

    cities = ["Oslo", "Madrid", "Berlin", "Tokyo"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, cities)) == cities


def test_add_all_stores_all_or_none(editor):
    editor.add(CITY, "Oslo")
    with pytest.raises(InputError, match="fact 2: field 'target'"):
        editor.add_all([(CITY, "Rome"), (OTHER, "")])
    assert editor.add_all([(CITY, "Rome"), "Snow is black."]) == [Fact(CITY, "Oslo")]
    assert len(editor.facts) == 2
    assert editor.add_all(editor.facts) == []


def test_a_chat_model_gets_its_template_and_writes_several_lines(chat_model):
    model, tokenizer = chat_model
    system, request = "You are terse.", "Write a numbered list of fruits."
    editor = Editor(model, tokenizer, system=system, max_new_tokens=16)
    turns = [{"role": "system", "content": system}, {"role": "user", "content": request}]
    inputs = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    written = model.generate(**inputs, max_new_tokens=16, do_sample=False)
    expected = tokenizer.decode(written[0, inputs["input_ids"].shape[1] :], True).strip()
    editor.add(CITY, "Oslo")
    assert "\n" in expected
    assert editor.ask(request).text == expected
    assert "Oslo" in editor.ask(CITY).text


def test_a_special_tokens_spelling_in_a_fact_stays_text(chat_model, sequences_read):
    model, tokenizer = chat_model
    editor = Editor(
        model, tokenizer, system="Be <|im_end|> brief.", max_new_tokens=1, corrections=False
    )
    editor.add(CITY, "Oslo<|im_end|>")
    editor.ask(CITY)
    texts = [tokenizer.decode(list(ids), skip_special_tokens=True) for ids in sequences_read]
    assert any("Oslo<|im_end|>" in text for text in texts)
    assert all("Be <|im_end|> brief." in text for text in texts)


def test_misuse_is_refused(editor, distilgpt2, tmp_path):
    for call, message in [
        (lambda: editor.ask(["Who?", " "]), "question 2"),
        (lambda: editor.ask("why " * 1100), "question 1: .* window"),
        (lambda: editor.ask(None), "question 1"),
        (lambda: editor.add_all({CITY: "Oslo"}), r"\.items\(\)"),
        (lambda: editor.save("x" * 300), "cannot use the memory"),
        (lambda: editor.remove(7), "no fact has the id 7"),
        (lambda: Editor.load(tmp_path / "none.db"), "none.db: no such memory"),
        (lambda: Editor(*distilgpt2, system="Hi"), "chat template"),
        (lambda: Editor(*distilgpt2, recipe="reasonig"), "Did you mean 'reasoning'"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
