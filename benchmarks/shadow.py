"""Job S, a shadow-test step, beside a new call of SciPy's `milp`: `python -m benchmarks.shadow`.

Both solve the same programmes: every step of the eight reference tests of each pool.
"""

import time

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, LinearConstraint, milp

from benchmarks.example_pools import FOLDER, bank_of, file
from cat_sim.assembly.blueprint import Blueprint
from cat_sim.assembly.constraints import read_constraints
from cat_sim.assembly.requirements import Variables
from cat_sim.assembly.shadow import ShadowTests
from cat_sim.draws import Draws

GOALS = {"science": 30, "reading": 12}


def our_test(tests: ShadowTests, informations: np.ndarray) -> tuple[np.ndarray, list]:
    draws, asked, shadows = Draws().of("selection", np.arange(1)), np.zeros(0, int), [None]
    for scores in informations:
        shadows.append(tests.assemble(scores, asked, shadows[-1], draws))
        candidates = tests.candidates(shadows[-1], asked, scores)
        asked = np.append(asked, candidates[scores[candidates].argmax()])
    return asked, shadows


def milp_optimum(tests: ShadowTests, scores: np.ndarray, asked: np.ndarray, last) -> float:
    programme, items = tests.blueprint.programme, len(scores)
    costs, low, high = np.zeros((3, programme.width))
    costs[:items], high[:items], high[items:] = -scores, tests.still_open(asked, last), 1
    low[asked] = high[asked] = 1
    rows = LinearConstraint(programme.matrix, programme.lower, programme.upper)
    options = {"mip_rel_gap": 0}
    return -milp(
        costs, integrality=1, bounds=Bounds(low, high), constraints=rows, options=options
    ).fun


def job_s(pool: str) -> tuple[float, float, float]:
    """CPU seconds a step, ours and milp's, and the most by which milp's optimum is better."""
    bank = bank_of(pool)
    constraints = read_constraints(file("constraints", pool))
    tests = ShadowTests(Blueprint.of(Variables(bank.pool), constraints))
    steps = pd.read_csv(FOLDER / f"{pool}_sequences.csv")
    ours = theirs = shortfall = 0.0
    for person, (_, test) in enumerate(steps.groupby("person")):
        estimates = np.append(0, test["theta"][:-1])[:, None]
        informations = bank.information(estimates) * bank.slopes[:, 0] ** 2
        if not person:
            our_test(tests, informations)  # Loads the kernels.
        started = time.process_time()
        asked, shadows = our_test(tests, informations)
        ours += time.process_time() - started
        for step, scores in enumerate(informations):
            started = time.process_time()
            optimum = milp_optimum(tests, scores, asked[:step], shadows[step])
            theirs += time.process_time() - started
            found = scores @ shadows[step + 1].solution.chosen[: len(bank)]
            shortfall = max(shortfall, optimum - found)
    return ours / len(steps), theirs / len(steps), shortfall


def main() -> None:
    for pool, goal in GOALS.items():
        ours, theirs, shortfall = job_s(pool)
        print(f"Job S, {pool}: {ours * 1000:.2f} ms a step; a new milp call {theirs * 1000:.0f} ms")
        print(f"  {theirs / ours:.0f} times as fast (goal {goal}); optima within {shortfall:.0e}")


if __name__ == "__main__":
    main()
