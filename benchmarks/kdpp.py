"""Job K, an exact k-DPP, beside DPPy: `python -m benchmarks.kdpp`."""

import time
from contextlib import redirect_stdout

import numpy as np
from dppy.finite_dpps import FiniteDPP

from cat_sim.data.bank import Bank
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws
from cat_sim.engine import Strategy, prepare_release, run_sessions
from cat_sim.models.gdm import FittedGDM

ITEMS, FEATURES, K = 10_000, 32, 10


def our_rate(features: np.ndarray, samples: int) -> float:
    """Whole sessions of one bundle, so the decomposition and the answers are timed too."""
    bank, students = Bank.of(features, np.zeros(ITEMS)), np.arange(samples)
    started = time.process_time()
    release = prepare_release(FittedGDM(bank), Strategy(first={"use": "initiald", "k": K}))
    for batch in np.array_split(students, -(-samples // 4000)):
        cohort = SyntheticStudents(bank, samples, Draws()).cohort(batch)
        run_sessions(release, cohort, Draws().of("selection", batch))
    return samples / (time.process_time() - started)


def dppy_rate(features: np.ndarray, samples: int) -> float:
    with redirect_stdout(None):
        process = FiniteDPP("likelihood", L_gram_factor=features.T)
    process.sample_exact_k_dpp(K)  # Its decomposition is not timed.
    started = time.process_time()
    for _ in range(samples):
        process.sample_exact_k_dpp(K)
    return samples / (time.process_time() - started)


def main() -> None:
    features = np.random.default_rng(1).normal(size=(ITEMS, FEATURES))
    rounds = [(our_rate(features, 40_000), dppy_rate(features, 200)) for _ in range(3)]
    ours, theirs = np.max(rounds, axis=0)
    print(f"Job K: {ours:,.0f} samples a CPU second, each drawn on its own")
    print(f"  DPPy: {theirs:,.0f}, so K is {ours / theirs:.0f} times as fast (goal 50)")


if __name__ == "__main__":
    main()
