"""The `Editor` behind an edited model: from a question to a pair."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from disco_edit.datasets.records import Edit
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.text import Turn
from disco_edit.devices import pick_device
from disco_edit.easyedit.rows import InputRow, Router, RowQuestion, RowReader, SplitRow
from disco_edit.editor import Editor
from disco_edit.methods.base import Query
from disco_edit.methods.hparams import DISCOHyperParams
from disco_edit.methods.in_context import DISCO
from disco_edit.methods.registry import MethodConfig
from disco_edit.recall.encoder import Encoder, load_encoder
from disco_edit.recall.memory import Memory


class Runtime:
    """The state that is shared by all the models which one call of EasyEdit returns."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        hparams: DISCOHyperParams,
        pool: Sequence[Edit],
        memory: Memory | None = None,
    ) -> None:
        self.model, self.tokenizer, self.hparams, self.pool = model, tokenizer, hparams, pool
        self.memory = memory
        self.engine = Engine(model, tokenizer)
        self.reader = RowReader(tokenizer)
        self._editors: dict[bool, Editor] = {}  # by whether they generate

    def forced_pairs(
        self, rows: Sequence[InputRow], splits: Sequence[SplitRow], router: Router
    ) -> list[Pair]:
        """The `paper` protocol. If a question's end is not known, its whole row finds the edit."""
        queries = []
        for row, split in zip(rows, splits, strict=True):
            whole = split.question if split.certain else self.reader.question(row)
            queries.append(self._query(split.question, whole, router, bare=not split.certain))
        return self._pairs([split.question for split in splits], queries, generating=False)

    def free_pairs(self, rows: Sequence[InputRow], router: Router) -> list[Pair]:
        """The `generate` protocol, in which each whole row is a question."""
        questions = [self.reader.question(row) for row in rows]
        queries = [self._query(question, question, router, bare=True) for question in questions]
        return self._pairs(questions, queries, generating=True)

    def _query(
        self, question: RowQuestion, whole: RowQuestion, router: Router, bare: bool
    ) -> Query:
        """The question under the edit that `whole` is routed to. A bare edit has no paraphrase."""
        if self.memory:  # it finds the facts from the question alone
            return Query([{"role": "user", "content": _text(question)}])
        edit, kind = router.route(_text(whole), self._encoder)
        return Query.probe(_text(question), kind, edit.shown(generating=bare))

    def _pairs(
        self, questions: Sequence[RowQuestion], queries: Sequence[Query], generating: bool
    ) -> list[Pair]:
        if generating not in self._editors:
            config = MethodConfig(DISCO, self.hparams, self.pool, generating)
            self._editors[generating] = Editor(
                self.model, self.tokenizer, memory=self.memory, chat=False, config=config
            )
        queries = (editor := self._editors[generating]).recalled(queries)
        return list(map(_as_asked, editor.pairs(queries), queries, questions))

    def _encoder(self) -> Encoder:
        return load_encoder(self.hparams.sentence_model_name, pick_device(self.hparams.device))


def _text(question: RowQuestion) -> str:
    return question.text if isinstance(question, Turn) else question


def _as_asked(pair: Pair, query: Query, question: RowQuestion) -> Pair:
    if not query.is_edited:  # the base model goes on from the caller's own text
        return Pair.alone(question)
    return _in_turn(pair, question) if isinstance(question, Turn) else pair


def _in_turn(pair: Pair, turn: Turn) -> Pair:
    """In a conversation, the original stream is that conversation itself."""
    outdated = replace(turn, text=str(pair.outdated_from)) if pair.outdated_from else None
    informed = replace(turn, text=str(pair.informed))
    return replace(pair, informed=informed, plain=turn, outdated_from=outdated)
