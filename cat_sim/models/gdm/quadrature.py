"""Integrating over normal abilities, for calibration, its evidence and EAP estimates.

The first part gives nodes and weights for the standard normal distribution. The second uses them in
one of two ways:

- `SharedNodes` puts all students on the same nodes. The items' curves are then tabulated once, so
  an optimiser can afford the integral at every step. The posteriors must be wider than the spacing.
- `integrate_adaptively` moves and scales the nodes to fit each student's own posterior, which works
  however long the test is.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri, logsumexp, ndtr, ndtri

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.response_models.logistic import plain_probability, quick_exp
from cat_sim.data.response_models.packed import PackedBank, probability_at
from cat_sim.jit import kernel, vectorized
from cat_sim.tracking import Belief

# Concepts -> (spacing, radius) of a grid. An even grid converges geometrically on a bell shape.
_GRIDS = {1: (0.1, 6.0), 2: (0.35, 5.5), 3: (0.7, 5.0)}

_SOBOL_DIGITS = 30
_SOBOL_DIRECTIONS = """
    1 1 1 1 1 1 1 1 1 1              1 3 5 15 17 51 85 255 257 771    1 3 3 9 29 23 71 197 209 627
    1 3 1 5 31 29 81 147 433 149     1 1 1 11 31 55 61 157 181 191    1 1 3 3 25 9 43 251 449 449
    1 3 5 13 11 37 31 227 381 143    1 1 5 5 17 9 9 45 237 633        1 1 5 5 5 53 53 113 113 353
    1 1 7 11 19 37 69 91 103 871     1 1 5 1 1 27 79 35 175 695       1 1 1 3 11 43 75 43 425 37
    1 3 5 5 31 35 113 51 31 133      1 3 3 9 7 49 33 163 483 681      1 1 1 15 21 21 77 157 61 371
    1 3 1 13 27 49 35 133 331 475    1 1 1 15 7 5 123 103 287 321     1 3 1 15 13 25 27 109 131 897
    1 1 5 5 19 61 87 187 463 599     1 3 7 11 23 15 103 65 67 327     1 3 7 13 13 15 69 81 339 887
    1 1 3 13 7 35 63 113 401 19      1 3 5 9 1 25 53 137 331 813      1 3 1 13 9 35 107 57 427 201
"""
"""Joe and Kuo's first ten direction numbers, for each of the first 24 dimensions."""


class Nodes(NamedTuple):
    """Q points and their weights, for integrating over D standard normal abilities."""

    points: Floats
    """(Q, D), or (students, Q, D) where each student has their own."""
    log_weights: Floats


@cache
def gauss_hermite(count: int) -> tuple[Floats, Floats]:
    """Return Gauss-Hermite points for one standard normal variable, and weights that sum to 1."""
    points, weights = np.polynomial.hermite_e.hermegauss(count)
    return points, weights / weights.sum()


def gauss_hermite_nodes(count: int, dimensions: int) -> Nodes:
    """Return the product of `count` points on each axis, without corners of negligible weight."""
    axis, weights = gauss_hermite(count)
    cells = np.indices([count] * dimensions).reshape(dimensions, -1).T
    log_weights = np.log(weights)[cells].sum(axis=1)
    kept = log_weights > (-np.inf if dimensions == 1 else -18)
    return Nodes(axis[cells[kept]], log_weights[kept])


@cache
def even_nodes(dimensions: int) -> Nodes:
    """Return evenly spread nodes: a grid, or above three dimensions 2,048 mirrored Sobol points."""
    if dimensions in _GRIDS:
        spacing, radius = _GRIDS[dimensions]
        side = round(radius / spacing)
        axes = [np.arange(-side, side + 1) * spacing] * dimensions
        points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, dimensions)
        points = points[np.linalg.norm(points, axis=1) < radius + 1e-9]
        log_weights = -0.5 * (points**2).sum(axis=1)
    else:
        half = ndtri(_sobol_points(dimensions))
        points = np.vstack([half, -half])
        log_weights = np.zeros(len(points))
    return Nodes(points, log_weights - logsumexp(log_weights))


def sampled_nodes(rng: np.random.Generator, students: int, count: int, dimensions: int) -> Nodes:
    """Draw other nodes for each student, so that the errors of their integrals cancel.

    A student's nodes are two independent halves. Each is made of mirrored pairs, which are spread
    evenly over directions and over lengths.
    """
    pairs = count // 4
    draws = rng.standard_normal((students, 2, pairs, dimensions))
    factor = np.linalg.cholesky(draws.swapaxes(2, 3) @ draws / pairs)
    draws = draws @ np.linalg.inv(factor).swapaxes(2, 3)
    # Their covariance is now exact but their tails are thin, which would bias the integral. So each
    # gets a length from its own stratum of the chi distribution.
    lengths = np.linalg.norm(draws, axis=3)
    strata = lengths.argsort().argsort() + rng.random(lengths.shape)
    normal_scores = np.linspace(-7, 7, 561)
    chi_quantiles = np.sqrt(chdtri(dimensions, ndtr(-normal_scores)))
    draws *= (np.interp(ndtri(strata / pairs), normal_scores, chi_quantiles) / lengths)[..., None]
    mirrored = np.concatenate([draws, -draws], axis=2).reshape(students, count, dimensions)
    return Nodes(mirrored, np.full(count, -np.log(count)))


def _sobol_points(dimensions: int) -> Floats:
    """Return 1,024 Sobol points, under a random linear scramble and digital shift.

    They are those of `scipy.stats.qmc.Sobol(dimensions, rng=0)`, which takes half a second to
    import, and whose points a later SciPy would be free to change.
    """
    rng = np.random.default_rng(0).spawn(1)[0]
    shape, places = (dimensions, _SOBOL_DIGITS, _SOBOL_DIGITS), np.arange(_SOBOL_DIGITS)
    shift = rng.integers(2, size=shape[:2], dtype=np.uint32)[:, None, ::-1]
    scramble = np.tril(rng.integers(2, size=shape, dtype=np.uint32), -1) + np.eye(_SOBOL_DIGITS)
    numbers = np.array(_SOBOL_DIRECTIONS.split(), np.int64).reshape(-1, 10)[:dimensions]
    fractions = numbers / 2 ** (places[:10] + 1)
    directions = fractions[:, :, None] * 2 ** (places + 1) // 1 % 2
    index = np.arange(1024)[:, None]
    gray_codes = (index ^ index >> 1) >> places[:10] & 1
    digits = (gray_codes @ directions @ scramble.swapaxes(1, 2) + shift) % 2
    return (digits @ 0.5 ** (places + 1)).T


class SharedNodes:
    """The marginal likelihood of some students, all on the same nodes.

    An *outcome* is one score on one item. `outcomes` has a row for each student, with a 1 for each
    outcome that they got.
    """

    def __init__(self, outcomes: csr_array, nodes: int) -> None:
        # Blocks of students whose posteriors fit the processor's cache run several times faster.
        parts = (outcomes[rows] for rows in blocks(outcomes.shape[0], 8 * nodes))
        self._blocks = [(_index_lists(part), _index_lists(csr_array(part.T))) for part in parts]

    def integrate(
        self, table: Floats, log_weights: Floats, outcomes: Floats, students: Floats
    ) -> float:
        """Return the log-likelihood, given the (outcomes, Q) log probabilities in `table`.

        Also add the expected counts at each node to `outcomes` and to `students`.
        """
        total = 0.0
        for by_student, by_outcome in self._blocks:
            posteriors = np.tile(log_weights, (len(by_student[0]) - 1, 1))
            _add_rows(*by_student, table, posteriors)
            total += _normalize(posteriors, posteriors.max(axis=1))
            _add_rows(*by_outcome, posteriors, outcomes)
            students += posteriors.sum(axis=0)
        return total


def _index_lists(matrix: csr_array) -> tuple[Ints, Ints]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)


@vectorized
def _add_rows(starts: Ints, rows: Ints, table: Floats, out: Floats) -> None:
    """Add to each `out[i]` the rows of `table` in `rows[starts[i] : starts[i + 1]]`.

    Taking four rows at a time makes this several times quicker than SciPy's sparse product.
    """
    for target in range(len(out)):
        at, stop, sums = starts[target], starts[target + 1], out[target]
        while at + 4 <= stop:
            a, b, c, d = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
            for node in range(len(sums)):
                sums[node] += table[a, node] + table[b, node] + table[c, node] + table[d, node]
            at += 4
        for row in rows[at:stop]:
            for node in range(len(sums)):
                sums[node] += table[row, node]


@vectorized
def _normalize(log_weights: Floats, peaks: Floats) -> float:
    """Turn each row into probabilities, and return the sum of the logs of the rows' masses."""
    total = 0.0
    for row in range(len(peaks)):
        weights, peak, mass = log_weights[row], peaks[row], 0.0
        for node in range(len(weights)):
            weights[node] = quick_exp(weights[node] - peak)
            mass += weights[node]
        for node in range(len(weights)):
            weights[node] *= 1 / mass
        total += peak + math.log(mass)
    return total


class Integrals(NamedTuple):
    """What `integrate_adaptively` finds for B students."""

    posterior: Belief
    """The posterior means (EAP) and covariances."""
    log_likelihoods: Floats
    """(B,) marginal log-likelihoods."""
    abilities: Floats
    """(B, D, Q) each student's nodes, if they were to be kept."""
    weights: Floats
    """(B, Q) the posterior probabilities of those nodes."""


def integrate_adaptively(
    bank: Bank,
    answers: Answers,
    centres: Floats,
    precision: Floats,
    approximation: Belief,
    nodes: Nodes,
    *,
    widening: float,
    keep_nodes: bool = False,
) -> Integrals:
    """Integrate each student's posterior on nodes that follow a normal `approximation` to it.

    The priors have the (B, D) means `centres`, and one `precision`. A `widening` a little above 1
    spreads the nodes, so that they also cover the long tail of a skewed posterior.
    """
    students, dimensions = approximation.mean.shape
    count, kept = len(nodes.log_weights), students if keep_nodes else 1
    points = nodes.points.reshape(-1, count, dimensions)
    factors = widening * np.linalg.cholesky(approximation.covariance)
    volumes = np.log(np.diagonal(factors, 0, 1, 2)).sum(axis=1)
    found = Integrals(
        Belief(approximation.mean.copy(), np.empty(factors.shape)),
        volumes + np.linalg.slogdet(precision)[1] / 2,
        np.empty((kept, dimensions, count)),
        np.empty((kept, count)),
    )
    _integrate(
        bank.packed,
        dimensions > 1 and bank.is_plain,
        (answers.starts, answers.item, answers.correct),
        (np.ascontiguousarray(centres), np.ascontiguousarray(precision)),
        (points.swapaxes(1, 2).copy(), nodes.log_weights + 0.5 * (points**2).sum(axis=2)),
        factors,
        (found.posterior.mean, found.posterior.covariance, *found[1:]),
    )
    return found


@kernel
def _integrate(
    bank: PackedBank,
    plain: bool,
    answers: tuple[Ints, Ints, Ints],
    prior: tuple[Floats, Floats],
    nodes: tuple[Floats, Floats],
    factors: Floats,
    out: tuple[Floats, ...],
) -> None:
    """Fill in `out`, whose means start as the approximation's. Loops over nodes are innermost.

    Where `nodes` or the kept nodes have only one row, every student uses that row.
    """
    (starts, items, scores), (centres, precision), (points, log_weights) = answers, prior, nodes
    means, covariances, log_likelihoods, kept_abilities, kept_weights = out
    _, size, count = points.shape
    scratch = np.empty(count)
    for student in range(len(means)):
        mean, centre, standard = means[student], centres[student], points[student % len(points)]
        abilities = kept_abilities[student % len(kept_abilities)]
        weights = kept_weights[student % len(kept_weights)]

        # Place the nodes, and weigh them by the prior.
        for node in range(count):
            weights[node] = log_weights[student % len(points), node]
        for row in range(size):
            level = abilities[row]
            for node in range(count):
                level[node] = mean[row]
            for column in range(row + 1):
                for node in range(count):
                    level[node] += factors[student, row, column] * standard[column, node]
            for column in range(row + 1):
                other, factor = abilities[column], precision[row, column] / (1 + (column == row))
                for node in range(count if factor else 0):
                    product = (level[node] - centre[row]) * (other[node] - centre[column])
                    weights[node] -= factor * product
        log_mass = weights.max()
        for node in range(count):
            weights[node] = math.exp(weights[node] - log_mass)

        # Multiply by each answer's likelihood, and rescale before the weights can underflow.
        for at in range(starts[student], starts[student + 1]):
            item, logits, sign = items[at], scratch, 2.0 * scores[at] - 1
            for node in range(count):
                logits[node] = bank.intercepts[item]
            for entry in range(bank.starts[item], bank.starts[item + 1]):
                level, slope = abilities[bank.concept[entry]], bank.slope[entry]
                for node in range(count):
                    logits[node] += slope * level[node]
            if plain:
                for node in range(count):
                    weights[node] *= plain_probability(sign * logits[node])
            else:
                for node in range(count):
                    weights[node] *= probability_at(bank, item, logits[node], scores[at])
            if not plain or (at - starts[student]) % 8 == 7:
                log_mass += _rescale(weights)
        log_likelihoods[student] += log_mass + _rescale(weights)

        for row in range(size):
            mean[row] = np.dot(abilities[row], weights)
            for node in range(count):
                scratch[node] = (abilities[row, node] - mean[row]) * weights[node]
            for column in range(row + 1):
                moment = np.dot(abilities[column], scratch)
                covariances[student, row, column] = covariances[student, column, row] = moment


@vectorized
def _rescale(weights: Floats) -> float:
    """Make the weights sum to 1, and return the log of their former sum."""
    mass = 0.0
    for node in range(len(weights)):
        mass += weights[node]
    for node in range(len(weights)):
        weights[node] *= 1 / mass
    return math.log(mass)


def mean_probabilities(
    bank: Bank, items: Ints, logits: Floats, variances: Floats, points: int
) -> Floats:
    """Return (entries, categories) probabilities of each score, averaged over normal logits.

    They are averaged on so many Gauss-Hermite `points`. With one, the logits are taken as known.
    """
    return _average(bank.packed, items, logits, np.sqrt(variances), *gauss_hermite(points))


@kernel
def _average(
    bank: PackedBank, items: Ints, logits: Floats, sds: Floats, points: Floats, weights: Floats
) -> Floats:
    out = np.zeros((len(items), bank.steps.shape[1] + 1))
    for at, item in enumerate(items):
        for point in range(len(points)):
            logit = logits[at] + sds[at] * points[point]
            for score in range(bank.top[item] + 1):
                out[at, score] += weights[point] * probability_at(bank, item, logit, score)
    return out
