"""A bank as a CSV file that mirt's or catR's users know, and that `read_bank` reads back."""

from itertools import compress
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats
from cat_sim.data.bank import Bank
from cat_sim.data.new_items import with_typical_items
from cat_sim.data.readers.attributes import ATTRIBUTE_PREFIX
from cat_sim.data.readers.banks.extras import extra_columns, is_extra
from cat_sim.data.readers.banks.parameters import is_parameter
from cat_sim.data.readers.banks.read import CONCEPTS, SEPARATOR
from cat_sim.data.safe_csv import write_csv
from cat_sim.data.tables.names import slugify
from cat_sim.errors import InputError


def write_bank(
    bank: Bank,
    target: str | Path | IO[str],
    *,
    form: Literal["mirt", "catr"] = "mirt",
    scaling: float = 1.0,
) -> None:
    """Write a bank as a CSV file that `read_bank` reads back whole.

    After the parameters come the population, the concepts' names and correlations, the coding of
    the answers and the attributes, if the bank has any. New items come last, without parameters.

    Args:
        bank: The items to write.
        target: A path, which is overwritten, or a text stream.
        form: `mirt` writes `item, a1..aK, d`, and `g, u` if any item has asymptotes. `catr` writes
            `item, a, b, c, d`. Polytomous items have a `model`, and `d1..dK` or `b1..bK`.
        scaling: The constant D of the written parameters: 1.702 for the normal metric.

    Raises:
        InputError: If `catr` is asked for with several concepts, or with a slope of 0.

    Example:
        >>> cat_sim.write_bank(cat_sim.Bank.of([2.0], [-1.0]), "bank.csv", form="catr")
        >>> cat_sim.read_bank("bank.csv").slopes.tolist()
        [[2.0]]
    """
    new = np.arange(len(bank.pool.including_new)) >= len(bank)
    bank = with_typical_items(bank)
    columns: dict[str, Any] = {"item": bank.items}
    columns |= {"model": bank.item_models} if bank.polytomous else {}
    columns |= _parameters_in_form(bank, form, scaling)
    if new.any():
        columns |= {name: pd.Series(columns[name]).mask(new) for name in [*columns][1:]}
        if bank.polytomous:
            columns["categories"] = bank.pool.top_scores.astype(int) + 1
    if (bank.mean, bank.sd) != (0, 1):
        columns |= {"ability_mean": bank.mean, "ability_sd": bank.sd}
    columns |= extra_columns(bank)
    if bank.attributes is not None:
        for name, values in zip(bank.attributes.names, bank.attributes.values.T, strict=True):
            columns[ATTRIBUTE_PREFIX * (is_parameter(name) or is_extra(name)) + name] = values
    if new.any() and bank.dimensions > 1:
        name = next((one for one in columns if slugify(one) == CONCEPTS), CONCEPTS)
        columns[name] = np.where(new, _listed_concepts(bank), columns.get(name, ""))
    write_csv(pd.DataFrame(columns), target)


def parameter_table(bank: Bank, scaling: float = 1.0) -> pd.DataFrame:
    """Tabulate mirt's slopes a, intercepts d, difficulties b on one concept, and any guessing g."""
    slopes, steps = bank.slopes / scaling, bank.steps / scaling
    # In mirt's partial credit model, each d is a sum over the steps so far.
    by_step = {"d": np.where((bank.item_models == "gpcm")[:, None], steps.cumsum(axis=1), steps)}
    if bank.dimensions == 1:
        by_step["b"] = -steps / np.where(slopes == 0, np.nan, slopes)
    columns = _numbered("a", slopes)
    for name, values in by_step.items():
        columns |= _numbered(name, values) if bank.polytomous else {name: values[:, 0]}
    return pd.DataFrame(columns | ({"g": bank.lower} if bank.has_asymptotes else {}))


def _parameters_in_form(bank: Bank, form: str, scaling: float) -> dict[str, Any]:
    table = parameter_table(bank, scaling)
    asymptotes = {"g": bank.lower, "u": bank.upper} if bank.has_asymptotes else {}
    if form == "mirt":
        return {**table.filter(regex="^[ad]"), **asymptotes}
    if form == "catr" and bank.dimensions == 1 and bank.slopes.all():
        asymptotes = asymptotes if bank.polytomous else {"c": bank.lower, "d": bank.upper}
        return {"a": table["a1"], **table.filter(regex="^b"), **asymptotes}
    raise InputError(
        f"a bank of {bank.dimensions} concepts cannot be written in the form '{form}'. "
        "Use 'mirt', or 'catr' for one concept and no slope of 0."
    )


def _listed_concepts(bank: Bank) -> list[str]:
    """List each item's concepts. One whose name holds the separator goes by its slope, as a1."""
    names = [f"a{at}" if SEPARATOR in name else name for at, name in enumerate(bank.concepts, 1)]
    return [f"{SEPARATOR} ".join(compress(names, needs)) for needs in bank.pool.needs]


def _numbered(name: str, values: Floats) -> dict[str, Floats]:
    return {f"{name}{number}": column for number, column in enumerate(values.T, 1)}
