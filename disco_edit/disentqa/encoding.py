"""Examples as the tokens that a model trains on."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from disco_edit.core.errors import InputError
from disco_edit.datasets.swap import first_mention
from disco_edit.decoding.text import Codec
from disco_edit.disentqa.examples import COUNTERFACTUAL, FACTUAL, Example
from disco_edit.disentqa.text import write_input, write_output

logger = logging.getLogger(__name__)

Features = dict[str, list[int]]


class SpecialTokens:
    """T5 also has its special tokens as ordinary pieces, so `</s>` is escaped with a space."""

    def __init__(self, tokenizer: Any) -> None:
        self._spellings = re.compile("|".join(map(re.escape, tokenizer.all_special_tokens)))

    def escape(self, text: str) -> str:
        return self._spellings.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)


def encode(
    examples: Sequence[Example], labels: Sequence[str], tokenizer: Any, limit: int
) -> list[Features]:
    """Each example's input, of `limit` tokens at most, and its output, which is never cut."""
    codec, special = Codec(tokenizer, encoder_decoder=True), SpecialTokens(tokenizer)

    def tokens(text: str) -> list[int]:
        return list(codec.prompt(special.escape(text)))

    features, unfit = [], []
    for example in examples:
        context: str | None = example.context
        while context is not None:
            ids = tokens(write_input(example.question, context))
            if len(ids) <= limit:
                output = write_output({label: example.answers(label)[0] for label in labels})
                features.append({"input_ids": ids, "labels": tokens(output)})
                break
            context = _shorter(context, example, 1 - limit / len(ids))
        else:
            unfit.append(example)
    advice = f"in {limit} tokens, first {unfit[0].source}. Raise max_input_tokens." if unfit else ""
    if not features:
        raise InputError(f"No example's question and answer fit {advice}")
    if unfit:
        logger.warning("%d example(s) are left out: they do not fit %s", len(unfit), advice)
    return features


def _shorter(context: str, example: Example, excess: float) -> str | None:
    """The passage without some words on the side further from the answer; None if it has none.

    Half of the `excess` share is cut at a time, so that the last steps are single words.
    """
    answerable = example.type in (FACTUAL, COUNTERFACTUAL)
    mention = first_mention([example.contextual], context) if answerable else None
    start, end = (mention.start, mention.end) if mention else (0, 1)
    words = list(re.finditer(r"\S{1,32}", context))  # some scripts have no spaces
    before = [word for word in words if word.end() <= start]
    after = [word for word in words if word.start() >= end]
    if not before and not after:
        return None
    count = min(max(1, int(len(words) * excess / 2)), max(len(before), len(after)))
    if len(after) >= len(before):
        return context[: after[-count].start()].rstrip()
    return context[before[count - 1].end() :].lstrip()
