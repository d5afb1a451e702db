"""How often a calibration's intervals cover the truth: `python -m benchmarks.calibration`.

Each row is 30 made-up banks of 24 items, with 600 students each, under the default priors. With
anchors, a third of the items are fixed, and the students are abler and more spread out.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from cat_sim.data.readers.banks.write import parameter_table
from cat_sim.data.synthetic import synthetic_bank, synthetic_dataset, under_model
from cat_sim.draws import Draws
from cat_sim.errors import collect_notes
from cat_sim.models import GDM
from cat_sim.models.gdm.model import calibrate

BANKS, ITEMS, STUDENTS = 30, 24, 600
CASES = [
    *((item_model, 1, False) for item_model in ("rasch", "2pl", "3pl", "graded", "gpcm")),
    ("2pl", 1, True),
    ("graded", 1, True),
    ("2pl", 2, False),
]


def one_fit(item_model: str, concepts: int, anchored: bool, seed: int) -> pd.DataFrame:
    """A row for each estimated parameter."""
    draws, categories = Draws(seed), 3 if item_model in ("graded", "gpcm") else 2
    truth = under_model(synthetic_bank(ITEMS, concepts, draws, 0.5), item_model, categories, draws)
    students = replace(truth, mean=0.5, sd=1.2) if anchored else truth
    anchor = truth.take(np.arange(ITEMS // 3)) if anchored else None
    data = synthetic_dataset(students, STUDENTS, ITEMS, draws)
    with collect_notes():
        items = calibrate(data, GDM(item_model=item_model), anchor=anchor).items
    rows = [
        items[["p"]].assign(kind=name[0], error=items[name] - true, se=items[f"{name}_se"])
        for name, true in parameter_table(truth).filter(regex="^[adg]").items()
    ]
    return pd.concat(rows).dropna()


def main() -> None:
    print("model   concepts  anchors  covered  slope bias  intercept bias  S-X2 below 0.05")
    for case in CASES:
        rows = pd.concat(one_fit(*case, seed) for seed in range(BANKS))
        covered = (rows["error"].abs() < 1.96 * rows["se"]).mean()
        bias = rows.groupby("kind")["error"].mean()
        print(
            f"{case[0]:8}{case[1]:8}{'yes' if case[2] else 'no':>9}{covered:9.1%}"
            f"{bias.get('a', 0):12.3f}{bias['d']:16.3f}{(rows['p'] < 0.05).mean():17.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
