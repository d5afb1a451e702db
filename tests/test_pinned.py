import json
from pathlib import Path

import pytest

from tests.pinned import SCENARIOS, results

RELEASED = json.loads(Path(__file__).with_name("stored").joinpath("1", "pinned.json").read_bytes())
# Corrected since: see `WITHOUT_FORMS`.
RELEASED["three concepts"] = {
    part: {key: value for key, value in values.items() if not key.startswith("fixed")}
    for part, values in RELEASED["three concepts"].items()
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_seeded_results_are_those_of_the_first_release(name):
    now, then = results(name), RELEASED[name]
    assert now["answers"] == then["answers"]
    assert now["means"] == pytest.approx(then["means"], abs=1e-6)
