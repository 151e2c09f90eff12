"""Counterfactual questions: the answer is replaced by another of its entity type in the context.

Patterns type dates, numbers, percentages and money. For the rest, `dslim/bert-base-NER` must tag
the whole answer as one entity. Every mention of every alias is replaced, a surname on its own
becomes the new surname, and pronouns stay. The same questions and seed give the same result.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

from disco_edit.core.errors import InputError, one_line
from disco_edit.datasets.records import Question

NER_MODEL = "dslim/bert-base-NER"

_WINDOW = 80  # the characters that the NER model sees on each side of a mention
_LONGEST_NAME = 100  # characters
_DRAWS = 64  # a bound on the candidates tried for a question keeps the whole swap linear
_SHORT = 3  # up to this length, capitals matter: US is not "us", nor May "may"

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"(?:1\d|20)\d\d"
_NUMERAL = r"\d+(?:,\d{3})*(?:\.\d+)?(?: (?:thousand|[mb]illion|trillion))?"
_NUMBER_WORD = (
    r"(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    r"|hundred|thousand|[mb]illion)"
)
# The first pattern that matches wins, so 1999 is a year.
_PATTERNS = {
    "YEAR": _YEAR,
    "DECADE": rf"{_YEAR}s",
    "MONTH": _MONTH,
    "DATE": (
        rf"(?:{_MONTH} {_DAY}|{_DAY} (?:of )?{_MONTH})(?: ?,? \d{{3,4}})?|{_MONTH} ?,? \d{{4}}"
        r"|\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}"
    ),
    "NUMBER": _NUMERAL,
    "NUMBER_WORD": rf"{_NUMBER_WORD}(?:(?: ?- ?| ){_NUMBER_WORD})*",
    "ORDINAL": r"\d+(?:st|nd|rd|th)",
    "PERCENT": rf"{_NUMERAL} ?(?:%|per ?cent)",
    "MONEY": rf"(?:US)?[$£€¥] ?{_NUMERAL}",
}


class Mention(NamedTuple):
    passage: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.passage[self.start : self.end]

    def window(self) -> "Mention":
        """The same mention, with its passage cut to the whole words around it."""
        before = self.passage[max(0, self.start - _WINDOW) : self.start]
        after = self.passage[self.end : self.end + _WINDOW]
        if self.start > _WINDOW:
            before = before.partition(" ")[2]
        if self.end + _WINDOW < len(self.passage):
            after = after.rpartition(" ")[0]
        return Mention(before + self.text + after, len(before), len(before) + len(self.text))


Tagger = Callable[[Sequence[Mention]], Sequence[str | None]]
"""Gives each mention's type, such as `PER`, or None if it is not one name."""


@dataclass(frozen=True)
class Swap:
    """A question, and its counterfactual, which has the same id and another answer."""

    original: Question
    swapped: Question
    entity_type: str


@dataclass(frozen=True)
class Unswapped:
    """A question that has no counterfactual. `reason` is one of a few fixed phrases."""

    question: Question
    reason: str


def swap_answers(
    questions: Sequence[Question],
    *,
    seed: int,
    ner_model: str | Tagger = NER_MODEL,
    device: str = "cpu",
    batch_size: int = 16,
) -> tuple[list[Swap], list[Unswapped]]:
    """Give each question another question's answer of the same entity type.

    Every question comes back in one of the two lists, and both keep the order of `questions`.
    """
    tagger = ner_tagger(ner_model, device, batch_size) if isinstance(ner_model, str) else ner_model
    found = [_find_answer(question) for question in questions]
    mentions = [mention for mention in found if isinstance(mention, Mention)]
    types = dict(zip(mentions, _entity_types(mentions, tagger), strict=True))
    distinct: dict[str | None, dict[str, str]] = {}
    for mention, kind in types.items():
        distinct.setdefault(kind, {}).setdefault(_words(mention.text), mention.text)
    corpus = {kind: list(answers.values()) for kind, answers in distinct.items()}

    random = Random(seed)
    swaps, unswapped = [], []
    for question, answer in zip(questions, found, strict=True):
        if isinstance(answer, str):
            unswapped.append(Unswapped(question, answer))
        elif (kind := types[answer]) is None:
            unswapped.append(Unswapped(question, "the answer is not one name, date or number"))
        elif (new := _draw(question, corpus[kind], random)) is None:
            unswapped.append(Unswapped(question, "no other answer of its type fits"))
        else:
            swaps.append(Swap(question, _rewrite(question, answer.text, new, kind), kind))
    return swaps, unswapped


def first_mention(answers: Iterable[str], text: str) -> Mention | None:
    """The first mention in `text`, as whole words, of the first answer that occurs there."""
    matches = (re.search(_pattern(name), text) for name in _names(answers))
    return next((Mention(text, *match.span()) for match in matches if match), None)


def _find_answer(question: Question) -> Mention | str:
    """The mention to swap, or why there is none."""
    if question.yes_no:
        return "it is a yes/no question"
    if not question.answers:
        return "it has no answer"
    if not question.context.strip():
        return "it has no passage"
    if question.prompts and question.context not in question.prompts[0]:
        return "its prompt does not hold the passage"
    if first_mention(question.answers, question.question):
        return "the question names the answer"
    mention = first_mention(question.answers, question.context)
    return mention or "the passage does not have the answer"


def _draw(question: Question, candidates: list[str], random: Random) -> str | None:
    """A candidate that is new to the passage and question, and shares no word with an answer."""
    taken = set(_words(" ".join(question.answers)).split())
    text = _words(f"{question.context} {question.question}")
    for candidate in random.sample(candidates, min(_DRAWS, len(candidates))):
        words = _words(candidate)
        if words not in text and taken.isdisjoint(words.split()):
            return candidate
    return None


def _rewrite(question: Question, old: str, new: str, kind: str) -> Question:
    names = sorted(_names(question.answers), key=len, reverse=True)
    pattern = f"(?P<whole>{'|'.join(map(_pattern, names))})"
    # After a first mention in full, a person goes by the surname.
    if kind in ("PER", "PERSON") and (surname := _surname(old)):
        pattern += rf"|\b{re.escape(surname)}\b"
    short = _surname(new) or new
    context = re.sub(pattern, lambda match: new if match["whole"] else short, question.context)
    prompts = question.prompts
    if prompts:
        prompts = (prompts[0].replace(question.context, context), prompts[1])
    return replace(question, context=context, answers=(new,), prompts=prompts)


def _names(answers: Iterable[str]) -> list[str]:
    """The answers without the article, quotes or full stop that were marked along with them."""
    names = (re.sub(r"(?i)^the\s+", "", answer.strip().strip(',;:"“”')) for answer in answers)
    names = (name.removesuffix(".") if name.count(".") == 1 else name for name in names)
    return [name.strip() for name in dict.fromkeys(names) if re.search(r"\w", name)]


def _pattern(name: str) -> str:
    """Matches `name` as whole words, however its punctuation is spaced; 23 is not in 23,000."""
    tokens = re.findall(r"\w+|\S", name)
    body = re.escape(tokens[0])
    for left, right in pairwise(tokens):
        body += (r"\s+" if (left + right).isalnum() else r"\s*") + re.escape(right)
    if len(name) > _SHORT or name.islower():
        body = f"(?i:{body})"
    before = r"(?<!\d[.,])" if name[0].isdigit() else ""
    after = r"(?![.,]\d)" if name[-1].isdigit() else ""
    return rf"(?<!\w){before}{body}{after}(?!\w)"


def _surname(name: str) -> str | None:
    *given, last = name.split()
    return last if given and last.istitle() and len(last.rstrip(".")) > 2 else None


def _words(text: str) -> str:
    """Lower-case words between single spaces, so that `in` finds whole words only."""
    return " " + " ".join(re.findall(r"\w+", text.casefold())) + " "


def _entity_types(mentions: Sequence[Mention], tagger: Tagger) -> list[str | None]:
    """Each mention's type, or None. Those that no pattern matches go to the tagger, once each."""
    types = [_pattern_type(mention.text) for mention in mentions]
    windows = {
        index: mention.window()
        for index, mention in enumerate(mentions)
        if types[index] is None and len(mention.text) <= _LONGEST_NAME
    }
    if distinct := list(dict.fromkeys(windows.values())):
        tags = dict(zip(distinct, tagger(distinct), strict=True))
        for index, window in windows.items():
            types[index] = tags[window]
    return types


def _pattern_type(text: str) -> str | None:
    text = " ".join(text.split())
    return next((name for name, rule in _PATTERNS.items() if re.fullmatch(rule, text, re.I)), None)


def ner_tagger(model: str, device: str, batch_size: int) -> Tagger:
    """A tagger that loads a token-classification model when it is first called."""
    recognizer = cache(lambda: _load(model, device))

    def tag(mentions: Sequence[Mention]) -> list[str | None]:
        texts = sorted({mention.passage for mention in mentions}, key=lambda t: (len(t), t))
        found = dict(zip(texts, recognizer()(texts, batch_size=batch_size), strict=True))
        return [_covering(found[mention.passage], mention) for mention in mentions]

    return tag


def _covering(entities: list[dict[str, Any]], mention: Mention) -> str | None:
    end = mention.start + len(mention.text.rstrip("."))
    for entity in entities:
        if entity["start"] <= mention.start and end <= entity["end"]:
            return str(entity["entity_group"])
    return None


def _load(model: str, device: str) -> Any:
    from transformers import pipeline  # it loads torch, which `--help` must not

    advice = f"Name a token-classification model, such as {NER_MODEL}."
    try:
        recognizer = pipeline(
            "token-classification",
            model=model,
            device=device,
            aggregation_strategy="first",
            trust_remote_code=False,
            model_kwargs={"use_kernels": False},
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{model}: cannot be loaded ({one_line(error)}). {advice}") from error
    if "O" not in recognizer.model.config.id2label.values():
        raise InputError(f"{model}: its labels are not entity tags. {advice}")
    return recognizer
