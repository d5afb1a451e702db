import numpy as np
import pytest

from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.models.gdm import FittedGDM
from cat_sim.selection import StandardError
from tests.examples import bank_of, sit, view_after


@pytest.mark.parametrize(
    "stop, settled",
    [
        ({"use": "standard_error", "error": 0.4}, lambda b: b.error <= 0.4),
        ({"use": "classification", "cut": 0.5}, lambda b: abs(b.mean - 0.5) > 1.959964 * b.error),
    ],
)
def test_a_test_ends_as_soon_as_it_is_settled(stop, settled):
    bank = bank_of(150, 1)
    sessions = sit(bank, 300, then="d_rule", stop=stop | {"min_length": 4, "max_length": 14})
    lengths = sessions.length
    beliefs = [FittedGDM(bank).belief(sessions.answers(k)) for k in range(4, 14)]
    done = np.column_stack([*(settled(belief)[:, 0] for belief in beliefs), lengths > 0])
    assert lengths.tolist() == (4 + done.argmax(axis=1)).tolist()
    assert len(set(lengths)) > 3


def test_untouched_concepts_keep_their_prior_error_and_the_test_goes_on():
    bank = Bank.of(5 * np.eye(6), np.zeros(6))
    view = view_after(bank, [[0]], [[1]])
    assert view.belief.error[0, 1:] == pytest.approx(1)
    assert not StandardError(error=0.3).done(view)[0]
    assert StandardError(error=0.6, concepts=["concept1"]).done(view)[0]
    assert FittedGDM(bank).belief(Answers.none(1)).error == pytest.approx(1)
