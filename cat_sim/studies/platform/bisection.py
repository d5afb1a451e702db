"""The boundary between the values that meet some targets and those that do not."""

import math
from collections.abc import Callable, Hashable, Set

Missed = Callable[[float], Set[Hashable]]
"""The targets that a value misses. Each is taken to change only once along the range."""


def boundary(missed: Missed, safe: float, bold: float, tolerance: float | None) -> float | None:
    """The value nearest to `bold` that misses nothing. Without a tolerance, a whole number.

    A target that is missed even at `safe`, such as a limit on cost, can only be met nearer to
    `bold`, so it does not steer the search. It is checked at the end.
    """
    regardless, good, bad = missed(safe), safe, bold
    if regardless and regardless & missed(bold):
        return None
    while (middle := _between(good, bad, tolerance, abs(bold - safe))) is not None:
        good, bad = (middle, bad) if missed(middle) <= regardless else (good, middle)
    # The bold end may be far the dearest to simulate, so it is tried only if the search reaches it.
    if bad == bold and missed(bold) <= regardless:
        good = bold
    return None if missed(good) else good


def _between(one: float, other: float, tolerance: float | None, whole_range: float) -> float | None:
    low, high = sorted((one, other))
    middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
    if tolerance is None:
        return min(max(round(middle), low + 1), high - 1) if high - low > 1 else None
    scale = low if low > 0 else max(abs(low), abs(high), tolerance * whole_range)
    return float(f"{middle:.5g}") if high - low > tolerance * scale else None
