"""The one edit loop: each edit with all of its probes."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from time import perf_counter

from disco_edit.datasets.records import Edit, Kind, Probe, facts_of
from disco_edit.decoding.pairs import Outcome, Pair
from disco_edit.decoding.rules import Rule
from disco_edit.editor import Editor
from disco_edit.evaluation.edits.cases import Case, Contrast, Phase
from disco_edit.evaluation.edits.protocols import EditProtocol, ProbeChunk
from disco_edit.evaluation.runner import Rows, chunk_size, chunked
from disco_edit.methods.base import Query
from disco_edit.methods.weights.base import DeltaMethod, WeightMethod

logger = logging.getLogger(__name__)

_CHUNK_OF_DELTAS = 8  # edits whose weight deltas are computed together


@dataclass
class Plan:
    edit: Edit
    probes: list[tuple[Kind, str, Probe]]
    forced: list[tuple[Kind, str, str]]
    """For each prompt of the success scores, the new answer and then the old one."""
    pairs: list[Pair] = field(default_factory=list)
    """One for each probe, and then one for each forced answer."""
    queries: list[Query] = field(default_factory=list)

    def targets(self) -> list[str]:
        """For each probe, the edit's target if the probe asks for that."""
        own = "reliability", "generality"
        return [self.edit.target.strip() if kind in own else "" for kind, *_ in self.probes]

    def lengths(self, editor: Editor, protocol: EditProtocol) -> list[int]:
        forced = (editor.engine.codec.answer(text, editor.setup.chat) for *_, text in self.forced)
        golds = (probe.answers for *_, probe in self.probes)
        return [*map(protocol.answer_length, golds, self.targets()), *map(len, forced)]


def plan(
    editor: Editor, edits: Sequence[Edit], protocol: EditProtocol, sequential: bool, success: bool
) -> list[Plan]:
    plans, places = [], []
    queries: list[Query] = []
    for written in edits:
        edit = written if editor.keeps_spaces else written.stripped()
        probes = [one for one in edit.probes() if protocol.can_ask(one[2].answers)]
        contrasts = edit.contrasts() if success else ()
        forced = [(kind, text, a) for kind, text, old in contrasts for a in (edit.target, old)]
        plans.append(Plan(written, probes, forced))
        asked = [(kind, p.prompt) for kind, _, p in probes] + [(k, text) for k, text, _ in forced]
        numbers = {one: len(queries) + n for n, one in enumerate(dict.fromkeys(asked))}
        places.append([numbers[one] for one in asked])
        shown = edit.shown(editor.config.generating)
        queries += [Query.probe(text, kind, shown, recall=sequential) for kind, text in numbers]
    queries = editor.recalled(queries)
    pairs = editor.pairs(queries)
    for one, own in zip(plans, places, strict=True):
        one.pairs, one.queries = [pairs[n] for n in own], [queries[n] for n in own]
    return plans


def edit_chunks(count: int, editor: Editor) -> list[range]:
    """An edited copy of the model serves one edit at a time."""
    if not _edits_singly(editor):
        return chunked(count, chunk_size(editor.engine))
    return chunked(count, _CHUNK_OF_DELTAS if isinstance(editor.method, DeltaMethod) else 1)


def _edits_singly(editor: Editor) -> bool:
    return isinstance(editor.method, WeightMethod) and not editor.method.applied


def evaluate(
    editor: Editor, edits: Sequence[Edit], protocol: EditProtocol, sequential: bool = False
) -> Iterator[Case]:
    """Yield each edit's case, in order."""
    chunks = [[edits[n] for n in chunk] for chunk in edit_chunks(len(edits), editor)]
    for rows in evaluate_chunks(editor, chunks, protocol, sequential):
        yield from (case for [case] in rows)


def evaluate_chunks(
    editor: Editor,
    chunks: Sequence[Sequence[Edit]],
    protocol: EditProtocol,
    sequential: bool,
    other_rules: Sequence[Rule] = (),
    success: bool = False,
) -> Iterator[Rows[Case]]:
    """Yield each chunk's cases, under the method's own rule and then under the other rules.

    In a `sequential` run the editor holds all edits already, and is not told which one a probe
    tests. A prompt that cannot fit is refused before the first chunk runs.
    """
    started = perf_counter()
    plans = [plan(editor, chunk, protocol, sequential, success) for chunk in chunks]
    every = [one for chunk in plans for one in chunk]
    if skipped := sum(len(list(one.edit.probes())) - len(one.probes) for one in every):
        logger.warning("%d locality probe(s) have no answer to force, and are left out.", skipped)
    lengths = [length for one in every for length in one.lengths(editor, protocol)]
    fitted = iter(editor.engine.fit([pair for one in every for pair in one.pairs], lengths))
    for one in every:
        one.pairs = list(islice(fitted, len(one.pairs)))
    preparing, started = (perf_counter() - started) / max(1, len(every)), perf_counter()

    rules = [None, *other_rules]
    asked = (_asked([(one, rule) for rule in rules for one in chunk]) for chunk in plans)
    if _edits_singly(editor):  # reading ahead would drop a chunk's deltas while they are needed
        answered: Iterator[list[Outcome]] = (o for chunk in asked for o in protocol.ask([chunk]))
    else:
        answered = protocol.ask(asked)
    for chunk, outcomes in zip(plans, map(iter, answered), strict=True):
        seconds = preparing + (perf_counter() - started) / len(chunk)
        cases = [_case(one, outcomes, protocol, seconds) for _ in rules for one in chunk]
        cases = [
            replace(case, contrasts=_contrasts(one, outcomes))
            for case, one in zip(cases, chunk * len(rules), strict=True)
        ]
        yield [cases[number :: len(chunk)] for number in range(len(chunk))]
        started = perf_counter()


def _asked(plans: Sequence[tuple[Plan, Rule | None]]) -> ProbeChunk:
    """A question that no edit touches goes to the unedited model under every rule."""
    pairs, golds, targets, forced = [], [], [], []
    for one, rule in plans:
        own = [p if p.unedited or rule is None else replace(p, rule=rule) for p in one.pairs]
        pairs += own[: len(one.probes)]
        golds += [probe.answers for *_, probe in one.probes]
        targets += one.targets()
        forced += [(p, f[2]) for p, f in zip(own[len(one.probes) :], one.forced, strict=True)]
    return ProbeChunk(pairs, golds, targets, forced)


def _contrasts(plan: Plan, outcomes: Iterator[Outcome]) -> list[Contrast]:
    likelihoods = (outcome.log_likelihoods or () for outcome in islice(outcomes, len(plan.forced)))
    means = [[round(value, 6) for value in both] for both in likelihoods]
    both = zip(plan.forced[::2], means[::2], means[1::2], strict=True)
    return [
        Contrast(kind=kind, prompt=prompt, new=new[0], old=old[0], pre_new=new[1], pre_old=old[1])
        for (kind, prompt, _), new, old in both
    ]


def _case(plan: Plan, outcomes: Iterator[Outcome], protocol: EditProtocol, seconds: float) -> Case:
    pre: Phase = defaultdict(list)
    post: Phase = defaultdict(list)
    asked = zip(plan.probes, plan.queries, outcomes, strict=False)
    for (kind, group, probe), query, outcome in asked:
        key, answers, original = (kind, group), probe.answers, outcome.original
        assert original is not None
        if kind == "locality":
            result = protocol.against_original(outcome.answer, original, answers)
        else:
            result = protocol.against_gold(outcome.answer, answers)
            pre[key].append(protocol.against_gold(original, answers))
        result.divergence = outcome.divergence and round(outcome.divergence, 4)
        result.trace = [
            (t.token, round(t.informed, 4), t.plain and round(t.plain, 4), ", ".join(t.marks))
            for t in outcome.trace
        ]
        if query.candidates is not None:
            result.facts = [str(fact) for fact in query.facts]
            result.found = {str(fact) for fact in facts_of([plan.edit])} <= set(result.facts)
        post[key].append(result)
    return Case(protocol.name, dict(pre), dict(post), plan.edit, seconds)
