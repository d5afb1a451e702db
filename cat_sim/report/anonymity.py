"""A report is made to be passed on, so it names no student unless the scenario asks for that."""

import re
from collections.abc import Hashable

import pandas as pd

from cat_sim.report.results import Results

# A run folder stores its notes as text, so those that name students are known by their words.
_NAMING_NOTES = {
    r"these (students have several rows, of which the \w+ counts): .*(\. If they)": r"some \1\2",
    r"these (students, whose values are empty): .*": r"some \1.",
    r": ['\"].*['\"] (are read as two (students|values)\.)": r": two like spellings \1",
}


def without_ids(note: str) -> str:
    """A note for a page. The terminal and the manifest keep the ids, by which a file is mended."""
    for pattern, replacement in _NAMING_NOTES.items():
        note = re.sub(pattern, replacement, note, flags=re.DOTALL)
    return note


def shows_ids(results: Results) -> bool:
    return results.scenario.get("show_ids") is True


def student_names(results: Results, rows: pd.DataFrame, by: str = "student") -> dict[Hashable, str]:
    """Each value of the column `by` -> what the page calls that student: a number, or their id."""
    students = rows.drop_duplicates(by)
    names = students["student"] if shows_ids(results) else range(1, len(students) + 1)
    return {key: f"Student {name}" for key, name in zip(students[by], names, strict=True)}
