from dataclasses import replace

import numpy as np
import pytest

import cat_sim
from cat_sim.data.bank import Bank
from cat_sim.data.readers.banks.write import parameter_table
from cat_sim.errors import InputError, collect_notes
from cat_sim.models import GDM, ICDM
from cat_sim.models.data_checks import check_training_data
from cat_sim.models.gdm.calibration import estimation
from cat_sim.models.gdm.model import calibrate
from tests.models.gdm.made_up import answers_to, rescored, true_bank

ITEM_MODELS = ["rasch", "2pl", "3pl", "graded", "gpcm"]


@pytest.fixture(params=["marginal", "variational"])
def method(request, monkeypatch):
    if request.param == "variational":
        monkeypatch.setattr(estimation, "_MARGINAL_LIMITS", {0: (0, 0)})
    return request.param


def rmse(errors):
    return np.sqrt(np.nanmean(errors**2))


@pytest.mark.parametrize("item_model", ITEM_MODELS)
def test_each_model_is_recovered_on_two_concepts(item_model, method):
    truth = true_bank(item_model, 30, 2)
    data = answers_to(truth, 600)
    found = calibrate(data, GDM(item_model=item_model))
    fitted, items = found.model.bank, found.items
    assert (found.summary["method"], found.summary["converged"]) == (method, True)
    assert fitted.item_models.tolist() == truth.item_models.tolist()
    # The sample's own mean moves all intercepts together, and would swamp their separate errors.
    centred = truth.intercepts + truth.slopes @ data.abilities.mean(axis=0)
    true = parameter_table(replace(truth, intercepts=centred))
    misses = (items[true.columns] - true).to_numpy() / items[true.columns + "_se"].to_numpy()
    assert 0.7 < rmse(misses) < 1.3 and np.nanmax(abs(misses)) < 4
    assert fitted.sd == pytest.approx(truth.sd, rel=0.06)
    assert fitted.correlation[0, 1] == pytest.approx(np.corrcoef(data.abilities.T)[0, 1], abs=0.07)


def test_the_data_names_the_item_model_unless_the_model_does():
    data = replace(answers_to(true_bank("graded"), 200), item_model="graded")
    assert set(GDM().fit(data).bank.item_models) == {"logistic", "graded"}
    assert set(GDM(item_model="gpcm").fit(data).bank.item_models) == {"logistic", "gpcm"}
    rasch, guessing = (GDM(item_model=name).fit(data).bank for name in ("rasch", "3pl"))
    assert (rasch.slopes == 1).all() and "gpcm" in rasch.item_models
    assert ((guessing.lower > 0) == (data.pool.top_scores == 1)).all()


def test_steep_rating_items_keep_their_scale():
    truth = true_bank("graded", 24)
    truth = Bank.of(2.5 * truth.slopes, 2.5 * truth.steps, item_models="graded")
    data = answers_to(truth, 500)
    ratios = GDM(item_model="graded").fit(data).bank.slopes / truth.slopes
    assert ratios.mean() == pytest.approx(data.abilities.std(), abs=0.04)


@pytest.mark.parametrize("item_model", ITEM_MODELS)
def test_new_items_land_on_the_scale_of_their_anchors(item_model, method):
    standard = true_bank(item_model, 30)
    unit = 1 if item_model == "rasch" else 10
    truth = replace(standard, slopes=standard.slopes / unit, mean=50.0, sd=standard.sd * unit)
    truth = replace(truth, intercepts=standard.intercepts - 50 * truth.slopes[:, 0])
    abler = replace(truth, mean=50 + 0.7 * truth.sd, sd=1.3 * truth.sd)
    data, anchor = answers_to(abler, 2000), truth.take(np.arange(28, 0, -3) - np.arange(10) % 2)
    fitted = GDM(item_model=item_model).fit(data, anchor=anchor).bank

    kept = fitted.take(fitted.pool.numbers(list(anchor.items), ""))
    assert (kept.slopes == anchor.slopes).all() and (kept.lower == anchor.lower).all()
    np.testing.assert_allclose(kept.steps, anchor.steps)
    assert fitted.mean == pytest.approx(data.abilities.mean(), abs=0.06 * truth.sd)
    assert fitted.sd == pytest.approx(data.abilities.std(), rel=0.06)
    abilities = truth.mean + truth.sd * np.array([[-1], [0], [1], [2]])
    errors = fitted.chance(abilities) - truth.chance(abilities)
    assert np.abs(errors.mean(axis=1)).max() < 0.015 and rmse(errors) < 0.025


def test_anchors_are_matched_by_concept_and_may_differ_in_model():
    truth = true_bank("gpcm", 24, 2)
    anchor = truth.take(np.arange(12))
    swapped = replace(anchor, concepts=anchor.concepts[::-1], slopes=anchor.slopes[:, ::-1])
    fitted = GDM(item_model="graded").fit(answers_to(truth, 300), anchor=swapped).bank
    assert (fitted.slopes[:12] == anchor.slopes).all()
    assert fitted.item_models[[1, 13]].tolist() == ["gpcm", "graded"]


@pytest.mark.parametrize(
    "anchor, message",
    [
        (Bank.of([1], [0], items=["other"]), "nothing links the scales"),
        (Bank.of([1, 1], [0, 0]), "item 2 has the scores 0 to 1, but the answers have a 2"),
        (Bank.of([[1, 1]], [0], concepts=["x", "y"]), "its items need x, y"),
    ],
)
def test_an_anchor_that_does_not_match_is_refused(anchor, message):
    with pytest.raises(InputError, match=message):
        GDM(item_model="graded").fit(answers_to(true_bank("graded"), 50), anchor=anchor)


@pytest.mark.parametrize("options", [{}, {"slope_prior": "none"}])
@pytest.mark.parametrize("item_model", ["graded", "gpcm"])
def test_a_score_that_nobody_got_is_counted_once(item_model, options):
    data, model = answers_to(true_bank(item_model), 300), GDM(item_model=item_model, **options)
    item, score = data.answers.item, data.answers.correct
    data = rescored(data, np.where((item == 2) & (score == 1), 2, score))
    check_training_data("model", model, data)
    with collect_notes() as notes:
        bank = model.fit(data).bank
    assert 0.001 < bank.probabilities(np.zeros((1, 1)))[0, 2, 1] < (0.01 if options else 0.03)
    assert notes[0].endswith("so it is counted once: 3.")


def test_a_model_for_right_or_wrong_answers_names_the_pass_mark():
    data = answers_to(true_bank("graded"), 300)
    for model in (ICDM(), object(), GDM()):
        with pytest.raises(InputError, match=r"right-or-wrong answers.*2, 3, 5.*`pass_mark`"):
            check_training_data("diagnoser", model, data)


def test_made_up_answers_may_lack_a_rare_score():
    data = {"synthetic": {"students": 15, "items": 10, "answers": 8}, "item_model": "graded"}
    scenario = {
        "study": "cold_start",
        "data": data,
        "k": [2],
        "strategies": {"a": {"then": "d_rule"}},
    }
    assert "a score that nobody got" in " ".join(cat_sim.run(scenario).notes)
