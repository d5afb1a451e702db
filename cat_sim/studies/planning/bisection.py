"""Finding the boundary between the values that meet some targets and those that do not.

A range has a *safe* end, such as the most workers, and a *risky* end, which is the cheaper one.
"""

import math
from collections.abc import Callable, Hashable, Set
from dataclasses import dataclass
from itertools import pairwise

CLEARLY_NEARER = 0.9
"""A shortfall that is more than this share of another may be smaller by chance alone."""

_FIRST_STRIDE = 0.04
_GRID_HALVINGS = 3
_MAX_TRIED_INSIDE = 30


@dataclass(frozen=True)
class SearchRange:
    """The values that a search may try."""

    low: float
    high: float
    tolerance: float
    whole: bool
    """Whether they are whole numbers."""

    def ends(self, find: str) -> tuple[float, float]:
        """Return the safe end and the risky one, in a search for the `least` or the `most`."""
        return (self.high, self.low) if find == "least" else (self.low, self.high)

    def between(self, one: float, other: float) -> float | None:
        """Return a value about half-way, or None if the two are close enough already."""
        low, high = sorted((one, other))
        middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
        if self.whole:
            return min(max(round(middle), low + 1), high - 1) if high - low > 1 else None
        size = low if low > 0 else self._size(max(abs(low), abs(high)))
        return float(f"{middle:.5g}") if high - low > self.tolerance * size else None

    def step(self, value: float, towards: float, share: float) -> float:
        """Move by a share of the value: at least to the next one, and at most to `towards`."""
        distance = share * self._size(value) / (1 + share * (towards < value))
        if self.whole:
            distance = max(round(distance), 1)
        if distance >= abs(towards - value):
            return towards
        return self.nearest(value + math.copysign(distance, towards - value))

    def nearest(self, value: float) -> float:
        rounded = round(value) if self.whole else float(f"{value:.5g}")
        return min(max(rounded, self.low), self.high)

    def _size(self, value: float) -> float:
        """Return what a relative distance is a share of. In a range with 0, it stays above 0."""
        return max(abs(value), self.tolerance * (self.high - self.low) * (self.low <= 0))


def find_boundary(
    fails: Callable[[float], bool],
    values: SearchRange,
    safe: float,
    risky: float,
    guess: float | None,
) -> float:
    """Find the value nearest to `risky` that does not fail, or else `safe`, which is never tried.

    The search strides out from a `guess` until it has the boundary between two values, and then
    bisects. Failure is taken to set in only once along the range.
    """
    good, bad, stride = safe, risky, _FIRST_STRIDE
    if guess in (safe, risky):
        guess = values.step(guess, safe + risky - guess, stride)
    while guess is not None and min(good, bad) < guess < max(good, bad):
        failed = fails(guess)
        good, bad = (good, guess) if failed else (guess, bad)
        guess, stride = values.step(guess, safe if failed else risky, stride), 2 * stride
    while (middle := values.between(good, bad)) is not None:
        good, bad = (good, middle) if fails(middle) else (middle, bad)
    # The risky end may be far the slowest to simulate, so it is tried last, and only if need be.
    return risky if bad == risky and not fails(risky) else good


def find_feasible(
    missed: Callable[[float], Set[Hashable]],
    shortfall: Callable[[float], float],
    values: SearchRange,
    safe: float,
    risky: float,
) -> float | None:
    """Find any value that misses no target, where the safe end misses some.

    Where the two ends miss different targets, those can be met only in between, and bisection
    finds where. Otherwise it tries an even grid, and closes in on the value that comes nearest.
    """
    tried, untried, halvings = [safe], [risky], 0
    while untried and len(tried) < _MAX_TRIED_INSIDE:
        if (found := next((value for value in untried if not missed(value)), None)) is not None:
            return found
        tried = sorted([*tried, *untried], reverse=safe > risky)
        gaps = [(one, other) for one, other in pairwise(tried) if not missed(one) & missed(other)]
        if not gaps and halvings < _GRID_HALVINGS:
            gaps, halvings = list(pairwise(tried)), halvings + 1
        elif not gaps:
            best = min(tried, key=shortfall)
            if shortfall(best) < CLEARLY_NEARER * min(shortfall(safe), shortfall(risky)):
                gaps = [gap for gap in pairwise(tried) if best in gap]
        untried = [middle for gap in gaps if (middle := values.between(*gap)) is not None]
    return None
