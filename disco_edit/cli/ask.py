"""`disco-edit ask`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from disco_edit import options
from disco_edit.cli.console import note, print_table, show
from disco_edit.cli.gate import print_candidates
from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact
from disco_edit.datasets.records import Question
from disco_edit.disentqa.scoring import Reply
from disco_edit.disentqa.variants import variant_of
from disco_edit.store.store import Store

if TYPE_CHECKING:
    from disco_edit.decoding.pairs import TokenScore

_CONTEXT_TOKENS = 32


@options.with_groups()
def ask(
    question: Annotated[str, Argument(help="What to ask.")],
    *,
    fact: Annotated[
        tuple[str, str] | None, Option(metavar="PROMPT TARGET", help="The edit to apply.")
    ] = None,
    memory: Annotated[Path | None, Option(help="A memory file, to find the facts in.")] = None,
    scope: options.Scope = None,
    context: Annotated[str | None, Option(help="A passage to answer from.")] = None,
    model: Annotated[
        str | None, Option(help=f"By default the memory's model, or {options.DEFAULT_MODEL}.")
    ] = None,
    decoder: Annotated[
        str | None,
        Option(help=f"A rule: disco for facts and {options.CONTEXT_DECODER} for a context."),
    ] = None,
    recipe: options.Recipe = "auto",
    system: Annotated[str | None, Option(help="A chat model's system prompt, with facts.")] = None,
    explain: Annotated[
        bool, Option("--explain", help="Show the candidate facts, and each step's top tokens.")
    ] = False,
    max_new_tokens: Annotated[
        int | None,
        Option(
            min=1,
            help="The longest answer. By default 24 tokens, 128 in a chat, and 32 with a context.",
        ),
    ] = None,
    decoding: options.ContextFlags,
    editing: options.EditorFlags,
) -> None:
    """Ask one question, before and after new facts or a context."""
    if sum(source is not None for source in (fact, memory, context)) != 1:
        raise InputError("Give one of --fact PROMPT TARGET, --memory FILE and --context TEXT.")
    if scope and not memory:
        raise InputError("--scope goes with --memory only.")
    texts = zip(("QUESTION", "PROMPT", "TARGET"), (question, *(fact or ())), strict=False)
    for name, text in texts:
        if not text.strip():
            raise InputError(f"The {name} is empty. Fill it in.")
    alpha, lam, prompts = decoding.alpha, decoding.lam, decoding.prompts
    bounded = decoding.lower_bound and decoding.upper_bound
    if context is None and (prompts or lam is not None or not bounded):
        raise InputError("--prompts, --lam and the bounds go with --context only.")
    if context is not None and system:
        raise InputError("--system goes with --fact or --memory, not with --context.")
    store = Store(memory) if memory else None
    model = model or (store.state().model if store else None) or options.DEFAULT_MODEL

    from disco_edit.decoding.engine import Engine
    from disco_edit.decoding.requests import GenerationParams
    from disco_edit.disentqa.task import refuse_stream_flags, trained_replies
    from disco_edit.evaluation.questions.decoders import (
        CLOSED_BOOK,
        decode,
        get_decoder,
        warn_of_contexts,
    )
    from disco_edit.methods.base import Query
    from disco_edit.methods.context import Prompter, read_templates
    from disco_edit.methods.registry import configure

    if context is None:
        sampling, stored = decoding.sampling(), memory and editing.open(memory)
        flags = {"decoder": decoder, "alpha": alpha, "device": editing.device}
        config = configure("DISCO", None, recipe, model_name=model, **flags)
        settings = {"system": system, "max_new_tokens": max_new_tokens}
        editor = editing.editor(editing.load(model, note), memory=stored, config=config, **settings)
        facts = [Fact(fact[0].strip(), fact[1].strip())] if fact else []
        [query] = editor.recalled(
            [Query([{"role": "user", "content": question}], facts, scope=scope)]
        )
        # Without a fact nothing has changed, so a sample must not make it look as if it had.
        sampling = sampling if query.facts else None
        params = replace(editor.params, sampling=sampling, with_original=True, explain=explain)
        [answer] = editor.answers([query], params)
        show(f"before: {answer.original}")
        show(f"after:  {answer.text}")
        if answer.finish_reason == "length":
            note("The answer was cut at the limit. Raise --max_new_tokens for the rest.")
        if stored:
            used = [f"fact {one.id}{', quoted' * answer.quoted}: {one}" for one in answer.facts]
            for line in used or ["No stored fact applies."]:
                show(line)
        if explain:
            print()
            if stored:
                print_candidates(answer.candidates)
            for line in map(str, answer.corrections):
                show(line)
            if answer.outcome and answer.outcome.steps:
                _print_steps(answer.outcome.steps, ("edited", "original"))
        return

    chosen = get_decoder(decoder or options.CONTEXT_DECODER, decoding)
    templates = read_templates(prompts) if prompts else None
    engine = Engine(*editing.load(model, note), template_options=editing.template_options)
    limit, asked = max_new_tokens or _CONTEXT_TOKENS, Question("0", question, context, ())
    if variant := variant_of(engine.runner.core.config):
        unused = {"explain": explain or None, "prompts": prompts, "chat": editing.chat, "lam": lam}
        unused |= decoding.sampling_options()
        refuse_stream_flags(model, decoder=decoder, alpha=alpha, **unused)
        [[[reply]]] = trained_replies(engine, variant, [[asked]], limit)
        _print_reply(reply)
        return
    chunk = [Prompter(engine, limit, templates, editing.chat).prompts(asked)]
    warn_of_contexts(chunk)
    params = GenerationParams(limit, explain=explain)
    [[outcomes]] = decode(engine, [chunk], [CLOSED_BOOK, chosen], params)
    _print_reply(Reply.of(outcomes[chosen].answer.text, outcomes[CLOSED_BOOK].answer.text))
    if explain:
        print()
        _print_steps(outcomes[chosen].steps, ("context", "no context"))


def _print_reply(reply: Reply) -> None:
    if not reply.parsed:
        show(f"The model's output does not parse: {reply.output}")
        return
    for label, answer in reply.answers.items():
        show(f"{label}: {answer}")
    if reply.conflict:
        print("conflict: the context and the model's own knowledge disagree")


def _print_steps(steps: Sequence[Sequence["TokenScore"]], streams: tuple[str, str]) -> None:
    rows = [
        [
            f"{number} >" if candidate.chosen else "",
            repr(candidate.token),
            f"{candidate.informed:.3f}",
            "-" if candidate.plain is None else f"{candidate.plain:.3f}",
            "-" if candidate.plain is None else f"{candidate.informed - candidate.plain:+.3f}",
            f"{candidate.score:.3f}",
            ", ".join(candidate.marks),
        ]
        for number, step in enumerate(steps, start=1)
        for candidate in step
    ]
    header = ["step", "token", *(f"p({name})" for name in streams), "Δ", "score", "note"]
    print_table("The leading tokens of each step; > marks the chosen one", header, rows)
