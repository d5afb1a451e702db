from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import norm

from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank, numbered
from cat_sim.data.dataset import Dataset
from cat_sim.errors import collect_notes
from cat_sim.models import GDM
from cat_sim.models.gdm.calibration import estimation
from cat_sim.models.gdm.calibration.linked_forms import find_unequal_groups
from cat_sim.models.gdm.model import calibrate
from cat_sim.report.fit import fit_page
from tests.models.gdm.made_up import answers_to, probabilities, true_bank

GROUPS = (2000, -0.4, 0.6), (500, 0.6, 1.3), (300, -0.2, 1.8), (2000, 0.8, 1.3), (3000, 0.9, 1.2)
SMALL = (400, -0.6, 0.7), (300, 0.3, 1.2), (400, 0.9, 1.0)


def chain(bank, groups, skipped=0.0, seed=0):
    """Form g has the items 20 g to 20 g + 29. Gives the answers, and each student's form."""
    rng, (sizes, means, sds) = np.random.default_rng(seed), np.transpose(groups)
    form = np.repeat(np.arange(len(groups)), sizes.astype(int))
    standard = rng.multivariate_normal(np.zeros(bank.dimensions), bank.correlation, len(form))
    abilities = means[form, None] + sds[form, None] * standard
    data = answers_to(bank, len(form), seed + 1, 1 - skipped, abilities)
    place = data.answers.item - 20 * form[data.answers.student]
    return data.where((place >= 0) & (place < 30)), form


def found_groups(data, anchored=()):
    return find_unequal_groups(data.answers, np.isin(np.arange(len(data.pool)), anchored))


def test_the_last_form_of_a_chain_lands_on_the_anchors_scale():
    rng, forms = np.random.default_rng(1), []
    truth = Bank.of(np.ones(100), -rng.uniform(-1, 1, 100))
    for number, (size, mean, sd) in enumerate(GROUPS):
        items = np.arange(100)[20 * number :][:30]
        uniforms, abilities = rng.random((size, len(items))), rng.normal(mean, sd, (size, 1))
        right = uniforms < expit(abilities + truth.intercepts[items])
        forms.append(Answers.from_table(np.tile(items, (size, 1)), right))
    answers, anchor = Answers.stack(forms), truth.take(np.arange(20))
    data, (sizes, means, sds) = (
        Dataset(numbered(len(answers)), truth.pool, answers),
        np.transpose(GROUPS),
    )
    variance = np.average(sds**2 + (means - np.average(means, weights=sizes)) ** 2, weights=sizes)
    with collect_notes() as notes:
        found = calibrate(data, GDM(item_model="rasch"), anchor=anchor)
        bent = GDM(item_model="rasch", linked_forms=False).fit(data, anchor=anchor).bank
    off = (found.items["d"] - truth.intercepts)[80:].mean()
    assert abs(off) < 0.2 and (bent.intercepts - truth.intercepts)[80:].mean() > 0.8
    # The error of each link adds to those before it.
    errors = found.items["d_se"]
    assert errors[80:].mean() > max(1.3 * errors[20:30].mean(), abs(off) / 2)
    assert [list(group.values()) for group in found.summary["groups"]] == [
        pytest.approx(group, abs=0.25) for group in GROUPS
    ]
    assert found.model.bank.sd == pytest.approx(np.sqrt(variance), rel=0.04)
    assert not found.items["misfit"].any()
    assert sum("`linked_forms: false`" in text for text in notes) == 1
    assert "5 linked forms" in " ".join(fit_page(found, "answers.csv").findings)


@pytest.mark.parametrize(
    "item_model, concepts, method",
    [("2pl", 1, "variational"), ("graded", 1, "marginal"), ("2pl", 2, "marginal")],
)
def test_without_anchors_the_scale_is_that_of_all_students(
    item_model, concepts, method, monkeypatch
):
    if method == "variational":
        monkeypatch.setattr(estimation, "_MARGINAL_LIMITS", {0: (0, 0)})
    truth = true_bank(item_model, 70, concepts)
    data, _ = chain(truth, SMALL, skipped=0.15)
    with collect_notes():
        bank = GDM(item_model=item_model).fit(data).bank
    mean, sd = data.abilities.mean(axis=0), data.abilities.std(axis=0)
    standard = np.outer([-1, 0, 1], np.ones(concepts))
    errors = bank.chance(standard) - truth.chance(mean + sd * standard)
    assert np.abs([errors[:, :20].mean(axis=1), errors[:, 50:].mean(axis=1)]).max() < 0.035
    assert bank.correlation == pytest.approx(np.corrcoef(data.abilities.T), abs=0.07)


def test_the_log_likelihood_is_that_of_each_groups_own_population():
    data, form = chain(true_bank("2pl", 50), [(150, -0.6, 0.7), (150, 0.6, 1.2)])
    with collect_notes():
        found = calibrate(data)
    nodes, expected = np.linspace(-6, 6, 121), 0
    logs = np.log(probabilities(found.model.bank, nodes[:, None]))
    for student, own in enumerate(form):
        answers, group = data.answers.take(np.array([student])), found.summary["groups"][own]
        weights = norm.logpdf(nodes, group["mean"], group["sd"]) + np.log(0.1)
        expected += logsumexp(logs[:, answers.item, answers.correct].sum(axis=1) + weights)
    assert found.summary["log_likelihood"] == pytest.approx(expected, abs=0.01)
    assert found.summary["parameters"] == 102


@pytest.mark.parametrize("skipped", [0, 0.25])
def test_forms_are_found_although_students_skip_items(skipped):
    data, form = chain(true_bank("2pl", 70), SMALL, skipped)
    assert len(set(zip(found_groups(data), form, strict=True))) == 3 == found_groups(data).max() + 1


def test_groups_that_differ_only_in_spread_are_told_apart_and_equal_ones_are_not():
    bank = true_bank("2pl", 50)
    assert found_groups(chain(bank, [(500, 0, 0.6), (500, 0, 1.4)])[0]).any()
    assert not found_groups(chain(bank, [(500, 0, 1), (500, 0, 1)])[0]).any()
    assert not found_groups(answers_to(bank, 500, share=0.3)).any()


def test_forms_without_shared_items_need_anchors_to_link_them():
    data, _ = chain(true_bank("2pl", 50), SMALL[:2])
    data = data.where((data.answers.item < 20) | (data.answers.item >= 30))
    assert not found_groups(data).any() and not found_groups(data, [0, 1]).any()
    assert found_groups(data, [0, 1, 40, 41]).any()


@pytest.mark.parametrize("weighted", [False, True])
def test_the_paths_of_a_multistage_test_are_no_groups(weighted):
    bank = true_bank("2pl", 26)
    data = answers_to(replace(bank, intercepts=np.zeros(26)), 600)
    routing = data.answers.table()[1][:, :6] @ (bank.slopes[:6, 0] if weighted else np.ones(6))
    hard, item = (routing > np.median(routing))[data.answers.student], data.answers.item
    assert not found_groups(data.where((item < 6) | ((item >= 16) == hard))).any()
