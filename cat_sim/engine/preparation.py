"""Checking a strategy against a bank, and setting its exposure table before anyone is admitted."""

from dataclasses import replace

import numpy as np

from cat_sim.arrays import Ints
from cat_sim.data.bank import Bank
from cat_sim.data.options import Options
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws
from cat_sim.engine.content import Blueprint
from cat_sim.engine.exposure import ExposureTable
from cat_sim.engine.release import Release
from cat_sim.engine.sessions import cohort_size, run_sessions
from cat_sim.engine.strategy import Strategy
from cat_sim.errors import InputError
from cat_sim.protocols import Population, Tracker

_PILOT_STUDENTS = 1000
# How much of the earlier rounds each round remembers: little while the table moves, then all.
_PILOT_MEMORY = (0.0, 0.0, 0.3, 0.3, 0.5, 0.5, 1.0, 1.0, 1.0)


def prepare_release(
    tracker: Tracker,
    strategy: Strategy,
    *,
    draws: Draws | None = None,
    pilot: Population | None = None,
    length: int | None = None,
) -> Release:
    """Freeze a strategy for a tracker.

    `length` limits a strategy that has no limit of its own. The `pilot` students set the exposure
    table; by default the tracker's own model supplies them.
    """
    bank = tracker.bank
    length, blueprint = check_strategy(strategy, bank, length)
    release = Release(tracker, strategy, length, blueprint)
    if strategy.exposure is None:
        return release
    draws = (draws or Draws()).aside("exposure pilot")
    pilot = pilot or SyntheticStudents(bank, _PILOT_STUDENTS * len(_PILOT_MEMORY), draws)
    table = ExposureTable.cautious(strategy.exposure.max, len(bank))
    for round_, memory in enumerate(_PILOT_MEMORY):
        seats = round_ * _PILOT_STUDENTS + np.arange(_PILOT_STUDENTS)
        table = table.learn(
            _pilot_items(replace(release, exposure=table), pilot, seats, draws), len(seats), memory
        )
    return replace(release, exposure=table.never_looser())


def check_strategy(
    strategy: Strategy, bank: Bank, length: int | None = None
) -> tuple[int, Blueprint | None]:
    """Refuse what cannot work with these items. Give the greatest length, and the constraints."""
    for part in (strategy.first, strategy.then, strategy.stop):
        if isinstance(part, Options) and hasattr(part, "check"):
            part.check(bank)
    length = next(limit for limit in (strategy.longest, length, len(bank)) if limit is not None)
    shortest = min(getattr(strategy.stop, "min_length", length), len(bank))
    if strategy.exposure and strategy.exposure.max < shortest / len(bank):
        raise InputError(
            f"exposure.max: no cap below length / bank size can hold, and that is {shortest} / "
            f"{len(bank)} = {shortest / len(bank):.3g}. Raise the cap, or shorten the test."
        )
    if not strategy.content and not strategy.enemies:
        return length, None
    blueprint = Blueprint.of(bank, strategy.content, strategy.enemies, shortest)
    blueprint.check_length(length)
    return length, blueprint


def _pilot_items(release: Release, pilot: Population, seats: Ints, draws: Draws) -> Ints:
    """Every item asked of the students in `seats`. A small pilot's students sit more than once."""
    size = cohort_size(release.tracker.bank, by_item=True)
    asked = []
    for block in np.split(seats, range(size, len(seats), size)):
        cohort = pilot.cohort(pilot.students[block % len(pilot.students)])
        asked.append(run_sessions(release, cohort, draws.of("selection", block)).answers().item)
    return np.concatenate(asked)
