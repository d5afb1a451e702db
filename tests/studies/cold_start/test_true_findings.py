"""A comparison must not favour a strategy through the way that it is scored."""

import numpy as np
import pytest
import yaml

import cat_sim
from cat_sim.data.synthetic import synthetic_bank
from cat_sim.models import ItemMean
from cat_sim.serving.records import KINDS
from tests.examples import figure, fitted_scenario, known_bank_scenario

FORM = {
    "form": {"first": {"use": "fixed", "items": list(range(1, 11))}},
    "cat": {"then": "d_rule", "stop": {"length": 10}},
}
WHOLE = {"whole": {"then": "random", "stop": {"use": "standard_error", "error": 0.01}}}


def classifying(cut):
    stop = {"use": "classification", "cut": cut, "min_length": 4, "max_length": 12}
    return {"then": "d_rule", "stop": stop}


def notes(result):
    return " ".join(yaml.safe_load((result.folder / "manifest.json").read_text())["notes"])


def test_synthetic_students_can_be_asked_every_item():
    summary = cat_sim.run(known_bank_scenario(k=[], strategies=FORM)).summary
    assert figure(summary, "form", "test_length") == 10
    assert figure(summary, "cat", "max_exposure") == 1


def test_a_written_held_out_still_closes_items_and_survives_in_the_stored_scenario():
    result = cat_sim.run(known_bank_scenario(k=[], strategies=FORM | WHOLE, held_out=0.2))
    assert figure(result.summary, "form", "test_length") == 10
    assert figure(result.summary, "whole", "test_length") == 24
    assert cat_sim.run(result.folder / "scenario.yaml").summary.equals(result.summary)


def test_an_unwritten_held_out_stays_unwritten_in_the_stored_scenario():
    result = cat_sim.run(known_bank_scenario(k=[], strategies=FORM))
    assert cat_sim.run(result.folder / "scenario.yaml").summary.equals(result.summary)


def test_synthetic_students_can_be_asked_every_item_on_a_platform():
    scenario = known_bank_scenario(
        study="platform",
        strategies={"form": FORM["form"]},
        arrivals={"use": "burst", "students": 30},
        platform={"workers": 4, "service": dict.fromkeys(KINDS, 0.01)},
    )
    del scenario["k"]
    assert figure(cat_sim.run(scenario).summary, "form", "test_length") == 10


@pytest.mark.parametrize("items, tolerance", [(20, 1e-9), (400, 0.002)])
def test_log_loss_is_the_expectation_over_fresh_answers_to_the_whole_bank(items, tolerance):
    scenario = known_bank_scenario(
        data={"bank": {"items": items}},
        model={"predict": "plug_in"},
        population={"use": "synthetic", "students": 2000},
        strategies={"cat": {"then": "d_rule"}},
        k=[8],
    )
    result, bank = cat_sim.run(scenario), synthetic_bank(items, 1, cat_sim.Draws(1))
    sessions = result.table("sessions")
    true, said = (
        bank.chance(sessions[[f"{one}.concept1"]].to_numpy()) for one in ("ability", "estimate")
    )
    expected = -(true * np.log(said) + (1 - true) * np.log1p(-said)).mean()
    assert figure(result.summary, "cat", "log_loss", 8) == pytest.approx(expected, abs=tolerance)


def test_every_strategy_is_scored_at_the_one_cut():
    strategies = {
        "variable": classifying(-1.5),
        "fixed": {"then": "d_rule", "stop": {"length": 12}},
    }
    result = cat_sim.run(
        known_bank_scenario(data={"bank": {"items": 60}}, k=[], strategies=strategies)
    )
    for name, own in result.table("sessions").groupby("name", observed=True):
        agreed = (own["estimate.concept1"] > -1.5) == (own["ability.concept1"] > -1.5)
        assert figure(result.summary, name, "classification_accuracy") == pytest.approx(
            agreed.mean()
        )


def test_decisions_are_not_compared_across_two_cuts():
    scenario = known_bank_scenario(
        k=[], strategies={"low": classifying(-1), "high": classifying(1)}
    )
    result = cat_sim.run(scenario)
    assert "classification_accuracy" not in set(result.summary.metric)
    assert "under `cut`" in notes(result)
    with pytest.raises(cat_sim.InputError, match="under `cut`"):
        cat_sim.run(scenario | {"metrics": ["classification_accuracy"]})
    assert "classification_accuracy" in set(cat_sim.run(scenario | {"cut": 1}).summary.metric)


def test_savings_count_the_items_really_asked():
    short = {"then": "d_rule", "stop": {"length": 5}}
    strategies = {"a": short, "b": short, "on": {"then": "d_rule"}}
    scenario = known_bank_scenario(k=[5, 10, 20], metrics=["rmse"], strategies=strategies)
    savings = cat_sim.run(scenario).table("savings")
    assert len(savings.query("name == 'a' and versus == 'b'")) == 3
    assert savings[["mean", "low", "high"]].to_numpy() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("place", ["model", "strategies.cat.model"])
def test_a_model_that_cannot_steer_is_refused_before_fitting(place, monkeypatch):
    monkeypatch.setattr(ItemMean, "fit", lambda *_: pytest.fail("it was fitted"))
    with pytest.raises(cat_sim.InputError, match=f"{place}: ItemMean cannot steer"):
        cat_sim.run(fitted_scenario(), changes={place: ItemMean()})


def test_a_population_object_is_used():
    bank = synthetic_bank(30, 2, cat_sim.Draws(1))
    able = cat_sim.SyntheticStudents(bank, 70, cat_sim.Draws(5), shift=2)
    sessions = cat_sim.run(known_bank_scenario(population=able)).table("sessions")
    assert (
        sessions.query("name == 'cat'")["ability.concept1"].tolist()
        == able.abilities[:, 0].tolist()
    )


def test_a_population_object_on_other_items_is_refused():
    other = cat_sim.SyntheticStudents(synthetic_bank(9, 2, cat_sim.Draws()), 70, cat_sim.Draws())
    with pytest.raises(cat_sim.InputError, match="other items than `data`"):
        cat_sim.run(known_bank_scenario(population=other))


def test_a_strategys_own_model_meets_the_same_students_and_answers():
    strategies = {
        "map": FORM["form"],
        "eap": FORM["form"] | {"model": {"use": "gdm", "estimator": "eap"}},
    }
    scenario = fitted_scenario(
        population={"use": "synthetic", "students": 50}, k=[], strategies=strategies
    )
    result = cat_sim.run(scenario)
    ours, theirs = (result.table("sessions").query("name == @name") for name in strategies)
    for column in ("student", "right", "ability.concept1"):
        assert ours[column].tolist() == theirs[column].tolist()
    assert ours["estimate.concept1"].tolist() != theirs["estimate.concept1"].tolist()
    alone = cat_sim.run(
        scenario | {"model": {"estimator": "eap"}, "strategies": {"eap": FORM["form"]}}
    )
    assert figure(alone.summary, "eap", "rmse") == figure(result.summary, "eap", "rmse")
    assert (result.table("timings").stage == "fit").sum() == 1
