"""A passage as the edit: the informed stream reads it, and the plain stream does not."""

import re
from dataclasses import dataclass
from pathlib import Path

import pydantic

from disco_edit.core.errors import InputError
from disco_edit.core.settings import build, read_yaml
from disco_edit.datasets.records import Question
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.text import Chat, Prompt, Tokens, uses_chat

_SLOT = re.compile(r"\{(context|question)\}")


@pydantic.dataclasses.dataclass(frozen=True)
class Templates:
    """The two prompts. The defaults are those of the COIECD authors' code."""

    informed: str = (
        "Given the following information:{context}\nAnswer the following question based on the "
        "given information with one or few words: {question}\nAnswer:"
    )
    plain: str = (
        "Answer the following question based on your internal knowledge with one or few words: "
        "{question}\nAnswer:"
    )


_YES_NO = Templates(
    *(t.replace("one or few words", "yes or no") for t in (Templates.informed, Templates.plain))
)


def read_templates(path: Path) -> Templates:
    templates = build(Templates, read_yaml(path), path, {})
    for key, slots in (("informed", ["context", "question"]), ("plain", ["question"])):
        if sorted(set(_SLOT.findall(getattr(templates, key)))) != slots:
            needed = "{context} and {question}" if key == "informed" else "{question}, no {context}"
            raise InputError(f"{path}: key {key!r}: the template must have {needed}.")
    return templates


@dataclass(frozen=True)
class QuestionPrompts:
    """A question's prompts. Without a context, both are the plain one."""

    question: Question
    informed: Prompt
    plain: Prompt
    cut: bool = False


@dataclass(frozen=True)
class Prompter:
    engine: Engine
    max_new_tokens: int
    templates: Templates | None = None
    """Where none are given, a file's own prompts come before the defaults."""
    chat: bool | None = None
    """Whether prompts pass through the chat template; by default, where there is one."""

    @property
    def chats(self) -> bool:
        return uses_chat(self.engine.codec.tokenizer, self.chat)

    def prompts(self, question: Question) -> QuestionPrompts:
        """Both prompts, with the context cut at its end if the window demands it."""
        context, window = question.context, self.engine.window
        informed, plain = self._prompts(question, context)
        if not context.strip():
            return QuestionPrompts(question, plain, plain)

        def prompt(characters: int) -> Tokens:
            return self.engine.codec.prompt(self._prompts(question, context[:characters])[0])

        kept = window.most_that_fit(len(context), prompt, self.max_new_tokens)
        if kept == len(context):
            return QuestionPrompts(question, informed, plain)
        if kept < 1:
            raise InputError(
                f"{question.source}: the question and {self.max_new_tokens} new tokens leave no "
                f"room for the context in the model's window of {window.size} tokens. "
                "Shorten the question, or lower --max_new_tokens."
            )
        return QuestionPrompts(question, *self._prompts(question, context[:kept]), cut=True)

    def _prompts(self, question: Question, context: str) -> tuple[Prompt, Prompt]:
        if question.prompts and self.templates is None:
            informed, plain = question.prompts
            informed = informed.replace(question.context, context, 1)
        else:
            templates = self.templates or (_YES_NO if question.yes_no else Templates())
            values = {"context": context, "question": question.question.strip()}
            # One pass, so that a slot's name inside the user's text stays text.
            informed, plain = (
                _SLOT.sub(lambda slot: values[slot[1]], template)
                for template in (templates.informed, templates.plain)
            )
        return (Chat(informed), Chat(plain)) if self.chats else (informed, plain)
