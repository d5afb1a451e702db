"""Jobs U, M and H beside the PyPI package mirt and plain NumPy: `python -m benchmarks.engine`."""

import time

import numpy as np
from mirt import TwoParameterLogistic
from mirt.cat import CATEngine

from benchmarks.jobs import LENGTH, cost, job
from benchmarks.plain_numpy import adaptive_tests
from cat_sim.data.populations import SyntheticStudents
from cat_sim.data.synthetic import synthetic_bank
from cat_sim.draws import Draws
from cat_sim.engine import Strategy, prepare_release, run_sessions
from cat_sim.models.gdm import FittedGDM

ROUNDS = 3
STUDENTS = {"U": 200_000, "M": 200_000, "H": 50_000}
GOALS = {"U": 25, "M": 6, "H": 2.5}
NUMPY_BATCH, NUMPY_BATCHES = 500, 10


def peer_rate(students: int = 5000) -> float:
    bank = synthetic_bank(1000, 1, Draws(1))
    slopes, model = bank.slopes[:, 0], TwoParameterLogistic(len(bank))
    model.set_parameters(discrimination=slopes, difficulty=-bank.intercepts / slopes)
    model._is_fitted = True
    limits = {"se_threshold": 1e-9, "min_items": LENGTH, "max_items": LENGTH}
    engine = CATEngine(model, item_selection="MFI", scoring_method="EAP", **limits)
    abilities, started = np.random.default_rng(1).normal(size=students), time.process_time()
    results = engine.run_batch_simulation(abilities)
    return sum(one.n_items_administered for one in results) / (time.process_time() - started)


def numpy_on_m() -> tuple[float, int]:
    """Its rate, and the number of its picks that differ from the engine's."""
    bank, rows = synthetic_bank(1000, 8, Draws(1)), np.arange(NUMPY_BATCH)
    release = prepare_release(FittedGDM(bank), Strategy(then="d_rule"), length=LENGTH)
    population, seconds, differing = SyntheticStudents(bank, 0, Draws(1)), 0.0, 0
    for batch in range(NUMPY_BATCHES):
        cohort, started = population.cohort(batch * NUMPY_BATCH + rows), time.process_time()
        plain = adaptive_tests(
            bank, len(rows), lambda items, c=cohort: c.answer(rows, items), LENGTH
        )
        seconds += time.process_time() - started
        differing += (run_sessions(release, cohort, Draws().of("ties", rows)).items != plain).sum()
    return NUMPY_BATCHES * NUMPY_BATCH * LENGTH / seconds, differing


def main() -> None:
    """The best of a few rounds, which take turns so that all meet the same machine."""
    peers, plain, ours = [], [], {name: [] for name in STUDENTS}
    for _ in range(ROUNDS):
        peers.append(peer_rate())
        plain.append(numpy_on_m())
        for name, students in STUDENTS.items():
            ours[name].append(cost(job(name, students)))
    peer, (numpy, differing) = max(peers), max(plain)
    print(f"The peer, mirt on job U: {peer:,.0f} steps a CPU second")
    print(f"Plain batched NumPy on job M: {numpy:,.0f}")
    print(f"  {differing} of its {NUMPY_BATCHES * NUMPY_BATCH * LENGTH:,} picks differ from ours")
    for name, costs in ours.items():
        best = min(costs, key=lambda one: one.seconds)
        beside = f", {best.rate / numpy:.1f} times NumPy (goal 6)" if name == "M" else ""
        print(
            f"Job {name}, {STUDENTS[name]:,} students: {best.rate:,.0f} steps a CPU second, "
            f"{best.rate / peer:.1f} times the peer (goal {GOALS[name]}){beside}\n"
            f"  {best.distinct_steps:,} of its {best.steps:,} steps were distinct"
        )


if __name__ == "__main__":
    main()
