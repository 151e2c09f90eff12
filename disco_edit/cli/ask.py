"""`disco-edit ask`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from disco_edit.cli import options
from disco_edit.cli.console import load, note, note_mode, print_table, show
from disco_edit.cli.gate import print_candidates
from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact
from disco_edit.core.settings import choice, given
from disco_edit.datasets.records import Question
from disco_edit.disentqa.scoring import Reply
from disco_edit.disentqa.variants import variant_of
from disco_edit.recall import DEFAULT_THRESHOLD
from disco_edit.store.store import Store

if TYPE_CHECKING:
    from disco_edit.decoding.pairs import TokenScore

_CONTEXT_TOKENS = 32


def ask(
    question: Annotated[str, Argument(help="What to ask.")],
    *,
    fact: Annotated[
        tuple[str, str] | None, Option(metavar="PROMPT TARGET", help="The edit to apply.")
    ] = None,
    memory: Annotated[Path | None, Option(help="A memory file, to find the facts in.")] = None,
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
    gate: options.GateName = "judge",
    threshold: options.Threshold = DEFAULT_THRESHOLD,
    alpha: options.Alpha = None,
    lam: options.Lam = None,
    lower_bound: options.LowerBound = True,
    upper_bound: options.UpperBound = True,
    max_new_tokens: Annotated[
        int | None,
        Option(
            min=1,
            help="The longest answer. By default 24 tokens, 128 in a chat, and 32 with a context.",
        ),
    ] = None,
    prompts: options.Prompts = None,
    chat: options.UseChat = None,
    template_options: options.TemplateOptions = None,
    samples: options.Samples = 40,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    typical_p: options.TypicalP = None,
    dtype: options.Dtype = "auto",
    device: options.Device = None,
    model_parallel: options.ModelParallel = False,
    seed: options.Seed = 0,
    trust_remote_code: options.TrustRemoteCode = False,
) -> None:
    """Ask one question, before and after new facts or a context."""
    if sum(source is not None for source in (fact, memory, context)) != 1:
        raise InputError("Give one of --fact PROMPT TARGET, --memory FILE and --context TEXT.")
    texts = zip(("QUESTION", "PROMPT", "TARGET"), (question, *(fact or ())), strict=False)
    for name, text in texts:
        if not text.strip():
            raise InputError(f"The {name} is empty. Fill it in.")
    if context is None and (prompts or lam is not None or not (lower_bound and upper_bound)):
        raise InputError("--prompts, --lam and the bounds go with --context only.")
    if context is not None and system:
        raise InputError("--system goes with --fact or --memory, not with --context.")
    recipe = choice(recipe, options.RECIPES, "--recipe")
    flags = given(temperature=temperature, top_k=top_k, top_p=top_p, typical_p=typical_p)
    template = options.template_options(template_options)
    store = Store(memory) if memory else None
    model = model or (store.state().model if store else None) or options.DEFAULT_MODEL

    from disco_edit.decoding.engine import Engine
    from disco_edit.decoding.requests import GenerationParams
    from disco_edit.decoding.sampling import Sampling
    from disco_edit.disentqa.task import refuse_stream_flags, trained_replies
    from disco_edit.editor import Editor
    from disco_edit.evaluation.questions.decoders import (
        CLOSED_BOOK,
        decode,
        get_decoder,
        warn_of_contexts,
    )
    from disco_edit.methods.base import Query
    from disco_edit.methods.context import Prompter, read_templates
    from disco_edit.methods.registry import configure
    from disco_edit.recall.memory import Memory

    if context is None:
        sampling = Sampling(seed=seed, **flags) if flags else None
        stored = memory and Memory(memory, gate=gate, threshold=threshold, device=device or 0)
        config = configure(
            "DISCO", None, recipe, model_name=model, decoder=decoder, alpha=alpha, device=device
        )
        loaded = load(model, device, dtype, trust_remote_code, model_parallel)
        note_mode(loaded[1], chat)
        settings = given(system=system, chat=chat, max_new_tokens=max_new_tokens)
        editor = Editor(
            *loaded, memory=stored, config=config, template_options=template, **settings
        )
        facts = [Fact(fact[0].strip(), fact[1].strip())] if fact else []
        [query] = editor.recalled([Query([{"role": "user", "content": question}], facts)])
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
            if answer.outcome and answer.outcome.steps:
                _print_steps(answer.outcome.steps, ("edited", "original"))
        return

    tuning = given(alpha=alpha, lam=lam, lower_bound=lower_bound, upper_bound=upper_bound)
    chosen = get_decoder(decoder or options.CONTEXT_DECODER, flags, seed, samples, **tuning)
    templates = read_templates(prompts) if prompts else None
    loaded = load(model, device, dtype, trust_remote_code, model_parallel)
    note_mode(loaded[1], chat)
    engine = Engine(*loaded, template_options=template)
    limit, asked = max_new_tokens or _CONTEXT_TOKENS, Question("0", question, context, ())
    if variant := variant_of(engine.runner.core.config):
        unused = {"explain": explain or None, "prompts": prompts, "chat": chat, "lam": lam}
        refuse_stream_flags(model, decoder=decoder, alpha=alpha, **unused | flags)
        [[[reply]]] = trained_replies(engine, variant, [[asked]], limit)
        _print_reply(reply)
        return
    chunk = [Prompter(engine, limit, templates, chat).prompts(asked)]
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
