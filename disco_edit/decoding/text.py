"""Text to tokens and back: the chat template, and the boundary between a prompt and its answer."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from jinja2 import TemplateError

from disco_edit.core.errors import InputError, one_line

THINK, END_THINK = "<think>", "</think>"

# `apply_chat_template` takes these itself, and they would change what it returns.
_RESERVED = {
    *("conversation", "messages", "tokenize", "add_generation_prompt", "continue_final_message"),
    *("return_dict", "return_tensors", "return_assistant_tokens_mask", "self"),
}

Tokens = tuple[int, ...]

_RECENT = 4096  # texts whose tokens are cached, since a prompt is measured before it runs
_TOKENIZING = threading.Lock()  # `split_special_tokens` changes the tokenizer's state
_ANCHOR = "Answer:"
_SLOT = re.compile(r"DISCOEDITTURN(\d+)END")


def is_mistral_common(tokenizer: Any) -> bool:
    """That tokenizer has its template in code, and reads no special token from a text."""
    return any(kind.__name__ == "MistralCommonBackend" for kind in type(tokenizer).__mro__)


def has_chat_template(tokenizer: Any) -> bool:
    return is_mistral_common(tokenizer) or bool(tokenizer.chat_template)


def uses_chat(tokenizer: Any, chat: bool | None) -> bool:
    """The user's choice, or else whether the model has a chat template."""
    return has_chat_template(tokenizer) if chat is None else chat


class ChatTemplate:
    def __init__(self, tokenizer: Any, options: Mapping[str, Any] | None = None) -> None:
        if not isinstance(options, Mapping | None):
            raise InputError(f"template_options must be a dictionary, not {options!r}.")
        self._tokenizer, self._options = tokenizer, dict(options or {})
        if reserved := sorted(self._options.keys() & _RESERVED):
            raise InputError(f"{reserved[0]!r} cannot be given as a template option.")
        self.thinks = bool(self._options.get("enable_thinking"))
        """Whether the user lets the model reason before it answers."""

    def render(self, turns: Sequence[tuple[str, str]]) -> str:
        """The conversation, up to where the assistant's answer starts."""
        options = {"enable_thinking": False, **self._options, "tokenize": False}
        return str(self._apply(turns, options, TemplateError))

    def tokens(self, turns: Sequence[tuple[str, str]]) -> tuple[int, ...]:
        """The same as tokens, for a tokenizer of mistral-common."""
        from mistral_common.exceptions import MistralCommonException

        options = {**self._options, "return_dict": False}
        return tuple(self._apply(turns, options, MistralCommonException, ValueError))

    def _apply(
        self, turns: Sequence[tuple[str, str]], options: dict[str, Any], *refusals: type[Exception]
    ) -> Any:
        name = self._tokenizer.name_or_path
        if not has_chat_template(self._tokenizer):
            raise InputError(f"The model {name!r} has no chat template.")
        messages = [{"role": role, "content": text} for role, text in turns]
        try:
            return self._tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, **options
            )
        except refusals as error:  # some templates take no system prompt
            problem = one_line(error)
            raise InputError(f"The chat template of {name!r} refuses this: {problem}") from error


def mode_note(tokenizer: Any, chat: bool | None) -> str | None:
    """Which mode a command uses, and how to change it. Without a template there is no choice."""
    if not has_chat_template(tokenizer):
        return None
    if chat is False:
        return "Plain mode: the model's chat template is not used. For a chat model, add --chat."
    return (
        "Chat mode: prompts go through the model's chat template. For a base model, use --no-chat."
    )


@dataclass(frozen=True)
class Chat:
    """A user's turn, which reaches the model through its chat template."""

    text: str
    system: str | None = field(default=None, kw_only=True)
    earlier: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)
    """The role and the text of each turn between the system prompt and this one."""
    opening: str = field(default="", kw_only=True)
    """The start of the assistant's answer, which the model continues."""

    def turns(self) -> list[tuple[str, str]]:
        system = [("system", self.system)] if self.system else []
        return [*system, *self.earlier, ("user", self.text)]


@dataclass(frozen=True)
class Turn(Chat):
    """The user's last turn, inside a conversation that has been rendered already."""

    head: str
    tail: str


Prompt = str | Chat | Tokens


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many leading tokens two sequences have in common."""
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class Codec:
    """Wraps a tokenizer. A special token's spelling inside a user's text stays text."""

    def __init__(
        self,
        tokenizer: Any,
        encoder_decoder: bool = False,
        end_tokens: Sequence[int] = (),
        *,
        vocabulary_size: int | None = None,
        template_options: Mapping[str, Any] | None = None,
        next_token: Callable[[Tokens], int] | None = None,
    ) -> None:
        """`next_token` gives the model's likeliest token after a prompt."""
        self.tokenizer, self.template = tokenizer, ChatTemplate(tokenizer, template_options)
        self._size, self._next_token = vocabulary_size, next_token
        self._mistral = is_mistral_common(tokenizer)
        self.end_tokens = {tokenizer.eos_token_id, *end_tokens}
        self.text = lru_cache(_RECENT)(self._encode)
        self.spell = lru_cache(_RECENT)(self._spell)
        bare = list(self.text(_ANCHOR))
        with _TOKENIZING:
            framed = tokenizer.encode(_ANCHOR)
        start = next(i for i in range(len(framed)) if framed[i : i + len(bare)] == bare)
        self._opening = self.checked(framed[:start])
        # A causal model continues its prompt, so an end token there would cut the answer off.
        self._closing: Tokens = tuple(framed[start + len(bare) :]) if encoder_decoder else ()
        added = {} if self._mistral else tokenizer.added_tokens_decoder
        special = [token.content for token in added.values() if token.special]
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")
        ids = {token.content: number for number, token in added.items()}
        self.think: int | None = ids.get(THINK)
        self.end_think: int | None = ids.get(END_THINK)
        """The tokens around a model's reasoning, if it has them."""

    def prompt(self, prompt: Prompt, before: str = "") -> Tokens:
        """A whole prompt, with the tokens that the model expects around it."""
        if isinstance(prompt, tuple):
            return self.text(before) + prompt if before else prompt
        if isinstance(prompt, Turn):
            if self.text(text := before + prompt.text) == self.text(text, False):
                return self.text(prompt.head + text + prompt.tail, False)
            return self.text(prompt.head, False) + self.text(text) + self.text(prompt.tail, False)
        if isinstance(prompt, Chat):
            turns = replace(prompt, text=before + prompt.text).turns()
            tokens = self._chat(turns)
            if prompt.opening or not self.template.thinks:
                tokens += self._empty_reasoning(tokens)
            return tokens + self.text(prompt.opening)
        return self._opening + self.text(before + prompt) + self._closing

    def answer(self, text: str, chat: bool = False) -> Tokens:
        """The tokens of `{prompt} {text}` that lie past the prompt, or that open a chat's reply.

        Encoding `" " + text` alone is right for byte-level BPE only: SentencePiece may add a
        word marker of its own. A fixed prompt is used, so both streams get the same tokens.
        """
        if chat or not text:
            return self.text(text)
        joined = self.text(f"{_ANCHOR} {text}")
        return joined[shared_length(joined, self.text(_ANCHOR)) :]

    def checked(self, ids: Sequence[int]) -> Tokens:
        """These tokens, if the model has an embedding for each."""
        if self._size is not None and (last := max(ids, default=0)) >= self._size:
            raise InputError(
                f"The tokenizer gives the token {self.tokenizer.convert_ids_to_tokens(last)!r} "
                f"the number {last}, but the model has only {self._size} tokens. Use the model's "
                "own tokenizer, or call model.resize_token_embeddings(len(tokenizer))."
            )
        return tuple(ids)

    @cached_property
    def end_of_turn(self) -> Tokens:
        """The end token with which the chat template closes the assistant's turn."""
        turns = [("user", "a"), ("assistant", "b"), ("user", "c")]
        tokens = self._chat(turns)
        reply = tokens[shared_length(tokens, self._chat(turns[:1])) :]
        return tuple(token for token in reply if token in self.end_tokens)[:1]

    @cached_property
    def takes_system(self) -> bool:
        """Some chat templates refuse a system prompt, and others drop it."""
        try:
            return _ANCHOR in self.decode(self._chat([("system", _ANCHOR), ("user", "a")]))
        except InputError:
            return False

    def is_reasoning(self, prompt: Tokens) -> bool:
        """Whether the prompt ends inside a reasoning block that its template has opened."""
        end = prompt[-2:]
        return self.think in end and str(self.tokenizer.decode(end)).strip().endswith(THINK)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(ids), skip_special_tokens=True))

    def continuation(self, ids: Sequence[int]) -> str:
        """Tokens as they read after other text. Alone, SentencePiece drops their first space."""
        anchor = self.text(_ANCHOR)
        return self.decode([*anchor, *ids])[len(self.decode(anchor)) :]

    def line(self, ids: Sequence[int]) -> str:
        """Tokens as the `paper` protocol compares them: newlines as spaces, stripped."""
        return self.decode(ids).replace("\n", " ").strip()

    def _spell(self, token: int) -> str:
        """One token as it reads inside a text, with its leading space."""
        anchor = list(self.text(_ANCHOR))
        return str(self.tokenizer.decode([*anchor, token])[len(self.tokenizer.decode(anchor)) :])

    def _encode(self, text: str, split_special_tokens: bool = True) -> Tokens:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"{text[-80:]!a} is not valid Unicode. Use UTF-8.") from error
        options = {} if self._mistral else {"split_special_tokens": split_special_tokens}
        with _TOKENIZING:
            ids = self.tokenizer.encode(text, add_special_tokens=False, verbose=False, **options)
        return self.checked(ids)

    def _chat(self, turns: Sequence[tuple[str, str]]) -> Tokens:
        if self._mistral:
            return self.checked(self.template.tokens(turns))
        if not any(self._special.search(text) for _, text in turns):
            return self.text(self.template.render(turns), split_special_tokens=False)
        slots = [(role, f"DISCOEDITTURN{number}END") for number, (role, _) in enumerate(turns)]
        tokens: Tokens = ()
        for place, piece in enumerate(_SLOT.split(self.template.render(slots))):
            tokens += self.text(turns[int(piece)][1]) if place % 2 else self.text(piece, False)
        return tokens

    def _empty_reasoning(self, prompt: Tokens) -> Tokens:
        """What makes a model that always reasons answer at once."""
        if self.is_reasoning(prompt):
            return self.text(f"\n{END_THINK}\n\n", False)
        if self._opens_reasoning:
            return self.text(f"{THINK}\n\n{END_THINK}\n\n", False)
        return ()

    @cached_property
    def _opens_reasoning(self) -> bool:
        """Whether the model starts to reason although its template does not tell it to."""
        if self.think is None or self._next_token is None:
            return False
        return self._next_token(self._chat([("user", "Who wrote Hamlet?")])) == self.think
