"""Which of a bank's columns hold which parameter, and the numbers in them."""

import copy
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cat_sim.arrays import Floats, Labels, Mask
from cat_sim.data.read_options import ReadOptions
from cat_sim.data.tables import limits, names
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing

SPELLINGS = {
    "a": ("a", "discrimination", "slope", "alpha", "discrim", "dscrmn", "alphaj"),
    "b": ("b", "difficulty", "dffclt"),
    "d": ("d", "intercept"),
    "lower": ("g", "c", "guessing", "guess", "gussng", "lower", "asymptote"),
    "upper": ("u", "upper", "inattention"),
    "categories": ("categories", "ncat"),
    "ability mean": ("abilitymean",),
    "ability sd": ("abilitysd",),
}
SERIES = {"a": "a", "b": "b|betaj|deltaj|cb|threshold|step|extrmt", "d": "d|intercept", "ak": "ak"}
"""The stems of columns that are numbered, such as b1, b2 and b3."""
MODEL = ("model", "itemmodel", "itemtype")

_MODELS = {
    **dict.fromkeys(("logistic", "1pl", "2pl", "3pl", "4pl", "1", "2", "3"), "logistic"),
    **dict.fromkeys(("graded", "gr", "grm", "6"), "graded"),
    **dict.fromkeys(("gpcm", "gpc", "pc", "pcm", "rasch", "4", "5"), "gpcm"),
}
_IN_ORDER = {"1pl": "b", "2pl": "ab", "3pl": "abc", "pc": "#", "gpc": "a#", "gr": "a#"}
"""TestDesign's models, which it also numbers from 1, and their parameters. # is the thresholds."""
_LARGEST = 1e6


def is_parameter(name: str) -> bool:
    """Whether a column of this name might be read as part of a bank."""
    key = names.slugify(name)
    usual = (*MODEL, *names.ITEM, "id", *(one for keys in SPELLINGS.values() for one in keys))
    return key in usual or bool(re.fullmatch(r"[a-z]+[0-9]+", key))


def parameter_roles(options: ReadOptions) -> list[str]:
    return [role for role in options.columns if re.fullmatch("model|[a-dgu][0-9]*", role)]


def is_bank(table: Table) -> bool:
    """Scores are seldom negative fractions, or have many decimals. Parameters are."""
    fine = r"[-\N{MINUS SIGN}][0-9]*[.,][0-9]*[1-9].*|[0-9]*[.,][0-9]{2,}[1-9].*"
    columns = range(min(len(table.header), 20))
    texts = {at: table.distinct(at)[1][:100] for at in columns}
    usual = {key for keys in SPELLINGS.values() for key in keys} | {"a1", "b1", "par1"}
    named = [at for at in columns if names.slugify(table.header[at].split(".")[-1]) in usual]
    fractions = any(re.search("[.,]0*[1-9]", text) for at in named for text in texts[at])
    finer = any(re.fullmatch(fine, text) for at in columns for text in texts[at])
    return table.find(names.STUDENT[:-6] + names.CORRECT) is None and (fractions or finer)


class Parameters:
    """A bank's table, and which of its columns have been read so far."""

    def __init__(self, table: Table) -> None:
        self.used: set[int] = set()
        self.table = table
        if {"model", "par1"} <= set(table.slugs):
            self._name_by_model()
        table = self.table
        found = {
            name: table.column(name, [*(table.chosen.keys() & keys), *keys], self._agrees)
            for name, keys in SPELLINGS.items()
        }
        self.columns = {name: column for name, column in found.items() if column is not None}
        self.used |= {*self.columns.values()}

    def where(self, keep: Mask) -> "Parameters":
        """Some of the rows. A column that they have read counts as read here too."""
        some = copy.copy(self)
        some.table = self.table.where(keep)
        return some

    def _agrees(self, column: int) -> bool:
        """A `difficulty` of easy and hard is an attribute. One stray word is a fault."""
        table = self.table
        texts = table.where(table.has_value(column)).texts(column)
        return len(table.slugs[column]) == 1 or any(re.search("[0-9]", text) for text in texts)

    def series(self, name: str, first: int = 1) -> list[int]:
        """The columns of a parameter that is numbered, from `first` on."""
        table = self.table
        matches = (re.fullmatch(f"(?:{SERIES[name]})([0-9]+)", key) for key in table.slugs)
        found = sorted((int(match[1]), at) for at, match in enumerate(matches) if match)
        numbers = [number for number, _ in found if number >= first]
        columns = [at for number, at in found if number >= first]
        lone_slope = ["a"] if name == "a" and "a" in self.columns and columns else []
        if lone_slope or numbers != [*range(first, first + len(numbers))]:
            headers = listing([*lone_slope, *(table.slugs[at] for at in columns)])
            what = "slopes" if name == "a" else "columns"
            raise InputError(
                f"{table.source} has the {what} {headers}. Number them {name}{first}, "
                f"{name}{first + 1} and so on, or put those that are no parameters under "
                "`ignore_columns`.",
                option="ignore_columns",
            )
        limits.check_concepts(table.source, len(table), len(columns))
        table.read_as(name, *columns)
        self.used |= {*columns}
        return columns

    def values(self, column: int | None) -> Floats:
        if column is None:
            return np.full(len(self.table), np.nan)
        values = self.table.numbers(column, "Correct it, or remove the item.")
        self.refuse(abs(values) > _LARGEST, column, "no parameter can be so large. Correct it.")
        return values

    def __getitem__(self, name: str) -> Floats:
        return self.values(self.columns.get(name))

    def matrix(self, columns: list[int], width: int = 0) -> Floats:
        """Padded with NaN to `width` columns."""
        padded = [*columns, *[None] * (width - len(columns))]
        return np.column_stack([self.values(column) for column in padded])

    def models(self, polytomous: Mask) -> Labels:
        """Each item's model, where a column names it, and else ''."""
        table = self.table

        def models_in(column: int) -> Labels:
            which, texts = table.distinct(column)
            return np.array([_MODELS.get(names.slugify(text), "") for text in texts], object)[which]

        # An item type may as well be a format, such as multiple choice.
        column = table.column(
            "model", MODEL, lambda at: "model" in table.slugs[at] or any(models_in(at))
        )
        if column is None:
            return np.full(len(table), "", object)
        models = models_in(column)
        problem = "the model of an item with several thresholds must be graded or gpcm."
        unfit = table.has_value(column) & ~np.isin(models, ["graded", "gpcm"])
        self.refuse(polytomous & unfit, column, problem)
        self.used |= {column} if any(models) else set()
        return models

    def refuse(self, rows: Mask, column: int, problem: str) -> None:
        if rows.any():
            row = int(rows.argmax())
            raise self.table.error(
                row, column, f"{self.table.quoted(row, column)} cannot be used: {problem}"
            )

    def _name_by_model(self) -> None:
        """TestDesign's PAR1, PAR2 and so on are different parameters under each model."""
        table, model = self.table, self.table.slugs.index("model")
        places = [at for at, key in enumerate(table.slugs) if re.fullmatch("par[0-9]+", key)]
        places.sort(key=lambda at: int(table.slugs[at][3:]))
        table.read_as("parameters", *places)
        forms = _IN_ORDER | {str(number): form for number, form in enumerate(_IN_ORDER.values(), 1)}
        form = np.array([forms.get(names.slugify(text), "") for text in table.texts(model)])
        new = np.isnan(self.matrix(places)).all(axis=1)
        self.refuse(
            (form == "") & ~new, model, "TestDesign's models are 1PL, 2PL, 3PL, PC, GPC and GR."
        )
        steps = [f"b{number}" for number in range(1, len(places) + 1)]
        cells = {name: np.full(len(table), "", object) for name in ("a", "b", "c", *steps)}
        cells["a"][~new] = "1"
        for one in set(form[~new]):
            order, rows = [*one.rstrip("#"), *steps * one.endswith("#")], (form == one) & ~new
            for number, column in enumerate(places):
                given, wanted = ~np.isnan(self.values(column)), number < len(one)
                self.refuse(rows & ~given & wanted, column, "the item's model needs a value here.")
                if number < len(order):
                    cells[order[number]][rows] = table.texts(column)[rows]
                else:
                    self.refuse(rows & given, column, "the item's model has no such parameter.")
        self.used |= {*places}
        columns = [pa.chunked_array([texts], pa.string()) for texts in cells.values()]
        header = [" + ".join(table.header[at] for at in places)] * len(cells)
        chosen = {name: at for at, name in enumerate(cells, len(table.header))}
        self.table = replace(
            table,
            header=table.header + header,
            columns=table.columns + columns,
            chosen={**table.chosen, **chosen},
        )
