"""An upstream's reply to a client's own request, with its outdated values corrected."""

from collections.abc import Iterable, Iterator

from disco_edit.answering.answer import Answer, Correction
from disco_edit.answering.apis import CHAT, Api
from disco_edit.answering.backend import Steps, results
from disco_edit.answering.corrections import Corrector, OwnAnswers
from disco_edit.answering.events import Json
from disco_edit.answering.prompts import hop_chat
from disco_edit.answering.steps import quoted, recall, watch_of, written
from disco_edit.answering.upstream import AS_IT_COMES, Call, Upstream
from disco_edit.core.errors import UpstreamError
from disco_edit.methods.base import Query
from disco_edit.recall.memory import Memory

_TOKENS = 128  # as for a local model


class RemoteReply:
    def __init__(
        self, upstream: Upstream, memory: Memory, own_answers: OwnAnswers, api: Api = CHAT
    ) -> None:
        self._api = api
        self._upstream, self._memory, self._own_answers = upstream, memory, own_answers
        self.calls: list[Call] = []

    @property
    def current(self) -> Call:
        """The call whose text the reply is taking."""
        return next(call for call in self.calls if call is self._corrector.request)

    def corrected(self, body: Json, query: Query, sent: bytes | None = None) -> Steps[Answer]:
        """`sent` is the client's own body, which a request with no fact keeps byte for byte."""
        api = self._api

        def write_on(opening: str, found: Correction, forced: bool) -> Call:
            if first.wrote_after_tool:  # the client has that call, which a new reply would repeat
                refused = Call(api, AS_IT_COMES)
                refused.error, refused.finished = UpstreamError("A tool has been called."), True
                return refused
            told = api.told(body, query.with_fact(found.fact))
            self.calls.append(self._upstream.call_from(api, told, opening))
            return self.calls[-1]

        watch = watch_of(query, self._memory)
        first = self._upstream.call(api, api.told(body, query) if query.facts else sent or body)
        self.calls.append(first)
        self._corrector = Corrector(
            self._upstream, watch, self._own_answers, write_on, first, AS_IT_COMES
        )
        outcome, corrections = yield from self._corrector.reply()
        return written(query, outcome, "", corrections)


def remote_answers(
    upstream: Upstream, memory: Memory, queries: Iterable[Query]
) -> Iterator[Answer]:
    """The replies that the proxy gives when it may make extra calls."""
    own_answers = OwnAnswers(hop_chat)

    def answering(asked: Query) -> Steps[Answer]:
        query = yield from recall(upstream, memory, asked, own_answers)
        messages = [*asked.messages, *asked.later]
        body = {"model": upstream.model, "messages": messages, "temperature": 0}
        reply = RemoteReply(upstream, memory, own_answers)
        return quoted(query) or (yield from reply.corrected(body | {"max_tokens": _TOKENS}, query))

    return results(upstream, map(answering, queries))
