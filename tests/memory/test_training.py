"""The judge's adapter, its training data and `disco-edit memory train`."""

import json
from functools import cache
from itertools import islice
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
import torch
from peft import LoraConfig, inject_adapter_in_model
from sklearn.linear_model import LogisticRegression
from transformers import AutoModelForSequenceClassification

from disco_edit import Memory
from disco_edit.core.text import words
from disco_edit.datasets import read_questions
from disco_edit.datasets.labelled import read_labelled_questions
from disco_edit.ingest.files import read_facts
from disco_edit.recall import DEFAULT_ENCODER
from disco_edit.recall.encoder import Encoder
from disco_edit.recall.features import Evidence, JudgeInput, Passage
from disco_edit.recall.judge import DEFAULT_ADAPTER, Judge, JudgeModel, default_judge, read_adapter
from disco_edit.recall.training import mining, mixture, people, public, trainer
from disco_edit.recall.training.calibration import _PENALTY, logistic_regression
from disco_edit.recall.training.groups import written_groups
from disco_edit.recall.training.public import HeldOut, training_edits
from disco_edit.recall.training.trainer import RANK

CPU = torch.device("cpu")
READ_ONCE = [
    (module, name, cache(getattr(module, name)))
    for module, name in [(people, "_lines"), (people, "_rows"), (mixture, "human_questions")]
]


@pytest.fixture(scope="module")
def little_data(data_dir):
    """The encoder's first layer on a part of the data, since embedding all of it takes minutes."""
    encoder, groups = Encoder(DEFAULT_ENCODER, CPU), written_groups()[::24]
    del encoder._model.bert.encoder.layer[1:]
    held_out, embed, vectors = HeldOut(), encoder.embed, {}
    edits = cache(lambda name: training_edits(name, held_out))
    questions = cache(lambda name: read_questions(name)[:50])

    def embed_once(texts):
        if new := [text for text in dict.fromkeys(texts) if text not in vectors]:
            vectors.update(zip(new, embed(new), strict=True))
        return torch.stack([vectors[text] for text in texts]) if texts else embed(texts)

    encoder.embed = embed_once
    return SimpleNamespace(
        encoder=encoder, groups=groups, held_out=held_out, edits=edits, questions=questions
    )


@pytest.fixture
def little(little_data, monkeypatch):
    """Training reads `little_data`."""
    monkeypatch.setattr(trainer, "load_encoder", lambda *_: little_data.encoder)
    monkeypatch.setattr(trainer, "written_groups", lambda: little_data.groups)
    monkeypatch.setattr(mixture, "HeldOut", lambda: little_data.held_out)
    monkeypatch.setattr(mixture, "training_edits", lambda name, _: little_data.edits(name)[::40])
    monkeypatch.setattr(mining, "_AT_ONCE", 8)
    monkeypatch.setattr(mixture, "_MEMORIES", 1)
    for module in (people, public):
        monkeypatch.setattr(module, "read_questions", little_data.questions)
    for reader in READ_ONCE:
        monkeypatch.setattr(*reader)
    return little_data


def test_the_judge_equals_its_base_model_under_pefts_lora(monkeypatch):
    assert DEFAULT_ADAPTER.stat().st_size < 5_000_000
    base, tensors = read_adapter(DEFAULT_ADAPTER)
    model = AutoModelForSequenceClassification.from_pretrained(base)
    layers = [name.removesuffix(".up") for name in tensors if name.endswith(".up")]
    inject_adapter_in_model(LoraConfig(r=RANK, lora_alpha=RANK, target_modules=layers), model)
    renamed = {
        name.replace(".down", ".lora_A.default.weight").replace(
            ".up", ".lora_B.default.weight"
        ): own
        for name, own in tensors.items()
        if name.startswith("bert.")
    }
    assert not model.eval().load_state_dict(renamed, strict=False).unexpected_keys
    pairs = [
        JudgeInput("who runs it", Passage("Who leads Acme?", "Bo"), "Tell me of Acme, please."),
        JudgeInput("Is it red?", Passage("It is blue."), "", Evidence(*[0.4] * 12)),
    ]
    featurize = JudgeModel(base).featurize
    fastest = default_judge(CPU)(pairs)
    monkeypatch.setattr("disco_edit.recall.judge.computes_in_bfloat16", lambda _: False)
    exact = Judge(DEFAULT_ADAPTER, CPU)(pairs)
    for pair, verdict, rounded in zip(pairs, exact, fastest, strict=True):
        ids, segments, features, evidence = (
            torch.as_tensor(part)[None] for part in featurize(pair)
        )
        states = model.get_input_embeddings()(ids) + features @ tensors["features.weight"].T
        states += evidence @ tensors["evidence_in.weight"].T
        pooled = model.bert(inputs_embeds=states, token_type_ids=segments).pooler_output[0]
        logits = tensors["head.weight"] @ pooled + tensors["head.bias"]
        logits[0] -= tensors["evidence_out.weight"][0] @ evidence[0]
        expected = logits[:-1].softmax(0).tolist()
        assert list(verdict.needs.values()) == pytest.approx(expected, abs=1e-4)
        assert list(rounded.needs.values()) == pytest.approx(expected, abs=5e-3)


def test_no_written_example_is_a_prompt_or_question_of_the_assistant_sets(data_dir):
    if not (folders := list(data_dir.glob("assistant/*"))):
        pytest.skip("DISCO_EDIT_DATA has no assistant sets")
    tested = [f.prompt for own in folders for f in read_facts(str(own / "facts.csv"))]
    tested += [
        q.question for own in folders for q in read_labelled_questions(own / "questions.jsonl")
    ]
    written = [fact.prompt for group in written_groups() for fact in group.facts]
    written += [one.question for group in written_groups() for one in group.questions]
    assert len(written) > 20_000
    assert not set(map(words, written)) & set(map(words, tested))


def test_the_examples_follow_the_seed_and_leave_out_the_test_sets(little):
    encoder, groups, held_out = little.encoder, little.groups, little.held_out
    first, second = (
        list(islice(mixture.examples(groups, None, encoder, Random(1), whole=False), 600))
        for _ in range(2)
    )
    assert first == second
    assert 0.4 < sum(example.needs == ("none",) for example in first) / 600 < 0.6
    assert "Danielle Darrieux" in held_out
    assert not any(example.pair.passage.prompt in held_out for example in first)
    assert 5000 < len(little.edits("counterfact-train")) < 9500


def test_training_on_a_users_questions_moves_their_scores(cli, little, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prompt, jargon = "When is the canteen open?", "trough slots pls"
    Memory("facts.db").add(prompt, "From 11 to 2")
    Path("q.jsonl").write_text(json.dumps({"question": jargon, "facts": [prompt]}))
    command = "memory", "train", "q.jsonl", "--memory", "facts.db", "--out", "own.safetensors"
    done = cli(*command, "--examples", 300)
    assert done.status == 0, done.err
    before, after = (Memory("facts.db", gate=g).explain(jargon)[0] for g in ("judge", command[-1]))
    assert after.used and after.score > before.score + 0.1
    assert "--overwrite" in cli(*command).err


def test_the_rankers_fit_equals_scikit_learns():
    generator = torch.Generator().manual_seed(0)
    rows = torch.randn(500, 6, generator=generator)
    labels = torch.bernoulli((rows @ torch.linspace(-2, 2, 6)).sigmoid(), generator=generator)
    reference = LogisticRegression(C=1 / _PENALTY, fit_intercept=False, tol=1e-8).fit(rows, labels)
    assert logistic_regression(rows, labels).tolist() == pytest.approx(reference.coef_[0], abs=1e-3)


def test_the_splits_of_peoples_sets_share_no_intent_rule_or_prompt(data_dir):
    for memories in (people.banking77, people.clinc150):
        train, tune = (
            {fact.target for group in islice(memories(split, Random(0)), 9) for fact in group.facts}
            for split in ("train", "tune")
        )
        assert train and tune and not train & tune
    rules, prompts = [], []
    for split in ("train", "tune", "report"):
        groups = [people.or_sharc(split, Random(seed)) for seed in range(5)]
        rules += {fact.prompt for group in groups for fact in group.facts}
        prompts += {one.question for one in people.general_prompts(split)}
    assert len(rules) == len(set(rules)) > 200
    assert len(prompts) == len(set(prompts)) > 900
