"""Answers, Q-matrices, banks and tables of attributes, from the user's own files."""

from cat_sim.data.read_options import ReadOptions
from cat_sim.data.readers.answers.read import read_dataset
from cat_sim.data.readers.banks.read import read_bank
from cat_sim.data.readers.banks.write import write_bank

__all__ = ["ReadOptions", "read_bank", "read_dataset", "write_bank"]
