"""Which of a bank's columns hold which parameter, and the numbers in them."""

import copy
import re
from dataclasses import replace

import numpy as np

from cat_sim.arrays import Floats, Labels, Mask
from cat_sim.data.read_options import ReadOptions
from cat_sim.data.tables import limits, names
from cat_sim.data.tables.table import Table, text_column
from cat_sim.errors import InputError, listing

# The slugs that each single parameter goes by.
_SPELLINGS = {
    "a": ("a", "discrimination", "slope", "alpha", "discrim", "dscrmn", "alphaj"),
    "b": ("b", "difficulty", "dffclt"),
    "d": ("d", "intercept"),
    "lower": ("g", "c", "guessing", "guess", "gussng", "lower", "asymptote"),
    "upper": ("u", "upper", "inattention"),
    "categories": ("categories", "ncat"),
    "ability mean": ("abilitymean",),
    "ability sd": ("abilitysd",),
}
_ALL_SPELLINGS = {slug for slugs in _SPELLINGS.values() for slug in slugs}
_SERIES = {"a": "a", "b": "b|betaj|deltaj|cb|threshold|step|extrmt", "d": "d|intercept", "ak": "ak"}
"""The stems of columns that are numbered, such as b1, b2 and b3."""
MODEL_COLUMNS = ("model", "itemmodel", "itemtype")

_MODELS = {
    **dict.fromkeys(("logistic", "1pl", "2pl", "3pl", "4pl", "1", "2", "3"), "logistic"),
    **dict.fromkeys(("graded", "gr", "grm", "6"), "graded"),
    **dict.fromkeys(("gpcm", "gpc", "pc", "pcm", "rasch", "4", "5"), "gpcm"),
}
_TESTDESIGN = {"1pl": "b", "2pl": "ab", "3pl": "abc", "pc": "#", "gpc": "a#", "gr": "a#"}
"""TestDesign's models, which it also numbers from 1, and their parameters. # is the thresholds."""
_TESTDESIGN |= {str(number): form for number, form in enumerate(_TESTDESIGN.values(), 1)}
_LARGEST = 1e6


def is_parameter(name: str) -> bool:
    """Tell whether a column of this name might be read as part of a bank."""
    slug = names.slugify(name)
    usual = (*MODEL_COLUMNS, *names.ITEM, "id", *_ALL_SPELLINGS)
    return slug in usual or bool(re.fullmatch(r"[a-z]+[0-9]+", slug))


def parameter_roles(options: ReadOptions) -> list[str]:
    """List the roles in the user's `columns` that only a bank has."""
    return [role for role in options.columns if re.fullmatch("model|[a-dgu][0-9]*", role)]


def is_bank(table: Table) -> bool:
    """Tell a bank from answers: only parameters are negative fractions, or have many decimals."""
    precise = r"[-\N{MINUS SIGN}][0-9]*[.,][0-9]*[1-9].*|[0-9]*[.,][0-9]{2,}[1-9].*"
    columns = range(min(len(table.header), 20))
    texts = {at: table.unique(at)[:100] for at in columns}
    usual = _ALL_SPELLINGS | {"a1", "b1", "par1"}
    named = [at for at in columns if names.slugify(table.header[at].split(".")[-1]) in usual]
    fractions = any(re.search("[.,]0*[1-9]", text) for at in named for text in texts[at])
    anywhere = any(re.fullmatch(precise, text) for at in columns for text in texts[at])
    return table.find(names.CLEARLY_STUDENT + names.CORRECT) is None and (fractions or anywhere)


class ParameterTable:
    """A bank's table, which is read one parameter at a time.

    Attributes:
        table: The cells.
        columns: The column of each single parameter that the file has, such as `b` or `lower`.
        used: The columns that have been read so far. What is left in the end are attributes.
    """

    def __init__(self, table: Table) -> None:
        self.used: set[int] = set()
        self.table = table
        if {"model", "par1"} <= set(table.slugs):
            self._rename_testdesign_columns()
        table = self.table
        found = {
            name: table.column(name, [*(table.chosen.keys() & slugs), *slugs], self._holds_numbers)
            for name, slugs in _SPELLINGS.items()
        }
        self.columns = {name: column for name, column in found.items() if column is not None}
        self.used |= {*self.columns.values()}

    def where(self, keep: Mask) -> "ParameterTable":
        """Select some rows. The result shares `used` with this table."""
        some = copy.copy(self)
        some.table = self.table.where(keep)
        return some

    def use(self, role: str, *columns: int) -> None:
        self.table.read_as(role, *columns)
        self.used.update(columns)

    def unused(self) -> list[int]:
        return [at for at in range(len(self.table.header)) if at not in self.used]

    def series(self, name: str, first: int = 1) -> list[int]:
        """Find the columns of a parameter that is numbered, from `first` on."""
        table = self.table
        matches = (re.fullmatch(f"(?:{_SERIES[name]})([0-9]+)", slug) for slug in table.slugs)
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
        self.use(name, *columns)
        return columns

    def values(self, column: int | None) -> Floats:
        """Read a column's numbers. An empty cell, or a column that is None, gives NaN."""
        if column is None:
            return np.full(len(self.table), np.nan)
        values = self.table.numbers(column, "Correct it, or remove the item.")
        self.refuse(abs(values) > _LARGEST, column, "no parameter can be so large. Correct it.")
        return values

    def __getitem__(self, name: str) -> Floats:
        return self.values(self.columns.get(name))

    def matrix(self, columns: list[int], width: int = 0) -> Floats:
        """Read several columns, and pad them with NaN to `width`."""
        padded = [*columns, *[None] * (width - len(columns))]
        return np.column_stack([self.values(column) for column in padded])

    def named_models(self, polytomous: Mask) -> Labels:
        """Read each item's model from a column that names it. It is '' where none does."""
        table = self.table

        def models_in(column: int) -> Labels:
            return table.apply(lambda text: _MODELS.get(names.slugify(text), ""), column, object)

        # An item type may as well be a format, such as multiple choice.
        column = table.column(
            "model", MODEL_COLUMNS, lambda at: "model" in table.slugs[at] or any(models_in(at))
        )
        if column is None:
            return np.full(len(table), "", object)
        models = models_in(column)
        problem = "the model of an item with several thresholds must be graded or gpcm."
        unfit = table.has_value(column) & ~np.isin(models, ["graded", "gpcm"])
        self.refuse(polytomous & unfit, column, problem)
        self.used |= {column} if any(models) else set()
        return models

    def refuse(self, rows: Mask, column: int | str, problem: str) -> None:
        """Raise an error about the first marked row, in a column given by number or parameter."""
        at = self.columns.get(column, 0) if isinstance(column, str) else column
        self.table.refuse(rows, at, f"cannot be used: {problem}")

    def _holds_numbers(self, column: int) -> bool:
        """Tell a parameter from an attribute of its name, as a `difficulty` of easy and hard is."""
        has_digits = any(re.search("[0-9]", text) for text in self.table.unique(column))
        return has_digits or len(self.table.slugs[column]) == 1

    def _rename_testdesign_columns(self) -> None:
        """Add columns a, b, c, b1, ... for PAR1, PAR2, ..., whose meaning depends on the model."""
        table, model = self.table, self.table.slugs.index("model")
        par_columns = [at for at, slug in enumerate(table.slugs) if re.fullmatch("par[0-9]+", slug)]
        par_columns.sort(key=lambda at: int(table.slugs[at][3:]))
        self.use("parameters", *par_columns)
        forms = table.apply(lambda text: _TESTDESIGN.get(names.slugify(text), ""), model)
        new = np.isnan(self.matrix(par_columns)).all(axis=1)
        problem = "TestDesign's models are 1PL, 2PL, 3PL, PC, GPC and GR."
        self.refuse((forms == "") & ~new, model, problem)
        steps = [f"b{number}" for number in range(1, len(par_columns) + 1)]
        cells = {name: np.full(len(table), "", object) for name in ("a", "b", "c", *steps)}
        cells["a"][~new] = "1"
        for form in set(forms[~new]):
            rows = (forms == form) & ~new
            parameters = [*form[:-1], *steps] if form.endswith("#") else [*form]
            for number, column in enumerate(par_columns):
                given, needed = ~np.isnan(self.values(column)), number < len(form)
                self.refuse(rows & ~given & needed, column, "the item's model needs a value here.")
                if number < len(parameters):
                    cells[parameters[number]][rows] = table.texts(column)[rows]
                else:
                    self.refuse(rows & given, column, "the item's model has no such parameter.")
        header = " + ".join(table.header[at] for at in par_columns)
        for name, texts in cells.items():
            chosen = {**table.chosen, name: len(table.header)}
            table = replace(table.with_column(header, text_column(texts)), chosen=chosen)
        self.table = table
