"""`disco-edit distill`."""

import json
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import disco_edit
from disco_edit import options
from disco_edit.cli.console import note, show, track
from disco_edit.core import dates
from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact
from disco_edit.core.files import SURROGATE
from disco_edit.evaluation.results import Checkpoint, locked, writing
from disco_edit.store.store import Store

if TYPE_CHECKING:
    from disco_edit.answering.upstream import Upstream
    from disco_edit.decoding.pairs import Pair
    from disco_edit.methods.weights.base import EditState
    from disco_edit.methods.weights.distill.method import Distill
    from disco_edit.methods.weights.distill.questions import Writer

FACTS, TEXT, REPORT = "facts.jsonl", "training.jsonl", "distill.json"

_FORMAT_VERSION = 1
_JOURNAL = ".journal"
_INTERVAL = 30  # seconds between two checkpoints


@options.with_groups()
def distill(
    *,
    memory: options.MemoryFile,
    model: options.ModelName,
    out: Annotated[Path, Option("--out", "--save-dir", help="A new or empty folder.")],
    merge: Annotated[bool, Option("--merge", help="Save a whole model, not an adapter.")] = False,
    scope: options.Scope = None,
    hparams_dir: Annotated[str | None, Option(help="A YAML file with Distill's keys.")] = None,
    remote: options.UpstreamFlags,
    upstream_model: Annotated[
        str | None, Option(help="The upstream's model that writes the questions.")
    ] = None,
    seed: options.Seed = 0,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Start an unfinished run again.")
    ] = False,
    chatting: options.ChatFlags,
    loading: options.ModelFlags,
) -> None:
    """Train a memory's facts into a PEFT adapter or a whole model, and check the result."""
    if upstream_model and not remote.upstream:
        raise InputError("--upstream_model goes with --upstream.")
    _claim(out)
    facts = _facts(memory, scope)

    from disco_edit.caching import digest, fingerprint
    from disco_edit.decoding.loading import QUANTISED
    from disco_edit.decoding.text import mode_note
    from disco_edit.methods.registry import configure
    from disco_edit.methods.weights.distill import check
    from disco_edit.methods.weights.distill.examples import ANCHORS
    from disco_edit.methods.weights.distill.method import Distill, lesson_key, lessons_of

    if loading.dtype in QUANTISED:
        raise InputError(f"Distill cannot train {loading.dtype} weights. Use --dtype bfloat16.")
    config = configure("Distill", hparams_dir, model_name=model)
    upstream = remote.open(upstream_model) if remote.upstream else None
    flags = options.EditorFlags(**vars(chatting), **vars(loading))
    with locked([out]):
        _claim(out)  # another run may have finished here meanwhile
        config = replace(config, seed=seed, progress=track)
        method = flags.editor(_load(model, flags), config=config).method
        assert isinstance(method, Distill)
        if mode := mode_note(method.setup.engine.codec.tokenizer, chatting.chat):
            note(mode)
        for fact in facts:
            method.check_length(fact, f"{memory}: fact {fact.id}")
        method.writer = _writer(upstream) if upstream else None
        settings = config.hparams.public() | {"seed": seed, "chat": method.setup.chat}
        settings |= {"writer": upstream and upstream.model, "scope": scope}
        inputs = {"the facts": digest(list(map(lesson_key, facts)))}
        inputs |= {"the weights": fingerprint(method.runner.core)}
        checkpoint = Checkpoint(out)
        checkpoint.resume(settings | vars(chatting) | inputs, overwrite, False)
        state = _trained(method, facts, checkpoint)

        lessons = lessons_of(state)
        (kept, held_out), frame = method.anchors(facts, lessons), method.frames[0]
        before = check.predictions(frame, held_out)
        del method, frame  # the next `_load` needs their memory
        staged = out / _JOURNAL / "result"
        _save(state, staged, merge, flags)
        frame = _saved_frame(model, staged, merge, flags, config.hparams.original_template)
        recited = check.recite(frame, facts)
        damage = check.damage(before, check.predictions(frame, held_out))

        report = {"format_version": _FORMAT_VERSION, "date": dates.today(), "merged": merge}
        report |= {"facts": len(facts), "took": sum(one.took for one in recited), **damage}
        listed = (asdict(fact) | {"took": took, "answer": said} for fact, took, said in recited)
        anchors = set(kept)
        text = (
            {"fact": fact.id} | asdict(one)
            for fact in facts
            for one in lessons[lesson_key(fact)]
            if one.kind not in ANCHORS or one in anchors
        )
        with writing(out):
            _write_lines(staged / FACTS, listed)
            _write_lines(staged / TEXT, text)
            (staged / REPORT).write_text(json.dumps(report | {"config": settings}, indent=2) + "\n")
            for path in sorted(staged.iterdir(), key=lambda path: path.name == REPORT):
                path.replace(out / path.name)
    for fact, _, said in (one for one in recited if not one.took):
        show(f"did not take: fact {fact.id}: {fact}  (the model says: {said})")
    _show_report(report)
    note(f"Saved the {'model' if merge else 'adapter'} in {out}. {FACTS} lists its facts.")
    if report["took"] != len(facts):
        raise Exit(1)


def _claim(out: Path) -> None:
    with writing(out):
        taken = out.exists() and any(path.name != _JOURNAL for path in out.iterdir())
    if taken and not Checkpoint(out).started:
        raise InputError(f"{out} is not an empty folder. Choose another --out.")


def _facts(memory: Path, scope: str | None) -> list[Fact]:
    """Those that recall would use today in this scope."""
    stored = Store(memory).facts()
    if scope and not any(fact.scope == scope for fact in stored):
        raise InputError(f"{memory}: no fact has the scope {scope!r}. Check its spelling.")
    facts = stored and list(filter(disco_edit.Memory(memory, device="cpu").visible(scope), stored))
    if not facts:
        raise InputError(f"{memory}: has no fact that is valid today in this scope. Add some.")
    if left := len(stored) - len(facts):
        note(f"Leaving out {left} fact(s) of other scopes or dates.")
    if last := min((fact.valid_until for fact in facts if fact.valid_until), default=None):
        note(
            f"warning: a fact is valid until {last}, and weights do not forget. Distil again then."
        )
    return facts


def _load(name: str, flags: options.EditorFlags) -> tuple[Any, Any]:
    """Unlike `flags.load`, it leaves the layers unfused, since a LoRA goes on them."""
    from accelerate.utils.memory import clear_device_cache

    from disco_edit.decoding.loading import load_model, loading_note

    clear_device_cache(garbage_collection=True)
    note(loading_note(name, flags.device or 0, flags.dtype))
    own = {"model_parallel": flags.model_parallel, "trust_remote_code": flags.trust_remote_code}
    return load_model(name, flags.device or 0, flags.dtype, **own)


def _writer(upstream: "Upstream") -> "Writer":
    from disco_edit.answering.backend import generate, results
    from disco_edit.decoding.requests import GenerationParams
    from disco_edit.methods.weights.distill.method import QUESTION_TOKENS

    def write(pairs: Sequence["Pair"]) -> list[str]:
        params = GenerationParams(2 * QUESTION_TOKENS)
        outcomes = results(upstream, (generate(upstream, pair, params) for pair in pairs))
        answers = (outcome.answer for outcome in outcomes)
        return [SURROGATE.sub("", one.text) * (one.finish_reason == "stop") for one in answers]

    return write


def _trained(method: "Distill", facts: Sequence[Fact], checkpoint: Checkpoint) -> "EditState":
    from safetensors.torch import load, save

    from disco_edit.decoding.delta import Delta
    from disco_edit.methods.weights.base import EditState

    state, saved_at = EditState(), monotonic()
    if stored := checkpoint.tensors("state"):
        note("Resuming an unfinished run.")
        state = EditState(carried=load(stored))
        if delta := checkpoint.tensors("delta"):
            return replace(state, delta=Delta.of_tensors(load(delta), method.hparams.model_name))
    for state in method.distilling(facts, state, method.runner):  # noqa: B020
        if state.delta.changes or monotonic() >= saved_at + _INTERVAL:
            checkpoint.add_tensors("state", save(dict(state.carried)))
            saved_at = monotonic()
    checkpoint.add_tensors("delta", save(state.delta.tensors()))
    return state


def _save(state: "EditState", folder: Path, merge: bool, flags: options.EditorFlags) -> None:
    from disco_edit.decoding.loading import load_model
    from disco_edit.methods.weights.distill.saving import save_adapter

    model, tokenizer = load_model(
        state.delta.model_name,
        "cpu",
        flags.dtype,
        trust_remote_code=flags.trust_remote_code,
        tuned=False,
    )
    shutil.rmtree(folder, ignore_errors=True)
    with writing(folder):
        save_adapter(model, state.delta, folder, merge)
        tokenizer.save_pretrained(folder)


def _saved_frame(
    name: str, folder: Path, merge: bool, flags: options.EditorFlags, template: str
) -> Any:
    """The way to ask the weights as they are read back from the folder."""
    from peft import PeftModel

    from disco_edit.decoding.engine import Engine
    from disco_edit.decoding.text import uses_chat
    from disco_edit.methods.base import Setup
    from disco_edit.methods.weights.distill.examples import frames

    note("Checking the saved weights")
    model, tokenizer = _load(str(folder) if merge else name, flags)
    model = model if merge else PeftModel.from_pretrained(model, str(folder))
    engine = Engine(model, tokenizer, template_options=flags.template_options)
    return frames(Setup(engine, (), True, uses_chat(tokenizer, flags.chat)), template)[0]


def _write_lines(path: Path, records: Iterable[Any]) -> None:
    path.write_text("".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records), "utf-8")


def _show_report(report: dict[str, Any]) -> None:
    show(f"{report['took']} of {report['facts']} fact(s) took.")
    for name, own in report["unchanged"].items():
        held_out = f"held-out {name.replace('_', ' ')}"
        show(f"{own['percent']}% of {own['tokens']} next token(s) are unchanged on {held_out}.")
    if ratio := report["perplexity_ratio"]:
        show(f"Perplexity on those texts is {ratio} times the unedited model's.")
