"""What the bridge hands to a method, which is a recorder here, so that either host will do."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from disco_edit.datasets import read_edits
from disco_edit.easyedit.host import find_host

EDITS = read_edits("demo")


@dataclass
class Settings:
    @classmethod
    def from_hparams(cls, path):
        return SimpleNamespace(**yaml.safe_load(Path(path).read_text()))


@pytest.fixture
def record(pristine, cli, tiny_model):
    """Runs a method of this name. It gives the command's result, and each call's arguments."""
    tiny_model("tiny")

    def run(method, keys, *flags, data="demo"):
        calls = []

        def apply(model, tokenizer, requests, hparams: Settings, **options):
            rome = sys.modules["easyeditor.models.rome.rome_main"]
            calls.append((requests, hparams, rome.CONTEXT_TEMPLATES_CACHE))
            rome.CONTEXT_TEMPLATES_CACHE = ["{}"]
            return model, {}

        find_host().methods[method] = apply
        Path("h.yaml").write_text(yaml.safe_dump({"model_name": "tiny", "device": "cpu"} | keys))
        files = "--hparams_dir", "h.yaml", "--data_file", data, "--save_dir", "out", "--no-success"
        return cli("run", "--editing_method", f"easyedit:{method}", *files, *flags), calls

    return run


@pytest.mark.parametrize(
    ("method", "flags", "sizes", "warning"),
    [
        ("FT", ["--sequential"], [3, 2], ""),
        ("FT", [], [1] * 5, "applies with --sequential"),
        ("ROME", ["--sequential"], [1] * 5, "takes one edit a call"),
        ("KN", ["--sequential"], [1] * 5, ""),
    ],
)
def test_a_sequence_goes_in_batches_where_the_method_takes_them(
    record, method, flags, sizes, warning
):
    done, calls = record(method, {"batch_size": 3}, "--ds_size", 5, *flags)
    assert [len(requests) for requests, *_ in calls] == sizes
    prompts = [request["prompt"] for requests, *_ in calls for request in requests]
    assert prompts == [edit.prompt for edit in EDITS[:5]]
    assert warning in done.err and ("batch_size" in done.err) == bool(warning)
    assert [templates is None for *_, templates in calls] == [True] + [not flags] * len(sizes[1:])


def test_a_short_batch_is_divided_without_a_remainder(record):
    keys = {"batch_size": 6, "batch_size_once": 3}
    _, calls = record("FT", keys, "--ds_size", 10, "--sequential")
    assert [(own.batch_size, own.batch_size_once) for _, own, _ in calls] == [(6, 3), (4, 2)]


def test_the_old_answer_is_the_negative_target_which_dpo_cannot_do_without(record):
    Path("new.json").write_text(json.dumps([{"prompt": "Ada lives in", "target_new": "Oslo"}]))
    done, calls = record("DPO", {}, data="new.json")
    assert "new.json: record 1: field 'ground_truth' is missing" in done.err and not calls
    _, [([request], settings, _)] = record("FT", {}, "--ds_size", 1)
    assert request["target_neg"] == EDITS[0].old_target == "Paris"
    assert settings.model_name == "gpt2-xl", "EasyEdit reads the architecture from this name"


def test_a_batch_size_of_zero_is_refused(record):
    assert "h.yaml: key 'batch_size' must be" in record("FT", {"batch_size": 0})[0].err
