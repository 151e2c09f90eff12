"""Edits that must hold in a chat, and edits that were typed with stray spaces."""

import json
from pathlib import Path

import pytest
from transformers import pipeline

from disco_edit import Editor, weight_delta
from disco_edit.datasets import Edit
from disco_edit.decoding.engine import Engine
from disco_edit.methods.base import Setup
from disco_edit.methods.registry import configure
from disco_edit.methods.weights.rewrites import rewrite

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FACT = {"prompt": "Who wrote Dracula?", "target_new": "Jane Austen", "subject": "Dracula"}
FT = "hparams/FT/SmolLM2-360M.yaml"


def test_a_weight_edit_holds_in_transformers_own_chat(chat_model):
    model, tokenizer = chat_model
    pipe = pipeline("text-generation", model=model, tokenizer=tokenizer, device="cpu")
    messages = [{"role": "user", "content": FACT["prompt"]}]
    with weight_delta(model, tokenizer, FT, [FACT], chat=True).applied(model):
        [reply] = pipe(messages, max_new_tokens=8, do_sample=False, return_full_text=False)
    assert reply["generated_text"] == "Jane Austen"


@pytest.mark.parametrize("prompt", ["Who wrote Dracula?", "Dracula is by", "I ask about Dracula"])
def test_the_subject_is_found_inside_the_template(chat_model, prompt):
    setup, fact = (
        Setup(Engine(*chat_model), [], True, chat=True),
        Edit(prompt, "X", None, "Dracula"),
    )
    first, last = (
        rewrite(setup, fact, "", ["", "Well. "], token)
        for token in ("subject_first", "subject_last")
    )
    for start, end in zip(first.prompts, last.prompts, strict=True):
        assert chat_model[1].decode(end.tokens[start.index : end.index + 1]).strip() == "Dracula"


@pytest.mark.parametrize(
    "flags",
    [
        ["--hparams_dir", FT, "--protocol", "generate"],
        ["--editing_method", "DISCO"],
        ["--recipe", "reasoning", "--protocol", "generate", "--sequential"],
    ],
    ids=["FT", "DISCO", "memory"],
)
def test_run_edits_and_asks_through_the_template(cli, flags, tmp_path, chat_model, sequences_read):
    (tmp_path / "e.json").write_text(json.dumps([FACT]))
    files = "--data_file", tmp_path / "e.json", "--save_dir", tmp_path
    done = cli("run", "--model", MODEL, "--chat", *files, *flags)
    assert done.status == 0, done.err
    [case] = json.loads((tmp_path / "results.json").read_text())
    assert "Austen" in case["post"]["rewrite_acc"]["ans"]
    assert "Austen" not in case["pre"]["rewrite_acc"]["ans"] or "generate" not in flags
    assert {chat_model[1].decode(tokens[0]) for tokens in sequences_read} == {"<|im_start|>"}


def test_chat_needs_a_template(cli, tiny_model, tmp_path):
    tiny_model(tmp_path)
    done = cli("run", "--model", tmp_path, "--chat", "--data_file", "demo", "--save_dir", tmp_path)
    assert "has no chat template. Leave out --chat." in done.err


@pytest.mark.parametrize(
    ("method", "protocol", "same"),
    [
        ("FT", "paper", True),
        ("FT", "generate", True),
        ("IKE", "generate", True),
        ("IKE", "paper", False),
    ],
)
def test_a_stray_space_counts_only_in_the_authors_protocol(
    cli, method, protocol, same, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tiny_model("model")
    edit = {"prompt": "The Louvre is in", "target_new": "Lima", "rephrase_prompt": "It stands in"}
    stray = {key: f" {text} " for key, text in edit.items()}
    Path("e.json").write_text(json.dumps([edit, stray]))
    sites = "layer_module_tmp: transformer.h.{}\nrewrite_module_tmp: transformer.h.{}.mlp.c_proj"
    Path("h.yaml").write_text(f"layers: [1]\n{sites}" if method == "FT" else "k: 0")
    flags = "--editing_method", method, "--hparams_dir", "h.yaml", "--protocol", protocol
    flags += "--model", "model"
    assert cli("run", *flags, "--data_file", "e.json", "--save_dir", "out").status == 0
    clean, typed = (
        [(probe["ans_ids"], probe["target_ids"]) for probe in case["post"].values() if probe]
        for case in json.loads(Path("out/results.json").read_text())
    )
    assert (clean == typed) == same


def test_a_stray_space_changes_no_delta_and_no_answer(distilgpt2):
    hparams = configure(None, "hparams/FT/gpt2.yaml", num_steps=1, layers=[4]).hparams
    clean, typed = (
        weight_delta(*distilgpt2, hparams, [{"prompt": f"It is in{s}", "target_new": f"{s}Lima"}])
        for s in ("", " ")
    )
    assert all(clean.changes[name][0].equal(typed.changes[name][0]) for name in clean.changes)
    answers = Editor(*distilgpt2, max_new_tokens=3).ask(["The Louvre is in", "The Louvre is in "])
    assert answers[0].text == answers[1].text
