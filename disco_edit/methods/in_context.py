"""DISCO and IKE: the edit goes into the prompt, after retrieved demonstrations."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence

from disco_edit.datasets.records import Edit
from disco_edit.decoding.pairs import Pair
from disco_edit.decoding.rules import get_rule
from disco_edit.devices import pick_device
from disco_edit.methods.base import Query, Setup
from disco_edit.methods.hparams import DISCOHyperParams, IKEHyperParams, InContextHyperParams
from disco_edit.recall.encoder import Encoder, load_encoder


def demonstrations(edit: Edit) -> Iterator[str]:
    """A record's demonstrations ask its prompt, its paraphrase and an unrelated question."""
    shown = [(edit.prompt, edit.target)]
    if edit.rephrase:
        shown.append((edit.rephrase, edit.target))
    unrelated = (probe for group in edit.locality.values() for probe in group if probe.answers)
    if probe := next(unrelated, None):
        shown.append((probe.prompt, probe.answers[0]))
    for prompt, answer in shown:
        yield f"New Fact: {edit.prompt} {edit.target}\nPrompt: {prompt} {answer}"


class Pool:
    def __init__(self, records: Sequence[Edit], encoder: Encoder, ending: str) -> None:
        self._encoder = encoder
        self._texts: list[str] = []
        self._by_prompt: dict[str, list[int]] = defaultdict(list)
        for record in records:
            for text in demonstrations(record):
                self._by_prompt[record.prompt].append(len(self._texts))
                self._texts.append(text + ending)
        self._vectors = encoder.embed_cached(self._texts)

    def nearest(self, queries: Sequence[tuple[str, str | None]], k: int) -> list[tuple[str, ...]]:
        """For each (text, prompt), the `k` demonstrations nearest to the text, nearest first.

        Those from a record with that prompt are left out.
        """
        distinct = list(dict.fromkeys(queries))
        cosines = self._encoder.embed([text for text, _ in distinct]) @ self._vectors.T
        found = {}
        for query, row in zip(distinct, cosines, strict=True):
            barred = self._by_prompt.get(query[1] or "", [])
            row[barred] = -2
            best = row.topk(min(k, len(self._texts) - len(barred))).indices.tolist()
            found[query] = tuple(self._texts[index] for index in best)
        return [found[query] for query in queries]


class InContextMethod(ABC):
    ending: str
    """What follows each demonstration."""

    def __init__(self, hparams: InContextHyperParams, setup: Setup) -> None:
        self.hparams = hparams
        self._setup = setup
        self._rule = get_rule(hparams.decoder, **hparams.rule_options())
        self._pool = None
        if hparams.k and hparams.use_icl_examples and setup.pool:
            encoder = load_encoder(hparams.sentence_model_name, pick_device(hparams.device))
            self._pool = Pool(setup.pool, encoder, self.ending)

    @abstractmethod
    def prompt(self, query: Query) -> str:
        """What the edited stream sees after the demonstrations."""

    @abstractmethod
    def search(self, query: Query) -> str:
        """The text that demonstrations should resemble."""

    def pairs(self, queries: Sequence[Query]) -> list[Pair]:
        return [
            Pair(
                informed=self._setup.framed(self.prompt(query), query.earlier),
                plain=self._setup.original(
                    query.prompt, self.hparams.original_template, query.earlier
                ),
                rule=self._rule,
                target=query.facts[0].target,
                demonstrations=demonstrations,
                outdated_from=self._setup.outdated_from(query),
                own_prefix=self.hparams.original_prefix == "own",
            )
            for query, demonstrations in zip(queries, self._demonstrations(queries), strict=True)
        ]

    def _demonstrations(self, queries: Sequence[Query]) -> list[tuple[str, ...]]:
        if self._pool is None or not queries:
            return [()] * len(queries)
        # Should the pool hold the test record itself, it would show the probes' answers.
        generating = self._setup.generating
        searches = [(self.search(q), q.facts[0].prompt if generating else None) for q in queries]
        return self._pool.nearest(searches, self.hparams.k)


class DISCO(InContextMethod):
    """Sun et al. 2024."""

    hparams_class = DISCOHyperParams
    hparams: DISCOHyperParams
    ending = "\n"

    def prompt(self, query: Query) -> str:
        if not self.hparams.paraphrase:
            return _new_fact(query, query.without_aliases)
        fact, paraphrase = query.facts[0], query.record and query.record.rephrase
        return (
            f"{_new_facts(query)}"
            f"First Prompt: {_stated(paraphrase or fact.prompt, fact.target)}\n"
            f"Second Prompt: {query.without_aliases}"
        )

    def search(self, query: Query) -> str:
        by_question = query.kind in (None, "portability")
        return _new_fact(query, query.without_aliases if by_question else query.facts[0].prompt)


class IKE(InContextMethod):
    """Zheng et al. 2023, with EasyEdit's prompt."""

    hparams_class = IKEHyperParams
    ending = "\n\n"

    def prompt(self, query: Query) -> str:
        return _new_fact(query, query.without_aliases)

    def search(self, query: Query) -> str:
        return _new_fact(query, query.facts[0].prompt) + self.ending


def _new_fact(query: Query, question: str) -> str:
    return f"{_new_facts(query)}Prompt: {question}"


def _new_facts(query: Query) -> str:
    stated = (_stated(query.marked(fact.prompt), fact.target) for fact in query.facts)
    return "".join(f"New Fact: {fact}\n" for fact in stated)


def _stated(prompt: str, target: str) -> str:
    return f"{prompt} {target}" if target else prompt
