"""Features that meet at random are refused clearly, or keep all their promises."""

import pytest

from tests.crossing.promises import outcome_of

SCENARIOS, AT_ONCE = 160, 20


@pytest.mark.parametrize("first", range(0, SCENARIOS, AT_ONCE))
def test_a_random_scenario_is_refused_or_keeps_its_promises(first, tmp_path):
    outcomes = []
    for seed in range(first, first + AT_ONCE):
        print(f"To see this one alone: python -m tests.crossing 1 --first {seed}")
        outcomes.append(outcome_of(seed, tmp_path))
    assert outcomes.count("kept") > AT_ONCE / 2, "Refusing everything keeps no promise."
