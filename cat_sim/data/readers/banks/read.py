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
from cat_sim.data.bank import MAX_SCORE, Bank
from cat_sim.data.pool import ItemPool
from cat_sim.data.read_options import Ability, ReadOptions
from cat_sim.data.readers.answers.layouts import BANKS, layout_of
from cat_sim.data.readers.attributes import ESCAPE, attributes_in
from cat_sim.data.readers.banks.extras import coding_columns, coding_in, concepts_in
from cat_sim.data.readers.banks.other_models import refuse_other_models
from cat_sim.data.readers.banks.parameters import Parameters, parameter_roles
from cat_sim.data.readers.qmatrix import distinct_items, item_column, row_ids
from cat_sim.data.safe_csv import unguarded
from cat_sim.data.tables import names
from cat_sim.data.tables.names import slugify
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note, suggestion

_FORMS = "Give the columns item, a1..aK, d as in mirt, or item, a, b, c, d as in catR."
_OTHER_STEPS = re.compile(r"(tau|c|cat|category|delta|beta|t|s|k|par|param|lambda)j?[0-9]+")
_DECIMALS = r"-?[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)?|-?[0-9]"


def bank_of(table: Table, options: ReadOptions) -> Bank:
    found = Parameters(table.with_roles(options.named(*parameter_roles(options))))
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
    if "d" not in table.slugs or "upper" in columns:
        return
    d = found["d"]
    if "b" not in columns:
        if {"a", "c"} <= set(table.slugs) and ((d > 0.5) & (d <= 1)).all():
            raise InputError(
                f"{table.source} has catR's columns a, c and d, but no difficulty b. Add b or, if "
                "d is an intercept, call it `intercept`."
            )
    elif "c" in table.slugs or (
        "a1" not in table.slugs and ((d == 1).all() or _unlike(d, implied).any())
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
        usual = np.where(table.has_value(d0), "gpcm", np.where(has_d, "graded", usual))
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
    if steps := [table.header[at] for at in decimals if _OTHER_STEPS.fullmatch(table.slugs[at])]:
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
    counts = np.nan_to_num(counts, nan=int(np.bincount(old.pool.top_scores).argmax()) + 1)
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
        places |= {slugify(name): at for at, name in enumerate(concepts)}
        places |= {name: at for at, name in enumerate(concepts)}
        for row in np.flatnonzero(table.has_value(column)).tolist():
            needs[row] = False
            for name in filter(None, map(str.strip, table.texts(column)[row].split(SEPARATOR))):
                if (place := places.get(name, places.get(slugify(name)))) is None:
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
