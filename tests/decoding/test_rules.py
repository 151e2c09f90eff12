"""Seeded properties of the rules, on random distributions."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import coiecd_scores, disco_scores
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy

from disco_edit.core.errors import InputError
from disco_edit.decoding import get_rule, rules
from disco_edit.decoding.distributions import log_probabilities
from disco_edit.decoding.rules import RULES, Masks

SHAPE = (3, 40)
alphas = st.floats(0, 8)


@st.composite
def streams(draw, sharpest=6, zeros=False, dtype=torch.float32):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**32)))
    logits = torch.randn(2, *SHAPE, generator=generator) * draw(st.floats(0.1, sharpest))
    if zeros:
        logits[..., 1:][torch.rand(logits[..., 1:].shape, generator=generator) < 0.5] = -math.inf
    informed, plain = (log_probabilities(side.to(dtype)) for side in logits)
    return informed, plain, Masks(*(torch.rand(2, *SHAPE, generator=generator) < 0.2))


@given(streams(), alphas)
def test_a_clamped_token_never_gains(drawn, alpha):
    informed, _, masks = drawn
    clamped = masks.outdated | masks.target
    assert (rules.disco(*drawn, alpha) <= informed.exp())[clamped].all()


@given(streams(), alphas, st.booleans(), st.booleans())
def test_disco_is_its_equations_with_each_clamp_on_or_off(drawn, alpha, outdated, target):
    informed, plain, masks = drawn
    scores = rules.disco(*drawn, alpha, outdated, target)
    for row in range(len(scores)):
        sets = [masks.outdated[row]] * outdated + [masks.target[row]] * target
        clamped = [int(token) for mask in sets for token in mask.nonzero()]
        expected = disco_scores(informed[row].exp(), plain[row].exp(), clamped, alpha)
        torch.testing.assert_close(scores[row], expected)


@given(streams())
def test_disco_marks_exactly_the_tokens_that_a_clamp_changed(drawn):
    changed = rules.disco(*drawn) != rules.disco(*drawn, clamp_outdated=False, clamp_target=False)
    marks = rules.disco_marks(*drawn)
    assert torch.equal(marks["outdated clamp"] | marks["target clamp"], changed)


@given(streams(), alphas, st.floats(0.01, 0.99))
def test_coiecd_is_its_equations(drawn, alpha, lam):
    informed, plain, _ = drawn
    for scores, p2, p1 in zip(rules.coiecd(*drawn, alpha, lam), informed, plain, strict=True):
        expected = coiecd_scores(p1.double().exp(), p2.double().exp(), alpha, lam)
        torch.testing.assert_close(scores.double(), expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("lower", "upper", "conflicting"),
    [(True, True, [0, 1, 4]), (True, False, [0, 1]), (False, True, [4]), (False, False, [])],
)
def test_each_bound_of_coiecd_switches_off(lower, upper, conflicting):
    p2 = torch.tensor([[0.6, 0.3, 0.06, 0.039, 0.001]]).log()
    rule = get_rule("coiecd", lower_bound=lower, upper_bound=upper)
    assert rule.marks(p2, p2, None)["conflict"][0].nonzero().flatten().tolist() == conflicting


@given(streams())
def test_adacad_weighs_by_the_jensen_shannon_divergence(drawn):
    for scores, p2, p1 in zip(rules.adacad(*drawn), *drawn[:2], strict=True):
        weight = jensenshannon(p1.double().exp(), p2.double().exp()) ** 2
        torch.testing.assert_close(scores, p2 + weight * (p2 - p1), atol=1e-4, rtol=1e-4)


@given(streams())
def test_cd_picks_the_greatest_ratio_among_plausible_tokens(drawn):
    for scores, p2, p1 in zip(rules.cd(*drawn), drawn[0].exp(), drawn[1].exp(), strict=True):
        plausible = [token for token, p in enumerate(p2) if p >= 0.1 * p2.max()]
        assert scores.argmax() == max(plausible, key=lambda token: p2[token] / p1[token])


@given(streams())
def test_divergence_is_the_mean_of_both_kl_divergences(drawn):
    p, q = (side.double().exp() for side in drawn[:2])
    expected = (entropy(p, q, axis=1) + entropy(q, p, axis=1)) / 2
    assert rules.divergence(*drawn[:2]).tolist() == pytest.approx(expected, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("name", RULES)
@given(drawn=streams(sharpest=3000, zeros=True, dtype=torch.float16), alpha=alphas)
def test_no_rule_gives_nan_in_float16_or_with_zeros(name, drawn, alpha):
    rule = get_rule(name, alpha=alpha)
    scores = rule(*drawn)
    assert scores.dtype == torch.float32
    assert not scores.isnan().any()
    assert rule.logits(scores).softmax(-1).isfinite().all()


def test_negative_scores_are_clipped_before_sampling():
    informed, plain = torch.tensor([[[0.4, 0.6, 0.0]], [[0.0, 0.6, 0.4]]]).log()
    everything = torch.ones(1, 3, dtype=torch.bool)
    rule = get_rule("disco", alpha=5)
    logits = rule.logits(rule(informed, plain, Masks(everything, everything)))
    assert logits.softmax(-1)[0].tolist() == pytest.approx([0.4, 0.6, 0.0])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cad", {"alpha": -1}, "alpha must be"),
        ("cad", {"alpha": math.nan}, "alpha must be"),
        ("coiecd", {"lam": 0}, r"\(0, 1\]"),
        ("coiecd", {"lam": 1.01}, r"\(0, 1\]"),
        ("coicd", {}, "Did you mean 'coiecd'"),
        ("no_such_module:rule", {}, "PYTHONPATH"),
        ("math:sqrt", {}, "must be a function"),
    ],
)
def test_a_wrong_rule_or_option_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        get_rule(name, **options)


def test_the_number_of_threads_changes_no_bit_of_a_lone_rows_figures():
    """Shards get fewer threads than one process does, and must write the same file."""
    drawn = torch.randn(8, 2, 1, 50_257, generator=torch.Generator().manual_seed(0))
    usual, found = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            sides = drawn.log_softmax(-1)
            found.append([[rules.divergence(*own), rules.adacad(*own, None)] for own in sides])
    finally:
        torch.set_num_threads(usual)
    torch.testing.assert_close(*found, rtol=0, atol=0)
