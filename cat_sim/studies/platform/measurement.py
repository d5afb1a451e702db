"""What the tests on a platform measured, and what the load cost them."""

from collections.abc import Collection, Iterator
from functools import reduce
from operator import add

import numpy as np

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.engine import cohort_size
from cat_sim.engine.audit import audit, within_constraints
from cat_sim.metrics.exposure import ItemUsage
from cat_sim.metrics.platform import CHANGE_METRICS, EXPOSURE_METRICS
from cat_sim.metrics.tally import Tally
from cat_sim.metrics.tested import CohortScorer, Tested
from cat_sim.serving.simulation import History
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.tables import Audits, Totals, estimate_columns, passed_column

_MIN_STUDENTS_A_WINDOW = 100


def score_metrics(
    history: History, metric_set: MetricSet, wanted: Collection[str]
) -> dict[str, float]:
    """Score every arrival on the items that they answered, however their visit ended."""
    changes = {change: name for change, name in CHANGE_METRICS.items() if change in wanted}
    compared = metric_set.possible(changes.values())
    names = [name for name in metric_set.metrics if name in wanted and name not in EXPOSURE_METRICS]
    metrics = [*(metric_set.metrics[name] for name in names), *compared]
    releases, visits = history.releases, history.visits
    release = releases.stores[0].release
    disturbed = visits["fallback"] | (visits["answered"] != history.unloaded_length)
    loaded, unloaded = Totals[str, Tally](), Totals[str, Tally]()
    for scorer in _scorers(history, metric_set) if metrics else ():
        served, within = releases.served(scorer.students), None
        if metric_set.needs("constraints"):
            # By the main strategy's blueprint, even where a test was cut short or replaced.
            within = within_constraints(release, served.table()[0])
        tested = Tested(scorer, served, stop=release.strategy.stop, within_constraints=within)
        loaded.add_all(tested.tallies(metrics))
        if compared and disturbed[scorer.students].any():
            tested = Tested(scorer, history.unloaded(scorer.students))
        unloaded.add_all(tested.tallies(compared))
    gaps = {c: loaded[n].mean - unloaded[n].mean for c, n in changes.items() if n in loaded}
    return {name: tally.mean for name, tally in loaded.items()} | gaps


def usage_metrics(history: History, window: float, wanted: Collection[str]) -> dict[str, float]:
    """Measure the items lost over every arrival, and exposure over those who saw an item."""
    visits, main = history.visits, history.releases.stores[0]
    if not len(visits):
        return {}
    metrics = {"items_lost": items_lost(history).mean()}
    tested = np.flatnonzero(visits["seen"])
    if not len(tested) or set(wanted).isdisjoint(EXPOSURE_METRICS):
        return metrics
    main.simulate(np.flatnonzero(main.postponed))  # In large blocks, and not a window at a time.
    whole, worst, items = None, 0.0, len(main.release.tracker.pool)
    for group in _windows(tested, visits["admitted"][tested], window):
        batches = (group[rows] for rows in blocks(len(group), main.release.length))
        seen = (ItemUsage.of(one, history.releases.served(one, "seen"), items) for one in batches)
        usage = reduce(add, seen)
        whole, worst = usage if whole is None else whole + usage, max(worst, usage.peak())
    assert whole is not None
    return metrics | {
        "max_exposure": whole.peak(),
        "worst_exposure": worst,
        "overlap": whole.overlap(),
        "pool_utilization": whole.utilization(),
    }


def student_columns(
    history: History, metric_set: MetricSet, by_concept: bool
) -> dict[str, np.ndarray]:
    """Make the columns of sessions.parquet that say what was measured of each arrival."""
    stop = history.releases.stores[0].release.strategy.stop
    columns: dict[str, np.ndarray] = {}
    for scorer in _scorers(history, metric_set) if by_concept or metric_set.has_cut else ():
        tested, found = Tested(scorer, history.releases.served(scorer.students), stop=stop), {}
        if by_concept:
            found = estimate_columns(tested, mastery=tested.mastery.astype(np.float32))
        for name, values in (found | passed_column(tested, metric_set.has_cut)).items():
            if name not in columns:
                blank = False if values.dtype == bool else np.nan
                columns[name] = np.full(len(history.times), blank, values.dtype)
            columns[name][scorer.students] = values
    return columns


def items_lost(history: History) -> Ints:
    """Count the scored items that the load cost each arrival."""
    everyone, releases = np.arange(len(history.visits)), history.releases
    return releases.stores[0].scored(everyone, history.unloaded_length) - releases.scored()


def audit_tests(history: History, name: str) -> Audits:
    """Audit the whole tests that the strategy and its fallback had ready for their students.

    A test that the load cut short is no fault of its design, and counts in `constraints_met`.
    Tests that nothing needed were never simulated, and so are not audited.
    """
    visits, audits = history.visits, Audits()
    for is_fallback, store in enumerate(history.releases.stores):
        label = f"{name} (fallback)" if is_fallback else name
        tested = np.flatnonzero((visits["seen"] > 0) & (visits["fallback"] == is_fallback))
        tested = tested[~store.postponed[tested]]
        for rows in blocks(len(tested), len(store.release.tracker.pool)):
            some = tested[rows]
            items = store.answers(some, store.length[some]).table()[0]
            audits.add((label, None), audit(store.release, items, history.students.new[some])[0])
    return audits


def _windows(arrivals: Ints, admitted: Floats, window: float) -> Iterator[Ints]:
    """Yield those admitted in each window. One with too few for a share to mean much is longer."""
    start = 0
    while start < len(arrivals):
        stop = int(np.searchsorted(admitted, admitted[start] + window))
        stop = max(stop, start + _MIN_STUDENTS_A_WINDOW)
        if len(arrivals) - stop < _MIN_STUDENTS_A_WINDOW:
            stop = len(arrivals)
        yield arrivals[start:stop]
        start = stop


def _scorers(history: History, metric_set: MetricSet) -> Iterator[CohortScorer]:
    """Go through the arrivals in batches that share their models."""
    versions, visits = history.releases.versions, history.visits
    size = cohort_size(versions[0].releases[0].tracker.bank, by_item=True)
    pair = visits["release"].astype(np.int64) * len(versions) + visits["diagnosed_by"]
    order = np.argsort(pair, kind="stable")
    for same in np.split(order, np.flatnonzero(np.diff(pair[order])) + 1):
        for start in range(0, len(same), size):
            steering, diagnosing = (versions[n] for n in divmod(pair[same[0]], len(versions)))
            # Without a diagnoser of its own, a later release diagnoses with its tracker.
            tracker = (steering if metric_set.has_diagnoser else diagnosing).releases[0].tracker
            for arrivals, cohort in history.students.cohorts(same[start : start + size]):
                yield metric_set.scorer(cohort, arrivals, tracker, diagnosing.diagnoser)
