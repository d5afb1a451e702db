"""The ways in which a cold start sorts its students: by true ability, by group and by behaviour."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints, Labels, blocks
from cat_sim.behaviors import BehavingStudents
from cat_sim.config.cold_start import ColdStartScenario
from cat_sim.data.attributes import Attributes
from cat_sim.data.numerals import checked_numbers, numbers_in
from cat_sim.errors import InputError
from cat_sim.metrics import Metric
from cat_sim.protocols import Cohort, Population
from cat_sim.studies.metric_set import MetricSet

MAX_GROUPS = 1000

COLUMNS = {
    "by_ability": ["ability"],
    "conditional": ["ability"],
    "by_group": ["group", "value", "against"],
}
"""The tables, each with the columns that name a level."""

_SAMPLE = 20_000
"""How many made-up students set the tenths of ability, and the values of a covariate."""
_BAND_EDGES = np.arange(-2, 3)
"""The bands of `by_ability`, in standard deviations from the mean."""
_MAX_DISTINCT_NUMBERS = 12
"""A covariate with more values than this, not all of them whole numbers, is cut into quarters."""

_BY_BAND = ("rmse", "bias", "coverage")
_CONDITIONAL = ("rmse", "bias", "standard_error", "test_length", "pass_rate", "max_exposure")
_BY_GROUP = ("rmse", "bias", "prior_shift", "pass_rate")
_BY_GROUP_IF_WANTED = (
    *("log_loss", "test_length", "false_pass", "false_fail", "attribute_accuracy"),
    *("test_time", "out_of_time"),
)


@dataclass(frozen=True, eq=False)
class Breakdown:
    """One way to sort students into levels, and the metrics that are given for each level."""

    table: str
    labels: Sequence[tuple[Any, ...]]
    """Each level's entries in the table's `COLUMNS`."""
    metrics: Sequence[Metric]
    level_of: Callable[[Cohort], Ints | None]
    """Gives each student's level, or None for a cohort that it cannot sort."""


def make_breakdowns(
    scenario: ColdStartScenario,
    metric_set: MetricSet,
    populations: Sequence[Population],
    recorded: Attributes | None,
) -> Iterator[Breakdown]:
    """Make a study's breakdowns, from each replication's students and the `recorded` covariates."""
    made_up, knows_truth = scenario.students.made_up, "ability" not in metric_set.lacking
    needs_sample = knows_truth or (scenario.groups and made_up)
    sample = list(_sample(populations, metric_set.bank.dimensions)) if needs_sample else []
    if knows_truth and sample:
        yield _by_band(metric_set)
        yield _conditional(scenario.grid, sample, _conditional_metrics(scenario, metric_set))
    metrics = _group_metrics(metric_set)
    if scenario.students.returning:
        labels = [("student", "new"), ("student", "returning")]
        yield Breakdown("by_group", labels, metrics, _is_returning)
    if isinstance(first := populations[0], BehavingStudents):
        decisions = ["false_pass", "false_fail"] if metric_set.has_cut else []
        more = metric_set.possible(["coverage", *decisions])
        theirs = [one for one in dict.fromkeys([*metrics, *more]) if one.name != "prior_shift"]
        for name in first.names:
            labels = [(name, "without"), (name, "with")]
            yield Breakdown("by_group", labels, theirs, partial(_has_behavior, name))
    known = [getattr(one, "covariates", None) for one in sample] if made_up else [recorded]
    for column in dict.fromkeys(scenario.groups):
        texts = np.concatenate([group_column(one, column) for one in known])
        yield _by_covariate(column, texts, metrics)


def group_column(covariates: Attributes | None, column: str) -> Labels:
    """Return a covariate's values, and refuse one that cannot sort the students into groups."""
    if covariates is None:
        raise InputError(
            "nothing is known of the tested students. Replay those of `data.students`, or "
            "give synthetic ones a `covariate`.",
            key="groups",
        )
    texts = covariates.column(column, "groups")
    if _quartiles(texts) is not None:
        checked_numbers(texts, column, "groups")
    elif (count := len(set(texts))) > MAX_GROUPS:
        raise InputError(
            f"'{column}' has {count:,} values, above the limit of {MAX_GROUPS:,}. Name a "
            "column that sorts the students into fewer groups.",
            key="groups",
        )
    return texts


def _sample(populations: Sequence[Population], concepts: int) -> Iterator[Cohort]:
    left = _SAMPLE
    for population in populations:
        students = population.students[:left]
        yield from (population.cohort(students[rows]) for rows in blocks(len(students), concepts))
        if (left := left - len(students)) <= 0:
            break


def _conditional_metrics(scenario: ColdStartScenario, metric_set: MetricSet) -> list[Metric]:
    """Choose among the study's own metrics, to which a design study adds the usual ones."""
    wanted, added = metric_set.metrics, set(_CONDITIONAL if scenario.is_design_study else ())
    if not metric_set.has_cut:
        added.discard("pass_rate")
    if scenario.metrics is None:  # It is wanted already, unless a sparse replay would distort it.
        added.discard("max_exposure")
    names = [name for name in _CONDITIONAL if name in wanted or name in added]
    return [*metric_set.possible(names), *(one for one in wanted.values() if one.own)]


def _group_metrics(metric_set: MetricSet) -> list[Metric]:
    wanted = metric_set.metrics
    always = [name for name in _BY_GROUP if name != "pass_rate" or metric_set.has_cut]
    return [
        *metric_set.possible(always, given=["ability"]),
        *(wanted[name] for name in _BY_GROUP_IF_WANTED if name in wanted),
        *(one for one in wanted.values() if one.own),
    ]


def _by_band(metric_set: MetricSet) -> Breakdown:
    """Sort each concept of a student into its own band, one standard deviation wide."""
    edges = metric_set.bank.mean + metric_set.bank.sd * _BAND_EDGES
    metrics = [metric_set.metrics[name] for name in _BY_BAND if name in metric_set.metrics]
    labels = [(name,) for name in _band_names(edges)]
    return Breakdown("by_ability", labels, metrics, partial(_band, edges))


def _conditional(
    grid: Sequence[float], sample: Sequence[Cohort], metrics: Sequence[Metric]
) -> Breakdown:
    """Sort by a student's mean ability over the concepts: by grid point, or else into tenths."""
    points = np.sort(grid)
    edges = (points[1:] + points[:-1]) / 2
    if not grid:
        overall = np.concatenate([_overall(cohort) for cohort in sample])
        edges = np.unique(np.quantile(overall, np.arange(1, 10) / 10))
        tenth, count = np.digitize(overall, edges), len(edges) + 1
        points = np.bincount(tenth, overall, count) / np.bincount(tenth, minlength=count).clip(1)
    labels = [(point,) for point in points.tolist()]
    return Breakdown("conditional", labels, metrics, partial(_overall_band, edges))


def _by_covariate(column: str, texts: Labels, metrics: Sequence[Metric]) -> Breakdown:
    """Sort by value or by quarter. Two more levels take unforeseen values and missing ones."""
    edges, values = _quartiles(texts), pd.Index(sorted(set(texts) - {""}))
    if np.isfinite(numbers := numbers_in(values.to_numpy())).all():
        values = values[numbers.argsort()]
    names = list(values) if edges is None else _band_names(edges)
    labels = [(column, name) for name in (*names, "other", "missing")]
    return Breakdown("by_group", labels, metrics, partial(_group, column, values, edges))


def _band_names(edges: Floats) -> list[str]:
    between = [f"from {low:g} to {high:g}" for low, high in pairwise(edges)]
    return [f"below {edges[0]:g}", *between, f"above {edges[-1]:g}"]


def _quartiles(texts: Labels) -> Floats | None:
    """Return the quartiles of a covariate that is a measurement, and None for a category."""
    numbers = numbers_in(texts[texts != ""])
    measured = np.isfinite(numbers).all() and (numbers % 1).any()
    if not measured or len(np.unique(numbers)) <= _MAX_DISTINCT_NUMBERS:
        return None
    return np.unique([float(f"{cut:.4g}") for cut in np.quantile(numbers, [0.25, 0.5, 0.75])])


def _overall(cohort: Cohort) -> Floats:
    assert cohort.abilities is not None
    return cohort.abilities.mean(axis=1)


def _band(edges: Floats, cohort: Cohort) -> Ints | None:
    return None if cohort.abilities is None else np.digitize(cohort.abilities, edges)


def _overall_band(edges: Floats, cohort: Cohort) -> Ints | None:
    return None if cohort.abilities is None else np.digitize(_overall(cohort), edges)


def _is_returning(cohort: Cohort) -> Ints:
    return (cohort.past.counts > 0).astype(int)


def _has_behavior(behavior: str, cohort: Any) -> Ints:
    return cohort.has[behavior].astype(int)


def _group(column: str, values: pd.Index, edges: Floats | None, cohort: Cohort) -> Ints | None:
    covariates = getattr(cohort, "covariates", None)
    if covariates is None:
        return None
    texts = covariates.column(column, "groups")
    count = len(values) if edges is None else len(edges) + 1
    level = values.get_indexer(texts) if edges is None else np.digitize(numbers_in(texts), edges)
    return np.where(texts == "", count + 1, np.where(level < 0, count, level))
