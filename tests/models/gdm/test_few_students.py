"""An anchored calibration on too few students to show how far they spread."""

from dataclasses import replace

import numpy as np
import pytest

from cat_sim import Draws, Note, calibrate
from cat_sim.data.synthetic import synthetic_bank, synthetic_dataset

TRUTH = synthetic_bank(30, 3, Draws(0), 0.8)
ANCHORS = TRUTH.take(np.arange(24))


def fitted(students, size, seed):
    with pytest.warns(Note) as notes:
        found = calibrate(synthetic_dataset(students, size, 12, Draws(seed)), anchor=ANCHORS)
    assert any("taken to be the bank's" in str(one.message) for one in notes)
    return found


@pytest.mark.parametrize("seed", range(4))
def test_a_dozen_students_leave_the_slopes_near_the_anchors(seed):
    bank = fitted(TRUTH, 12, seed).model.bank
    assert bank.sd == 1 and bank.correlation == pytest.approx(TRUTH.correlation, abs=1e-5)
    assert bank.packed.slope.min() > 0.3 and bank.packed.slope.max() < 3


def test_their_mean_is_still_their_own():
    ability = fitted(replace(TRUTH, mean=0.8), 120, 0).summary["ability"]
    assert abs(ability["mean"] - 0.8) < 2.5 * ability["mean_se"] < 0.35
