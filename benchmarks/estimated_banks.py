"""Whether stated errors hold on a calibrated bank: `python -m benchmarks.estimated_banks`.

A bank of 300 items is calibrated with default settings, on students who answer 30 random items
each. New students, who follow the true bank, then take 20 items by the D-rule. Each row is a mean
over several banks. The exit status is 1 if a row misses a target. Names of cases select some.
"""

import sys
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

import cat_sim
from cat_sim.data.bank import Bank
from cat_sim.data.synthetic import synthetic_bank, synthetic_dataset, under_model
from cat_sim.draws import Draws
from cat_sim.errors import collect_notes
from cat_sim.selection import DRule, Length

ITEMS, ANSWERS_A_STUDENT, LENGTH, TESTED = 300, 30, 20, 2000
SEEDS = range(4)
ANSWERS_AN_ITEM = 25, 50, 100, 300, 1000
COVERAGE, MAX_MISSTATEMENT, MAX_LOSS = (0.93, 0.975), 0.1, 0.005

EARLIER_RMSE = {
    "2pl": (0.4064, 0.3737, 0.3568, 0.3177, 0.3019),
    "3pl": (0.4844, 0.4595, 0.4468, 0.406, 0.378),
    "graded": (0.3546, 0.3093, 0.2885, 0.2654, 0.2543),
    "three_concepts": (0.5473, 0.5479, 0.5177, 0.4841, 0.4566),
    "flat_slopes": (0.3341, 0.2867, 0.2565, 0.2436, 0.2335),
    "two_sorts": (0.4115, 0.3194, 0.3029, 0.2801, 0.2716),
}
"""What this file prints with cat_sim 0.2.0 on the path, whose priors were fixed from 50 answers."""


def flat_slopes(draws: Draws) -> Bank:
    """Far from the priors' family: even spreads, and intercepts that grow with the slope."""
    generator = draws.generator("bank")
    slopes = generator.uniform(0.4, 2.4, ITEMS)
    return Bank.of(slopes, -slopes * generator.uniform(-2.5, 1.5, ITEMS))


def two_sorts(draws: Draws) -> Bank:
    """Mostly weak items, and a fifth of sharp ones."""
    generator = draws.generator("bank")
    slopes = np.where(generator.random(ITEMS) < 0.2, 1.8, 0.7) * generator.lognormal(0, 0.15, ITEMS)
    return Bank.of(slopes, generator.standard_t(5, ITEMS))


CASES: dict[str, tuple[Literal["2pl", "3pl", "graded"], Callable[[Draws], Bank]]] = {
    "2pl": ("2pl", lambda draws: synthetic_bank(ITEMS, 1, draws)),
    "3pl": ("3pl", lambda draws: under_model(synthetic_bank(ITEMS, 1, draws), "3pl", 2, draws)),
    "graded": (
        "graded",
        lambda draws: under_model(synthetic_bank(ITEMS, 1, draws), "graded", 4, draws),
    ),
    "three_concepts": ("2pl", lambda draws: synthetic_bank(ITEMS, 3, draws, 0.5)),
    "flat_slopes": ("2pl", flat_slopes),
    "two_sorts": ("2pl", two_sorts),
}
"""The item model, and how a true bank is made."""


class Outcome(NamedTuple):
    rmse: float
    stated: float
    coverage: float
    seconds: float
    """Of CPU time, for the calibration."""


def outcome(case: str, answers_an_item: int, seed: int) -> Outcome:
    (item_model, make), draws = CASES[case], Draws(seed)
    truth = make(draws)
    pilot = len(truth) * answers_an_item // ANSWERS_A_STUDENT
    data = synthetic_dataset(truth, pilot, ANSWERS_A_STUDENT, draws)
    started = time.process_time()
    with collect_notes():
        model = cat_sim.GDM(item_model=item_model).fit(data)
    seconds = time.process_time() - started
    strategy = cat_sim.Strategy(then=DRule(), stop=Length(length=LENGTH))
    students = cat_sim.SyntheticStudents(truth, TESTED, draws)
    sessions = cat_sim.administer(cat_sim.prepare_release(model, strategy), students)
    posterior = model.posterior(sessions.answers())
    misses, errors = posterior.mean - students.abilities, posterior.error
    covered = np.mean(np.abs(misses) <= 1.96 * errors)
    return Outcome(np.sqrt(np.mean(misses**2)), errors.mean(), covered, seconds)


def missed_targets(found: Outcome, earlier_rmse: float) -> list[str]:
    met = {
        "coverage": COVERAGE[0] <= found.coverage <= COVERAGE[1],
        "stated error": abs(found.stated / found.rmse - 1) <= MAX_MISSTATEMENT,
        "RMSE": found.rmse <= earlier_rmse + MAX_LOSS,
    }
    return [name for name in met if not met[name]]


def main(cases: list[str]) -> int:
    print("case            answers    RMSE  earlier  stated  coverage  seconds  missed")
    failed = False
    for case in cases or CASES:
        outcome(case, 2, 0)  # Loads the kernels.
        for answers, earlier in zip(ANSWERS_AN_ITEM, EARLIER_RMSE[case], strict=True):
            found = Outcome(*np.mean([outcome(case, answers, seed) for seed in SEEDS], axis=0))
            missed = missed_targets(found, earlier)
            failed |= bool(missed)
            print(
                f"{case:16}{answers:7,}{found.rmse:8.4f}{earlier:9.4f}{found.stated:8.4f}"
                f"{found.coverage:10.1%}{found.seconds:9.2f}  {', '.join(missed)}",
                flush=True,
            )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
