"""Adding new items to a fitted ICDM, while the rest of the model stays as it is.

An item's logit is linear in a student's levels, which the old items give. So each new item is one
small logistic regression, under the prior that the old items' own tables give.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.models.icdm.monotone import MonotoneICDM
from cat_sim.models.icdm.signed import Factors, SignedICDM

_PRIOR_ITEMS = 4
"""The usual standard deviations below count as much as this many old items."""
_USUAL_INTERCEPT_SD, _USUAL_LOG_LOADING_SD = 1.0, 0.3
_MAX_ROUNDS = 50


def with_new_items(
    model: MonotoneICDM | SignedICDM, needs: Mask, answers: Answers
) -> MonotoneICDM | SignedICDM:
    """Add an item for each row of `needs`. `answers` numbers them after the old ones."""
    signed = model if isinstance(model, SignedICDM) else None
    monotone = model.monotone
    old, channels = len(monotone.needs), monotone.loadings.shape[1]
    on_old = answers.where(answers.item < old)
    states = monotone.states(monotone.sums(on_old))
    scores = signed.factors.scores(signed.factors.sums(on_old)) if signed else states[:, :0]

    # A row has an item's intercept, its log loadings, and its slopes on any signed factors.
    loadings = _log_table(monotone, monotone.loadings)
    slopes = signed.slopes if signed else np.empty((old, 0))
    rows = np.column_stack([monotone.intercepts, loadings, slopes])
    means, precision = _prior_means(rows, monotone.needs, needs), _prior_precision(rows, channels)
    fitted, positive = means.copy(), slice(1, 1 + channels)
    for item, own in enumerate(needs):
        given = np.flatnonzero(answers.item == old + item)
        theirs = states[students := answers.student[given]]
        on_concepts = theirs[:, channels:][:, own].mean(axis=1)
        levels = np.column_stack([theirs[:, :channels], on_concepts, scores[students]])
        fitted[item] = _posterior_mode(
            levels, answers.correct[given], means[item], precision, positive
        )

    # An item that follows the levels closely also says much about them.
    evidence = _prior_means(_log_table(monotone, monotone.evidence), monotone.needs, needs)
    evidence += (fitted - means)[:, positive]
    extended = replace(
        monotone,
        needs=np.vstack([monotone.needs, needs]),
        intercepts=_append(monotone.intercepts, fitted[:, 0]),
        evidence=_append(monotone.evidence, np.exp(evidence)),
        loadings=_append(monotone.loadings, np.exp(fitted[:, positive])),
        links=_append(monotone.links, np.ones(needs.sum())),
    )
    if signed is None:
        return extended
    factors = Factors(
        _append(signed.factors.shares, expit(fitted[:, 0])),
        _append(signed.factors.loadings, np.zeros((len(needs), scores.shape[1]))),
    )
    return SignedICDM(extended, factors, _append(slopes, fitted[:, positive.stop :]))


def _log_table(model: MonotoneICDM, table: Floats) -> Floats:
    """Take a table's logarithms, rescaled as if all links were 1, as a new item's are."""
    items, sizes = np.nonzero(model.needs)[0], model.needs.sum(axis=1)
    logs = np.log(table.astype(float).clip(1e-6))
    logs[:, -1] += np.bincount(items, np.log(model.links), len(table)) / sizes.clip(1)
    return logs


def _prior_means(rows: Floats, old_needs: Mask, new_needs: Mask) -> Floats:
    """Average the old items' rows for each new item, allowing for its number of concepts."""
    old, new = (np.log(needs.sum(axis=1).clip(1)) for needs in (old_needs, new_needs))
    centred = old - old.mean()
    effects = centred @ rows / (centred @ centred + _PRIOR_ITEMS)
    return rows.mean(axis=0) + np.outer(new - old.mean(), effects)


def _prior_precision(rows: Floats, channels: int) -> Floats:
    """Invert the covariance of the old items' rows, shrunk towards the usual spreads."""
    usual = np.sqrt(np.mean(rows**2, axis=0)).clip(1e-4)
    usual[: 1 + channels] = [_USUAL_INTERCEPT_SD, *[_USUAL_LOG_LOADING_SD] * channels]
    centred = rows - rows.mean(axis=0)
    squares = centred.T @ centred + _PRIOR_ITEMS * np.diag(usual**2)
    return np.linalg.inv(squares / (len(rows) + _PRIOR_ITEMS))


def _posterior_mode(
    levels: Floats, correct: Ints, mean: Floats, precision: Floats, positive: slice
) -> Floats:
    """Fit one item's row by Fisher scoring. The `positive` entries are logarithms."""
    row = mean.copy()
    for _ in range(_MAX_ROUNDS):
        weights, by_row = row.copy(), levels.copy()
        weights[positive] = np.exp(row[positive])
        by_row[:, positive] *= weights[positive]
        chance = expit(levels @ weights)
        information = by_row.T * (chance * (1 - chance)) @ by_row
        gradient = by_row.T @ (correct - chance) - precision @ (row - mean)
        step = np.linalg.solve(information + precision, gradient)
        row += step / max(1, largest := np.abs(step).max())
        if largest < 1e-6:
            break
    return row


def _append(table: Floats, rows: Floats) -> Floats:
    return np.concatenate([table, rows.astype(table.dtype)])
