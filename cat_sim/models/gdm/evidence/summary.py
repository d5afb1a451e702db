"""A calibration in a few figures: the content of fit.json."""

from typing import Any

import numpy as np
from scipy.special import expit

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.models.gdm.calibration import FLAT, Estimate
from cat_sim.models.gdm.calibration.priors import FEATURES, MAX_FREE_CONCEPTS
from cat_sim.models.gdm.calibration.variational import FACTORS
from cat_sim.models.gdm.evidence.students import Survey


def summary_of(
    estimate: Estimate,
    answers: Answers,
    students: Survey,
    scale_errors: Floats | None,
    left_out: dict[str, str],
) -> dict[str, Any]:
    design, bank, parameters = estimate.design, estimate.bank, _parameters(estimate, answers)
    total = float(students.log_likelihood)
    likelihood = {
        "log_likelihood": total,
        "log_likelihood_error": float(students.log_likelihood_error),
        "aic": 2 * parameters - 2 * total,
        "bic": float(np.log(len(answers))) * parameters - 2 * total,
    }
    errors = np.zeros(2) if scale_errors is None else scale_errors
    few = 1 < bank.dimensions <= MAX_FREE_CONCEPTS
    return {
        "item_model": design.item_model,
        "method": estimate.method,
        "converged": estimate.converged,
        "iterations": estimate.iterations,
        **(dict.fromkeys(likelihood) if "log_likelihood" in left_out else likelihood),
        "parameters": parameters,
        "students": len(answers),
        "items": len(bank),
        "anchors": int(design.anchored.sum()),
        "answers": len(answers.item),
        "concepts": bank.concepts.tolist(),
        "ability": {
            "mean": bank.mean,
            "mean_se": float(errors[0]) or None,
            "sd": bank.sd,
            "sd_se": float(errors[1]) or None,
        },
        "groups": _groups(estimate),
        "correlation": bank.correlation.tolist() if few and estimate.correlated else None,
        "reliability": students.reliability.tolist(),
        "priors": _priors(estimate),
        "left_out": left_out,
    }


def _groups(estimate: Estimate) -> list[dict[str, Any]] | None:
    """Those of linked forms, in the order of their first students, averaged over the concepts."""
    groups = estimate.groups
    rows = [
        {
            "students": int(groups.sizes[group]),
            "mean": estimate.bank.mean + estimate.unit * float(groups.means[group].mean()),
            "sd": estimate.unit * float(groups.sds[group]),
        }
        for group in dict.fromkeys(groups.member.tolist())
    ]
    return rows if len(groups) > 1 else None


def _parameters(estimate: Estimate, answers: Answers) -> int:
    design, concepts = estimate.design, len(estimate.correlation)
    answered = np.bincount(answers.item, minlength=len(design.pool)) > 0
    correlations = concepts * (concepts - 1) // 2
    if concepts > MAX_FREE_CONCEPTS:
        correlations = FACTORS * concepts - FACTORS * (FACTORS - 1) // 2
    of_items = np.count_nonzero(design.free & answered[design.item])
    of_groups = (len(estimate.groups) - 1) * (concepts + 1)
    return int(of_items + of_groups + len(design.is_sd) + correlations * estimate.correlated)


def _priors(estimate: Estimate) -> dict[str, Any]:
    """Those that were in force. All are on the standard scale."""
    prior, priors, features = estimate.prior, estimate.prior.asked, estimate.prior.features
    weighed: dict[str, Any] = {}
    for feature in np.unique(features.feature[features.free]):
        mean = float((features.regressors @ prior.means)[features.feature == feature].mean())
        name, sd = FEATURES[feature], float(prior.sds[feature])
        if name == "guessing":
            weighed[name] = {"median": round(float(expit(mean)), 9), "sd_of_logit": sd}
        elif sd < FLAT.slope_sd:
            weighed[name] = {"mean": mean, "sd": sd}
    for normal in weighed.values():
        normal["learned"] = priors.learned
    if priors.correlation_weight and estimate.correlated and len(estimate.correlation) > 1:
        weighed["correlation"] = {"lkj": 1 + priors.correlation_weight}
    return weighed
