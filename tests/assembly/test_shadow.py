"""The solver against the enumeration of every test of a small pool."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, groupby

import numpy as np
import pytest

from cat_sim.assembly.blueprint import Blueprint
from cat_sim.assembly.constraints import Constraint
from cat_sim.assembly.requirements import Variables
from cat_sim.assembly.shadow import ShadowTests
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from tests.assembly.pools import pool

AREA = np.array([1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2])
WORDS = np.array([31, 12, 55, 47, 20, 18, 63, 29, 40, 11, 52, 36, 25, 44])
PASSAGE = np.array([0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 3, -1, -1])
GENRE = np.array([2, 1, 1, 2])
PLAIN = pool(AREA=AREA, WORDS=WORDS)
READING = pool(PASSAGE, {"GENRE": GENRE}, AREA=AREA, WORDS=WORDS)
LENGTH = 6
TESTS = np.array(list(combinations(range(14), LENGTH)))


def assembly(items, *constraints, length=LENGTH, **options):
    rows = [*([{"min": length, "max": length}] if length else []), *constraints]
    listed = {f"place {number}": Constraint(**row) for number, row in enumerate(rows, 1)}
    return Blueprint.of(Variables(items), listed, **options)


def draws(student):
    return Draws(1).of("test", np.array([student]))


def give(tests, scores, student=0, **masks):
    """A whole test, and its shadow tests, under a row of scores for each step."""
    asked, shadows = np.zeros(0, int), [None]
    for row in scores:
        shadows.append(tests.assemble(row, asked, shadows[-1], draws(student), **masks))
        if not len(candidates := tests.candidates(shadows[-1], asked, row)):
            break
        asked = np.append(asked, candidates[row[candidates].argmax()])
    return asked, [np.flatnonzero(shadow.solution.chosen[: len(row)]) for shadow in shadows[1:]]


def kept(blueprint, tests):
    return np.all([check.kept for check in blueprint.audit(tests)], axis=0)


def sizes(test):
    return np.bincount(PASSAGE[test] + 1, minlength=5)[1:]


CASES = {
    "counts": (
        PLAIN,
        [{"per": "AREA", "min": 1, "max": 3}, {"where": "WORDS > 40", "max": 1}],
        lambda t: (
            all(1 <= (AREA[t] == a).sum() <= 3 for a in (1, 2, 3)) and (WORDS[t] > 40).sum() <= 1
        ),
    ),
    "sums": (
        PLAIN,
        [{"sum": "WORDS", "min": 200, "max": 203}, {"sum": "WORDS", "where": "AREA==1", "max": 60}],
        lambda t: 200 <= WORDS[t].sum() <= 203 and WORDS[t][AREA[t] == 1].sum() <= 60,
    ),
    "an average, over the whole test": (
        PLAIN,
        [{"average": "WORDS", "where": "AREA != 2", "min": 20, "max": 22.5}],
        lambda t: 20 <= WORDS[t][AREA[t] != 2].sum() / LENGTH <= 22.5,
    ),
    "logic": (
        PLAIN,
        [
            {"include": 'ID == "i1"'},
            {"exclude": "WORDS > 60"},
            {"enemies": "AREA == 3"},
            {"all_or_none": 'ID %in% c("i0", "i4", "i9")'},
        ],
        lambda t: (
            1 in t
            and 6 not in t
            and (AREA[t] == 3).sum() <= 1
            and np.isin(t, [0, 4, 9]).sum() in (0, 3)
        ),
    ),
    "passages": (
        READING,
        [
            {"of": "passages", "min": 2, "max": 2},
            {"per": "passage", "min": 2, "max": 3},
            {"of": "passages", "enemies": "GENRE == 1"},
            {"per": "AREA", "min": 2},
        ],
        lambda t: (
            (sizes(t) > 0).sum() == 2
            and set(sizes(t)) <= {0, 2, 3}
            and not sizes(t)[[1, 2]].all()
            and np.bincount(AREA[t], minlength=4)[1:].min() >= 2
        ),
    ),
    "counts that imply a number of passages": (
        READING,
        [
            {"per": "passage", "min": 2, "max": 3},
            {"where": 'STID %in% c("p0", "p1", "")', "min": 4},
            {"where": 'STID %in% c("p1", "p2", "p3")', "max": 3},
        ],
        lambda t: (
            set(sizes(t)) <= {0, 2, 3}
            and np.isin(PASSAGE[t], [0, 1, -1]).sum() >= 4
            and sizes(t)[1:].sum() <= 3
        ),
    ),
    "sizes from the table of passages, and an included item": (
        pool(PASSAGE, {"LB": [3, 2, 1, 2], "UB": [3, 2, "", 2]}, AREA=AREA),
        [{"include": 'ID == "i1"'}],
        lambda t: 1 in t and sizes(t)[0] == 3 and set(sizes(t)[[1, 3]]) <= {0, 2},
    ),
}


@pytest.mark.parametrize("nodes", [300, 1], ids=["own search", "handed to HiGHS"])
@pytest.mark.parametrize(("items", "constraints", "keeps"), CASES.values(), ids=CASES)
def test_a_shadow_test_is_the_best_of_all_that_keep_the_blueprint(
    items, constraints, keeps, nodes, monkeypatch
):
    monkeypatch.setattr("cat_sim.assembly.solver._MAX_NODES", nodes)
    blueprint = assembly(items, *constraints)
    feasible = np.array([bool(keeps(test)) for test in TESTS])
    assert 0 < feasible.sum() < len(TESTS)
    assert (kept(blueprint, TESTS) == feasible).all()
    assert not blueprint.plainly_broken(TESTS[feasible, :4]).any()
    assert (blueprint.plainly_broken(TESTS) == ~feasible).all()
    tests, rng = ShadowTests(blueprint), np.random.default_rng(nodes)
    for _ in range(6 if nodes > 1 else 1):
        scores = rng.normal(-3, 1, (LENGTH, 14))
        asked, shadows = give(tests, scores)
        assert keeps(asked)
        for step, shadow in enumerate(shadows[: None if items is PLAIN else 1]):
            possible = TESTS[feasible & (np.isin(TESTS, asked[:step]).sum(axis=1) == step)]
            assert shadow.tolist() == possible[scores[step][possible].sum(axis=1).argmax()].tolist()


def test_ineligible_items_are_used_as_seldom_as_the_blueprint_allows():
    items, constraints, keeps = CASES["counts"]
    tests, rng = ShadowTests(assembly(items, *constraints)), np.random.default_rng(2)
    feasible, needed = TESTS[[bool(keeps(test)) for test in TESTS]], set()
    for _ in range(20):
        scores, eligible = rng.random(14), rng.random(14) < 0.5
        asked, _ = give(tests, [scores] * LENGTH, eligible=eligible)
        best = feasible[(scores - 100 * ~eligible)[feasible].sum(axis=1).argmax()]
        assert sorted(asked) == best.tolist()
        needed.add((~eligible[best]).sum())
    assert {0, 1} <= needed


def test_a_student_with_too_few_items_comes_as_near_as_can_be_and_keeps_every_maximum():
    tests = ShadowTests(assembly(PLAIN, {"per": "AREA", "min": 2, "max": 2}))
    scores = np.random.default_rng(0).random((LENGTH, 14))
    asked, _ = give(tests, scores, allowed=(AREA != 3) | (np.arange(14) == 2))
    assert sorted(AREA[asked]) == [1, 1, 2, 2, 3]
    assert sorted(AREA[give(tests, scores)[0]]) == [1, 1, 2, 2, 3, 3]


def test_an_order_holds_where_the_counts_are_free_and_passages_stay_together():
    rng = np.random.default_rng(3)
    plain = ShadowTests(assembly(PLAIN, {"order": "WORDS"}))
    reading = assembly(READING, {"order": "GENRE", "of": "passages"}, {"order": "AREA"})
    for _ in range(20):
        scores = rng.random((LENGTH, 14))
        assert (np.diff(WORDS[give(plain, scores)[0]]) > 0).sum() == LENGTH - 1
        asked, _ = give(ShadowTests(reading), scores)
        runs = [(key, list(run)) for key, run in groupby(asked, PASSAGE.__getitem__)]
        assert len(asked) == LENGTH and len(runs) == len(set(PASSAGE[asked]))
        assert all((np.diff(AREA[run]) >= 0).all() for _, run in runs)
        assert (np.diff([[*GENRE, 9][key] for key, _ in runs]) >= 0).all()
        assert kept(reading, asked[None]).all()
    backwards = reading.audit(np.array([[2, 1, 0, 4, 3, -1]]))
    assert [one.values[0] for one in backwards] == [5, 1, 3]


def test_tied_scores_give_each_student_their_own_test_whoever_was_solved_before():
    items, constraints, _ = CASES["passages"]
    tests = ShadowTests(assembly(items, *constraints))
    scores = np.random.default_rng(4).choice([0, 1, -np.inf], (40, LENGTH, 14), p=[0.8, 0.1, 0.1])

    def one(student, tests=tests):
        return give(tests, scores[student], student)[0].tolist()

    expected = [one(student, ShadowTests(tests.blueprint)) for student in range(40)]
    assert [one(student) for student in reversed(range(40))] == expected[::-1]
    copy = pickle.loads(pickle.dumps(tests))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda student: one(student, copy), range(40))) == expected


def test_random_draws_share_tied_items_evenly():
    tests, none = ShadowTests(assembly(PLAIN)), np.zeros(0, int)
    shadows = [tests.assemble(np.ones(14), none, None, draws(student)) for student in range(400)]
    shares = np.mean([shadow.solution.chosen for shadow in shadows], axis=0)
    assert shares == pytest.approx(np.full(14, LENGTH / 14), abs=0.09)
    copy = pickle.loads(pickle.dumps(shadows[0]))
    assert (copy.solution.basis.col_status) == shadows[0].solution.basis.col_status


@pytest.mark.parametrize(
    ("constraints", "named"),
    [
        (
            [{"where": "AREA == 3", "min": 5}],
            r"keep constraint 3 \(at least 5 items with AREA == 3",
        ),
        (
            [
                {"where": "AREA == 1", "min": 4},
                {"enemies": "WORDS < 15"},
                {"per": "AREA", "min": 2},
            ],
            r"3 constraints together: constraint 1 \(6 items\); constraint 3 .*; constraint 5",
        ),
        (
            # Fractions of items could keep these.
            [
                {"all_or_none": "AREA == 3", "name": "all"},
                {"where": "AREA == 3", "min": 1, "max": 3},
            ],
            r"these 2 constraints together: all \(.*\); constraint 4",
        ),
    ],
)
def test_an_impossible_blueprint_names_only_the_constraints_that_conflict(constraints, named):
    with pytest.raises(InputError, match=named):
        assembly(PLAIN, {"sum": "WORDS", "max": 400}, *constraints, {"order": "AREA"})


def test_the_length_comes_from_the_constraints_or_the_stop_rule():
    assert assembly(PLAIN, {"per": "AREA", "min": 3, "max": 3}, length=None).length == 9
    loose = {"per": "AREA", "min": 1, "max": 3}
    assert assembly(PLAIN, loose, length=None, stop=(2, 12)).length == 9
    assert assembly(PLAIN, loose, length=None, usual_length=5).length == 5
    with pytest.raises(InputError, match=r"may have 3 to 9 items. Fix its length"):
        assembly(PLAIN, loose, length=None)
    with pytest.raises(InputError, match=r"constraint 1 \(6 items\); stop \(8 items\)"):
        assembly(PLAIN, loose, stop=(8, 8))


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"where": "AREA == 7", "min": 0}, "matches none of the items"),
        ({"enemies": 'ID == "i1"'}, "matches only one of the items"),
        ({"of": "passages", "max": 2}, "about passages, and the items have none"),
        ({"sum": "ID", "max": 2}, "must hold numbers. It holds 'i0'"),
        ({"sum": "TIME", "max": 2}, r"i1 has no TIME.*!is.na\(TIME\)"),
        ({"order": "ARAE"}, "Did you mean 'AREA'"),
    ],
)
def test_a_constraint_that_does_not_fit_the_pool_is_refused(constraint, message):
    with pytest.raises(InputError, match=f"^place 2: .*{message}"):
        assembly(pool(AREA=[1, 2, 3], TIME=[1, "", 2]), constraint, length=2)
