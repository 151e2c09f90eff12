"""`disco-edit disentqa`."""

import json
from collections import Counter
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Annotated

import typer
from rich.markup import escape
from typer import Argument, Option

from disco_edit import options
from disco_edit.cli.console import note, print_table, score_cell, track, with_gains
from disco_edit.core.errors import InputError
from disco_edit.datasets.swap import NER_MODEL, ner_tagger
from disco_edit.disentqa import augment, scoring
from disco_edit.disentqa.examples import TYPES, read_examples, read_originals
from disco_edit.disentqa.model_folder import claim_model, read_params
from disco_edit.disentqa.variants import VARIANTS
from disco_edit.evaluation import results
from disco_edit.evaluation.jobs import QuestionJob
from disco_edit.evaluation.summary import Summary

_DEFAULT_HPARAMS = Path("hparams/DisentQA/flan-t5-small.yaml")
_NO_OVERLAP = "Without --train_file there is no answer-overlap split, and no share of unseen."
_FOR_QA_ONLY = (
    *("encoding", "column", "counterfacts", "retrieve", "template_options", "model_parallel"),
    *("lower_bound", "upper_bound", "samples", "temperature", "top_k", "top_p", "typical_p"),
)

app = typer.Typer(
    help="Train and score a model that gives the context's answer and its own.",
    no_args_is_help=True,
)

Share = Annotated[float, Option(min=0, max=1, help="This split's share of the questions.")]
Examples = Annotated[Path, Option(help="A CSV file from `prepare`, or in the authors' columns.")]


@app.command()
@options.with_groups()
def prepare(
    *,
    data: options.DataFlags,
    save_dir: options.SaveDir,
    dev_share: Share = 0.1,
    test_share: Share = 0.1,
    ner_model: Annotated[str, Option(help="The NER model for entity types.")] = NER_MODEL,
    device: options.Device = None,
    seed: Annotated[int, Option(min=0, help="For the splits, swaps and random contexts.")] = 0,
    batch_size: Annotated[int, Option(min=1, help="Passages that are tagged together.")] = 16,
    overwrite: options.Overwrite = False,
) -> None:
    """Write factual, counterfactual, empty and random examples to train, dev and test.csv."""
    shares = {"train": round(1 - dev_share - test_share, 9), "dev": dev_share, "test": test_share}
    if not shares["train"] >= 0:
        raise InputError("--dev_share and --test_share must add up to 1 or less.")
    data_file = data.data_file
    questions, left_out = augment.usable(data.chosen(data.read(read_originals, data_file)))
    if not questions:
        raise InputError(
            f"{left_out[0].question.source}: {left_out[0].reason}, and no other question gives "
            "an example. Each needs an answer and a passage."
        )
    splits = augment.divide(questions, shares, seed)
    if empty := [name for name, split in splits.items() if not split.questions]:
        raise InputError(
            f"{data_file}: too few distinct passages and questions to fill the {empty[0]} split. "
            f"Add some, or give --{empty[0]}_share 0."
        )
    augment.claim(save_dir, data_file, overwrite)

    from disco_edit.devices import pick_device

    tagger = ner_tagger(ner_model, str(pick_device(device or 0)), batch_size)
    note(f"Swapping the answers of {len(questions)} questions")
    augment.augment(splits.values(), tagger, seed)
    reports = {name: split.report() for name, split in splits.items()}
    config = {"data_file": data_file, "offset": data.offset, "ds_size": data.ds_size}
    summary = {
        "config": config | {"shares": shares, "ner_model": ner_model, "seed": seed},
        "splits": reports,
        "left_out": augment.reasons(left_out),
    }
    augment.save(save_dir, splits, summary)

    rows = [[name, *map(str, report["examples"].values())] for name, report in reports.items()]
    print_table(f"Examples from {Path(data_file).name}", ["split", *TYPES], rows)
    not_swapped = [one for split in splits.values() for one in split.not_swapped]
    for title, left in (("Left out", left_out), ("Not swapped", not_swapped)):
        if counts := Counter(one.reason for one in left).most_common():
            print_table(title, ["questions", "reason"], [[str(n), why] for why, n in counts])
    note(f"Saved the CSV files and {results.SUMMARY} under {save_dir}")


@app.command()
def train(
    *,
    hparams_dir: Annotated[
        Path, Option(help="The YAML file; a flag overrides it.")
    ] = _DEFAULT_HPARAMS,
    data_file: Examples,
    save_dir: Annotated[Path, Option(help="The folder for the model and its checkpoints.")],
    dev_file: Annotated[
        Path | None, Option(help="Keep the checkpoint with the least loss on these examples.")
    ] = None,
    variant: Annotated[str | None, Option(help=f"{', '.join(VARIANTS)}.")] = None,
    model: Annotated[str | None, Option(help="The encoder-decoder model to start from.")] = None,
    epochs: Annotated[float | None, Option(help="Passes over the examples.")] = None,
    max_steps: Annotated[int | None, Option(help="Steps to take, in place of epochs.")] = None,
    batch_size: Annotated[int | None, Option(help="Examples per step and device.")] = None,
    dtype: Annotated[str | None, Option(help="float32, bfloat16, float16 or auto.")] = None,
    seed: Annotated[int | None, Option(help="For the examples' order, and dropout.")] = None,
    resume: Annotated[bool, Option("--resume", help="Resume from the last checkpoint.")] = False,
    overwrite: options.Overwrite = False,
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Fine-tune one of the paper's variants, into an ordinary transformers folder."""
    params = read_params(
        hparams_dir,
        variant=variant,
        model_name=model,
        epochs=epochs,
        max_steps=max_steps,
        batch_size=batch_size,
        dtype=dtype,
        seed=seed,
    )
    if epochs is not None and max_steps is None:
        params.max_steps = None  # the file's would override the flag
    chosen = VARIANTS[params.variant]
    examples = chosen.select(read_examples(data_file), data_file)
    dev = chosen.select(read_examples(dev_file), dev_file) if dev_file else []
    folder = claim_model(save_dir, params, [*examples, *dev], overwrite, resume)

    from disco_edit.disentqa import training

    note(f"Resuming from {folder.last}" if folder.last else f"Loading {params.model_name}")
    if run := training.train(params, examples, dev, folder, trust_remote_code):
        folder.finish(run)
        print(f"{chosen.name}: {run['steps']} steps on {run['examples']} examples")
        note(f"Saved the model and {results.SUMMARY} under {save_dir}")


@app.command("eval")
@options.with_groups(without=_FOR_QA_ONLY)
def evaluate(
    *,
    job: QuestionJob,
    data_file: Examples,
    train_file: Annotated[
        Path | None,
        Option(help="For the answer overlap; by default, train.csv beside the data file."),
    ] = None,
    decoder: Annotated[
        str | None,
        Option(
            help=f"For a model without DisentQA's training: {options.CONTEXT_DECODER}, or as in "
            "`qa`. Several, joined by commas, get a folder each."
        ),
    ] = None,
    ds_size: Annotated[int | None, Option(min=1, help="Take this many questions.")] = None,
    offset: Annotated[int, Option(min=0, help="Skip this many questions first.")] = 0,
) -> None:
    """Score a model's answers with and without the context, as in the DisentQA paper."""
    examples = read_examples(data_file)
    wordings = list(dict.fromkeys(example.question for example in examples))
    taken = set(job.chosen(wordings))
    examples = [example for example in examples if example.question in taken]
    if train_file is None and (beside := data_file.with_name("train.csv")).is_file():
        train_file = beside
    seen = scoring.training_answers(read_examples(train_file)) if train_file else None
    note(f"Answer overlap is with {train_file}" if train_file else _NO_OVERLAP)

    from disco_edit.disentqa.task import ExampleTask
    from disco_edit.evaluation.runner import Runner

    unused = {"decoder": decoder} | job.values("prompts", "chat", "alpha", "lam")
    jobs = job.by_decoder()
    tasks = {n: ExampleTask(own, examples, train_file, seen, unused) for n, own in jobs.items()}
    if summaries := Runner(note, track).run(tasks):
        _print_scores(summaries, f"{job.model} on {len(taken)} questions of {data_file.name}")
        note(f"Saved {scoring.ANSWERS} and {results.SUMMARY} under {job.save_dir}")


@app.command()
def score(
    runs: Annotated[list[Path], Argument(help="Folders that `disentqa eval` wrote.")],
    as_json: options.AsJson = False,
    seed: options.Seed = 0,
) -> None:
    """Put saved runs into one table, and compare each with the first."""
    responses = {str(run): scoring.read_responses(run) for run in runs}
    summaries = scoring.summarise_responses(responses, seed)
    if as_json:
        print(json.dumps(summaries, indent=2))
    else:
        _print_scores(summaries, "Saved answers")


def _print_scores(summaries: Mapping[str, Summary], title: str) -> None:
    for table in with_gains(summaries, title, "Change from"):
        _print_measures(*table)
    for name, summary in summaries.items():
        if summary["counts"]["parsed"]:
            print(f"{name}: {summary['unparsed']} of {summary['n']} outputs do not parse")


def _print_measures(title: str, blocks: Mapping[str, Summary], sign: str) -> None:
    """A column for each run, and a row for each measure on all questions and on each subset."""
    rows = []
    for measure, subset in product(scoring.MEASURES, (None, *scoring.SUBSETS)):
        parts = [block[subset] if subset else block for block in blocks.values()]
        if sizes := dict.fromkeys(str(n) for part in parts if (n := part["counts"][measure])):
            label = f"  {subset}" if subset else measure
            cells = (score_cell(part, measure, sign, 1, 1) for part in parts)
            rows.append([label, "/".join(sizes), *cells])
    print_table(title, ["", "N", *map(escape, blocks)], rows)
