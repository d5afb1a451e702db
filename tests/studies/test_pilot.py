"""`data.calibration`: a true bank, calibrated anew on a pilot in each replication."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import cat_sim
from cat_sim.config.loading import Document
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.pilot import on_scale_of, pilot_answers
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.models import GDM
from cat_sim.report import findings
from cat_sim.runs import RunFolder
from tests.examples import bank_of, figure

METRICS = ["rmse", "standard_error", "coverage"]


def scenario(students=200, answers=12, bank=None, data=None, **changes):
    pilot = {"students": students, "answers": answers}
    return {
        "study": "cold_start",
        "seed": 1,
        "replications": 2,
        "data": {"bank": bank or {"items": 24}, "calibration": pilot, **(data or {})},
        "population": {"use": "synthetic", "students": 500},
        "metrics": METRICS,
        "strategies": {"cat": {"then": "d_rule", "stop": {"length": 10}}},
    } | changes


def by_hand(bank, random, students=1000, answers=30, length=20, tested=1000):
    """One pilot and its adaptive tests, in plain NumPy but for the fit."""
    a, d = bank.slopes[:, 0], bank.intercepts
    items = np.sort(random.random((students, len(a))).argsort(axis=1)[:, :answers], axis=1)
    right = random.random(items.shape) < expit(
        random.normal(size=(students, 1)) * a[items] + d[items]
    )
    pilot = Dataset(np.arange(students), bank.pool, Answers.from_table(items, right))
    fitted = GDM().fit(pilot).bank
    slopes, intercepts, grid = fitted.slopes[:, 0], fitted.intercepts, np.linspace(-4, 4, 401)
    curves, everyone = expit(np.outer(slopes, grid) + intercepts[:, None]), np.arange(tested)
    truth, estimate = random.normal(size=tested), np.zeros(tested)
    posterior, asked = (
        np.tile(np.exp(-(grid**2) / 2), (tested, 1)),
        np.zeros((tested, len(a)), bool),
    )
    for step in range(length + 1):
        chance = expit(np.outer(estimate, slopes) + intercepts)
        information = slopes**2 * chance * (1 - chance)
        if step < length:
            item = (information * ~asked).argmax(axis=1)
            asked[everyone, item] = True
            right = random.random(tested) < expit(truth * a[item] + d[item])
            posterior *= np.where(right[:, None], curves[item], 1 - curves[item])
            estimate = grid[posterior.argmax(axis=1)]
    error = (1 + (information * asked).sum(axis=1)) ** -0.5
    missed = np.abs(estimate - truth)
    return np.sqrt(np.mean(missed**2)), error.mean(), np.mean(missed < 1.96 * error)


@pytest.mark.filterwarnings("ignore::cat_sim.errors.Note")
def test_it_agrees_with_calibrations_made_by_hand():
    strategies = {"cat": {"then": "max_info", "stop": {"length": 20}}}
    given = scenario(1000, 30, {"items": 300}, replications=4, strategies=strategies)
    given["population"]["students"] = 1000
    summary, random = cat_sim.run(given).summary, np.random.default_rng(0)
    bank = Document.open(given).cells()[0].scenario.inputs().generating
    expected = np.mean([by_hand(bank, random) for _ in range(4)], axis=0)
    # Calibrations differ by about 0.01 in each figure, so this is three standard errors.
    assert [figure(summary, "cat", name) for name in METRICS] == pytest.approx(expected, abs=0.021)
    del given["data"]["calibration"]
    assert figure(cat_sim.run(given).summary, "cat", "rmse") < expected[0] - 0.015


def test_intervals_are_over_calibrations_and_the_report_draws_both_errors():
    sweep = {"data.calibration.students": [40, 400]}
    result = cat_sim.run(scenario(replications=4, metrics=[*METRICS, "bias"], sweep=sweep))
    small = "`data.calibration.students` == 40"
    sessions, summary = result.table("sessions").query(small), result.summary.query(small)
    errors = sessions["estimate.concept1"] - sessions["ability.concept1"]
    expected = stats.ttest_1samp(errors.groupby(sessions["replication"]).mean(), 0)
    ends = [figure(summary, "cat", "bias", column=end) for end in ("low", "high")]
    assert ends == pytest.approx(expected.confidence_interval(), abs=1e-6)
    real, stated = (figure(summary, "cat", name) for name in METRICS[:2])
    assert (
        f"With pilot students = 40, the real error of “cat” is {real:.3f}, and the error that "
        f"it states is {stated:.3f}" in " ".join(findings(RunFolder.open(result.folder)))
    )
    assert "intervals over 4 calibrations" in result.report.read_text("utf-8")
    assert (result.folder / "figures" / "pilot.png").exists()


def test_one_calibration_gives_no_interval():
    result = cat_sim.run(scenario(replications=1, metrics=["rmse", "max_exposure"]))
    assert result.summary["low"].isna().all()


@pytest.mark.parametrize(
    ("concepts", "data"),
    [
        (1, {"item_model": "rasch"}),
        (1, {"item_model": "3pl"}),
        (1, {"item_model": "graded"}),
        (1, {"item_model": "gpcm"}),
        (1, {"item_model": "graded", "pass_mark": 2}),
        (1, {"ability": {"mean": 0.8, "sd": 1.5}}),
        (3, {"correlation": 0.5}),
    ],
)
def test_a_large_pilot_comes_close_to_the_true_bank(concepts, data):
    given = scenario(1500, bank={"items": 18, "concepts": concepts}, data=data, replications=1)
    piloted = cat_sim.run(given).summary
    del given["data"]["calibration"]
    known = cat_sim.run(given).summary
    assert piloted["mean"].to_numpy() == pytest.approx(known["mean"].to_numpy(), abs=0.035)
    assert not piloted["mean"].equals(known["mean"])


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ({"slopes": [1, 1]}, "rasch"),
        ({}, "2pl"),
        ({"lower": 0.2}, "3pl"),
        ({"intercepts": [[1, 0], [0, -1]], "item_models": "graded"}, "graded"),
        ({"intercepts": [[1, 0], [0, -1]], "item_models": "gpcm"}, "gpcm"),
    ],
)
def test_a_pilot_is_calibrated_under_the_model_of_the_true_bank(options, model):
    bank = Bank.of(**{"slopes": [1, 2], "intercepts": [0, 0]} | options)
    assert pilot_answers(bank, 5, 2, Draws()).item_model == model


def test_a_larger_pilot_holds_the_smaller_one():
    small, large = (pilot_answers(bank_of(), n, 8, Draws()).answers for n in (20, 50))
    assert np.array_equal(small.table(), large.take(slice(20)).table())


def test_a_change_of_scale_changes_no_students_chances():
    fitted, truth = bank_of(), Bank.of([1.5], [0], mean=500, sd=100)
    standard = np.random.default_rng(0).normal(size=(5, 3))
    restated = on_scale_of(fitted, truth)
    assert restated.chance(500 + 100 * standard) == pytest.approx(fitted.chance(standard))
    assert (restated.mean, restated.sd) == (500, 100)


def test_a_platform_can_start_from_a_pilot_and_retrain():
    platform = {
        "study": "platform",
        "arrivals": {"use": "poisson", "rate": 4, "duration": 100},
        "think_time": 1,
        "metrics": ["bias"],
        "platform": {
            "workers": 4,
            "service": dict.fromkeys(["first_stage", "next_item", "diagnosis"], 0.01),
            "retraining": {"every": 40, "duration": 1, "tracker": True},
        },
    }
    summary = cat_sim.run(scenario(data={"ability": {"mean": 1, "sd": 1}}, **platform)).summary
    assert abs(figure(summary, "cat", "bias")) < 0.2


def test_a_diagnosis_study_fits_any_model_to_the_pilot():
    given = scenario(study="diagnosis", metrics=["log_loss"], replications=3)
    given["diagnosers"] = {"gdm": "gdm", "item_mean": "item_mean"}
    del given["strategies"]
    assert figure(cat_sim.run(given).table("differences"), "gdm", "log_loss", column="high") < 0


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"answers": 25}, "data.calibration.answers: a student cannot give 25 answers to 24"),
        ({"population": "replay"}, "no recorded answers to replay"),
        ({"population": {"use": "synthetic", "returning": True}}, "none can return"),
        ({"data": {"bank": None}}, "`calibration` has no use without `bank`"),
        ({"data": {"dataset": "ecpe"}}, "`calibration` and `dataset` cannot go together"),
    ],
)
def test_what_cannot_work_is_refused(changes, problem):
    with pytest.raises(InputError, match=problem):
        cat_sim.run(scenario(**changes))


def test_concepts_that_no_calibration_could_tell_apart_are_refused(tmp_path):
    (tmp_path / "bank.csv").write_text("item,a1,a2,d\nx,1,2,0\ny,2,1,0\nz,1,1,1\n")
    with pytest.raises(InputError, match="no calibration can tell the concepts"):
        cat_sim.run(scenario(answers=2, bank=tmp_path / "bank.csv"))
