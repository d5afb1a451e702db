from dataclasses import replace

import numpy as np
import pytest

from cat_sim import Draws, Note, SyntheticStudents
from cat_sim.data.attributes import Attributes
from cat_sim.errors import InputError
from cat_sim.models.gdm import FittedGDM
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
        counts = bank.pool.needs[items].sum(axis=1)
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


def with_areas(bank, areas):
    values = np.resize(np.array(areas, object), len(bank))[:, None]
    return replace(bank, attributes=Attributes(np.array(["Area"], object), values))


@pytest.mark.parametrize("concepts", [1, 3])
@pytest.mark.parametrize("start", [*STARTS, {"then": "kl", "exposure": {"max": 0.3}}])
def test_balance_gives_each_category_its_share(start, concepts):
    bank = with_areas(bank_of(120, concepts), ["1", "2", "3", "spare"])
    balance = {"by": "area", "shares": {1: 0.5, 2.0: 0.3, 3: 0.2}}
    with pytest.warns(Note, match="no share to area spare, so 30 items"):
        items = sit(bank, 200, balance=balance, stop={"length": 10}, **start).items
    assert {tuple(np.bincount(row % 4, minlength=4)) for row in items} == {(5, 3, 2, 0)}


def test_balance_asks_the_best_item_of_the_category_that_is_furthest_behind():
    bank, wanted = with_areas(bank_of(30, 1), [*"xyz"]), np.array([0.6, 0.25, 0.15])
    balance = {"by": "Area", "shares": dict(zip("xyz", wanted, strict=True))}
    stop = {"use": "standard_error", "error": 0.01}
    sessions = sit(bank, 5, then="d_rule", balance=balance, stop=stop)
    assert sessions.stopped_by.tolist() == ["length"] * 5
    for step in range(30):
        information = bank.information(FittedGDM(bank).belief(sessions.answers(step)).mean)
        for gains, items in zip(information * bank.slopes.T**2, sessions.items, strict=True):
            counts = np.bincount(items[:step] % 3, minlength=3)
            behind = np.where(counts < 10, wanted * (step + 1) - counts, -np.inf).round(9).argmax()
            gains[items[:step]] = 0
            assert items[step] == np.where(np.arange(30) % 3 == behind, gains, 0).argmax()


@pytest.mark.parametrize(
    "balance, message",
    [
        ({"by": "Areas", "shares": {"x": 1}}, "Did you mean 'Area'"),
        ({"by": "Area", "shares": {"w": 1}}, "no item has Area 'w'"),
        ({"by": "Area", "shares": {"x": 0.5, "y": 0.4}}, "add up to 0.9"),
        ({"by": "Area", "shares": {"x": 0.9, "y": 0.1}}, "only 5 items have Area x"),
    ],
)
def test_a_balance_that_cannot_work_is_refused(balance, message):
    with pytest.raises(ValueError, match=message):
        sit(with_areas(bank_of(10), [*"xy"]), then="d_rule", stop={"length": 8}, balance=balance)


def test_with_bands_a_cap_holds_at_every_ability():
    bank, test = bank_of(300, 1), {"then": "d_rule", "stop": {"length": 10}}
    band = np.digitize(SyntheticStudents(bank, 8000, Draws()).abilities[:, 0], [-1, 0, 1])

    def worst(**exposure):
        items = sit(bank, 8000, exposure={"max": 0.2, **exposure}, **test).items
        return max(shares(items[band == one]).max() for one in range(4))

    assert worst() > 0.6
    assert 0.15 < worst(bands=[-1, 0, 1]) < 0.2 + 3.5 * np.sqrt(0.2 * 0.8 / 1200)


class OnlyOneConcept:
    def check(self, bank):
        if bank.dimensions > 1:
            raise ValueError("I need one concept.")

    def scores(self, view, draws):
        return view.chance()


def test_a_plain_classs_check_is_called():
    with pytest.raises(InputError, match=r"then: .*OnlyOneConcept refuses this bank: I need one"):
        sit(bank_of(), then=OnlyOneConcept())
