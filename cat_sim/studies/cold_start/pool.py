"""What a cold start writes about the item pool: how it was used, and what it can measure."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from cat_sim.arrays import Labels, blocks
from cat_sim.data.bank import Bank
from cat_sim.metrics.exposure import ExposureCounts
from cat_sim.studies.replication import Replication

_ABILITIES = np.arange(-40, 41) / 10
"""In standard deviations from the mean."""
_MAX_CONCEPTS = 16


def exposure_tables(
    exposures: Mapping[tuple[str, int | None], ExposureCounts], items: Labels
) -> Iterator[pd.DataFrame]:
    for (name, k), exposure in exposures.items():
        table = pd.DataFrame({"name": name, "k": k, "item": items, "exposure": exposure.shares})
        yield table.astype({"k": "Int64"})


def replay_table(replication: Replication) -> pd.DataFrame:
    """How many items a replayed student of this replication could be asked, on average."""
    data, split = replication.data, replication.split
    tested = split.new | replication.scenario.students.returning
    askable, items = (
        data.answers.sums(~split.held_out & ~split.past)[tested].mean(),
        len(data.qmatrix),
    )
    row = {"items": items, "askable": askable, "share": askable / items, "sparse": data.is_sparse}
    return pd.DataFrame([row])


def information_table(name: str, bank: Bank) -> pd.DataFrame:
    """The pool's Fisher information on each concept, for a student who is level in all."""
    abilities = bank.mean + bank.sd * _ABILITIES
    concepts = bank.concepts[:_MAX_CONCEPTS]
    squares, along = bank.slopes[:, : len(concepts)] ** 2, bank.slopes.sum(axis=1)
    information = np.concatenate(
        [
            bank.information_at(abilities[rows, None] * along + bank.intercepts) @ squares
            for rows in blocks(len(abilities), len(bank))
        ]
    )
    return pd.DataFrame(
        {
            "name": name,
            "concept": concepts.repeat(len(abilities)),
            "ability": np.tile(abilities, len(concepts)),
            "information": information.T.ravel(),
        }
    )
