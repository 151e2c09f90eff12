"""`disco-edit qa`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from disco_edit.cli import options
from disco_edit.cli.console import note, print_answer_scores, track
from disco_edit.datasets.questions import read_questions
from disco_edit.evaluation import results
from disco_edit.evaluation.jobs import QuestionJob


def qa(
    *,
    model: options.ModelName,
    data_file: options.DataFile,
    encoding: options.Encoding = None,
    column: options.Column = None,
    decoder: Annotated[
        str,
        Option(
            help="regular, closed-book, sc, cd, cad, adacad, coiecd or module:object. Several, "
            "joined by commas, get a folder each and are compared with the first."
        ),
    ] = options.CONTEXT_DECODER,
    alpha: options.Alpha = None,
    lam: options.Lam = None,
    lower_bound: options.LowerBound = True,
    upper_bound: options.UpperBound = True,
    max_new_tokens: Annotated[int, Option(min=1, help="The longest answer.")] = 32,
    ds_size: options.DsSize = None,
    offset: options.Offset = 0,
    save_dir: options.SaveDir,
    prompts: options.Prompts = None,
    chat: options.UseChat = None,
    template_options: options.TemplateOptions = None,
    counterfacts: Annotated[
        bool, Option("--counterfacts", help="First swap each answer in its context for another.")
    ] = False,
    retrieve: Annotated[
        int | None,
        Option(min=1, help="For the context, take this many of the file's nearest passages."),
    ] = None,
    samples: options.Samples = 40,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    typical_p: options.TypicalP = None,
    dtype: options.Dtype = "float32",
    device: options.Device = None,
    model_parallel: options.ModelParallel = False,
    seed: options.Seed = 0,
    batch_size: options.BatchSize = None,
    overwrite: options.Overwrite = False,
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Answer questions about passages that may contradict the model, and score the answers."""
    job = QuestionJob(**options.parsed(locals()))
    job.chosen(questions := job.read(read_questions))

    from disco_edit.evaluation.questions.task import QuestionTask
    from disco_edit.evaluation.runner import Runner

    folders = options.decoder_folders(decoder, save_dir)
    tasks = {
        name: QuestionTask(replace(job, decoder=name, save_dir=folder), questions)
        for name, folder in folders.items()
    }
    if summaries := Runner(note, track).run(tasks):
        print_answer_scores(summaries, f"{model} on {Path(data_file).name}")
        note(f"Saved {results.PREDICTIONS} and {results.SUMMARY} under {save_dir}")
