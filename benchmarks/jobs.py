"""The benchmark jobs, as scenarios, and what one run of a scenario costs."""

import time
from typing import Any, NamedTuple

import cat_sim
from benchmarks.processes import peak_gb

LENGTH = 20


def job(name: str, students: int, items: int = 1000, concepts: int | None = None) -> dict[str, Any]:
    """U has one concept, and M eight. H is M after an InitialD bundle, so no path is shared."""
    first = {"first": {"use": "initiald", "k": 5}} if name == "H" else {}
    return {
        "study": "cold_start",
        "seed": 1,
        "data": {"bank": {"items": items, "concepts": concepts or (1 if name == "U" else 8)}},
        "population": {"use": "synthetic", "students": students},
        "held_out": 0,
        "k": [LENGTH],
        "strategies": {name: {**first, "then": "d_rule"}},
        "metrics": ["rmse"],
        "keep": [],
    }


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
