import numpy as np
import pytest

from cat_sim.errors import InputError
from tests.examples import bank_of, sit

STARTS = [
    {"then": "d_rule"},
    {"first": {"use": "initiald", "k": 4}, "then": "d_rule"},
    {"first": "uncertainty"},
]


def shares(items):
    return np.bincount(items.ravel()) / len(items)


@pytest.mark.parametrize("start", STARTS)
def test_an_exposure_cap_holds_from_the_first_students_on(start):
    bank, test = bank_of(200, 2), {"stop": {"length": 10}, **start}
    assert shares(sit(bank, 200, **test).items).max() > 0.5
    capped = sit(bank, 6000, exposure={"max": 0.2}, **test)
    assert (capped.length == 10).all()
    for students in (100, 500, 6000):
        noise = np.sqrt(0.2 * 0.8 / students)
        assert 0.15 < shares(capped.items[:students]).max() < 0.2 + 3.5 * noise


def test_a_cap_that_cannot_hold_is_refused():
    with pytest.raises(InputError, match=r"10 / 40 = 0\.25"):
        sit(bank_of(40), then="d_rule", stop={"length": 10}, exposure={"max": 0.2})


@pytest.mark.parametrize("start", STARTS)
def test_content_bounds_and_enemies_hold_for_every_student(start):
    bank, test = bank_of(80, 4), {"stop": {"length": 8}, **start}
    free = sit(bank, 300, **test).items
    enemies = np.argsort(-np.bincount(free.ravel()))[:4]

    def kept(items):
        counts = bank.qmatrix.needs[items].sum(axis=1)
        return (counts[:, 0] >= 6) & (counts[:, 1] <= 1), np.isin(items, enemies).sum(axis=1) <= 1

    content = {"concept1": {"min": 6}, "concept2": {"max": 1}}
    bound = sit(bank, 300, content=content, enemies=[list(bank.items[enemies])], **test)
    assert not any(one.all() for one in kept(free))
    assert all(one.all() for one in kept(bound.items))
    assert (bound.length == 8).all()


@pytest.mark.parametrize(
    "constraint, message",
    [
        ({"content": {"concept1": {"min": 9}}}, "need at least 9 items"),
        ({"content": {"concpt1": {"min": 1}}}, "Did you mean 'concept1'"),
        ({"enemies": [["1", "x"]]}, "no item x"),
    ],
)
def test_constraints_that_cannot_work_are_refused(constraint, message):
    with pytest.raises(InputError, match=message):
        sit(bank_of(), then="d_rule", stop={"length": 8}, **constraint)
