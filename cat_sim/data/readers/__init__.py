"""Responses, Q-matrices and banks from the user's own files."""

from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool
from cat_sim.data.read_options import DEFAULTS, ReadOptions
from cat_sim.data.readers.answers.read import read_responses
from cat_sim.data.readers.attributes import join_item_tables
from cat_sim.data.readers.banks.read import bank_of
from cat_sim.data.readers.banks.write import write_bank
from cat_sim.data.tables.files import Source, read_table

__all__ = ["ReadOptions", "read_bank", "read_dataset", "write_bank"]


def read_dataset(
    responses: Source, qmatrix: Source | ItemPool | None = None, options: ReadOptions = DEFAULTS
) -> Dataset:
    """Answers and their concepts, each from a file or a DataFrame, wide or long.

    Students and items come in natural order, and students without answers are left out. With the
    `ItemPool` of a model or a bank, items keep its order, every student is kept, and its coding
    fills in what `options` do not say.
    """
    log, dataset = read_responses(responses, qmatrix, options)
    return dataset if isinstance(qmatrix, ItemPool) else log.answered(dataset)


def read_bank(source: Source, options: ReadOptions = DEFAULTS) -> Bank:
    """Item parameters as mirt, catR or TestDesign write them.

    A file that cat-sim wrote also has the concepts' names and correlations, and the coding.
    """
    bank = bank_of(read_table(source, "bank", options).without(options.ignore_columns), options)
    return bank.with_details_of(join_item_tables(bank.pool, options))
