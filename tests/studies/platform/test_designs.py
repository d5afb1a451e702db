"""Every kind of test and tracker is served as the clock-free study gives it."""

import numpy as np
import pandas as pd
import pytest

import cat_sim
from tests.serving.harness import burst
from tests.studies.platform.examples import SMALL, means

STUDENTS = 40
ITEMS = pd.DataFrame(
    {
        "item": [f"i{n}" for n in range(24)],
        "a": np.linspace(0.8, 2, 24),
        "b": np.tile(np.linspace(-1.5, 1.5, 8), 3),
        "level": np.repeat([1, 2, 3], 8),
    }
)
ADAPTIVE = {"then": "max_info", "stop": {"length": 6}}
DRAWN = {"synthetic": {"students": 150, "items": 12, "concepts": 2, "answers": 12}}
SHADOW = {
    "then": "max_info",
    "constraints": [{"min": 6, "max": 6}, {"where": "level == 1", "min": 3, "max": 3}],
}


@pytest.fixture
def bank(tmp_path):
    ITEMS.to_csv(tmp_path / "bank.csv", index=False)
    return {"bank": str(tmp_path / "bank.csv")}


def both(data, strategy, **shared):
    """On a platform, and without a clock."""
    common = {
        "seed": 1,
        "data": data,
        "strategies": {"s": strategy},
        "keep": ["sessions", "answers"],
    }
    common |= {"population": {"use": "synthetic", "students": STUDENTS}, **shared}
    timed = {"arrivals": burst(STUDENTS, spread=60), "keep": [*common["keep"], "requests"]}
    return cat_sim.run(SMALL | common | timed), cat_sim.run(common | {"study": "cold_start"})


def assert_alike(served, clock_free):
    for table, columns in (
        ("answers", "^(step|item|score|correct)$"),
        ("sessions", r"^(length|stopped_by|passed|(estimate|standard_error|ability)\..*)$"),
    ):
        theirs = clock_free.table(table).filter(regex=columns)
        ours = served.table(table)[list(theirs)]
        assert theirs.shape[1] >= 4
        pd.testing.assert_frame_equal(
            *(
                rows.astype(dict.fromkeys(rows.columns.intersection(["item", "stopped_by"]), str))
                for rows in (ours, theirs)
            ),
            check_dtype=False,
            atol=1e-4,
        )


def stages(result):
    """The steps at which each arrival makes a request for items."""
    return (
        result.table("requests").query("kind != 'diagnosis'").groupby("arrival")["step"].agg(tuple)
    )


def test_graded_items_with_a_cut():
    data = {"bank": {"items": 30, "categories": 4}, "item_model": "graded"}
    stop = {"use": "sprt", "cut": 0.3, "delta": 0.4, "max_length": 9}
    served, clock_free = both(data, {"then": "max_info", "stop": stop})
    assert_alike(served, clock_free)
    answers, sessions = served.table("answers"), served.table("sessions")
    assert set(answers["score"]) == {0, 1, 2, 3}
    assert (answers["correct"] == (answers["score"] == 3)).all()
    assert set(sessions["passed"]) == {True, False}
    assert stages(served).map(len).tolist() == sessions["length"].tolist()


@pytest.mark.parametrize(
    "strategy",
    [
        {"then": "pwkl", "model": {"use": "gdina", "form": "dina"}, "stop": {"length": 5}},
        {
            "then": "d_rule",
            "model": {"use": "gdm", "covariates": ["covariate"]},
            "stop": {"length": 5},
        },
    ],
    ids=["dina", "covariates"],
)
def test_a_strategy_with_a_model_of_its_own(strategy):
    data = {"synthetic": DRAWN["synthetic"] | {"covariate": 0.7}}
    population = {"use": "synthetic", "students": STUDENTS, "covariate": 0.7}
    assert_alike(*both(data, strategy, population=population))


def test_a_shadow_test_keeps_its_blueprint_unless_it_is_cut_short(bank):
    served, clock_free = both(bank, SHADOW)
    assert_alike(served, clock_free)
    assert means(served)["constraints_met"] == 1
    hurried = SMALL | {"data": bank, "strategies": {"s": SHADOW}, "arrivals": burst(STUDENTS)}
    result = cat_sim.run(hurried, changes={"platform.time_limit": 35})
    whole = result.table("sessions")["stopped_by"] != "time_limit"
    assert 0 < means(result)["constraints_met"] == pytest.approx(whole.mean()) != 1


def test_each_student_has_the_stages_of_their_own_route_through_a_panel(bank):
    modules = {
        "start": (1, range(3)),
        "easy": (2, [8, 9]),
        "hard": (2, range(12, 16)),
        "last": (3, [20, 21]),
    }
    panel = {
        "modules": [
            {"module": name, "stage": stage, "items": [f"i{n}" for n in items]}
            for name, (stage, items) in modules.items()
        ],
        "route": "information",
    }
    served, clock_free = both(bank, {"panel": panel})
    assert_alike(served, clock_free)
    assert set(stages(served)) == {(1, 4, 6), (1, 4, 8)}
    assert (served.table("requests")["kind"] == "first_stage").sum() == STUDENTS
