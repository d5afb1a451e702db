"""A metric: how it is computed, what it needs, and how a report speaks of it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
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
"""What a metric may need, as the reason that is given when it is left out."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    label: str
    """What a sentence calls it."""
    unit: str = ""
    """`%` for a share from 0 to 1."""
    better: Literal["lower", "higher"] | None = None
    limits: tuple[float, float] = ANY
    """The values that it can take, which its interval is cut to."""
    needs: Sequence[str] = ()
    measure: Callable[[Any], Any] | None = None
    """From a `Tested` to a value for each student or each student and concept, or to `Terms`."""
    root: bool = False
    """The metric is the square root of the values' mean."""
    interval: Interval = "t"
    usual_with: str | None = None
    """The kind of study that computes it unasked. None is every kind."""
    own: bool = False

    @classmethod
    def of(cls, plugin: Any) -> "Metric":
        """From a user's object, which needs only a method `measure`."""
        use = dump_component("metric", plugin)["use"]
        unnamed = use if use.isidentifier() else _snake_case(type(plugin).__name__)
        name = getattr(plugin, "name", None) or unnamed
        stated = ("label", "unit", "better", "limits", "needs", "root")
        given = {key: getattr(plugin, key) for key in stated if hasattr(plugin, key)}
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
        for need in sorted(set(self.needs) - NEEDS.keys()):
            return f"needs '{need}', which is unknown. {suggestion(need, NEEDS)}"
        return None


BUILT_IN: dict[str, Metric] = {}


def metric(label: str, *described: Any, **options: Any) -> Callable[[_Function], _Function]:
    """Make a function the built-in metric of its name. The arguments are those of `Metric`."""

    def register(measure: _Function) -> _Function:
        name = measure.__name__
        BUILT_IN[name] = replace(Metric(name, label, *described, **options), measure=measure)
        return measure

    return register


def names_without(*needs: str) -> tuple[str, ...]:
    """The built-in metrics that a study can have, if it never offers these."""
    return tuple(name for name, one in BUILT_IN.items() if set(needs).isdisjoint(one.needs))


def describe_metrics(metrics: Iterable[Metric]) -> pd.DataFrame:
    """A row for each metric, which the run folder stores for the report."""
    rows = [(m.name, m.label, m.unit, m.better, *m.limits, m.own) for m in metrics]
    columns = ["metric", "label", "unit", "better", "lowest", "highest", "own"]
    return pd.DataFrame(rows, columns=columns)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
