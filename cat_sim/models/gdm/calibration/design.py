"""What a calibration estimates: the items' parameters as one vector, and which of them are free.

The vector is on the standard scale, on which each ability has mean 0 and SD 1 among the students
at hand. The parameters of an anchor item, and the slopes of a Rasch item, are fixed on the bank's
scale instead. On the standard scale they are linear in the students' mean and SD, which are then
estimated through them. They are called *tied*.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.pool import ItemPool
from cat_sim.models.gdm.calibration.anchors import Anchors
from cat_sim.models.gdm.calibration.curves import GRADED, GUESSING, MIN_GAP, PARTIAL_CREDIT, Layout

MIN_SD = 0.01
_NO_GUESSING = -700.0


@dataclass(frozen=True, eq=False)
class Design:
    pool: ItemPool
    item_model: str
    anchors: Anchors | None = None
    holds_spread: bool = False
    """The students have the SD and the correlations of the anchors' bank, and their own mean."""

    @cached_property
    def layout(self) -> Layout:
        top = self.pool.top_scores.astype(np.int64)
        family = np.where(
            top > 1, GRADED if self.item_model == "graded" else PARTIAL_CREDIT, GRADED
        )
        # A polytomous model leaves open whether the right-or-wrong items can be guessed.
        like_anchors = self.item_model in ("graded", "gpcm") and self.anchors
        if self.item_model == "3pl" or (like_anchors and like_anchors.guessed):
            family[top == 1] = GUESSING
        upper = np.ones(len(top))
        if self.anchors:
            known, items = self.anchors.bank, self.anchors.items
            family[items] = np.where(known.item_models == "gpcm", PARTIAL_CREDIT, GRADED)
            family[items[known.upper - known.lower < 1]] = GUESSING
            upper[items] = known.upper
        slope_starts = np.concatenate([[0], np.cumsum(self.pool.needs.sum(axis=1))])
        own_starts = slope_starts[-1] + np.concatenate([[0], np.cumsum(top + (family == GUESSING))])
        concept = np.nonzero(self.pool.needs)[1].astype(np.uint32)
        return Layout(family, top, upper, concept, slope_starts, own_starts)

    @cached_property
    def item(self) -> Ints:
        """The item of each parameter."""
        counts = np.append(np.diff(self.layout.slope_starts), np.diff(self.layout.own_starts))
        return np.repeat(np.tile(np.arange(len(self.pool)), 2), counts)

    @cached_property
    def slopes(self) -> slice:
        """The positions of the slopes."""
        return slice(0, len(self.layout.concept))

    @cached_property
    def steps(self) -> Ints:
        """The positions of the steps."""
        return (self.layout.own_starts[:-1, None] + np.arange(self.has_step.shape[1]))[
            self.has_step
        ]

    @cached_property
    def guesses(self) -> Ints:
        """The positions of the logits of the lower asymptotes."""
        return self.layout.own_starts[1:][self.layout.family == GUESSING] - 1

    @cached_property
    def has_step(self) -> Mask:
        """(J, highest score)"""
        return np.arange(self.layout.top.max()) < self.layout.top[:, None]

    @property
    def logistic(self) -> bool:
        """Whether every item is right or wrong without asymptotes, which is faster to fit."""
        return not (self.pool.polytomous or len(self.guesses))

    @property
    def plain(self) -> bool:
        """Whether this is a 2PL with no anchors."""
        return self.logistic and bool(self.free.all())

    @cached_property
    def anchored(self) -> Mask:
        """Of each item."""
        return np.isin(np.arange(len(self.pool)), self.anchors.items if self.anchors else [])

    @cached_property
    def free(self) -> Mask:
        """Of each parameter. The others are tied."""
        free = ~self.anchored[self.item]
        free[self.slopes] &= self.item_model != "rasch"
        return free

    @cached_property
    def population(self) -> Floats:
        """(2 D, M): how each of M estimated numbers adds to the concepts' means, and their SDs."""
        concepts = len(self.pool.concepts)
        if self.holds_spread:
            return np.repeat([[1.0], [0.0]], concepts, axis=0)
        linked = self.pool.needs[self.anchored].any(axis=0)
        # A bank has one SD for all its concepts.
        common = ~linked & (self.item_model == "rasch")
        columns = np.eye(2 * concepts)[:, np.tile(linked, 2)]
        shared_sd = np.concatenate([np.zeros(concepts), common])[:, None]
        return np.hstack([columns, shared_sd]) if common.any() else columns

    @cached_property
    def is_sd(self) -> Mask:
        """Of each of those M numbers."""
        return np.asarray(self.population[len(self.pool.concepts) :].any(axis=0))

    @cached_property
    def ties(self) -> csr_array:
        """(parameters, M): the tied parameters are `fixed` plus this times those numbers."""
        if self.free.all():
            return csr_array((len(self.free), 0))
        concepts, slopes = len(self.pool.concepts), self._given[self.slopes]
        at = np.arange(len(slopes))
        shape = len(self.free), concepts
        by_sd = csr_array((slopes, (at, self.layout.concept)), shape=shape)
        owners = csr_array(
            (np.ones(len(self.steps)), (self.steps, self.item[self.steps])),
            shape=(len(self.free), len(self.pool)),
        )
        by_mean = owners @ csr_array(self.slope_table(self._given) * self.anchored[:, None])
        means, sds = np.split(self.population, 2)
        return by_mean @ csr_array(means) + by_sd @ csr_array(sds)

    @cached_property
    def fixed(self) -> Floats:
        fixed = self._given.copy()
        fixed[self.slopes] *= self.holds_spread
        return fixed

    def population_at(self, values: Floats) -> Floats:
        """The M numbers that come nearest to giving the tied `values`."""
        if self.free.all():
            return np.empty(0)
        normal = (self.ties.T @ self.ties).toarray()
        found: Floats = np.linalg.lstsq(normal, self.ties.T @ (values - self.fixed))[0]
        return np.where(self.is_sd, np.maximum(found, MIN_SD), found)

    def tied(self, values: Floats, population: Floats) -> Floats:
        """The free ones of `values`, and the others as `population` sets them."""
        if self.free.all():
            return values
        return np.where(self.free, values, self.fixed + self.ties @ population)

    def slope_table(self, values: Floats) -> Floats:
        """(J, D)"""
        table = np.zeros(self.pool.needs.shape)
        table[self.item[self.slopes], self.layout.concept] = values[self.slopes]
        return table

    def step_table(self, values: Floats) -> Floats:
        """(J, highest score), padded with NaN."""
        table = np.full(self.has_step.shape, np.nan)
        table[self.has_step] = values[self.steps]
        return table

    def score_counts(self, answers: Answers) -> Ints:
        """(J, highest score + 1) answers with each score."""
        shape = len(self.pool), self.has_step.shape[1] + 1
        cells = np.ravel_multi_index((answers.item, answers.correct), shape)
        return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

    def start(self, answers: Answers, guessing: float) -> Floats:
        """Rough values, from the share of each score."""
        needs, values = self.pool.needs, np.empty(len(self.free))
        counts = self.score_counts(answers) + np.insert(self.has_step, 0, True, axis=1)
        reached = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]
        cumulative = logit(reached[:, 1:] / reached[:, :1])
        adjacent = np.diff(np.log(np.maximum(counts, 1)))
        partial_credit = (self.layout.family == PARTIAL_CREDIT)[:, None]
        values[self.slopes] = (needs / np.maximum(needs.sum(axis=1)[:, None], 1) ** 0.75)[needs]
        values[self.steps] = np.where(partial_credit, adjacent, cumulative)[self.has_step]
        values[self.guesses] = logit(guessing)
        return self.tied(values, self.is_sd.astype(float))

    def scale(self, values: Floats) -> tuple[Floats, Floats]:
        """The students' mean and SD in each concept, on the bank's scale."""
        means, sds = np.split(self.population @ self.population_at(values), 2)
        sds[sds == 0] = 1
        mean, sd = self.reference
        return mean + sd * means, sd * sds

    @property
    def reference(self) -> tuple[float, float]:
        """The mean and the SD that the M numbers are relative to."""
        return (self.anchors.bank.mean, self.anchors.bank.sd) if self.anchors else (0.0, 1.0)

    def standard_bank(self, values: Floats, correlation: Floats) -> Bank:
        """On the standard scale."""
        steps, lower = self.step_table(values), np.zeros(len(self.pool))
        lower[self.item[self.guesses]] = expit(values[self.guesses])
        graded = self.layout.family == GRADED
        for step in range(1, steps.shape[1]):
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
        """On the scale that the anchors or the Rasch slopes set, if there are any."""
        bank = self.standard_bank(values, correlation)
        if self.free.all():
            return bank
        means, sds = self.scale(values)
        slopes: Floats = bank.slopes / sds
        lower = bank.lower.copy()
        intercepts = bank.intercepts - slopes @ means
        # What was fixed stays so to the last digit.
        if self.item_model == "rasch":
            slopes = self.pool.needs * self._rasch_slope
        if self.anchors:
            known, items = self.anchors.bank, self.anchors.items
            slopes[items], intercepts[items] = known.slopes, known.intercepts
            lower[items] = known.lower
        mean, sd = float(means.mean()), float(np.sqrt(np.mean(sds**2)))
        return replace(bank, slopes=slopes, intercepts=intercepts, lower=lower, mean=mean, sd=sd)

    @property
    def _rasch_slope(self) -> float:
        """1, unless the anchors share another slope, as on the normal metric."""
        shared = np.unique(self.anchors.bank.packed.slope if self.anchors else 1.0)
        return float(shared[0]) if len(shared) == 1 else 1.0

    @cached_property
    def _given(self) -> Floats:
        """The tied parameters, if the students were the `reference`. The others are 0."""
        mean, sd = self.reference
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
        given[self.guesses] = np.maximum(logit(lower[self.item[self.guesses]]), _NO_GUESSING)
        return np.where(self.free, 0.0, given)
