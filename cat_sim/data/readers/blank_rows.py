"""The rows of a bank file that have no parameters: new items, which are yet to be calibrated."""

import numpy as np

from cat_sim.arrays import Labels, Mask
from cat_sim.data.bank import MAX_SCORE, Bank
from cat_sim.data.pool import ItemPool
from cat_sim.data.readers.names import key_of
from cat_sim.data.readers.parameters import Parameters
from cat_sim.errors import InputError, listing, note, suggestion

CONCEPTS, SEPARATOR = "concepts", ";"
"""The column that lists a new item's concepts, and what stands between them."""


def blank_rows(found: Parameters, slope_columns: list[int], step_columns: list[int]) -> Mask:
    """A slope of 0 is no parameter: it marks a concept that the item does not need."""
    slopes, d = found.matrix(slope_columns, 1), found["d"]
    blank = np.isnan(slopes).any(axis=1) & ~np.nan_to_num(slopes).any(axis=1)
    blank &= np.isnan(found.matrix(step_columns, 1)).all(axis=1) & np.isnan(found["b"])
    blank &= np.isnan(d) | ((d == 1) & ("b" in found.columns))  # There d is catR's asymptote.
    if blank.all():
        raise InputError(
            f"{found.table.source}: no item has parameters, so nothing can score a test. "
            "Calibrate the first items with `cat-sim fit`."
        )
    return blank


def new_items_in(found: Parameters, slope_columns: list[int], ids: Labels, old: Bank) -> ItemPool:
    """From the blank rows alone. An item has as many scores as most old ones, unless it says."""
    counts = found["categories"]
    problem = f"give the number of the item's scores, from 2 to {MAX_SCORE + 1}."
    unfit = (counts % 1 > 0) | (counts < 2) | (counts > MAX_SCORE + 1)
    found.refuse(unfit, found.columns.get("categories", 0), problem)
    counts = np.nan_to_num(counts, nan=int(np.bincount(old.qmatrix.top_scores).argmax()) + 1)
    needs = np.ones((len(ids), 1), bool)
    if old.dimensions > 1:
        needs = _needs(found, slope_columns, ids, old.concepts)
    note(
        f"{found.table.source}: these items have no parameters, so they are new, and only a "
        f"strategy with `pretest` asks them: {listing(ids)}."
    )
    return ItemPool(ids, old.concepts, needs, counts.astype(np.int64) if counts.max() > 2 else None)


def _needs(found: Parameters, slope_columns: list[int], ids: Labels, concepts: Labels) -> Mask:
    table, needs = found.table, np.isnan(found.matrix(slope_columns))
    needs[needs.all(axis=1)] = False
    if (column := table.find([CONCEPTS, "concept"])) is not None:
        places = {f"a{at + 1}": at for at in range(len(concepts))}
        places |= {key_of(name): at for at, name in enumerate(concepts)}
        places |= {name: at for at, name in enumerate(concepts)}
        for row in np.flatnonzero(table.valued(column)).tolist():
            needs[row] = False
            for name in filter(None, map(str.strip, table.texts(column)[row].split(SEPARATOR))):
                if (place := places.get(name, places.get(key_of(name)))) is None:
                    cure = f"{suggestion(name, concepts)} Put '{SEPARATOR}' between several."
                    raise table.error(row, column, f"the bank has no concept {name!r}. {cure}")
                needs[row, place] = True
    if (bare := ~needs.any(axis=1)).any():
        raise InputError(
            f"{table.source}, row {table.rows[bare.argmax()]}: no concept is given for the new "
            f"item {listing(ids[bare])}. Add a column `{CONCEPTS}` that names them, as in "
            f"'{concepts[0]}{SEPARATOR} {concepts[1]}', or give the item a slope of 0 on each "
            "concept that it does not need."
        )
    return needs
