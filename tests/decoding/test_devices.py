"""Every device path, on simulated accelerators and under accelerate's real hooks."""

import os
import random
from contextlib import nullcontext

import pytest
import torch
from accelerate import dispatch_model
from architectures import tiny
from simulated_devices import simulated
from torch.distributed import TCPStore
from transformers import T5Config, T5ForConditionalGeneration

from disco_edit import Delta, Editor, InputError, kernels, weight_delta
from disco_edit.datasets import read_edits
from disco_edit.decoding import Pair, get_rule
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.loading import load_model
from disco_edit.decoding.sampling import Sampling
from disco_edit.devices import is_out_of_memory, pick_device
from disco_edit.evaluation.shards import Shards
from disco_edit.methods.registry import configure

EDITS = read_edits("demo")[:3]
FACTS = [{"prompt": e.prompt, "target_new": e.target, "subject": e.subject} for e in EDITS]
PLACES = ["cuda", "mps", "two"]


def placed(model, place):
    """`two` puts the first block, and all that precedes it, on one GPU, and the rest on another."""
    if place != "two":
        return model.to(place)
    leaves = dict.fromkeys(name.rpartition(".")[0] for name in model.state_dict())
    blocks = type(model)._no_split_modules or ["LlamaDecoderLayer"]
    blocks = [name for name, module in model.named_modules() if type(module).__name__ in blocks]
    outside = [name for name in leaves if not name.startswith(tuple(blocks))]
    devices = {name: int(name != blocks[0]) for name in blocks}
    devices |= {name: int("norm" in name or "ln_f" in name or "head" in name) for name in outside}
    devices |= {name: 0 for name, _ in model.named_modules() if name.endswith("rotary_emb")}
    if model.config.tie_word_embeddings:
        devices["lm_head"] = 0
    skip = model._skip_keys_device_placement
    return dispatch_model(model, devices, skip_keys=list(skip) if skip else None)


def on(place):
    return nullcontext() if place == "cpu" else simulated("mps" if place == "mps" else "cuda")


def answers(model, tokenizer):
    engine = Engine(model, tokenizer, batch_size=4)
    pairs = [
        Pair(f"{e.prompt} {e.target}. {e.rephrase}", e.rephrase, get_rule(rule), e.target)
        for e in EDITS
        for rule in ("disco", "coiecd")
    ]
    outcomes = engine.score(pairs, ["New York"] * len(pairs))
    outcomes += engine.generate(pairs, 5, explain=True)
    outcomes += engine.generate(pairs, 5, sampling=Sampling(top_k=5))
    return [outcome.answer.ids for outcome in outcomes]


def test_the_simulation_refuses_what_torch_refuses():
    with simulated():
        first, second = torch.ones(2, 2, device="cuda:0"), torch.ones(2, 2).to("cuda:1")
        assert (second[torch.tensor([0])] * torch.tensor(2)).device == torch.device("cuda:1")
        for mixing in (lambda: first + second, lambda: second[first.long()], first.numpy):
            with pytest.raises((RuntimeError, TypeError), match="cuda"):
                mixing()
    with simulated("mps"), pytest.raises(TypeError, match="float64"):
        torch.ones(1).to("mps").double()


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", ["llama", "gemma2", "lfm2", "bloom", "t5"])
def test_a_device_gives_the_cpus_answers(kind, place, llama_tokenizer):
    def build():
        if kind != "t5":
            return tiny(kind, llama_tokenizer, tie_word_embeddings=False)
        torch.manual_seed(0)
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 2, "num_heads": 2}
        config = T5Config(vocab_size=len(llama_tokenizer), decoder_start_token_id=0, **sizes)
        return T5ForConditionalGeneration(config).eval()

    expected, model = answers(build(), llama_tokenizer), build()
    with on(place):
        model = placed(model, place)
        assert len({weight.device for weight in model.parameters()}) == 1 + (place == "two")
        assert answers(model, llama_tokenizer) == expected


@pytest.mark.parametrize("method", ["FT", "ROME", "MEMIT"])
@pytest.mark.parametrize(("file", "kind"), [("llama-3.1-8b", "llama"), ("qwen2.5-7b", "qwen2")])
def test_a_shipped_file_edits_its_architecture(method, file, kind, llama_tokenizer, tmp_path):
    hparams = small_hparams(method, file, tmp_path)
    layers = {"llama": 32, "qwen2": 28}[kind]
    model = tiny(kind, llama_tokenizer, num_hidden_layers=layers, initializer_range=0.1)
    engine, pairs = Engine(model, llama_tokenizer), [Pair.alone(EDITS[0].prompt)]

    def likelihood():
        return torch.tensor(engine.score(pairs, [EDITS[0].target])[0].answer.gold_probs).log().sum()

    before = likelihood()
    with weight_delta(model, llama_tokenizer, hparams, FACTS[:1]).applied(model):
        assert likelihood() > before


def small_hparams(method, file, folder, **changes):
    (folder / "corpus.txt").write_text("\n".join(edit.prompt for edit in read_edits("demo")))
    search = {"v_num_grad_steps": 3, "mom2_dataset": str(folder / "corpus.txt")}
    own = {
        "FT": {"num_steps": 2},
        "ROME": search | {"context_template_length_params": [[3, 2]], "v_lr": 0.05},
        "MEMIT": search | {"mom2_update_weight": 1, "keep_weight": 0.1},
    }
    return configure(None, f"hparams/{method}/{file}.yaml", **own[method] | changes).hparams


@pytest.mark.parametrize("method", ["FT", "ROME", "MEMIT"])
def test_a_weight_edit_on_a_device_is_the_cpus(method, llama_tokenizer, tmp_path):
    hparams, changes = small_hparams(method, "llama-2-13b", tmp_path, layers=[0, 1]), []
    for place in ("cpu", *PLACES):
        model = tiny("llama", llama_tokenizer, num_hidden_layers=3, tie_word_embeddings=False)
        with on(place):
            model = placed(model, place)
            delta = weight_delta(model, llama_tokenizer, hparams, FACTS[:2])
            delta.save(tmp_path / "delta.safetensors")
            delta = Delta.load(tmp_path / "delta.safetensors") + delta  # as a resumed run does
            changes.append({n: w.cpu() for n, w in delta.edited(model, {}).items()})
    for found in changes[1:]:
        torch.testing.assert_close(found, changes[0], atol=2e-3, rtol=1e-2)


@pytest.fixture
def folder(tmp_path, llama_tokenizer):
    tiny("llama", llama_tokenizer, num_hidden_layers=16).save_pretrained(tmp_path)
    llama_tokenizer.save_pretrained(tmp_path)
    return str(tmp_path)


def test_an_editor_spreads_its_model_over_two_gpus(folder):
    def answer(**options):
        editor = Editor.from_pretrained(folder, dtype="float32", max_new_tokens=4, **options)
        editor.add("Which city is the Louvre in?", "Oslo", "Louvre")
        asked = editor.ask("In which city can I find the Louvre?")
        devices = {str(weight.device) for weight in editor.engine.runner.model.parameters()}
        return asked.text, len(asked.facts), devices

    text, facts, _ = answer()
    with simulated():
        assert answer(model_parallel=True) == (text, facts, {"cuda:0", "cuda:1"})


@pytest.mark.parametrize(
    ("kind", "capability", "dtype"),
    [
        ("cuda", (8, 0), torch.bfloat16),
        ("cuda", (7, 5), torch.float16),
        ("cuda", (6, 1), torch.float32),
        ("mps", (0, 0), torch.bfloat16),
    ],
)
def test_auto_is_the_half_precision_that_a_device_has(kind, capability, dtype, folder):
    with simulated(kind, 1, capability=capability):
        assert load_model(folder, dtype="auto")[0].dtype == dtype


def test_auto_avoids_float16_for_a_model_that_would_overflow(folder, caplog):
    model, _ = load_model(folder, tuned=False)
    model.model.layers[0].mlp.down_proj.weight.data *= 10_000
    model.save_pretrained(f"{folder}/large")
    load_model(folder)[1].save_pretrained(f"{folder}/large")
    with simulated(count=1, capability=(7, 0)):
        assert load_model(f"{folder}/large", dtype="auto")[0].dtype == torch.float32
    assert "may overflow in float16" in caplog.text


@pytest.mark.parametrize(
    "variable", ["LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"]
)
def test_each_process_takes_the_gpu_of_its_local_rank(variable, monkeypatch):
    monkeypatch.setenv(variable, "1")
    with simulated(count=2):
        assert pick_device(0) == torch.device("cuda:1")
    with simulated(count=1):  # the scheduler has hidden the other processes' GPUs
        assert pick_device(0) == torch.device("cuda:0")


def test_a_message_between_processes_may_exceed_the_stores_limit():
    shards, message = Shards(), random.Random(0).randbytes(9 * 2**20).hex()
    shards._store = TCPStore("127.0.0.1", 0, 1, is_master=True)
    assert not shards.has("chunk")
    shards.send("chunk", message)
    assert shards.has("chunk")
    assert shards.receive("chunk") == message


def test_running_out_of_memory_on_mps_is_recognised():
    assert is_out_of_memory(RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"))
    assert not is_out_of_memory(RuntimeError("shapes cannot be multiplied"))


def test_without_torchs_private_operators_the_layers_stay_ordinary(folder, monkeypatch):
    expected = answers(*load_model(folder))
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    monkeypatch.setattr(torch.ops, "mkldnn", os)  # any object that lacks the operator
    monkeypatch.setattr(kernels, "_has_product", kernels._has_product.__wrapped__)
    model, tokenizer = load_model(folder, dtype="auto")
    assert type(model.lm_head) is torch.nn.Linear
    assert answers(model, tokenizer) == expected


def test_a_missing_device_is_refused():
    with simulated(count=1), pytest.raises(InputError, match="no device 'cuda:1'"):
        pick_device("cuda:1")
