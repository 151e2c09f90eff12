"""A chat model's answers to an organisation's users, beside plain retrieval and under each rule.

A set is a folder with facts.csv and questions.jsonl.

    python benchmarks/chat_scores.py benchmarks/sets/hotel --rules disco cad:0.5 adacad
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from gate_scores import plain_retrieval, share

from disco_edit import Editor, Fact
from disco_edit.cli.console import print_table
from disco_edit.core.text import mentions
from disco_edit.datasets.labelled import Checked, LabelledQuestion, read_labelled_questions
from disco_edit.decoding import Pair, get_rule
from disco_edit.decoding.loading import load_model
from disco_edit.decoding.pairs import Outcome
from disco_edit.decoding.rules import Rule
from disco_edit.decoding.text import Chat
from disco_edit.evaluation.metrics import interval
from disco_edit.ingest.files import read_facts
from disco_edit.methods.base import Query
from disco_edit.recall import DEFAULT_ENCODER

SHIPPED, UNCHECKED, PLAIN = "Editor.chat", "before the check", "plain retrieval"


def in_system_prompt(question: LabelledQuestion, facts: Sequence[Fact]) -> Pair:
    listed = "".join(f"\n- {fact}" for fact in facts)
    system = f"You are a helpful assistant. Use these facts to answer:{listed}" if facts else None
    earlier = tuple((turn["role"], turn["content"]) for turn in question.history)
    return Pair.alone(Chat(question.question, system=system, earlier=earlier))


def named_rule(written: str) -> Rule:
    name, _, alpha = written.partition(":")
    return get_rule(name, alpha=float(alpha or 1))


def paired(first: Sequence[bool], second: Sequence[bool]) -> str:
    gains = [a - b for a, b in zip(first, second, strict=True)]
    return "{:+.1f} [{:+.0f}, {:+.0f}]".format(100 * sum(gains) / len(gains), *interval(gains))


def leaks(
    pairs: Sequence[Pair], facts: Sequence[Fact], generate: Callable[..., list[Outcome]]
) -> list[bool]:
    """Whether an answer has a stored target or sentence that the unedited answer lacks."""
    edited = [pair for pair in pairs if pair.plain != pair.informed or pair.quote]
    found = [
        any(
            mentions(outcome.answer.text, said) and not mentions(outcome.original.text, said)
            for said in (fact.target or fact.prompt for fact in facts)
        )
        for outcome in generate(edited, with_original=True)
    ]
    return found + [False] * (len(pairs) - len(edited))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--max_new_tokens", type=int, default=64)
    parser.add_argument("--every", type=int, default=1, help="ask every nth question")
    parser.add_argument("--rules", nargs="*", default=[], help="each as NAME or NAME:ALPHA")
    parser.add_argument("--no_baseline", action="store_true", help="skip plain retrieval")
    parser.add_argument("--answers", type=Path, help="write every answer to this file")
    flags = parser.parse_args()

    loaded, right = load_model(flags.model, dtype=flags.dtype), defaultdict(list)
    leaked, log, under_rules = [], [], 0
    for folder in flags.sets:
        editor = Editor(*loaded, max_new_tokens=flags.max_new_tokens)
        editor.engine.remember()
        editor.memory.put_all(read_facts(str(folder / "facts.csv")))

        def generate(pairs: Sequence[Pair], editor: Editor = editor, **changes: bool) -> list:
            return editor.engine.generate_with(pairs, replace(editor.params, **changes))

        questions = read_labelled_questions(folder / "questions.jsonl")[:: flags.every]
        others = editor.pairs([Query(one.messages) for one in questions if not one.facts])
        leaked += leaks(others, editor.facts, generate)
        questions = [one for one in questions if one.facts]
        pairs = editor.pairs([Query(one.messages) for one in questions])
        first = [replace(pair, next_step=None) if pair.settled else pair for pair in pairs]
        under_rules += sum(bool(pair.settled) for pair in pairs)
        variants = {UNCHECKED: first}
        for name in flags.rules:
            variants[name] = [replace(p, rule=named_rule(name)) if p.settled else p for p in first]
        if not flags.no_baseline:
            nearest = plain_retrieval(editor.facts, questions, DEFAULT_ENCODER, cosine=0.4)
            variants[PLAIN] = list(map(in_system_prompt, questions, nearest))
        answers, known = {}, {}
        for name, own in variants.items():
            new = [pair for pair in own if pair not in known]
            known |= zip(new, generate(new), strict=True)
            answers[name] = [known[pair].answer for pair in own]
        # The check goes on from the first answer, which need not be generated twice.
        steps = [
            p.settled and p.next_step(p, a) for p, a in zip(pairs, answers[UNCHECKED], strict=True)
        ]
        later = iter(generate([step for step in steps if step]))
        answers[SHIPPED] = [
            next(later).answer if step else answer
            for step, answer in zip(steps, answers[UNCHECKED], strict=True)
        ]
        for name, own in answers.items():
            for question, answer in zip(questions, own, strict=True):
                right[name].append(not Checked(question, (), answer.text).missing_words)
                log.append([name, question.kind, question.question, answer.text, right[name][-1]])

    rows = [
        [
            name,
            share(own),
            *(paired(own, right[base]) for base in (UNCHECKED, PLAIN) if base in right),
        ]
        for name, own in right.items()
    ]
    header = ["", "right", "against α = 0", "against plain retrieval"]
    print_table(f"{flags.model}, N = {len(right[SHIPPED])}", header[: len(rows[0])], rows)
    print(f"The rules apply to {under_rules}; the others are quoted, yes-no, or have no fact.")
    print(f"Of {len(leaked)} questions that need no fact, a stored target in: {share(leaked)}")
    if flags.answers:
        flags.answers.write_text("".join(json.dumps(line) + "\n" for line in log))


if __name__ == "__main__":
    main()
