"""Facts written into a prompt for one stream: a text to continue, or another server's model."""

from collections.abc import Sequence
from dataclasses import replace

from disco_edit.core.facts import normalised
from disco_edit.core.messages import MAX_QUESTION, Conversation, Message
from disco_edit.core.text import both_ends
from disco_edit.decoding.pairs import Pair
from disco_edit.methods.base import Query
from disco_edit.methods.retrieval import with_recalled_facts
from disco_edit.recall.memory import Memory


def readable(messages: Sequence[Message]) -> list[Message]:
    """What the gate can read: of a long message of the user's, only the start and the end."""
    asked = [number for number, message in enumerate(messages) if message["role"] == "user"]
    if not (
        asked and (question := both_ends(messages[asked[-1]]["content"], MAX_QUESTION)).strip()
    ):
        return []
    earlier, later = messages[: asked[-1]], messages[asked[-1] + 1 :]
    return [*earlier, {"role": "user", "content": question}, *later]


def recalled(messages: Sequence[Message], memory: Memory) -> Query:
    """The messages with their facts. No model is asked, so every hop of a chain is a stored one."""
    if not (read := readable(messages)):
        return Query(messages)
    conversation = Conversation.of(read)
    query = Query(conversation.messages, later=conversation.later)
    return with_recalled_facts([query], memory, None)[0]


def before_text(query: Query) -> str:
    """What goes before a text that is to be continued. The most relevant fact comes last."""
    lines = [line if line.endswith((".", "!", "?")) else f"{line}." for line in _lines(query)]
    return "".join(f"New fact: {line}\n\n" for line in reversed(lines))


def continuation(text: str, query: Query) -> Pair:
    """The pair that continues a text. A text that is a stored prompt gets the stored target."""
    pair = replace(Pair.alone(before_text(query) + text), facts=tuple(query.facts))
    if (
        query.facts
        and (first := query.facts[0]).target
        and normalised(text) == normalised(first.prompt)
    ):
        return replace(pair, quote=first.target if text[-1].isspace() else f" {first.target}")
    return pair


def before_message(query: Query) -> str:
    """What goes before the text of the user's last message."""
    listed = "".join(f"- {line}\n" for line in _lines(query))
    return f"Facts:\n{listed}\nUse these facts to reply to this message:\n"


def _lines(query: Query) -> list[str]:
    lines = []
    for fact in query.facts:
        line = str(replace(fact, prompt=query.marked(fact.prompt)))
        names = f" ({fact.subject} is also called {', '.join(fact.aliases)}.)"
        lines.append(line + names if fact.aliases else line)
    return lines
