"""The boundary between the values that meet some targets and those that do not."""

import math
from collections.abc import Callable, Hashable, Set
from dataclasses import dataclass
from itertools import pairwise

CLEARLY_NEARER = 0.9
"""A shortfall that is more than this share of another may be smaller by luck alone."""

_FIRST_REACH = 0.04
_HALVINGS, _MOST_TRIED_INSIDE = 3, 30


@dataclass(frozen=True)
class Scale:
    """The values that a search may try."""

    low: float
    high: float
    tolerance: float
    whole: bool
    """Whether they are whole numbers."""

    def between(self, one: float, other: float) -> float | None:
        """A value about half-way, unless the two are close enough already."""
        low, high = sorted((one, other))
        middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
        if self.whole:
            return min(max(round(middle), low + 1), high - 1) if high - low > 1 else None
        size = low if low > 0 else self._size(max(abs(low), abs(high)))
        return float(f"{middle:.5g}") if high - low > self.tolerance * size else None

    def step(self, value: float, towards: float, share: float) -> float:
        """A share further along, and at least to the next value, but not past the end."""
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
        return max(abs(value), self.tolerance * (self.high - self.low) * (self.low <= 0))


def boundary(
    fails: Callable[[float], bool], scale: Scale, safe: float, bold: float, guess: float | None
) -> float:
    """The value nearest to `bold` that does not fail, or else `safe`, which is never tried.

    The search strides out from a `guess` until it has the boundary between two values, and then
    bisects. Failure is taken to set in only once along the range.
    """
    good, bad, reach = safe, bold, _FIRST_REACH
    if guess in (safe, bold):
        guess = scale.step(guess, safe + bold - guess, reach)
    while guess is not None and min(good, bad) < guess < max(good, bad):
        failed = fails(guess)
        good, bad = (good, guess) if failed else (guess, bad)
        guess, reach = scale.step(guess, safe if failed else bold, reach), 2 * reach
    while (middle := scale.between(good, bad)) is not None:
        good, bad = (good, middle) if fails(middle) else (middle, bad)
    # The bold end may be far the dearest to simulate, so it is tried only if the search reaches it.
    return bold if bad == bold and not fails(bold) else good


def foothold(
    missed: Callable[[float], Set[Hashable]],
    shortfall: Callable[[float], float],
    scale: Scale,
    safe: float,
    bold: float,
) -> float | None:
    """Any value that misses no target, where the safe end misses some.

    Where the two ends miss different targets, those can be met only in between, and bisection
    finds where. Otherwise it tries an even grid, and closes in on the value that comes nearest.
    """
    values, grids = [safe], 0
    fresh: list[float] = [bold]
    while fresh and len(values) < _MOST_TRIED_INSIDE:
        if (found := next((value for value in fresh if not missed(value)), None)) is not None:
            return found
        values = sorted([*values, *fresh], reverse=safe > bold)
        gaps = [(one, other) for one, other in pairwise(values) if not missed(one) & missed(other)]
        if not gaps and grids < _HALVINGS:
            gaps, grids = list(pairwise(values)), grids + 1
        elif not gaps:
            best = min(values, key=shortfall)
            if shortfall(best) < CLEARLY_NEARER * min(shortfall(safe), shortfall(bold)):
                gaps = [gap for gap in pairwise(values) if best in gap]
        fresh = [middle for gap in gaps if (middle := scale.between(*gap)) is not None]
    return None
