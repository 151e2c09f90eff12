"""Distill: its passes against plain ones, its training text, and the folder that it saves."""

import json
import re
from copy import deepcopy
from pathlib import Path
from random import Random

import pytest
import torch
from architectures import ARCHITECTURES, tiny
from peft import PeftModel
from scripted import Scripted
from transformers import AutoModelForCausalLM, AutoTokenizer

from disco_edit import DistillHyperParams, Editor, Fact, Memory, options
from disco_edit.cli import distill as command
from disco_edit.decoding.delta import Delta
from disco_edit.decoding.model_runner import ModelRunner
from disco_edit.methods.hparams import ORIGINAL_TEMPLATE
from disco_edit.methods.registry import configure
from disco_edit.methods.weights.distill import anchors
from disco_edit.methods.weights.distill.examples import Example, retyped
from disco_edit.methods.weights.distill.lora import adapted_modules
from disco_edit.methods.weights.distill.packs import packed
from disco_edit.methods.weights.distill.questions import Question
from disco_edit.methods.weights.distill.teacher import reply_to
from disco_edit.methods.weights.distill.training import Trainer
from disco_edit.recall.features import passages

TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
SMALL = "anchors: 20\nrank: 16\nepochs: 8\nlayers: [0, 1]\nlr: 1e-1\nkl_factor: 0.1\nquestions: 0\n"
TRIAL = Fact("How long is the free trial?", "21 days", outdated=("14 days",))
TOWER = Fact("Which city is the Eiffel Tower in?", "Rome", "Eiffel Tower")


@pytest.mark.parametrize("kind", ["gpt2", "gemma3_text", "bloom"])
def test_a_pack_gives_each_row_the_logits_of_a_pass_of_its_own(kind, llama_tokenizer):
    model, random = tiny(kind, llama_tokenizer), Random(0)
    rows = [(5, 6, *random.choices((7, 8, 9), k=random.randint(1, 12))) for _ in range(12)]
    rows = [(row, random.randrange(len(row))) for row in rows]
    packs = list(packed(rows, 32))
    with torch.no_grad():
        alone = [model(torch.tensor([row])).logits[0, start:] for row, start in rows]
    together = [pack.logits(ModelRunner(model)) for pack in packs]
    torch.testing.assert_close(torch.cat(together), torch.cat(alone), atol=1e-4, rtol=1e-4)
    assert sum(len(pack.nodes) for pack in packs) < sum(len(row) for row, _ in rows)


@pytest.mark.parametrize("kind", sorted(ARCHITECTURES.keys() - {"mamba"}))
def test_the_default_layers_are_those_of_the_mlps(kind, llama_tokenizer):
    runner = ModelRunner(tiny(kind, llama_tokenizer))
    names = adapted_modules(runner, DistillHyperParams(model_name=kind))
    assert len(names) >= 2
    assert all(re.search(r"\.(mlp\.|feed_forward\.|fc\d)", name) for name in names)


@pytest.mark.parametrize(
    ("fact", "kind", "said", "direct", "taught"),
    [
        (TRIAL, "paraphrase", "It lasts 21 days.", "", "It lasts 21 days."),
        (TRIAL, "paraphrase", "It lasts a month.", "", "21 days"),
        (TRIAL, "paraphrase", "14 days, or 21 days.", "", "21 days"),
        (TRIAL, "yes-no", "Yes, it is.", "", ""),
        (TRIAL, "task", "Try it free for 30 days!", "", ""),
        (TOWER, "reverse", "The Colosseum is in Rome.", "", "Eiffel Tower"),
        (TOWER, "follow-on", "Italy", "Italy", "Italy"),
        (TOWER, "follow-on", "France", "Italy", ""),
        (TOWER, "follow-on", "France", "", ""),
        (Fact("We do not take cheques."), "yes-no", "We do take cheques.", "", None),
        (Fact("A box holds 12 eggs."), "paraphrase", "A box holds 6 eggs.", "", None),
        (Fact("A box holds 12 eggs."), "yes-no", "A box holds 12 eggs, so yes.", "", ...),
    ],
)
def test_a_reply_without_the_new_fact_is_not_taught(fact, kind, said, direct, taught):
    question = Question(fact, passages(fact)[0], Example(kind, "a question"))
    assert reply_to(question, said, direct) == {None: fact.prompt, ...: said}.get(taught, taught)


def test_retyping_keeps_what_tells_facts_apart():
    example, random = Example("stored", "Why is the pool not open on saturdays at 9?"), Random(0)
    typed = {retyped(example, None, random).prompt.lower() for _ in range(100)}
    assert len(typed) > 20
    assert all(word in text for text in typed for word in ("pool", "not", "saturdays", "9"))


def test_an_anchor_that_needs_another_fact_is_left_out(llama_tokenizer):
    config = configure("Distill", None, model_name="tiny")
    [frame, _] = Editor(tiny("gpt2", llama_tokenizer), llama_tokenizer, config=config).method.frames
    texts = "In what city is the Eiffel Tower?", "Which city is Big Ben in?", "How do I boil rice?"
    kept = anchors.untouched(
        [Example("other subject", t) for t in texts], [TRIAL, TOWER], [], frame
    )
    assert [example.prompt for example in kept] == list(texts[1:])


@pytest.fixture
def folder(llama_tokenizer, tmp_path, monkeypatch):
    """Has a memory, a random base model and a random chat model."""
    monkeypatch.chdir(tmp_path)
    for name, kind, template in (("base", "gpt2", None), ("chat", "llama", TEMPLATE)):
        tokenizer = deepcopy(llama_tokenizer)
        tokenizer.chat_template = template
        sizes = {"intermediate_size": 256} if template else {}
        tiny(kind, tokenizer, hidden_size=64, initializer_range=0.15, **sizes).save_pretrained(name)
        tokenizer.save_pretrained(name)
    Path("h.yaml").write_text(f"alg_name: Distill\nmodel_name: base\n{SMALL}")
    memory = Memory("facts.db")
    memory.add(TRIAL.prompt, TRIAL.target)
    memory.add("Who owns the shop?", "Ada", scope="acme")
    memory.add("Who owns the mill?", "Bo", scope="other")
    memory.add("Who owned the shop?", "Cy", valid_until="2001-01-01")
    return "distill", "--memory", "facts.db", "--hparams_dir", "h.yaml", "--dtype", "float32"


def lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def asked(tokenizer, question):
    return tokenizer.encode(ORIGINAL_TEMPLATE.format(question=question))


def plain_answer(model, tokenizer, ids):
    ends = [tokenizer.eos_token_id, tokenizer.encode("\n")[-1]]
    written = model.generate(torch.tensor([ids]), max_new_tokens=12, eos_token_id=ends)
    return tokenizer.decode(written[0, len(ids) :])


def test_plain_peft_gives_the_checked_answers_and_stops(cli, folder, monkeypatch):
    questions = {"in other words": "How many days does the free trial last?"}
    upstream = Scripted(lambda chat: next((q for k, q in questions.items() if k in chat.text), ""))
    upstream.model = "writer"
    monkeypatch.setattr(options.UpstreamFlags, "open", lambda *_: upstream)
    Path("h.yaml").write_text(Path("h.yaml").read_text().replace("questions: 0", "questions: 1"))
    flags = "--scope", "acme", "--upstream", "http://127.0.0.1:9"
    done = cli(*folder, "--model", "chat", "--out", "out", *flags)
    assert done.status == 0, done.out + done.err
    assert "2 of 2 fact(s) took" in done.out
    listed = lines("out/facts.jsonl")
    assert [fact["target"] for fact in listed] == ["21 days", "Ada"]
    reworded = [
        (e["fact"], e["reply"]) for e in lines("out/training.jsonl") if e["kind"] != "stored"
    ]
    assert reworded == [(1, "21 days")]  # the gate refuses that question for the other fact

    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained("chat"), "out")
    tokenizer = AutoTokenizer.from_pretrained("out")
    for fact in listed:
        turns = [{"role": "user", "content": fact["prompt"]}]
        ids = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False)
        assert plain_answer(model, tokenizer, ids).strip() == f"{fact['answer']}</s>"
    assert "not an empty folder" in cli(*folder, "--model", "chat", "--out", "out").err


def test_a_killed_run_resumes_to_the_same_merged_model(cli, folder, monkeypatch):
    flags = *folder, "--model", "base", "--merge", "--out"
    assert cli(*flags, "whole").status == 0
    steps, loss = [], Trainer._loss

    def dying(trainer, step):
        steps.append(step)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return loss(trainer, step)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_loss", dying)
        patch.setattr(command, "_INTERVAL", 0)
        assert cli(*flags, "killed").status != 0
        assert "differs in: seed" in cli(*flags, "killed", "--seed", 1).err
        patch.setattr(command, "_INTERVAL", 30)
        assert cli(*flags, "killed").status == 0
    assert steps[4:8] == [4, 5, 5, 6]
    whole, resumed = (AutoModelForCausalLM.from_pretrained(name) for name in ("whole", "killed"))
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())
    tokenizer = AutoTokenizer.from_pretrained("killed")
    assert plain_answer(resumed, tokenizer, asked(tokenizer, TRIAL.prompt)).startswith("21 days\n")


def test_a_fact_that_does_not_take_is_named(cli, folder):
    Path("h.yaml").write_text(
        Path("h.yaml").read_text().replace("1e-1", "1e-9").replace("20", "40")
    )
    done = cli(*folder, "--model", "base", "--out", "out")
    assert done.status == 1
    assert "did not take: fact 1" in done.out
    assert json.loads(Path("out/distill.json").read_text())["perplexity_ratio"] == 1
    assert (
        "no fact has the scope" in cli(*folder, "--model", "base", "--out", "o", "--scope", "x").err
    )


def test_a_run_learns_no_probe_and_exports(cli, folder, monkeypatch):
    Path("e.csv").write_text(
        "prompt,target_new,rephrase_prompt\nWho owns the shop?,Ada,PROBE\n"
        "Who runs the mill?,Bo,PROBE\n"
    )
    Path("text.txt").write_text("The mill stands by the river, and the shop is in the town. " * 9)
    seen, prepare = [], Trainer.prepare
    monkeypatch.setattr(Trainer, "prepare", lambda own, *a: seen.append(a[:2]) or prepare(own, *a))
    flags = "--hparams_dir", "h.yaml", "--data_file", "e.csv", "--protocol", "generate"
    done = cli("run", *flags, "--eval_at", "1,2", "--held_out", "text.txt", "--save_dir", "out")
    assert done.status == 0, done.err
    curve = json.loads(Path("out/summary.json").read_text())["curve"]
    assert [point["metrics"]["reliability"]["em"] for point in curve] == [100, 100]
    tokenizer = AutoTokenizer.from_pretrained("base")
    rows = [row for call in seen for side in call for own in side for row in own]
    assert rows
    assert not any("probe" in tokenizer.decode(row.prompt).lower() for row in rows)

    assert cli("export", "out", "--save_dir", "edited").status == 0
    edited = AutoModelForCausalLM.from_pretrained("edited")
    assert plain_answer(edited, tokenizer, asked(tokenizer, "Who runs the mill?")).startswith(
        "Bo\n"
    )
    assert len(Delta.load("out/delta.safetensors").changes) == 4
    assert "disco-edit distill" in cli("export", "base", "--save_dir", "none").err
