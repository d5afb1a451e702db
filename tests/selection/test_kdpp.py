from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import chisquare

from cat_sim.data.bank import Bank
from cat_sim.selection import InitialD, RandomBundle
from cat_sim.selection.kdpp import KDPP
from tests.examples import draws_for, view_at_start

DRAWS = 30_000
FEATURES = np.random.default_rng(0).lognormal(0, 0.6, (7, 3))
TWINS = FEATURES[[0, 0, 1, 1, 2, 3, 4]]


def agreement(sets, features, k):
    """The p-value of the sets' frequencies under the enumerated determinants."""
    kernel = features @ features.T + 1e-7 * np.eye(len(features))
    subsets = list(combinations(range(len(features)), k))
    volumes = np.array([np.linalg.det(kernel[np.ix_(one, one)]) for one in subsets])
    counts = Counter(map(tuple, np.sort(sets).tolist()))
    expected, seen = len(sets) * volumes / volumes.sum(), np.array([counts[s] for s in subsets])
    assert seen.sum() == len(sets), "every draw has k distinct items"
    possible = expected > 0.1
    if seen[~possible].sum() > 2:
        return 0.0
    return chisquare(seen[possible], expected[possible], sum_check=False).pvalue


@pytest.mark.parametrize("k", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("features", [FEATURES, TWINS], ids=["distinct", "duplicates"])
@pytest.mark.parametrize("scale", [1, 1e-8, 1e8])
def test_frequencies_match_enumeration(features, k, scale):
    sets = KDPP(scale * features).sample(k, draws_for(DRAWS).keys)
    assert agreement(sets, features, k) > 1e-4


def test_more_features_than_items():
    wide = np.random.default_rng(1).normal(size=(5, 9))
    assert agreement(KDPP(wide).sample(3, draws_for(DRAWS).keys), wide, 3) > 1e-4


@pytest.mark.parametrize("k", [2, 4])
def test_a_uniform_sampler_fails_that_test(k):
    view = view_at_start(Bank.of(FEATURES, np.zeros(7)), DRAWS)
    assert agreement(RandomBundle().choose(view, k, draws_for(DRAWS)), FEATURES, k) < 1e-20


def test_items_that_cannot_be_asked_are_removed_before_sampling():
    allowed = np.tile(np.arange(7) < 5, (DRAWS, 1))
    view = view_at_start(Bank.of(FEATURES, np.zeros(7)), DRAWS, allowed)
    assert agreement(InitialD().choose(view, 2, draws_for(DRAWS)), FEATURES[:5], 2) > 1e-4


def test_easiness_joins_the_features():
    view = view_at_start(Bank.of(FEATURES[:, :2], FEATURES[:, 2]), DRAWS)
    sets = InitialD(features="slopes_and_easiness").choose(view, 3, draws_for(DRAWS))
    assert agreement(sets, FEATURES, 3) > 1e-4


def test_the_users_features_under_an_rbf_kernel(tmp_path):
    file, places = tmp_path / "features.csv", np.array([0.0, 0.4, 1.0, 2.5, 3.0])
    file.write_text("item,place\n" + "".join(f"{n + 1},{places[n]}\n" for n in (3, 0, 4, 1, 2)))
    view = view_at_start(Bank.of(np.ones(5), np.zeros(5)), DRAWS)
    sets = InitialD(features=file, kernel="rbf", bandwidth=1).choose(view, 3, draws_for(DRAWS))
    kernel = np.exp(-0.5 * np.subtract.outer(places, places) ** 2)
    assert agreement(sets, np.linalg.cholesky(kernel), 3) > 1e-4


def test_the_best_of_many_draws_is_the_largest_volume():
    view = view_at_start(Bank.of(FEATURES, np.zeros(7)), 20)
    largest = max(combinations(range(7), 3), key=lambda s: abs(np.linalg.det(FEATURES[list(s)])))
    assert (np.sort(InitialD(best_of=200).choose(view, 3, draws_for(20))) == largest).all()
