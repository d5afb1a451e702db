"""What a study gives the runner: models to fit, independent tasks, and tables of results."""

import copy
import pkgutil
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any, Protocol

import joblib
import numpy as np
import pandas as pd

from cat_sim.config.scenario import Scenario
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.source import Inputs
from cat_sim.draws import Draws
from cat_sim.plugins import dump_component, state_digest
from cat_sim.protocols import Diagnoser, Model

STUDIES = {
    "cold_start": "cat_sim.studies.cold_start:ColdStartStudy",
    "diagnosis": "cat_sim.studies.diagnosis:DiagnosisStudy",
    "new_items": "cat_sim.studies.new_items:NewItemsStudy",
    "platform": "cat_sim.studies.platform:PlatformStudy",
}

Task = Callable[[], Any]
"""Picklable work that carries all its inputs, since it may run on another machine."""


@dataclass(frozen=True, eq=False)
class Fit:
    """One model to fit. The runner does equal fits once, across all the cells of a sweep."""

    name: str
    """What timings.csv calls it."""
    model: Model
    source: Dataset | Bank
    """The training data, or a bank of known parameters."""
    draws: Draws

    def __call__(self) -> Diagnoser:
        if isinstance(self.source, Dataset):
            # On a copy, since a user's `fit` may change its model and return that.
            return copy.deepcopy(self.model).fit(self.source, self.draws)
        if hasattr(self.model, "using"):
            return copy.deepcopy(self.model).using(self.source)
        return self.model.fit(Dataset.unanswered(self.source.pool), self.draws)

    @cached_property
    def key(self) -> str:
        """A model with `USE_ONLY` is fitted without randomness, and apart from those options."""
        options = dump_component("diagnoser", self.model)
        if hasattr(self.model, "USE_ONLY"):
            options = {key: one for key, one in options.items() if key not in self.model.USE_ONLY}
        else:
            options |= {"draws": self.draws, "state": state_digest(self.model)}
        return joblib.hash((repr(options), _content(self.source)))

    def adapted(self, fitted: Diagnoser) -> Diagnoser:
        """This fit's model, from the result of a fit with the same key."""
        return self.model.adapted(fitted) if hasattr(self.model, "adapted") else fitted


def _content(value: Any) -> Any:
    """Every field at any depth, without what is cached, in a form that is quick to hash."""
    if is_dataclass(value):
        return [_content(getattr(value, field.name)) for field in fields(value)]
    is_text = isinstance(value, np.ndarray) and value.dtype == object
    return repr(value.tolist()) if is_text else value


class Study(Protocol):
    """One cell of a sweep. Its class is named in `STUDIES`."""

    def __init__(self, scenario: Any, inputs: Inputs) -> None:
        """Quickly raise `InputError("problem. Cure.", key=...)` for whatever cannot work.

        Every cell is made before anything is fitted.
        """

    def fits(self) -> Mapping[Hashable, Fit]:
        """The models needed, under keys of the study's choosing."""

    def tasks(self, models: Mapping[Hashable, Any]) -> Sequence[Task]:
        """The work, cut up in a way that depends on the scenario alone."""

    def tables(self, results: Iterator[Any]) -> Iterator[tuple[str, pd.DataFrame]]:
        """Named tables from the tasks' results, which come in order. A name may come many times.

        `summary` is required. `timings` has `name`, `replication`, `stage` and `seconds`. A row of
        `targets` whose `met` is false makes the run exit with 3. The runner adds the swept keys.
        """


def open_study(scenario: Scenario, inputs: Inputs) -> Study:
    return pkgutil.resolve_name(STUDIES[scenario.study])(scenario, scenario.studied(inputs))
