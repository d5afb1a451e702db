"""Small data, and every built-in model fitted on it once."""

from functools import cache

import numpy as np

from cat_sim.data.answers import Answers
from cat_sim.data.synthetic import synthetic_bank, synthetic_dataset
from cat_sim.draws import Draws
from cat_sim.models import (
    DINA,
    GDM,
    ICDM,
    IMCGAE,
    KSCD,
    MIRT,
    NCDM,
    RCD,
    ItemMean,
    KaNCD,
    RandomGuess,
)

DRAWS = Draws(5)
BANK = synthetic_bank(24, 4, DRAWS, correlation=0.6)
OLD = synthetic_dataset(BANK, 240, 16, DRAWS)
NEW = synthetic_dataset(BANK, 300, 24, DRAWS.aside("new")).answers

PAPER = {"variant": "paper", "dimensions": 16, "epochs": 4, "batch": 256, "learning_rate": 0.01}
SMALL = {"hidden": (16, 8), "epochs": 6, "learning_rate": 0.01}
MODELS = {
    "icdm": ICDM(epochs=12),
    "icdm_signed": ICDM(epochs=4, validation=0),
    "paper_glif": ICDM(**PAPER),
    "paper_mirt": ICDM(**PAPER, interaction="mirt"),
    "paper_kancd": ICDM(**PAPER, interaction="kancd"),
    "paper_ablated": ICDM(
        **{**PAPER, "dimensions": None},
        interaction="ncdm",
        student_concepts=False,
        edge_dropout=False,
        transformation=False,
    ),
    **{
        f"paper_{name}": ICDM(**{**PAPER, "epochs": 1}, aggregator=name)
        for name in ("pool", "gat", "gatv2")
    },
    "mirt": MIRT(epochs=6, dimensions=3),
    "dina": DINA(epochs=6),
    "ncdm": NCDM(**SMALL),
    "kancd_mean": KaNCD(**SMALL, newcomers="mean"),
    "rcd": RCD(epochs=2),
    "kscd": KSCD(epochs=4),
    "imcgae": IMCGAE(epochs=1, dimensions=8),
    "random": RandomGuess(),
    "gdm": GDM(),
    "item_mean": ItemMean(),
}


@cache
def fitted(name):
    return MODELS[name].fit(OLD, DRAWS)


def first(answers, count):
    """The same `count` random answers of each student, whenever it is asked."""
    uniform = DRAWS.of("first", answers.student).at(answers.item)
    return answers.where(answers.ranks(uniform) < count)


def every_item(students, items=24):
    table = np.tile(np.arange(items), (students, 1))
    return Answers.from_table(table, np.zeros_like(table))


def log_loss(chances, answers):
    return -np.log(np.where(answers.correct, chances, 1 - chances)).mean()
