"""Small scenarios at the edges of what a valid run can be."""

import re

from bs4 import BeautifulSoup

from cat_sim.config.loading import Document
from cat_sim.studies.runner import run_document

BANK = {"bank": {"items": 24, "concepts": 2}}
RANDOM, ADAPTIVE = {"first": "random"}, {"then": "d_rule"}

LABELS = [
    "<script>alert(1)</script>",
    r"$\frac{$ & 5$",
    "_hidden",
    "../随机 {0} %s",
    "a very long label " * 10,
    "007",
]

COLD_START = {
    "study": "cold_start",
    "data": BANK,
    "population": {"use": "synthetic", "students": 120},
    "k": [2, 4, 8],
    "strategies": {"random": RANDOM, "cat": ADAPTIVE},
}
DIAGNOSIS = {
    "study": "diagnosis",
    "data": {"synthetic": {"students": 80, "items": 12, "concepts": 2, "answers": 10}},
    "k": [1, 4],
    "diagnosers": {"gdm": "gdm", "item_mean": "item_mean"},
}
PLATFORM = {
    "study": "platform",
    "replications": 3,
    "data": BANK,
    "population": {"use": "synthetic", "students": 100},
    "strategies": {"cat": {**ADAPTIVE, "stop": {"length": 3}}},
    "arrivals": {"use": "poisson", "rate": 1, "duration": 90},
    "think_time": 5,
    "platform": {
        "workers": 1,
        "service": {"first_stage": 0.1, "next_item": 0.1, "diagnosis": 0.01},
        "timeout": 5,
    },
    "keep": [],
}

AWKWARD = {
    "one strategy, one student, no k": COLD_START
    | {
        "k": [],
        "population": {"use": "synthetic", "students": 1},
        "strategies": {"only": {**ADAPTIVE, "stop": {"length": 3}}},
        "metrics": ["log_loss"],
    },
    "30 strategies": COLD_START
    | {
        "k": [2, 4],
        "strategies": {f"s{n}": {"then": {"use": "d_rule", "sharpness": n}} for n in range(30)},
        "metrics": ["rmse"],
    },
    "a metric with no better side": COLD_START | {"metrics": ["bias"], "k": [0]},
    "k empty for some rows": COLD_START
    | {
        "strategies": {
            "fixed": {**ADAPTIVE, "stop": {"length": 3}},
            "until sure": {**ADAPTIVE, "stop": {"use": "standard_error", "error": 0.7}},
        },
        "metrics": ["log_loss", "test_length"],
    },
    "sweeps over text, flags and components": COLD_START
    | {
        "metrics": ["log_loss"],
        "k": [3],
        "sweep": {
            "model.predict": ["posterior", "plug_in"],
            "strategies.cat.then.prior": [True, False],
            "strategies.cat.exposure": [None, {"max": 0.5}],
            "seed": [1, 2],
        },
    },
    "nobody arrives": PLATFORM | {"arrivals": {"use": "poisson", "rate": 1e-9, "duration": 10}},
    "one replication, one metric": PLATFORM | {"replications": 1, "metrics": ["wait_mean"]},
}


def run_into(folder, scenario):
    return run_document(Document.open(scenario, None), folder)


def assert_short(answer):
    """At most three sentences, counted in the text and not by the report's own list."""
    text = re.sub("“[^”]*”", "“label”", " ".join(answer))
    assert 1 <= len(re.findall(r"[.?!](?:\s|$)", text)) == len(answer) <= 3, text


def page_of(run):
    return BeautifulSoup((run.path / "report.html").read_text(encoding="utf-8"), "html.parser")
