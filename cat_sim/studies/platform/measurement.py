"""What the tests measured, and what the load cost them."""

from collections.abc import Collection, Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.config import platform_metrics
from cat_sim.engine import cohort_size
from cat_sim.engine.audit import AuditResult, audit, within_constraints
from cat_sim.metrics.exposure import ExposureCounts
from cat_sim.metrics.tally import Tally
from cat_sim.metrics.tested import Tested
from cat_sim.protocols import Cohort, Diagnoser, Tracker
from cat_sim.serving.simulation import History
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.tables import add_tallies

_MIN_STUDENTS_A_WINDOW = 100


def scores(history: History, measuring: MetricSet, wanted: Collection[str]) -> dict[str, float]:
    """Of every arrival, from the items that they answered, however their visit ended."""
    harms = {change: name for change, name in platform_metrics.HARM.items() if change in wanted}
    harmed = measuring.possible(harms.values())
    metrics = [
        one
        for name, one in measuring.metrics.items()
        if name in wanted and name not in platform_metrics.EXPOSURE
    ]
    releases, visits = history.releases, history.visits
    release = releases.stores[0].release
    disturbed = visits["fallback"] | (visits["answered"] != history.unloaded_length)
    loaded: dict[str, Tally] = {}
    unloaded: dict[str, Tally] = {}
    batches = _cohorts(history, measuring.has_diagnoser) if metrics or harmed else ()
    for arrivals, cohort, tracker, diagnoser in batches:
        scorer = measuring.scorer(cohort, arrivals, tracker, diagnoser)
        served = releases.served(arrivals)
        # By the main strategy's blueprint, though a test was cut short or replaced.
        kept = (
            within_constraints(release, served.table()[0])
            if measuring.needs("constraints")
            else None
        )
        tested = Tested(scorer, served, stop=release.strategy.stop, within_constraints=kept)
        tallies = tested.tallies([*metrics, *harmed])
        add_tallies(loaded, tallies)
        if harmed and disturbed[arrivals].any():
            tallies = Tested(scorer, history.unloaded(arrivals)).tallies(harmed)
        add_tallies(unloaded, {name: tallies[name] for name in harms.values() if name in tallies})
    changes = {c: loaded[n].mean - unloaded[n].mean for c, n in harms.items() if n in loaded}
    return {name: tally.mean for name, tally in loaded.items()} | changes


def by_student(history: History, measuring: MetricSet, by_concept: bool) -> dict[str, np.ndarray]:
    """The columns of sessions.parquet that say what was measured of each arrival."""
    stop = history.releases.stores[0].release.strategy.stop
    columns: dict[str, np.ndarray] = {}
    batches = _cohorts(history, measuring.has_diagnoser) if by_concept or measuring.has_cut else ()
    for arrivals, cohort, tracker, diagnoser in batches:
        scorer = measuring.scorer(cohort, arrivals, tracker, diagnoser)
        tested, tables = Tested(scorer, history.releases.served(arrivals), stop=stop), {}
        if by_concept:
            known = {} if "ability" in tested.lacking else {"ability": tested.ability}
            tables = {
                "mastery": tested.mastery.astype(np.float32),
                "estimate": tested.estimate,
                "standard_error": tested.standard_error,
                **known,
            }
        found: dict[str, Any] = {
            f"{name}.{concept}": table[:, at]
            for name, table in tables.items()
            for at, concept in enumerate(tested.pool.concepts)
        }
        if measuring.has_cut and "scale" not in tested.lacking:
            found["passed"] = tested.passed.all(axis=1)
        for name, values in found.items():
            if name not in columns:
                blank = False if values.dtype == bool else np.nan
                columns[name] = np.full(len(history.times), blank, values.dtype)
            columns[name][arrivals] = values
    return columns


def items_lost(history: History) -> Ints:
    """The scored items that the load cost each arrival."""
    everyone, releases = np.arange(len(history.visits)), history.releases
    return releases.stores[0].scored(everyone, history.unloaded_length) - releases.scored()


def usage(history: History, window: float, wanted: Collection[str]) -> dict[str, float]:
    """Items lost over every arrival, and exposure over the students who saw an item."""
    visits, main = history.visits, history.releases.stores[0]
    if not len(visits):
        return {}
    metrics = {"items_lost": items_lost(history).mean()}
    tested = np.flatnonzero(visits["seen"])
    if not len(tested) or set(wanted).isdisjoint(platform_metrics.EXPOSURE):
        return metrics
    main.simulate(np.flatnonzero(main.postponed))  # In large blocks, and not a window at a time.
    whole, worst = None, 0.0
    for group in _windows(tested, visits["admitted"][tested], window):
        batches = (group[rows] for rows in blocks(len(group), main.release.length))
        items = len(main.release.tracker.pool)
        seen = (
            ExposureCounts.of(some, history.releases.served(some, "seen"), items)
            for some in batches
        )
        exposure = reduce(add, seen)
        whole, worst = exposure if whole is None else whole + exposure, max(worst, exposure.peak())
    assert whole is not None
    return metrics | {
        "max_exposure": whole.peak(),
        "worst_exposure": worst,
        "overlap": whole.overlap(),
        "pool_utilization": whole.utilization(),
    }


def audits(history: History, name: str) -> dict[tuple[str, int | None], AuditResult]:
    """Of the strategy and of its fallback: the whole tests that they had for their students.

    A test that the load cut short is no fault of its design, and counts in `constraints_met`.
    Tests that nothing needed were never simulated, and so are not audited.
    """
    visits, found = history.visits, dict[tuple[str, int | None], AuditResult]()
    for is_fallback, store in enumerate(history.releases.stores):
        label = f"{name} (fallback)" if is_fallback else name
        tested = np.flatnonzero((visits["seen"] > 0) & (visits["fallback"] == is_fallback))
        tested = tested[~store.postponed[tested]]
        for rows in blocks(len(tested), len(store.release.tracker.pool)):
            some = tested[rows]
            items = store.answers(some, store.length[some]).table()[0]
            findings = audit(store.release, items, history.students.new[some])[0]
            key: tuple[str, int | None] = label, None
            add_tallies(found, {key: findings})
    return found


def _windows(arrivals: Ints, admitted: Floats, window: float) -> Iterator[Ints]:
    """Those admitted in each window, stretched where there are too few for a share to mean much."""
    start = 0
    while start < len(arrivals):
        stop = int(np.searchsorted(admitted, admitted[start] + window))
        stop = max(stop, start + _MIN_STUDENTS_A_WINDOW)
        if len(arrivals) - stop < _MIN_STUDENTS_A_WINDOW:
            stop = len(arrivals)
        yield arrivals[start:stop]
        start = stop


def _cohorts(
    history: History, has_diagnoser: bool
) -> Iterator[tuple[Ints, Cohort, Tracker, Diagnoser | None]]:
    """Every arrival once, in batches that share their models."""
    versions, visits = history.releases.versions, history.visits
    size = cohort_size(versions[0].releases[0].tracker.bank, by_item=True)
    pair = visits["release"].astype(np.int64) * len(versions) + visits["diagnosed_by"]
    order = np.argsort(pair, kind="stable")
    for same in np.split(order, np.flatnonzero(np.diff(pair[order])) + 1):
        for start in range(0, len(same), size):
            steering, diagnosing = (versions[n] for n in divmod(pair[same[0]], len(versions)))
            # Without a diagnoser of its own, a later release diagnoses with its tracker.
            tracker = (steering if has_diagnoser else diagnosing).releases[0].tracker
            for arrivals, cohort in history.students.cohorts(same[start : start + size]):
                yield arrivals, cohort, tracker, diagnosing.diagnoser
