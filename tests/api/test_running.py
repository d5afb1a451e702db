import gc

import numpy as np
import pytest

import cat_sim
from tests.examples import known_bank_scenario


def test_a_temporary_folder_outlives_its_result_only_if_its_path_was_asked_for(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = cat_sim.run(known_bank_scenario()).folder
    assert len(cat_sim.run(known_bank_scenario()).summary)
    gc.collect()
    assert [*tmp_path.iterdir()] == [folder]


@pytest.mark.parametrize(
    "wrong", [{"slopes": [1, np.nan]}, {"lower": 2}, {"items": ["only one"]}, {"upper": 0}]
)
def test_a_bank_that_cannot_be_is_refused(wrong):
    with pytest.raises(cat_sim.InputError, match="bank: "):
        cat_sim.Bank.of(**{"slopes": [1, 1], "intercepts": [0, 0]} | wrong)
