"""ICDM beside its rivals on long logs: `python -m benchmarks.long_logs [DATA ...] [--paper]`.

It prints the log-loss of new students on a fifth of their answers, given the rest.
"""

import argparse
import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from cat_sim import Answers, Dataset, Draws, load_dataset, read_dataset
from cat_sim.data.bank import numbered
from cat_sim.data.pool import ItemPool
from cat_sim.data.splits import Split, random_new_students
from cat_sim.errors import collect_notes
from cat_sim.models import ICDM, MIRT, ItemMean
from cat_sim.models.icdm.paper_network import default_schedule
from cat_sim.protocols import Model

STUDENTS, ITEMS, CONCEPTS = 1500, 1200, 60


def long_log(rng: np.random.Generator) -> Dataset:
    """A general ability and ten more factors, in a fifth of the cells."""
    others = rng.normal(size=(STUDENTS, 10)) @ rng.normal(0, 0.35, (10, ITEMS))
    return _log(others + rng.normal(2, 1.8, ITEMS), 0.2, rng)


def tutor_log(rng: np.random.Generator) -> Dataset:
    """One ability. Half of the items are nearly always right, and some are seldom asked."""
    certain = rng.random(ITEMS) < 0.5
    intercepts = np.where(certain, rng.normal(8, 1.5, ITEMS), rng.normal(0.4, 1.1, ITEMS))
    return _log(intercepts, 0.1 * rng.lognormal(-0.4, 0.9, ITEMS), rng)


def _log(offsets: np.ndarray, share: float | np.ndarray, rng: np.random.Generator) -> Dataset:
    """Adds the general ability. The concepts have nothing to do with the answers."""
    logits = rng.normal(size=(STUDENTS, 1)) * rng.lognormal(-0.2, 0.4, ITEMS) + offsets
    right, asked = rng.random(logits.shape) < expit(logits), rng.random(logits.shape) < share
    answers = Answers.from_counts(asked.sum(axis=1), np.nonzero(asked)[1], right[asked])
    needs = np.eye(CONCEPTS, dtype=bool)[rng.integers(CONCEPTS, size=ITEMS)]
    pool = ItemPool(numbered(ITEMS), numbered(CONCEPTS), needs)
    return Dataset(numbered(STUDENTS), pool, answers)


SYNTHETIC = {"long": long_log, "tutor": tutor_log}


def dataset(name: str, draws: Draws) -> Dataset:
    if name in SYNTHETIC:
        return SYNTHETIC[name](draws.generator("log"))
    if (folder := Path(name)).is_dir():
        return read_dataset(next(folder.glob("responses.*")), folder / "qmatrix.csv")
    return load_dataset(name)


def default_rivals(answers: int) -> Iterator[tuple[str, Model]]:
    yield "icdm", ICDM(device="cpu")
    yield "icdm, monotone", ICDM(variant="monotone", device="cpu")
    yield "mirt", MIRT(device="cpu")


def paper_rivals(answers: int) -> Iterator[tuple[str, Model]]:
    """Four times the steps, as four times as many in each epoch."""
    options = ICDM(variant="paper", device="cpu")
    trained_on = round(answers * (1 - options.validation))
    batch = math.ceil(trained_on / (4 * default_schedule(trained_on).steps))
    yield "paper", options
    yield "paper, 4 x steps", options.model_copy(update={"batch": batch})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data",
        nargs="*",
        default=list(SYNTHETIC),
        help="long, tutor, a named dataset, or a folder with responses.csv and qmatrix.csv",
    )
    parser.add_argument("--paper", action="store_true", help="the paper's variant, trained longer")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    draws, rivals = Draws(arguments.seed), paper_rivals if arguments.paper else default_rivals
    for name in arguments.data:
        data = dataset(name, draws)
        split = Split.draw(
            data.answers, random_new_students(len(data.students), 0.2, draws), 0.2, draws
        )
        old, new = split.training(data), np.flatnonzero(split.new)
        shown, hidden = (data.answers.where(m).take(new) for m in (~split.held_out, split.held_out))
        print(f"{name}: {len(old.answers.item):,} training answers")
        for label, options in [*rivals(len(old.answers.item)), ("item_mean", ItemMean())]:
            started = time.process_time()
            model = options.fit(old, draws)
            seconds = time.process_time() - started
            right = model.predict(shown, hidden.without_scores())
            loss = -np.log(np.where(hidden.correct, right, 1 - right)).mean()
            print(f"  {label:<18}{loss:.4f}  fitted in {seconds:.1f} CPU s", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1), collect_notes():
        main()
