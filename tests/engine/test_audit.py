"""The audit finds each kind of broken promise in tests that are written by hand."""

import numpy as np
import pytest
from scipy import stats

from cat_sim.engine import Strategy
from cat_sim.engine.audit import audit
from cat_sim.engine.preparation import build_release
from cat_sim.models.gdm import FittedGDM
from tests.examples import bank_of

FORM = {"use": "fixed", "items": [1, 2, 3]}
FOUR = {"then": "d_rule", "stop": {"length": 4}}
MODULES = [
    {"module": "start", "stage": 1, "items": [1, 2]},
    {"module": "easy", "stage": 2, "items": [3, 4]},
    {"module": "hard", "stage": 2, "items": [5, 2]},
]
EARLY = {"use": "standard_error", "error": 0.5}


def findings(strategy, tests, **options):
    release = build_release(FittedGDM(bank_of(40, 1)), Strategy(**strategy), None)
    return audit(release, np.array(tests) - 1, **options)[0]


@pytest.mark.parametrize(
    ("strategy", "test", "broken"),
    [
        (FOUR, [1, 2, 3, 4], []),
        (FOUR, [1, 2, 3, 0], ["length"]),
        (FOUR, [1, 2, 3, 4, 5], ["length"]),
        (FOUR | {"first": FORM}, [3, 1, 2, 9], []),
        (FOUR | {"first": FORM}, [3, 1, 9, 2], ["form"]),
        (FOUR | {"first": FORM | {"order": "listed"}}, [3, 1, 2, 9], ["form"]),
        (FOUR | {"enemies": [[1, 2]]}, [1, 2, 3, 4], ["enemies 1, 2"]),
        ({"panel": {"modules": MODULES}}, [1, 2, 3, 4], []),
        ({"panel": {"modules": MODULES}}, [1, 2, 5, 0], []),
        ({"panel": {"modules": MODULES}}, [1, 2, 3, 5], ["panel"]),
        ({"panel": {"modules": MODULES}}, [1, 2, 0, 0], ["panel"]),
        ({"panel": {"modules": MODULES}, "stop": EARLY}, [1, 2, 0, 0], []),
        ({"panel": {"modules": MODULES}, "stop": EARLY}, [1, 2, 3, 0], ["panel"]),
    ],
)
def test_a_broken_promise_is_found(strategy, test, broken):
    assert [one.label for one in findings(strategy, [test]).broken] == broken


def test_a_returning_student_owes_no_first_stage():
    assert not findings(FOUR | {"first": FORM}, [[5, 6, 7, 8]], new=False).broken


def test_a_cap_is_broken_where_the_binomial_test_says_so_and_parts_add_up():
    strategy = {"then": "d_rule", "stop": {"length": 1}, "exposure": {"max": 0.2}}
    most = int(stats.binom.isf(0.01 / 40, 500, 0.2))
    for met, holds in ((most, True), (most + 1, False)):
        tests = np.append(np.ones(met, int), 2 + np.arange(500 - met) % 39)[:, None]
        found = findings(strategy, tests[:200]) + findings(strategy, tests[200:])
        assert found.exposed.within_cap().all() == holds


def test_a_cap_with_bands_is_checked_in_each():
    strategy = {"then": "d_rule", "stop": {"length": 1}, "exposure": {"max": 0.2, "bands": [1]}}
    tests = np.append(np.ones(30, int), 2 + np.arange(270) % 39)[:, None]
    exposed = findings(strategy, tests, abilities=2.0 * (tests == 1)).exposed
    assert exposed.within_cap().all(axis=1).tolist() == [True, True, False]
