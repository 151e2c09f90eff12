"""CAD and COIECD on real passages, against transformers and against the equations."""

import pytest
from reference import coiecd_scores, decode, next_probabilities

from disco_edit.core.errors import InputError
from disco_edit.datasets import read_questions
from disco_edit.datasets.records import Question
from disco_edit.decoding import Pair, get_rule
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Outcome, Output
from disco_edit.evaluation.questions.decoders import vote
from disco_edit.methods.context import Prompter, Templates

LIMIT = 6
QUESTION = Question("0", "Who built the mill?", "The mill was built by Ada Holm.", ("Ada Holm",))


@pytest.fixture(scope="module")
def passages(data_dir):
    short = ([q for q in read_questions(name) if len(q.context) < 350] for name in ("nq", "squad"))
    return [question for questions in short for question in questions[::5][:4]]


def answer(loaded, questions, rule, **settings):
    engine = Engine(*loaded)
    prompted = [Prompter(engine, LIMIT).prompts(question) for question in questions]
    outcomes = engine.generate(
        [Pair(p.informed, p.plain, rule) for p in prompted], LIMIT, **settings
    )
    return prompted, [outcome.answer.ids for outcome in outcomes]


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_cad_is_transformers_guidance_scale(distilgpt2, passages, alpha):
    model, tokenizer = distilgpt2
    prompted, found = answer(
        distilgpt2, passages[::2], get_rule("cad", alpha=alpha), stop_at_newline=False
    )
    for one, ids in zip(prompted, found, strict=True):
        inputs = tokenizer(one.informed, return_tensors="pt")
        output = model.generate(
            **inputs,
            negative_prompt_ids=tokenizer(one.plain, return_tensors="pt")["input_ids"],
            guidance_scale=1 + alpha,
            max_new_tokens=LIMIT,
            do_sample=False,
        )
        written = output[0, inputs["input_ids"].shape[1] :].tolist()
        assert ids == [token for token in written if token != tokenizer.eos_token_id]


@pytest.mark.parametrize("name", ["gpt2", "flan"])
def test_coiecd_is_its_equations_without_a_cache(name, passages, request):
    model, tokenizer = loaded = request.getfixturevalue(name)
    passages = passages[::2]
    prompted, found = answer(loaded, passages, get_rule("coiecd"))
    for one, ids in zip(prompted, found, strict=True):

        def choose(written, prompts=(one.plain, one.informed)):
            p1, p2 = (next_probabilities(model, tokenizer.encode(p), written) for p in prompts)
            return coiecd_scores(p1, p2).argmax()

        assert ids == decode(choose, tokenizer, LIMIT)
    assert found != answer(loaded, passages, get_rule("regular"))[1]


def test_an_encoder_decoder_scores_a_given_answer(flan):
    model, tokenizer = flan
    prompts, answers = ["Name a colour.", "Where is Rome? Rome is in Italy."], ["dark red", "Italy"]
    outcomes = Engine(*flan).score([Pair(p, p, get_rule("regular")) for p in prompts], answers)
    for prompt, text, outcome in zip(prompts, answers, outcomes, strict=True):
        ids, gold = tokenizer.encode(prompt), tokenizer.encode(text, add_special_tokens=False)
        expected = [float(next_probabilities(model, ids, gold[:n])[t]) for n, t in enumerate(gold)]
        assert outcome.answer.gold_probs == pytest.approx(expected, abs=1e-4)


def test_an_instruction_model_answers_through_its_chat_template(chat_model):
    model, tokenizer = chat_model
    [prompted], [ids] = answer(chat_model, [QUESTION], get_rule("regular"), stop_at_newline=False)
    turns = [{"role": "user", "content": prompted.informed.text}]
    inputs = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    output = model.generate(**inputs, max_new_tokens=LIMIT, do_sample=False)
    written = output[0, inputs["input_ids"].shape[1] :].tolist()
    assert ids == [token for token in written if token != tokenizer.eos_token_id]


@pytest.mark.parametrize(("name", "room"), [("distilgpt2", 1024 - LIMIT), ("flan", 512)])
def test_a_long_context_is_cut_at_its_end(name, room, request):
    engine = Engine(*request.getfixturevalue(name))
    context = "It opens here." + " Then it goes on." * 100_000
    prompted = Prompter(engine, LIMIT).prompts(Question("0", "Where does it open?", context, ()))
    assert prompted.cut
    assert "It opens here. Then" in prompted.informed
    assert prompted.informed.endswith("Where does it open?\nAnswer:")
    assert room - 2 <= len(engine.codec.prompt(prompted.informed)) <= room


def test_a_question_that_leaves_no_room_is_refused(distilgpt2):
    question = Question("0", "why " * 1100, "So.", (), source="q.csv: record 2")
    with pytest.raises(InputError, match=r"q.csv: record 2: .* no room"):
        Prompter(Engine(*distilgpt2), LIMIT).prompts(question)


def test_a_slots_name_in_the_users_text_stays_text(distilgpt2):
    prompter = Prompter(
        Engine(*distilgpt2), LIMIT, Templates("{context}|{question}{0}", "{question}")
    )
    prompted = prompter.prompts(Question("0", "{context}?", r"{question} \1 {", ()))
    assert (prompted.informed, prompted.plain) == (r"{question} \1 {|{context}?{0}", "{context}?")


def test_the_vote_counts_normalised_answers():
    texts = ["Oslo", "Oslo", "The Hague", "hague.", "Hague"]
    assert vote([Outcome(Output(text, [], [])) for text in texts]).answer.text == "The Hague"
