"""Our weight editors beside EasyEdit's, on the same records, hyperparameters and key statistics.

python benchmarks/weight_speed.py hparams/ROME/gpt2.yaml hparams/MEMIT/gpt2.yaml --ds_size 16

EasyEdit's current source must be importable; docs/easyedit.md says how. The time is that of making
the edits. Loading, statistics, context templates and scoring are left out on both sides.
"""

import argparse
import io
import runpy
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import fields, replace
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

from disco_edit import Editor
from disco_edit.datasets import Edit, read_edits
from disco_edit.decoding.loading import load_model
from disco_edit.easyedit.host import find_host
from disco_edit.evaluation.edits.cases import case_to_json
from disco_edit.evaluation.edits.probes import evaluate
from disco_edit.evaluation.edits.protocols import Paper
from disco_edit.evaluation.summary import KINDS, summarise
from disco_edit.methods.registry import configure
from disco_edit.methods.weights.moments import second_moments

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/easyedit_compare.py"))


def timing(function: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def timed(*args: Any, **kwargs: Any) -> Any:
        started = perf_counter()
        result = function(*args, **kwargs)
        seconds.append(perf_counter() - started)
        return result

    return timed


def host_editor(ours: Any) -> Any:
    """EasyEdit's editor with our settings, and with our C in the place of Wikipedia's."""
    find_host()
    import easyeditor
    from easyeditor.models.memit import memit_main
    from easyeditor.models.rome.compute_u import inv_mom2_cache

    hparams, block = ours.hparams, ours.hparams.layer_module_tmp
    values = hparams.public() | {
        "device": "cpu" if ours.runner.device.type == "cpu" else 0,
        "v_loss_layer": len(ours.modules.blocks) - 1,
        "mlp_module_tmp": f"{block}.mlp",
        "ln_f_module": "transformer.ln_f",
        "lm_head_module": "transformer.wte",
        "max_length": 1024,
        "batch_size": 1,
    }
    if hparams.alg_name == "AlphaEdit":
        from easyeditor.models.alphaedit import AlphaEdit_main as alphaedit

        # Its code knows GPT-2 only by the name gpt2-xl, so it gets P and an empty cache from us.
        moments, null_spaces = second_moments(ours.setup, ours.modules, hparams), []
        for layer in hparams.layers:
            eigenvalues, vectors = torch.linalg.eigh(moments[layer])
            null_spaces.append(vectors[:, eigenvalues < hparams.nullspace_threshold])
        alphaedit.P = torch.stack([basis @ basis.T for basis in null_spaces])
        alphaedit.cache_c, alphaedit.P_loaded = torch.zeros_like(alphaedit.P), True
        alphaedit.cache_c_new, values["P_loc"] = True, __file__
    elif hparams.alg_name != "FT":
        for layer, c in second_moments(ours.setup, ours.modules, hparams).items():
            key = hparams.model_name.replace("/", "_"), ours.modules.name(layer)
            memit_main.COV_CACHE[key], inv_mom2_cache[key] = c, c.inverse()
    kind = getattr(easyeditor, f"{hparams.alg_name}HyperParams")
    theirs = kind(**{key.name: values[key.name] for key in fields(kind) if key.name in values})
    editor = easyeditor.BaseEditor.from_hparams(theirs)
    if hparams.alg_name == "AlphaEdit":  # single edits must not keep each other's keys
        apply = editor.apply_algo
        editor.apply_algo = lambda *a, **k: (alphaedit.cache_c.zero_(), apply(*a, **k))[1]
    return editor


def compare(path: str, edits: Sequence[Edit]) -> None:
    config = replace(configure(None, path), generating=False)
    editor = Editor(*load_model(config.hparams.model_name), chat=False, config=config)
    ours = editor.method
    our_seconds: list[float] = []
    ours.deltas = timing(ours.deltas, our_seconds)
    our_cases = list(map(case_to_json, evaluate(editor, edits, Paper(editor))))

    their_seconds: list[float] = []
    with redirect_stdout(io.StringIO()):
        torch.manual_seed(0)
        theirs = host_editor(ours)
        theirs.apply_algo = timing(theirs.apply_algo, their_seconds)
        their_cases, _, _ = theirs.edit(**EXAMPLE["edit_arguments"](edits), verbose=False)
    # Their first edit also samples the templates.
    seconds = sum(our_seconds) / len(edits), sum(their_seconds[1:]) / (len(edits) - 1)

    print(f"{path}, N = {len(edits)}, {torch.get_num_threads()} thread(s); token accuracy in %")
    for name, cases, time in zip(
        ("ours", "EasyEdit"), (our_cases, their_cases), seconds, strict=True
    ):
        summary = summarise(cases)
        cells = (
            f"{k} {summary['metrics'][k]['acc']} {summary['intervals'][k]['acc']}" for k in KINDS
        )
        print(f"  {name:<9}{time:6.2f} s an edit", *cells, sep="  ")
    print(f"  ratio    {seconds[1] / seconds[0]:6.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hparams", nargs="+", help="YAML files for a model of the GPT-2 family")
    parser.add_argument("--data_file", default="zsre")
    parser.add_argument("--offset", type=int, default=500)
    parser.add_argument("--ds_size", type=int, default=16)
    flags = parser.parse_args()
    for path in flags.hparams:
        compare(path, read_edits(flags.data_file)[flags.offset :][: flags.ds_size])


if __name__ == "__main__":
    main()
