"""`disco-edit memory`."""

import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import disco_edit
from disco_edit import options
from disco_edit.cli import audit, gate
from disco_edit.cli.console import escaped, show, track
from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact, answered, new_fact, relabelled
from disco_edit.core.files import replacing
from disco_edit.datasets.catalog import EDITS, locate
from disco_edit.ingest.documents import document_sources
from disco_edit.ingest.export import exported_file
from disco_edit.ingest.files import read_facts
from disco_edit.store.history import Write, contents, next_to_undo, restore, undo_write, writes
from disco_edit.store.namesakes import refuse_namesake, warn_of_lost_scope
from disco_edit.store.plans import plan_add, plan_import
from disco_edit.store.store import Change, Plan, Store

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
    fact = answered(new_fact(prompt, target, **vars(details)))
    if replaces is not None:
        Store(memory)  # a memory that is missing holds nothing to replace
    stored = disco_edit.Memory(memory, sentence_model=sentence_model, device=device or 0)
    known = plan_add(fact, stored.store, replaces).changes[0].fact.id
    change = stored.put(fact, replaces)
    again = " (it was there already)" if known else ""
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
    data_file: Annotated[str, Argument(help="A table, a document, a folder or a benchmark.")],
    *,
    memory: options.MemoryFile,
    file: options.FileFlags,
    labels: options.LabelFlags,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would change, and change nothing.")
    ] = False,
    sentence_model: SentenceModel = None,
    device: options.Device = None,
) -> None:
    """Store all of a file's facts, or none if one is invalid. A document replaces its old text."""
    read, path = file.read(read_facts, data_file), locate(data_file, EDITS)
    sources = document_sources(data_file, columns=file.columns())
    facts, documents = relabelled(read, sources, data_file, **vars(labels))
    store = Store(memory) if memory.exists() and memory.stat().st_size else None
    plan = plan_import(facts, store, documents, path)
    if store:
        if not labels.source:
            refuse_namesake(plan, store, path, documents)
        warn_of_lost_scope(plan, store, path)
    if dry_run:
        for change in plan.changes:
            show(f"would store: {change.fact}", *_details(change.fact))
            for old in change.replaced:
                show(f"  in place of fact {old.id}: {old}", *_details(old))
        _print_facts("would remove", plan.removed)
        _print_counts(plan, "would be ")
        return
    stored = disco_edit.Memory(memory, sentence_model=sentence_model, device=device or 0)
    plan = stored.put_import(facts, documents, track, path)
    _print_replaced(plan.changes)
    _print_facts("removed", plan.removed)
    _print_counts(plan)
    stored.warn_of_conflicts(plan.changes)


@app.command()
def export(
    out: Annotated[Path, Argument(help="An .xlsx, .csv or .jsonl file.")],
    *,
    memory: options.MemoryFile,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Write the facts to a file that `import` reads back."""
    if not (facts := Store(memory).facts()):
        raise InputError(f"{memory}: holds no facts to export.")
    content = exported_file(facts, out.suffix.removeprefix("."))
    if out.exists() and (not overwrite or out.samefile(memory)):
        raise InputError(f"{out}: exists already. Name another file, or add --overwrite.")
    try:
        with replacing(out) as scratch:
            scratch.write_bytes(content)
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}).") from error
    show(f"{len(facts)} fact(s) written to {out}")


@app.command()
def history(
    write: Annotated[int | None, Argument(help="List the facts of this write.")] = None,
    *,
    memory: options.MemoryFile,
) -> None:
    """List the writes that `undo` can take back, newest first."""
    store = Store(memory)
    if write is not None:
        found = contents(store, write)
        _print_facts("stored", found.stored)
        _print_facts("replaced", found.replaced)
        return
    for one in writes(store):
        print(_line(one))


@app.command()
def undo(
    write: Annotated[
        int | None, Argument(help="Its number in `history`; by default the newest add or import.")
    ] = None,
    *,
    memory: options.MemoryFile,
) -> None:
    """Take back an add, a whole import or an undo, and restore the facts that it replaced."""
    store = Store(memory)
    if write is None and sys.stdin.isatty():
        if not typer.confirm(f"{_line(newest := next_to_undo(store))}\nTake this write back?"):
            return
        write = newest.id
    number, done = undo_write(store, write)
    _print_facts("removed", done.replaced)
    _print_facts("restored", done.stored)
    if not (done.stored or done.replaced):
        show("No fact changes, since other writes have the same facts.")
    show(f"`undo {number}` takes this back.")


@app.command("restore")
def restore_(
    fact_id: Annotated[int, Argument(metavar="ID", help="Its id, as `history N` prints it.")],
    *,
    memory: options.MemoryFile,
) -> None:
    """Bring back a fact that was replaced or undone, in the place of its version in use."""
    change = restore(Store(memory), fact_id)
    _print_replaced([change])
    _print_facts("restored", [change.fact])


@app.command("list")
def list_(
    *,
    memory: options.MemoryFile,
    scope: Annotated[str | None, Option(help="Only the facts of this scope.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Print the facts, oldest first."""
    store = Store(memory)
    with store.transaction():
        facts, replaced = store.facts(), store.replaced()
    for fact in (fact for fact in facts if scope in (None, fact.scope or "")):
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
    history: Annotated[
        bool, Option("--history", help="Erase their earlier versions too, or such a version's id.")
    ] = False,
) -> None:
    """Erase facts from the file. If an id is unknown, none is removed."""
    erased, earlier = Store(memory).remove(ids, history)
    _print_facts("removed", erased)
    _print_facts("the history keeps", earlier)
    if earlier:
        show("`restore ID` brings one back, and `remove ID --history` erases it.")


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
    reach = {"scope": fact.scope, "from": fact.valid_from, "until": fact.valid_until}
    cells = [f"{name}: {value}" for name, value in reach.items() if value]
    cells += ["verbatim"] if fact.verbatim else []
    return [*cells, f"outdated: {' | '.join(fact.outdated)}"] if fact.outdated else cells


def _print_replaced(changes: Iterable[Change]) -> None:
    for change in changes:
        for old in change.replaced:
            show(f"replaced fact {old.id}: {old}  (now: {change.fact})")


def _print_counts(plan: Plan, would_be: str = "") -> None:
    for fact, later in plan.skipped:
        show(f"skipped: {fact}  (later in the file: {later})")
    for fact, newer in plan.superseded:
        show(f"kept the newer fact {newer.id}: {newer}  (the export has: {fact})")
    replaced = sum(len(change.replaced) for change in plan.changes)
    removed = f", {len(plan.removed)} {would_be}removed" if plan.removed else ""
    show(
        f"{len(plan.changes)} {would_be}stored, {replaced} {would_be}replaced, "
        f"{len(plan.unchanged)} there already{removed}"
    )


def _line(write: Write) -> str:
    counts = f"{write.stored} stored, {write.replaced} replaced"
    counts += f", {write.unchanged} there already" * bool(write.unchanged)
    origin = f"undo of {write.undoes}" if write.undoes else write.source or ""
    cells = str(write.id), write.time, counts + ", undone" * write.undone, origin, write.first
    return "\t".join(map(escaped, cells))


def _print_facts(verb: str, facts: Iterable[Fact]) -> None:
    for fact in facts:
        show(f"{verb} fact {fact.id}: {fact}")
