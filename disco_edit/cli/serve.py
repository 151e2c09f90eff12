"""`disco-edit serve`."""

import socket
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from disco_edit import options
from disco_edit.cli.console import note
from disco_edit.core.errors import InputError
from disco_edit.core.settings import UPSTREAM_KEY, given, key_in
from disco_edit.server.access import Keys
from disco_edit.server.message_log import DEFAULT_DAYS, MessageLog
from disco_edit.store.store import Store

_ANSWER_TOKENS = 512


@options.with_groups()
def serve(
    *,
    memory: Annotated[Path, Option(help="The memory file. It is made if need be.")],
    model: options.ChatModel = None,
    remote: options.UpstreamFlags,
    host: Annotated[str, Option(help="Any but a loopback address needs keys.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    allow_origin: Annotated[
        list[str] | None, Option(help="A site whose pages may ask. Repeat it for several.")
    ] = None,
    system: Annotated[str | None, Option(help="For conversations with no system prompt.")] = None,
    max_new_tokens: Annotated[
        int | None, Option(min=1, help=f"Where a chat sets no limit; by default {_ANSWER_TOKENS}.")
    ] = None,
    max_requests: Annotated[
        int, Option(min=1, help="The requests that may wait or run. Further ones get 429.")
    ] = 128,
    extra_calls: Annotated[
        bool,
        Option("--extra-calls", help="Let the proxy ask the upstream again, to correct a reply."),
    ] = False,
    upstream_continues: options.UpstreamContinues = False,
    hit_log: Annotated[
        bool, Option("--hit-log", help="Log messages and replies in RAM, for the console.")
    ] = False,
    log_file: Annotated[Path | None, Option(help="Keep that log in this file.")] = None,
    log_days: Annotated[
        float | None, Option(help=f"How long the log keeps a message; by default {DEFAULT_DAYS}.")
    ] = None,
    editing: options.EditorFlags,
) -> None:
    """Serve the edited model to OpenAI clients, with a console for its facts."""
    if not all(map(find_spec, ("fastapi", "httpx", "prometheus_client", "uvicorn"))):
        raise InputError("`serve` needs an extra. In the checkout, run: pip install '.[serve]'")
    prompting = given(system=system, chat=editing.chat, options=editing.template_options)
    if remote.upstream and (model or max_new_tokens or prompting):
        raise InputError(
            "--model, --system, --max_new_tokens and the chat template's flags do not go with "
            "--upstream."
        )
    if (extra_calls and not remote.upstream) or (upstream_continues and not extra_calls):
        raise InputError("--extra_calls needs --upstream, and --upstream_continues needs both.")
    keys = Keys.for_host(host, allow_origin or ())
    upstream_key, url = key_in(UPSTREAM_KEY), remote.upstream
    saved_model = Store(memory).state().model if memory.exists() else None
    with _listen(host, port) as listening:
        log = _log(hit_log, log_file, log_days, memory)

        from disco_edit.decoding.text import uses_chat
        from disco_edit.server.app import create_app
        from disco_edit.server.connections import run
        from disco_edit.server.local import LocalModel
        from disco_edit.server.observer import Observer
        from disco_edit.server.proxy import Proxy

        name = model or saved_model or options.DEFAULT_CHAT_MODEL
        loaded = None if url else editing.load(name, note)
        stored = editing.open(memory)
        stored.recall("Is the gate ready?")  # so that the first client does not wait for it
        observer = Observer(stored, log)
        endpoints: LocalModel | Proxy
        if loaded:
            is_chat = uses_chat(loaded[1], editing.chat)
            limit = max_new_tokens or (_ANSWER_TOKENS if is_chat else None)
            editor = editing.editor(loaded, memory=stored, system=system, max_new_tokens=limit)
            editor.engine.remember()
            if not is_chat:
                note(f"{name} uses no chat template, so it reads only a chat's last message.")
            endpoints = LocalModel(editor, name, observer)
        else:
            calls = extra_calls, upstream_continues, remote.upstream_key_header
            endpoints = Proxy(str(url), upstream_key, remote.timeout, stored, observer, *calls)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"
        note(f"Serving {stored.store.count()} fact(s) at {address}/v1. The console is {address}/")
        run(create_app(endpoints, stored, observer, keys, max_requests), listening)


def _log(in_ram: bool, file: Path | None, days: float | None, memory: Path) -> MessageLog | None:
    if not (in_ram or file):
        if days is not None:
            raise InputError("--log_days needs --hit_log or --log_file.")
        return None
    if file and file.resolve() == memory.resolve():
        raise InputError(f"--log_file {file}: is the memory's file. Name another.")
    log = MessageLog(file, DEFAULT_DAYS if days is None else days)
    note(str(log))
    return log


def _listen(host: str, port: int) -> socket.socket:
    """Take the port before the model is loaded, so that a busy one is reported at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}.") from error
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a token is sent at once
    return listening
