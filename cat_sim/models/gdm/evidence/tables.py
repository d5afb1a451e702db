"""Gathering the evidence on a calibration into its summary and its tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.readers.banks.write import parameter_table
from cat_sim.models.gdm.calibration.priors import FLAT, MAX_FREE_CONCEPTS, ROLES
from cat_sim.models.gdm.calibration.variational import FACTORS, Estimate
from cat_sim.models.gdm.evidence import item_fit
from cat_sim.models.gdm.evidence.standard_errors import (
    Information,
    obstacle_to_errors,
    standard_errors,
)
from cat_sim.models.gdm.evidence.students import StudentStatistics, integrate_students, node_count

_WORST_ITEMS = 6


@dataclass(frozen=True, eq=False)
class Evidence:
    """What shows whether a calibration can be trusted. `Calibration` describes the fields."""

    summary: dict[str, Any]
    items: pd.DataFrame
    curves: pd.DataFrame
    information: pd.DataFrame


def gather_evidence(estimate: Estimate, answers: Answers) -> Evidence:
    """Compute every statistic that these answers allow, and say why any other is left out."""
    spec, standard, bank = estimate.spec, estimate.standard_bank, estimate.bank
    answering = np.flatnonzero(answers.counts)
    by_group = [answers.take(np.intersect1d(one, answering)) for one in estimate.groups.students()]
    forms_by_group = [item_fit.split_into_forms(group) for group in by_group]
    answers, forms = Answers.stack(by_group), [form for some in forms_by_group for form in some]

    obstacles: dict[str, str | None]
    if bank.dimensions > MAX_FREE_CONCEPTS:
        reason = f"it needs an integral over {bank.dimensions} concepts, and at most "
        reason += f"{MAX_FREE_CONCEPTS} can be integrated over"
        obstacles = dict.fromkeys(("log_likelihood", "standard_errors", "S_X2"), reason)
    else:
        nodes = node_count(bank.dimensions, len(answers.item))
        obstacles = {
            "standard_errors": obstacle_to_errors(spec, answers, nodes),
            "S_X2": item_fit.obstacle_to_s_x2(standard, answers, forms),
        }

    information = None if obstacles["standard_errors"] else Information(estimate)
    students = integrate_students(estimate, by_group, information)
    errors = standard_errors(information) if information else None
    if information and not errors:
        obstacles["standard_errors"] = (
            "the observed information is not positive definite, so these answers do not pin down "
            "every parameter. Try fewer concepts, a simpler item model or tighter priors"
        )
    item_errors, scale_errors = errors or (None, np.zeros(2))

    tables = [_item_table(estimate, answers, item_errors)]
    if not obstacles["S_X2"]:
        parameters = np.bincount(spec.item) * ~spec.anchored  # As in mirt, Rasch slopes count too.
        fit = item_fit.s_x2(standard, estimate.groups, forms_by_group, parameters)
        if fit["p"].isna().all():
            obstacles["S_X2"] = "the test is too short to leave it any degrees of freedom"
        else:
            tables.append(fit)
    items = pd.concat([*tables, item_fit.mean_squares(standard, answers, students.z)], axis=1)

    curves = item_fit.item_curves(standard, answers, *students.z_from_others)
    if curves.empty:
        obstacles["curves"] = f"no item has {item_fit.MIN_ANSWERS_FOR_A_CURVE} answers"
    left_out = {name: reason for name, reason in obstacles.items() if reason}
    summary = _summary(estimate, answers, students, scale_errors, left_out)
    summary["forms"] = len(forms) if "S_X2" in items else None
    return Evidence(summary, items, _worst_curves(curves, items, estimate), _test_information(bank))


def _item_table(estimate: Estimate, answers: Answers, errors: pd.DataFrame | None) -> pd.DataFrame:
    """Describe each item, and put each of its parameters beside its standard error."""
    bank, spec = estimate.bank, estimate.spec
    asked = np.bincount(answers.item, minlength=len(bank))
    scored = np.bincount(answers.item, answers.correct, len(bank))
    columns: dict[str, Any] = {"item": bank.items}
    columns |= {"model": bank.item_models} if bank.polytomous else {}
    columns |= {"anchor": spec.anchored} if spec.anchors else {}
    columns |= {"answers": asked, "mean_score": scored / np.where(asked > 0, asked, np.nan)}
    for name, values in parameter_table(bank).items():
        columns[str(name)] = values
        if errors is not None:
            columns[f"{name}_se"] = errors[name].where((errors[name] > 1e-8) & (asked > 0))
    return pd.DataFrame(columns)


def _worst_curves(curves: pd.DataFrame, items: pd.DataFrame, estimate: Estimate) -> pd.DataFrame:
    bank, ranking = estimate.bank, -item_fit.curve_misfit(curves)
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
    """Sum the items' information on each concept, for students whose abilities are all equal."""
    levels = bank.mean + bank.sd * np.linspace(-4, 4, 81)
    totals = bank.information(np.outer(levels, np.ones(bank.dimensions))) @ bank.slopes**2
    cells = pd.MultiIndex.from_product([bank.concepts, levels], names=["concept", "ability"])
    return pd.DataFrame({"information": totals.T.ravel()}, cells).reset_index()


def _summary(
    estimate: Estimate,
    answers: Answers,
    students: StudentStatistics,
    scale_errors: Floats,
    left_out: dict[str, str],
) -> dict[str, Any]:
    """Return the content of fit.json."""
    spec, bank, parameters = estimate.spec, estimate.bank, _count_parameters(estimate, answers)
    likelihood = {
        "log_likelihood": students.log_likelihood,
        "log_likelihood_error": students.log_likelihood_error,
        "aic": 2 * parameters - 2 * students.log_likelihood,
        "bic": float(np.log(len(answers))) * parameters - 2 * students.log_likelihood,
    }
    shows_correlation = estimate.correlated and 1 < bank.dimensions <= MAX_FREE_CONCEPTS
    return {
        "item_model": spec.item_model,
        "method": estimate.method,
        "converged": estimate.converged,
        "iterations": estimate.iterations,
        **(dict.fromkeys(likelihood) if "log_likelihood" in left_out else likelihood),
        "parameters": parameters,
        "students": len(answers),
        "items": len(bank),
        "anchors": int(spec.anchored.sum()),
        "answers": len(answers.item),
        "concepts": bank.concepts.tolist(),
        "ability": {
            "mean": bank.mean,
            "mean_se": float(scale_errors[0]) or None,
            "sd": bank.sd,
            "sd_se": float(scale_errors[1]) or None,
        },
        "groups": _describe_groups(estimate) if len(estimate.groups) > 1 else None,
        "correlation": bank.correlation.tolist() if shows_correlation else None,
        "reliability": students.reliability.tolist(),
        "priors": _describe_priors(estimate),
        "left_out": left_out,
    }


def _count_parameters(estimate: Estimate, answers: Answers) -> int:
    spec, concepts = estimate.spec, len(estimate.correlation)
    answered = np.bincount(answers.item, minlength=len(spec.pool)) > 0
    correlations = concepts * (concepts - 1) // 2
    if concepts > MAX_FREE_CONCEPTS:
        correlations = FACTORS * concepts - FACTORS * (FACTORS - 1) // 2
    of_items = np.count_nonzero(spec.free & answered[spec.item])
    of_groups = (len(estimate.groups) - 1) * (concepts + 1)
    return int(of_items + of_groups + len(spec.is_sd) + correlations * estimate.correlated)


def _describe_groups(estimate: Estimate) -> list[dict[str, Any]]:
    """List the groups in the order of their first students, with means over the concepts."""
    groups = estimate.groups
    return [
        {
            "students": int(groups.sizes[group]),
            "mean": estimate.bank.mean + estimate.unit * float(groups.means[group].mean()),
            "sd": estimate.unit * float(groups.sds[group]),
        }
        for group in dict.fromkeys(groups.member.tolist())
    ]


def _describe_priors(estimate: Estimate) -> dict[str, Any]:
    """List the priors that were in force, on the standard scale."""
    prior, settings, features = estimate.prior, estimate.prior.settings, estimate.prior.features
    priors: dict[str, Any] = {}
    for role in np.unique(features.role[features.free]):
        mean = float((features.regressors @ prior.means)[features.role == role].mean())
        name, sd, learned = ROLES[role], float(prior.sds[role]), {"learned": settings.learned}
        if name == "guessing":
            priors[name] = {"median": round(float(expit(mean)), 9), "sd_of_logit": sd} | learned
        elif sd < FLAT.slope_sd:
            priors[name] = {"mean": mean, "sd": sd} | learned
    if settings.correlation_weight and estimate.correlated and len(estimate.correlation) > 1:
        priors["correlation"] = {"lkj": 1 + settings.correlation_weight}
    return priors
