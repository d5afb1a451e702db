"""The ways in which a cold start sorts its students: by true ability, by group and by behaviour."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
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
from cat_sim.metrics.ability import BAND_EDGES, band_names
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
_MAX_MEASURES_APART = 12
"""A covariate with more values than this, not all of them whole numbers, is cut into quarters."""

_BY_BAND = ("rmse", "bias", "coverage")
_CONDITIONAL = ("rmse", "bias", "standard_error", "test_length", "pass_rate", "max_exposure")
_BY_GROUP = ("rmse", "bias", "prior_shift", "pass_rate")
_BY_GROUP_IF_WANTED = (
    *("log_loss", "test_length", "false_pass", "false_fail", "attribute_accuracy"),
    *("test_time", "out_of_time"),
)
_BY_BEHAVIOR = ("coverage",)
_BY_BEHAVIOR_WITH_A_CUT = ("false_pass", "false_fail")


@dataclass(frozen=True, eq=False)
class Breakdown:
    table: str
    labels: Sequence[tuple[Any, ...]]
    """For each level, its entries in the table's own columns."""
    metrics: Sequence[Metric]
    level_of: Callable[[Cohort], Ints | None]
    """None for a cohort that it cannot sort."""


def breakdowns_of(
    scenario: ColdStartScenario,
    measuring: MetricSet,
    populations: Sequence[Population],
    recorded: Attributes | None,
) -> Iterator[Breakdown]:
    """`populations` has each replication's newcomers, and `recorded` the data's covariates."""
    wanted, knows_truth = measuring.metrics, "ability" not in measuring.lacking
    sample = list(_sample(populations, measuring.bank.dimensions)) if knows_truth else []
    own = [one for one in wanted.values() if one.own]
    decides = ["pass_rate"] * (not measuring.has_cut)
    if sample:
        yield _bands(measuring, [wanted[name] for name in _BY_BAND if name in wanted])
        whole = scenario.studies_a_design
        # Unless `metrics` leaves it out, only a sparse replay has no exposure.
        unasked = decides + ["max_exposure"] * (scenario.metrics is None)
        names = [name for name in _CONDITIONAL if name in wanted or (whole and name not in unasked)]
        yield _conditional(scenario.grid, sample, [*measuring.possible(names), *own])
    metrics = [
        *measuring.possible((name for name in _BY_GROUP if name not in decides), given=["ability"]),
        *(wanted[name] for name in _BY_GROUP_IF_WANTED if name in wanted),
        *own,
    ]
    if scenario.students.returning:
        yield Breakdown(
            "by_group", [("student", "new"), ("student", "returning")], metrics, _returns
        )
    if isinstance(first := populations[0], BehavingStudents):
        more = measuring.possible(_BY_BEHAVIOR + _BY_BEHAVIOR_WITH_A_CUT * measuring.has_cut)
        theirs = [one for one in dict.fromkeys([*metrics, *more]) if one.name != "prior_shift"]
        for name in first.names:
            labels = [(name, "without"), (name, "with")]
            yield Breakdown("by_group", labels, theirs, partial(_has, name))
    made_up = scenario.students.made_up
    if scenario.groups and made_up:
        sample = sample or list(_sample(populations, measuring.bank.dimensions))
    known = [getattr(one, "covariates", None) for one in sample] if made_up else [recorded]
    for column in dict.fromkeys(scenario.groups):
        texts = np.concatenate([group_column(one, column) for one in known])
        yield _groups(column, texts, metrics)


def group_column(covariates: Attributes | None, column: str) -> Labels:
    if covariates is None:
        raise InputError(
            "nothing is known of the tested students. Replay those of `data.students`, or "
            "give synthetic ones a `covariate`.",
            key="groups",
        )
    texts = covariates.column(column, "groups")
    if _quarters(texts) is not None:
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


def _bands(measuring: MetricSet, metrics: Sequence[Metric]) -> Breakdown:
    """Each concept of a student has its own band, one standard deviation wide."""
    edges = measuring.bank.mean + measuring.bank.sd * BAND_EDGES
    return Breakdown(
        "by_ability", [(name,) for name in band_names(edges)], metrics, partial(_band, edges)
    )


def _conditional(
    grid: Sequence[float], sample: Sequence[Cohort], metrics: Sequence[Metric]
) -> Breakdown:
    """A student's ability here is the mean over their concepts."""
    points = np.sort(grid)
    edges = (points[1:] + points[:-1]) / 2
    if not grid:
        overall = np.concatenate([_overall(cohort) for cohort in sample])
        edges = np.unique(np.quantile(overall, np.arange(1, 10) / 10))
        tenth, count = np.digitize(overall, edges), len(edges) + 1
        points = np.bincount(tenth, overall, count) / np.bincount(tenth, minlength=count).clip(1)
    labels = [(point,) for point in points.tolist()]
    return Breakdown("conditional", labels, metrics, partial(_overall_band, edges))


def _groups(column: str, texts: Labels, metrics: Sequence[Metric]) -> Breakdown:
    """The last two levels are for a value that the sample lacked, and for none."""
    edges, values = _quarters(texts), pd.Index(sorted(set(texts) - {""}))
    if np.isfinite(numbers := numbers_in(values.to_numpy())).all():
        values = values[numbers.argsort()]
    names = list(values) if edges is None else band_names(edges)
    labels = [(column, name) for name in (*names, "other", "missing")]
    return Breakdown("by_group", labels, metrics, partial(_group, column, values, edges))


def _quarters(texts: Labels) -> Floats | None:
    """The cuts, for a covariate that is measured and not named or numbered."""
    numbers = numbers_in(texts[texts != ""])
    measured = np.isfinite(numbers).all() and (numbers % 1).any()
    if not measured or len(np.unique(numbers)) <= _MAX_MEASURES_APART:
        return None
    return np.unique([float(f"{cut:.4g}") for cut in np.quantile(numbers, [0.25, 0.5, 0.75])])


def _overall(cohort: Cohort) -> Floats:
    assert cohort.abilities is not None
    return cohort.abilities.mean(axis=1)


def _band(edges: Floats, cohort: Cohort) -> Ints | None:
    return None if cohort.abilities is None else np.digitize(cohort.abilities, edges)


def _overall_band(edges: Floats, cohort: Cohort) -> Ints | None:
    return None if cohort.abilities is None else np.digitize(_overall(cohort), edges)


def _returns(cohort: Cohort) -> Ints:
    return (cohort.past.counts > 0).astype(int)


def _has(behavior: str, cohort: Any) -> Ints:
    return cohort.has[behavior].astype(int)


def _group(column: str, values: pd.Index, edges: Floats | None, cohort: Cohort) -> Ints | None:
    covariates = getattr(cohort, "covariates", None)
    if covariates is None:
        return None
    texts = covariates.column(column, "groups")
    count = len(values) if edges is None else len(edges) + 1
    level = values.get_indexer(texts) if edges is None else np.digitize(numbers_in(texts), edges)
    return np.where(texts == "", count + 1, np.where(level < 0, count, level))
