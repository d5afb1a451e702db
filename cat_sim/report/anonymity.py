"""A report is made to be passed on, so its notes name no student unless the scenario asks."""

import re

# A run folder stores its notes as text, so those that name students are known by their words.
# tests/report/test_anonymity.py fails if a reader's note is reworded and no longer matches.
_NOTES_WITH_IDS = {
    r"these (students have several rows, of which the \w+ counts): .*(\. If they)": r"some \1\2",
    r"these (students, whose values are empty): .*": r"some \1.",
    r": ['\"].*['\"] (are read as two (students|values)\.)": r": two like spellings \1",
}


def without_ids(note: str) -> str:
    """Reword a note for a page. The terminal and the manifest keep the ids, to mend a file by."""
    for pattern, replacement in _NOTES_WITH_IDS.items():
        note = re.sub(pattern, replacement, note, flags=re.DOTALL)
    return note
