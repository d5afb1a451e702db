"""Small platform scenarios, and ways to read their results."""

import cat_sim
from cat_sim.config.loading import Document
from tests.serving.harness import HYBRID, ONE_ITEM, exponential

SMALL = {
    "study": "platform",
    "seed": 1,
    "data": {"bank": {"items": 40, "concepts": 2}},
    "strategies": {"hybrid": HYBRID},
    "arrivals": {"rate": 1, "duration": 200},
    "think_time": exponential(5),
    "platform": {
        "workers": 2,
        "service": dict.fromkeys(["first_stage", "next_item", "diagnosis"], exponential(0.25)),
    },
}

FITTED = {"data": {"synthetic": {"students": 300, "items": 20, "concepts": 2, "answers": 20}}}

TROUBLED = {
    "replications": 3,
    "arrivals.rate": 2.5,
    "platform.queue": 12,
    "platform.timeout": 2,
    "platform.retry": {"attempts": 2},
    "platform.cancel": "queued",
    "platform.time_limit": 45,
}

ONE_QUEUE = {
    "strategies": {"one": ONE_ITEM},
    "platform.service": {"first_stage": exponential(1), "diagnosis": 0},
    "platform.diagnosis_pool": {"workers": 1},
    "keep": [],
}


def merged(changes):
    return {key: value for some in changes for key, value in some.items()}


def document(*changes):
    return Document.open(SMALL, merged(changes))


def run(*changes, **how):
    return cat_sim.run(SMALL, changes=merged(changes), **how)


def means(result, **where):
    rows = result.summary
    for key, value in where.items():
        rows = rows[rows[key] == value]
    assert rows["metric"].is_unique
    return rows.set_index("metric")["mean"]
