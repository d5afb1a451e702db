"""Seeded scenarios whose results no release may move: `python -m tests.pinned` prints them."""

import hashlib
import json

import cat_sim

HYBRID = {"first": {"use": "initiald", "k": 3}, "then": "d_rule"}
RULES = ["d_rule", "a_rule", "t_rule", "kl", "uncertainty", "random"]
FIRSTS = ["initiald", "greedy_volume", "tempered", "uncertainty", "random"]
BOUNDS = {"content": {"concept1": {"min": 3, "max": 6}}, "enemies": [["1", "2", "3", "4"]]}
STRATEGIES = {
    **{rule: {"then": rule} for rule in RULES},
    **{f"{one} first": {"first": {"use": one, "k": 3}, "then": "d_rule"} for one in FIRSTS},
    "whole": {"first": "initiald"},
    "fixed": {"first": {"use": "fixed", "items": [5, 6, 7]}, "then": "a_rule"},
    "no prior": {"then": {"use": "d_rule", "prior": False}},
    "sharp": {"then": {"use": "d_rule", "sharpness": 3}},
    "among": {"then": {"use": "among_best", "n": 4}},
    "stages": {"first": {"use": "tempered", "k": 2}, "then": {"use": "multistage", "k": 3}},
    "length": {**HYBRID, "stop": {"length": 5}},
    "error": {"then": "d_rule", "stop": {"use": "standard_error", "error": 0.6, "max_length": 9}},
    "sure": {"then": "d_rule", "stop": {"use": "classification", "max_length": 9}},
    "capped": {"then": {"use": "among_best", "n": 2}, "exposure": {"max": 0.3}},
    "bounded": {**HYBRID, **BOUNDS},
}
# The first release held out the items of a fixed form too, and so cut the form short.
WITHOUT_FORMS = {name: one for name, one in STRATEGIES.items() if name != "fixed"}
FEW = {name: STRATEGIES[name] for name in ("d_rule", "initiald first", "error")}
FITTED = {"synthetic": {"students": 200, "items": 24, "concepts": 2, "answers": 18}}
FIXED_PRIORS = {"use": "gdm", "learned_priors": False}  # The first release learned none.
METRICS = ["rmse", "bias", "log_loss", "test_length"]


def cold_start(concepts, strategies, estimator="map", held_out=0):
    return {
        "study": "cold_start",
        "data": {"bank": {"items": 60, "concepts": concepts}, "correlation": 0.3},
        "model": {"use": "gdm", "estimator": estimator},
        "population": {"use": "synthetic", "students": 60},
        "held_out": held_out,
        "k": [2, 8],
        "strategies": strategies,
    }


SCENARIOS = {
    "one concept": cold_start(1, STRATEGIES),
    "three concepts": cold_start(3, WITHOUT_FORMS, held_out=0.2),
    "everything at once": cold_start(3, {"all": {**HYBRID, **BOUNDS, "exposure": {"max": 0.3}}}),
    **{one: cold_start(1, FEW, one) for one in ("eap", "ml", "warm")},
    "eap in two": cold_start(2, FEW, "eap"),
    "replayed": {
        "study": "cold_start",
        "data": FITTED,
        "model": FIXED_PRIORS,
        "whole_records": False,  # The first release hid a fifth of the training answers.
        "folds": 2,
        "k": [6],
        "strategies": FEW,
    },
    "platform": {
        "study": "platform",
        "data": FITTED,
        "model": FIXED_PRIORS,
        "population": {"use": "replay", "returning": True},
        "p_n": 0.4,
        "strategies": {"hybrid": {**HYBRID, "stop": {"length": 6}}},
        "arrivals": {"use": "poisson", "rate": 1, "duration": 150},
        "think_time": 5,
        "platform": {
            "workers": 2,
            "service": dict.fromkeys(["first_stage", "next_item", "diagnosis"], 0.1),
            "retraining": {"every": 40, "duration": 5},
        },
    },
}


def results(name):
    """A digest of each strategy's answers, and the means of a few metrics."""
    result = cat_sim.run({"seed": 3, "metrics": METRICS, "keep": "answers"} | SCENARIOS[name])
    columns, digests = ["student", "step", "item", "correct"], {}
    for strategy, log in result.table("answers").groupby("name", observed=True):
        rows = sorted(
            zip(*(map(str, log[column].astype(object)) for column in columns), strict=True)
        )
        digests[strategy] = hashlib.sha256(repr(rows).encode()).hexdigest()[:12]
    rows = (
        result.summary.reindex(columns=["name", "k", "metric", "mean"]).astype(object).fillna("end")
    )
    means = {f"{one}, {k}, {metric}": round(mean, 9) for one, k, metric, mean in rows.to_numpy()}
    return {"answers": digests, "means": means}


if __name__ == "__main__":
    print(json.dumps({name: results(name) for name in SCENARIOS}, indent=0))
