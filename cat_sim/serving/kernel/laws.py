"""Distributions of time, in the forms that the kernel can draw from."""

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.serving.kernel import state
from cat_sim.serving.kernel.state import KNOT, LAW, NONE, Table
from cat_sim.serving.workload.distributions import (
    Constant,
    Distribution,
    Exponential,
    Lognormal,
    sample,
)
from cat_sim.serving.workload.recorded import Samples

_LEAST_UNIFORM = 2.0**-53
_RELATIVE_ERROR, _SECONDS_ERROR = 1e-8, 1e-12
_FIRST_KNOTS, _MOST_KNOTS = 4097, 500_000


class Laws:
    """Numbers the distributions of one platform, each once however often it is used."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}
        self._rows: list[tuple[int, float, float, int, int]] = []
        self._knots = [np.zeros(0, KNOT)]

    def number(self, times: Distribution | None) -> int:
        if times is None:
            return NONE
        if id(times) not in self._numbers:
            self._numbers[id(times)] = len(self._rows)
            self._rows.append(self._row(times))
        return self._numbers[id(times)]

    def tables(self) -> tuple[Table, Table]:
        """The laws, and their knots."""
        return np.array(self._rows, LAW), np.concatenate(self._knots, dtype=KNOT)

    def _row(self, times: Distribution) -> tuple[int, float, float, int, int]:
        if type(times) is Constant:
            return state.CONSTANT, times.value, 0, 0, 0
        if type(times) is Exponential:
            return state.EXPONENTIAL, times.mean, 0, 0, 0
        if type(times) is Lognormal:
            return state.LOGNORMAL, times.median, times.log_sd, 0, 0
        if type(times) is Samples:
            form, knots = state.SAMPLED, np.zeros(len(times.seconds), KNOT)
            knots["seconds"] = times.seconds
        else:
            form, knots = state.TABULATED, _tabulated(times)
        first = sum(map(len, self._knots))
        self._knots.append(knots)
        return form, 0, 0, first, len(knots)


def _tabulated(times: Distribution) -> Table:
    """A user's quantile function as straight pieces, halved until each is true to eight digits.

    A piece that never gets there, such as one across a jump, is flat.
    """
    shares: Floats = np.linspace(_LEAST_UNIFORM, 1 - _LEAST_UNIFORM, _FIRST_KNOTS)
    seconds = sample(times, shares)
    rough = np.arange(len(shares)) < len(shares) - 1
    while len(at := np.flatnonzero(rough[:-1] & (np.diff(shares) > 4 * _LEAST_UNIFORM))):
        if len(shares) + len(at) > _MOST_KNOTS:
            break
        middles = (shares[at] + shares[at + 1]) / 2
        found = sample(times, middles)
        error = np.abs(found - (seconds[at] + seconds[at + 1]) / 2)
        rough[at] = error > _RELATIVE_ERROR * found + _SECONDS_ERROR
        shares, seconds = np.insert(shares, at + 1, middles), np.insert(seconds, at + 1, found)
        rough = np.insert(rough, at + 1, rough[at])
    knots = np.zeros(len(shares), KNOT)
    knots["share"], knots["seconds"] = shares, seconds
    knots["slope"][:-1] = np.where(rough[:-1], 0, np.diff(seconds) / np.diff(shares))
    return knots
