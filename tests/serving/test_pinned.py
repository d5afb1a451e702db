"""Seeded results stay those of the first release."""

import json
from pathlib import Path

import pytest

from tests.serving.pinned import COUNT, digest

PINNED = json.loads(Path(__file__).with_name("pinned.json").read_text())


def is_kept(seed):
    cut, counts, *times = PINNED[seed]
    _, our_counts, *our_times = digest(seed, cut)
    return our_counts == counts and our_times == pytest.approx(times, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("first", range(0, COUNT, 50))
def test_outcomes_and_times_are_those_of_the_release(first):
    assert [seed for seed in range(first, first + 50) if not is_kept(seed)] == []
