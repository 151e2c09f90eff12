"""What the server counts for Prometheus, and its log of hits and near misses."""

from collections import deque
from datetime import datetime, timezone
from time import monotonic
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from disco_edit.methods.base import Query
from disco_edit.recall.gate import Candidate
from disco_edit.recall.memory import Memory

_SECONDS = 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120

_LOGGED = 200  # questions
_LOGGED_CHARACTERS = 500
_NEAR = 0.2  # a near miss has at least this share of the threshold


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter(
            "disco_edit_requests", "Finished requests.", ["route", "status"], registry=own
        )
        self.seconds = Histogram(
            "disco_edit_request_seconds",
            "A request's time.",
            ["route"],
            registry=own,
            buckets=_SECONDS,
        )
        self.first_token = Histogram(
            "disco_edit_first_token_seconds",
            "The time to a stream's first text.",
            registry=own,
            buckets=_SECONDS,
        )
        self.answers = Counter(
            "disco_edit_answers", "Answers, by whether a fact was used.", ["edited"], registry=own
        )
        self.tokens = Counter(
            "disco_edit_tokens", "The local model's tokens.", ["kind"], registry=own
        )
        self.running = Gauge("disco_edit_running", "Questions that wait or run.", registry=own)
        self.facts = Gauge("disco_edit_facts", "The stored facts.", registry=own)
        self.age = Gauge(
            "disco_edit_facts_age_seconds", "The time since the file was last read.", registry=own
        )


class Logged(NamedTuple):
    time: str
    question: str
    candidates: list[Candidate]


class Observer:
    """Counts the answers, and on request keeps the recent hits and near misses, in RAM only."""

    def __init__(self, memory: Memory, hit_log: bool) -> None:
        self._memory, self.metrics = memory, Metrics()
        self.log: deque[Logged] | None = deque(maxlen=_LOGGED) if hit_log else None
        self.metrics.facts.set_function(lambda: len(memory.replica.index.by_id))
        self.metrics.age.set_function(lambda: monotonic() - memory.replica.read_at)

    def asked(self, query: Query) -> None:
        self.metrics.answers.labels(str(bool(query.facts)).lower()).inc()
        near = self._memory.threshold * _NEAR
        candidates = [one for one in query.candidates or () if one.used or one.score >= near]
        if self.log is not None and candidates:
            now = datetime.now(timezone.utc).isoformat(timespec="seconds")
            self.log.append(Logged(now, query.prompt[:_LOGGED_CHARACTERS], candidates))
