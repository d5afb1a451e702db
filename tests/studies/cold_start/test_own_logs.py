"""Studies on the logs that a platform collects, which are adaptive and sparse."""

import numpy as np
import pytest

import cat_sim
from cat_sim.config.loading import Document
from cat_sim.errors import collect_notes
from cat_sim.report import findings
from cat_sim.runs import RunFolder
from cat_sim.studies.runner import open_studies
from tests.cli.harness import cat
from tests.data.tutored import tutored_log
from tests.examples import figure, known_bank_scenario

SMALL = {"students": 400, "items": 50, "length": 10}


def told(result):
    return " ".join(findings(RunFolder.open(result.folder)))


def on_log(log, **changes):
    strategies = {"cat": {"then": "d_rule"}}
    given = {"study": "cold_start", "data": {"responses": log}, "strategies": strategies}
    return given | {"k": [0, 8]} | changes


@pytest.mark.parametrize(("slope_sd", "least"), [(0.0, 0.025), (0.3, 0.045)])
def test_answers_help_on_an_adaptive_log(slope_sd, least):
    result = cat_sim.run(on_log(tutored_log(slope_sd)))
    before, after = (figure(result.summary, "cat", "log_loss", k) for k in (0, 8))
    assert before - after > least
    assert figure(result.table("gains"), "cat", "log_loss", 8) == pytest.approx(before - after)
    assert "k = 0, where nothing" not in told(result)


def test_a_finding_says_that_answers_do_not_help_though_k_lists_no_zero():
    log = tutored_log(**SMALL)
    noise = log.assign(correct=np.random.default_rng(0).integers(2, size=len(log)))
    assert told(cat_sim.run(on_log(noise, k=[4]))).startswith("No strategy clearly beats k = 0")


@pytest.mark.parametrize(
    "changes",
    [
        {"study": "cold_start", "population": {"returning": True}},
        {"study": "diagnosis", "setting": "transductive"},
        {"study": "diagnosis", "retrained": "gdm"},
    ],
)
@pytest.mark.parametrize("as_dates", [False, True])
def test_no_model_trains_on_a_record_with_a_gap(changes, as_dates):
    log = tutored_log(**SMALL).sample(frac=1, random_state=0)
    steps = log.set_index(["student", "item"])["order_id"]
    if as_dates:
        log["timestamp"] = "1/31/2025 9:" + (log.pop("order_id") + 10).astype(str)
    given = on_log(log) | changes
    if changes["study"] == "diagnosis":
        given = {key: one for key, one in given.items() if key not in ("strategies", "k")}
        given["diagnosers"] = {"gdm": "gdm"}
    document = Document.open(given)
    (study,) = open_studies(document, document.cells())
    lengths = set()
    for data in (fit.source for fit in study.fits().values()):
        answers = data.answers
        ids = data.students[answers.student], data.qmatrix.items[answers.item]
        step = steps.loc[list(zip(*np.array(ids, int), strict=True))].to_numpy()
        assert (step < answers.counts[answers.student]).all()
        lengths |= set(answers.counts)
    assert lengths == ({8, 10} if "retrained" in changes else {8} if "setting" in changes else {5})


def test_a_note_asks_for_the_order_where_it_would_matter():
    log = tutored_log(**SMALL).rename(columns={"order_id": "nth"})
    for columns, asked in (({}, True), ({"order": "nth"}, False)):
        data = {"responses": log, "columns": columns}
        document = Document.open(on_log(log, data=data, population={"returning": True}))
        with collect_notes() as notes:
            open_studies(document, document.cells())
        assert any("columns: {order: HEADER}" in one for one in notes) == asked


def test_a_sparse_replay_says_what_could_be_asked_and_gives_no_exposure():
    result = cat_sim.run(on_log(tutored_log(**SMALL)))
    items = tutored_log(**SMALL)["item"].nunique()
    assert f"only {8 / items:.1%} of the bank (8 of {items} items" in told(result)
    assert not {"max_exposure", "overlap", "pool_utilization"} & set(result.summary["metric"])
    assert "eak item exposure" not in told(result)


def test_exposure_that_is_asked_for_is_called_the_replays():
    result = cat_sim.run(on_log(tutored_log(**SMALL), metrics=["log_loss", "max_exposure"]))
    assert "so this is the replay's exposure" in told(result)


def test_on_a_sparse_log_init_sets_synthetic_students_beside_the_replay(tmp_path):
    tutored_log(**SMALL).to_csv(tmp_path / "log.csv", index=False)
    cat("init", tmp_path / "study.yaml", "--responses", tmp_path / "log.csv")
    result = cat_sim.run(tmp_path / "study.yaml")
    summary = result.summary
    assert set(summary.query("metric == 'log_loss'")["population"]) == {"replay", "synthetic"}
    assert figure(summary, "cat", "max_exposure", 3) == 1
    assert "log-loss" in findings(RunFolder.open(result.folder))[0]
    assert "with population = synthetic, the peak item exposure" in told(result)
    assert "The synthetic students have the whole bank open" in told(result)


def test_synthetic_students_meet_one_fit_whatever_is_held_out_and_their_intervals_cover():
    stop = {"use": "standard_error", "error": 0.3, "max_length": 60}
    given = known_bank_scenario(
        data={"synthetic": {"students": 300, "items": 300, "answers": 60}},
        population={"use": "synthetic", "students": 2000},
        metrics=["coverage", "test_length"],
        strategies={"cat": {"then": "d_rule", "stop": stop}},
        k=[],
        p_n=0,
    )
    usual, whole = (cat_sim.run(given | changes).summary for changes in ({}, {"held_out": 0}))
    assert usual["mean"].tolist() == whole["mean"].tolist()
    assert 0.93 < figure(usual, "cat", "coverage") < 0.975


@pytest.mark.parametrize(("sd", "verdict"), [(2, "too small"), (1, ""), (0.2, "too large")])
def test_a_finding_says_when_coverage_is_clearly_off(sd, verdict):
    population = {"use": "synthetic", "students": 500, "sd": sd}
    text = told(cat_sim.run(known_bank_scenario(population=population)))
    assert verdict in text
    assert ("coverage" in text) == bool(verdict)


def test_so_does_that_of_a_platform():
    given = known_bank_scenario(
        study="platform",
        replications=3,
        population={"use": "synthetic", "sd": 2},
        strategies={"cat": {"then": "d_rule", "stop": {"length": 3}}},
        arrivals={"use": "poisson", "rate": 4, "duration": 50},
        platform={
            "workers": 4,
            "service": dict.fromkeys(["first_stage", "next_item", "diagnosis"], 0.01),
        },
    )
    del given["k"]
    assert "the standard errors that it states are too small" in told(cat_sim.run(given))
