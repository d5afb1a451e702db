"""Item fit: S-X2, infit and outfit, and observed against fitted curves.

Each function takes a bank on the standard scale.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.models.gdm.calibration.linked_forms import Groups
from cat_sim.models.gdm.quadrature import even_nodes, mean_probabilities

# S-X2.
_MIN_STUDENTS, _MIN_ITEMS = 50, 3
_MIN_EXPECTED = 1.0
_MAX_CELLS = 1e9
_SIGNIFICANCE = 0.05

# Mean squares and curves.
_MIN_VARIANCE = 1e-5**0.5
"""The floor on a score's variance, so that one surprising answer cannot swamp an outfit."""
MIN_ANSWERS_FOR_A_CURVE = 40
_ANSWERS_IN_A_BIN, _MAX_BINS = 20, 10


def split_into_forms(answers: Answers) -> list[Answers]:
    """Return the sets of students who answered the very same items, if they are large enough."""
    takers = defaultdict(list)
    for student in np.flatnonzero(answers.counts >= _MIN_ITEMS):
        items = answers.item[answers.starts[student] : answers.starts[student + 1]]
        takers[items.tobytes()].append(student)
    return [answers.take(np.array(some)) for some in takers.values() if len(some) >= _MIN_STUDENTS]


def obstacle_to_s_x2(bank: Bank, answers: Answers, forms: list[Answers]) -> str | None:
    if 2 * sum(map(len, forms)) < np.count_nonzero(answers.counts):
        return (
            f"it compares total scores, and fewer than half of the students share their set of at "
            f"least {_MIN_ITEMS} items with {_MIN_STUDENTS - 1} others"
        )
    totals = [bank.pool.top_scores[form.take(slice(0, 1)).item].sum() for form in forms]
    if np.square(totals, dtype=float).sum() * len(even_nodes(bank.dimensions).points) > _MAX_CELLS:
        return "the tests are too long for the distribution of total scores to be worked out"
    return None


def s_x2(bank: Bank, groups: Groups, forms: list[list[Answers]], parameters: Ints) -> pd.DataFrame:
    """Compare each item's scores with the model's, among students with the same total score.

    This is Orlando and Thissen's statistic, and Kang and Chen's for polytomous items. It is summed
    over the `forms` of every group. The columns are `S_X2`, `df`, `p` and `misfit`.
    """
    points, log_weights = even_nodes(bank.dimensions)
    standard = points @ np.linalg.cholesky(bank.correlation).T
    statistics, cells = np.zeros((2, len(bank)))
    for mean, sd, own_forms in zip(groups.means, groups.sds, forms, strict=True):
        abilities = mean + sd * standard
        for form in own_forms:
            for item, counts in _score_tables(bank, form, abilities, np.exp(log_weights)):
                # The lowest and the highest total leave no freedom.
                for row in _merge_totals(counts[1:-1]):
                    observed, expected = _merge_scores(row)
                    statistics[item] += ((observed - expected) ** 2 / expected).sum()
                    cells[item] += len(observed) - 1
    df = np.where(cells > parameters, cells - parameters, np.nan)
    statistics[np.isnan(df)] = np.nan
    p = chdtrc(df, statistics)
    return pd.DataFrame({"S_X2": statistics, "df": df, "p": p, "misfit": _holm(p)})


def mean_squares(bank: Bank, answers: Answers, z: Floats) -> pd.DataFrame:
    """Return each item's outfit and infit at the answers' z, with Wilson-Hilferty transforms."""
    mean, variance, fourth = _score_moments(bank, answers.item, z, np.zeros_like(z), points=1)
    variance, squared = np.maximum(variance, _MIN_VARIANCE), (answers.correct - mean) ** 2

    def sums(values: Floats) -> Floats:
        return np.bincount(answers.item, values, len(bank)).astype(float)

    count, columns = sums(np.ones(len(z))), {}
    with np.errstate(divide="ignore", invalid="ignore"):
        outfit = sums(squared / variance) / count, sums(fourth / variance**2 - 1) / count**2
        infit = sums(squared) / sums(variance), sums(fourth - variance**2) / sums(variance) ** 2
        for name, (mean_square, its_variance) in {"outfit": outfit, "infit": infit}.items():
            third = np.sqrt(np.where(its_variance > 0, its_variance, np.nan)) / 3
            columns[name] = mean_square
            columns[f"z_{name}"] = (np.cbrt(mean_square) - 1) / third + third
    return pd.DataFrame(columns)


def item_curves(bank: Bank, answers: Answers, z: Floats, variances: Floats) -> pd.DataFrame:
    """Sort each item's answers into equal bins, by the z that the students' other answers show.

    The columns are `item` (its number), `ability` (along the item's slopes), `n`, the `observed`
    and `fitted` mean scores, and the `error` of the observed one under the model.
    """
    mean, variance, _ = _score_moments(bank, answers.item, z, variances, points=9)
    length = np.sqrt(np.maximum(bank.logit_variances(bank.correlation[None])[0], 1e-12))
    ability = z / np.copysign(length, bank.slopes.sum(axis=1))[answers.item]
    table = pd.DataFrame({"item": answers.item, "ability": ability, "fitted": mean})
    table = table.assign(observed=answers.correct, error=variance)
    sizes = np.bincount(answers.item)[answers.item]
    # Students with the same other answers stay together, whatever the order of the file.
    ranks = table["ability"].round(1).groupby(table["item"]).rank().to_numpy() - 0.5
    table["bin"] = ranks * np.clip(sizes // _ANSWERS_IN_A_BIN, 1, _MAX_BINS) // sizes
    table = table[sizes >= MIN_ANSWERS_FOR_A_CURVE].sort_values(["item", "bin"])
    # Ties can leave a very small bin, which then joins its neighbour.
    members = table.groupby(["item", "bin"])["bin"].transform("size")
    kept = table["bin"].where(2 * members >= _ANSWERS_IN_A_BIN)
    table["bin"] = kept.groupby(table["item"]).ffill().groupby(table["item"]).bfill()
    bins = table.groupby(["item", "bin"])
    curves = bins.mean().assign(n=bins.size())
    curves["error"] = np.sqrt(curves["error"] / curves["n"])
    return curves.reset_index().drop(columns="bin")


def curve_misfit(curves: pd.DataFrame) -> pd.Series:
    """Return how far each item's curve is from the model's, as a standardised chi-square."""
    squares = ((curves["observed"] - curves["fitted"]) / curves["error"].clip(1e-3)) ** 2
    by_item = squares.groupby(curves["item"])
    return (by_item.sum() - by_item.size()) / np.sqrt(2 * by_item.size())


def _score_moments(bank: Bank, items: Ints, z: Floats, variances: Floats, points: int) -> Floats:
    """Return each score's mean, variance and fourth central moment, over a normal z."""
    moments, scores = np.empty((3, len(items))), np.arange(bank.steps.shape[1] + 1)
    for at in blocks(len(items), len(scores)):
        logits = z[at] + bank.intercepts[items[at]]
        probabilities = mean_probabilities(bank, items[at], logits, variances[at], points)
        mean = probabilities @ scores
        squares = (scores - mean[:, None]) ** 2
        moments[:, at] = mean, *(np.vecdot(probabilities, one) for one in (squares, squares**2))
    return moments


def _score_tables(
    bank: Bank, form: Answers, abilities: Floats, weights: Floats
) -> Iterator[tuple[int, Floats]]:
    """Yield each item of a form, with its (total scores, observed and expected, scores) counts."""
    items, scores = form.table()
    asked, totals = bank.take(items[0]), scores.sum(axis=1)
    tables = asked.probabilities(abilities).transpose(1, 2, 0)
    curves = [table[: top + 1] for table, top in zip(tables, asked.packed.top, strict=True)]
    for place, rest in enumerate(_rest_scores(weights[None], curves)):
        joint = np.zeros((len(rest) + len(curves[place]) - 1, len(curves[place])))
        for score, curve in enumerate(curves[place]):
            joint[score : score + len(rest), score] = rest @ curve
        observed = np.zeros_like(joint)
        np.add.at(observed, (totals, scores[:, place]), 1)
        shares = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
        expected = shares * observed.sum(axis=1, keepdims=True)
        yield items[0, place], np.stack([observed, expected], axis=1)


def _rest_scores(totals: Floats, curves: list[Floats]) -> Iterator[Floats]:
    """Yield for each item the (totals, nodes) distribution of the other items' total score.

    Halving the items lets them share most of the work.
    """
    if len(curves) == 1:
        yield totals
        return
    halves = curves[: len(curves) // 2], curves[len(curves) // 2 :]
    for kept, added in (halves, halves[::-1]):
        yield from _rest_scores(reduce(_add_item, added, totals), kept)


def _add_item(totals: Floats, curves: Floats) -> Floats:
    """Take one step of Lord and Wingersky's recursion."""
    longer = np.zeros((len(totals) + len(curves) - 1, totals.shape[1]))
    for score, curve in enumerate(curves):
        longer[score : score + len(totals)] += totals * curve
    return longer


def _merge_totals(counts: Floats) -> list[Floats]:
    """Merge the rows of total scores, until each has two scores that are expected often enough.

    The lowest row that lacks them joins its smaller neighbour, and so on.
    """
    rows, at = [row for row in counts if row[0].any()], 0
    while at < len(rows) > 1:
        if np.count_nonzero(rows[at][1] >= _MIN_EXPECTED) > 1:
            at += 1
            continue
        sparse = rows.pop(at)
        if at == len(rows) or (at > 0 and rows[at - 1][0].sum() <= rows[at][0].sum()):
            at -= 1
        rows[at] = rows[at] + sparse
    return rows


def _merge_scores(row: Floats) -> Floats:
    """Merge each score that is expected too rarely into the nearest one that is not."""
    if not len(common := np.flatnonzero(row[1] >= _MIN_EXPECTED)):
        return row.sum(axis=1, keepdims=True)
    nearest = np.abs(np.arange(row.shape[1])[:, None] - common).argmin(axis=1)
    return row @ np.eye(len(common))[nearest]


def _holm(p: Floats) -> pd.Series:
    """Flag the items that misfit by Holm's rule, so that few banks that do fit have any flagged."""
    tested = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    levels = _SIGNIFICANCE / np.arange(len(tested), 0, -1)
    flagged = pd.Series(pd.NA, range(len(p)), "boolean")
    flagged[tested] = np.logical_and.accumulate(p[tested] < levels)
    return flagged
