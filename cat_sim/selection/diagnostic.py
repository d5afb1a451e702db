"""The item rules for a diagnostic test, whose posterior is over profiles of mastery.

With weights w over the profiles c, an item has the probabilities P_c, whose mean is m. Each rule is
a few weighted sums. They are taken about the most probable profile, since plain sums would cancel
to rounding noise once a posterior has settled on it.
"""

from typing import ClassVar

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.draws import StudentDraws
from cat_sim.jit import inlined, kernel
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.selection.base import Rule


class _DiagnosticRule(Rule):
    needs: ClassVar[frozenset[str]] = frozenset({"profiles"})
    deterministic: ClassVar[bool] = True


@register("rule", "gdi")
class GDI(_DiagnosticRule):
    """The G-DINA discrimination index: the posterior variance of an item's success probability."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        right = view.tracker.curves.right
        return _covariances(view.posterior.weights, view.posterior.mode, right, right)


@register("rule", "mpwkl")
class MPWKL(_DiagnosticRule):
    """Modified posterior-weighted Kullback-Leibler information, between all pairs of profiles."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        # KL(p, q) + KL(q, p) = (p - q) (logit p - logit q), so the sum over pairs is a covariance.
        curves = view.tracker.curves
        return _covariances(view.posterior.weights, view.posterior.mode, curves.right, curves.logit)


@register("rule", "pwkl")
class PWKL(_DiagnosticRule):
    """Posterior-weighted Kullback-Leibler information, from the most probable profile."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        curves, weights, mode = view.tracker.curves, view.posterior.weights, view.posterior.mode
        scores = _mean_shifts(weights, mode, curves.logit)
        scores *= -curves.right[mode]
        scores -= _mean_shifts(weights, mode, curves.log_wrong)
        return scores


@register("rule", "jsd")
class JSD(_DiagnosticRule):
    """The Jensen-Shannon divergence: the mutual information of answer and profile, in bits."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        curves, weights, mode = view.tracker.curves, view.posterior.weights, view.posterior.mode
        right, entropy = (_mean_shifts(weights, mode, of) for of in (curves.right, curves.entropy))
        return _mutual_information(right, entropy, mode, curves.right, curves.logit)


@kernel
def _mean_shifts(weights: Floats, modes: Ints, table: Floats) -> Floats:
    """Average a (profiles, J) table over each posterior, less the most probable profile's row."""
    shifts = np.zeros((len(weights), table.shape[1]))
    for row, mode in enumerate(modes):
        for profile, weight in enumerate(weights[row]):
            for item in range(table.shape[1]):
                shifts[row, item] += weight * (table[profile, item] - table[mode, item])
    return shifts


@kernel
def _covariances(weights: Floats, modes: Ints, first: Floats, second: Floats) -> Floats:
    """Compute each item's posterior covariance between two (profiles, J) tables."""
    covariances = np.zeros((len(weights), first.shape[1]))
    for row, mode in enumerate(modes):
        centre = first[mode] + _mean_shifts(weights[row : row + 1], modes[row : row + 1], first)[0]
        for profile, weight in enumerate(weights[row]):
            for item in range(first.shape[1]):
                apart = second[profile, item] - second[mode, item]
                covariances[row, item] += weight * (first[profile, item] - centre[item]) * apart
    return covariances


@kernel
def _mutual_information(
    shifts: Floats, entropy_shifts: Floats, modes: Ints, right: Floats, logit: Floats
) -> Floats:
    """Compute the mutual information H(m) - E[H(P_c)], in bits.

    With P the most probable profile's probability, H(m) - H(P) = -(m - P) logit P - KL(m, P).
    """
    bits = np.empty_like(shifts)
    for row, mode in enumerate(modes):
        for item in range(shifts.shape[1]):
            shift, chance = shifts[row, item], right[mode, item]
            divergence = _relative_entropy(chance, shift) + _relative_entropy(1 - chance, -shift)
            loss = divergence + shift * logit[mode, item] + entropy_shifts[row, item]
            bits[row, item] = loss * (-1 / np.log(2))
    return bits


@inlined
def _relative_entropy(chance: float, shift: float) -> float:
    """Compute m log(m / P) for m = P + shift.

    The last term makes up for the ratio's rounding, which is quicker than calling log1p.
    """
    ratio = 1 + shift / chance
    return (chance + shift) * np.log(ratio) + (shift / chance - (ratio - 1)) * chance
