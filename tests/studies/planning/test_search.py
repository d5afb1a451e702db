"""The search on made-up trials, where many plans are cheap and each true risk is known."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from cat_sim.metrics.verdicts import TargetResult
from cat_sim.studies.planning.bisection import SearchRange
from cat_sim.studies.planning.progress import PlanProgress
from cat_sim.studies.planning.search import AlternativeSearch
from cat_sim.studies.planning.search_space import Alternative
from cat_sim.studies.planning.trials import Budget, Seed, TargetKey, Trial

SEARCH = 1000


class Days:
    """Each draw needs its own capacity. `chaos` is the part of that which each value draws anew."""

    def __init__(self, seed, need, confirming, chaos):
        self.random, self.need, self.chaos = np.random.default_rng(seed), need, chaos
        self.own, self.confirming, self.done = self.random.normal(size=2 * SEARCH), confirming, {}

    def run(self, changes, name, draws):
        for key in ((changes["workers"], draw.number) for draw in draws):
            if key not in self.done:
                noise = math.sqrt(1 - self.chaos) * self.own[key[1]]
                noise += math.sqrt(self.chaos) * self.random.normal()
                found = TargetResult("max", key[0], self.need[0] + self.need[1] * noise, n=1)
                self.done[key] = Trial([(TargetKey(metric="need"), found)])
            yield self.done[key]

    def budget(self, changes):
        return Budget([Seed(SEARCH + n) for n in range(60)], self.confirming, [])

    def guess(self, trial, safe, find):
        return None

    def combine(self, trials):
        return []


def planned(seed, need, confirming, whole=False, chaos=0.0):
    """The answer's true risk, and the replications that it took."""
    days, draws = Days(seed, need, confirming, chaos), [Seed(n) for n in range(confirming)]
    space = SimpleNamespace(range=SearchRange(1, 1000, 0.01, whole))
    search = AlternativeSearch(
        space, Alternative({}, None, {}, "workers"), days, PlanProgress(None)
    )
    search.run("least")
    while not search.confirm(
        zip(draws, days.run({"workers": search.value}, None, draws), strict=True)
    ):
        pass
    return stats.norm.sf(search.value, *need), len(days.done)


@pytest.mark.parametrize("chaos", [0, 0.5, 1])
def test_at_most_one_plan_in_twenty_has_more_risk_than_it_states(chaos):
    risks = np.array([planned(seed, (100, 10), 60, chaos=chaos)[0] for seed in range(40)])
    assert np.mean(risks > 0.049) <= 0.05
    assert np.median(risks) > 0.001, "Nor does it buy far more than it needs."


@pytest.mark.parametrize(("need", "whole"), [((7.3, 0.2), True), ((100, 5), False)])
def test_a_risk_of_one_percent_seldom_takes_a_second_confirmation(need, whole):
    counts = [planned(seed, need, 299, whole)[1] for seed in range(9)]
    assert np.median(counts) <= 450
