"""A scenario's `uncertain` keys: each replication's values, and what they do to the results."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cat_sim.arrays import Floats
from cat_sim.config.platform import PlatformScenario
from cat_sim.data.source import Inputs
from cat_sim.draws import Draws
from cat_sim.errors import InputError, note
from cat_sim.serving.workload.think_times import ThinkTimeModel
from cat_sim.studies.model_checks import outline
from cat_sim.studies.platform.summary import Replications
from cat_sim.studies.platform.task import PlatformTask

_SPARE = 4
"""The replications that a fit needs beyond one for each key, to say how sure it is."""


class Uncertainty:
    """A replication's *shares* say how far along its range each key's value lies, from 0 to 1."""

    def __init__(self, scenario: PlatformScenario, inputs: Inputs) -> None:
        self._scenario, self._inputs = scenario, inputs
        self.keys = list(scenario.uncertain)
        self._whole = {key for key in self.keys if self._takes_whole_numbers(key)}

    def shares(self, number: int) -> Floats:
        """Those of one replication.

        A bound on a risk holds only for independent draws. Without targets there is no such bound,
        and the draws are spread evenly, as a Latin hypercube.
        """
        seed, count = self._scenario.seed, self._scenario.replications
        drawn = [Draws(seed, number).generator(f"uncertain {key}").random() for key in self.keys]
        if self._scenario.targets:
            return np.array(drawn)
        orders = (Draws(seed).generator(f"strata {key}").permutation(count) for key in self.keys)
        return (np.array([order[number] for order in orders]) + drawn) / count

    def applied(self, task: PlatformTask, shares: Floats) -> PlatformTask:
        """The task, with the values at these shares."""
        if not self.keys:
            return task
        scenario, thinking = self._scenario.with_changes(self._values(shares)), task.thinking
        if any(key.startswith("think_time") for key in self.keys):
            items, logged = len(outline(self._inputs)), self._inputs.dataset
            thinking = ThinkTimeModel.of(scenario.think_time, items, logged, Draws(scenario.seed))
            task = replace(task, replication=replace(task.replication, thinking=thinking))
        return replace(task, scenario=scenario, thinking=thinking)

    def tables(self, found: Replications) -> Iterator[tuple[str, pd.DataFrame]]:
        """`uncertain` has the values drawn, and `sensitivity` each key's effect on each metric."""
        if not self.keys:
            return
        shares = np.array([self.shares(number) for number in range(self._scenario.replications)])
        drawn = [(n, *one) for n, row in enumerate(shares) for one in self._values(row).items()]
        yield "uncertain", pd.DataFrame(drawn, columns=["replication", "key", "value"])
        if len(shares) < (least := len(self.keys) + _SPARE):
            note(
                f"uncertain: ranking these keys takes `replications: {least}` or more, and "
                f"{10 * least} rank them well."
            )
        low, high = np.array([*self._scenario.uncertain.values()]).T
        along = (np.reshape([value for *_, value in drawn], shares.shape) - low) / (high - low)
        rows = [
            (name, metric, key, *effect)
            for name, runs in found.items()
            for metric in self._scenario.wanted_metrics
            for effects in [_effects(along, [run.get(metric, math.nan) for run in runs])]
            for key, effect in zip(self.keys, effects, strict=False)
        ]
        columns = ["name", "metric", "key", "effect", "low", "high"]
        yield "sensitivity", pd.DataFrame(rows, columns=columns)

    def _values(self, shares: Floats) -> dict[str, float]:
        values: dict[str, float] = {}
        for (key, (low, high)), share in zip(self._scenario.uncertain.items(), shares, strict=True):
            if key in self._whole:
                values[key] = int(min(low + share * (high - low + 1), high) // 1)
            else:
                values[key] = float(low + share * (high - low))
        return values

    def _takes_whole_numbers(self, key: str) -> bool:
        """Also refuses a range with an end that cannot stand under its key."""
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


def _effects(along: Floats, results: Sequence[float]) -> Floats:
    """(keys, 3): the slopes of a least-squares plane with their 95% intervals, or else no rows.

    The standard errors are HC3, since results scatter more where a platform is busy.
    """
    known = np.isfinite(results)
    design = np.column_stack([np.ones(known.sum()), along[known]])
    (count, terms), values = design.shape, np.asarray(results, float)[known]
    if count < along.shape[1] + _SPARE or np.linalg.matrix_rank(design) < terms:
        return np.empty((0, 3))
    weights, values = np.linalg.pinv(design), values - values[0]
    slopes, leverage = weights @ values, np.einsum("ij,ji->i", design, weights)
    residuals = (values - design @ slopes) / np.maximum(1 - leverage, 1e-9)
    margins = stdtrit(count - terms, 0.975) * np.sqrt(weights**2 @ residuals**2)
    return np.column_stack([slopes, slopes - margins, slopes + margins])[1:]
