"""A bank: an item pool with the parameters of each item's response model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cat_sim.arrays import Floats, Ints, Labels, Rows
from cat_sim.data.attributes import Attributes
from cat_sim.data.pool import Coding, ItemPool, Passages
from cat_sim.data.response_models.logistic import plain_information
from cat_sim.data.response_models.packed import (
    GRADED,
    ITEM_MODELS,
    LOGISTIC,
    PackedBank,
    chance_at,
    information_at,
    logit_variance,
    probability_at,
)
from cat_sim.errors import InputError, listing, suggestion
from cat_sim.jit import kernel

MAX_SCORE = 127
_DETAILS = "attributes", "passages", "coding", "new_items"


@dataclass(frozen=True, eq=False)
class Bank:
    """J items with their parameters on D concepts, and the population that sets their scale.

    Make one with `Bank.of`, `read_bank` or `calibrate`. An item's logit is slopes . ability +
    intercept, and a right answer has the probability lower + (upper - lower) * logistic(logit).

    Attributes:
        items: (J,) the items' ids. Elsewhere an item is known by its position here, from 0.
        concepts: (D,) the concepts' names.
        slopes: (J, D) slopes, which are 0 on the concepts that an item does not need.
        intercepts: (J,) intercepts. That of a polytomous item is the mean of its `steps`.
        lower: (J,) lower asymptotes, the probabilities of guessing right.
        upper: (J,) upper asymptotes.
        correlation: (D, D) correlations of the population's abilities, which are normal.
        models: (J,) codes for `item_models`, or None if every item is right or wrong.
        step_offsets: `steps` less `intercepts`, or None likewise.
        attributes: The items' other columns, such as their content areas.
        passages: The sets of items that share a stimulus.
        mean: The population's mean on every concept.
        sd: Its standard deviation on every concept.
        coding: How the answers that the bank was calibrated on were turned into scores.
        new_items: Further items, which have no parameters yet.

    Example:
        >>> bank = cat_sim.Bank.of(slopes=[1.0, 2.0], intercepts=[0.0, -1.0], lower=[0, 0.2])
        >>> bank.chance(np.array([[0.0], [0.5]])).round(2)
        array([[0.5 , 0.42],
               [0.62, 0.6 ]])
    """

    items: Labels
    concepts: Labels
    slopes: Floats
    intercepts: Floats
    lower: Floats
    upper: Floats
    correlation: Floats
    models: Ints | None = None
    step_offsets: Floats | None = None
    attributes: Attributes | None = None
    passages: Passages | None = None
    mean: float = 0.0
    sd: float = 1.0
    coding: Coding | None = None
    new_items: ItemPool | None = None

    @classmethod
    def of(
        cls,
        slopes: ArrayLike,
        intercepts: ArrayLike,
        *,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = 1.0,
        correlation: ArrayLike = 0.0,
        items: ArrayLike | None = None,
        concepts: ArrayLike | None = None,
        item_models: ArrayLike = "logistic",
        attributes: Attributes | None = None,
        passages: Passages | None = None,
        mean: float = 0.0,
        sd: float = 1.0,
    ) -> "Bank":
        """Make a bank from arrays of parameters, and check them.

        Args:
            slopes: (J, D) slopes, or (J,) for one concept.
            intercepts: (J,) intercepts. For polytomous items, give a row for each item, with an
                intercept for each score above 0, padded with NaN.
            lower: The lower asymptote of every item, or of each.
            upper: The same for the upper asymptote.
            correlation: One correlation for every pair of concepts, or a (D, D) matrix.
            items: The items' ids. By default they are "1", "2" and so on.
            concepts: The concepts' names. By default they are "concept1", "concept2" and so on.
            item_models: "graded" or "gpcm", for all the polytomous items or for each item.
            attributes: The items' other columns.
            passages: The sets of items that share a stimulus.
            mean: The population's mean on every concept.
            sd: Its standard deviation on every concept.

        Returns:
            The bank.

        Raises:
            InputError: The parameters are impossible, such as thresholds out of order.
        """
        steps = np.array(intercepts, float)
        steps = steps.reshape(len(steps), -1)
        slopes = np.array(slopes, float, order="C").reshape(len(steps), -1)
        size, dimensions = slopes.shape
        items = numbered(size) if items is None else np.asarray(items, object)
        concepts = numbered(dimensions, "concept") if concepts is None else concepts
        if len(items) != size or np.size(concepts) != dimensions:
            raise InputError(
                f"name {size} items and {dimensions} concepts, as in the slopes.", key="bank"
            )
        if not (np.isfinite(slopes).all() and np.isfinite(steps[:, 0]).all()):
            raise InputError("a slope or an intercept is not finite. Correct it.", key="bank")
        models = _model_codes(items, np.broadcast_to(np.asarray(item_models), size), steps)
        centres = np.nanmean(steps, axis=1)
        highest = np.isfinite(steps).sum(axis=1).max()
        bank = cls(
            items,
            np.asarray(concepts, object),
            slopes,
            centres,
            np.full(size, lower, float),
            np.full(size, upper, float),
            correlation_matrix(correlation, dimensions),
            models if models.any() else None,
            steps[:, :highest] - centres[:, None] if models.any() else None,
            attributes,
            passages,
            float(mean),
            float(sd),
        )
        if not ((bank.lower >= 0) & (bank.lower < bank.upper) & (bank.upper <= 1)).all():
            raise InputError(
                "asymptotes must keep 0 <= lower < upper <= 1. Correct them.", key="bank"
            )
        if ((models != LOGISTIC) & (bank.upper - bank.lower < 1)).any():
            raise InputError(
                "only right-or-wrong items have asymptotes. Remove the others'.", key="bank"
            )
        if not (np.isfinite([mean, sd]).all() and sd > 0):
            raise InputError(
                "abilities need a finite mean and an sd above 0. Correct them.", key="bank"
            )
        return bank

    @classmethod
    def from_pool(cls, pool: ItemPool) -> "Bank":
        """Make a stand-in for unknown parameters, with a slope of 1 on each needed concept."""
        has_step = np.arange(pool.top_scores.max()) < pool.top_scores[:, None]
        return cls.of(
            pool.needs,
            np.where(has_step, 0.0, np.nan),
            items=pool.items,
            concepts=pool.concepts,
            item_models="gpcm",
        ).with_details_of(pool)

    def __len__(self) -> int:
        return len(self.items)

    def with_details_of(self, pool: ItemPool) -> "Bank":
        """Return the bank with the attributes, passages, coding and new items of a pool."""
        return replace(self, **{name: getattr(pool, name) for name in _DETAILS})

    def with_new(self, items: Ints) -> "Bank":
        """Return the bank in which the items at these positions have become its `new_items`."""
        old = np.setdiff1d(np.arange(len(self)), items)
        return self.take(old).with_details_of(self.pool.with_new(items))

    def take(self, items: Rows) -> "Bank":
        """Return a bank of the items at these positions, in the order given."""
        columns = ("items", "slopes", "intercepts", "lower", "upper", "models", "step_offsets")
        taken = {name: one[items] for name in columns if (one := getattr(self, name)) is not None}
        return replace(self, **taken).with_details_of(self.pool.take(items))

    @property
    def dimensions(self) -> int:
        """The number of concepts, D."""
        return len(self.concepts)

    @property
    def covariance(self) -> Floats:
        """The (D, D) covariance of the population's abilities."""
        return self.sd**2 * self.correlation

    @property
    def steps(self) -> Floats:
        """The (J, highest score) intercepts of the scores above 0, padded with NaN."""
        return self.intercepts[:, None] + (0 if self.step_offsets is None else self.step_offsets)

    @property
    def item_models(self) -> Labels:
        """Each item's response model: "logistic", "graded" or "gpcm"."""
        return np.array(ITEM_MODELS, object)[self.packed.model]

    @cached_property
    def pool(self) -> ItemPool:
        """The items and the concepts that they need, without the parameters."""
        categories = self.packed.top.astype(np.int64) + 1 if self.polytomous else None
        details = (getattr(self, name) for name in _DETAILS)
        return ItemPool(self.items, self.concepts, self.slopes != 0, categories, *details)

    @cached_property
    def polytomous(self) -> bool:
        """Whether any item has scores above 1."""
        return self.models is not None and bool(self.models.any())

    @cached_property
    def has_asymptotes(self) -> bool:
        """Whether any item has a lower asymptote above 0, or an upper one below 1."""
        return bool((self.lower > 0).any() or (self.upper < 1).any())

    @property
    def is_plain(self) -> bool:
        """Whether every item is right or wrong without asymptotes, which is quicker to compute."""
        return not (self.polytomous or self.has_asymptotes)

    @cached_property
    def packed(self) -> PackedBank:
        """The parameters in the form that compiled code reads."""
        item, concept = np.nonzero(self.slopes)
        starts = np.searchsorted(item, np.arange(len(self) + 1))
        offsets = np.zeros((len(self), 1)) if self.step_offsets is None else self.step_offsets
        # Unsigned indices spare a kernel the test for negative ones.
        return PackedBank(
            starts.astype(np.uint32),
            concept.astype(np.uint32),
            self.slopes[item, concept],
            self.intercepts,
            self.lower,
            self.upper,
            np.zeros(len(self), np.int8) if self.models is None else self.models.astype(np.int8),
            np.isfinite(offsets).sum(axis=1).astype(np.int8),
            np.array(offsets, order="C"),
        )

    def chance(self, abilities: Floats) -> Floats:
        """Compute every student's probability of a right answer to every item.

        Args:
            abilities: (students, D) abilities.

        Returns:
            (students, J) probabilities. For a polytomous item it is the expected score, as a share
            of the top one.
        """
        return _by_item(self.packed, self.logits(abilities), False)

    def information(self, abilities: Floats) -> Floats:
        """Compute every item's Fisher information in its logit, for every student.

        Args:
            abilities: (students, D) abilities.

        Returns:
            (students, J) weights w. An item's information about the abilities is the matrix
            w * slopes * slopes', which on one concept is w * slope ** 2.
        """
        return self.information_at(self.logits(abilities))

    def information_at(self, logits: Floats) -> Floats:
        """Compute `information` from (students, J) logits."""
        if self.is_plain:
            return plain_information(logits.ravel()).reshape(logits.shape)
        return _by_item(self.packed, logits, True)

    def probabilities(self, abilities: Floats) -> Floats:
        """Compute every student's probability of each score on every item.

        Args:
            abilities: (students, D) abilities.

        Returns:
            (students, J, highest score + 1) probabilities, which are 0 above an item's top score.
        """
        return self.probabilities_at(self.logits(abilities))

    def probabilities_at(self, logits: Floats) -> Floats:
        """Compute `probabilities` from (students, J) logits."""
        return _probabilities(self.packed, logits)

    def logits(self, abilities: Floats) -> Floats:
        """Compute the (students, J) logits at (students, D) abilities."""
        return abilities @ self.slopes.T + self.intercepts

    def logit_variances(self, covariance: Floats) -> Floats:
        """Compute the (students, J) variances of the logits under (students, D, D) covariances."""
        return _variances(self.packed, covariance)


def _model_codes(items: Labels, names: Labels, steps: Floats) -> Ints:
    """Check the items' steps, and return their models. With two scores, every model is logistic."""
    for name in set(names.tolist()) - set(ITEM_MODELS):
        raise InputError(
            f"there is no item model '{name}'. {suggestion(name, ITEM_MODELS)}", key="bank"
        )
    given = ~np.isnan(steps)
    polytomous = given.sum(axis=1) > 1
    models = polytomous * (names[:, None] == np.array(ITEM_MODELS)).argmax(axis=1)
    gaps = (given[:, 1:] > given[:, :-1]).any(axis=1) | np.isinf(steps).any(axis=1)
    for faulty, problem in (
        (gaps, "a missing or infinite step. Give one for each score above 0"),
        (given.sum(axis=1) > MAX_SCORE, f"scores above {MAX_SCORE}. Merge some"),
        (polytomous & (models == LOGISTIC), "several intercepts. Say if they are graded or gpcm"),
        (
            (models == GRADED) & (np.diff(steps, axis=1) >= 0).any(axis=1),
            "thresholds out of order. A graded item's must get harder from each score to the next",
        ),
    ):
        if faulty.any():
            raise InputError(f"the items {listing(items[faulty])} have {problem}.", key="bank")
    return models.astype(np.int8)


def numbered(count: int, prefix: str = "") -> Labels:
    """Make the ids 1, 2 and so on, after a prefix."""
    return np.array([f"{prefix}{number}" for number in range(1, count + 1)], object)


def correlation_matrix(correlation: ArrayLike, dimensions: int) -> Floats:
    """Check a correlation matrix, or make one from the correlation of every pair of concepts."""
    matrix = np.array(correlation, float, order="C")
    if matrix.ndim == 0:
        matrix = np.where(np.eye(dimensions, dtype=bool), 1.0, matrix)
    if (
        matrix.shape != (dimensions, dimensions)
        or not np.allclose(matrix, matrix.T)
        or not np.allclose(np.diag(matrix), 1)
        or np.linalg.eigvalsh(matrix)[0] < 1e-10
    ):
        raise InputError(
            f"no {dimensions} abilities can be correlated like this. Give one number "
            f"above {-1 / max(1, dimensions - 1):.2g} and below 1, or a symmetric, positive "
            f"definite {dimensions} by {dimensions} matrix with ones on its diagonal.",
            key="correlation",
        )
    return matrix


def correlation_of(covariance: Floats) -> Floats:
    sds = np.sqrt(np.diag(covariance))
    return (covariance + covariance.T) / 2 / np.outer(sds, sds)


@kernel
def _variances(bank: PackedBank, covariances: Floats) -> Floats:
    out = np.empty((len(covariances), len(bank.intercepts)))
    for row in range(len(covariances)):
        covariance = covariances[row]
        for item in range(out.shape[1]):
            out[row, item] = logit_variance(bank, item, covariance)
    return out


@kernel
def _by_item(bank: PackedBank, logits: Floats, information: bool) -> Floats:
    """Return `information_at` each logit, or else `chance_at`."""
    out = np.empty(logits.shape)
    for row in range(len(out)):
        for item in range(logits.shape[1]):
            if information:
                out[row, item] = information_at(bank, item, logits[row, item])
            else:
                out[row, item] = chance_at(bank, item, logits[row, item])
    return out


@kernel
def _probabilities(bank: PackedBank, logits: Floats) -> Floats:
    out = np.zeros((len(logits), logits.shape[1], bank.steps.shape[1] + 1))
    for row in range(len(out)):
        for item in range(out.shape[1]):
            for score in range(bank.top[item] + 1):
                out[row, item, score] = probability_at(bank, item, logits[row, item], score)
    return out
