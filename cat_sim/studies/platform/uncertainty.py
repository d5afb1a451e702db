"""A scenario's `uncertain` keys: each replication's values, and what they do to the results."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cat_sim.arrays import Floats
from cat_sim.config.platform import PlatformScenario
from cat_sim.data.source import Inputs
from cat_sim.draws import Draws
from cat_sim.errors import InputError, note
from cat_sim.studies.platform.task import PlatformTask
from cat_sim.studies.replication import think_time_model
from cat_sim.studies.tables import NamedTable
from cat_sim.studies.targets import ValuesByStrategy, values_of

_SPARE = 4
"""The replications that a fit needs beyond one for each key, to say how sure it is."""


class Uncertainty:
    """The uncertain keys. A value is given by its quantile in the key's range, from 0 to 1."""

    def __init__(self, scenario: PlatformScenario, inputs: Inputs) -> None:
        self._scenario, self._inputs = scenario, inputs
        self.keys = list(scenario.uncertain)
        self._whole = {key for key in self.keys if self._takes_whole_numbers(key)}

    def quantiles(self, number: int) -> Floats:
        """Draw the quantiles of one replication.

        A bound on a risk holds only for independent draws. Without targets there is no such bound,
        and the draws are spread evenly, as a Latin hypercube.
        """
        seed, count = self._scenario.seed, self._scenario.replications
        drawn = [Draws(seed, number).generator(f"uncertain {key}").random() for key in self.keys]
        if self._scenario.targets:
            return np.array(drawn)
        orders = (Draws(seed).generator(f"strata {key}").permutation(count) for key in self.keys)
        return (np.array([order[number] for order in orders]) + drawn) / count

    def apply(self, task: PlatformTask, quantiles: Floats) -> PlatformTask:
        """Give a task the values at these quantiles."""
        if not self.keys:
            return task
        scenario, thinking = self._scenario.with_changes(self._values(quantiles)), task.thinking
        if any(key.startswith("think_time") for key in self.keys):
            thinking = think_time_model(scenario, self._inputs)
            task = replace(task, replication=replace(task.replication, thinking=thinking))
        return replace(task, scenario=scenario, thinking=thinking)

    def tables(self, found: ValuesByStrategy) -> Iterator[NamedTable]:
        """Yield `uncertain` with the values drawn, and `sensitivity` with each key's effects."""
        if not self.keys:
            return
        quantiles = np.array([self.quantiles(n) for n in range(self._scenario.replications)])
        drawn = [(n, *one) for n, row in enumerate(quantiles) for one in self._values(row).items()]
        yield "uncertain", pd.DataFrame(drawn, columns=["replication", "key", "value"])
        if len(quantiles) < (least := len(self.keys) + _SPARE):
            note(
                f"uncertain: ranking these keys takes `replications: {least}` or more, and "
                f"{10 * least} rank them well."
            )
        low, high = np.array([*self._scenario.uncertain.values()]).T
        inputs = (np.reshape([value for *_, value in drawn], quantiles.shape) - low) / (high - low)
        rows = []
        for name, runs in found.items():
            for metric in self._scenario.wanted_metrics:
                effects = zip(self.keys, _effects(inputs, values_of(metric, runs)), strict=False)
                rows += [(name, metric, key, *effect) for key, effect in effects]
        columns = ["name", "metric", "key", "effect", "low", "high"]
        yield "sensitivity", pd.DataFrame(rows, columns=columns)

    def _values(self, quantiles: Floats) -> dict[str, float]:
        values: dict[str, float] = {}
        for key, quantile in zip(self.keys, quantiles, strict=True):
            low, high = self._scenario.uncertain[key]
            if key in self._whole:
                values[key] = int(min(low + quantile * (high - low + 1), high) // 1)
            else:
                values[key] = float(low + quantile * (high - low))
        return values

    def _takes_whole_numbers(self, key: str) -> bool:
        """Find out by trying a fraction. A range with an end that the key refuses is an error."""
        low, high = self._scenario.uncertain[key]
        for end in (low, high):
            try:
                self._scenario.with_changes({key: int(end) if end.is_integer() else end})
            except InputError as error:
                raise InputError(f"at {end:g}, {error}", key=f"uncertain.{key}") from None
        try:
            self._scenario.with_changes({key: low + min(0.5, (high - low) / 2)})
        except InputError:
            return True
        return False


def _effects(inputs: Floats, results: Floats) -> Floats:
    """Fit a plane by least squares, and return its slopes with their 95% intervals, if it can.

    The standard errors are HC3, since results scatter more where a platform is busy.
    """
    known = np.isfinite(results)
    design = np.column_stack([np.ones(known.sum()), inputs[known]])
    (count, terms), values = design.shape, results[known]
    if count < inputs.shape[1] + _SPARE or np.linalg.matrix_rank(design) < terms:
        return np.empty((0, 3))
    weights, values = np.linalg.pinv(design), values - values[0]
    slopes, leverage = weights @ values, np.einsum("ij,ji->i", design, weights)
    residuals = (values - design @ slopes) / np.maximum(1 - leverage, 1e-9)
    margins = stdtrit(count - terms, 0.975) * np.sqrt(weights**2 @ residuals**2)
    return np.column_stack([slopes, slopes - margins, slopes + margins])[1:]
