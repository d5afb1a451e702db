"""From a strategy to a release: the checks before the first student, and the exposure pilot."""

from dataclasses import replace
from typing import NamedTuple

from cat_sim.data.bank import Bank
from cat_sim.draws import Draws
from cat_sim.engine.feasibility import UnfittedTracker, check_feasible, least_cap
from cat_sim.engine.pilot import ExposurePilot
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
    """Check a strategy against a tracker, and make it ready to give tests.

    Under an exposure cap this runs a pilot of some thousands of simulated tests.

    Args:
        tracker: The fitted model that steers the tests, such as `GDM().using(bank)`.
        strategy: How a test starts, goes on and ends, and what it must keep.
        draws: The source of the pilot's randomness. By default it has the seed 0.
        pilot: The students of the pilot. By default the tracker's own model makes them up.
        length: The most items in a test, for a strategy that has no limit of its own.

    Returns:
        The release, for `Session`, `administer` or `save_release`.

    Raises:
        InputError: The strategy needs what the tracker lacks, or cannot keep its form, length,
            constraints, balance and cap together.

    Example:
        >>> bank = cat_sim.Bank.of(np.ones(20), np.linspace(-2, 2, 20))
        >>> strategy = cat_sim.Strategy(then="max_info", stop={"length": 5})
        >>> cat_sim.prepare_release(cat_sim.GDM().using(bank), strategy).length
        5
    """
    release = build_release(as_tracker(tracker), strategy, length)
    check_feasible(release, length)
    if release.exposure is None:
        return release
    table, peak_over_cap = ExposurePilot.of(release, pilot, draws).run()
    if peak_over_cap is not None:
        note(
            f"The exposure cap of {table.cap:g} did not hold in its pilot, since the tests need "
            "more items than it leaves open. Raise the cap, or shorten the test."
        )
    return replace(release, exposure=table)


def build_release(tracker: Tracker, strategy: Strategy, length: int | None) -> Release:
    """Make a release without checking that it is feasible, and without a pilot."""
    _check_needs(strategy, tracker.bank, tracker.offers)
    release = Release.of(tracker, strategy, length)
    return replace(release, pretester=Pretester.of(release))


class StrategyCheck(NamedTuple):
    """What `check_strategy` learns of a strategy that it accepts."""

    length: int
    """The most items that a test can have."""
    has_constraints: bool
    cap_in_doubt: bool
    """The exposure cap holds only if the tests are short enough, which only a pilot can tell."""


def check_strategy(
    strategy: Strategy, bank: Bank, length: int | None = None, offers: frozenset[str] | None = None
) -> StrategyCheck:
    """Before any fit, refuse a strategy that cannot work with these items.

    `offers` is what the tracker will offer, where that is known.
    """
    _check_needs(strategy, bank, offers)
    release = Release.of(UnfittedTracker(bank), strategy, length)
    check_feasible(release, length)
    cap = strategy.exposure
    in_doubt = cap is not None and cap.max < least_cap(release, release.length)[0]
    return StrategyCheck(release.length, bool(release.constraints), in_doubt)


def check_cap(
    tracker: Tracker, strategy: Strategy, pilot: Population, draws: Draws, length: int | None
) -> None:
    """Refuse a cap that does not hold in the pilot that `prepare_release` would run."""
    ExposurePilot.of(build_release(tracker, strategy, length), pilot, draws).check()


def _check_needs(strategy: Strategy, bank: Bank, offers: frozenset[str] | None) -> None:
    """Refuse a part of the strategy that needs what the bank or the tracker lacks."""
    for key, kind in (("first", "first"), ("then", "rule"), ("stop", "stop")):
        _check_part(key, kind, getattr(strategy, key), bank, offers)
    if (pretest := strategy.pretest) is not None:
        pretest.check(bank)
        _check_part("pretest.assign", "assign", pretest.assign, bank, offers)
    if offers is None or offers >= IRT:
        return
    if strategy.exposure and strategy.exposure.bands:
        raise InputError(
            "this model has no ability scale to cut. Remove them, or use `gdm`.",
            key="exposure.bands",
        )
    if strategy.panel and strategy.panel.route != "score":
        raise InputError(
            f"{strategy.panel.route} needs {_OFFERED_BY['irt']}. Use `score`.", key="panel.route"
        )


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
            problem = f"{name_of(kind, part)} refuses this bank: {error}"
            raise InputError(problem, key=key) from error
