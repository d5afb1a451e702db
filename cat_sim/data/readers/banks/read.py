"""Item parameters as the R packages mirt, catR and TestDesign write them.

mirt has slopes a1..aK, an intercept d and asymptotes g and u; with IRTpars, a difficulty b takes
the place of d. catR has a, b and asymptotes c and d. So d is an asymptote only beside b. A
polytomous item has d1..dK or b1..bK. A row without parameters is a new item.
"""

import re
from dataclasses import replace

import numpy as np
from scipy.special import expit

from cat_sim.arrays import Floats, Labels, Mask
from cat_sim.data.bank import MAX_SCORE, Bank
from cat_sim.data.pool import ItemPool
from cat_sim.data.read_options import DEFAULTS, Ability, ReadOptions
from cat_sim.data.readers.attributes import ATTRIBUTE_PREFIX, join_item_tables, read_attributes
from cat_sim.data.readers.banks.extras import find_coding_columns, read_coding, read_concepts
from cat_sim.data.readers.banks.other_models import refuse_other_models
from cat_sim.data.readers.banks.parameters import ParameterTable, parameter_roles
from cat_sim.data.readers.qmatrix import distinct_items, item_column, row_ids
from cat_sim.data.safe_csv import unguarded
from cat_sim.data.tables import names
from cat_sim.data.tables.files import Source, read_table
from cat_sim.errors import InputError, listing, suggestion

CONCEPTS, SEPARATOR = "concepts", ";"
"""The column that lists a new item's concepts, and what stands between them."""

_FORMS = "Give the columns item, a1..aK, d as in mirt, or item, a, b, c, d as in catR."
_OTHER_STEPS = re.compile(r"(tau|c|cat|category|delta|beta|t|s|k|par|param|lambda)j?[0-9]+")
_FIGURE = r"-?[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)?|-?[0-9]"


def read_bank(source: Source, options: ReadOptions | None = None) -> Bank:
    """Read item parameters as mirt, catR, TestDesign or `write_bank` write them.

    Args:
        source: A path or a DataFrame with a row for each item, and columns such as
            `item, a1..aK, d` or `item, a, b, c, d`. Any other columns become attributes.
        options: How to read it. Another program's file may need `scaling`, `ability` or, for
            polytomous items, `item_model`.

    Returns:
        The items in the file's order. A row without parameters is one of its `new_items`.

    Raises:
        InputError: If the file is no bank, a parameter is out of range, or the items follow a
            model that cat-sim lacks. The message names the place and what to do.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"item": ["Q1", "Q2"], "a": [1.5, 2.0], "b": [-1.0, 0.5]})
        >>> cat_sim.read_bank(table).intercepts.tolist()
        [1.5, -1.0]
    """
    options = options or DEFAULTS
    table = read_table(source, "bank", options).without(options.ignore_columns)
    params = ParameterTable(table.with_roles(options.named(*parameter_roles(options))))
    refuse_other_models(params)
    bank = _build_bank(params, options)
    return bank.with_details_of(join_item_tables(bank.pool, options))


def _build_bank(params: ParameterTable, options: ReadOptions) -> Bank:
    a_columns = params.series("a") or ([params.columns["a"]] if "a" in params.columns else [])
    b_columns, d_columns = params.series("b"), params.series("d")
    has_b, has_d = "b" in params.columns or b_columns, "d" in params.columns or d_columns
    if not (has_b or (a_columns and has_d)):
        table = params.table
        raise InputError(
            f"{table.source} is not a bank: its columns are {listing(map(repr, table.header))}. "
            f"{_FORMS} Or name them, as in `columns: {{a: HEADER, b: HEADER, c: HEADER}}`.",
            option="columns",
        )
    is_new = _find_new_items(params, a_columns, [*b_columns, *d_columns])
    old = params.where(~is_new)
    slopes = _read_slopes(old, a_columns)
    _resolve_c_and_d(old, slopes)
    steps, models = _read_steps(old, slopes, b_columns, d_columns, options)
    lower, upper = _read_asymptotes(old, models != "logistic")
    concepts, correlation = read_concepts(params, slopes.shape[1])
    coding_columns = find_coding_columns(params)
    items = np.array([unguarded(item) for item in _read_ids(params, options)], object)
    ability = options.ability or _read_ability(old, slopes)
    _note_implausible(old, slopes, steps, ability)
    attributes = read_attributes(params.table, _attribute_columns(params, bool(a_columns)))
    bank = Bank.of(
        options.scaling * slopes,
        options.scaling * steps,
        lower=lower,
        upper=upper,
        correlation=correlation,
        items=items[~is_new],
        concepts=concepts,
        item_models=models,
        attributes=attributes and attributes.take(np.flatnonzero(~is_new)),
        mean=ability.mean,
        sd=ability.sd,
    )
    if is_new.any():
        new = _read_new_items(params.where(is_new), a_columns, items[is_new], bank)
        new = replace(new, attributes=attributes and attributes.take(np.flatnonzero(is_new)))
        bank = replace(bank, new_items=new)
    return replace(bank, coding=read_coding(params, coding_columns, items.tolist()))


def _read_slopes(params: ParameterTable, columns: list[int]) -> Floats:
    if not columns:
        return np.ones((len(params.table), 1))
    slopes = np.nan_to_num(params.matrix(columns))
    problem = "the item has no slope other than 0, so it measures nothing. Give one, or remove it."
    params.refuse(np.count_nonzero(slopes, axis=1) == 0, columns[0], problem)
    return slopes


def _resolve_c_and_d(params: ParameterTable, slopes: Floats) -> None:
    """Decide by their numbers whether the columns c and d are intercepts or asymptotes."""
    table, columns = params.table, params.columns
    implied = -slopes.sum(axis=1) * params["b"]
    at = None if "c" in table.chosen or "d" in columns else table.find(["c"])
    c = params.values(at)
    if at is not None and c.any() and not (_differs(c, implied) | np.isnan(c + implied)).any():
        table.note("c is -a * b throughout, so it is read as the intercept.")
        params.columns = {name: one for name, one in columns.items() if one != at} | {"d": at}
        params.use("d", at)
    if "d" not in table.slugs or "upper" in columns:
        return
    d = params["d"]
    if "b" not in columns:
        if {"a", "c"} <= set(table.slugs) and ((d > 0.5) & (d <= 1)).all():
            raise InputError(
                f"{table.source} has catR's columns a, c and d, but no difficulty b. Add b or, if "
                "d is an intercept, call it `intercept`."
            )
    elif "c" in table.slugs or (
        "a1" not in table.slugs and ((d == 1).all() or _differs(d, implied).any())
    ):
        columns["upper"] = columns.pop("d")
        params.use("upper", columns["upper"])


def _differs(given: Floats, implied: Floats) -> Mask:
    """Mark the values that differ by more than rounding explains."""
    return abs(given - implied) > 0.02 * (1 + abs(given))


def _read_steps(
    params: ParameterTable,
    slopes: Floats,
    b_columns: list[int],
    d_columns: list[int],
    options: ReadOptions,
) -> tuple[Floats, Labels]:
    """Return each item's intercepts as `Bank.of` takes them, and its model."""
    width = max(len(b_columns), len(d_columns), 1)
    b, d = params.matrix(b_columns, width), params.matrix(d_columns, width)
    has_b, has_d = (np.isfinite(one).sum(axis=1) > 0 for one in (b, d))
    # In Muraki's form, a threshold is the item's location b less a parameter for the category.
    if (muraki := has_d & ~has_b & ~np.isnan(params["b"])).any():
        b[muraki], has_d = (params["b"][:, None] - d)[muraki], has_d & ~muraki
    steps = np.where(has_d[:, None], d, -slopes.sum(axis=1, keepdims=True) * b)
    if (binary := ~(has_b | has_d | muraki)).any():
        steps[binary, 0] = _read_intercepts(params, slopes, binary)[binary]

    given, column = ~np.isnan(steps), (*b_columns, *d_columns, 0)[0]
    counts, several = given.sum(axis=1), np.count_nonzero(slopes, axis=1) > 1
    problem = "an item with several slopes needs d1, not b1."
    params.refuse(several & ~binary & ~has_d, column, problem)
    problem = "the item lacks a threshold before its last. Give one for each score."
    params.refuse((given[:, 1:] > given[:, :-1]).sum(axis=1) > 0, column, problem)
    problem = "b is not the mean of b1, b2 and so on. Leave b out, or add it in."
    mean = np.nansum(b, axis=1) / counts
    params.refuse(has_b & (abs(mean - params["b"]) > 0.05), column, problem)
    problem = "the item has both d and d1. Give a polytomous item only d1, d2 and so on."
    params.refuse(has_d & ~np.isnan(params["d"]), column, problem)
    problem = "the item needs one threshold fewer than it has categories, as b1, b2 and so on."
    params.refuse(abs(params["categories"] - 1 - counts) > 0, "categories", problem)

    models = _read_models(params, counts > 1, has_d, options)
    # In mirt's partial credit model, each d is a sum over the steps so far.
    steps = np.where((has_d & (models == "gpcm"))[:, None], np.diff(steps, prepend=0), steps)
    problem = (
        "the thresholds of this graded item are out of order: b1, b2 and so on must rise, and d1, "
        "d2 and so on must fall. Correct them or, for partial credit, set `item_model: gpcm`."
    )
    params.refuse((models == "graded") & (np.diff(steps) >= 0).any(axis=1), column, problem)
    if muraki.any():
        params.table.note("b - d1, b - d2 and so on are read as an item's thresholds.")
    return steps, models


def _read_intercepts(params: ParameterTable, slopes: Floats, rows: Mask) -> Floats:
    """Read right-or-wrong items' d, or else derive it from b. mirt's IRTpars mixes the two."""
    given, implied = params["d"], -slopes.sum(axis=1) * params["b"]
    column = "b" if "b" in params.columns else "d"
    absent, several = rows & np.isnan(given), np.count_nonzero(slopes, axis=1) > 1
    problem = "the difficulty is missing. Give one or, for a new item, empty its slopes too."
    params.refuse(absent & np.isnan(implied), column, problem)
    params.refuse(absent & several, column, "an item with several slopes needs d, not b.")
    problem = f"the intercept d is not -a * b. {_FORMS}"
    params.refuse(rows & ~several & _differs(given, implied), column, problem)
    return np.where(np.isnan(given), implied, given)


def _read_models(
    params: ParameterTable, polytomous: Mask, has_d: Mask, options: ReadOptions
) -> Labels:
    """Tell each item's model by a column of models, by the form of its row, or by `item_model`."""
    table, named = params.table, params.named_models(polytomous)
    slugs = set(map(names.slugify, table.header))
    by_catr = "graded" if "betaj1" in slugs else "gpcm" if "deltaj1" in slugs else ""
    by_option = {"graded": "graded", "gpcm": "gpcm", "rasch": "gpcm"}.get(options.item_model or "")
    stated = by_catr or by_option or ""
    models = np.where(has_d, stated or "graded", stated)
    if (d0 := table.column("d0", ["d0"])) is not None:
        params.refuse(abs(params.values(d0)) > 0, d0, "d0 must be 0. Subtract it from the others.")
        params.use("d0", d0)
        models = np.where(table.has_value(d0), "gpcm", np.where(has_d, "graded", models))
    models = np.where(polytomous, np.where(named == "", models, named), "logistic")
    if (models == "").any():
        raise InputError(
            f"{table.source}: its items have several thresholds, and the header fits both the "
            "graded response model and the generalised partial credit model. Set "
            "`item_model: graded` or `item_model: gpcm` or, for a mix, add a column `model`.",
            option="item_model",
        )
    return models


def _read_asymptotes(params: ParameterTable, polytomous: Mask) -> tuple[Floats, Floats]:
    lower, upper = np.nan_to_num(params["lower"], nan=0.0), np.nan_to_num(params["upper"], nan=1.0)
    # With IRTpars, mirt leaves those of items with several slopes as logits: -999 is 0, 999 is 1.
    logits = (lower == -999) | (upper == 999)
    if {"b", "d", "lower", "upper"} <= set(params.columns):
        logits |= np.isnan(params["b"]) & (lower < 0)
    lower, upper = np.where(logits, expit([lower, upper]), [lower, upper])
    either = "lower" if "lower" in params.columns else "upper"
    problem = "only a right-or-wrong item has asymptotes. Empty the cell."
    params.refuse(polytomous & (upper - lower != 1), either, problem)
    if "lower" in params.columns:
        problem = f"a lower asymptote must be at least 0 and below 1. {_FORMS}"
        params.refuse((lower < 0) | (lower >= 1), "lower", problem)
    if "upper" in params.columns:
        problem = (
            "an upper asymptote must be above the lower one and at most 1. Beside b, d is that "
            "asymptote, as in catR: remove b if d is an intercept. The constant D is `scaling`."
        )
        params.refuse((upper <= lower) | (upper > 1), "upper", problem)
    return lower, upper


def _read_ids(params: ParameterTable, options: ReadOptions) -> Labels:
    table = params.table
    all_differ = [at for at in params.unused() if len(table.unique(at)) == len(table)]
    column = item_column(table, options)
    column = table.find(("name", "label")) if column in (None, *params.used) else column
    column = 0 if column is None and 0 in all_differ else column
    if column is None:
        items = row_ids(len(table), options.first_id)
    else:
        items = distinct_items(table, column)
        params.used.add(column)
        if not (names.is_unnamed(table.header[column]) and table.all_match(column, r"\d+")):
            return items
    words = [table.header[at] for at in all_differ if table.all_match(at, r".*\pL.*")]
    if words or column is None:
        table.note(
            f"the items are numbered by row, from {items[0]}. If a column has their ids, set "
            f"`columns: {{item: {words[0] if words else 'HEADER'}}}`."
        )
    return items


def _read_ability(params: ParameterTable, slopes: Floats) -> Ability:
    mean, sd = params["ability mean"][0], params["ability sd"][0]
    if np.isnan(sd) and np.isin(slopes, (0, 1)).all():
        params.table.note(
            "every slope is 1, as in a Rasch model, whose abilities have a spread of their own. "
            "They are taken as standard normal. If they are not, set `ability: {mean: M, sd: SD}`."
        )
    return Ability.model_construct(mean=np.nan_to_num(mean), sd=np.nan_to_num(sd, nan=1))


def _note_implausible(
    params: ParameterTable, slopes: Floats, steps: Floats, ability: Ability
) -> None:
    """Point out numbers that can be used, but seem to be something else than they are read as."""
    table, b = params.table, params["b"]
    if len(b) >= 5 and ((b > 0) & (b < 1)).all() and (abs(slopes) < 1).all():
        table.note(
            "every difficulty and discrimination is below 1, as in a classical item analysis. "
            "Shares right and correlations are no IRT parameters: if that is what they are, "
            "calibrate the answers with `cat-sim fit`."
        )
    if np.median(abs(steps[:, 0] + ability.mean * slopes.sum(axis=1))) > 10:
        table.note(
            f"most items are far too hard or too easy for an ability of {ability.mean:g}. "
            "If they are on another scale, set `ability: {mean: M, sd: SD}`."
        )
    marks = table.find(("maxscore", "maxpoints", "maxmarks", "points", "marks"))
    if marks is not None and steps.shape[1] == 1 and not table.all_match(marks, r"1([.,]0+)?"):
        table.note(
            f"every item is read as right or wrong, whatever the column {table.header[marks]!r} "
            "says. For partial credit, give thresholds b1, b2 and so on."
        )


def _attribute_columns(params: ParameterTable, has_slopes: bool) -> list[int]:
    """Return the unread columns, and question those that may be parameters under another name."""
    table, unused = params.table, params.unused()
    named = [at for at in unused if not names.is_unnamed(table.header[at])]
    unmarked = [at for at in named if not table.header[at].startswith(ATTRIBUTE_PREFIX)]
    figures = [at for at in unmarked if table.all_match(at, _FIGURE)]
    decimals = [at for at in figures if not table.all_match(at, r"\d")]
    if steps := [table.header[at] for at in decimals if _OTHER_STEPS.fullmatch(table.slugs[at])]:
        raise InputError(
            f"{table.source}: the columns {listing(steps)} seem to hold category parameters, in a "
            "form that is not known. Give each item's thresholds as b1, b2 and so on or, if they "
            f"are something else, set `ignore_columns: {steps}`.",
            option="ignore_columns",
        )
    if unread := table.listed(decimals if has_slopes else figures):
        rasch = "" if has_slopes else " No column is called a, so every slope is 1."
        table.note(
            f"these columns are not read as parameters: {unread}.{rasch} "
            "If one is a parameter, name it in `columns`."
        )
    return unused


def _find_new_items(params: ParameterTable, a_columns: list[int], step_columns: list[int]) -> Mask:
    """Mark the rows without parameters. A slope of 0 only says that a concept is not needed."""
    slopes, d = params.matrix(a_columns, 1), params["d"]
    blank = np.isnan(slopes).any(axis=1) & ~np.nan_to_num(slopes).any(axis=1)
    blank &= np.isnan(params.matrix(step_columns, 1)).all(axis=1) & np.isnan(params["b"])
    blank &= np.isnan(d) | ((d == 1) & ("b" in params.columns))  # There d is catR's asymptote.
    if blank.all():
        raise InputError(
            f"{params.table.source}: no item has parameters, so nothing can score a test. "
            "Calibrate the first items with `cat-sim fit`."
        )
    return blank


def _read_new_items(
    params: ParameterTable, a_columns: list[int], ids: Labels, old: Bank
) -> ItemPool:
    """Read the rows of new items. By default each has as many scores as most old ones."""
    counts = params["categories"]
    problem = f"give the number of the item's scores, from 2 to {MAX_SCORE + 1}."
    params.refuse((counts % 1 > 0) | (counts < 2) | (counts > MAX_SCORE + 1), "categories", problem)
    tops = np.nan_to_num(counts - 1, nan=int(np.bincount(old.pool.top_scores).argmax()))
    needs = np.ones((len(ids), 1), bool)
    if old.dimensions > 1:
        needs = _read_new_concepts(params, a_columns, ids, old.concepts)
    params.table.note(
        "these items have no parameters, so they are new, and only a strategy with `pretest` "
        f"asks them: {listing(ids)}."
    )
    return ItemPool(ids, old.concepts, needs).with_top_scores(tops.astype(int))


def _read_new_concepts(
    params: ParameterTable, a_columns: list[int], ids: Labels, concepts: Labels
) -> Mask:
    """Read new items' concepts from a list, or from slopes that are empty for them and else 0."""
    table, needs = params.table, np.isnan(params.matrix(a_columns))
    needs[needs.all(axis=1)] = False
    if (column := table.find([CONCEPTS, "concept"])) is not None:
        numbers = {f"a{at + 1}": at for at in range(len(concepts))}
        numbers |= {names.slugify(name): at for at, name in enumerate(concepts)}
        numbers |= {name: at for at, name in enumerate(concepts)}
        for row in np.flatnonzero(table.has_value(column)).tolist():
            needs[row] = False
            for name in filter(None, map(str.strip, table.cell(row, column).split(SEPARATOR))):
                if (number := numbers.get(name, numbers.get(names.slugify(name)))) is None:
                    advice = f"{suggestion(name, concepts)} Put '{SEPARATOR}' between several."
                    raise table.error(row, column, f"the bank has no concept {name!r}. {advice}")
                needs[row, number] = True
    if (without := ~needs.any(axis=1)).any():
        raise InputError(
            f"{table.source}, row {table.rows[without.argmax()]}: no concept is given for the new "
            f"item {listing(ids[without])}. Add a column `{CONCEPTS}` that names them, as in "
            f"'{concepts[0]}{SEPARATOR} {concepts[1]}', or give the item a slope of 0 on each "
            "concept that it does not need."
        )
    return needs
