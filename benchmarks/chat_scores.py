"""A chat model's replies to an organisation's users, beside plain retrieval.

A set is a folder with facts.csv and questions.jsonl. Only questions with `expect` are scored.

    python benchmarks/chat_scores.py benchmarks/sets/hotel --rules disco cad:0.5 --proxy
"""

import argparse
import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from gate_scores import plain_retrieval, share
from peft import PeftModel
from servers import running

from disco_edit import Editor, Fact
from disco_edit.answering.backend import results
from disco_edit.answering.corrections import Repair, outdated_value, short_answer
from disco_edit.answering.prompts import hop_chat
from disco_edit.cli.console import print_table
from disco_edit.datasets.labelled import Checked, LabelledQuestion, read_labelled_questions
from disco_edit.decoding import Pair, get_rule
from disco_edit.decoding.loading import load_model
from disco_edit.decoding.rules import Rule
from disco_edit.evaluation.metrics import interval
from disco_edit.ingest.files import read_facts
from disco_edit.methods.base import Query
from disco_edit.recall import DEFAULT_ENCODER

OURS, PLAIN = "Editor.chat", "plain retrieval"


def in_system_prompt(editor: Editor, question: LabelledQuestion, facts: Sequence[Fact]) -> Pair:
    history = list(question.history)
    if facts:
        has_own = history and history[0]["role"] == "system"
        system = history.pop(0)["content"] if has_own else "You are a helpful assistant."
        listed = "".join(f"\n- {fact}" for fact in facts)
        content = f"{system} Use these facts to answer:{listed}"
        history.insert(0, {"role": "system", "content": content})
    return Pair.alone(editor.setup.turn(question.question, history))


def named_rule(written: str) -> Rule:
    name, _, alpha = written.partition(":")
    return get_rule(name, alpha=float(alpha or 1))


def paired(first: Sequence[bool], second: Sequence[bool]) -> str:
    gains = [a - b for a, b in zip(first, second, strict=True)]
    return "{:+.1f} [{:+.0f}, {:+.0f}]".format(100 * sum(gains) / len(gains), *interval(gains))


def through_the_proxy(
    editor: Editor, questions: Sequence[LabelledQuestion], model: str, *flags: str
) -> list[str]:
    body = {"model": model, "max_tokens": editor.params.max_new_tokens, "temperature": 0}
    served = running("transformers", model, "--dtype", "float32")
    with TemporaryDirectory() as folder, served as (upstream, _):
        editor.save(memory := Path(folder, "facts.db"))
        with running("disco-edit", "--memory", memory, "--upstream", upstream, *flags) as (url, _):
            route = f"{url}/v1/chat/completions"
            sent = (
                httpx.post(route, json=body | {"messages": one.messages}, timeout=600)
                for one in questions
            )
            return [reply.json()["choices"][0]["message"]["content"] for reply in sent]


def from_adapter(questions: Sequence[LabelledQuestion], flags) -> list[str]:
    """The replies of the model with a `distill` adapter, and with no fact in its prompt."""
    model, tokenizer = load_model(flags.model, dtype=flags.dtype)
    editor = Editor(PeftModel.from_pretrained(model, flags.adapter), tokenizer)
    answers = editor.answers(
        [Query(q.messages) for q in questions], editor.params.changed(flags.max_new_tokens)
    )
    return [answer.text for answer in answers]


def banned(informed, plain, masks):
    return informed.masked_fill(masks.outdated, -math.inf)


REPAIRS = {
    "no corrections": None,
    "DISCO, then the target": Repair("after a second try"),
    "DISCO alone": Repair("never"),
    "α = 0 alone": Repair("never", get_rule("regular")),
    "a ban alone": Repair("never", Rule(banned)),
}


def audited(editor: Editor, loaded: tuple) -> Editor:
    """An editor whose outdated values are those that `memory audit --save` finds."""
    other, backend = Editor(*loaded), editor.engine.scheduler()
    other.engine, other.params = editor.engine, editor.params
    facts = [replace(fact, outdated=()) for fact in editor.facts]
    asked = (short_answer(backend, hop_chat(fact.prompt)) for fact in facts)
    values = map(outdated_value, facts, results(backend, asked))
    other.memory.put_all(
        replace(fact, outdated=(value,) if value and fact.target else ())
        for fact, value in zip(facts, values, strict=True)
    )
    return other


def replies(editor: Editor, loaded: tuple, questions: Sequence[LabelledQuestion], flags):
    known: dict[Pair, str] = {}

    def written(pairs: Sequence[Pair]) -> list[str]:
        new = [pair for pair in dict.fromkeys(pairs) if pair not in known]
        outcomes = editor.engine.generate_with(new, editor.params)
        known.update(zip(new, (one.answer.text for one in outcomes), strict=True))
        return [known[pair] for pair in pairs]

    asked = [Query(one.messages) for one in questions]
    queries = editor.recalled(asked)
    pairs, ours = editor.pairs(queries), editor.answers(queries, editor.params)
    known |= {p: a.text for p, a in zip(pairs, ours, strict=True) if not a.corrections}
    yield OURS, [answer.text for answer in ours]
    nearest = plain_retrieval(editor.facts, questions, DEFAULT_ENCODER, cosine=0.4)
    yield PLAIN, written(list(map(partial(in_system_prompt, editor), questions, nearest)))
    if flags.unedited:
        yield "unedited", written([in_system_prompt(editor, one, ()) for one in questions])
    if flags.adapter:
        yield "the adapter", from_adapter(questions, flags)
    if flags.audited:
        yield "audited", [a.text for a in audited(editor, loaded).answers(asked, editor.params)]
    for name, rule in zip(flags.rules, map(named_rule, flags.rules), strict=True):
        yield name, written([one if one.unedited else replace(one, rule=rule) for one in pairs])
    # A reply in which nothing is caught is the same under every repair.
    caught, shipped = (
        [q for q, a in zip(queries, ours, strict=True) if a.corrections],
        editor.repair,
    )
    for name, editor.repair in REPAIRS.items() if flags.repairs else ():
        again = iter(editor.answers(caught, editor.params))
        yield name, [(next(again) if one.corrections else one).text for one in ours]
    editor.repair = shipped
    if flags.proxy:
        yield "the proxy", through_the_proxy(editor, questions, flags.model)
    if flags.correcting_proxy:
        yield (
            "with --extra_calls",
            through_the_proxy(editor, questions, flags.model, "--extra_calls"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--max_new_tokens", type=int, default=64)
    parser.add_argument("--every", type=int, default=1, help="ask every nth question")
    parser.add_argument("--kinds", nargs="*", help="ask only the questions of these kinds")
    parser.add_argument("--rules", nargs="*", default=[], help="each as NAME or NAME:ALPHA")
    parser.add_argument("--proxy", action="store_true", help="also ask `transformers serve`")
    parser.add_argument("--correcting_proxy", action="store_true", help="with --extra_calls")
    parser.add_argument("--unedited", action="store_true", help="also ask with no fact")
    parser.add_argument("--adapter", help="also ask with the folder that `distill` wrote")
    parser.add_argument("--audited", action="store_true", help="also with audited outdated values")
    parser.add_argument("--repairs", action="store_true", help="compare the ways to correct")
    parser.add_argument("--answers", type=Path, help="write every reply to this file")
    flags = parser.parse_args()

    loaded = load_model(flags.model, dtype=flags.dtype, editable=False)
    right, log = defaultdict(list), []
    for folder in flags.sets:
        editor = Editor(*loaded, max_new_tokens=flags.max_new_tokens)
        editor.engine.remember()
        editor.memory.put_all(read_facts(str(folder / "facts.csv")))
        labelled = read_labelled_questions(folder / "questions.jsonl")
        questions = [q for q in labelled if q.expect and q.kind in (flags.kinds or [q.kind])]
        questions = questions[:: flags.every]
        for name, texts in replies(editor, loaded, questions, flags):
            for question, text in zip(questions, texts, strict=True):
                right[name].append(Checked(question, (), text).right_answer)
                log.append([name, question.kind, question.question, text, right[name][-1]])
            if flags.answers:
                flags.answers.write_text("".join(json.dumps(line) + "\n" for line in log))

    rows = [
        [name, share(own), paired(own, right[PLAIN]), paired(own, right[OURS])]
        for name, own in right.items()
    ]
    header = ["", "right", f"against {PLAIN}", f"against {OURS}"]
    print_table(f"{flags.model}, N = {len(right[OURS])}", header, rows)
    if flags.repairs:
        print(f"DISCO against α = 0: {paired(right['DISCO alone'], right['α = 0 alone'])}")
    kinds = Counter(kind for name, kind, *_ in log if name == OURS)
    done = Counter((name, kind) for name, kind, *_, is_right in log if is_right)
    if 1 < len(kinds) <= 6:
        rows = [[name, *(f"{done[name, k]} of {n}" for k, n in kinds.items())] for name in right]
        print_table("By kind", ["", *kinds], rows)


if __name__ == "__main__":
    main()
