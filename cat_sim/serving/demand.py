"""The work that students would ask of a platform that never kept them waiting.

It comes from the expected arrivals, not from those that happened to come, so a busy minute under
a steady load below capacity is not mistaken for overload.
"""

import numpy as np
from scipy.signal import oaconvolve

from cat_sim.arrays import Floats
from cat_sim.serving.arrivals import Arrivals, expected_before
from cat_sim.serving.distributions import sample
from cat_sim.serving.history import DIAGNOSIS, KINDS
from cat_sim.serving.options import Platform
from cat_sim.serving.simulation import History

_SAMPLED_VISITS = 2000
MOST_BINS = 2_000_000
_BINS_A_WINDOW = 12
_MIDPOINTS = (np.arange(100_000) + 0.5) / 100_000


def work_by_pool(history: History, platform: Platform) -> list[Floats]:
    """For each pool, the mean seconds that each kind of request takes of it, in full batches."""
    work = np.zeros(len(KINDS))
    for kind, times in history.releases.planners[0].timing.service.items():
        work[kind] = sample(times, _MIDPOINTS).mean()
    if (own := platform.diagnosis_pool) is None:
        return [work]
    batched = np.zeros(len(KINDS))
    batched[DIAGNOSIS] = (work[DIAGNOSIS] + own.per_student * (own.batch - 1)) / own.batch
    work[DIAGNOSIS] = 0
    return [work, batched]


def demand(
    history: History, arrivals: Arrivals, moments: Floats, window: float, work: Floats
) -> Floats:
    """The workers that a pool's `work` would keep busy, over the window up to each moment."""
    planner = history.releases.planners[0]
    timing, sampled = planner.timing, np.arange(min(len(history.times), _SAMPLED_VISITS))
    if not len(sampled):
        return np.zeros(len(moments))
    script = planner.script(sampled)
    width = max(window / _BINS_A_WINDOW, moments[-1] / MOST_BINS)
    edges = width * np.arange(int(moments[-1] / width) + 2)
    after_arrival = np.histogram(script.elapsed, edges, weights=work[np.asarray(script.kind)])[0]
    coming = np.diff(expected_before(arrivals, edges, timing.draws))
    visit = after_arrival[: int(script.elapsed.max() / width) + 2] / len(sampled)
    asked = oaconvolve(coming, visit)[: len(coming)]
    total = np.concatenate([[0.0], np.cumsum(asked)])
    in_window = np.interp(moments, edges, total) - np.interp(moments - window, edges, total)
    return np.maximum(in_window / window, 0.0).round(9)
