"""The one way in which facts are told to a model that writes freely, here or behind the proxy."""

from collections.abc import Sequence
from dataclasses import replace

from disco_edit.core.text import mentions
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.rules import get_rule
from disco_edit.decoding.text import Chat
from disco_edit.methods.base import Query, Setup
from disco_edit.methods.examples import HOPS
from disco_edit.methods.hparams import DISCOHyperParams


def before_message(query: Query) -> str:
    """What goes before the text of the user's last message."""
    listed = "".join(f"- {line}\n" for line in _lines(query))
    return f"Facts:\n{listed}\nMessage: "


def before_text(query: Query) -> str:
    """What goes before a text that is to be continued. The most relevant fact comes last."""
    lines = [line if line.endswith((".", "!", "?")) else f"{line}." for line in _lines(query)]
    return "".join(f"New fact: {line}\n\n" for line in reversed(lines))


def hop_chat(question: str) -> Chat:
    """Asks a chat model for one hop of a chain."""
    history = tuple((fact.prompt, fact.target) for fact in HOPS)
    return Chat(question, system="Answer with a name alone.", history=history)


class ChatRecipe:
    """The conversation stays as it is, with the facts before the user's last message."""

    hparams_class = DISCOHyperParams

    def __init__(self, hparams: DISCOHyperParams, setup: Setup) -> None:
        self._setup, self._own_prefix = setup, hparams.original_prefix == "own"
        self._rule = get_rule(hparams.decoder, **hparams.rule_options())

    def pairs(self, queries: Sequence[Query]) -> list[Pair]:
        pairs = []
        for query in queries:
            plain = self._setup.turn(query.prompt, query.earlier)
            informed = replace(plain, text=before_message(query) + plain.text)
            pairs.append(Pair(informed, plain, self._rule, own_prefix=self._own_prefix))
        return pairs


def _lines(query: Query) -> list[str]:
    lines = []
    for fact in query.told:
        line = str(replace(fact, prompt=query.marked(fact.prompt)))
        names = [alias for alias in fact.aliases if mentions(query.prompt, alias)]
        lines.append(f"{line} ({fact.subject} is also called {names[0]}.)" if names else line)
    return lines
