"""The benchmark jobs, as scenarios, and what one run of a scenario costs."""

import time
from typing import Any, NamedTuple

import cat_sim
from benchmarks.processes import peak_gb

LENGTH = 20
RULES: dict[str, Any] = {
    "among_best": {"use": "among_best", "n": 5},
    **{name: name for name in ("a_rule", "t_rule", "uncertainty", "random", "kl")},
    "sharpness": {"use": "d_rule", "sharpness": 4},
    "multistage": {"use": "multistage", "k": 4},
}
"""Job R is M under each of these."""


def job(name: str, students: int, items: int = 1000, concepts: int | None = None) -> dict[str, Any]:
    """One of the jobs that docs/performance.md defines, or the name of one of `RULES`."""
    one_concept, capped = name in ("U", "E", "O", "F", "G"), name in ("O", "F", "G")
    data: dict[str, Any] = {
        "bank": {"items": items, "concepts": concepts or (1 if one_concept else 8)}
    }
    strategy = {"then": RULES.get("among_best" if capped else name, "d_rule")}
    if name == "H":
        strategy["first"] = {"use": "initiald", "k": 5}
    if capped:
        strategy["exposure"] = {"max": 0.2}
    if name == "G":
        data["item_model"] = "graded"
    scenario = {
        "study": "cold_start",
        "seed": 1,
        "data": data,
        "model": {"use": "gdm", "estimator": "eap" if name in ("E", "O", "F", "G") else "map"},
        "population": {"use": "synthetic", "students": students},
        "k": [LENGTH],
        "strategies": {name: strategy},
    }
    if name == "F":
        scenario["population"]["behaviors"] = [{"use": "fatigue", "drop": 0.03}]
    return scenario if name == "D" else scenario | {"held_out": 0, "metrics": ["rmse"], "keep": []}


class Cost(NamedTuple):
    steps: int
    distinct_steps: int
    seconds: float
    peak_gb: float

    @property
    def rate(self) -> float:
        return self.steps / self.seconds


def cost(scenario: dict[str, Any]) -> Cost:
    """All of `cat_sim.run`, from reading the scenario to writing the tables, in CPU seconds."""
    cat_sim.run(scenario, changes={"population.students": 2})  # Loads the kernels.
    started = time.process_time()
    result = cat_sim.run(scenario)
    seconds, timings = time.process_time() - started, result.table("timings")
    return Cost(
        int(timings["steps"].sum()), int(timings["distinct_steps"].sum()), seconds, peak_gb()
    )
