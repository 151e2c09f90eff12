"""The host's own evaluation of DISCO, in each of its modes, against ours."""

import json
import math
import os
from dataclasses import replace
from functools import partial
from inspect import signature

import nltk
import pytest
from asking import EDITS, accuracies, arguments, core_cases, main_ok, weights

from disco_edit import DISCOHyperParams, InputError
from disco_edit.datasets import read_edits
from disco_edit.datasets.records import Probe
from disco_edit.evaluation.summary import summarise


def test_zsre_accuracies_equal_those_of_the_command(host, data_dir, tmp_path, capsys):
    hparams, n = "hparams/DISCO/gpt2.yaml", int(os.environ.get("EASYEDIT_RECORDS", 4))
    main_ok(*f"run --hparams_dir {hparams} --data_file zsre --ds_size {n} --save_dir run".split())
    ours = json.loads((tmp_path / "run" / "results.json").read_text("utf-8"))
    editor = host.BaseEditor.from_hparams(DISCOHyperParams.from_hparams(hparams))
    before = weights(editor.model)
    theirs, _, _ = editor.edit(**arguments(read_edits("zsre")[:n]))
    assert weights(editor.model) == before
    assert len(accuracies(ours)) == n * 7
    assert accuracies(theirs) == accuracies(ours)

    (tmp_path / "host.json").write_text(json.dumps(theirs), "utf-8")
    capsys.readouterr()
    main_ok("score", "host.json", "run", "--json")
    scored = json.loads(capsys.readouterr().out)
    means = [{kind: m["acc"] for kind, m in run["metrics"].items()} for run in scored.values()]
    assert means[0] == means[1] and 0 < means[0]["portability"] < 100


def test_groups_of_probes_with_padding_and_shared_beginnings(editor_for, distilgpt2):
    probes = (
        Probe("The Eiffel Tower is in", ("the city of Rome",)),
        Probe("The Eiffel Tower is in the city of", ("Rome, in Italy",)),
        Probe("Who is the mayor of the Eiffel Tower's city? ", ("Zoë Müller",)),
    )
    edits = [replace(EDITS[0], portability={"several": probes, **EDITS[0].portability})]
    metrics, _, _ = editor_for(distilgpt2).edit(**arguments(edits))
    found, expected = accuracies(metrics), accuracies(core_cases(distilgpt2, edits))
    # The host pads the unedited model's rows on the left without position ids, which moves
    # GPT-2's predictions in every row but the longest.
    padded = 0, "pre", "portability", "several"
    assert found.pop(padded)[-1] == expected.pop(padded)[-1]
    assert found == expected
    assert any(found[0, "post", "portability", "several"])


@pytest.mark.parametrize("as_file", [False, True])
def test_train_ds_gives_the_demonstrations(editor_for, distilgpt2, tmp_path, as_file):
    train_ds = [{"prompt": "Which river runs through Quuxville?", "target_new": "the Zork"}]
    if as_file:
        (tmp_path / "train.json").write_text(json.dumps(train_ds))
        train_ds = tmp_path / "train.json"
    editor, seen = editor_for(distilgpt2), []
    with editor.model.get_input_embeddings().register_forward_pre_hook(
        lambda _, given: seen.append(editor.tok.decode(given[0].flatten()))
    ):
        editor.edit(EDITS[0].prompt, "Rome", train_ds=train_ds)
        assert any("New Fact: Which river runs through Quuxville? the Zork" in s for s in seen)
        seen.clear()
        editor.edit(EDITS[0].prompt, "Rome")
        assert seen and not any("Quuxville" in text for text in seen)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"train_ds": []}, "train_ds holds no record"),
        ({"train_ds": 3}, "train_ds holds no record"),
        ({"train_ds": [{"target_new": "Rome"}]}, "train_ds: record 1.*'prompt'"),
        ({"target_new": [" "]}, "Eiffel Tower.*'target_new'.*is empty"),
    ],
)
def test_bad_requests_are_refused_and_the_editor_goes_on(host, tiny_gpt2, given, message):
    editor = host.BaseEditor.from_hparams(DISCOHyperParams(model_name=tiny_gpt2))
    request = {"prompts": [EDITS[0].prompt], "target_new": ["Rome"]}
    with pytest.raises(InputError, match=message):
        editor.edit(**request | given)
    assert [edit.target for edit in editor.edit(**request)[1].edits] == ["Rome"]


def test_independent_edits_do_not_pile_up(host, tiny_gpt2):
    editor = host.BaseEditor.from_hparams(DISCOHyperParams(model_name=tiny_gpt2))
    _, edited, _ = editor.edit(**arguments(EDITS[:2]))
    assert [edit.prompt for edit in edited.edits] == [EDITS[1].prompt]


def test_batch_edit_sends_each_probe_to_its_own_edit(editor_for, distilgpt2):
    edits, given = EDITS[:3], arguments(EDITS[:3])
    probes = [given.pop("locality_inputs"), given.pop("portability_inputs")]
    editor = editor_for(distilgpt2, batch_size=3)
    if "locality_inputs" in signature(editor.batch_edit).parameters:
        given |= dict(zip(("locality_inputs", "portability_inputs"), probes, strict=True))
    else:  # the package passes these two on as the probes
        given |= dict(zip(("locality_prompts", "locality_ground_truth"), probes, strict=True))
    metrics, edited, _ = editor.batch_edit(**given)
    assert [edit.prompt for edit in edited.edits] == [edit.prompt for edit in edits]
    assert accuracies(metrics) == accuracies(core_cases(distilgpt2, edits))


@pytest.mark.parametrize("method", ["edit", "batch_edit"])
def test_sequential_edits_stay_and_spare_the_rest(editor_for, distilgpt2, method, request):
    if method == "batch_edit":  # the package's returns the metrics of its last batch alone
        request.getfixturevalue("source_host")
    editor = editor_for(distilgpt2)
    metrics, first, _ = getattr(editor, method)(**arguments(EDITS[:2]), sequential_edit=True)
    found = accuracies(metrics)
    for case in metrics:
        assert case["post"]["rewrite_acc"] > case["pre"]["rewrite_acc"]
    assert [own for key, own in found.items() if key[1:3] == ("post", "locality")] == [[1], [1]]
    unrelated = editor.tok("How many legs has a spider?", return_tensors="pt")
    written = (
        m.generate(**unrelated, max_new_tokens=4, do_sample=False) for m in (first, first.base)
    )
    assert next(written).tolist() == next(written).tolist()

    _, last, _ = getattr(editor, method)([EDITS[0].prompt], ["Oslo"], sequential_edit=True)
    assert [edit.target for edit in first.edits] == [edit.target for edit in EDITS[:2]]
    assert [edit.target for edit in last.edits] == ["Oslo", EDITS[1].target]
    assert last.base is distilgpt2[0]


def test_perplexity(editor_for, distilgpt2):
    request = {"prompt": EDITS[0].prompt, "target_new": "Oslo", "ground_truth": "Paris"}
    request |= {"locality": {}, "portability": {}}
    (case,), _, _ = editor_for(distilgpt2).edit_requests([request], eval_metric="ppl")
    assert 1 <= case["post"]["rewrite_ppl"] < case["pre"]["rewrite_ppl"] < math.inf


def test_fluency(host, tiny_gpt2, monkeypatch):
    # nltk's sentence splitter needs a download; its word tokenizer does not.
    monkeypatch.setattr(nltk, "word_tokenize", partial(nltk.word_tokenize, preserve_line=True))
    editor = host.BaseEditor.from_hparams(DISCOHyperParams(model_name=tiny_gpt2))
    (case,), _, _ = editor.edit(EDITS[0].prompt, "Rome", test_generation=True)
    assert 1 < case["post"]["fluency"]["ngram_entropy"] < math.inf


@pytest.mark.parametrize("mode", ["generate-text", "LLM-judge"])
def test_generated_answers(source_host, editor_for, chat_model, mode):
    # So small a chat model copies the demonstration, if it is given one.
    editor = editor_for(chat_model, evaluation_type=mode, k=0, max_new_tokens=8)
    metrics, _, _ = editor.edit(EDITS[0].prompt, "Rome")
    (before,), (after,) = (metrics[0][phase]["rewrite_gen_content"] for phase in ("pre", "post"))
    assert "Paris" in before and "Rome" in after
    summary = summarise(metrics)
    assert summary["unedited"]["metrics"]["reliability"]["f1"] == 0
    assert summary["metrics"]["reliability"]["f1"] > 0


def test_generate_edit(source_host, editor_for, chat_model):
    editor, question = editor_for(chat_model, k=0, max_new_tokens=8), EDITS[0].prompt
    hops = {"por_hop": {"prompt": [[question]], "ground_truth": [["Rome"]]}}
    (case,), _, _ = editor.generate_edit(
        [question], ["Rome"], rephrase_prompts=[question], portability_inputs=hops
    )
    assert "Paris" in case["pre"]["rewrite_ans"] and "Rome" in case["post"]["rewrite_ans"]


def test_teacher_forcing_through_a_chat_template(source_host, editor_for, chat_model):
    editor = editor_for(chat_model, use_chat_template=True)
    (case,), _, _ = editor.edit("What is the capital of France?", "the town of Quuxville")
    assert case["post"]["rewrite_acc"][0] > case["pre"]["rewrite_acc"][0]
