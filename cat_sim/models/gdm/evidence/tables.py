"""What shows whether a calibration can be trusted: errors, likelihood, item fit and information."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.models.gdm.calibration import Estimate
from cat_sim.models.gdm.calibration.priors import MAX_FREE_CONCEPTS
from cat_sim.models.gdm.evidence import residuals, score_groups
from cat_sim.models.gdm.evidence.information import Information
from cat_sim.models.gdm.evidence.quadrature import Quadrature
from cat_sim.models.gdm.evidence.standard_errors import (
    obstacle_to_errors,
    parameter_table,
    standard_errors,
)
from cat_sim.models.gdm.evidence.students import survey
from cat_sim.models.gdm.evidence.summary import summary_of

_WORST_ITEMS = 6
_FALSE_ALARMS = 0.05
_NO_MAXIMUM = (
    "the observed information is not positive definite, so these answers do not pin down every "
    "parameter. Try fewer concepts, a simpler item model or tighter priors"
)


@dataclass(frozen=True, eq=False)
class Evidence:
    summary: dict[str, Any]
    """What fit.json holds. Its `left_out` gives the reason for each statistic that is missing."""
    items: pd.DataFrame
    """What items.csv holds."""
    curves: pd.DataFrame
    """Observed and fitted mean scores of the items that fit worst, the worst first."""
    information: pd.DataFrame
    """The test `information` of all items on each `concept`, at each `ability`."""


def gather_evidence(estimate: Estimate, answers: Answers) -> Evidence:
    design, standard, bank = estimate.design, estimate.standard_bank, estimate.bank
    answering = np.flatnonzero(answers.counts)
    by_group = [answers.take(np.intersect1d(one, answering)) for one in estimate.groups.students()]
    forms_by_group = [score_groups.forms_of(group) for group in by_group]
    answers, forms = Answers.stack(by_group), [form for some in forms_by_group for form in some]
    quadrature = None
    obstacles: dict[str, str | None]
    if bank.dimensions > MAX_FREE_CONCEPTS:
        reason = f"it needs an integral over {bank.dimensions} concepts, and at most "
        reason += f"{MAX_FREE_CONCEPTS} can be integrated over"
        obstacles = dict.fromkeys(("log_likelihood", "standard_errors", "S_X2"), reason)
    else:
        quadrature = Quadrature(standard, len(answers.item))
        obstacles = {
            "standard_errors": obstacle_to_errors(design, answers, quadrature.size),
            "S_X2": score_groups.obstacle_to_groups(standard, answers, forms),
        }
    information = None if obstacles["standard_errors"] else Information(estimate)
    students = survey(estimate, by_group, quadrature, information)
    errors = standard_errors(information) if information else None
    if information and not errors:
        obstacles["standard_errors"] = _NO_MAXIMUM

    asked = np.bincount(answers.item, minlength=len(bank))
    tables = [_descriptions(estimate, answers), _parameters(bank, errors and errors[0], asked)]
    if not obstacles["S_X2"]:
        # As in mirt, a Rasch item's slope counts too.
        parameters = np.bincount(design.item) * ~design.anchored
        fit = score_groups.s_x2(standard, estimate.groups, forms_by_group, parameters)
        if fit["p"].isna().all():
            obstacles["S_X2"] = "the test is too short to leave it any degrees of freedom"
        else:
            tables.append(fit.assign(misfit=_holm(fit["p"].to_numpy())))
    items = pd.concat([*tables, residuals.mean_squares(standard, answers, students.z)], axis=1)

    curves = residuals.item_curves(standard, answers, *students.others)
    if curves.empty:
        obstacles["curves"] = f"no item has {residuals.MIN_ANSWERS_FOR_A_CURVE} answers"
    left_out = {name: reason for name, reason in obstacles.items() if reason}
    summary = summary_of(estimate, answers, students, errors and errors[1], left_out)
    summary["forms"] = len(forms) if "S_X2" in items else None
    return Evidence(summary, items, _worst(curves, items, estimate), _test_information(bank))


def _descriptions(estimate: Estimate, answers: Answers) -> pd.DataFrame:
    bank, design = estimate.bank, estimate.design
    asked = np.bincount(answers.item, minlength=len(bank))
    scored = np.bincount(answers.item, answers.correct, len(bank))
    columns: dict[str, Any] = {"item": bank.items}
    columns |= {"model": bank.item_models} if bank.polytomous else {}
    columns |= {"anchor": design.anchored} if design.anchors else {}
    mean_score = scored / np.where(asked > 0, asked, np.nan)
    return pd.DataFrame(columns | {"answers": asked, "mean_score": mean_score})


def _parameters(bank: Bank, errors: pd.DataFrame | None, asked: Ints) -> pd.DataFrame:
    """Each parameter, and beside it its standard error if it was estimated."""
    table = parameter_table(bank)
    if errors is None:
        return table
    errors = errors.where((errors > 1e-8) & (asked > 0)[:, None]).add_suffix("_se")
    return table.join(errors)[[name + end for name in table for end in ("", "_se")]]


def _holm(p: Floats) -> pd.Series:
    """Which items misfit, by Holm's rule: few banks that do fit have any item flagged."""
    tested = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    flagged = pd.Series(pd.NA, range(len(p)), "boolean")
    flagged[tested] = np.logical_and.accumulate(
        p[tested] < _FALSE_ALARMS / np.arange(len(tested), 0, -1)
    )
    return flagged


def _worst(curves: pd.DataFrame, items: pd.DataFrame, estimate: Estimate) -> pd.DataFrame:
    bank, ranking = estimate.bank, -residuals.strain(curves)
    if "p" in items:
        ranking = items["p"][ranking.index]
    worst = ranking.sort_values(kind="stable").index[:_WORST_ITEMS]
    shown = curves.set_index("item").loc[worst]
    numbers = shown.index.to_numpy(np.int64)
    return shown.reset_index().assign(
        item=bank.items[numbers],
        top_score=bank.pool.top_scores[numbers],
        ability=bank.mean + estimate.unit * shown["ability"].to_numpy(),
    )


def _test_information(bank: Bank) -> pd.DataFrame:
    """At abilities that are all equal."""
    levels = bank.mean + bank.sd * np.linspace(-4, 4, 81)
    totals = bank.information(np.outer(levels, np.ones(bank.dimensions))) @ bank.slopes**2
    cells = pd.MultiIndex.from_product([bank.concepts, levels], names=["concept", "ability"])
    return pd.DataFrame({"information": totals.T.ravel()}, cells).reset_index()
