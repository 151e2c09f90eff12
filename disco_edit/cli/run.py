"""The commands that edit a model with a data set: `run`, `demo`, and `export` of the result."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import disco_edit
from disco_edit import options
from disco_edit.cli.console import collect, note, print_scores, track
from disco_edit.core.errors import InputError
from disco_edit.datasets.edits import read_edits, read_pool
from disco_edit.evaluation.edits.cases import Case, Key
from disco_edit.evaluation.jobs import EditJob
from disco_edit.evaluation.results import DELTA, RESULTS, SUMMARY, writing
from disco_edit.evaluation.summary import summarise_cases

_MOVED = "Which city is the Louvre in?", "London", "Louvre"
_OPENING = "The Mona Lisa hangs in the"
_SHOWN = 5  # of the demo's edits


@options.with_groups()
def run(job: EditJob) -> None:
    """Apply each edit of a data set on its own, or all at once, and score it."""
    edits, pool = job.chosen(job.read(read_edits, job.data_file)), read_pool(job.train_file)

    from disco_edit.evaluation.edits.task import EditTask
    from disco_edit.evaluation.runner import Runner

    task = EditTask(job, edits, pool)
    title = f"{task.hparams.alg_name} on {task.model_name}"
    if summaries := Runner(note, track).run({title: task}):
        print_scores(summaries[title], title)
        note(f"Saved {RESULTS} and {SUMMARY} in {job.save_dir}")


@options.with_groups(without=("model_parallel", "trust_remote_code"))
def demo(
    *,
    model: options.ModelName = options.DEFAULT_MODEL,
    ds_size: Annotated[int | None, Option(min=1, help="Take this many records.")] = None,
    recipe: options.Recipe = "auto",
    loading: options.ModelFlags,
) -> None:
    """Store the sample edits in a memory, and score a small model's own answers."""
    from disco_edit.editor import Editor
    from disco_edit.evaluation.edits.probes import evaluate
    from disco_edit.evaluation.edits.protocols import Generate

    edits = read_edits("demo")[:ds_size]
    editor = Editor(*loading.load(model, note), recipe=recipe, chat=False)
    editor.apply(edits)
    cases = collect(evaluate(editor, edits, Generate(editor), True), len(edits), "Asking")
    for edit, case in zip(edits[:_SHOWN], cases, strict=False):
        print(f"Edit: {edit.prompt} {edit.target}")
        _show(edit.prompt, case, ("reliability", "rewrite"))
        _show(edit.portability["one_hop"][0].prompt, case, ("portability", "one_hop"))
        print()
    print_scores(summarise_cases(cases), f"DISCO on {model}")
    if editor.repair:
        _show_correction(editor)


def _show_correction(editor: "disco_edit.Editor") -> None:
    """No question asks for the fact here. The model runs into it while it writes."""
    from disco_edit.answering.backend import results
    from disco_edit.decoding.requests import GenerationParams
    from disco_edit.methods.base import Query

    editor.add(*_MOVED)
    backend, params = editor.engine.scheduler(), GenerationParams(16, stop=(".",), strip=False)
    query = Query([{"role": "user", "content": _OPENING}])
    [answer] = results(backend, [editor.completing(backend, query, params)])
    [before] = editor.engine.generate_with(
        [editor.continuing(_OPENING, query.with_candidates([]))], params
    )
    print(f"\nEdit: {_MOVED[0]} {_MOVED[1]}")
    print(f"    before: {_OPENING}{before.answer.text}\n    after:  {_OPENING}{answer.text}")
    for correction in answer.corrections:
        print(f"    ({correction})")


def _show(question: str, case: Case, key: Key) -> None:
    before, after = case.pre[key][0], case.post[key][0]
    verdict = "" if after.acc else f"  (should be: {after.reference})"
    print(f"  {question}\n    before: {before.text}\n    after:  {after.text}{verdict}")


def export(
    delta: Annotated[Path, Argument(help=f"A {DELTA}, or the run's folder that holds it.")],
    save_dir: Annotated[Path, Option(help="A new or empty folder for the model.")],
    model: Annotated[str | None, Option(help="The unedited model, if it has moved.")] = None,
    dtype: options.Dtype = "float32",
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Save a model with a weight edit in it, as an ordinary transformers folder."""
    path = delta / DELTA if delta.is_dir() else delta
    if not path.is_file():
        raise InputError(
            f"{path}: no such file. `run --sequential` with a weight method saves it. DISCO and "
            "IKE change no weight: to put their edits into a model, run with --editing_method "
            "Distill --sequential, or use `disco-edit distill` on a memory."
        )
    if save_dir.exists() and (not save_dir.is_dir() or any(save_dir.iterdir())):
        raise InputError(f"{save_dir} is not an empty folder. Choose another --save_dir.")

    from disco_edit.decoding.delta import Delta
    from disco_edit.decoding.loading import QUANTISED, load_model

    if dtype in QUANTISED:
        raise InputError(f"A delta cannot be added to {dtype} weights. Use --dtype bfloat16.")
    change = Delta.load(path)
    name = model or change.model_name
    loaded, tokenizer = load_model(
        name, "cpu", dtype, trust_remote_code=trust_remote_code, tuned=False
    )
    with writing(save_dir), change.applied(loaded):
        loaded.save_pretrained(save_dir)
        tokenizer.save_pretrained(save_dir)
    note(f"Saved the edited {name} in {save_dir}")
