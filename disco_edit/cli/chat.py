"""`disco-edit chat`."""

import sys
from collections.abc import Iterator
from typing import Annotated

from typer import Option

from disco_edit import options
from disco_edit.cli.console import escaped, note
from disco_edit.core.errors import InputError
from disco_edit.core.settings import given
from disco_edit.store.store import Store


@options.with_groups(without=("typical_p",))
def chat(
    *,
    memory: options.MemoryFile,
    scope: options.Scope = None,
    model: options.ChatModel = None,
    system: Annotated[str | None, Option(help="The system prompt.")] = None,
    max_new_tokens: Annotated[
        int | None, Option(min=1, help="The longest answer; by default 128 tokens.")
    ] = None,
    stop: Annotated[list[str] | None, Option(help="End an answer before this text.")] = None,
    sampling: options.SamplingFlags,
    seed: Annotated[int | None, Option(min=0, help="Makes sampling repeatable.")] = None,
    editing: options.EditorFlags,
) -> None:
    """Talk to the edited model. Each line is a message, and /new starts another conversation."""
    store = Store(memory)
    model = model or store.state().model or options.DEFAULT_CHAT_MODEL

    from disco_edit.decoding.requests import GenerationParams

    settings = given(stop=stop, seed=seed) | sampling.sampling_options()
    GenerationParams(1).changed(**settings)
    stored, loaded = editing.open(memory), editing.load(model, note)
    editor = editing.editor(loaded, memory=stored, system=system, max_new_tokens=max_new_tokens)
    editor.engine.remember()
    if not editor.setup.chat:
        note(f"{model} uses no chat template, so it reads only your last message.")
    messages: list[dict[str, str]] = []
    for line in _lines():
        if line == "/new":
            messages = []
            continue
        asked = [*messages, {"role": "user", "content": line}]
        try:
            stream = editor.stream(asked, scope=scope, **settings)
            for piece in stream:
                print(escaped(piece, keep="\n\t"), end="", flush=True)
        except InputError as error:
            note(f"error: {error} Type /new to start another conversation.")
            continue
        print(flush=True)
        assert stream.answer
        if stream.answer.finish_reason == "length":
            note("  (cut at --max_new_tokens)")
        for fact in stream.answer.facts:
            note(f"  fact {fact.id}{', quoted' * stream.answer.quoted}: {fact}")
        for correction in stream.answer.corrections:
            note(f"  {correction}")
        messages = [*asked, {"role": "assistant", "content": stream.answer.text}]


def _lines() -> Iterator[str]:
    """The lines that have text, until the input ends."""
    if typing := sys.stdin.isatty():
        note("Type a message. /new starts another conversation, and Ctrl-D ends.")
    while True:
        try:
            line = input("> " if typing else "").strip()
        except EOFError:
            return
        if line:
            yield line
