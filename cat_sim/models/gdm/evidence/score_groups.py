"""S-X2: each item's scores against the model's, among students with the same total score.

It is Orlando and Thissen's statistic, and Kang and Chen's for polytomous items.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.models.gdm.calibration.groups import Groups
from cat_sim.models.gdm.nodes import normal_nodes

MIN_STUDENTS = 50
_MIN_ITEMS = 3
_MIN_EXPECTED = 1.0
_MAX_CELLS = 1e9


def forms_of(answers: Answers) -> list[Answers]:
    """The groups of students who answered the very same items, if they are large enough."""
    takers = defaultdict(list)
    for student in np.flatnonzero(answers.counts >= _MIN_ITEMS):
        items = answers.item[answers.starts[student] : answers.starts[student + 1]]
        takers[items.tobytes()].append(student)
    return [answers.take(np.array(some)) for some in takers.values() if len(some) >= MIN_STUDENTS]


def obstacle_to_groups(bank: Bank, answers: Answers, forms: list[Answers]) -> str | None:
    if 2 * sum(map(len, forms)) < np.count_nonzero(answers.counts):
        return (
            f"it compares total scores, and fewer than half of the students share their set of at "
            f"least {_MIN_ITEMS} items with {MIN_STUDENTS - 1} others"
        )
    totals = [bank.pool.top_scores[form.take(slice(0, 1)).item].sum() for form in forms]
    if np.square(totals, dtype=float).sum() * len(normal_nodes(bank.dimensions)[0]) > _MAX_CELLS:
        return "the tests are too long for the distribution of total scores to be worked out"
    return None


def s_x2(bank: Bank, groups: Groups, forms: list[list[Answers]], parameters: Ints) -> pd.DataFrame:
    """`S_X2`, `df` and `p` of each item of a standard bank, summed over each group's forms."""
    nodes, log_weights = normal_nodes(bank.dimensions)
    abilities = nodes @ np.linalg.cholesky(bank.correlation).T
    statistics, cells = np.zeros((2, len(bank)))
    for own, form in ((own, form) for own, some in enumerate(forms) for form in some):
        items, scores = form.table()
        asked, totals = bank.take(items[0]), scores.sum(axis=1)
        tables = asked.probabilities(groups.means[own] + groups.sds[own] * abilities).transpose(
            1, 2, 0
        )
        chances = [table[: top + 1] for table, top in zip(tables, asked.packed.top, strict=True)]
        for place, rest in enumerate(_without_each(np.exp(log_weights)[None], chances)):
            joint = np.zeros((len(rest) + len(chances[place]) - 1, len(chances[place])))
            for score, chance in enumerate(chances[place]):
                joint[score : score + len(rest), score] = rest @ chance
            observed = np.zeros_like(joint)
            np.add.at(observed, (totals, scores[:, place]), 1)
            shares = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
            expected = shares * observed.sum(axis=1, keepdims=True)
            # The lowest and the highest total leave no freedom.
            for group in _merged_groups(np.stack([observed, expected], axis=1)[1:-1]):
                seen, due = _merged_scores(group)
                statistics[items[0, place]] += ((seen - due) ** 2 / due).sum()
                cells[items[0, place]] += len(seen) - 1
    df = np.where(cells > parameters, cells - parameters, np.nan)
    statistics[np.isnan(df)] = np.nan
    return pd.DataFrame({"S_X2": statistics, "df": df, "p": chdtrc(df, statistics)})


def _without_each(totals: Floats, chances: list[Floats]) -> Iterator[Floats]:
    """For each item, the (totals, nodes) distribution of the other items' total, by halving."""
    if len(chances) == 1:
        yield totals
        return
    halves = chances[: len(chances) // 2], chances[len(chances) // 2 :]
    for kept, added in (halves, halves[::-1]):
        yield from _without_each(reduce(_convolved, added, totals), kept)


def _convolved(totals: Floats, chances: Floats) -> Floats:
    """One step of Lord and Wingersky's recursion."""
    longer = np.zeros((len(totals) + len(chances) - 1, totals.shape[1]))
    for score, chance in enumerate(chances):
        longer[score : score + len(totals)] += totals * chance
    return longer


def _merged_groups(counts: Floats) -> list[Floats]:
    """From (groups, observed and expected, scores).

    A group needs two scores that are expected often enough. The lowest that lacks them joins its
    smaller neighbour, and so on.
    """
    groups, at = [group for group in counts if group[0].any()], 0
    while at < len(groups) > 1:
        if np.count_nonzero(groups[at][1] >= _MIN_EXPECTED) > 1:
            at += 1
            continue
        sparse = groups.pop(at)
        if at == len(groups) or (at > 0 and groups[at - 1][0].sum() <= groups[at][0].sum()):
            at -= 1
        groups[at] = groups[at] + sparse
    return groups


def _merged_scores(group: Floats) -> Floats:
    """A score that is expected too rarely joins the nearest one that is not."""
    if not len(common := np.flatnonzero(group[1] >= _MIN_EXPECTED)):
        return group.sum(axis=1, keepdims=True)
    nearest = np.abs(np.arange(group.shape[1])[:, None] - common).argmin(axis=1)
    return group @ np.eye(len(common))[nearest]
