"""An edited model as a plain language model, which scores and continues any text.

With a memory, the facts that the gate finds for a text's opening are written before that text, and
no rule is applied. With a weight method under DISCO's rule, samples and likelihoods are the rule's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from disco_edit.decoding.distributions import log_distribution
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.requests import GenerationParams
from disco_edit.decoding.text import Tokens
from disco_edit.devices import batches_by_length

_SCORED_TOKENS = 512  # in one call; each needs several distributions over the vocabulary


@dataclass(frozen=True)
class TextModel:
    engine: Engine
    pair: Callable[[str], Pair]
    """Gives the pair that continues a text."""

    def log_likelihoods(
        self, contexts: Sequence[str | Tokens], continuations: Sequence[Tokens]
    ) -> list[tuple[float, bool]]:
        """Each continuation's summed log-likelihood, and whether greedy decoding gives it."""
        pairs = [self.fitted(c, len(own)) for c, own in zip(contexts, continuations, strict=True)]
        found = {}
        for batch in batches_by_length(list(map(len, continuations)), _SCORED_TOKENS):
            own, answers = [pairs[i] for i in batch], [continuations[i] for i in batch]
            for n, both in self.engine.compare(own, answers, needs_plain=False):
                log_p, tokens = log_distribution(own[n].rule, both), list(answers[n])
                total = float(log_p[range(len(tokens)), tokens].sum())
                found[batch[n]] = total, log_p.max(-1).indices.tolist() == tokens
        return [found[index] for index in range(len(pairs))]

    def continuations(self, texts: Sequence[str], params: GenerationParams) -> list[str]:
        pairs = [self.fitted(text, params.max_new_tokens) for text in texts]
        outcomes = self.engine.generate_with(pairs, replace(params, strip=False))
        return [outcome.answer.text for outcome in outcomes]

    def fitted(self, context: str | Tokens, room: int) -> Pair:
        """A context that is too long loses its beginning."""
        codec, start = self.engine.codec, min(-1, room - self.engine.window.size)
        text = context if isinstance(context, str) else codec.decode(context)
        pair = self.pair(text)
        informed, plain = (
            codec.prompt(context if prompt == text else prompt)[start:]
            for prompt in (pair.informed, pair.plain)
        )
        return replace(pair, informed=informed, plain=plain)
