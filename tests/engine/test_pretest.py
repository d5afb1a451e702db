"""Pretest slots lie over a test, and change nothing of it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare

import cat_sim
from cat_sim import GDM, Draws, InputError, Session, Strategy, SyntheticStudents
from cat_sim.data.pool import Passages
from cat_sim.data.synthetic import synthetic_bank

OLD, NEW = 30, 6
TRUTH = synthetic_bank(OLD + NEW, 2, Draws(3), 0.4)
BANK = TRUTH.with_new(np.arange(OLD, OLD + NEW))
IN_PASSAGES = replace(BANK, passages=Passages(np.arange(10).astype(object), np.arange(OLD) // 3))
ADAPTIVE = {"then": "d_rule", "stop": {"length": 8}}
DESIGNS = {
    "adaptive": (BANK, ADAPTIVE),
    "first stage": (BANK, ADAPTIVE | {"first": {"use": "initiald", "k": 3}}),
    "bundles": (BANK, {"then": {"use": "multistage", "k": 3}, "stop": {"length": 9}}),
    "form": (BANK, {"first": {"use": "fixed", "items": ["1", "2", "3", "4", "5"]}}),
    "early end": (BANK, {"then": "d_rule", "stop": {"use": "standard_error", "error": 0.7}}),
    "blueprint": (BANK, ADAPTIVE | {"content": {"concept1": {"max": 6}}}),
    "passages": (IN_PASSAGES, ADAPTIVE | {"stop": {"length": 9}}),
}


def released(bank, design, slots=2, assign="d_optimal"):
    strategy = Strategy(**design, pretest={"slots": slots, "assign": assign})
    return cat_sim.prepare_release(GDM().using(bank), strategy)


def administered(release, students=40):
    return cat_sim.administer(release, SyntheticStudents(TRUTH, students, Draws(1)))


@pytest.mark.parametrize("name", DESIGNS)
def test_the_scored_test_is_that_without_slots_and_a_session_shows_the_same(name):
    bank, design = DESIGNS[name]
    release, bare = released(bank, design), released(bank, design, slots=0)
    tests, without = administered(release), administered(bare)
    assert np.array_equal(tests.items, without.items)
    assert np.array_equal(tests.correct, without.correct)
    shown = tests.as_shown()
    assert ((shown.items >= OLD).sum(axis=1) == 2).all()
    for student in range(3):
        ids = TRUTH.items[shown.items[student, : shown.length[student]]]
        scores = dict(zip(ids, shown.correct[student].tolist(), strict=False))
        stages = np.split(ids, np.flatnonzero(shown.opens[student])[1:])
        session, plain = Session(release, student), Session(bare, student)
        for stage in stages:
            assert session.next_items() == [*stage] and session.stopped_by is None
            for item in stage[::-1]:
                # The opposite of what the student answered to a new item.
                is_new = item not in bank.pool.position
                session.answer(item, 1 - scores[item] if is_new else scores[item])
                session = Session.from_json(release, session.to_json())
        while items := plain.next_items():
            plain.answer(items[0], scores[items[0]])
        assert session.done and session.stopped_by == plain.stopped_by
        assert np.array_equal(session.estimate, plain.estimate)


def test_every_place_but_the_last_is_equally_likely_and_costs_a_request():
    shown = administered(released(BANK, ADAPTIVE, assign="random"), 3000).as_shown()
    by_place = (shown.items >= OLD).sum(axis=0)
    assert by_place[-1] == 0 and chisquare(by_place[:-1]).pvalue > 0.001
    assert chisquare(np.bincount(shown.items.ravel())[OLD:]).pvalue > 0.001
    assert shown.opens.all()


def test_no_new_item_interrupts_a_passage():
    shown = administered(released(*DESIGNS["passages"], slots=3), 200).as_shown()
    for items in shown.items:
        for at in np.flatnonzero(items >= OLD):
            before, after = (part[(part >= 0) & (part < OLD)] for part in np.split(items, [at]))
            assert not (len(before) and len(after)) or before[-1] // 3 != after[0] // 3


@pytest.mark.parametrize("assign", ["initiald", "d_optimal"])
def test_a_rule_starves_no_item_and_prefers_students_who_stand_out_on_its_concept(assign):
    students = SyntheticStudents(TRUTH, 3000, Draws(1))
    design = ADAPTIVE | {"first": {"use": "random", "k": 12}, "stop": {"length": 14}}
    item = cat_sim.administer(released(BANK, design, 1, assign), students).slots.item[:, 0] - OLD
    assert np.bincount(item).min() > 0.6 * len(item) / NEW
    needs = BANK.new_items.needs[item]
    alone = needs.sum(axis=1) == 1
    squares = students.abilities[alone] ** 2
    assert squares[needs[alone]].mean() > 1.1 * squares[~needs[alone]].mean()


def test_a_rule_of_ones_own_picks_among_the_new_items():
    class Last:
        def scores(self, view, draws):
            return np.tile(np.arange(len(view.bank), dtype=float), (len(view), 1))

    assert (administered(released(BANK, ADAPTIVE, assign=Last())).slots.item == [35, 34]).all()


def test_a_saved_release_keeps_its_new_items(tmp_path):
    release = released(BANK, ADAPTIVE)
    cat_sim.save_release(release, tmp_path)
    again = administered(cat_sim.load_release(tmp_path))
    assert np.array_equal(again.as_shown().items, administered(release).as_shown().items)


def test_a_session_does_not_open_beside_other_new_items():
    other = replace(BANK, new_items=BANK.new_items.take(np.arange(1, NEW)))
    with pytest.raises(InputError, match="other items"):
        Session.from_json(released(other, ADAPTIVE), Session(released(BANK, ADAPTIVE)).to_json())


@pytest.mark.parametrize(
    ("bank", "design", "slots", "message"),
    [
        (TRUTH, ADAPTIVE, 1, "pretest: there are no new items"),
        (BANK, ADAPTIVE, 7, "pretest.slots: .* 7 different new items, since there are only 6"),
        (BANK, {"first": {"use": "fixed", "items": ["1", "36"]}}, 1, "new item 36 has no param"),
    ],
)
def test_what_cannot_be_pretested_is_refused(bank, design, slots, message):
    with pytest.raises(InputError, match=message):
        released(bank, design, slots)
