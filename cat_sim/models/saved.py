"""The component `saved`, which puts a model from disk where a scenario would fit one."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from cat_sim.arrays import Floats, Ints, Labels
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.options import InputPath, Options
from cat_sim.data.pool import ItemPool
from cat_sim.draws import Draws
from cat_sim.errors import InputError, listing, note
from cat_sim.models.gdm import FittedGDM
from cat_sim.models.store import SavedModel, load_model
from cat_sim.plugins import register
from cat_sim.protocols import Diagnoser
from cat_sim.tracking import Tracker


@runtime_checkable
class Matchable(Protocol):
    """A saved model that can steer a test on other data."""

    @property
    def bank(self) -> Bank: ...

    def matching(self, pool: ItemPool, items: Ints, concepts: Ints) -> Tracker:
        """Return the model for a pool whose item j is its `items[j]`, and likewise for concepts."""


@dataclass(frozen=True, eq=False)
class Renumbered:
    """A model that numbers the data's item j as `items[j]`, and its concept k as `concepts[k]`."""

    model: Diagnoser
    items: Ints
    concepts: Ints

    def mastery(self, answers: Answers) -> Floats:
        return self.model.mastery(self._renumber(answers))[:, self.concepts]

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        return self.model.predict(self._renumber(answers), self._renumber(wanted))

    def _renumber(self, answers: Answers) -> Answers:
        return Answers(answers.starts, self.items[answers.item], answers.correct)


@register("diagnoser", "saved")
class Saved(Options):
    """A model that `cat-sim fit` saved. It is not trained again."""

    path: InputPath
    """The model's folder."""

    def fit(self, data: Dataset, draws: Draws) -> Diagnoser:
        saved = load_model(self.path)
        return Renumbered(saved.model, *self._match(saved, data.pool))

    def check(self, bank: Bank) -> None:
        self.fit(Dataset.unanswered(bank.pool), Draws())  # It only reads and matches.

    def saved_pool(self) -> ItemPool:
        """Return its items, with the coding by which a scenario's responses are read."""
        return load_model(self.path).pool

    def saved_bank(self) -> Bank:
        """Return its bank, for a scenario that has no `data`."""
        model = load_model(self.path).model
        if not isinstance(model, FittedGDM):
            raise InputError(
                f"{self.path}: only a saved gdm can stand in for `data`, since students are drawn "
                "from its items. Give `data`, or save a gdm."
            )
        return model.bank

    def _match(self, saved: SavedModel, pool: ItemPool) -> tuple[Ints, Ints]:
        """Find the data's items and concepts in the saved model, by id."""
        items = self._positions(pool.items, saved.pool.items, "item")
        concepts = self._positions(pool.concepts, saved.pool.concepts, "concept")
        theirs = saved.pool.top_scores[items]
        if len(unlike := np.flatnonzero(theirs != pool.top_scores)):
            item = unlike[0]
            raise InputError(
                f"{self.path}: item {pool.items[item]} has the scores 0 to {theirs[item]} in "
                f"the saved model, and 0 to {pool.top_scores[item]} in the data. Read the "
                "answers as the model's were read, or fit a model on this data."
            )
        differ = (saved.pool.needs[np.ix_(items, concepts)] != pool.needs).any(axis=1)
        if differ.any():
            note(
                f"{self.path}: items {listing(pool.items[differ])} need other concepts in the "
                "saved model than in the data. The model keeps its own."
            )
        note(
            f"{self.path}: a saved model is not trained again, so its scores flatter it if it "
            "was fitted on the students who are tested here."
        )
        return items, concepts

    def _positions(self, wanted: Labels, known: Labels, kind: str) -> Ints:
        position = {label: number for number, label in enumerate(known)}
        if unknown := [label for label in wanted if label not in position]:
            raise InputError(
                f"{self.path}: the saved model has no {kind} {listing(unknown)}. Use its ids, "
                f"such as {listing(known[:3])}, or fit a model on this data."
            )
        return np.array([position[label] for label in wanted])


@register("model", "saved")
class SavedTracker(Saved):
    """A GDM, a G-DINA or a default ICDM that `cat-sim fit` saved. It is not fitted again."""

    def fit(self, data: Dataset, draws: Draws) -> Tracker:
        saved = load_model(self.path)
        if not isinstance(saved.model, Matchable):
            raise InputError(
                f"{self.path}: a saved {saved.name} cannot steer a test. Name it under "
                "`diagnoser`, or save a gdm, a gdina or a default icdm."
            )
        items, concepts = self._match(saved, data.pool)
        bank = saved.model.bank
        lost = np.setdiff1d(np.nonzero(bank.slopes[items])[1], concepts)
        if len(lost):
            raise InputError(
                f"{self.path}: the saved model's items need {listing(bank.concepts[lost])}, which "
                "the data's Q-matrix lacks. Use the Q-matrix that the model was fitted with."
            )
        own = replace(data.pool, needs=saved.pool.needs[np.ix_(items, concepts)])
        return saved.model.matching(own, items, concepts)
