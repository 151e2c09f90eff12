"""What answers the requests of OpenAI's API: the local model, or an upstream server."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import NamedTuple, Protocol

from fastapi import Request, Response

from disco_edit.datasets.labelled import Message
from disco_edit.memory.facts import Fact
from disco_edit.memory.memory import Memory
from disco_edit.memory.messages import Conversation
from disco_edit.memory.recall import Candidate
from disco_edit.methods.told import readable
from disco_edit.server.metrics import Metrics

_LOGGED = 200  # questions
_LOGGED_CHARACTERS = 500
_NEAR = 0.2  # a near miss has at least this share of the threshold


class Backend(Protocol):
    async def chat(self, request: Request, edit: bool = True) -> Response: ...

    async def complete(self, request: Request) -> Response: ...

    async def other(self, request: Request) -> Response:
        """The list of models, one model, or embeddings."""

    async def close(self) -> None: ...


class Logged(NamedTuple):
    time: str
    question: str
    candidates: list[Candidate]


class Observer:
    """Counts the answers, and on request keeps the recent hits and near misses, in RAM only."""

    def __init__(self, memory: Memory, hit_log: bool) -> None:
        self._memory, self.metrics = memory, Metrics()
        self.log: deque[Logged] | None = deque(maxlen=_LOGGED) if hit_log else None
        self.metrics.facts.set_function(memory.store.count)

    def asked(self, messages: Sequence[Message], facts: Sequence[Fact]) -> None:
        self.metrics.answers.labels(str(bool(facts)).lower()).inc()
        if self.log is None or not (read := readable(messages)):
            return
        near = self._memory.threshold * _NEAR
        judged = (replace(one, used=one.fact in facts) for one in self._memory.explain(read))
        if candidates := [one for one in judged if one.used or one.score >= near]:
            now = datetime.now(timezone.utc).isoformat(timespec="seconds")
            question = Conversation.of(read).question[:_LOGGED_CHARACTERS]
            self.log.append(Logged(now, question, candidates))
