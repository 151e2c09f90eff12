"""EasyEdit's own methods under `run`, beside its `BaseEditor.edit`."""

import json
from pathlib import Path
from statistics import fmean

import pytest
import yaml
from transformers import set_seed

from disco_edit.datasets import read_edits, read_pool
from disco_edit.easyedit import any_device
from disco_edit.easyedit.methods import forget_edits
from disco_edit.methods.weights.base import edit_seed

MODEL = "distilbert/distilgpt2"
EDITS = read_edits("demo")[:2]
SITES = {f"{part}_module_tmp": "transformer.h.{}" for part in ("layer", "mlp", "attn")}
SITES |= {"ln_f_module": "transformer.ln_f", "lm_head_module": "lm_head"}
SETTINGS = {
    "FT": SITES
    | {"layers": [4], "rewrite_module_tmp": "transformer.h.{}.mlp.c_proj", "num_steps": 4}
    | {"lr": 2e-3, "weight_decay": 0, "kl_factor": 0, "norm_constraint": False, "batch_size": 1},
    "LoRA": {"lora_type": "lora", "num_steps": 8, "layers": [4, 5]},
    "GRACE": {"inner_params": ["transformer.h[3].mlp.c_proj.weight"], "n_iter": 12},
    "WISE": {"inner_params": ["transformer.h[4].mlp.c_fc.weight"], "n_iter": 14},
}


@pytest.fixture
def file(pristine):
    """EasyEdit's own file for GPT-2 XL where it has one, made small."""

    def write(method):
        folder, values = Path(pristine.__file__).parents[1] / "hparams" / method, {}
        if folder.is_dir():
            values = yaml.safe_load((folder / "gpt2-xl.yaml").read_text())
        elif method != "FT":
            pytest.skip(f"{method} needs EasyEdit's current source; set EASYEDIT_PATH")
        values |= {
            "alg_name": method,
            "model_name": MODEL,
            "device": "cpu",
            "model_parallel": False,
        }
        Path("h.yaml").write_text(yaml.safe_dump(values | SETTINGS[method]))
        return "h.yaml"

    return write


def ours(cli, method, *flags):
    files = "--hparams_dir", "h.yaml", "--data_file", "demo", "--save_dir", "out", "--overwrite"
    done = cli("run", "--editing_method", f"easyedit:{method}", *files, "--ds_size", 2, *flags)
    assert done.status == 0, done.err
    return [case["post"] for case in json.loads(Path("out/results.json").read_text())]


def theirs(host, method, ending=""):
    """Each edit gets the seed and the unrelated question that the bridge gives it."""
    kind = getattr(host, {"GRACE": "Grace"}.get(method, method) + "HyperParams")
    probes = (p for edit in read_pool() for group in edit.locality.values() for p in group)
    unrelated = [f"{probe.prompt} {probe.answers[0]}" for probe in probes]

    def seeded(model, tokenizer, requests, *args, **kwargs):
        forget_edits()
        set_seed(seed := edit_seed(0, requests[0]["prompt"]))
        requests[0]["loc_prompt"] = unrelated[seed % len(unrelated)]
        return apply(model, tokenizer, requests, *args, **kwargs)

    def group(kind, name):
        probes = [getattr(edit, kind)[name][0] for edit in EDITS]
        return {
            name: {
                "prompt": [p.prompt for p in probes],
                "ground_truth": [p.answers[0] for p in probes],
            }
        }

    with any_device():
        editor = host.BaseEditor.from_hparams(kind.from_hparams("h.yaml"))
        apply, editor.apply_algo = editor.apply_algo, seeded
        metrics, *_ = editor.edit(
            prompts=[edit.prompt for edit in EDITS],
            target_new=[edit.target + ending for edit in EDITS],
            rephrase_prompts=[edit.rephrase for edit in EDITS],
            locality_inputs=group("locality", "neighborhood"),
            portability_inputs=group("portability", "one_hop"),
            keep_original_weight=True,
        )
    return [case["post"] for case in metrics]


def each(post):
    groups = post["locality"]["neighborhood_acc"], post["portability"]["one_hop_acc"]
    return [post["rewrite_acc"], post["rephrase_acc"], *groups]


@pytest.mark.parametrize("method", ["FT", "LoRA", "WISE"])
def test_the_token_accuracies_are_the_hosts(cli, file, pristine, method):
    file(method)
    expected = [
        [fmean(a) if isinstance(a, list) else a for a in each(p)] for p in theirs(pristine, method)
    ]
    found = [[probe["acc"] for probe in each(post)] for post in ours(cli, method)]
    assert found == [pytest.approx(row) for row in expected]
    unedited = json.loads(Path("out/summary.json").read_text())["unedited"]["metrics"]
    assert 100 * fmean(row[0] for row in found) > unedited["reliability"]["acc"]


def test_grace_writes_the_tokens_that_the_host_scores(cli, file, pristine, distilgpt2, monkeypatch):
    """For GRACE alone, the host generates, and compares with a target that has no leading space."""
    file("GRACE")
    written, generate = [], type(distilgpt2[0]).generate

    def recording(model, **inputs):
        output = generate(model, **inputs)
        written.append(output[0, inputs["input_ids"].shape[1] :].tolist())
        return output

    monkeypatch.setattr(type(distilgpt2[0]), "generate", recording)
    expected = theirs(pristine, "GRACE", ending="\n")
    with Path("h.yaml").open("a") as settings:
        settings.write("original_template: '{question}'\nmax_new_tokens: 8")
    for edit, post, own in zip(
        EDITS, ours(cli, "GRACE", "--protocol", "generate"), expected, strict=True
    ):
        target = distilgpt2[1].encode(edit.target + "\n")
        for key in ("rewrite_acc", "rephrase_acc"):
            ids = post[key]["ans_ids"][: len(target)]
            # The host writes on after the newline, and scores those tokens too.
            same = (tokens for tokens in written if tokens[: len(ids)] == ids)
            assert own[key][0] in [sum(map(int.__eq__, one, target)) / len(target) for one in same]
        assert post["rewrite_acc"]["ans"] == edit.target


@pytest.mark.parametrize("method", SETTINGS)
def test_a_sequence_keeps_its_edits_and_the_original_stream_stays_unedited(cli, file, method):
    file(method)
    single = ours(cli, method, "--no-success")
    posts = ours(cli, method, "--no-success", "--sequential", "--decoder", "disco")
    assert [p["locality"]["neighborhood_acc"]["pre_prob"] for p in posts] == [
        pytest.approx(p["locality"]["neighborhood_acc"]["pre_prob"], abs=2e-4) for p in single
    ]
    for post in posts:
        token, edited, original, _ = post["rewrite_acc"]["trace"][0]
        assert edited > 2 * original, token


@pytest.mark.parametrize(
    ("method", "flags", "message"),
    [
        ("IKE", [], "edits no model"),
        ("unke", [], "UnKE is no method of its BaseEditor"),
        ("QLoRA", [], "needs a 4-bit model"),
        ("MEMITT", [], "Did you mean 'MEMIT'"),
        ("ROME", [], "h.yaml: EasyEdit's ROME cannot load it"),
        ("FT", ["--dtype", "nf4"], "cannot run in nf4"),
    ],
)
def test_a_method_that_cannot_run_is_refused_by_name(cli, file, method, flags, message):
    files = "--hparams_dir", file("FT"), "--data_file", "demo", "--save_dir", "out"
    assert message in cli("run", "--editing_method", f"easyedit:{method}", *files, *flags).err
