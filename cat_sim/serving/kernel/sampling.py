"""Random times, which the kernel draws when it needs them, by the inverse transform."""

from math import copysign, exp, floor, log, log1p, sqrt

import numpy as np

from cat_sim.draws import subkey, uniform_at
from cat_sim.serving.kernel.compiling import kernel_helper
from cat_sim.serving.kernel.state import CONSTANT, EMPIRICAL, EXPONENTIAL, LOGNORMAL, KernelState

# Wichura's algorithm AS 241 (1988): three ratios of polynomials, with the highest power first.
# fmt: off
_RATIOS = np.array([
    [[2509.0809287301226727, 33430.575583588128105, 67265.770927008700853, 45921.953931549871457,
      13731.693765509461125, 1971.5909503065514427, 133.14166789178437745, 3.387132872796366608],
     [5226.495278852854561, 28729.085735721942674, 39307.89580009271061, 21213.794301586595867,
      5394.1960214247511077, 687.1870074920579083, 42.313330701600911252, 1.0]],
    [[7.7454501427834140764e-4, 0.0227238449892691845833, 0.24178072517745061177,
      1.27045825245236838258, 3.64784832476320460504, 5.7694972214606914055,
      4.6303378461565452959, 1.42343711074968357734],
     [1.05075007164441684324e-9, 5.475938084995344946e-4, 0.0151986665636164571966,
      0.14810397642748007459, 0.68976733498510000455, 1.6763848301838038494,
      2.05319162663775882187, 1.0]],
    [[2.01033439929228813265e-7, 2.71155556874348757815e-5, 0.0012426609473880784386,
      0.026532189526576123093, 0.29656057182850489123, 1.7848265399172913358,
      5.4637849111641143699, 6.6579046435011037772],
     [2.04426310338993978564e-15, 1.4215117583164458887e-7, 1.8463183175100546818e-5,
      7.868691311456132591e-4, 0.0148753612908506148525, 0.13692988092273580531,
      0.59983220655588793769, 1.0]],
])
# fmt: on


@kernel_helper
def uniform(key: np.uint64, student: int, fork: int, index: int) -> float:
    """Return `draws.of(purpose, student).fork(fork).at(index)`, given the purpose's key."""
    return student_uniform(subkey(key, student), fork, index)


@kernel_helper
def student_uniform(key: np.uint64, student: int, index: int) -> float:
    """Return `draws.of(purpose, student).at(index)`, given the purpose's key."""
    return uniform_at(subkey(key, student), index)


@kernel_helper
def quantile(s: KernelState, row: int, share: float) -> float:
    """Return the seconds that a share of a distribution's draws fall below."""
    distribution = s.distributions[row]
    if distribution.family == CONSTANT:
        return distribution.scale
    if distribution.family == EXPONENTIAL:
        return -distribution.scale * log1p(-share)
    if distribution.family == LOGNORMAL:
        return distribution.scale * exp(distribution.sigma * normal_quantile(share))
    low, high = distribution.first_knot, distribution.first_knot + distribution.knots
    if distribution.family == EMPIRICAL:
        return s.knots[low + floor(share * distribution.knots)].seconds
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if s.knots[middle].share <= share else (low, middle)
    knot = s.knots[low]
    return knot.seconds + knot.slope * (share - knot.share)


@kernel_helper
def normal_quantile(share: float) -> float:
    """Do what `scipy.special.ndtri` does, which a cached kernel cannot call."""
    centred = share - 0.5
    if abs(centred) <= 0.425:
        part, factor, x = 0, centred, 0.180625 - centred * centred
    else:
        factor, x = copysign(1.0, centred), sqrt(-log(min(share, 1 - share)))
        part, x = (1, x - 1.6) if x <= 5 else (2, x - 5)
    numerator = denominator = 0.0
    for power in range(8):
        numerator = numerator * x + _RATIOS[part, 0, power]
        denominator = denominator * x + _RATIOS[part, 1, power]
    return factor * numerator / denominator
