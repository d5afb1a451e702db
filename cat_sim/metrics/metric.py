"""A metric: how it is computed, what it needs, and how a report speaks of it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import pandas as pd

from cat_sim.errors import InputError, suggestion
from cat_sim.metrics.tally import ANY, Interval
from cat_sim.plugins import dump_component

ABILITY_SDS = "ability SDs"

NEEDS = {
    "test": "a test, which a diagnosis study does not give",
    "ability": "true abilities, which replayed students lack",
    "scale": "a tracker whose estimates are on the ability scale, such as `gdm`",
    "profiles": "a tracker that says which concepts are mastered, such as `gdm` or `gdina`",
    "predictions": "answers to predict",
    "diagnoser": "a `diagnoser`",
    "right_or_wrong": "items that are all right or wrong",
    "cut": "one cut, and the stop rules have several. Write the study's under `cut`",
    "constraints": "a strategy with constraints",
    "precision": "a test that stops at a `standard_error`",
    "all_answers": "every answer that a student could give, which only a cold start collects",
    "retest": "a second test of each student, which only synthetic students can take",
    "clock": "a cold start with a `think_time` or a `time_limit`",
    "time_limit": "a `time_limit`",
    "everyone": "all students at once, as in a diagnosis study",
}
"""What a metric may need, with the words that tell the user why it was left out."""

BUILT_IN: dict[str, "Metric"] = {}

Better = Literal["lower", "higher"] | None
_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Metric:
    """A figure that a study reports.

    Attributes:
        name: Its name in scenarios and tables.
        label: What a sentence calls it.
        unit: Its unit. `%` stands for a share from 0 to 1.
        better: Which direction is better, if either is.
        limits: Its least and greatest value, at which its interval is cut.
        needs: Keys of `NEEDS`. A study that lacks one of them leaves the metric out.
        measure: Takes the `Tested` students, and returns `Terms` or an array of shape (students,)
            or (students, concepts). It is None for a metric that its study computes itself.
        root: Whether the metric is the square root of the mean, as an RMSE is.
        interval: The method of its 95% interval.
        default_when: The condition under which a study computes it without being asked, as
            `studies/metric_set.py` defines them. None means always.
        own: Whether a user wrote it.
    """

    name: str
    label: str
    unit: str = ""
    better: Better = None
    limits: tuple[float, float] = ANY
    needs: Sequence[str] = ()
    measure: Callable[[Any], Any] | None = None
    root: bool = False
    interval: Interval = "t"
    default_when: str | None = None
    own: bool = False

    @classmethod
    def of(cls, plugin: Any) -> "Metric":
        """Wrap a user's object, which needs only a method `measure`."""
        use = dump_component("metric", plugin)["use"]
        snake_case = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(plugin).__name__).lower()
        name = getattr(plugin, "name", None) or (use if use.isidentifier() else snake_case)
        optional = ("label", "unit", "better", "limits", "needs", "root")
        given = {key: getattr(plugin, key) for key in optional if hasattr(plugin, key)}
        given.setdefault("label", str(name).replace("_", " "))
        metric = cls(name, **given, measure=plugin.measure, own=True)
        if problem := metric._problem():
            raise InputError(f"the metric {type(plugin).__qualname__} {problem}")
        return metric

    def _problem(self) -> str | None:
        if not (isinstance(self.name, str) and self.name.isidentifier()):
            return f"is named {self.name!r}. Make its `name` one word, with underscores."
        if not (isinstance(self.label, str) and isinstance(self.unit, str)):
            return "has a `label` or a `unit` that is no text. Correct it."
        if self.better not in ("lower", "higher", None):
            return f"has better = {self.better!r}. Give 'lower', 'higher' or None."
        if not isinstance(self.limits, tuple | list) or len(self.limits) != 2:
            return "has `limits` that are no pair. Give its least and greatest value."
        if not isinstance(self.needs, tuple | list):
            return "has `needs` that are no list. Write them as in ['ability']."
        if unknown := sorted(set(self.needs) - NEEDS.keys()):
            return f"needs '{unknown[0]}', which is unknown. {suggestion(unknown[0], NEEDS)}"
        return None


def metric(
    label: str,
    unit: str,
    better: Better,
    limits: tuple[float, float],
    needs: Sequence[str],
    **options: Any,
) -> Callable[[_Function], _Function]:
    """Register a function as the built-in metric of its name. The arguments are `Metric`'s."""

    def register(measure: _Function) -> _Function:
        name = measure.__name__
        BUILT_IN[name] = Metric(name, label, unit, better, limits, needs, measure, **options)
        return measure

    return register


def names_without(*needs: str) -> tuple[str, ...]:
    """List the built-in metrics that have none of these needs."""
    return tuple(name for name, one in BUILT_IN.items() if set(needs).isdisjoint(one.needs))


def describe_metrics(metrics: Iterable[Metric]) -> pd.DataFrame:
    """Make the table of descriptions that the run folder stores for the report."""
    rows = [(m.name, m.label, m.unit, m.better, *m.limits, m.own) for m in metrics]
    columns = ["metric", "label", "unit", "better", "lowest", "highest", "own"]
    return pd.DataFrame(rows, columns=columns)
