import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cat_sim.data.audit import audit
from cat_sim.data.miskeyed import find_miskeyed
from cat_sim.data.readers import ReadOptions
from tests.cli.harness import cat
from tests.data.tutored import tutored_log
from tests.examples import everyone_answers


@pytest.mark.parametrize("slope_sd", [0.0, 0.3])
def test_on_an_adaptive_log_only_a_miskeyed_item_is_accused(slope_sd):
    log = tutored_log(slope_sd)
    assert audit(log)["miskeyed_items"] == []
    item = int(log["item"].value_counts().index[30])
    assert audit(tutored_log(slope_sd, miskeyed=(item,)))["miskeyed_items"] == [str(item)]
    rescored = log.assign(correct=log["correct"] ^ (log["item"] == item))
    assert audit(rescored)["miskeyed_items"] == [str(item)]


def test_fit_names_the_miskeyed_item_of_an_adaptive_log_and_no_other(tmp_path):
    size = {"students": 1200, "items": 50, "length": 12}
    item = int(tutored_log(0.3, **size)["item"].value_counts().index[5])
    tutored_log(0.3, **size, miskeyed=(item,)).to_csv(tmp_path / "log.csv", index=False)
    told = cat("fit", tmp_path / "log.csv", "--out", tmp_path / "model", "--no-report").output
    assert f"so check their keys: {item}." in " ".join(told.split())


def test_half_of_a_questionnaire_can_be_reversed():
    random, signs = np.random.default_rng(0), np.array([1, 1, -1, 1, -1, 1, 1, -1, -1, -1])
    leaning = random.normal(size=(130, 1)) * signs + random.normal(0, 0.7, (130, 10))
    table = pd.DataFrame(np.digitize(leaning, [-0.8, 0, 0.8]) + 1).add_prefix("S")
    options = ReadOptions(item_model="graded", lowest_score=1)
    named = table.columns.isin(audit(table, options=options)["miskeyed_items"])
    assert (named == (signs < 0)).all() or (named == (signs > 0)).all()


def test_each_of_several_unrelated_concepts_has_its_keys_checked():
    random = np.random.default_rng(1)
    right = random.random((1500, 32)) < expit(1.3 * np.tile(random.normal(size=(1500, 4)), 8))
    right[:, :4] ^= True
    assert np.flatnonzero(find_miskeyed(everyone_answers(right), 32)).tolist() == [0, 1, 2, 3]


def test_a_large_pool_with_few_answers_an_item_has_no_false_alarms():
    random = np.random.default_rng(2)
    right = random.random((12, 2000)) < expit(0.7 * random.normal(size=(12, 1)))
    assert not find_miskeyed(everyone_answers(right), 2000).any()
