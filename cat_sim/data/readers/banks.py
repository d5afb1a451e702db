"""Item parameters as the R packages mirt, catR and TestDesign write them.

mirt has slopes a1..aK, an intercept d and asymptotes g and u; with IRTpars, a difficulty b takes
the place of d. catR has a, b and asymptotes c and d. So d is an asymptote only beside b. A
polytomous item has d1..dK or b1..bK.
"""

import re
from dataclasses import replace

import numpy as np
from scipy.special import expit

from cat_sim.arrays import Floats, Labels, Mask
from cat_sim.data.bank import Bank
from cat_sim.data.csv_out import unguarded
from cat_sim.data.readers import names
from cat_sim.data.readers.bank_extras import coding_columns, coding_in, concepts_in
from cat_sim.data.readers.blank_rows import blank_rows, new_items_in
from cat_sim.data.readers.descriptions import ESCAPE, attributes_in
from cat_sim.data.readers.layouts import BANKS, layout_of
from cat_sim.data.readers.options import Ability, ReadOptions
from cat_sim.data.readers.other_models import refuse_other_models
from cat_sim.data.readers.parameters import Parameters, parameter_roles
from cat_sim.data.readers.qmatrix import distinct_items, item_column, row_ids
from cat_sim.data.readers.table import Table
from cat_sim.errors import InputError, listing, note

_FORMS = "Give the columns item, a1..aK, d as in mirt, or item, a, b, c, d as in catR."
_OTHER_STEPS = re.compile(r"(tau|c|cat|category|delta|beta|t|s|k|par|param|lambda)j?[0-9]+")
_DECIMALS = r"-?[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)?|-?[0-9]"


def bank_of(table: Table, options: ReadOptions) -> Bank:
    found = Parameters(table.choosing(options.named(*parameter_roles(options))))
    refuse_other_models(found)
    slope_columns = found.series("a") or [found.columns[one] for one in {"a"} & {*found.columns}]
    thresholds, intercepts = found.series("b"), found.series("d")
    difficult = "b" in found.columns or thresholds
    if not (difficult or (slope_columns and ("d" in found.columns or intercepts))):
        raise InputError(
            f"{table.source} is not a bank: its columns are {listing(map(repr, table.header))}. "
            f"{_FORMS} Or name them, as in `columns: {{a: HEADER, b: HEADER, c: HEADER}}`.",
            option="columns",
        )
    blank = blank_rows(found, slope_columns, [*thresholds, *intercepts])
    old = found.where(~blank)
    slopes = _slopes(old, slope_columns)
    _settle_c_and_d(old, slopes)
    steps, models = _steps(old, slopes, thresholds, intercepts, options)
    lower, upper = _asymptotes(old, models != "logistic")
    concepts, correlation = concepts_in(found, slopes.shape[1])
    coded = coding_columns(found)
    items = np.array([unguarded(item) for item in _items(found, options)], object)
    ability = options.ability or _ability(old, slopes)
    _note_other_meanings(old, slopes, steps, ability)
    attributes = attributes_in(found.table, _others(found, bool(slope_columns)))
    bank = Bank.of(
        options.scaling * slopes,
        options.scaling * steps,
        lower=lower,
        upper=upper,
        correlation=correlation,
        items=items[~blank],
        concepts=concepts,
        item_models=models,
        attributes=attributes and attributes.take(np.flatnonzero(~blank)),
        mean=ability.mean,
        sd=ability.sd,
    )
    if blank.any():
        new = new_items_in(found.where(blank), slope_columns, items[blank], bank)
        theirs = attributes and attributes.take(np.flatnonzero(blank))
        bank = replace(bank, new_items=replace(new, attributes=theirs))
    return replace(bank, coding=coding_in(found, coded, items.tolist()))


def _slopes(found: Parameters, columns: list[int]) -> Floats:
    if not columns:
        return np.ones((len(found.table), 1))
    slopes = np.nan_to_num(found.matrix(columns))
    problem = "the item has no slope other than 0, so it measures nothing. Give one, or remove it."
    found.refuse(np.count_nonzero(slopes, axis=1) == 0, columns[0], problem)
    return slopes


def _settle_c_and_d(found: Parameters, slopes: Floats) -> None:
    """Either may be an intercept or an asymptote. The numbers tell."""
    table, columns = found.table, found.columns
    implied = -slopes.sum(axis=1) * found["b"]
    at = None if "c" in table.chosen or "d" in columns else table.find(["c"])
    c = found.values(at)
    if at is not None and c.any() and not (_unlike(c, implied) | np.isnan(c + implied)).any():
        note(f"{table.source}: c is -a * b throughout, so it is read as the intercept.")
        found.columns = {name: one for name, one in columns.items() if one != at} | {"d": at}
        found.used.add(at)
        table.read_as("d", at)
    if "d" not in table.keys or "upper" in columns:
        return
    d = found["d"]
    if "b" not in columns:
        if {"a", "c"} <= set(table.keys) and ((d > 0.5) & (d <= 1)).all():
            raise InputError(
                f"{table.source} has catR's columns a, c and d, but no difficulty b. Add b or, if "
                "d is an intercept, call it `intercept`."
            )
    elif "c" in table.keys or (
        "a1" not in table.keys and ((d == 1).all() or _unlike(d, implied).any())
    ):
        columns["upper"] = columns.pop("d")
        table.read_as("upper", columns["upper"])


def _unlike(given: Floats, implied: Floats) -> Mask:
    """Beyond what rounding explains."""
    return abs(given - implied) > 0.02 * (1 + abs(given))


def _steps(
    found: Parameters,
    slopes: Floats,
    b_columns: list[int],
    d_columns: list[int],
    options: ReadOptions,
) -> tuple[Floats, Labels]:
    """Each item's intercepts as `Bank.of` takes them, and its model."""
    width, slope = max(len(b_columns), len(d_columns), 1), slopes.sum(axis=1, keepdims=True)
    b, d = found.matrix(b_columns, width), found.matrix(d_columns, width)
    has_b, has_d = (np.isfinite(one).sum(axis=1) > 0 for one in (b, d))
    # Muraki's form: the item's location, less a parameter for each category.
    if (located := has_d & ~has_b & ~np.isnan(found["b"])).any():
        b[located], has_d = (found["b"][:, None] - d)[located], has_d & ~located
    steps = np.where(has_d[:, None], d, -slope * b)
    if not (stepped := has_b | has_d | located).all():
        steps[~stepped, 0] = _intercepts(found, slopes, ~stepped)[~stepped]
    given, column = ~np.isnan(steps), (*b_columns, *d_columns, 0)[0]
    several = np.count_nonzero(slopes, axis=1) > 1
    found.refuse(
        several & stepped & ~has_d, column, "an item with several slopes needs d1, not b1."
    )
    gaps = (given[:, 1:] > given[:, :-1]).sum(axis=1) > 0
    found.refuse(
        gaps, column, "the item lacks a threshold before its last. Give one for each score."
    )
    unlike = has_b & (abs(np.nansum(b, axis=1) / given.sum(axis=1) - found["b"]) > 0.05)
    found.refuse(
        unlike, column, "b is not the mean of b1, b2 and so on. Leave b out, or add it in."
    )
    problem = "the item has both d and d1. Give a polytomous item only d1, d2 and so on."
    found.refuse(has_d & ~np.isnan(found["d"]), column, problem)
    counts = found["categories"]
    problem = "the item needs one threshold fewer than it has categories, as b1, b2 and so on."
    found.refuse(
        abs(counts - 1 - given.sum(axis=1)) > 0, found.columns.get("categories", 0), problem
    )

    models = _models(found, given.sum(axis=1) > 1, has_d, options)
    # In mirt's partial credit model, each d is a sum over the steps so far.
    steps = np.where((has_d & (models == "gpcm"))[:, None], np.diff(steps, prepend=0), steps)
    problem = (
        "the thresholds of this graded item are out of order: b1, b2 and so on must rise, and d1, "
        "d2 and so on must fall. Correct them or, for partial credit, set `item_model: gpcm`."
    )
    found.refuse((models == "graded") & (np.diff(steps) >= 0).any(axis=1), column, problem)
    if located.any():
        note(f"{found.table.source}: b - d1, b - d2 and so on are read as an item's thresholds.")
    return steps, models


def _models(found: Parameters, polytomous: Mask, has_d: Mask, options: ReadOptions) -> Labels:
    """By a column of models, by the form of the row, or else as the user says."""
    table, models = found.table, found.models(polytomous)
    stepwise = {"graded": "graded", "gpcm": "gpcm", "rasch": "gpcm"}
    said = layout_of(table.header, BANKS).item_model or stepwise.get(options.item_model or "")
    usual = np.where(has_d, said or "graded", said or "")
    if (d0 := table.column("d0", ["d0"])) is not None:
        found.refuse(abs(found.values(d0)) > 0, d0, "d0 must be 0. Subtract it from the others.")
        found.used.add(d0)
        usual = np.where(table.valued(d0), "gpcm", np.where(has_d, "graded", usual))
    models = np.where(polytomous, np.where(models == "", usual, models), "logistic")
    if (models == "").any():
        raise InputError(
            f"{table.source}: its items have several thresholds, and the header fits both the "
            "graded response model and the generalised partial credit model. Set "
            "`item_model: graded` or `item_model: gpcm` or, for a mix, add a column `model`.",
            option="item_model",
        )
    return models


def _intercepts(found: Parameters, slopes: Floats, rows: Mask) -> Floats:
    """With several concepts and IRTpars, mirt gives b for items with one slope, and else d."""
    given, implied = found["d"], -slopes.sum(axis=1) * found["b"]
    column = found.columns.get("b", found.columns.get("d", 0))
    absent, several = rows & np.isnan(given), np.count_nonzero(slopes, axis=1) > 1
    problem = "the difficulty is missing. Give one or, for a new item, empty its slopes too."
    found.refuse(absent & np.isnan(implied), column, problem)
    found.refuse(absent & several, column, "an item with several slopes needs d, not b.")
    unlike = rows & ~several & _unlike(given, implied)
    found.refuse(unlike, column, f"the intercept d is not -a * b. {_FORMS}")
    return np.where(np.isnan(given), implied, given)


def _asymptotes(found: Parameters, polytomous: Mask) -> tuple[Floats, Floats]:
    columns = found.columns
    lower, upper = np.nan_to_num(found["lower"], nan=0.0), np.nan_to_num(found["upper"], nan=1.0)
    # With IRTpars, mirt leaves those of items with several slopes as logits: -999 is 0, 999 is 1.
    logits = (lower == -999) | (upper == 999)
    if {"b", "d", "lower", "upper"} <= set(columns):
        logits |= np.isnan(found["b"]) & (lower < 0)
    lower, upper = np.where(logits, expit([lower, upper]), [lower, upper])
    problem = "only a right-or-wrong item has asymptotes. Empty the cell."
    found.refuse(
        polytomous & (upper - lower != 1), columns.get("lower", columns.get("upper", 0)), problem
    )
    if "lower" in columns:
        problem = "a lower asymptote must be at least 0 and below 1."
        found.refuse((lower < 0) | (lower >= 1), columns["lower"], f"{problem} {_FORMS}")
    if "upper" in columns:
        problem = (
            "an upper asymptote must be above the lower one and at most 1. Beside b, d is that "
            "asymptote, as in catR: remove b if d is an intercept. The constant D is `scaling`."
        )
        found.refuse((upper <= lower) | (upper > 1), columns["upper"], problem)
    return lower, upper


def _items(found: Parameters, options: ReadOptions) -> Labels:
    table = found.table
    unread = [at for at in range(len(table.header)) if at not in found.used]
    distinct = [at for at in unread if len(table.distinct(at)[1]) == len(table)]
    column = item_column(table, options)
    column = table.find(("name", "label")) if column in (None, *found.used) else column
    column = 0 if column is None and 0 in distinct else column
    items = row_ids(table, options) if column is None else distinct_items(table, column)
    found.used |= set() if column is None else {column}
    if column is None or (
        names.is_unnamed(table.header[column]) and table.all_match(column, r"\d+")
    ):
        words = [at for at in distinct if table.all_match(at, r".*\pL.*")]
        if words or column is None:
            other = table.header[words[0]] if words else "HEADER"
            note(
                f"{table.source}: the items are numbered by row, from {items[0]}. If a column has "
                f"their ids, set `columns: {{item: {other}}}`."
            )
    return items


def _ability(found: Parameters, slopes: Floats) -> Ability:
    mean, sd = found["ability mean"][0], found["ability sd"][0]
    if np.isnan(sd) and np.isin(slopes, (0, 1)).all():
        note(
            f"{found.table.source}: every slope is 1, as in a Rasch model, whose abilities have a "
            "spread of their own. They are taken as standard normal. If they are not, set "
            "`ability: {mean: M, sd: SD}`."
        )
    return Ability.model_construct(mean=np.nan_to_num(mean), sd=np.nan_to_num(sd, nan=1))


def _note_other_meanings(found: Parameters, slopes: Floats, steps: Floats, scale: Ability) -> None:
    """Numbers that can be used, but that seem to be something other than they are taken for."""
    table, b = found.table, found["b"]
    if len(b) >= 5 and ((b > 0) & (b < 1)).all() and (abs(slopes) < 1).all():
        note(
            f"{table.source}: every difficulty and discrimination is below 1, as in a classical "
            "item analysis. Shares right and correlations are no IRT parameters: if that is what "
            "they are, calibrate the answers with `cat-sim fit`."
        )
    if np.median(abs(steps[:, 0] + scale.mean * slopes.sum(axis=1))) > 10:
        note(
            f"{table.source}: most items are far too hard or too easy for an ability of "
            f"{scale.mean:g}. If they are on another scale, set `ability: {{mean: M, sd: SD}}`."
        )
    marks = table.find(("maxscore", "maxpoints", "maxmarks", "points", "marks"))
    if marks is not None and steps.shape[1] == 1 and not table.all_match(marks, r"1([.,]0+)?"):
        note(
            f"{table.source}: every item is read as right or wrong, whatever the column "
            f"{table.header[marks]!r} says. For partial credit, give thresholds b1, b2 and so on."
        )


def _others(found: Parameters, has_slopes: bool) -> list[int]:
    """The columns that are attributes. Those with decimals may be parameters under another name."""
    table = found.table
    others = [at for at in range(len(table.header)) if at not in found.used]
    plain = [at for at in others if not table.header[at].startswith(ESCAPE)]
    figures = [
        at
        for at in plain
        if table.all_match(at, _DECIMALS) and not names.is_unnamed(table.header[at])
    ]
    decimals = [at for at in figures if not table.all_match(at, r"\d")]
    if steps := [table.header[at] for at in decimals if _OTHER_STEPS.fullmatch(table.keys[at])]:
        raise InputError(
            f"{table.source}: the columns {listing(steps)} seem to hold category parameters, in a "
            "form that is not known. Give each item's thresholds as b1, b2 and so on or, if they "
            f"are something else, set `ignore_columns: {steps}`.",
            option="ignore_columns",
        )
    if unread := [table.header[at] for at in (decimals if has_slopes else figures)]:
        rasch = "" if has_slopes else " No column is called a, so every slope is 1."
        note(
            f"{table.source}: these columns are not read as parameters: {listing(unread)}.{rasch} "
            "If one is a parameter, name it in `columns`."
        )
    return others
