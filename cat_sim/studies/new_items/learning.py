"""A fitted model takes the new items, from the answers that they have had so far."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank, numbered
from cat_sim.data.dataset import Dataset
from cat_sim.data.new_items import with_typical_items
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError, collect_notes
from cat_sim.models import GDM, ICDM
from cat_sim.models.gdm import FittedGDM
from cat_sim.models.gdm.evidence.standard_errors import parameter_table
from cat_sim.models.gdm.evidence.tables import gather_evidence
from cat_sim.plugins import built_ins
from cat_sim.protocols import Model, Tracker

_CURE = "Use `gdm`, `icdm`, or a tracker of your own that has a method `extended(data)`."


def check_learner(key: str, model: Model) -> None:
    """Refuse a built-in model that cannot take a new item. Others show it once they are fitted."""
    takes = isinstance(model, GDM) or (isinstance(model, ICDM) and model.variant != "paper")
    if not takes and type(model) in built_ins()["diagnoser"].values():
        raise InputError(f"this model cannot take a new item. {_CURE}", key=key)


@dataclass(frozen=True, eq=False)
class Learned:
    tracker: Tracker
    """It numbers the new items on from the old ones."""
    errors: pd.DataFrame | None = None
    """A row for each item, with a column `NAME_se` for each parameter that has an error."""

    def parameters(self, first: int, truth: Bank | None) -> pd.DataFrame | None:
        """A row for each parameter of the items from number `first` on, if the model has any."""
        if not isinstance(self.tracker, FittedGDM):
            return None
        bank = self.tracker.bank
        table = parameter_table(bank).filter(regex="^[adg]")
        table.iloc[:, : bank.dimensions] = np.where(bank.pool.needs, bank.slopes, np.nan)
        rows, columns = np.nonzero(table[first:].notna())
        errors = None if self.errors is None else self.errors.filter(like="_se")
        sources = {
            "estimate": table,
            "standard_error": None if errors is None else errors.rename(columns=lambda n: n[:-3]),
            "truth": truth and parameter_table(truth),
        }
        found = {"item": bank.items[first + rows], "parameter": table.columns[columns]}
        for name, source in sources.items():
            whole = table * np.nan if source is None else source.reindex(columns=table.columns)
            found[name] = whole.to_numpy(float)[first + rows, columns]
        return pd.DataFrame(found)


@dataclass(frozen=True, eq=False)
class Learner:
    key: str
    options: Model
    fitted: Any
    """To the old items alone."""
    pool: ItemPool
    item_model: str | None

    def __post_init__(self) -> None:
        if not (isinstance(self.fitted, FittedGDM) or hasattr(self.fitted, "extended")):
            raise InputError(f"this model cannot take a new item. {_CURE}", key=self.key)

    def after(self, answers: Answers, with_errors: bool = False) -> Learned:
        whole = self.pool.whole
        data = Dataset(numbered(len(answers)), whole, answers, item_model=self.item_model)
        # That a handful of answers were all right, and the like, is no news here.
        with collect_notes():
            if isinstance(self.fitted, FittedGDM):
                return self._calibrated(self.fitted, data.on_items(whole), with_errors)
            return Learned(self.fitted.extended(data.on_items(whole)))

    def _calibrated(self, fitted: FittedGDM, data: Dataset, with_errors: bool) -> Learned:
        """As `cat-sim fit --anchor` does it. Students are still scored in the old population."""
        old = fitted.bank.with_details_of(self.pool)
        if not len(data.answers.item):
            return Learned(replace(fitted, bank=with_typical_items(old)))
        model = self.options if isinstance(self.options, GDM) else GDM()
        model = model.model_copy(update={"covariates": ()})
        estimate = model.estimate(data, model.design(data, old))
        bank = replace(estimate.bank, mean=old.mean, sd=old.sd, correlation=old.correlation)
        errors = gather_evidence(estimate, data.answers).items if with_errors else None
        return Learned(replace(fitted, bank=bank), errors)
