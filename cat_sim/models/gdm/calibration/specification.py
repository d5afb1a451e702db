"""What a calibration estimates: the items' parameters as one vector, and which of them are free.

The vector is on the *standard scale*, on which each ability has the mean 0 and the SD 1 among the
students at hand. The parameters of an anchor item, and the slopes of a Rasch item, are fixed on the
bank's scale instead. On the standard scale they are *tied*: they are linear in the *population
parameters*, the students' means and SDs on the bank's scale, which are estimated through them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from cat_sim.arrays import Floats, Index, Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.pool import ItemPool
from cat_sim.data.response_models.graded import MIN_GAP
from cat_sim.data.response_models.packed import GPCM, GRADED, LOGISTIC, curve_derivatives
from cat_sim.jit import inlined
from cat_sim.models.gdm.calibration.anchors import Anchors

MIN_SD = 0.01
_LOGIT_OF_ZERO = -700.0


class Layout(NamedTuple):
    """Where each item's parameters lie in the vector: all slopes, and then all curve parameters.

    `cat_sim.data.response_models` says what the curve parameters are.
    """

    model: Ints
    """Only an item with guessing is `LOGISTIC`. Other right-or-wrong items are `GRADED`."""
    top: Ints
    """Each item's highest score, and so its number of steps."""
    upper: Floats
    concept: Ints
    """The concept of each slope."""
    slope_starts: Ints
    curve_starts: Ints


@inlined
def answer_derivatives(
    layout: Layout,
    values: Floats,
    item: Index,
    z: float,
    score: int,
    gradient: Floats,
    curvature: Floats,
) -> float:
    """Call `curve_derivatives` for one item of the vector `values`."""
    curve = values[layout.curve_starts[item] : layout.curve_starts[item + 1]]
    model, upper = layout.model[item], layout.upper[item]
    return curve_derivatives(model, curve, upper, z, score, gradient, curvature)


@dataclass(frozen=True, eq=False)
class Specification:
    """The model to be calibrated. Its methods take the vector of parameters as `values`."""

    pool: ItemPool
    item_model: str
    anchors: Anchors | None = None
    fixed_spread: bool = False
    """If true, the students keep the SD and the correlations of the anchors' bank."""

    @cached_property
    def layout(self) -> Layout:
        top = self.pool.top_scores.astype(np.int64)
        model = np.where(top > 1, GRADED if self.item_model == "graded" else GPCM, GRADED)
        # A polytomous model leaves open whether the right-or-wrong items can be guessed.
        follows_anchors = self.item_model in ("graded", "gpcm")
        if self.item_model == "3pl" or (follows_anchors and self.anchors and self.anchors.guessed):
            model[top == 1] = LOGISTIC
        upper = np.ones(len(top))
        if self.anchors:
            known, items = self.anchors.bank, self.anchors.items
            model[items] = np.where(known.item_models == "gpcm", GPCM, GRADED)
            model[items[known.upper - known.lower < 1]] = LOGISTIC
            upper[items] = known.upper
        slope_starts = np.append(0, np.cumsum(self.pool.needs.sum(axis=1)))
        curve_starts = slope_starts[-1] + np.append(0, np.cumsum(top + (model == LOGISTIC)))
        concept = np.nonzero(self.pool.needs)[1].astype(np.uint32)
        return Layout(model, top, upper, concept, slope_starts, curve_starts)

    @cached_property
    def item(self) -> Ints:
        """The item of each parameter."""
        counts = np.append(np.diff(self.layout.slope_starts), np.diff(self.layout.curve_starts))
        return np.repeat(np.tile(np.arange(len(self.pool)), 2), counts)

    @cached_property
    def slopes(self) -> slice:
        """The positions of the slopes."""
        return slice(0, len(self.layout.concept))

    @cached_property
    def steps(self) -> Ints:
        """The positions of the steps."""
        items, steps = np.nonzero(self.has_step)
        return self.layout.curve_starts[items] + steps

    @cached_property
    def guesses(self) -> Ints:
        """The positions of the logits of the lower asymptotes."""
        return self.layout.curve_starts[1:][self.layout.model == LOGISTIC] - 1

    @cached_property
    def has_score(self) -> Mask:
        """(J, highest score + 1) whether an item has each score."""
        return np.arange(self.layout.top.max() + 1) <= self.layout.top[:, None]

    @property
    def has_step(self) -> Mask:
        return self.has_score[:, 1:]

    @cached_property
    def anchored(self) -> Mask:
        """Whether each item is an anchor."""
        return np.isin(np.arange(len(self.pool)), self.anchors.items if self.anchors else [])

    @cached_property
    def free(self) -> Mask:
        """Whether each parameter is free. The others are tied."""
        free = ~self.anchored[self.item]
        free[self.slopes] &= self.item_model != "rasch"
        return free

    @property
    def is_plain(self) -> bool:
        """Whether every item is right or wrong without asymptotes, which is quicker to fit."""
        return not (self.pool.polytomous or len(self.guesses))

    @property
    def is_free_2pl(self) -> bool:
        return self.is_plain and bool(self.free.all())

    @cached_property
    def is_sd(self) -> Mask:
        """Whether each population parameter is an SD. The others are means."""
        return np.asarray(self._population_map[len(self.pool.concepts) :].any(axis=0))

    @cached_property
    def ties(self) -> csr_array:
        """The tied parameters are `fixed` plus this matrix times the population parameters."""
        if self.free.all():
            return csr_array((len(self.free), 0))
        size, slopes = len(self.free), self._given[self.slopes]
        of_slopes = np.arange(len(slopes)), self.layout.concept
        by_sd = csr_array((slopes, of_slopes), shape=(size, len(self.pool.concepts)))
        cells = self.steps, self.item[self.steps]
        item_of_step = csr_array((np.ones(len(self.steps)), cells), shape=(size, len(self.pool)))
        by_mean = item_of_step @ csr_array(self.slope_table(self._given) * self.anchored[:, None])
        means, sds = np.split(self._population_map, 2)
        return by_mean @ csr_array(means) + by_sd @ csr_array(sds)

    @cached_property
    def fixed(self) -> Floats:
        fixed = self._given.copy()
        fixed[self.slopes] *= self.fixed_spread
        return fixed

    def tie(self, values: Floats, population: Floats | None = None) -> Floats:
        """Set the tied values from the population parameters, by default those of the anchors."""
        if self.free.all():
            return values
        population = self.is_sd.astype(float) if population is None else population
        return np.where(self.free, values, self.fixed + self.ties @ population)

    def population_at(self, values: Floats) -> Floats:
        """Return the population parameters that come nearest to giving the tied `values`."""
        if self.free.all():
            return np.empty(0)
        normal = (self.ties.T @ self.ties).toarray()
        found: Floats = np.linalg.lstsq(normal, self.ties.T @ (values - self.fixed))[0]
        return np.where(self.is_sd, np.maximum(found, MIN_SD), found)

    def slope_table(self, values: Floats) -> Floats:
        """Return the (J, D) slopes."""
        table = np.zeros(self.pool.needs.shape)
        table[self.item[self.slopes], self.layout.concept] = values[self.slopes]
        return table

    def score_counts(self, answers: Answers) -> Ints:
        """Return the (J, highest score + 1) numbers of answers with each score."""
        cells = np.ravel_multi_index((answers.item, answers.correct), self.has_score.shape)
        return np.bincount(cells, minlength=self.has_score.size).reshape(self.has_score.shape)

    def starting_values(self, answers: Answers, guessing: float) -> Floats:
        """Make rough values from the share of each score."""
        needs, values = self.pool.needs, np.empty(len(self.free))
        counts = self.score_counts(answers) + self.has_score
        at_least = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]
        cumulative = logit(at_least[:, 1:] / at_least[:, :1])
        adjacent = np.diff(np.log(np.maximum(counts, 1)))
        partial_credit = (self.layout.model == GPCM)[:, None]
        values[self.slopes] = (needs / np.maximum(needs.sum(axis=1)[:, None], 1) ** 0.75)[needs]
        values[self.steps] = np.where(partial_credit, adjacent, cumulative)[self.has_step]
        values[self.guesses] = logit(guessing)
        return self.tie(values)

    def standard_bank(self, values: Floats, correlation: Floats) -> Bank:
        """Build the bank on the standard scale."""
        steps, lower = np.full(self.has_step.shape, np.nan), np.zeros(len(self.pool))
        steps[self.has_step] = values[self.steps]
        lower[self.item[self.guesses]] = expit(values[self.guesses])
        graded = self.layout.model == GRADED
        for step in range(1, self.layout.top.max()):
            highest = np.where(graded, steps[:, step - 1] - MIN_GAP / 2, np.inf)
            steps[:, step] = np.minimum(steps[:, step], highest)
        bank = Bank.of(
            self.slope_table(values),
            steps,
            lower=lower,
            upper=self.layout.upper,
            items=self.pool.items,
            concepts=self.pool.concepts,
            item_models=np.where(graded, "graded", "gpcm"),
        )
        return replace(bank, correlation=correlation).with_details_of(self.pool)

    def bank(self, values: Floats, correlation: Floats) -> Bank:
        """Build the bank on the scale of the anchors or of the Rasch slopes, if there are any."""
        bank = self.standard_bank(values, correlation)
        if self.free.all():
            return bank
        means, sds = np.split(self._population_map @ self.population_at(values), 2)
        origin, unit = self._anchor_scale
        means, sds = origin + unit * means, unit * np.where(sds == 0, 1, sds)
        slopes: Floats = bank.slopes / sds
        lower, intercepts = bank.lower.copy(), bank.intercepts - slopes @ means
        # What was fixed stays so to the last digit.
        if self.item_model == "rasch":
            slopes = self.pool.needs * self._rasch_slope
        if self.anchors:
            known, items = self.anchors.bank, self.anchors.items
            slopes[items], intercepts[items] = known.slopes, known.intercepts
            lower[items] = known.lower
        mean, sd = float(means.mean()), float(np.sqrt(np.mean(sds**2)))
        return replace(bank, slopes=slopes, intercepts=intercepts, lower=lower, mean=mean, sd=sd)

    @cached_property
    def _population_map(self) -> Floats:
        """(2 D, M): what each of M population parameters adds to the D means, and the D SDs."""
        concepts = len(self.pool.concepts)
        if self.fixed_spread:
            return np.repeat([[1.0], [0.0]], concepts, axis=0)
        linked = self.pool.needs[self.anchored].any(axis=0)
        # A Rasch model has one SD for all the concepts that no anchor links, as a bank has.
        common = ~linked & (self.item_model == "rasch")
        columns = np.eye(2 * concepts)[:, np.tile(linked, 2)]
        shared_sd = np.concatenate([np.zeros(concepts), common])[:, None]
        return np.hstack([columns, shared_sd]) if common.any() else columns

    @property
    def _anchor_scale(self) -> tuple[float, float]:
        """The mean and the SD to which the population parameters are relative."""
        return (self.anchors.bank.mean, self.anchors.bank.sd) if self.anchors else (0.0, 1.0)

    @property
    def _rasch_slope(self) -> float:
        """This is 1, unless the anchors share another slope, as on the normal metric."""
        shared = np.unique(self.anchors.bank.packed.slope if self.anchors else 1.0)
        return float(shared[0]) if len(shared) == 1 else 1.0

    @cached_property
    def _given(self) -> Floats:
        """The tied parameters if the students were the anchors' population, and 0 for the rest."""
        mean, sd = self._anchor_scale
        slopes = self.pool.needs * self._rasch_slope
        steps, lower = np.zeros(self.has_step.shape), np.zeros(len(self.pool))
        if self.anchors:
            known, items = self.anchors.bank, self.anchors.items
            slopes[items], lower[items] = known.slopes, known.lower
            centred = known.steps + mean * known.slopes.sum(axis=1, keepdims=True)
            width = min(known.steps.shape[1], self.has_step.shape[1])
            steps[items, :width] = centred[:, :width]
        given = np.empty(len(self.free))
        given[self.slopes], given[self.steps] = sd * slopes[self.pool.needs], steps[self.has_step]
        given[self.guesses] = np.maximum(logit(lower[self.item[self.guesses]]), _LOGIT_OF_ZERO)
        return np.where(self.free, 0.0, given)
