"""`disco-edit sweep`."""

import json
import weakref
from dataclasses import replace

import pytest

from disco_edit.core.files import BUNDLED
from disco_edit.decoding.engine import Engine
from disco_edit.evaluation import results, runner
from disco_edit.evaluation.edits.task import EditTask
from disco_edit.evaluation.jobs import EditJob, read_sweep
from disco_edit.evaluation.questions.task import QuestionTask

SETTINGS = "settings: {model: model, data_file: demo, ds_size: 3, k: 0, max_new_tokens: 4}\n"


@pytest.fixture
def sweep(cli, tmp_path, monkeypatch, tiny_model):
    monkeypatch.chdir(tmp_path)
    tiny_model(tmp_path / "model")

    def run(text, *flags):
        (tmp_path / "s.yaml").write_text(text)
        return cli("sweep", "s.yaml", *flags)

    return run


def answers(folder):
    cases = json.loads((folder / "results.json").read_text())
    entries = [
        e for c in cases for e in (c["post"]["rewrite_acc"], *c["post"]["portability"].values())
    ]
    return [e["ans_ids"] for e in entries], [p for e in entries for p in e["ans_prob"]]


@pytest.mark.parametrize("protocol", ["paper", "generate"])
def test_each_cell_is_the_run_of_its_settings(sweep, cli, tmp_path, protocol):
    grid = "grid: {alpha: [0, 3], clamp: {both: {}, one: {clamp_target: false}}}"
    done = sweep(SETTINGS + grid, "--set", f"protocol={protocol}")
    assert done.err.count("Loading model") == 1
    (tmp_path / "h.yaml").write_text(
        "model_name: model\nk: 0\nmax_new_tokens: 4\nclamp_target: false"
    )
    flags = "--data_file", "demo", "--ds_size", 3, "--alpha", 3, "--protocol", protocol
    cli("run", "--hparams_dir", "h.yaml", *flags, "--save_dir", "single")
    ids, probs = answers(tmp_path / "single")
    assert answers(tmp_path / "out/s/alpha=3,clamp=one") == (ids, pytest.approx(probs, abs=2e-4))
    assert answers(tmp_path / "out/s/alpha=0,clamp=one")[1] != probs


def test_the_streams_are_computed_once_for_every_rule(sweep, monkeypatch):
    compared, compare = [], Engine.compare
    monkeypatch.setattr(Engine, "compare", lambda s, p, a: compared.extend(p) or compare(s, p, a))
    sweep(SETTINGS + "grid: {alpha: [0.5, 1, 2], clamp_outdated: [true, false]}")
    assert len(compared) == 3 * (4 + 3)  # the probes, and the old answers of the success scores


def test_a_model_is_freed_before_the_next_one_loads(sweep, tmp_path, tiny_model, monkeypatch):
    models, alive, load = weakref.WeakSet(), [], runner.load_model

    def counting(*arguments, **options):
        alive.append(len(models))
        model, tokenizer = load(*arguments, **options)
        models.add(model)
        return model, tokenizer

    monkeypatch.setattr(runner, "load_model", counting)
    tiny_model(tmp_path / "other", seed=1)
    assert sweep(SETTINGS + "grid: {model: [model, other]}").status == 0
    assert alive == [0, 0]


def test_finished_cells_are_skipped_and_never_mixed_with_others(sweep, tmp_path):
    sweep(SETTINGS + "grid: {alpha: [1]}")
    before = (tmp_path / "out/s/alpha=1/summary.json").read_bytes()
    more = sweep(SETTINGS + "grid: {alpha: [1, 2]}")
    assert "Running alpha=2\n" in more.err
    assert "alpha=1 " in more.out
    changed = sweep(SETTINGS + "grid: {alpha: [1, 2]}", "--set", "ds_size=2")
    assert changed.status == 2
    assert "differs in: ds_size" in changed.err
    assert (tmp_path / "out/s/alpha=1/summary.json").read_bytes() == before


def test_a_cell_whose_file_has_changed_is_not_finished(sweep, tmp_path):
    text = SETTINGS.replace("model: model", "hparams_dir: h.yaml") + "grid: {alpha: [1]}"
    (tmp_path / "h.yaml").write_text("model_name: model")
    sweep(text)
    (tmp_path / "h.yaml").write_text("model_name: model\nparaphrase: false")
    assert "differs in: the files that it reads" in sweep(text).err


def test_a_sweep_that_was_stopped_between_two_saves_can_grow(sweep, monkeypatch, tmp_path):
    def dying(folder, *rest):
        if folder.name == "alpha=2":
            raise KeyboardInterrupt
        save(folder, *rest)

    save = results.save
    for alphas in ([1, 2], [0, 1, 2]):
        with monkeypatch.context() as patch:
            patch.setattr(results, "save", dying)
            assert sweep(f"{SETTINGS}grid: {{alpha: {alphas}}}").status != 0
    assert sweep(SETTINGS + "grid: {alpha: [0, 1, 2]}").status == 0
    assert "3 of 3 cells are finished" in sweep(SETTINGS + "grid: {alpha: [0, 1, 2]}").err


def test_set_picks_one_point_of_an_axis(sweep, tmp_path):
    text = SETTINGS + "grid: {method: {ike: {alg_name: IKE}, disco: {}}}"
    assert "the axis 'method' sets 'alg_name'" in sweep(text, "--set", "alg_name=FT").err
    sweep(text, "--set", "method=ike")
    [path] = tmp_path.glob("out/s/*/summary.json")
    assert json.loads(path.read_text())["config"]["alg_name"] == "IKE"


def test_a_grid_over_questions(sweep, tmp_path):
    (tmp_path / "q.csv").write_text(
        "question,context,answers\nWho wrote Hamlet?,Snow is white.,Ada\n"
        "What colour is snow?,Hamlet is a play by Ada.,white\n"
    )
    settings = "{model: model, data_file: q.csv, max_new_tokens: 3}"
    done = sweep(f"command: qa\nsettings: {settings}\ngrid: {{retrieve: [null, 1], lam: [0.1, 1]}}")
    assert done.status == 0, done.err
    written = {
        path.parent.name: path.read_text() for path in tmp_path.glob("out/s/*/predictions.jsonl")
    }
    assert len(written) == 4
    assert written["retrieve=1,lam=1"] != written["retrieve=None,lam=1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid: {alhpa: [1]}", "cell alhpa=1: DISCO has no setting 'alhpa'. Did you mean 'alpha'"),
        ("grid: {alpha: [1, -1]}", "cell alpha=-1: option 'alpha' is -1"),
        ("grid: {ds_size: [many]}", "cell ds_size=many: key 'ds_size'"),
        ("grid: {method: [IKE]}", "cell method=IKE: DISCO has no setting 'method'"),
        ("grid: {alpha: 1}", "key 'grid.alpha': expected a list"),
        ("grid: {alpha: [1, 1]}", "key 'grid': two cells would share"),
        ("grid: {trust_remote_code: [true]}", "cell trust_remote_code=True: 'trust_remote_code'"),
        ("gird: {alpha: [1]}", "unknown key 'gird'"),
        (f"grid: {{k: {[*range(200)]}, seed: {[*range(200)]}}}", "the grid has 40000 cells"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_cell_is_refused_before_any_runs(sweep, text, message):
    done = sweep(SETTINGS + text)
    assert done.status == 2
    assert f"s.yaml: {message}" in done.err
    assert "Loading" not in done.err


@pytest.mark.parametrize(
    "path", sorted((BUNDLED / "sweeps").glob("*/*.yaml")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_each_shipped_sweep_has_valid_and_distinct_cells(path):
    """A method of EasyEdit's needs its source, and `eval_at` needs the data."""
    runs = [
        EditTask(replace(job, eval_at=()), [], [])
        if isinstance(job, EditJob)
        else QuestionTask(job, range(999))
        for job in read_sweep(path, None, {}).values()
        if "easyedit" not in str(getattr(job, "editing_method", ""))
    ]
    assert (
        len({repr((run.config(), getattr(run, "decoder", None))) for run in runs}) == len(runs) > 1
    )
