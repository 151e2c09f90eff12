"""Success scores, lifelong curves, and sequential runs that are stopped, resumed and sharded."""

import json
import math
import subprocess
import sys
from pathlib import Path
from statistics import fmean, harmonic_mean, stdev

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, AutoTokenizer

from disco_edit import Delta
from disco_edit.datasets import read_edits, read_questions
from disco_edit.datasets.questions import read_corpus
from disco_edit.decoding import get_rule
from disco_edit.decoding.distributions import Distributions, log_distribution
from disco_edit.decoding.rules import Masks
from disco_edit.evaluation.edits import lifelong
from disco_edit.methods.weights.base import DeltaMethod

SITES = """
model_name: model
layers: [0]
layer_module_tmp: transformer.h.{}
rewrite_module_tmp: transformer.h.{}.mlp.c_proj
"""
SEARCH = "v_num_grad_steps: 3\nmom2_dataset: text.txt\n"
SETTINGS = {
    "FT": "num_steps: 2\nlr: 0.02",
    "ROME": f"{SEARCH}context_template_length_params: [[3, 1]]",
    "MEMIT": f"{SEARCH}mom2_update_weight: 1",
    "AlphaEdit": f"{SEARCH}batch_size: 2\nnullspace_threshold: 0.5",
}
CURVE = "--held_out", "text.txt", "--eval_at"
# Each process of torchrun's would spend seconds on these imports, so it forks after them.
LAUNCH = """
import disco_edit.editor, disco_edit.evaluation.edits.task, disco_edit.methods.weights.custom
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2LMHeadModel
from torch.distributed.run import main
main()
"""
WORKER = """
from disco_edit.cli import main
try:
    main()
except SystemExit as stop:
    assert not stop.code
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, tiny_model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lifelong, "_SAMPLE_TOKENS", 8)
    tiny_model("model")
    Path("text.txt").write_text("\n".join(f"{e.prompt} {e.rephrase}" for e in read_edits("demo")))
    for method, settings in SETTINGS.items():
        Path(f"{method}.yaml").write_text(f"alg_name: {method}{SITES}{settings}")


@pytest.fixture
def run(cli):
    def run(method, folder, *flags, data="demo"):
        own = ["--hparams_dir", f"{method}.yaml"] if method else ["--model", "model"]
        done = cli("run", *own, "--data_file", data, "--save_dir", folder, *flags)
        if not done.status:
            done.summary = json.loads(Path(folder, "summary.json").read_text())
            done.cases = json.loads(Path(folder, "results.json").read_text())
        return done

    return run


@torch.no_grad()
def log_likelihoods(model, ids, start):
    log_p = model(torch.tensor([ids])).logits[0, start - 1 : -1].log_softmax(-1)
    return log_p[range(len(log_p)), ids[start:]].tolist()


def test_success_is_counted_over_all_of_counterfacts_prompts(run, data_dir):
    done = run("FT", "out", "--ds_size", 6, "--sequential", data="counterfact")
    model, tokenizer = (k.from_pretrained("model") for k in (AutoModelForCausalLM, AutoTokenizer))
    records = json.loads((data_dir / "counterfact/counterfact_portability_gpt4.json").read_text())

    def prefers_new(prompt, rewrite):
        prompt = prompt.strip()
        new, old = (
            fmean(log_likelihoods(model, ids, len(tokenizer.encode(prompt))))
            for key in ("target_new", "target_true")
            for ids in [tokenizer.encode(f"{prompt} {rewrite[key]['str']}")]
        )
        return new > old

    def scores():
        rows = [
            (
                prefers_new(rewrite["prompt"].format(rewrite["subject"]), rewrite),
                fmean(prefers_new(prompt, rewrite) for prompt in record["paraphrase_prompts"]),
                fmean(not prefers_new(p, rewrite) for p in record["neighborhood_prompts"]),
            )
            for record in records[:6]
            for rewrite in [record["requested_rewrite"]]
        ]
        means = [100 * fmean(column) for column in zip(*rows, strict=True)]
        return pytest.approx([*means, harmonic_mean(means)], abs=0.02)

    def reported(part):
        kinds = "reliability", "generality", "locality"
        return [*(part["metrics"][k]["success"] for k in kinds), part["success_harmonic_mean"]]

    assert reported(done.summary["unedited"]) == scores() != reported(done.summary)
    with Delta.load("out/delta.safetensors").applied(model):
        assert reported(done.summary) == scores()
    assert len(done.cases[0]["log_likelihoods"]) == 1 + 2 + 10


@given(st.integers(0, 999), st.sampled_from(["disco", "cd", "cad", "coiecd"]), st.floats(0, 50))
def test_a_rules_likelihood_is_finite_normalised_and_causal(seed, name, alpha):
    random = torch.Generator().manual_seed(seed)
    informed, plain, other = (4 * torch.randn(3, 5, 12, generator=random)).log_softmax(-1)
    target = (torch.arange(12) < 3).expand(5, -1)

    def under(plain):
        looking_ahead = torch.isin(torch.arange(12), plain.argmax(-1)).expand(5, -1)
        both = Distributions(informed, plain, Masks(looking_ahead, target))
        return log_distribution(get_rule(name, alpha=alpha), both)

    log_p = under(plain)
    assert log_p.isfinite().all()
    assert log_p.exp().sum(-1).tolist() == pytest.approx([1] * 5, abs=1e-4)
    torch.testing.assert_close(under(torch.cat([plain[:3], other[3:]]))[:3], log_p[:3])


def test_fluency_is_the_weighted_entropy_of_ngrams():
    assert lifelong.fluency("Lima Lima Lima Lima") == 0
    assert lifelong.fluency("a b c d.") == pytest.approx(math.log2(4) / 3 + 2 * math.log2(3) / 3)


@pytest.mark.parametrize("method", [*SETTINGS, None])
def test_a_curves_point_is_a_run_of_that_many_edits(run, method):
    if not method:  # each of these texts goes through the gate, and no assertion reads its score
        Path("text.txt").write_text("\n".join(Path("text.txt").read_text().splitlines()[:3]))
    curve = run(method, "curve", "--ds_size", 5, *CURVE, "4, 2").summary
    assert ([point["edits"] for point in curve["curve"]], curve["n"]) == ([2, 4], 5)
    alone = run(method, "alone", "--ds_size", 4, "--sequential").summary
    assert curve["curve"][1]["metrics"] == alone["metrics"]
    if method:
        model, tokenizer = (
            k.from_pretrained("model") for k in (AutoModelForCausalLM, AutoTokenizer)
        )
        rows = [tokenizer.encode(line)[:80] for line in Path("text.txt").read_text().splitlines()]

        def perplexity():
            long = [row for row in rows if len(row) > 16]
            losses = [value for row in long for value in log_likelihoods(model, row, 16)]
            return pytest.approx(math.exp(-fmean(losses)), rel=1e-3)

        assert curve["unedited"]["damage"]["perplexity"] == perplexity()
        with Delta.load("alone/delta.safetensors").applied(model):
            assert curve["curve"][1]["damage"]["perplexity"] == perplexity()


def stop_at(monkeypatch, count):
    steps = DeltaMethod.steps

    def stopping(self, state, edits):
        for reached in steps(self, state, edits):
            if reached.count > count:
                raise KeyboardInterrupt
            yield reached

    monkeypatch.setattr(lifelong, "_INTERVAL", 0)
    monkeypatch.setattr(DeltaMethod, "steps", stopping)


def delta(folder):
    return Delta.load(f"{folder}/delta.safetensors").tensors()


@pytest.mark.parametrize("method", SETTINGS)
def test_a_stopped_sequence_resumes_to_the_same_delta(run, method, monkeypatch):
    flags = "--ds_size", 12, *CURVE, "2,12"
    whole = run(method, "whole", *flags)
    with monkeypatch.context() as patch:
        stop_at(patch, 10)
        assert run(method, "out", *flags).status
    assert "differs in: seed" in run(method, "out", *flags, "--seed", 1).err
    resumed = run(method, "out", *flags)
    assert "Resuming after 10 edits" in resumed.err
    torch.testing.assert_close(delta("out"), delta("whole"), rtol=0, atol=0)
    assert resumed.summary["curve"] == whole.summary["curve"]
    assert not Path("out/.journal").exists()


def test_two_processes_make_each_edit_once(run):
    Path("counting.py").write_text(
        "def shift(model, tokenizer, facts):\n"
        "    print('EDITING', flush=True)\n"
        "    target = model.lm_head.weight[facts[0].target_ids[0]]\n"
        "    return {'transformer.ln_f.bias': model.transformer.ln_f.bias + target}\n"
    )
    flags = "--editing_method", "counting:shift", "--ds_size", "3", *CURVE, "1,3"
    Path("worker.py").write_text(WORKER)
    launcher = "-c", LAUNCH, "--standalone", "--nproc-per-node=2", "--start-method=fork"
    command = "--run-path", "worker.py", "run", "--model", "model", "--data_file", "demo", *flags
    done = subprocess.run(
        [sys.executable, *launcher, *command, "--save_dir", "out"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert (done.stdout + done.stderr).count("EDITING") == 3
    sys.path.insert(0, str(Path.cwd()))
    alone = run(None, "alone", *flags).summary["curve"]
    del sys.path[0]
    sharded = json.loads(Path("out/summary.json").read_text())["curve"]
    for ours, theirs in zip(alone, sharded, strict=True):
        assert ours["metrics"] == theirs["metrics"]
        assert ours["damage"]["perplexity"] == pytest.approx(theirs["damage"]["perplexity"])


def test_a_sweep_over_seeds_shuffles_the_edits_and_reports_their_spread(cli, monkeypatch):
    # The picture of all the curves is drawn, and the single charts are not.
    monkeypatch.setattr("disco_edit.evaluation.report.page._draw", lambda *_: b"")
    Path("s.yaml").write_text(
        "settings: {hparams_dir: FT.yaml, data_file: demo, ds_size: 6, shuffle: true, "
        "eval_at: [2, 6], held_out: text.txt, hparams.batch_size: 3}\ngrid: {seed: [0, 1, 2]}"
    )
    printed = cli("sweep", "s.yaml").out
    folders = sorted(Path("out/s").iterdir())
    orders = [[c["case_id"] for c in json.loads((f / "results.json").read_text())] for f in folders]
    assert [sorted(order) for order in orders] == [list(range(6))] * 3
    assert len(set(map(tuple, orders))) == 3
    summaries = [json.loads((folder / "summary.json").read_text()) for folder in folders]
    assert summaries[0]["config"]["batch_size"] == 3
    scores = [summary["metrics"]["locality"]["f1_paper"] for summary in summaries]
    assert f"{fmean(scores):.2f} ± {stdev(scores):.2f}" in printed
    assert cli("report", "out/s", "--export", "files").status == 0
    assert f"± {stdev(scores):.1f}" in Path("files/paper-seeds.md").read_text("utf-8")
    assert Path("files/paper-curves.md").read_text("utf-8").count("| seed=") == 6
    perplexities = [summary["curve"][0]["damage"]["perplexity"] for summary in summaries]
    assert f"± {stdev(perplexities):.1f}" in Path("files/paper-curves-seeds.md").read_text("utf-8")
    assert Path("files/paper-curves.png").read_bytes().startswith(b"\x89PNG")


def test_records_that_a_method_cannot_take_are_left_out_on_request(run):
    rows = ["Oslo is in,Peru,Oslo", "Rome is in,Peru,Bern", f"Lima {'a b ' * 600},Peru,Lima"]
    Path("e.csv").write_text("\n".join(["prompt,target_new,subject", *rows, "Oslo has,none,oslo "]))
    assert "record 2: field 'subject'" in (refused := run("ROME", "out", data="e.csv").err)
    assert "--skip_invalid" in refused
    done = run("ROME", "out", "--skip_invalid", "--distinct_subjects", data="e.csv")
    assert [one["case_id"] for one in done.summary["skipped"]] == [1, 2]
    assert (done.summary["n"], "2 of 3 records are left out" in done.err) == (1, True)
    assert run(None, "context", "--skip_invalid", data="e.csv").summary["n"] == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((*CURVE, "2,x"), "option 'eval_at'"),
        ((*CURVE, "0"), "option 'eval_at'"),
        ((*CURVE, "21"), "asks for 21 edits, but there are only 20"),
        (CURVE[:2], "--held_out goes with --eval_at"),
    ],
)
def test_bad_counts_are_refused(run, flags, message):
    assert message in run("FT", "out", *flags).err


def test_the_default_texts_share_no_passage_with_the_probes_or_each_other(data_dir):
    statistics, held_out = set(read_corpus("wikipedia")), set(read_corpus(lifelong.HELD_OUT))
    of_probes = {question.context.strip() for question in read_questions("nq")}
    assert len(statistics) > 500
    assert not statistics & (held_out | of_probes)
