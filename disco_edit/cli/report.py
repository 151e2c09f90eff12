"""`disco-edit score` and `disco-edit report`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from disco_edit import options
from disco_edit.cli.console import note, print_answer_scores, print_scores
from disco_edit.core.errors import InputError
from disco_edit.core.files import read_json, replacing
from disco_edit.core.settings import choice
from disco_edit.evaluation.questions.predictions import Prediction, summarise_predictions
from disco_edit.evaluation.report.runs import read_runs
from disco_edit.evaluation.results import read_lines, result_file
from disco_edit.evaluation.summary import EDIT_MEASURES, summarise


def score(
    runs: Annotated[list[Path], Argument(help="Runs' folders, or their result files.")],
    as_json: options.AsJson = False,
    seed: options.Seed = 0,
) -> None:
    """Score saved results: ours, the DISCO authors' or EasyEdit's.

    Several runs of `qa` are compared with the first.
    """
    files = {str(run): result_file(run) for run in runs}
    of_qa = {path.suffix.lower() == ".jsonl" for path in files.values()}
    if len(of_qa) > 1:
        raise InputError("These are results of both `run` and `qa`. Score each kind on its own.")
    if answers := of_qa.pop():
        summaries = summarise_predictions(
            {name: read_lines(path, Prediction) for name, path in files.items()}, seed
        )
    else:
        summaries = {name: summarise(read_json(path), path, seed) for name, path in files.items()}
    if as_json:
        print(json.dumps(summaries if len(files) > 1 else summaries[str(runs[0])], indent=2))
    elif answers:
        print_answer_scores(summaries, "Saved answers")
    else:
        for name, summary in summaries.items():
            print_scores(summary, name)


def report(
    runs: Annotated[list[Path], Argument(help="Runs' folders, or folders of runs.")],
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    export: Annotated[
        Path | None, Option(help="A folder for the tables (md, csv, tex) and plots (png, pdf).")
    ] = None,
    measures: Annotated[
        str | None, Option(help=f"For edits, some of {', '.join(EDIT_MEASURES)}, joined by commas.")
    ] = None,
) -> None:
    """Put saved runs on one page, with paired intervals, plots and every case."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must name an .html file, not {out}.")
    names = measures.split(",") if measures else []
    read = read_runs(runs, [choice(name.strip(), EDIT_MEASURES, "measure") for name in names])
    for run in (run for run in read if measures):
        recorded = {heading.split()[-1].lower() for heading, own in run.columns.items() if own}
        if missing := [measure for measure in run.measures if measure not in recorded]:
            note(f"{run.name} has no scores for {', '.join(missing)}.")

    from disco_edit.evaluation.report.page import Report  # matplotlib is slow to import

    made = Report(read)
    _write(out, made.page())
    note(f"Saved the report on {len(read)} run(s) as {out}")
    if export:
        for name, content in made.files():
            _write(export / name, content)
        note(f"Saved its tables and plots in {export}")


def _write(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
