"""What the methods put before the model."""

from dataclasses import replace

import pytest
import torch

from disco_edit import DISCOHyperParams, Editor, IKEHyperParams
from disco_edit.datasets import Edit, read_pool
from disco_edit.datasets.records import Probe
from disco_edit.decoding.engine import Engine
from disco_edit.evaluation.edits.cases import case_to_json
from disco_edit.evaluation.edits.probes import evaluate
from disco_edit.evaluation.edits.protocols import Generate, Paper
from disco_edit.methods.base import Query, Setup
from disco_edit.methods.in_context import DISCO, IKE
from disco_edit.methods.reasoning import Reasoning
from disco_edit.methods.registry import MethodConfig
from disco_edit.recall.encoder import load_encoder

EDIT = Edit(
    "Who runs {the} mill?\n東京",
    "Ada {0}",
    rephrase="Whose is the mill?",
    old_target="SECRET old",
    locality={"neighborhood": (Probe("Who sings?", ("SECRET singer",)),)},
    portability={"one_hop": (Probe("Where does the miller live?", ("SECRET town",)),)},
)
FACT = f"{EDIT.prompt} {EDIT.target}"


def editor(loaded, generating=False, pool=(), **values):
    hparams = DISCOHyperParams(model_name="", max_new_tokens=3, **values)
    return Editor(*loaded, config=MethodConfig(DISCO, hparams, pool, generating))


def test_the_prompts_are_the_papers_and_braces_stay_text(distilgpt2):
    query = [Query.probe("{question}?", "portability", EDIT)]
    [pair] = editor(distilgpt2).pairs(query)
    assert pair.informed == (
        f"New Fact: {FACT}\nFirst Prompt: {EDIT.rephrase} {EDIT.target}\n"
        "Second Prompt: {question}?"
    )
    assert (pair.plain, pair.target) == ("{question}?", EDIT.target)
    [short] = editor(distilgpt2, paraphrase=False).pairs(query)
    assert short.informed == f"New Fact: {FACT}\nPrompt: {{question}}?"
    setup = Setup(Engine(*distilgpt2), read_pool(None), False)
    [ike] = IKE(IKEHyperParams(model_name=""), setup).pairs(query)
    assert (ike.informed, len(ike.demonstrations)) == (short.informed, 16)
    assert not ike.rule.reads_plain


def test_in_free_generation_no_gold_answer_reaches_the_model(distilgpt2):
    model, tokenizer = distilgpt2
    seen = []

    def leaks(protocol):
        seen.clear()
        pool = [EDIT, Edit("Who runs the farm?", "Bo")]  # the pool holds the test record itself
        own = editor(distilgpt2, protocol is Generate, pool)
        list(evaluate(own, [EDIT], protocol(own)))
        return [gold for gold in ("SECRET", f"{EDIT.rephrase} Ada") if gold in " ".join(seen)]

    def listen(module, arguments):
        seen.extend(tokenizer.batch_decode(arguments[0]))

    with model.get_input_embeddings().register_forward_pre_hook(listen):
        assert leaks(Generate) == []
        assert len(leaks(Paper)) == 2


def test_every_named_group_is_scored(distilgpt2):
    probe = Probe("Who?", ("Bo",))
    edit = replace(EDIT, rephrase=None, portability={"Aliasing": (probe,), "Logic": (probe,) * 2})
    own = editor(distilgpt2)
    [case] = map(case_to_json, evaluate(own, [edit], Paper(own)))
    groups = case["post"]["portability"]
    assert groups["Logic_acc"] == [groups["Aliasing_acc"]] * 2
    assert "rephrase_acc" not in case["post"]


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("DISCO_EDIT_CACHE", str(tmp_path))
    return load_encoder(DISCOHyperParams.sentence_model_name, torch.device("cpu"))


def test_embeddings_are_cached_by_content(encoder, tmp_path, monkeypatch):
    first = encoder.embed_cached(["a cat", "a tax"])
    assert not torch.equal(encoder.embed_cached(["a cat", "a dog"]), first)
    assert [path.suffix for path in tmp_path.rglob("*.*")] == [".safetensors"] * 2
    monkeypatch.setattr(encoder, "embed", lambda texts: pytest.fail("embedded again"))
    assert torch.equal(encoder.embed_cached(["a cat", "a tax"]), first)


def test_a_damaged_cache_is_made_again(encoder, tmp_path):
    first = encoder.embed_cached(["a cat"])
    [path] = tmp_path.rglob("*.safetensors")
    path.write_bytes(path.read_bytes()[:40])
    assert torch.equal(encoder.embed_cached(["a cat"]), first)


@pytest.mark.parametrize(
    ("question", "examples", "clamped", "asked"),
    [
        ("In what city does the Louvre stand?", 4, False, "In what city does the Louvre stand?"),
        ("Which country is the louvre in?", 8, True, "Which country is X in?"),
        ("Is the Louvre in Rome?", 5, True, "Is the Louvre in Rome?"),
        ("Is the Louvre in Paris?", 6, True, "Is the Louvre in Paris?"),
        ("Who first ruled the Louvre's city?", 8, True, "Who first ruled X's city?"),
        ("Which river runs past the Louvre and gate X?", 8, True, "the Louvre and gate X?"),
    ],
)
def test_the_reasoning_recipe_suits_the_question(distilgpt2, question, examples, clamped, asked):
    recipe = Reasoning(DISCOHyperParams(model_name=""), Setup(Engine(*distilgpt2), (), True))
    [pair] = recipe.pairs(
        [Query.probe(question, "locality", Edit("Which city is the Louvre in?", "Rome"))]
    )
    assert (len(pair.demonstrations), pair.target) == (examples, "Rome" if clamped else "")
    assert pair.informed.endswith(f"{asked}\nA:")
    assert question in pair.plain
