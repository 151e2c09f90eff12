"""A chat model's replies to an organisation's users, beside plain retrieval.

A set is a folder with facts.csv and questions.jsonl. Only questions with `expect` are scored.

    python benchmarks/chat_scores.py benchmarks/sets/hotel --rules disco cad:0.5 --proxy
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from gate_scores import plain_retrieval, share
from servers import running

from disco_edit import Editor, Fact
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
    editor: Editor, questions: Sequence[LabelledQuestion], upstream: str, model: str
) -> list[str]:
    body = {"model": model, "max_tokens": editor.params.max_new_tokens, "temperature": 0}
    with TemporaryDirectory() as folder:
        editor.save(memory := Path(folder, "facts.db"))
        with running("disco-edit", "--memory", memory, "--upstream", upstream) as (url, _):
            route = f"{url}/v1/chat/completions"
            sent = (
                httpx.post(route, json=body | {"messages": one.messages}, timeout=600)
                for one in questions
            )
            return [reply.json()["choices"][0]["message"]["content"] for reply in sent]


def replies(editor: Editor, questions: Sequence[LabelledQuestion], flags: argparse.Namespace):
    def written(pairs: Sequence[Pair]) -> list[str]:
        return [one.answer.text for one in editor.engine.generate_with(pairs, editor.params)]

    nearest = plain_retrieval(editor.facts, questions, DEFAULT_ENCODER, cosine=0.4)
    told = zip(questions, nearest, strict=True)
    yield PLAIN, written([in_system_prompt(editor, *one) for one in told])
    queries = editor.recalled([Query(one.messages) for one in questions])
    yield OURS, [answer.text for answer in editor.answers(queries, editor.params)]
    for name in flags.rules:
        pairs, rule = editor.pairs(queries), named_rule(name)
        yield name, written([one if one.unedited else replace(one, rule=rule) for one in pairs])
    if flags.proxy:
        with running("transformers", flags.model, "--dtype", "float32") as (url, _):
            yield "the proxy", through_the_proxy(editor, questions, url, flags.model)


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
    parser.add_argument("--answers", type=Path, help="write every reply to this file")
    flags = parser.parse_args()

    loaded, right, log = load_model(flags.model, dtype=flags.dtype), defaultdict(list), []
    for folder in flags.sets:
        editor = Editor(*loaded, max_new_tokens=flags.max_new_tokens)
        editor.engine.remember()
        editor.memory.put_all(read_facts(str(folder / "facts.csv")))
        labelled = read_labelled_questions(folder / "questions.jsonl")
        questions = [q for q in labelled if q.expect and q.kind in (flags.kinds or [q.kind])]
        questions = questions[:: flags.every]
        for name, texts in replies(editor, questions, flags):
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


if __name__ == "__main__":
    main()
