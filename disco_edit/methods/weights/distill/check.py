"""The check of saved weights: which facts they hold, and how far other text has moved."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from disco_edit.core.facts import Fact
from disco_edit.core.text import mentions
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.methods.weights.distill.examples import Example, Frame, stored_examples
from disco_edit.methods.weights.distill.packs import packed

_ROOM = 48  # tokens of a reply beside the target
_GROUPS = {
    "other subject": "other_subjects",
    "other question": "other_questions",
    "general": "unrelated_questions",
    "text": "texts",
}


class Recited(NamedTuple):
    fact: Fact
    took: bool
    answer: str


def recite(frame: Frame, facts: Sequence[Fact]) -> list[Recited]:
    """A fact took if the reply to its prompt has its target, and ends by itself.

    A plain sentence must be completed from its first half, and a paragraph in each sentence.
    """
    engine, chat = frame.setup.engine, frame.setup.chat
    asked = [list(stored_examples(fact, chat))[: 1 if fact.target else None] for fact in facts]

    def request(example: Example) -> tuple[Pair, GenerationParams]:
        row, lines = frame.row(example), chat or "\n" in example.reply
        limit = min(len(row.reply) + _ROOM, engine.window.size - len(row.prompt))
        params = GenerationParams(limit, stop=() if lines else ("\n",))
        return Pair.alone(frame.prompt(example.prompt)), params

    outcomes = engine.generate_chunks([request(example) for example in own] for own in asked)
    found = []
    for fact, examples, own in zip(facts, asked, outcomes, strict=True):
        both = list(zip((one.answer for one in own), examples, strict=True))
        missed = [
            said.text
            for said, example in both
            if not (example.reply == said.text or mentions(said.text, example.reply))
            or (said.finish_reason != "stop" and "\n" not in example.reply)
        ]
        found.append(Recited(fact, not missed, (missed or [own[0].answer.text])[0]))
    return found


class Predictions(NamedTuple):
    """A model's likeliest token, and the true token's log-probability, at each place of a text."""

    best: Tensor
    log_probs: Tensor


def predictions(frame: Frame, examples: Sequence[Example]) -> dict[str, Predictions]:
    """By kind of anchor. A question with no reply gives the first token of its answer."""
    engine, found = frame.setup.engine, {}
    for kind, name in _GROUPS.items():
        rows = [frame.row(example) for example in examples if example.kind == kind]
        rows = [row for row in rows if len(row.prompt + row.reply) <= engine.window.size]
        best, log_probs = [], []
        for pack in packed(((row.prompt + row.reply, len(row.prompt) - 1) for row in rows), 256):
            logits = pack.logits(engine.runner).float().log_softmax(1).cpu()
            following = [pack.rows[row][0][place + 1 : place + 2] for row, place in pack.reads]
            best.append(logits.argmax(1))
            log_probs += [float(logits[n, own[0]]) for n, own in enumerate(following) if own]
        if best:
            found[name] = Predictions(torch.cat(best), torch.tensor(log_probs))
    return found


def damage(before: dict[str, Predictions], after: dict[str, Predictions]) -> dict[str, Any]:
    """The percentage of next tokens that stay the same, and the texts' ratio of perplexities."""
    unchanged = {
        name: {
            "tokens": len(own.best),
            "percent": round(100 * fmean((own.best == after[name].best).tolist()), 1),
        }
        for name, own in before.items()
    }
    ratio = None
    if "texts" in before and len(before["texts"].log_probs):
        loss = float((before["texts"].log_probs - after["texts"].log_probs).mean())
        ratio = round(math.exp(min(loss, 700)), 3)
    return {"unchanged": unchanged, "perplexity_ratio": ratio}
