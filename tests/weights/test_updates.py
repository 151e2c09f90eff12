"""FT, ROME and MEMIT against their papers' steps, on tiny random models."""

import copy
import hashlib

import pytest
import torch
from architectures import SLIDING
from transformers import AutoConfig, AutoModelForCausalLM
from weight_reference import (
    alphaedit_weights,
    ft_weights,
    key_and_output,
    memit_weights,
    rome_weight,
    second_moment,
)

from disco_edit import Delta, InputError, weight_delta
from disco_edit.datasets import Edit, read_edits
from disco_edit.decoding import Pair, get_rule
from disco_edit.decoding.engine import Engine
from disco_edit.methods.base import Query, Setup
from disco_edit.methods.registry import METHODS
from disco_edit.methods.weights import value_search

EDITS = read_edits("demo")[:3]
MODULES = {
    "gpt2": ("transformer.h.{}", "mlp.c_proj", {"n_inner": 16}),  # a square W hides a transpose
    "llama": ("model.layers.{}", "mlp.down_proj", {"intermediate_size": 24}),
    "gptj": ("transformer.h.{}", "mlp.fc_out", {"rotary_dim": 4, "n_inner": 24}),
    "opt": ("model.decoder.layers.{}", "fc2", {"ffn_dim": 24, "word_embed_proj_dim": 16}),
    "mistral": ("model.layers.{}", "mlp.down_proj", SLIDING | {"sliding_window": 4}),
    "bloom": ("transformer.h.{}", "mlp.dense_4h_to_h", {}),  # takes no packed rows
}
SETTINGS = {
    "FT": {"layers": [1], "num_steps": 4, "lr": 1e-2},
    "ROME": {"layers": [1], "v_num_grad_steps": 4, "context_template_length_params": [[4, 2]]},
    "MEMIT": {"layers": [0, 1], "v_num_grad_steps": 4, "mom2_update_weight": 20},
    "AlphaEdit": {"layers": [0, 1], "v_num_grad_steps": 4, "nullspace_threshold": 0.5, "L2": 2},
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.txt"
    path.write_text("\n".join(f"{e.prompt} {e.target}. {e.rephrase}" for e in read_edits("demo")))
    return path


@pytest.fixture
def build(llama_tokenizer, corpus):
    def editor(method, kind="gpt2", **values):
        torch.manual_seed(0)
        block, projection, sizes = MODULES[kind]
        config = AutoConfig.for_model(
            kind,
            **{"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2} | sizes,
            **{"initializer_range": 0.3, "init_std": 0.3, "vocab_size": len(llama_tokenizer)},
        )
        engine = Engine(AutoModelForCausalLM.from_config(config).eval(), llama_tokenizer)
        names = {"layer_module_tmp": block, "rewrite_module_tmp": f"{block}.{projection}"}
        if method != "FT":
            names["mom2_dataset"] = str(corpus)
        hparams = METHODS[method].hparams_class(
            model_name=kind, **names | SETTINGS[method] | values
        )
        return METHODS[method](hparams, Setup(engine, [], False))

    return editor


def state(model):
    return hashlib.sha256(
        b"".join(p.detach().numpy().tobytes() for p in model.parameters())
    ).digest()


def assert_gives(delta, model, expected):
    edited = delta.edited(model, {})
    assert edited.keys() == expected.keys()
    for name, weight in expected.items():
        change = weight - model.get_parameter(name)
        assert (edited[name] - weight).norm() < 0.01 * change.norm()


@pytest.mark.parametrize("kind", MODULES)
def test_rome_in_a_batch_is_its_formula_one_edit_at_a_time(build, kind, corpus):
    rome = build("ROME", kind, v_weight_decay=0.5, clamp_norm_factor=0.5)
    model, before = rome.runner.core, state(rome.runner.core)
    c = second_moment(model, rome.setup.engine.codec, rome.modules.name(1), corpus)
    groups = [rome.group(edit) for edit in EDITS]
    for (request,), delta in zip(groups, rome.deltas(rome.runner, groups), strict=True):
        assert_gives(delta, model, rome_weight(model, rome.hparams, request, c))
    assert state(model) == before
    assert all(p.requires_grad and p.grad is None for p in model.parameters())


@pytest.mark.parametrize(
    ("kind", "loss_layer", "keep"),
    [("gpt2", 2, 0), ("gpt2", None, 0.5), ("llama", 3, 0), ("gptj", None, 2), ("bloom", None, 0)],
)
def test_memit_is_its_least_squares_update(build, kind, loss_layer, keep, corpus):
    memit = build("MEMIT", kind, v_loss_layer=loss_layer, keep_weight=keep)
    model, codec = memit.runner.core, memit.setup.engine.codec
    moments = [second_moment(model, codec, memit.modules.name(layer), corpus) for layer in (0, 1)]
    requests = [memit.group(edit)[0] for edit in EDITS]
    assert_gives(memit.apply(EDITS), model, memit_weights(model, memit.hparams, requests, moments))


@pytest.mark.parametrize(("kind", "batch_size", "keep"), [("gpt2", 1, 0), ("llama", 2, 0.3)])
def test_alphaedit_is_its_projected_update_across_batches(build, kind, batch_size, keep, corpus):
    method = build("AlphaEdit", kind, batch_size=batch_size, keep_weight=keep)
    model, codec = method.runner.core, method.setup.engine.codec
    moments = [second_moment(model, codec, method.modules.name(layer), corpus) for layer in (0, 1)]
    requests, delta = [method.group(edit)[0] for edit in EDITS], method.apply(EDITS)
    assert_gives(delta, model, alphaedit_weights(model, method.hparams, requests, moments))
    values, vectors = torch.linalg.eigh(moments[0].float())
    preserved, name = vectors[:, values >= 0.5], f"{method.modules.name(0)}.weight"
    change = delta.edited(model, {})[name] - model.get_parameter(name)
    assert 0 < preserved.shape[1] < len(values)
    assert ((change.T if kind == "gpt2" else change) @ preserved).norm() < 1e-3 * change.norm()


@pytest.mark.parametrize("kind", ["gpt2", "llama", "bloom"])
@pytest.mark.parametrize(("objective", "bound"), [("prompt_last", 0.015), ("target_new", False)])
def test_ft_is_adam_on_its_objective(build, kind, objective, bound):
    ft = build("FT", kind, objective_optimization=objective, norm_constraint=bound)
    model, expected = ft.runner.core, copy.deepcopy(ft.runner.core)
    for edit in EDITS[:2]:  # the second on top of the first
        weights = ft_weights(expected, ft.hparams, ft.group(edit)[0])
    assert_gives(ft.apply(EDITS[:2]), model, weights)


def test_a_search_that_is_good_enough_stops_without_the_others(build, monkeypatch):
    rome = build("ROME", v_num_grad_steps=8)
    model, groups, read = rome.runner.core, [rome.group(edit) for edit in EDITS], set()
    monkeypatch.setattr(value_search, "_STOPPING_LOSS", 6.5)
    with model.lm_head.register_forward_hook(lambda _, i, out: read.add(out.shape[1])):
        together = rome.deltas(rome.runner, groups)
    assert len(read - {1}) > 1
    for group, delta in zip(groups, together, strict=True):
        assert_gives(delta, model, rome.deltas(rome.runner, [group])[0].edited(model, {}))


@pytest.mark.parametrize(
    ("prompt", "subject", "through"),
    [
        ("Oslo, and again Oslo, is in", "Oslo", "Oslo"),
        ("The Annual of Ann is", "Ann", "The Annual of Ann"),
        ("Who wrote {x} {} {0} first?", "{x} {}", "Who wrote {x} {}"),
    ],
)
def test_a_subject_twice_first_or_with_braces(build, prompt, subject, through):
    rome = build("ROME")
    [request], codec = rome.group(Edit(prompt, "{a}", subject=subject)), rome.setup.engine.codec
    for prefix, spot in zip(rome.prefixes, request.prompts, strict=True):
        assert spot.tokens[: spot.index + 1] == codec.prompt(prefix + through)
    [delta], name = rome.deltas(rome.runner, [(request,)]), rome.modules.name(1)
    _, before = key_and_output(rome.runner.core, name, request.prompts[0])
    with delta.applied(rome.runner.core):
        assert not torch.allclose(
            key_and_output(rome.runner.core, name, request.prompts[0])[1], before
        )


@pytest.mark.parametrize("method", SETTINGS)
def test_the_streams_are_the_edited_and_the_unedited_model(build, method):
    editor = build(method, "llama", decoder="disco")
    engine, model = editor.setup.engine, editor.runner.core
    pairs = editor.pairs([Query.probe(edit.rephrase, "portability", edit) for edit in EDITS])
    golds = [engine.codec.answer(edit.target) for edit in EDITS]
    for index, found in engine.compare(pairs, golds):
        pair, gold = pairs[index], golds[index]
        ids = torch.tensor([engine.codec.prompt(pair.plain) + gold[:-1]])
        assert torch.allclose(
            found.plain, model(ids).logits[0, -len(gold) :].log_softmax(-1), atol=1e-4
        )
        with pair.delta().applied(model):
            edited = model(ids).logits[0, -len(gold) :].log_softmax(-1)
        assert torch.allclose(found.informed, edited, atol=1e-4)
        assert not torch.allclose(found.informed, found.plain, atol=1e-2)
    regular = [Pair(p.informed, p.plain, get_rule("regular"), delta=p.delta) for p in pairs]
    for pair, outcome in zip(pairs, engine.generate(regular, 4, with_original=True), strict=True):
        assert outcome.original.ids == engine.generate([Pair.alone(pair.plain)], 4)[0].answer.ids
        with pair.delta().applied(model):
            assert outcome.answer.ids == engine.generate([Pair.alone(pair.plain)], 4)[0].answer.ids


@pytest.mark.parametrize("method", SETTINGS)
@pytest.mark.parametrize("calls", [1, 3])
def test_ctrl_c_leaves_the_model_as_it_was(build, method, calls):
    editor = build(method)
    model, ids, left = editor.runner.core, torch.tensor([[5, 6, 7]]), iter(range(calls))
    before = state(model), model(ids).logits

    def interrupt(*_):
        if next(left, None) is None:
            raise KeyboardInterrupt

    with model.lm_head.register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
        editor.apply(EDITS)
    assert state(model) == before[0] and torch.equal(model(ids).logits, before[1])


def test_a_delta_is_undone_exactly_and_survives_a_file(build, tmp_path):
    memit = build("MEMIT")
    model, before = memit.runner.core, state(memit.runner.core)
    facts = [{"prompt": e.prompt, "target_new": e.target, "subject": e.subject} for e in EDITS]
    delta = weight_delta(model, memit.setup.engine.codec.tokenizer, memit.hparams, facts)
    delta.save(path := tmp_path / "delta.safetensors")
    with pytest.raises(RuntimeError), delta.applied(model):
        edited = state(model)
        raise RuntimeError
    assert state(model) == before != edited
    with Delta.load(path).applied(model):
        assert state(model) == edited
    with pytest.raises(InputError, match=r"no module 'transformer.h.0.mlp.c_proj'"):
        Delta.load(path).edited(build("FT", "llama").runner.core, {})
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"delta.safetensors: not a whole"):
        Delta.load(path)


@pytest.mark.parametrize("method", SETTINGS)
def test_an_update_that_is_not_finite_is_refused(build, method):
    editor = build(method)
    model = editor.runner.core
    model.transformer.ln_f.weight.data[0] = torch.inf
    before = state(model)
    with pytest.raises(InputError, match=r"record 1: .* update is not finite"):
        editor.apply(EDITS)
    assert state(model) == before


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"layers": [4]}, "'layers': the model has no layer 4, only 0 to 3"),
        ({"v_loss_layer": 47}, "'v_loss_layer': the model has no layer 47"),
        ({"layer_module_tmp": "model.layers.{}"}, "'layer_module_tmp'.*no module 'model.layers.0'"),
        ({"rewrite_module_tmp": "transformer.h.{}.mlp.cproj"}, "Did you mean .*0.mlp.c_proj'"),
        ({"rewrite_module_tmp": "transformer.h.{}.ln_1"}, "ln_1' is not a linear layer"),
    ],
)
def test_what_the_model_lacks_is_refused_by_name(build, values, message):
    with pytest.raises(InputError, match=message):
        build("MEMIT", **values)


@pytest.mark.parametrize("method", SETTINGS)
def test_a_quantised_layer_is_refused(build, method):
    editor = build(method)
    layer = editor.modules.projection(1)
    layer.weight = torch.nn.Parameter(layer.weight.to(torch.int8), requires_grad=False)
    with pytest.raises(InputError, match=r"h.1.mlp.c_proj.weight' is quantised"):
        type(editor)(editor.hparams, editor.setup)


def test_statistics_are_cached_by_model_layer_and_corpus(build, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("DISCO_EDIT_CACHE", str(tmp_path))
    (other := tmp_path / "other.txt").write_text(corpus.read_text().upper())

    def written(kind="gpt2", **values):
        before = {(path, path.stat().st_ino) for path in tmp_path.glob("moments*/*")}
        build("MEMIT", kind, **values)
        return len({(path, path.stat().st_ino) for path in tmp_path.glob("moments*/*")} - before)

    assert [written(), written(), written(layers=[1, 2])] == [2, 0, 1]
    assert [written(mom2_dataset=str(other)), written("gptj")] == [2, 2]
    other.write_text("Short")
    with pytest.raises(InputError, match="fewer than a key's 16 dimensions"):
        written(mom2_dataset=str(other))
