"""Item rules and a stop for a diagnostic test, whose posterior is over profiles of mastery.

With weights w over the profiles c, an item has the probabilities P_c, whose mean is m. Each rule is
a few weighted sums. They are taken about the most probable profile, since plain sums would cancel
to rounding noise once a posterior has settled on it.
"""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.options import Options
from cat_sim.draws import StudentDraws
from cat_sim.jit import kernel, leaf
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.selection.stopping import _WhenSettled

_PROFILES = frozenset({"profiles"})


class _DiagnosticRule(Options):
    needs: ClassVar[frozenset[str]] = _PROFILES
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
        return _information(right, entropy, mode, curves.right, curves.logit)


@register("stop", "posterior")
class PosteriorStop(_WhenSettled):
    """Once one profile of mastery is probable enough."""

    needs: ClassVar[frozenset[str]] = _PROFILES

    probability: Annotated[float, Field(gt=0, lt=1)] = 0.8
    """The posterior probability that the most probable profile must reach."""

    def done(self, view: View) -> Mask:
        watched = np.isin(view.bank.concepts, self.concepts or view.bank.concepts)
        certain = view.posterior.certainty(watched) >= self.probability
        return certain & (view.step >= self.min_length)


@kernel
def _mean_shifts(weights: Floats, modes: Ints, table: Floats) -> Floats:
    """(B, J) posterior means of a (profiles, J) table, less the most probable profile's row."""
    shifts = np.zeros((len(weights), table.shape[1]))
    for row, mode in enumerate(modes):
        for profile, weight in enumerate(weights[row]):
            for item in range(table.shape[1]):
                shifts[row, item] += weight * (table[profile, item] - table[mode, item])
    return shifts


@kernel
def _covariances(weights: Floats, modes: Ints, first: Floats, second: Floats) -> Floats:
    """(B, J) posterior covariances of two (profiles, J) tables."""
    covariances = np.zeros((len(weights), first.shape[1]))
    for row, mode in enumerate(modes):
        centre = first[mode] + _mean_shifts(weights[row : row + 1], modes[row : row + 1], first)[0]
        for profile, weight in enumerate(weights[row]):
            for item in range(first.shape[1]):
                apart = second[profile, item] - second[mode, item]
                covariances[row, item] += weight * (first[profile, item] - centre[item]) * apart
    return covariances


@kernel
def _information(
    shifts: Floats, entropy_shifts: Floats, modes: Ints, right: Floats, logit: Floats
) -> Floats:
    """With P the most probable profile's: H(m) - H(P) = -(m - P) logit P - KL(m, P)."""
    bits = np.empty_like(shifts)
    for row, mode in enumerate(modes):
        for item in range(shifts.shape[1]):
            shift, chance = shifts[row, item], right[mode, item]
            divergence = _surprise(chance, shift) + _surprise(1 - chance, -shift)
            loss = divergence + shift * logit[mode, item] + entropy_shifts[row, item]
            bits[row, item] = loss * (-1 / np.log(2))
    return bits


@leaf
def _surprise(chance: float, shift: float) -> float:
    """m log(m / P) for m = P + shift. The last term undoes the ratio's rounding: log1p is slow."""
    ratio = 1 + shift / chance
    return (chance + shift) * np.log(ratio) + (shift / chance - (ratio - 1)) * chance
