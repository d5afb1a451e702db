"""The rows and columns of other programs' exports that need work before they are read."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from cat_sim.data.readers.table import Table
from cat_sim.errors import InputError, listing, note

_NO_RESPONDENT = ("1", "2", "8", "9", "12", "17")
"""The values of Qualtrics' `Status` for previews, tests and spam."""
_KC = re.compile(r"(?i)KC ?[(\uff08](.+)[)\uff09]")
_AUTOMATIC_KC_MODELS = ("Single-KC", "Unique-step")


def respondents(table: Table) -> Table:
    """A Qualtrics export without its further header rows, previews, tests and spam."""
    # In place of a date, the row of the questions' texts has words, and the next an internal id.
    heading = np.zeros(len(table), bool)
    for row, text in enumerate(table.columns[table.keys.index("startdate")][:2].to_pylist()):
        heading[row] = bool(re.fullmatch(r"\D+|.*ImportId.*", text))
    heading[0] |= heading.any()
    trial = np.zeros(len(table), bool)
    if "status" in table.keys:
        which, texts = table.distinct(table.keys.index("status"))
        words = [bool(re.search("(?i)preview|test|spam", text)) for text in texts]
        numbers = [re.sub("[.,]0+$", "", text) in _NO_RESPONDENT for text in texts]
        trial = np.logical_or(words, numbers)[which] & ~heading
    if (heading | trial).all():
        raise InputError(
            f"{table.source} has no responses but previews, tests and spam. To read those, remove "
            "its column 'Status'."
        )
    if trial.any():
        note(
            f"{table.source}: these rows are previews, tests or spam, and are left out: "
            f"{listing(table.rows[trial])}."
        )
    return table.where(~(heading | trial))


def with_knowledge_components(table: Table) -> Table:
    """DataShop has a column for each of a step's components, under each of several models.

    Here each model has one column, in which `add~~carry` is two components.
    """
    models: dict[str, list[int]] = {}
    for at, name in enumerate(table.header):
        if match := _KC.fullmatch(name):
            models.setdefault(match[1], []).append(at)
    columns = [*table.columns]
    for first, *others in models.values():
        if others:
            joined = pc.binary_join_element_wise(*(columns[at] for at in (first, *others)), "~~")
            single = pc.replace_substring_regex(joined, "(~~)+", "~~")
            columns[first] = pc.replace_substring_regex(single, "^~~|~~$", "")
    further = {at for _, *others in models.values() for at in others}
    kept = [at for at in range(len(columns)) if at not in further]
    return replace(table, columns=columns).only(kept)


def knowledge_components(table: Table) -> str | None:
    """The header of DataShop's default model, or else of the first that a person made."""
    found = {
        match[1]: name
        for at, name in enumerate(table.header)
        if (match := _KC.fullmatch(name)) and table.filled(at).any()
    }
    made = [model for model in found if model not in _AUTOMATIC_KC_MODELS]
    if "Default" in made or not made:
        return found.get("Default")
    if len(made) > 1:
        note(
            f"{table.source}: the concepts are those of {found[made[0]]!r}. For another model, "
            f"set `columns: {{concept: {found[made[1]]}}}`."
        )
    return found[made[0]]
