"""The inputs of the reference values from R."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cat_sim.data.readers import read_bank


def mcat_bank(shared, correlated=False):
    bank = read_bank(shared / "oracles/mcat/bank.csv")
    correlation = np.array([[1, 0.5, 0.3], [0.5, 1, 0.4], [0.3, 0.4, 1]])
    return replace(bank, correlation=correlation) if correlated else bank


def responses(shared, folder):
    return pd.read_csv(shared / f"oracles/{folder}/responses.csv", index_col=0).to_numpy()
