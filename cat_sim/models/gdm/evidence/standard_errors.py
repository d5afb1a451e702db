"""Standard errors of the items' parameters, from the observed information."""

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.sparse import block_diag, eye_array, hstack

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.errors import note
from cat_sim.models.gdm.calibration import Design, Estimate
from cat_sim.models.gdm.calibration.learning import Hyperprior
from cat_sim.models.gdm.evidence.information import Information

_MAX_PARAMETERS = 5000
_MAX_PRODUCTS = 2e11
_NUDGE = 1e-5


def obstacle_to_errors(design: Design, answers: Answers, nodes: int) -> str | None:
    if len(design.free) > _MAX_PARAMETERS:
        return (
            f"the items have {len(design.free):,} parameters, and the information matrix is "
            f"inverted for at most {_MAX_PARAMETERS:,}"
        )
    sizes = (
        answers.sums(np.bincount(design.item)[answers.item]) + len(design.pool.concepts) ** 2 / 2
    )
    if sizes @ sizes * nodes > _MAX_PRODUCTS:
        return "the information matrix would take too long to sum over so many answers and concepts"
    return None


def parameter_table(bank: Bank) -> pd.DataFrame:
    """The columns of bank.csv, and for one concept the difficulties b too."""
    steps = bank.steps
    sums = np.where((bank.item_models == "gpcm")[:, None], steps.cumsum(axis=1), steps)
    suffixes = range(1, steps.shape[1] + 1) if bank.polytomous else [""]
    columns = {f"a{number}": slopes for number, slopes in enumerate(bank.slopes.T, 1)}
    columns |= {f"d{suffix}": one for suffix, one in zip(suffixes, sums.T, strict=True)}
    if bank.dimensions == 1:
        difficulties = -steps / np.where(bank.slopes == 0, np.nan, bank.slopes)
        columns |= {f"b{suffix}": one for suffix, one in zip(suffixes, difficulties.T, strict=True)}
    return pd.DataFrame(columns | ({"g": bank.lower} if bank.has_asymptotes else {}))


def standard_errors(information: Information) -> tuple[pd.DataFrame, Floats] | None:
    """Of `parameter_table`, and of the students' mean and SD. None if this is no maximum.

    What was not estimated has an error of 0.
    """
    estimate, design = information.estimate, information.estimate.design
    of_items = hstack([eye_array(len(design.free), format="csc")[:, design.free], design.ties])
    # The groups' parameters average 0, so they have one group's worth of freedom less.
    contrasts = null_space(estimate.groups.shares[None])
    of_groups = np.kron(contrasts, np.eye(information.of_groups.shape[1]))
    moves = block_diag([of_items, eye_array(len(information.pairs[0])), of_groups], "csr")
    matrix, items = information.matrix(), slice(len(design.free))
    matrix[items, items] += estimate.prior.curvature().toarray()
    if estimate.prior.asked.learned:
        matrix[items, items] -= Hyperprior(estimate.prior).slack(estimate.prior)
    curvature = moves.T @ (moves.T @ matrix).T
    wanted = slice(of_items.shape[1])
    covariance = _inverse(curvature)
    if covariance is None and (covariance := _inverse(curvature[wanted, wanted])) is not None:
        note(
            "These answers do not pin down the correlations between the concepts. The standard "
            "errors take them as known, and so are too small."
        )
    return None if covariance is None else _by_delta_method(estimate, covariance[wanted, wanted])


def _inverse(matrix: Floats) -> Floats | None:
    """None unless it is positive definite."""
    factor, failed = dpotrf(matrix)
    if failed:
        return None
    upper = dpotri(factor, overwrite_c=True)[0]
    return upper + np.triu(upper, 1).T


def _by_delta_method(estimate: Estimate, covariance: Floats) -> tuple[pd.DataFrame, Floats]:
    """An item's figures depend on its own free parameters and the population's alone.

    So one nudge serves for every item's first parameter, another for the second, and so on.
    """
    design, values = estimate.design, estimate.values
    owners = design.item[design.free]
    order = np.argsort(owners, kind="stable")
    ranks = np.empty(len(owners), np.int64)
    ranks[order] = np.arange(len(owners)) - np.searchsorted(owners[order], owners[order])
    slots, population = ranks.max(initial=-1) + 1, np.arange(len(owners), len(covariance))
    nudges = np.zeros((slots, len(values)))
    nudges[ranks, np.flatnonzero(design.free)] = 1
    nudges = np.vstack([nudges, design.ties.T.toarray()])
    # Where an item has no such parameter its figures do not move, so any place will do.
    places = np.zeros((len(design.pool), len(nudges)), np.int64)
    places[owners, ranks], places[:, slots:] = np.arange(len(owners)), population

    table = parameter_table(estimate.bank)
    banks = [estimate.bank_at(values + _NUDGE * one) for one in nudges]
    slopes = np.stack([(parameter_table(bank) - table) / _NUDGE for bank in banks], axis=2)
    spread = slopes @ covariance[places[:, :, None], places[:, None, :]]
    errors = pd.DataFrame(np.sqrt((spread * slopes).sum(axis=2)), columns=table.columns)

    scale = estimate.bank.mean, estimate.bank.sd
    by_population = np.array([(bank.mean, bank.sd) for bank in banks])[slots:] - scale
    shared = covariance[np.ix_(population, population)]
    return errors, np.sqrt(np.diag(by_population.T @ shared @ by_population)) / _NUDGE
