"""Responses, Q-matrices and banks from the user's own files."""

from pathlib import Path

import numpy as np
import pandas as pd

from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset, QMatrix
from cat_sim.data.readers.ids import natural_order
from cat_sim.data.readers.log import Log
from cat_sim.data.readers.options import ReadOptions

__all__ = ["ReadOptions", "read_bank", "read_dataset"]

Source = str | Path | pd.DataFrame
_DEFAULTS = ReadOptions()


def _frame(source: Source) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source.astype(str)
    return pd.read_csv(source, dtype=str, keep_default_na=False)


def read_dataset(
    responses: Source, qmatrix: Source | QMatrix | None = None, options: ReadOptions = _DEFAULTS
) -> Dataset:
    """Tidy long responses, with a wide or long Q-matrix."""
    frame = _frame(responses)
    (student, students), (item, items) = frame["student"].factorize(), frame["item"].factorize()
    seconds = frame["seconds"].to_numpy(float) if "seconds" in frame else None
    ids = np.array(students, object), np.array(items, object)
    log = Log(str(responses), *ids, student, item, frame["correct"].to_numpy(np.int8), seconds)
    if not isinstance(qmatrix, QMatrix):
        table = pd.DataFrame({"item": items, "ability": 1}) if qmatrix is None else _frame(qmatrix)
        if "concept" in table:
            table = pd.crosstab(table["item"], table["concept"])
        else:
            table = table.set_index("item").astype(int)
        table = table.iloc[natural_order(np.array(table.index, object))]
        names = np.array(table.index, object), np.array(table.columns, object)
        qmatrix = QMatrix(*names, table.to_numpy() > 0)
    return log.dataset(qmatrix, "the Q-matrix", options.attempts)


def read_bank(source: Source, options: ReadOptions = _DEFAULTS) -> Bank:
    """A bank with the columns `item, a1..aK, d` or `item, a, b, c, d`."""
    table = _frame(source).set_index("item").astype(float)
    if "b" in table:
        slopes = options.scaling * table["a"]
        return Bank.of(
            slopes, -slopes * table["b"], lower=table["c"], upper=table["d"], items=table.index
        )
    table *= options.scaling
    return Bank.of(table.drop(columns="d"), table["d"], items=table.index)
