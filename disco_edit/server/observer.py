"""What the server counts for Prometheus, and passes on to its log."""

from time import monotonic

from fastapi import Request
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from disco_edit.methods.base import Query
from disco_edit.recall.memory import Memory
from disco_edit.server.message_log import MessageLog

_SECONDS = 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120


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


class Observer:
    def __init__(self, memory: Memory, log: MessageLog | None) -> None:
        self.metrics, self.log = Metrics(), log
        self.metrics.facts.set_function(lambda: len(memory.replica.index.by_id))
        self.metrics.age.set_function(lambda: monotonic() - memory.replica.read_at)

    def asked(self, query: Query, request: Request) -> None:
        """Count a recalled query. If the `Recorder` watches its request, it is logged too."""
        self.metrics.answers.labels(str(bool(query.facts)).lower()).inc()
        if hasattr(request.state, "queries"):
            request.state.queries.append(query)
