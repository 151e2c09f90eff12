"""`disco-edit memory recall`, `memory test` and `memory train`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import disco_edit
from disco_edit import options
from disco_edit.cli.console import note, print_table, show, track
from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact
from disco_edit.core.messages import Conversation
from disco_edit.core.text import shortened
from disco_edit.datasets.labelled import (
    Checked,
    LabelledQuestion,
    read_labelled_questions,
    with_stored_prompts,
)
from disco_edit.evaluation.metrics import wilson_interval
from disco_edit.store.store import Store

if TYPE_CHECKING:
    from disco_edit.recall.gate import Candidate

_EXAMPLES_FROM_SCRATCH, _EXAMPLES_TO_GO_ON = 200_000, 10_000
_SHOWN = 24  # tokens of a fact


@options.with_groups()
def recall(
    question: Annotated[str, Argument(help="What a user might ask.")],
    *,
    memory: options.MemoryFile,
    scope: options.Scope = None,
    gating: options.GateFlags,
) -> None:
    """Show a question's candidate facts, their scores, and which are used."""
    Conversation.of(question)
    Store(memory)  # a missing file is refused, and not made
    print_candidates(gating.open(memory).explain(question, scope=scope))


@options.with_groups(without=("model_parallel",))
def test(
    questions: Annotated[Path, Argument(help="Questions, each with the facts that it needs.")],
    *,
    memory: options.MemoryFile,
    model: Annotated[
        str | None, Option(help="Also check this model's answers, here or at the upstream.")
    ] = None,
    scope: options.Scope = None,
    remote: options.UpstreamFlags,
    upstream_continues: options.UpstreamContinues = False,
    no_extra_facts: Annotated[
        bool, Option("--no-extra-facts", help="Fail a question that gets more than its facts.")
    ] = False,
    file: options.FileFlags,
    gating: options.GateFlags,
    loading: options.ModelFlags,
) -> None:
    """Check that each question gets its facts. The exit status is 1 if one does not."""
    labelled = _read(questions, Store(memory).facts(), file)
    stored = gating.open(memory)
    labelled = [replace(one, scope=one.scope or scope) for one in labelled]
    recalled = (stored.recall(one.messages, scope=one.scope) for one in labelled)
    checked = list(map(Checked, labelled, list(track(recalled, "Recalling", len(labelled)))))
    asked = [number for number, one in enumerate(labelled) if one.checks_answer]
    answers = []
    if remote.upstream or model:
        from disco_edit.answering.remote import remote_answers
        from disco_edit.methods.base import Query

        own = (labelled[number] for number in asked)
        queries = [Query.of(one.messages, one.source, scope=one.scope) for one in own]
        if remote.upstream:
            found = remote_answers(remote.open(model, upstream_continues), stored, queries)
            answers = list(track(found, "Asking", len(asked)))
        else:
            editor = disco_edit.Editor(*loading.load(str(model), note), memory=stored)
            answers = editor.answers(queries, editor.params)
    for number, answer in zip(asked, answers, strict=False):
        checked[number] = Checked(labelled[number], answer.facts, answer.text)

    def passes(one: Checked) -> bool:
        return one.right_facts and one.right_answer and not (no_extra_facts and one.extra_facts)

    for one in (failed := [one for one in checked if not passes(one)]):
        _print_failure(one, no_extra_facts)
    unchecked = 0 if answers else sum(passes(checked[number]) for number in asked)
    passed = len(checked) - len(failed) - unchecked
    _print_shares(f"{passed} of {len(checked)} questions pass", checked)
    if unchecked:
        print(
            f"{unchecked} question(s) get their facts, but their answers were not checked. "
            "Give --model or --upstream for that."
        )
    if failed:
        raise Exit(1)


@options.with_groups()
def train(
    questions: Annotated[
        Path | None, Argument(help="Your labelled questions, as `memory test` takes them.")
    ] = None,
    *,
    out: Annotated[Path, Option(help="The adapter to write, a .safetensors file for --gate.")],
    memory: Annotated[Path | None, Option(help="The memory that the questions are about.")] = None,
    file: options.FileFlags,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Start from the base model, not the shipped adapter.")
    ] = False,
    examples: Annotated[
        int | None,
        Option(
            min=1,
            help=f"The examples to train on: {_EXAMPLES_TO_GO_ON:,}, "
            f"or {_EXAMPLES_FROM_SCRATCH:,} from scratch.",
        ),
    ] = None,
    seed: Annotated[int, Option(min=0, help="For the examples and the first weights.")] = 0,
    device: options.Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file of --out.")] = False,
) -> None:
    """Train the gate's judge on public data, the shipped examples and your own questions."""
    if (questions is None) != (memory is None):
        raise InputError(
            "Give both your questions and the --memory that they are about, or neither."
        )
    if out.suffix != ".safetensors":
        raise InputError(f"--out {out}: the name must end in .safetensors.")
    if out.is_dir() or not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        raise InputError(f"--out {out}: cannot be written. Name a file in a folder that exists.")
    if out.exists() and not overwrite:
        raise InputError(f"--out {out}: exists. Name another file, or add --overwrite.")
    facts = Store(memory).facts() if memory else []
    if memory and not facts:
        raise InputError(f"{memory}: holds no facts. Import those that the questions are about.")
    labelled = _read(questions, facts, file) if questions else []

    from disco_edit.devices import pick_device
    from disco_edit.recall.training import trainer
    from disco_edit.recall.training.groups import Group

    own, place = Group(facts, labelled) if labelled else None, pick_device(device or 0)
    count = examples or (_EXAMPLES_FROM_SCRATCH if from_scratch else _EXAMPLES_TO_GO_ON)
    trainer.train(out, own, count, from_scratch=from_scratch, seed=seed, device=place, track=track)
    print(f"Wrote {out}. Use it with --gate, and check it with `memory test` on other questions.")


def print_candidates(candidates: Sequence["Candidate"]) -> None:
    if not candidates:
        print("The memory holds no facts that are valid today in this scope.")
        return
    rows = [
        [
            ">" if candidate.used else "",
            f"{candidate.score:.3f}",
            (candidate.used and candidate.need) or "",
            str(candidate.fact.id or ""),
            shortened(str(candidate.fact), _SHOWN),
            candidate.reason,
        ]
        for candidate in candidates
    ]
    title = "The candidate facts; > marks those that are used"
    print_table(title, ["", "score", "need", "id", "fact", "why"], rows)


def _read(path: Path, facts: Sequence[Fact], file: options.FileFlags) -> list[LabelledQuestion]:
    questions = with_stored_prompts(file.read(read_labelled_questions, path), facts)
    for question in questions:
        Conversation.of(question.messages, f"{question.source}: field 'question'")
    return questions


def _print_failure(checked: Checked, no_extra_facts: bool) -> None:
    print(f"FAILED {checked.question.source}: {checked.question.question!r}")
    for prompt in checked.missing_facts:
        print(f"  not used: {prompt!r}")
    for fact in checked.extra_facts if no_extra_facts or not checked.question.facts else ():
        show(f"  wrongly used: fact {fact.id}: {shortened(str(fact), _SHOWN)}")
    for piece in checked.missing_words:
        print(f"  the answer {checked.answer!r} lacks {piece!r}")
    for piece in checked.avoided_words:
        print(f"  the answer {checked.answer!r} contains {piece!r}, which it must avoid")
    if checked.bad_json:
        print(f"  the answer {checked.answer!r} is not valid JSON")


def _print_shares(title: str, checked: Sequence[Checked]) -> None:
    outcomes = {
        "needed facts found": [one.right_facts for one in checked if one.question.facts],
        "others given no fact": [one.right_facts for one in checked if not one.question.facts],
        "right answers": [one.right_answer for one in checked if one.answer is not None],
    }
    rows = [
        [
            name,
            f"{sum(own)} of {len(own)}",
            f"{100 * sum(own) / len(own):.1f}",
            "[{:.0f}, {:.0f}]".format(*wilson_interval(sum(own), len(own))),
        ]
        for name, own in outcomes.items()
        if own
    ]
    print_table(title, ["", "questions", "%", "95% interval"], rows)
