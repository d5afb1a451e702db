import tracemalloc

import numpy as np
import pytest

from cat_sim.data.bank import Bank
from cat_sim.data.synthetic import synthetic_dataset
from cat_sim.draws import Draws
from cat_sim.errors import collect_notes
from cat_sim.models.gdm import GDM
from cat_sim.models.gdm.calibration import variational
from tests.examples import bank_of, dataset_of


@pytest.mark.parametrize(
    "items, concepts, students, answers",
    [(20, 2, 3000, 20), (100, 6, 2500, 50)],
    ids=["on nodes", "variational"],
)
def test_known_parameters_are_recovered(items, concepts, students, answers):
    truth = bank_of(items, concepts, 0.5)
    fitted = GDM().fit(synthetic_dataset(truth, students, answers, Draws())).bank
    needs = truth.pool.needs
    slope_errors = (fitted.slopes - truth.slopes)[needs]
    assert not fitted.slopes[~needs].any()
    assert abs(slope_errors.mean()) < 0.05
    assert slope_errors.std() < 0.6 * truth.slopes[needs].std()
    assert np.sqrt(np.mean((fitted.intercepts - truth.intercepts) ** 2)) < 0.12
    assert fitted.correlation == pytest.approx(truth.correlation, abs=0.12)


def test_many_concepts_are_predicted_nearly_as_well_as_by_the_truth():
    truth = bank_of(160, 40, 0.6)
    fitted = GDM().fit(synthetic_dataset(truth, 600, 50, Draws(1)))
    new = synthetic_dataset(truth, 300, 40, Draws(2)).answers
    seen, hidden = new.where(new.item % 2 == 0), new.where(new.item % 2 == 1)

    def log_loss(model, answers):
        chances = model.predict(answers, hidden)
        return -np.log(np.where(hidden.correct, chances, 1 - chances)).mean()

    best = log_loss(GDM().using(truth), seen)
    blind = log_loss(GDM().using(truth), seen.where(seen.item < 0))
    assert log_loss(fitted, seen) < best + 0.15 * (blind - best)


def answer_table(bank, students=400):
    return synthetic_dataset(bank, students, len(bank), Draws()).answers.table()[1]


def test_constant_and_unseen_items_are_shrunken_and_noted():
    table = answer_table(bank := bank_of(12, 2))
    table[:, 0], table[:, 1] = 1, 0
    data = dataset_of(bank, table)
    with collect_notes() as notes:
        fitted = GDM().fit(data.where(data.answers.item != 2)).bank
    assert 3 < fitted.intercepts[0] < 9
    assert -9 < fitted.intercepts[1] < -3
    assert fitted.intercepts[2] == pytest.approx(fitted.intercepts.mean(), abs=0.25)
    assert abs(fitted.slopes).max() < 3
    assert [text.rpartition(": ")[2] for text in notes] == ["3.", "1, 2."]


def test_a_miskeyed_item_is_named_and_does_not_flip_the_scale():
    table = answer_table(bank := bank_of(12, 1))
    table[:, 0] = 1 - table[:, 0]
    table[0] = 1
    with collect_notes() as notes:
        slopes = GDM().fit(dataset_of(bank, table)).bank.slopes[:, 0]
    assert slopes[0] < 0 < slopes[1:].min()
    assert notes == ["These items are answered better by weaker students, so check their keys: 1."]


@pytest.mark.parametrize("options", [{}, {"slope_prior": "none"}, {"correlated": False}])
@pytest.mark.parametrize("concepts", [1, 5])
def test_two_students_are_enough_for_a_finite_fit(options, concepts):
    fitted = GDM(**options).fit(dataset_of(bank_of(6, concepts), [[1] * 6, [0] * 6]))
    mastery = fitted.mastery(dataset_of(fitted.bank, [[1] * 6, [0] * 6]).answers)
    assert (mastery[0] > mastery[1]).all()


@pytest.mark.parametrize("students, method", [(1040, "marginal"), (1045, "variational")])
def test_a_fit_says_when_it_stays_variational(students, method):
    data = synthetic_dataset(bank_of(24, 4), students, 24, Draws())
    model = GDM(slope_prior="none", correlated=False)
    with collect_notes() as notes:
        assert model.estimate(data, model.specify(data)).method == method
    said = [text for text in notes if "variational EM" in text and "25,000 answers" in text]
    assert len(said) == (method == "variational")


def test_memory_follows_the_width_of_each_item(monkeypatch):
    monkeypatch.setattr(variational, "_MAX_ROUNDS_WITH_FACTORS", 2)
    needs = np.arange(12_000)[:, None] % 200 == np.arange(200)
    GDM().fit(synthetic_dataset(bank_of(40, 40), 5, 20, Draws()))  # Compiles.
    peaks = []
    for first in (needs[0].copy(), True):
        needs[0] = first
        data = synthetic_dataset(Bank.of(needs, np.zeros(len(needs))), 20, 100, Draws())
        tracemalloc.start()
        GDM().fit(data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0] < 300e6
