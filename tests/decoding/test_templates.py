"""Chat templates: their options, models that reason first, and mistral-common's tokenizer."""

import itertools
import json
import shutil
from importlib.resources import files

import pytest
import torch
from architectures import tiny
from transformers import AutoTokenizer

from disco_edit import Editor, InputError
from disco_edit.decoding import Pair
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.text import Chat

TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}Reply:"
TEMPLATES = {
    "switch": TURNS
    + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}",  # Qwen3
    "opened": TURNS + "<think>\n{{ '' }}",  # DeepSeek-R1
    "unprompted": TURNS,
}
QUESTION = [{"role": "user", "content": "Where?"}]


def reasoner(template):
    """A model that writes `<think>\\nWell\\tso</think>\\n\\nParis`, by its last token alone."""
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = TEMPLATES[template]
    script = [
        ":",
        "<think>",
        "\n",
        "Well",
        "\t",
        "so",
        "</think>",
        "\n\n",
        "Paris",
        "<|endoftext|>",
    ]
    ids = [tokenizer.encode(text)[0] for text in script]
    model = tiny("llama", tokenizer, tie_word_embeddings=False)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.fill_("norm" in name)
        for number, (token, following) in enumerate(itertools.pairwise(ids)):
            model.model.embed_tokens.weight[token, number] = 1
            model.lm_head.weight[following, number] = 10
    return model, tokenizer


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_model_does_not_reason_unless_it_is_told_to(template):
    [outcome] = Engine(*reasoner(template)).generate([Pair.alone(Chat("Where?"))], 2)
    assert (outcome.answer.text, outcome.answer.finish_reason) == ("Paris", "stop")


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_reasoning_is_no_part_of_the_answer(template):
    editor = Editor(*reasoner(template), template_options={"enable_thinking": True})
    assert editor.chat(QUESTION, stop="\t").text == "".join(editor.stream(QUESTION)) == "Paris"
    cut = editor.chat(QUESTION, max_new_tokens=3)
    assert (cut.text, cut.finish_reason) == ("", "length")


def test_a_command_says_its_mode_and_passes_options_to_the_template(cli, tmp_path):
    for part in reasoner("switch"):
        part.save_pretrained(tmp_path)
    (tmp_path / "q.csv").write_text("question,context,answers\nWhere?,In Paris.,Paris\n")

    def qa(*flags):
        files = "--data_file", tmp_path / "q.csv", "--save_dir", tmp_path / "out", "--overwrite"
        done = cli("qa", "--model", tmp_path, *files, "--max_new_tokens", 3, *flags)
        return done.err, json.loads((tmp_path / "out/predictions.jsonl").read_text())["prediction"]

    said, answer = qa()
    assert ("Chat mode" in said, "--no-chat" in said, answer) == (True, True, "Paris")
    assert qa("--template_options", '{"enable_thinking": true}')[1] == ""
    assert "Plain mode" in qa("--no-chat")[0]
    assert "must be a JSON object" in qa("--template_options", "enable_thinking")[0]
    assert "'tokenize' cannot be given" in qa("--template_options", '{"tokenize": true}')[0]


def test_the_tokenizer_of_mistral_common(tmp_path):
    from transformers import MistralCommonBackend

    shutil.copy(files("mistral_common") / "data/tekken_240911.json", tmp_path / "tekken.json")
    tokenizer = MistralCommonBackend.from_pretrained(tmp_path)
    model = tiny("mistral", tokenizer)
    editor, messages = Editor(model, tokenizer), [{"role": "user", "content": "Is [INST] text?"}]
    inputs = tokenizer.apply_chat_template(messages, return_tensors="pt")
    written = model.generate(**inputs, max_new_tokens=4)[0, inputs.input_ids.shape[1] :]
    expected = tokenizer.decode(written, skip_special_tokens=True).strip()
    assert editor.chat(messages, max_new_tokens=4).text == expected
    codec = editor.engine.codec
    assert [*codec.prompt("It is in"), *codec.answer("Rome")] == tokenizer.encode("It is in Rome")
    assert codec.end_of_turn == (tokenizer.eos_token_id,)
    with pytest.raises(InputError, match=r"chat template .* refuses"):
        codec.prompt(Chat("b", earlier=(("user", "a"), ("assistant", "b"), ("system", "c"))))
