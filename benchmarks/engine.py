"""The engine's jobs beside the PyPI package mirt: `python -m benchmarks.engine [JOB ...]`."""

import sys
import time

import numpy as np
from mirt import TwoParameterLogistic
from mirt.cat import CATEngine

from benchmarks.jobs import LENGTH, RULES, cost, job
from benchmarks.plain_numpy import adaptive_tests
from cat_sim.data.populations import SyntheticStudents
from cat_sim.data.synthetic import synthetic_bank
from cat_sim.draws import Draws
from cat_sim.engine import Session, Strategy, prepare_release, run_sessions
from cat_sim.models.gdm import FittedGDM

ROUNDS = 3
STUDENTS = dict.fromkeys("EOFUM", 200_000) | dict.fromkeys([*"GHD", *RULES], 50_000)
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


def session_step(students: int = 100) -> float:
    """The CPU seconds that a live student's answer and next item take, on job M's bank."""
    bank = synthetic_bank(1000, 8, Draws(1))
    release = prepare_release(FittedGDM(bank), Strategy(then="d_rule"), length=LENGTH)
    scores, started = (
        np.random.default_rng(1).integers(2, size=(students, LENGTH)),
        time.process_time(),
    )
    for student, own in enumerate(scores.tolist()):
        session = Session(release, student)
        for score in own:
            session.answer(session.next_items()[0], score)
    return (time.process_time() - started) / scores.size


def main(names: list[str]) -> None:
    """The best of a few rounds, which take turns so that all meet the same machine."""
    peers, ours = [], {name: [] for name in names or STUDENTS}
    for _ in range(ROUNDS):
        peers.append(peer_rate())
        for name, costs in ours.items():
            costs.append(cost(job(name, STUDENTS[name])))
    print(f"The peer, mirt on job E: {max(peers):,.0f} steps a CPU second")
    print(f"{'Job':<16}{'Students':>9}{'Steps a CPU second':>20}{'Times peer':>12}{'Distinct':>10}")
    for name, costs in ours.items():
        best, label = (
            min(costs, key=lambda one: one.seconds),
            f"R: {name}" if name in RULES else name,
        )
        print(
            f"{label:<16}{STUDENTS[name]:>9,}{best.rate:>20,.0f}{best.rate / max(peers):>12.1f}"
            f"{best.distinct_steps / best.steps:>10.0%}"
        )
    if not names:
        rate, differing = numpy_on_m()
        print(f"Plain batched NumPy on job M: {rate:,.0f} steps a CPU second")
        print(
            f"  {differing} of its {NUMPY_BATCHES * NUMPY_BATCH * LENGTH:,} picks differ from ours"
        )
        print(f"A step of a live Session on job M's bank: {1000 * session_step():.2f} ms")


if __name__ == "__main__":
    main(sys.argv[1:])
