"""The `disco-edit` command. Each command imports torch only once its input has been checked."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from disco_edit.cli import (
    ask,
    chat,
    disentqa,
    distill,
    doctor,
    memory,
    qa,
    report,
    run,
    serve,
    sweep,
)
from disco_edit.cli.console import note, showing_warnings
from disco_edit.core.errors import InputError

app = typer.Typer(
    help="Change what a language model answers, and measure whether the change took.",
    epilog="Every flag takes both _ and -.",
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": lambda flag: flag.replace("_", "-"),
    },
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(run.demo, ask.ask, chat.chat, serve.serve, run.run, qa.qa, sweep.sweep),
    *(report.score, report.report, distill.distill, run.export, doctor.doctor),
):
    app.command()(command)
app.add_typer(memory.app, name="memory")
app.add_typer(disentqa.app, name="disentqa")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"disco-edit {version('disco-edit')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit with 0, with 1 when a test or a check fails, or with 2 and a message for bad input."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    # Importing torch and transformers makes a million objects that stay. By default the collector
    # goes through them again and again, and once more at the exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model can write any character
    try:
        with showing_warnings():
            app(arguments, prog_name="disco-edit")
    except InputError as error:
        for line in error.args:
            note(f"error: {line}")
        sys.exit(2)
