"""The `Editor`: the one place where a model, a method and a memory are put together."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, overload

from disco_edit.answering import steps
from disco_edit.answering.answer import Answer, Correction, Stream
from disco_edit.answering.backend import Backend, Steps, generate, results
from disco_edit.answering.corrections import OwnAnswers, Repair
from disco_edit.answering.prompts import ChatRecipe, before_text, hop_chat
from disco_edit.core.errors import InputError
from disco_edit.core.facts import Fact, FactLike
from disco_edit.core.messages import Asked, Conversation, Message
from disco_edit.datasets.edits import edits_from_records
from disco_edit.datasets.records import Edit, facts_of
from disco_edit.decoding.delta import Delta
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.loading import load_model
from disco_edit.decoding.pairs import Outcome, Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.text import Tokens, has_chat_template, uses_chat
from disco_edit.methods.base import Query, Setup
from disco_edit.methods.examples import hop_prompt
from disco_edit.methods.reasoning import MaskedPair, Reasoning
from disco_edit.methods.registry import MethodConfig, configure, find_method
from disco_edit.methods.weights.base import DeltaMethod, WeightMethod
from disco_edit.methods.weights.hparams import WeightHyperParams
from disco_edit.recall import DEFAULT_THRESHOLD
from disco_edit.recall.gate import GateLike
from disco_edit.recall.memory import Memory, PathLike
from disco_edit.store.store import Store

CHAT_TOKENS = 128  # the default limit on an answer that may have several lines


class Editor:
    """A model with a memory of facts. Threads may share one, and several may share a model.

    The model is never moved, cast or changed.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        memory: PathLike | Memory | None = None,
        sentence_model: str | None = None,
        recipe: str = "auto",
        alpha: float | None = None,
        system: str | None = None,
        chat: bool | None = None,
        max_new_tokens: int | None = None,
        gate: GateLike = "judge",
        threshold: float = DEFAULT_THRESHOLD,
        corrections: bool = True,
        template_options: Mapping[str, Any] | None = None,
        config: MethodConfig | None = None,
    ) -> None:
        """`memory` is a file that every change is written to, or a `Memory` with its own settings.

        The commands give a `config`, in place of `recipe` and `alpha`, to run any method.
        """
        chat = uses_chat(tokenizer, chat)
        if (chat or system) and not (chat and has_chat_template(tokenizer)):
            raise InputError(
                "A system prompt needs chat mode, and chat mode needs a model with a chat template."
            )
        self._model_name = name = model.name_or_path or None
        self._open_memory = partial(Memory, gate=gate, threshold=threshold, device=model.device)
        needs_memory = memory is not None or config is None
        flags = {"model_name": name or "unnamed", "device": str(model.device), "alpha": alpha}
        config = config or configure("DISCO", None, recipe, **flags)
        limit = CHAT_TOKENS if chat else config.hparams.max_new_tokens
        self.params = GenerationParams(limit, stop=() if chat else ("\n",)).changed(max_new_tokens)
        self.engine = Engine(model, tokenizer, config.batch_size, template_options)
        if isinstance(memory, Memory):
            if (sentence_model, gate, threshold) != (None, "judge", DEFAULT_THRESHOLD):
                raise InputError("Give sentence_model, gate and threshold to the Memory itself.")
            self.memory = memory
        elif needs_memory:
            self.memory = self._open_memory(memory, sentence_model=sentence_model)
            if name:
                self.memory.store.offer_model(name)
        config = replace(config, hparams=copy(config.hparams))
        if chat and config.method_class is Reasoning and config.generating:
            config = replace(config, method_class=ChatRecipe)
            if not config.rule_given:  # no rule has shown a gain over a whole reply
                config.hparams.decoder = "regular"
        if needs_memory:  # demonstrations are retrieved with the memory's encoder
            vars(config.hparams)["sentence_model_name"] = self.memory.store.state().encoder
        self.config = config
        mode = config.generating, chat, system, config.seed, config.progress
        self.setup = Setup(self.engine, config.pool, *mode, ChatRecipe if chat else Reasoning)
        with self.engine.runner.lock:  # a weight method reads the model's parameters
            self.method = config.method_class(config.hparams, self.setup)
        self._is_assistant = isinstance(self.method, Reasoning | ChatRecipe) and config.generating
        self._own_answers = OwnAnswers(hop_chat if chat else hop_prompt)
        # An encoder-decoder model cannot be given the start of its answer in a prompt.
        repairs = corrections and self._is_assistant and self.engine.window.holds_answer
        self.repair = Repair() if repairs else None

    @classmethod
    def from_pretrained(
        cls,
        name: PathLike,
        *,
        dtype: str = "auto",
        device: int | str = 0,
        model_parallel: bool = False,
        trust_remote_code: bool = False,
        **options: Any,
    ) -> "Editor":
        """Load a model by its Hugging Face name or folder. `options` are the constructor's."""
        loading = {"model_parallel": model_parallel, "trust_remote_code": trust_remote_code}
        loading["editable"] = "config" in options
        editor = cls(*load_model(os.fspath(name), device, dtype, **loading), **options)
        editor.engine.remember()
        return editor

    @classmethod
    def load(
        cls, path: PathLike, model: Any = None, tokenizer: Any = None, **options: Any
    ) -> "Editor":
        """An editor with a copy of the file's facts, by default on the model that it names."""
        if (model is None) != (tokenizer is None):
            raise InputError("Give both the model and its tokenizer, or neither.")
        if taken := options.keys() & {"memory", "sentence_model"}:
            raise InputError(f"`load` takes no {taken.pop()!r}: the file decides it.")
        saved = Store(Path(path).expanduser())
        state = saved.state()
        if model is not None:
            editor = cls(model, tokenizer, sentence_model=state.encoder, **options)
        elif state.model:
            editor = cls.from_pretrained(state.model, sentence_model=state.encoder, **options)
        else:
            raise InputError(f"{path}: names no model. Use Editor.load(path, model, tokenizer).")
        editor.memory.store.copy_from(saved)
        return editor

    @cached_property
    def memory(self) -> Memory:
        """A run that is given each question's facts never opens one."""
        encoder = getattr(self.config.hparams, "sentence_model_name", None)
        return self._open_memory(sentence_model=encoder)

    @property
    def facts(self) -> list[Fact]:
        """Oldest first."""
        return self.memory.facts

    def add(
        self, prompt: str, target: str | None = None, subject: str | None = None, **fields: Any
    ) -> int:
        """Store a prompt and its target, or a plain sentence, as `Memory.add` does."""
        return self.memory.add(prompt, target, subject, **fields)

    def add_all(self, facts: Iterable[FactLike]) -> list[Fact]:
        """Store many sentences or `(prompt, target[, subject])` at once; return those replaced."""
        return self.memory.add_all(facts)

    def add_wordings(self, fact_id: int, wordings: Iterable[str]) -> int:
        """Give a stored fact more questions that it answers, and return its new id."""
        return self.memory.add_wordings(fact_id, wordings)

    def remove(self, fact_id: int, *, history: bool = False) -> None:
        """Erase a fact, as `Memory.remove` does."""
        self.memory.remove(fact_id, history=history)

    @overload
    def ask(self, question: str, *, scope: str | None = None) -> Answer: ...  # type: ignore[overload-overlap]

    @overload
    def ask(self, question: Iterable[Asked], *, scope: str | None = None) -> list[Answer]: ...

    def ask(
        self, question: str | Iterable[Asked], *, scope: str | None = None
    ) -> Answer | list[Answer]:
        """Answer one question, or a list of them in batches.

        A question in a list may be a list of chat messages, as `chat` takes them.
        """
        several = isinstance(question, Iterable) and not isinstance(question, str)
        questions: list[Any] = list(question) if several else [question]
        queries = [
            Query(read.messages, source=f"question {n}", later=read.later, scope=scope)
            for n, one in enumerate(questions, start=1)
            for read in [Conversation.of(one, f"question {n}")]
        ]
        answers = self.answers(queries, replace(self.params, with_original=True))
        return answers if several else answers[0]

    def chat(
        self, messages: Sequence[Message], *, scope: str | None = None, **options: Any
    ) -> Answer:
        """Reply to a conversation that ends with the user's message.

        The options are `max_new_tokens`, `stop`, `temperature`, `top_k`, `top_p` and `seed`.
        """
        return self.answers([_to_reply_to(messages, scope)], self.params.changed(**options))[0]

    def stream(
        self, messages: Sequence[Message], *, scope: str | None = None, **options: Any
    ) -> Stream:
        """As `chat`, but the text comes in pieces, and the stream's `answer` is set at its end."""
        query, params = _to_reply_to(messages, scope), self.params.changed(**options)
        backend = self.engine.scheduler()
        return Stream(backend, self.answering(backend, query, params, streaming=True))

    def answers(self, queries: Sequence[Query], params: GenerationParams) -> list[Answer]:
        backend = self.engine.scheduler()
        return list(results(backend, (self.answering(backend, one, params) for one in queries)))

    def answering(
        self, backend: Backend, query: Query, params: GenerationParams, streaming: bool = False
    ) -> Steps[Answer]:
        """The whole path of one message."""
        query = yield from self.recalling(backend, query)
        [pair] = self.pairs([query])

        def original() -> str:
            own, alone = self.engine.scheduler(), Pair.alone(pair.plain)
            return next(results(own, [generate(own, alone, params.for_original())])).answer.text

        if answer := steps.quoted(query, original):
            yield answer.text
            return answer

        def told(fact: Fact) -> Pair:
            return self.pairs([query.with_fact(fact)])[0]

        outcome, found = yield from self._writing(backend, query, pair, params, told, streaming)
        known = outcome.answer if pair.unedited and not found else outcome.original
        return steps.written(query, outcome, known.text if known else original, found)

    def completing(
        self, backend: Backend, query: Query, params: GenerationParams, streaming: bool = False
    ) -> Steps[Answer]:
        """The continuation of a plain text, which is the query's one message."""
        if query.candidates is None:
            query = yield from steps.recall(backend, self.memory, query, None)

        def told(fact: Fact) -> Pair:
            return self.continuing(query.prompt, query.with_fact(fact))

        pair = replace(
            self.continuing(query.prompt, query), plain=query.prompt, source="the prompt"
        )
        outcome, found = yield from self._writing(backend, query, pair, params, told, streaming)
        return steps.written(query, outcome, "", found)

    def _writing(
        self,
        backend: Backend,
        query: Query,
        pair: Pair,
        params: GenerationParams,
        told: Callable[[Fact], Pair],
        streaming: bool,
    ) -> Steps[tuple[Outcome, list[Correction]]]:
        """The model's text, with its corrections. `told` gives the pair that has one more fact."""
        # A benchmark's probe that is given its facts measures the method alone.
        if not self.repair or query.record or isinstance(pair, MaskedPair):
            return (yield from steps.write(backend, pair, params, streaming)), []
        watching = told, steps.watch_of(query, self.memory), self._own_answers
        return (yield from self.repair.reply(backend, self.engine.window, pair, params, *watching))

    def recalling(self, backend: Backend, query: Query) -> Steps[Query]:
        """The query with its facts, unless it has been given some or the weights hold the edits."""
        if query.facts or query.candidates is not None or isinstance(self.method, WeightMethod):
            return query
        hop = self._own_answers if self._is_assistant else None
        return self._within_window((yield from steps.recall(backend, self.memory, query, hop)))

    def recalled(self, queries: Sequence[Query]) -> list[Query]:
        backend = self.engine.scheduler()
        return list(results(backend, (self.recalling(backend, query) for query in queries)))

    def pairs(self, queries: Sequence[Query]) -> list[Pair]:
        """The method's pair for each recalled query. Without a fact, the model is as it was."""
        if not (self.keeps_spaces or self.setup.chat):  # a chat's messages stay as they are
            queries = [query.stripped() for query in queries]
        edited = iter(self.method.pairs([query for query in queries if query.is_edited]))
        pairs = (next(edited) if query.is_edited else self._unedited(query) for query in queries)
        return [self._framed(pair, query) for pair, query in zip(pairs, queries, strict=True)]

    @property
    def keeps_spaces(self) -> bool:
        """A stray space counts only where the tokens must be those of the DISCO authors' code."""
        stripping = self.config.generating or self.setup.chat
        return not (stripping or isinstance(self.method, WeightMethod | Reasoning))

    def _framed(self, pair: Pair, query: Query) -> Pair:
        """A method from outside the package gives plain text, also for a chat."""
        informed, plain = (
            self.setup.framed(one, query.earlier) if isinstance(one, str) else one
            for one in (pair.informed, pair.plain)
        )
        return replace(pair, informed=informed, plain=plain, source=query.source)

    def continuing(self, text: str, query: Query | None = None) -> Pair:
        """The pair that continues a plain text, under the edited weights or after its facts."""
        if isinstance(self.method, WeightMethod):
            return self.method.continuing(text)
        query = query or self.recalled([Query([{"role": "user", "content": text}])])[0]
        return Pair.alone(before_text(query) + text)

    def apply(self, edits: Sequence[Edit]) -> None:
        """Hold all of these edits at once, in the weights or in the memory."""
        if isinstance(self.method, WeightMethod):
            self.method.apply(edits)
        else:
            self.memory.put_all(facts_of(edits))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the facts and the model's name to a new file, or over an earlier memory.

        A memory with facts that this editor never held is replaced only with `overwrite`.
        """
        store, path = self.memory.store, Path(path).expanduser()
        own = store.path == Path(os.path.realpath(path))
        saved = store if own else Store(path, create_for=store.state().encoder)
        with saved.transaction(write=True):
            if not (own or overwrite) and (lost := store.never_held(saved)):
                raise InputError(
                    f"{path}: has {len(lost)} fact(s) that this editor never held, such as fact "
                    f"{lost[0].id}. Name another file, or erase them with overwrite=True."
                )
            if not own:
                saved.copy_from(store)
            saved.set_model(self._model_name)
        if not own:
            saved.erase_remnants()

    def _unedited(self, query: Query) -> Pair:
        template = self.config.hparams.original_template
        return Pair.alone(self.setup.original(query.prompt, template, query.earlier))

    def _within_window(self, query: Query) -> Query:
        """Leave out the last facts if the window is short."""

        def with_first(count: int) -> Query:
            late, reason = query.used[count:], "it does not fit into the model's window"
            own = [one.left_out(reason) if one in late else one for one in query.candidates or ()]
            return query.with_candidates(own)

        def prompt(further: int) -> Tokens:
            return self.engine.codec.prompt(self.pairs([with_first(1 + further)])[0].informed)

        if (count := len(query.used)) < 2:
            return query
        further = self.engine.window.most_that_fit(count - 1, prompt, self.params.max_new_tokens)
        return with_first(1 + max(0, further))


def _to_reply_to(messages: Sequence[Message], scope: str | None) -> Query:
    return Query(
        Conversation.to_reply_to(messages).messages, source="the conversation", scope=scope
    )


def weight_delta(
    model: Any,
    tokenizer: Any,
    hparams: str | Path | WeightHyperParams,
    facts: Sequence[Mapping[str, Any]],
    seed: int = 0,
    *,
    chat: bool = False,
) -> Delta:
    """The change that makes `model` apply all the facts. The model itself stays as it is.

    `hparams` is the file of a weight method. A fact has `prompt`, `target_new` and `subject`.
    With `chat`, the edit is made in the model's chat template, so that it holds in a conversation.
    """
    if isinstance(hparams, str | Path):
        config = configure(None, hparams)
    else:
        config = MethodConfig(find_method(hparams.alg_name), hparams)
    edits = edits_from_records(list(facts), "the facts")
    config = replace(config, generating=False, seed=seed)
    method = Editor(model, tokenizer, chat=chat, config=config).method
    if not isinstance(method, DeltaMethod):
        name = config.hparams.alg_name
        raise InputError(
            f"{hparams}: {name} changes no weight. Use Distill, FT, ROME, MEMIT or AlphaEdit."
        )
    return method.apply(edits)
