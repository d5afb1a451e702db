"""Checking a strategy against a bank, and setting its exposure table before anyone is admitted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws
from cat_sim.engine.balance import Balancer
from cat_sim.engine.content import Blueprint
from cat_sim.engine.design import Audited, assembly_of, routes_of, selector_of
from cat_sim.engine.exposure import ExposureTable
from cat_sim.engine.release import Release
from cat_sim.engine.sessions import cohort_size, run_sessions
from cat_sim.engine.strategy import Strategy
from cat_sim.errors import InputError
from cat_sim.plugins import name_of
from cat_sim.protocols import Population, traits
from cat_sim.tracking import IRT, Tracker, as_tracker

_OFFERED_BY = {
    "irt": "item parameters and an ability scale, as `gdm` has",
    "profiles": "a posterior over profiles of mastery, as `gdina` has",
}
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
    release = unpiloted_release(as_tracker(tracker), strategy, length)
    if release.exposure is None:
        return release
    table, size = release.exposure, release.selector.pilot_students
    draws = (draws or Draws()).aside("exposure pilot")
    pilot = pilot or _own_students(release.tracker, size * len(_PILOT_MEMORY), draws)
    for round_, memory in enumerate(_PILOT_MEMORY):
        seats = round_ * size + np.arange(size)
        table = table.learn(*_pilot(replace(release, exposure=table), pilot, seats, draws), memory)
    return replace(release, exposure=table.never_looser())


def unpiloted_release(tracker: Tracker, strategy: Strategy, length: int | None) -> Release:
    """A release whose exposure table knows nothing yet."""
    pool = tracker.bank.qmatrix
    length, blueprint, balance, audited = check_strategy(
        strategy, tracker.bank, length, tracker.offers
    )
    exposure = ExposureTable.cautious(strategy.exposure, pool) if strategy.exposure else None
    selector = selector_of(strategy, pool, length, audited.assembly if audited else None)
    return Release(tracker, strategy, length, selector, blueprint, balance, exposure, audited)


class Checked(NamedTuple):
    length: int
    """The greatest."""
    blueprint: Blueprint | None
    balance: Balancer | None
    assembly: Audited | None


def check_strategy(
    strategy: Strategy, bank: Bank, length: int | None = None, offers: frozenset[str] | None = None
) -> Checked:
    """Refuse what cannot work with these items, or with a tracker that `offers` only so much."""
    for key, kind in (("first", "first"), ("then", "rule"), ("stop", "stop")):
        _check_part(key, kind, getattr(strategy, key), bank, offers)
    if strategy.exposure and strategy.exposure.bands and offers is not None and not offers >= IRT:
        raise InputError(
            "this model has no ability scale to cut. Remove them, or use `gdm`.",
            key="exposure.bands",
        )
    if (assembly := assembly_of(strategy, bank.qmatrix, length)) is not None:
        length = assembly.length
    elif (panel := strategy.panel) is not None:
        if panel.route != "score" and offers is not None and not offers >= IRT:
            raise InputError(
                f"{panel.route} needs {_OFFERED_BY['irt']}. Use `score`.", key="panel.route"
            )
        longest = routes_of(panel, bank.qmatrix).longest
        length = longest if strategy.longest is None else min(longest, strategy.longest)
    else:
        length = next(one for one in (strategy.longest, length, len(bank)) if one is not None)
    least = traits(strategy.stop).min_length
    shortest = min(length if least is None or strategy.fixed_length else least, len(bank))
    if strategy.exposure and strategy.exposure.max < shortest / len(bank):
        raise InputError(
            f"no cap below length / bank size can hold, and that is {shortest} / "
            f"{len(bank)} = {shortest / len(bank):.3g}. Raise the cap, or shorten the test.",
            key="exposure.max",
        )
    blueprint = None
    if assembly is None and (strategy.content or strategy.enemies):
        blueprint = Blueprint.of(bank, strategy.content, strategy.enemies, shortest)
        blueprint.check_length(length)
    balance = Balancer.of(bank.qmatrix, strategy.balance, shortest) if strategy.balance else None
    return Checked(length, blueprint, balance, Audited(assembly) if assembly else None)


def _check_part(
    key: str, kind: str, part: object, bank: Bank, offers: frozenset[str] | None
) -> None:
    declared = traits(part)
    if offers is not None and (lacking := sorted(set(declared.needs) - offers)):
        wanted = _OFFERED_BY.get(lacking[0], f"a tracker that offers '{lacking[0]}'")
        raise InputError(
            f"{name_of(kind, part)} needs {wanted}. Change the `model`, or choose another `{key}`.",
            key=key,
        )
    if declared.check is not None:
        try:
            declared.check(bank)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"{name_of(kind, part)} refuses this bank: {error}", key=key
            ) from error


def _own_students(tracker: Tracker, students: int, draws: Draws) -> Population:
    if not tracker.offers >= IRT:
        raise InputError(
            "this model cannot make up students to set the table on. Give `pilot`.", key="exposure"
        )
    return SyntheticStudents(tracker.bank, students, draws)


def _pilot(
    release: Release, pilot: Population, seats: Ints, draws: Draws
) -> tuple[Answers, Floats | None]:
    """The tests of the students in `seats` and, for bands, their abilities or else estimates.

    A small pilot's students sit more than once.
    """
    banded = release.exposure is not None and len(release.exposure.cuts) > 0
    size = cohort_size(release.tracker.bank, pilot.cohort(pilot.students[:1]).askable is not None)
    tests, abilities = [], []
    for block in np.split(seats, range(size, len(seats), size)):
        cohort = pilot.cohort(pilot.students[block % len(pilot.students)])
        tests.append(run_sessions(release, cohort, draws.of("selection", block)).answers())
        if banded:
            known = cohort.abilities
            abilities.append(release.tracker.posterior(tests[-1]).mean if known is None else known)
    return Answers.stack(tests), np.concatenate(abilities) if banded else None
