"""Responses, Q-matrices and banks from the user's own files."""

from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool
from cat_sim.data.readers.bank_out import write_bank
from cat_sim.data.readers.banks import bank_of
from cat_sim.data.readers.descriptions import described_pool
from cat_sim.data.readers.formats import Source, read_table
from cat_sim.data.readers.options import DEFAULTS, ReadOptions
from cat_sim.data.readers.responses import read_responses
from cat_sim.errors import InputError

__all__ = ["ReadOptions", "read_bank", "read_dataset", "write_bank"]


def read_dataset(
    responses: Source, qmatrix: Source | ItemPool | None = None, options: ReadOptions = DEFAULTS
) -> Dataset:
    """Answers and their concepts, each from a file or a DataFrame, wide or long.

    Students and items come in natural order, and students without answers are left out. With the
    `ItemPool` of a model or a bank, items keep its order and every student is kept.
    """
    known = isinstance(qmatrix, ItemPool)
    if isinstance(qmatrix, ItemPool) and qmatrix.polytomous and options.pass_mark:
        raise InputError(
            "the model's items have more than two scores, so it needs them uncut. "
            "Remove `pass_mark`, or fit a model with it.",
            option="pass_mark",
        )
    log, dataset = read_responses(responses, qmatrix, options)
    return dataset if known else log.answered(dataset)


def read_bank(source: Source, options: ReadOptions = DEFAULTS) -> Bank:
    """Item parameters as mirt, catR or TestDesign write them. Abilities are uncorrelated."""
    bank = bank_of(read_table(source, "bank", options).without(options.ignore_columns), options)
    return bank.described_by(described_pool(bank.qmatrix, options))
