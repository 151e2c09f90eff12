"""`disco-edit memory audit`."""

import os
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from disco_edit import options
from disco_edit.cli.console import note, show, track
from disco_edit.core.errors import InputError
from disco_edit.core.files import SURROGATE, cache_dir
from disco_edit.core.text import mentions
from disco_edit.store.store import Store

if TYPE_CHECKING:
    from disco_edit.answering.backend import Backend
    from disco_edit.decoding.text import Prompt


@options.with_groups()
def audit(
    *,
    memory: options.MemoryFile,
    model: Annotated[str | None, Option(help="The model to ask, here or at the upstream.")] = None,
    remote: options.UpstreamFlags,
    save: Annotated[
        bool, Option("--save", help="Store the model's answers as outdated values.")
    ] = False,
    chat: Annotated[bool | None, Option(help="Use the chat template, if there is one.")] = None,
    loading: options.ModelFlags,
) -> None:
    """Ask the unedited model each stored question, and list what it says today."""
    if not (model or remote.upstream):
        raise InputError("Give --model NAME or --upstream URL.")
    store = Store(memory)
    if save and not os.access(memory, os.W_OK):
        raise InputError(f"{memory}: is read-only, so --save cannot write to it.")
    facts = [fact for fact in store.facts() if fact.target]

    from disco_edit import Memory
    from disco_edit.answering.corrections import outdated_value
    from disco_edit.answering.prompts import hop_chat
    from disco_edit.decoding.engine import Engine
    from disco_edit.decoding.text import uses_chat
    from disco_edit.methods.examples import hop_prompt

    progress = _Progress(cache_dir() / "audits" / _digest(store.path, model, remote.upstream, chat))
    new = [text for text in dict.fromkeys(f.prompt for f in facts) if progress.get(text) is None]
    if progress.said:
        note(f"Going on with an unfinished audit, which has {len(progress.said)} answer(s).")
    if remote.upstream:
        note(f"The audit makes {len(new)} call(s) to the upstream.")
        _ask(remote.open(model), hop_chat, new, progress)
    elif new:
        engine = Engine(*(loaded := loading.load(str(model), note)))
        prompt = hop_chat if uses_chat(loaded[1], chat) else hop_prompt
        _ask(engine.scheduler(), prompt, new, progress)

    values, known = {}, 0
    for fact in facts:
        said = progress.get(fact.prompt) or ""
        if mentions(said, fact.target):
            verdict, known = "known", known + 1
        elif value := outdated_value(fact, said):
            verdict, values[fact.id] = "outdated", [value]
        else:
            verdict = "unclear"
        show(f"{verdict}: fact {fact.id}: {fact}  (the model says: {said})")
    counts = f"{known} known, {len(values)} outdated, {len(facts) - known - len(values)} unclear"
    show(f"{counts}, and {store.count() - len(facts)} sentence(s) with no question")
    if save:
        changed = Memory(memory, device=loading.device or 0).put_outdated(values)
        show(f"{len(changed)} fact(s) got an outdated value. `memory undo` takes that back.")
    progress.path.unlink(missing_ok=True)


class _Progress:
    """The answers so far, a line each, under digests so that no fact's text is left behind."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = path.read_text("utf-8", "replace") if path.exists() else ""
        *lines, unfinished = text.split("\n")
        self.said = {line[:64]: line[64:] for line in lines}
        if unfinished:  # the next answer would be joined to it
            path.write_text(text.removesuffix(unfinished), "utf-8")

    def get(self, prompt: str) -> str | None:
        return self.said.get(_digest(prompt))

    def add(self, prompt: str, said: str) -> None:
        self.said[key := _digest(prompt)] = said
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8", errors="replace") as file:
                file.write(f"{key}{said}\n")
        except OSError as error:
            raise InputError(f"Cannot write {self.path}. Set DISCO_EDIT_CACHE.") from error


def _ask(
    backend: "Backend", prompt: Callable[[str], "Prompt"], texts: Sequence[str], progress: _Progress
) -> None:
    from disco_edit.answering.backend import results
    from disco_edit.answering.corrections import short_answer

    answers: Iterator[str] = results(backend, (short_answer(backend, prompt(t)) for t in texts))
    for text, said in zip(texts, track(answers, "Asking", len(texts)), strict=True):
        progress.add(text, " ".join(SURROGATE.sub("", said).split()))


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()
