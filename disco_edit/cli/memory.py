"""`disco-edit memory`."""

import json
import sys
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import disco_edit
from disco_edit import options
from disco_edit.cli import audit, gate
from disco_edit.cli.console import escaped, show, track
from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact, new_fact
from disco_edit.core.files import replacing
from disco_edit.ingest.files import exported, read_facts
from disco_edit.store.history import Contents, Write, contents, undo_write, writes
from disco_edit.store.store import Change, ImportPlan, Store, plan_import

app = typer.Typer(help="Keep facts in a file, for `ask`, `chat` and `serve`.", no_args_is_help=True)

SentenceModel = Annotated[str | None, Option(help="The encoder of a new memory.")]


@app.command()
@options.with_groups()
def add(
    prompt: Annotated[str, Argument(help="A question, a sentence to complete, or a sentence.")],
    target: Annotated[str | None, Argument(help="Its new answer.")] = None,
    *,
    memory: options.MemoryFile,
    details: options.FactFlags,
    replaces: Annotated[int | None, Option(help="The id of the fact to replace.")] = None,
    sentence_model: SentenceModel = None,
    device: options.Device = None,
) -> None:
    """Store one fact."""
    fact = new_fact(prompt, target, **vars(details))
    if replaces is not None:
        Store(memory)  # a memory that is missing holds nothing to replace
    stored = disco_edit.Memory(memory, sentence_model=sentence_model, device=device or 0)
    before = stored.store.holder(fact.prompt)
    change = stored.put(fact, replaces)
    again = " (it was there already)" if change.fact == before else ""
    _print_replaced([change])
    show(f"stored fact {change.fact.id}: {change.fact}{again}")
    stored.warn_of_conflicts([change])


@app.command("add-wordings")
def add_wordings(
    fact_id: Annotated[int, Argument(metavar="ID", help="The fact's id, as `list` prints it.")],
    wordings: Annotated[list[str], Argument(help="The questions, each in quotes.")],
    *,
    memory: options.MemoryFile,
    device: options.Device = None,
) -> None:
    """Give a stored fact more questions that it answers. Its other fields stay as they are."""
    Store(memory).get(fact_id)  # a wrong file or id is refused before any model is loaded
    change = disco_edit.Memory(memory, device=device or 0).put_wordings(fact_id, wordings)
    outcome = f"is now fact {change.fact.id}" if change.replaced else "has them already"
    show(f"fact {fact_id} {outcome}: {change.fact}")
    for wording in change.fact.wordings:
        show(f"  also answers: {wording}")


@app.command("import")
@options.with_groups()
def import_(
    data_file: Annotated[str, Argument(help="A benchmark, an edit file, or sentences in a .txt.")],
    *,
    memory: options.MemoryFile,
    file: options.FileFlags,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would change, and change nothing.")
    ] = False,
    sentence_model: SentenceModel = None,
    device: options.Device = None,
) -> None:
    """Store all of a file's facts, or none if one is invalid."""
    facts = file.read(read_facts, data_file)
    if dry_run:
        plan = plan_import(facts, Store(memory) if memory.exists() else None)
        for change in plan.changes:
            show(f"would store: {change.fact}", *_details(change.fact))
            for old in change.replaced:
                show(f"  in place of fact {old.id}: {old}", *_details(old))
        _print_counts(plan, "would be ")
        return
    stored = disco_edit.Memory(memory, sentence_model=sentence_model, device=device or 0)
    plan = plan_import(facts, stored.store)
    changes = stored.put_planned(plan, track)
    _print_replaced(changes)
    _print_counts(replace(plan, changes=changes))
    stored.warn_of_conflicts(changes)


@app.command()
def export(
    out: Annotated[Path, Argument(help="A .csv or .jsonl file.")],
    *,
    memory: options.MemoryFile,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Write the facts to a file that `import` reads back."""
    if not (facts := Store(memory).facts()):
        raise InputError(f"{memory}: holds no facts to export.")
    text = exported(facts, out.suffix.removeprefix("."))
    if out.exists() and (not overwrite or out.samefile(memory)):
        raise InputError(f"{out}: exists already. Name another file, or add --overwrite.")
    try:
        with replacing(out) as scratch:
            scratch.write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}).") from error
    show(f"{len(facts)} fact(s) written to {out}")


@app.command()
def history(
    write: Annotated[int | None, Argument(help="List the facts of this write.")] = None,
    *,
    memory: options.MemoryFile,
) -> None:
    """List the adds and imports that `undo` can take back, newest first."""
    store = Store(memory)
    if write is not None:
        _print_write(contents(store, write), "stored", "replaced")
        return
    for one in writes(store):
        print(_line(one))


@app.command()
def undo(
    write: Annotated[
        int | None, Argument(help="Its number in `history`; by default the newest.")
    ] = None,
    *,
    memory: options.MemoryFile,
) -> None:
    """Take back an add or a whole import, and restore the facts that it replaced."""
    store = Store(memory)
    if write is None and sys.stdin.isatty() and (newest := writes(store)[:1]):
        if not typer.confirm(f"{_line(newest[0])}\nTake this write back?"):
            return
        write = newest[0].id
    _print_write(undo_write(store, write), "removed", "restored")


@app.command("list")
def list_(
    *,
    memory: options.MemoryFile,
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Print the facts, oldest first."""
    store = Store(memory)
    with store.transaction():
        facts, replaced = store.facts(), store.replaced()
    for fact in facts:
        if as_json:
            older = [asdict(old) for old in replaced.get(fact.id, ())]
            print(json.dumps(asdict(fact) | {"replaced": older}))
        else:
            show(fact.id, fact, *_details(fact))


@app.command()
def remove(
    ids: Annotated[list[int], Argument(help="The facts' ids, as `list` prints them.")],
    *,
    memory: options.MemoryFile,
) -> None:
    """Erase facts and their history from the file. If an id is unknown, none is removed."""
    for fact in Store(memory).remove(ids):
        show(f"removed fact {fact.id}: {fact}")


@app.command()
def reembed(
    *,
    memory: options.MemoryFile,
    sentence_model: Annotated[str, Option(help="The new encoder.")],
    device: options.Device = None,
) -> None:
    """Move the memory to another sentence encoder, such as a multilingual one."""
    store = Store(memory)

    from disco_edit.devices import pick_device
    from disco_edit.recall.memory import reembed

    count = reembed(store, sentence_model, pick_device(device or 0), track)
    show(f"{count} fact(s) embedded by {sentence_model}")


for command in (gate.recall, gate.test, gate.train, audit.audit):
    app.command()(command)


def _details(fact: Fact) -> list[str]:
    """The cells that follow a fact's text, for the fields that change its replies."""
    cells = ["verbatim"] if fact.verbatim else []
    return [*cells, f"outdated: {' | '.join(fact.outdated)}"] if fact.outdated else cells


def _print_replaced(changes: Iterable[Change]) -> None:
    for change in changes:
        for old in change.replaced:
            show(f"replaced fact {old.id}: {old}  (now: {change.fact})")


def _print_counts(plan: ImportPlan, would_be: str = "") -> None:
    for fact, later in plan.skipped:
        show(f"skipped: {fact}  (later in the file: {later})")
    replaced = sum(len(change.replaced) for change in plan.changes)
    show(
        f"{len(plan.changes)} {would_be}stored, {replaced} {would_be}replaced, "
        f"{plan.unchanged} there already"
    )


def _line(write: Write) -> str:
    counts = f"{write.stored} stored, {write.replaced} replaced"
    cells = str(write.id), write.time, counts, write.source or "", write.first
    return "\t".join(map(escaped, cells))


def _print_write(found: Contents, *verbs: str) -> None:
    for verb, facts in zip(verbs, found, strict=True):
        for fact in facts:
            show(f"{verb} fact {fact.id}: {fact}")
