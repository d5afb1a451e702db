"""Checking a strategy against a bank, and setting its exposure table before anyone is admitted."""

from dataclasses import replace
from typing import NamedTuple

from cat_sim.data.bank import Bank
from cat_sim.draws import Draws
from cat_sim.engine.balance import Balancer
from cat_sim.engine.constraint import Audited
from cat_sim.engine.content import ContentRules
from cat_sim.engine.design import assembly_of, routes_of, selector_of
from cat_sim.engine.exposure import ExposureTable
from cat_sim.engine.feasibility import UnfittedTracker, check_promises, least_cap
from cat_sim.engine.pilot import Pilot
from cat_sim.engine.pretest import Pretester
from cat_sim.engine.release import Release
from cat_sim.engine.strategy import Strategy
from cat_sim.errors import InputError, note
from cat_sim.plugins import name_of
from cat_sim.protocols import Population, traits
from cat_sim.tracking import IRT, Tracker, as_tracker

_OFFERED_BY = {
    "irt": "item parameters and an ability scale, as `gdm` has",
    "profiles": "a posterior over profiles of mastery, as `gdina` has",
}


def prepare_release(
    tracker: Tracker,
    strategy: Strategy,
    *,
    draws: Draws | None = None,
    pilot: Population | None = None,
    length: int | None = None,
) -> Release:
    """Freeze a strategy for a tracker, so that students can be tested under it.

    Args:
        tracker: The fitted model that steers the test.
        strategy: How the test starts, goes on and ends, and what it must keep.
        draws: The source of the pilot's randomness.
        pilot: The students who set the exposure table. By default the tracker makes them up.
        length: The length, for a strategy that has no limit of its own.

    Returns:
        The release, for `Session`, `administer` or `save_release`.

    Raises:
        InputError: The strategy cannot keep its form, length, constraints, balance and cap.
    """
    release = build_release(as_tracker(tracker), strategy, length)
    check_promises(
        replace(release, tracker=UnfittedTracker(release.tracker.bank), pretester=None), length
    )
    if release.exposure is None:
        return release
    table, unmet_peak = Pilot.of(release, pilot, draws).run()
    if unmet_peak is not None:
        note(
            f"The exposure cap of {table.cap:g} did not hold in its pilot, since the tests need "
            "more items than it leaves open. Raise the cap, or shorten the test."
        )
    return replace(release, exposure=table)


def build_release(tracker: Tracker, strategy: Strategy, length: int | None) -> Release:
    """A release whose exposure table knows nothing yet, and whose promises are not checked."""
    release = _release(tracker, strategy, length, tracker.offers)
    return replace(release, pretester=Pretester.of(release))


class StrategyCheck(NamedTuple):
    length: int
    """The greatest."""
    has_constraints: bool
    cap_in_doubt: bool
    """Whether the cap can hold depends on how long the tests get."""


def check_strategy(
    strategy: Strategy, bank: Bank, length: int | None = None, offers: frozenset[str] | None = None
) -> StrategyCheck:
    """Refuse what cannot work with these items, or with a tracker that `offers` only so much."""
    release = _release(UnfittedTracker(bank), strategy, length, offers)
    check_promises(release, length)
    cap = strategy.exposure
    in_doubt = cap is not None and cap.max < least_cap(release, release.length)[0]
    return StrategyCheck(release.length, bool(release.constraints), in_doubt)


def check_cap(
    tracker: Tracker, strategy: Strategy, pilot: Population, draws: Draws, length: int | None
) -> None:
    """Refuse a cap that does not hold in the pilot that `prepare_release` would run."""
    Pilot.of(build_release(tracker, strategy, length), pilot, draws).check()


def _release(
    tracker: Tracker, strategy: Strategy, length: int | None, offers: frozenset[str] | None
) -> Release:
    bank, pool = tracker.bank, tracker.bank.pool
    for key, kind in (("first", "first"), ("then", "rule"), ("stop", "stop")):
        _check_part(key, kind, getattr(strategy, key), bank, offers)
    if (pretest := strategy.pretest) is not None:
        pretest.check(bank)
        _check_part("pretest.assign", "assign", pretest.assign, bank, offers)
    if strategy.exposure and strategy.exposure.bands and offers is not None and not offers >= IRT:
        raise InputError(
            "this model has no ability scale to cut. Remove them, or use `gdm`.",
            key="exposure.bands",
        )
    if (assembly := assembly_of(strategy, pool, length)) is not None:
        length = assembly.length
    elif (panel := strategy.panel) is not None:
        if panel.route != "score" and offers is not None and not offers >= IRT:
            raise InputError(
                f"{panel.route} needs {_OFFERED_BY['irt']}. Use `score`.", key="panel.route"
            )
        longest = routes_of(panel, pool).longest
        length = longest if strategy.longest is None else min(longest, strategy.longest)
    else:
        length = next(one for one in (strategy.longest, length, len(bank)) if one is not None)
    least = traits(strategy.stop).min_length
    shortest = min(length if least is None or strategy.fixed_length else least, len(bank))
    blueprint = None
    if assembly is None and (strategy.content or strategy.enemies):
        blueprint = ContentRules.of(bank, strategy.content, strategy.enemies, shortest)
        blueprint.check_length(length)
    balance = Balancer.of(pool, strategy.balance) if strategy.balance else None
    exposure = ExposureTable.cautious(strategy.exposure, pool) if strategy.exposure else None
    selector = selector_of(strategy, pool, length, assembly)
    audited = Audited(assembly) if assembly else None
    return Release(tracker, strategy, length, selector, blueprint, balance, exposure, audited)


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
