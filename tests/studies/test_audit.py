"""A design keeps what it states, is refused before the run, or is reported as broken."""

import numpy as np
import pytest

import cat_sim
from cat_sim.api.conformance import ConformanceError
from cat_sim.config.loading import Document
from cat_sim.errors import InputError
from cat_sim.report import findings
from cat_sim.runs import RunFolder
from cat_sim.studies.runner import open_studies
from tests.examples import figure, known_bank_scenario
from tests.studies.cold_start.test_true_findings import notes
from tests.studies.platform.examples import SMALL

FORM = {"use": "fixed", "items": [1, 2, 3, 4, 5, 6], "order": "listed"}
PANEL = {
    "route": "score",
    "modules": [
        {"module": "start", "stage": 1, "items": [1, 2, 3, 4]},
        {"module": "easy", "stage": 2, "items": [5, 6, 7, 8]},
        {"module": "hard", "stage": 2, "items": [9, 10, 11, 12]},
    ],
    "routing": [{"from": "start", "lower_module": "easy", "upper_module": "hard", "score_cut": 3}],
}
RULE = {"then": "d_rule"}
EIGHT = RULE | {"stop": {"length": 8}}
KNOWN = {"bank": {"items": 60, "areas": 3}}
RECORDED = {"synthetic": {"students": 120, "items": 20, "answers": 20}}
REPLAYED = {"data": RECORDED, "population": "replay", "p_n": 0.5}
SPARSE = REPLAYED | {"data": {"synthetic": {"students": 200, "items": 20, "answers": 12}}}


def cold_start(strategy, **changes):
    return known_bank_scenario(data=KNOWN, k=[], strategies={"x": strategy}) | changes


def platform(strategy, **changes):
    return SMALL | {"data": KNOWN, "strategies": {"x": strategy}} | changes


def check(scenario):
    document = Document.open(scenario)
    open_studies(document, document.cells())


def asked(result, column="item"):
    answers = result.table("answers")
    who = "arrival" if "arrival" in answers else "student"
    return [list(map(int, own)) for _, own in answers.groupby(who, observed=True)[column]]


def told(result):
    return " ".join(findings(RunFolder.open(result.folder)))


def shares(**areas):
    return {"by": "area", "shares": {name[1:]: share for name, share in areas.items()}}


@pytest.mark.parametrize("study", [cold_start, platform])
@pytest.mark.parametrize(
    ("strategy", "changes", "key", "reason"),
    [
        ({"first": FORM, "exposure": {"max": 0.3}}, {}, "exposure.max", "Remove the cap"),
        (
            {"first": FORM | {"order": "random", "k": 3}, "exposure": {"max": 0.3}, **EIGHT},
            {},
            "exposure.max",
            "3 / 6 = 0.5. Raise it to 0.5",
        ),
        ({"first": FORM, "constraints": [{"exclude": 'ID == "2"'}]}, {}, "first", "`constraints`"),
        ({"first": FORM, "enemies": [[2, 3]], **EIGHT}, {}, "first", "`enemies`"),
        ({"first": FORM, "balance": shares(a1=1)}, {}, "first", "`balance`"),
        ({"first": FORM | {"k": 7}, **EIGHT}, {}, "first.k", "only 6 items"),
        ({"first": FORM, "stop": {"length": 7}}, {}, "stop", "`first` has only 6"),
        ({"panel": PANEL, "stop": {"length": 9}}, {}, "stop", "has only 8"),
        (RULE | {"stop": {"length": 61}}, {}, "stop", "the bank has only 60"),
        (RULE | {"stop": {"length": 17}}, REPLAYED, "stop", "leaves at most 16"),
        (RULE | {"stop": {"length": 13}}, SPARSE, "stop", "no student answered over 12"),
        (EIGHT | {"content": {"concept1": {"max": 5}}}, {}, "content", "8 items"),
        (
            EIGHT | {"balance": shares(a1=0.75, a2=0.125, a3=0.125), "exposure": {"max": 0.2}},
            {},
            "exposure.max",
            "6 / 20 = 0.3. Raise it to 0.3",
        ),
        (
            EIGHT | {"constraints": [{"where": "area == 1", "min": 7}], "exposure": {"max": 0.2}},
            {},
            "exposure.max",
            "Raise it to 0.35 ",
        ),
        (
            RULE
            | {"stop": {"use": "standard_error", "error": 0.1, "max_length": 30}}
            | {"balance": shares(a1=0.9, a2=0.1)},
            {},
            "balance.shares",
            "a test of 30 needs 27",
        ),
        (
            {"panel": PANEL},
            REPLAYED | {"population": {"use": "replay", "returning": True}},
            "panel",
            "returning",
        ),
        (
            {"first": {"use": "fixed", "items": [*range(1, 21)]}},
            REPLAYED,
            "first.items",
            "held_out: 0",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::cat_sim.Note")
def test_what_cannot_be_kept_is_refused_before_the_run(study, strategy, changes, key, reason):
    with pytest.raises(InputError, match=reason) as refusal:
        check(study(strategy, **changes))
    assert refusal.value.key == f"strategies.x.{key}"


def test_a_balance_that_whole_passages_would_break_is_refused_and_the_advice_works(tmp_path):
    rows = [f"{item + 1},{'abc'[item // 4 % 3]},P{item // 4}" for item in range(48)]
    (tmp_path / "items.csv").write_text("\n".join(["item,AREA,STID", *rows]))
    data = {"bank": {"items": 48}, "attributes": str(tmp_path / "items.csv")}
    balance = {"by": "AREA", "shares": {"a": 0.5, "b": 0.25, "c": 0.25}}
    with pytest.raises(InputError, match="Write the shares as `constraints`"):
        check(platform(EIGHT | {"balance": balance}, data=data))
    counts = dict(zip("abc", (4, 2, 2), strict=True))
    bounds = [{"where": f'AREA == "{area}"', "min": n, "max": n} for area, n in counts.items()]
    result = cat_sim.run(
        platform(EIGHT | {"constraints": bounds}, data=data, arrivals={"rate": 1, "duration": 9})
    )
    assert {tuple(np.bincount((np.array(one) - 1) // 4 % 3)) for one in asked(result)} == {
        (4, 2, 2)
    }
    assert result.table("constraints")["met"].tolist() == [1, 1, 1]


def test_tangled_content_is_refused_and_the_advice_works():
    content = {f"concept{number}": {"max": 6} for number in (1, 2, 3)}
    changes = {
        "data": {"bank": {"items": 40, "concepts": 3}},
        "population": {"use": "synthetic", "students": 10},
    }
    with pytest.raises(InputError, match=r"Add `constraints: \[\{max: 8\}\]`"):
        check(cold_start(EIGHT | {"content": content}, **changes))
    cured = EIGHT | {"content": content, "constraints": [{"max": 8}]}
    summary = cat_sim.run(cold_start(cured, **changes)).summary
    assert figure(summary, "x", "test_length") == 8 and figure(summary, "x", "constraints_met") == 1


@pytest.mark.parametrize("others", [{}, {"constraints": [{"max": 3}]}])
def test_a_part_of_a_form_keeps_to_the_form_and_to_its_cap(others):
    form = {"use": "fixed", "items": [*range(1, 9)], "k": 3}
    tests = asked(cat_sim.run(cold_start({"first": form, "exposure": {"max": 0.45}, **others})))
    met = np.bincount(np.ravel(tests))
    assert np.shape(tests) == (200, 3) and len(met) == 9
    assert met.max() / 200 < 0.45 + 3 * np.sqrt(0.25 / 200)


@pytest.mark.parametrize("students", [REPLAYED, {"held_out": 0.3}])
@pytest.mark.parametrize("study", [cold_start, platform])
def test_a_panels_items_are_not_held_out(study, students):
    result = cat_sim.run(study({"panel": PANEL}, **students))
    for items, scores in zip(asked(result), asked(result, "score"), strict=True):
        assert items == [1, 2, 3, 4, *([9, 10, 11, 12] if sum(scores[:4]) >= 3 else [5, 6, 7, 8])]
    assert "constraints" not in result.tables or result.table("constraints").empty


def test_an_included_item_is_not_held_out():
    strategy = RULE | {"stop": {"length": 3}, "constraints": [{"include": 'ID == "7"'}]}
    assert all(7 in items for items in asked(cat_sim.run(cold_start(strategy, **REPLAYED))))


def test_an_item_that_was_never_answered_does_not_count_as_wrong_and_the_gap_is_reported():
    result = cat_sim.run(cold_start({"panel": PANEL}, **SPARSE))
    tests = asked(result)
    for items, scores in zip(tests, asked(result, "score"), strict=True):
        start = [score for item, score in zip(items, scores, strict=True) if item <= 4]
        if start and items[-1] > 4:
            assert (items[-1] > 8) == (np.mean(start) >= 3 / 4)
    (row,) = result.table("constraints").itertuples()
    whole = sum(len(items) == 8 for items in tests)
    assert (row.constraint, row.met) == ("panel", pytest.approx(whole / row.n))
    assert "x breaks a constraint" in notes(result) and "break the constraint" in told(result)


def test_a_test_goes_on_after_a_form_that_a_student_cannot_take_whole():
    result = cat_sim.run(cold_start({"first": FORM | {"items": [1, 2]}, **EIGHT}, **SPARSE))
    tests = asked(result)
    assert {len(items) for items in tests} == {8} and len(tests) == len(result.table("sessions"))
    (row,) = result.table("constraints").itertuples()
    assert row.met == pytest.approx(np.mean([items[:2] == [1, 2] for items in tests]))


def test_a_cap_near_its_limit_holds():
    population = {"use": "synthetic", "students": 6000}
    strategy = RULE | {"stop": {"length": 5}, "exposure": {"max": 0.1}}
    result = cat_sim.run(cold_start(strategy, population=population, metrics="max_exposure"))
    assert np.bincount(np.ravel(asked(result))).max() / 6000 < 0.1 + 3 * np.sqrt(0.09 / 6000)
    assert result.table("constraints")[["constraint", "met"]].to_numpy().tolist() == [
        ["exposure", 1]
    ]


def test_a_cap_that_tests_of_varying_length_break_is_refused_with_one_that_holds():
    def scenario(cap):
        stop = {"use": "standard_error", "error": 0.55, "max_length": 12}
        strategy = RULE | {"stop": stop, "exposure": {"max": cap}}
        return cold_start(strategy, data={"bank": {"items": 30}}, metrics="test_length")

    with pytest.raises(InputError, match="a pilot's tests needed more items") as refusal:
        check(scenario(0.2))
    least = float(refusal.value.problem.split("Raise it to ")[1].split()[0])
    result = cat_sim.run(scenario(least))
    assert result.table("constraints")["met"].all()
    assert least == pytest.approx(figure(result.summary, "x", "test_length") / 30, abs=0.06)


@pytest.mark.parametrize("study", [cold_start, platform])
def test_a_cap_that_only_the_run_shows_to_fail_is_reported_as_broken(study):
    stop = {"use": "standard_error", "error": 0.1, "max_length": 8}
    result = cat_sim.run(study(RULE | {"stop": stop, "exposure": {"max": 0.15}}, **REPLAYED))
    (row,) = result.table("constraints").itertuples()
    tests = asked(result)
    peak = np.bincount(np.concatenate(tests)).max() / len(tests)
    assert (row.kind, row.max, row.met, row.highest) == ("cap", 0.15, 0, pytest.approx(peak))
    assert "cap of x does not hold" in notes(result) and "does not hold" in told(result)


def test_a_cap_yields_to_items_that_the_counts_force_and_the_others_are_judged_apart():
    bounds = [{"where": 'ID %in% c("1", "2")', "min": 1}, {"exclude": 'ID == "2"'}]
    strategy = RULE | {"stop": {"length": 3}, "constraints": bounds, "exposure": {"max": 0.4}}
    result = cat_sim.run(cold_start(strategy, metrics="test_length"))
    assert result.table("constraints").query("kind == 'cap'")["met"].tolist() == [0, 1]
    assert "put 1 into every test" in notes(result) and "does not hold" in told(result)


def test_a_stop_rule_sees_the_posterior_that_is_reported():
    data = {"synthetic": {"students": 300, "items": 30, "answers": 30, "covariate": 0.85}}
    model = {"covariates": ["covariate"], "covariates_in_score": False}
    stop = {"use": "standard_error", "error": 0.55, "max_length": 30}
    result = cat_sim.run(cold_start(RULE | {"stop": stop, "model": model}, data=data))
    stopped = result.table("sessions").query("stopped_by == 'standard_error'")
    assert len(stopped) > 150 and stopped["standard_error.concept1"].max() <= 0.55


@pytest.mark.parametrize("study", [cold_start, platform])
@pytest.mark.parametrize(("changes", "cut"), [({}, 1.5), ({"cut": 0.5}, 0.5)])
def test_a_stop_rule_decides_at_the_studys_cut_or_else_at_the_mean(study, changes, cut):
    data = {"bank": {"items": 100}, "ability": {"mean": 1.5, "sd": 1}}
    strategy = RULE | {"stop": {"use": "classification", "max_length": 15}}
    sessions = cat_sim.run(study(strategy, data=data, **changes)).table("sessions")
    gap = sessions["estimate.concept1"] - cut
    clear = gap.abs() > 1.959964 * sessions["standard_error.concept1"]
    assert clear.any() and (clear == (sessions["stopped_by"] == "classification")).all()
    assert (sessions["passed"] == (gap > 0)).all()


class Tiring:
    """Its cohorts count their answers, against the rules."""

    def draw(self, bank, draws):
        self.inner, self.students = cat_sim.SyntheticStudents(bank, 50, draws), np.arange(50)
        return self

    def cohort(self, students):
        return TiringCohort(self.inner.cohort(students))


class TiringCohort:
    def __init__(self, inner):
        self.inner, self.abilities, self.asked = inner, inner.abilities, np.zeros(len(inner))

    def answer(self, rows, items):
        scores = self.inner.answer(rows, items) * (self.asked[rows] < 6)
        np.add.at(self.asked, rows, 1)
        return scores


def test_each_strategy_meets_a_fresh_cohort_and_the_check_finds_its_state():
    scenario = cold_start(EIGHT, population=Tiring(), strategies={"one": EIGHT, "same": EIGHT})
    assert (cat_sim.run(scenario).table("differences")["mean"] == 0).all()
    with pytest.raises(ConformanceError, match="keeps state"):
        cat_sim.check_component(Tiring())


def test_with_folds_and_returning_students_every_test_has_a_key_of_its_own():
    population = {"use": "replay", "returning": True}
    strategy = RULE | {"stop": {"length": 4}}
    result = cat_sim.run(cold_start(strategy, data=RECORDED, population=population, folds=3))
    key = ["name", "replication", "k", "student"]
    sessions, answers = result.table("sessions"), result.table("answers")
    assert len(sessions) == 360 and not sessions.duplicated(key).any()
    assert not answers.duplicated([*key, "step"]).any()


def test_covariates_beside_a_known_bank_are_refused_before_the_run():
    population = {"use": "synthetic", "covariate": 0.5}
    with pytest.raises(InputError, match="their effects are learned"):
        check(cold_start(EIGHT, population=population, model={"covariates": ["covariate"]}))
