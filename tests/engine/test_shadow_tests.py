import pickle
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from cat_sim import Session, load_release, save_release
from cat_sim.data.bank import Bank
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws
from cat_sim.engine import Strategy, prepare_release, run_sessions
from cat_sim.errors import InputError, Note
from cat_sim.models.gdm import FittedGDM
from tests.assembly.pools import table
from tests.engine.test_live_session import assert_like_the_batch
from tests.examples import bank_of, sit

AREA, SECONDS = np.arange(60) % 3, 20 + np.arange(60) * 37 % 61
BANK = replace(bank_of(60, 2), attributes=table(AREA=AREA, SECONDS=SECONDS))
BLUEPRINT = [
    {"min": 8, "max": 8},
    {"per": "AREA", "min": 2, "max": 3},
    {"sum": "SECONDS", "max": 340},
]


def keeps(items):
    counts = (AREA[items][..., None] == np.arange(3)).sum(axis=1)
    return (counts.min(axis=1) >= 2) & (counts.max(axis=1) <= 3) & (SECONDS[items].sum(1) <= 340)


class Easy:
    def scores(self, view, draws):
        return view.chance() > 0.7


DESIGNS = {
    "d_rule": {"then": "d_rule"},
    "negative scores": {"then": {"use": "d_rule", "sharpness": 2}},
    "scores of 0 and 1": {"then": Easy()},
    "randomesque": {"then": {"use": "randomesque", "n": 3}},
    "a_stratified": {"then": "a_stratified"},
    "after InitialD": {"first": {"use": "initiald", "k": 3}, "then": "progressive"},
    "one stage": {"first": "uncertainty"},
    "in stages": {"first": {"use": "random", "k": 2}, "then": {"use": "multistage", "k": 3}},
}


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_every_rule_keeps_the_blueprint_alone_in_a_cohort_and_in_a_reopened_session(design):
    assert not keeps(sit(BANK, 10, stop={"length": 8}, **design).items).all()
    release = prepare_release(FittedGDM(BANK), Strategy(constraints=BLUEPRINT, **design))
    students = np.arange(10)
    cohort = SyntheticStudents(BANK, 10, Draws()).cohort(students)
    sessions = run_sessions(release, cohort, Draws().of("selection", students))
    assert sessions.items.shape == (10, 8) and keeps(sessions.items).all()
    assert all(check.kept.all() for check in release.audit_constraints(sessions.items))
    copy, session = pickle.loads(pickle.dumps(release)), Session(release, student=7)
    for step, (item, score) in enumerate(zip(sessions.items[7], sessions.correct[7], strict=True)):
        if step == 5:
            session = Session.from_json(copy, session.to_json())
        assert session.next_items()[0] == BANK.items[item]
        session.answer(BANK.items[item], score)
    assert session.done


def test_a_saved_release_needs_none_of_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr("cat_sim.engine.design._SHADOW_PILOT_STUDENTS", 2)
    (tmp_path / "rules.csv").write_text("TYPE,WHAT,CONDITION,LB,UB\nNumber,Item,AREA,2,2")
    (tmp_path / "modules.csv").write_text("module,stage,item\na,1,1\nb,2,2\nb,2,3\nc,2,4")
    routing = [{"from": "a", "lower_module": "b", "upper_module": "c", "score_cut": 1}]
    strategies = {
        "file": {"then": "d_rule", "constraints": tmp_path / "rules.csv", "exposure": {"max": 0.5}},
        "list": {"first": "initiald", "constraints": BLUEPRINT},
        "panel": {
            "panel": {"modules": tmp_path / "modules.csv", "routing": routing, "route": "score"}
        },
    }
    releases = {
        name: prepare_release(FittedGDM(BANK), Strategy(**one)) for name, one in strategies.items()
    }
    for name, release in releases.items():
        save_release(release, tmp_path / name)
    for file in tmp_path.glob("*.csv"):
        file.unlink()
    for name, release in releases.items():
        assert_like_the_batch(release, load_release(tmp_path / name), students=2)


def test_a_blueprint_that_binds_nothing_changes_nothing():
    free = sit(BANK, 20, then="d_rule", stop={"length": 8})
    bound = sit(BANK, 20, then="d_rule", constraints=BLUEPRINT[:1])
    assert np.array_equal(free.items, bound.items)
    assert bound.distinct_steps == free.distinct_steps < free.items.size


def test_an_initiald_start_keeps_its_odds_among_the_sets_that_the_blueprint_allows():
    slopes = np.array([[1.5, 0], [1.2, 0.3], [0, 1], [0.8, 0.8], [0.2, 1.6]])
    bank, first = Bank.of(slopes, np.zeros(5)), {"use": "initiald", "k": 2}

    def shares(students, **constraints):
        items = np.sort(sit(bank, students, first=first, **constraints).items)
        return np.array([(items == pair).all(axis=1).mean() for pair in combinations(range(5), 2)])

    expected = shares(20_000)
    assert expected[3] > 0.2
    expected[3] = 0
    found = shares(800, constraints=[{"enemies": "ID %in% c(1, 5)"}])
    assert found[3] == 0
    assert found == pytest.approx(expected / expected.sum(), abs=0.045)


def test_content_and_enemies_are_kept_beside_the_constraints():
    free = sit(BANK, 20, then="d_rule", constraints=BLUEPRINT).items
    enemies = np.argsort(-np.bincount(free.ravel()))[:3]
    more = {"content": {"concept1": {"max": 4}}, "enemies": [list(BANK.items[enemies])]}
    bound = sit(BANK, 20, then="d_rule", constraints=BLUEPRINT, **more).items

    def kept(items):
        return BANK.pool.needs[items, 0].sum(axis=1) <= 4, np.isin(items, enemies).sum(1) <= 1

    assert not any(one.all() for one in kept(free))
    assert keeps(bound).all() and all(one.all() for one in kept(bound))


def test_a_cap_holds_with_the_blueprint_and_yields_only_to_an_included_item(monkeypatch):
    monkeypatch.setattr("cat_sim.engine.design._SHADOW_PILOT_STUDENTS", 20)
    constraints = [{"min": 4, "max": 4}, {"per": "AREA", "min": 1}, {"include": "ID == 1"}]
    with pytest.warns(Note, match="put 1 into every test, so the exposure cap cannot hold"):
        items = sit(BANK, 200, then="d_rule", constraints=constraints, exposure={"max": 0.3}).items
    shares = np.bincount(items.ravel()) / 200
    assert shares[0] == 1 and 0.2 < shares[1:].max() < 0.3 + 3 * np.sqrt(0.3 * 0.7 / 200)
    assert all(len(set(areas)) == 3 for areas in AREA[items])


def test_a_stop_rule_waits_for_the_minimums_and_no_longer():
    stop = {"use": "standard_error", "error": 5, "min_length": 2, "max_length": 20}
    constraints = [{"where": "SECONDS < 30", "min": 2}, {"where": "SECONDS > 70", "min": 1}]
    sessions = sit(BANK, 10, then="d_rule", stop=stop, constraints=constraints)
    assert sessions.items.shape == (10, 3) and set(sessions.stopped_by) == {"standard_error"}
    assert (np.digitize(np.sort(SECONDS[sessions.items]), [30, 71]) == [0, 0, 2]).all()


def test_a_replayed_student_is_asked_only_what_they_answered():
    class Recorded:
        past, askable = SyntheticStudents(BANK, 3, Draws()).cohort(np.arange(3)).past, None

        def __len__(self):
            return 3

        def answer(self, rows, items):
            assert self.askable[rows, items].all()
            return np.ones(len(rows), np.int8)

    cohort = Recorded()
    cohort.askable = np.array([np.arange(60) < 30, AREA < 2, np.zeros(60, bool)])
    release = prepare_release(FittedGDM(BANK), Strategy(then="d_rule", constraints=BLUEPRINT))
    sessions = run_sessions(release, cohort, Draws().of("selection", np.arange(3)))
    assert keeps(sessions.items[:1]).all()
    assert sorted(AREA[sessions.items[1, :6]]) == [0, 0, 0, 1, 1, 1]
    assert sessions.length.tolist() == [8, 6, 0]
    assert sessions.exhausted.tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"stop": {"length": 9}}, r"constraint 1 \(8 items\); stop \(9 items\)"),
        ({"content": {"concept1": {"min": 9}}}, r"\(8 items\); content.concept1"),
        ({"balance": {"by": "AREA", "shares": {0: 1}}}, "`balance` and `constraints`"),
    ],
)
def test_what_contradicts_the_constraints_is_refused(more, message):
    with pytest.raises((InputError, ValueError), match=message):
        sit(BANK, then="d_rule", constraints=BLUEPRINT, **more)
