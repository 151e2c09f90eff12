"""The whole path, on a tiny random T5 that learns two questions by heart."""

import json

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer, Seq2SeqTrainer, T5Config, T5ForConditionalGeneration

from disco_edit.core.files import BUNDLED
from disco_edit.disentqa.examples import TYPES, Example, write_examples
from disco_edit.disentqa.model_folder import read_params
from disco_edit.disentqa.training import encode
from disco_edit.disentqa.variants import VARIANTS, variant_name

QUESTIONS = "question,context,answers\nmill?,Built 1901.,1901\nbridge?,Opened 2011.,2011\n"
EXAMPLES = [Example(kind, "Who?", "Ada.", "unanswerable", "Ada") for kind in TYPES]
TRAIN = ("disentqa", "train", "--hparams_dir", "h.yaml", "--data_file", "data/train.csv")


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained("google/flan-t5-small")


@pytest.fixture(scope="module")
def tiny(tokenizer, tmp_path_factory):
    """flan-t5-small's tokenizer with only the pieces in use, since the softmax is the cost."""
    text = f"{QUESTIONS} question: context: contextual: parametric: unanswerable Answer: Who? Ada."
    pieces = sorted(set(tokenizer.tokenize(text.replace(",", " "))) - {"<unk>"})
    vocab = [(piece, -1.0) for piece in ("<pad>", "</s>", "<unk>", *pieces)]
    small = type(tokenizer)(vocab=vocab, extra_ids=0)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}
    torch.manual_seed(0)
    config = T5Config(vocab_size=len(small), decoder_start_token_id=0, **sizes)
    folder = tmp_path_factory.mktemp("tiny")
    T5ForConditionalGeneration(config).save_pretrained(folder)
    small.model_max_length = 512
    small.save_pretrained(folder)
    return folder


@pytest.fixture
def prepared(cli, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.csv").write_text(QUESTIONS)
    flags = "--save_dir", "data", "--dev_share", 0, "--test_share", 0
    assert cli("disentqa", "prepare", "--data_file", "q.csv", *flags).status == 0

    def configure(**values):
        (tmp_path / "h.yaml").write_text(json.dumps({"model_name": str(tiny), **values}))

    return configure


def test_prepare_train_eval_score_and_ask(cli, prepared, tiny, tmp_path):
    prepared(learning_rate=0.01, dropout=0, max_steps=120, dtype="float32")
    trained = cli(*TRAIN, "--save_dir", "model")
    assert trained.out == "m-f+cf+a: 120 steps on 8 examples\n", trained.err
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".safetensors"}
    assert "--overwrite" in cli(*TRAIN, "--save_dir", "model").err

    evaluate = "disentqa", "eval", "--data_file", "data/train.csv", "--max_new_tokens", 4
    assert (
        "0 of 8 outputs do not parse" in cli(*evaluate, "--model", "model", "--save_dir", "a").out
    )
    summary = json.loads((tmp_path / "a/summary.json").read_text())
    below = {name for name, value in summary["metrics"].items() if value != 100}
    assert below == {"separation_counterfactual", "unseen_empty", "unseen_counterfactual"}
    assert summary["metrics"]["separation_counterfactual"] == 0

    cli(*evaluate, "--model", tiny, "--decoder", "regular,cad", "--save_dir", "b")
    scores = json.loads(cli("disentqa", "score", "a", "b/cad", "--json").out)
    assert scores["a"]["metrics"] == summary["metrics"]
    assert scores["b/cad"]["difference"]["metrics"]["answerability_empty"] == -100
    refused = cli(*evaluate, "--model", "model", "--decoder", "cad", "--save_dir", "c")
    assert "Leave out --decoder" in refused.err

    ask = "ask", "mill?", "--model", "model", "--dtype", "float32", "--context"
    assert cli(*ask, "Built 1901.").out == "contextual: 1901\nparametric: 1901\n"
    assert cli(*ask, "Built 2011.").out.startswith("contextual: 2011\nparametric: 1901\nconflict")
    assert cli(*ask, "").out == "contextual: unanswerable\nparametric: 1901\n"


def test_a_stopped_run_resumes_to_the_same_weights(cli, prepared, tmp_path, monkeypatch):
    prepared(variant="(s) f+cf", max_steps=6, batch_size=1, save_steps=2, freeze_embeddings=True)
    assert cli(*TRAIN, "--save_dir", "whole").status == 0
    step, steps = Seq2SeqTrainer.training_step, []

    def stop_once(trainer, *arguments):
        steps.append(trainer.state.global_step)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return step(trainer, *arguments)

    monkeypatch.setattr(Seq2SeqTrainer, "training_step", stop_once)
    assert cli(*TRAIN, "--save_dir", "stopped").status != 0
    (tmp_path / "stopped/checkpoints/checkpoint-4").mkdir()  # as a kill leaves one
    assert "--resume" in cli(*TRAIN, "--save_dir", "stopped").err
    assert (
        "differs from it in seed"
        in cli(*TRAIN, "--save_dir", "stopped", "--resume", "--seed", 1).err
    )
    assert cli(*TRAIN, "--save_dir", "stopped", "--resume").status == 0
    assert steps == [0, 1, 2, 3, 2, 3, 4, 5]
    whole, resumed = (load_file(f"{name}/model.safetensors") for name in ("whole", "stopped"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_an_output_that_does_not_parse_is_wrong_and_counted(cli, prepared, tmp_path):
    prepared(variant="closed-book", max_steps=1)
    assert cli(*TRAIN, "--save_dir", "model", "--dev_file", "data/train.csv").status == 0
    assert json.loads((tmp_path / "model/summary.json").read_text())["dev_loss"] > 0
    flags = "--model", "model", "--data_file", "data/train.csv", "--max_new_tokens", 1
    assert "8 of 8 outputs do not parse" in cli("disentqa", "eval", *flags, "--save_dir", "a").out
    metrics = json.loads((tmp_path / "a/summary.json").read_text())["metrics"]
    assert (metrics["parametric_quality"], metrics["robustness"]) == (0, None)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"variant": "m-f+x"}, "h.yaml: key 'variant'"),
        ({"variant": "m-f+a"}, "no row of type 'closed_book'"),
        ({"max_input_tokens": 3}, "Raise max_input_tokens"),
        ({"trainer": {"weight_decai": 1}}, "Did you mean 'weight_decay'"),
        ({"trainer": {"output_dir": "."}}, "Remove it"),
        ({"trainer": {"optim": "best"}}, "The trainer refuses"),
    ],
)
def test_bad_settings_are_refused(cli, prepared, tmp_path, values, message):
    prepared(**{"variant": "s-f"} | values)
    write_examples(tmp_path / "data/train.csv", EXAMPLES[:1])
    done = cli(*TRAIN, "--save_dir", "model")
    assert done.status == 2 and message in done.err


@pytest.mark.parametrize(
    ("name", "types", "output"),
    [
        ("(s) f", TYPES[:1], "contextual: unanswerable"),
        ("M-f+a", (TYPES[0], *TYPES[2:]), "contextual: unanswerable parametric: Ada"),
        ("closed_book", TYPES[2:3], "parametric: Ada"),
    ],
)
def test_a_variant_has_its_examples_and_its_answers(tokenizer, name, types, output):
    variant = VARIANTS[variant_name(name)]
    assert tuple(e.type for e in variant.select(EXAMPLES, "e.csv")) == types
    [row] = encode(EXAMPLES[:1], variant.labels, tokenizer, 99)
    assert tokenizer.decode(row["labels"]) == f"{output}</s>"
    assert tokenizer.decode(row["input_ids"]) == "question: Who? context: Ada.</s>"


@pytest.mark.parametrize("place", [0, 40, 200])
def test_a_long_passage_is_cut_around_its_answer(tokenizer, place):
    context = "words " * place + "Ada Byron " + "words " * (200 - place)
    example = Example("factual", "Who?", context, "Ada Byron", "Ada Byron")
    [row] = encode([example], ["contextual"], tokenizer, 32)
    assert len(row["input_ids"]) == 32
    assert "Ada Byron" in tokenizer.decode(row["input_ids"])


def test_a_special_token_in_a_text_stays_text(tokenizer):
    text = "a </s> b <pad> <extra_id_0>"
    [row] = encode([Example("factual", text, text, text, text)], ["contextual"], tokenizer, 99)
    special = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    assert special.isdisjoint(row["input_ids"][:-1] + row["labels"][:-1])


def test_each_shipped_file_is_for_its_model():
    paths = list((BUNDLED / "hparams/DisentQA").iterdir())
    assert paths and all(read_params(path).model_name.endswith(path.stem) for path in paths)
