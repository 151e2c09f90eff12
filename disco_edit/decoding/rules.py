"""The decoding rules: pure functions from two log-distributions to scores, and their names."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from disco_edit.core.errors import InputError
from disco_edit.core.settings import resolve

_LOG_ZERO = -1e4  # replaces log 0, so that a difference of two zeros is not NaN
_MAX_ALPHA = 1_000_000  # far below where a score would overflow float32

_signature = lru_cache(inspect.signature)  # it is read at every step


class Masks(NamedTuple):
    """Each row's token sets, as booleans of shape (rows, vocabulary)."""

    outdated: Tensor
    """V_out: the tokens of the original model's answer."""
    target: Tensor
    """V_edit: the tokens of the edit's target."""


def disco(
    informed: Tensor,
    plain: Tensor,
    masks: Masks,
    alpha: float = 1.0,
    clamp_outdated: bool = True,
    clamp_target: bool = True,
) -> Tensor:
    """DISCO, Eq. 5-8: p_edited + α·Δ, where Δ = min(0, Δ) on V_out ∪ V_edit."""
    p_edited, p_original = informed.exp(), plain.exp()
    delta = p_edited - p_original
    clamped = (masks.outdated & clamp_outdated) | (masks.target & clamp_target)
    return p_edited + alpha * torch.where(clamped, delta.clamp(max=0), delta)


def disco_marks(
    informed: Tensor,
    plain: Tensor,
    masks: Masks,
    clamp_outdated: bool = True,
    clamp_target: bool = True,
) -> dict[str, Tensor]:
    """The tokens whose gain each of DISCO's clamps held back."""
    gains = informed > plain
    return {
        "outdated clamp": gains & masks.outdated & clamp_outdated,
        "target clamp": gains & masks.target & clamp_target,
    }


def regular(informed: Tensor, plain: Tensor, masks: Masks) -> Tensor:
    """The informed stream alone: log p2."""
    return informed


def closed_book(informed: Tensor, plain: Tensor, masks: Masks) -> Tensor:
    """The plain stream alone: log p1."""
    return plain


def cd(informed: Tensor, plain: Tensor, masks: Masks) -> Tensor:
    """Contrastive decoding: g, among the tokens with p2 ≥ 0.1·max p2."""
    plausible = informed >= math.log(0.1) + informed.amax(-1, keepdim=True)
    return torch.where(plausible, _gain(informed, plain), -math.inf)


def cad(informed: Tensor, plain: Tensor, masks: Masks, alpha: float | Tensor = 1.0) -> Tensor:
    """Context-aware decoding: log p2 + α·g."""
    return informed + alpha * _gain(informed, plain)


def adacad(informed: Tensor, plain: Tensor, masks: Masks) -> Tensor:
    """AdaCAD: CAD with α = JSD(p1, p2) at each step."""
    middle = torch.logaddexp(informed, plain) - math.log(2)
    jsd = (_kl(informed, middle) + _kl(plain, middle)) / 2
    return cad(informed, plain, masks, alpha=jsd[:, None])


def coiecd(
    informed: Tensor,
    plain: Tensor,
    masks: Masks,
    alpha: float = 1.0,
    lam: float = 0.25,
    lower_bound: bool = True,
    upper_bound: bool = True,
) -> Tensor:
    """COIECD, Eq. 12: log p1 + α·g within the bounds, log p2 + α·g outside them."""
    conflict = coiecd_marks(informed, plain, masks, lam, lower_bound, upper_bound)["conflict"]
    return torch.where(conflict, informed, _finite(plain)) + alpha * _gain(informed, plain)


def coiecd_marks(
    informed: Tensor,
    plain: Tensor,
    masks: Masks,
    lam: float = 0.25,
    lower_bound: bool = True,
    upper_bound: bool = True,
) -> dict[str, Tensor]:
    """COIECD, Eq. 5-7: the tokens whose p_δ lies outside [min p_δ / λ, λ·max p_δ].

    log p_δ is I = −log p2 less a constant of the row (H1 and the softmax's normaliser),
    and the constant appears on both sides of each comparison.
    """
    information = -_finite(informed)
    above = information > information.amax(-1, keepdim=True) + math.log(lam)
    below = information < information.amin(-1, keepdim=True) - math.log(lam)
    below &= below.sum(-1, keepdim=True) > 1
    return {"conflict": (below & lower_bound) | (above & upper_bound)}


def divergence(informed: Tensor, plain: Tensor) -> Tensor:
    """DISCO, Eq. 4: ½KL(p‖q) + ½KL(q‖p) for each row, in nats."""
    return _sum((informed.exp() - plain.exp()) * _gain(informed, plain)) / 2


def _gain(informed: Tensor, plain: Tensor) -> Tensor:
    """g = log p2 − log p1."""
    return _finite(informed) - _finite(plain)


def _kl(log_p: Tensor, log_q: Tensor) -> Tensor:
    return _sum(log_p.exp() * _gain(log_p, log_q))


def _sum(terms: Tensor) -> Tensor:
    """Over the vocabulary. torch splits a lone row among its threads, which moves the last bit."""
    return terms.expand(2, *terms.shape).sum(-1)[0]


def _finite(log_p: Tensor) -> Tensor:
    return log_p.float().clamp(min=_LOG_ZERO)


@dataclass(frozen=True)
class Rule:
    """A function `(informed, plain, masks, **options) -> scores`, bound to its options."""

    function: Callable[..., Tensor]
    scale: Literal["log", "probability"] = "log"
    """Whether the scores are logits, or probabilities that may have left [0, 1]."""
    reads_plain: bool = True
    """When false, generation runs the informed stream alone."""
    reads_outdated: bool = False
    """When true, generation first writes the original answer, to fill `masks.outdated`."""
    marker: Callable[..., dict[str, Tensor]] | None = None
    """Labels the tokens that the rule treats apart, for explanations."""
    options: tuple[tuple[str, Any], ...] = ()

    def __call__(self, informed: Tensor, plain: Tensor, masks: Masks) -> Tensor:
        return self.function(informed, plain, masks, **_taken(self.function, dict(self.options)))

    def marks(self, informed: Tensor, plain: Tensor, masks: Masks) -> dict[str, Tensor]:
        if self.marker is None:
            return {}
        return self.marker(informed, plain, masks, **_taken(self.marker, dict(self.options)))

    def defaults(self) -> dict[str, Any]:
        """The options that the function takes, with the values that it gives them."""
        _, _, _, *options = inspect.signature(self.function).parameters.values()
        return {o.name: o.default for o in options if o.default is not o.empty}

    def logits(self, scores: Tensor) -> Tensor:
        """Scores as logits, so that a softmax clips and renormalises probabilities."""
        return scores if self.scale == "log" else scores.clamp(min=0).log()

    def probabilities(self, scores: Tensor) -> Tensor:
        """Scores as the result files report them. DISCO's stay unnormalised, like its authors'."""
        return scores.softmax(-1) if self.scale == "log" else scores


RULES = {
    "disco": Rule(disco, "probability", reads_outdated=True, marker=disco_marks),
    "regular": Rule(regular, reads_plain=False),
    "closed-book": Rule(closed_book),
    "cd": Rule(cd),
    "cad": Rule(cad),
    "adacad": Rule(adacad),
    "coiecd": Rule(coiecd, marker=coiecd_marks),
}


def get_rule(name: str, **options: Any) -> Rule:
    """The rule of this name or `module:object`, bound to those options that it takes."""
    if not 0 <= options.get("alpha", 0) <= _MAX_ALPHA:
        raise InputError(f"alpha must be 0 or more, up to {_MAX_ALPHA}, not {options['alpha']}.")
    if not 0 < options.get("lam", 1) <= 1:
        raise InputError(f"lam (λ) must lie in (0, 1], not {options['lam']}.")
    rule = resolve(name, RULES, "decoder")
    if not isinstance(rule, Rule):
        rule = Rule(rule, reads_outdated=True)
    try:
        bound = _taken(rule.function, dict(rule.options) | options)
        inspect.signature(rule.function).bind("informed", "plain", "masks", **bound)
    except TypeError as error:
        raise InputError(
            f"The decoder {name!r} must be a function (informed, plain, masks) -> scores: {error}."
        ) from error
    return replace(rule, options=tuple(bound.items()))


def _taken(function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    parameters = _signature(function).parameters
    return {name: value for name, value in options.items() if name in parameters}
