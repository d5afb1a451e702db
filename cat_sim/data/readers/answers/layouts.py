"""The rows and columns of other programs' exports that need work before they are read."""

import re
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc

from cat_sim.data.tables.names import MOODLE_QUESTION, slugify
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note

_NO_RESPONDENT = ("1", "2", "8", "9", "12", "17")
"""The values of Qualtrics' `Status` for previews, tests and spam."""
_KC = re.compile(r"(?i)KC ?[(\uff08](.+)[)\uff09]")
_AUTOMATIC_KC_MODELS = ("Single-KC", "Unique-step")


def respondents(table: Table) -> Table:
    """A Qualtrics export without its further header rows, previews, tests and spam."""
    # In place of a date, the row of the questions' texts has words, and the next an internal id.
    heading = np.zeros(len(table), bool)
    for row, text in enumerate(table.columns[table.slugs.index("startdate")][:2].to_pylist()):
        heading[row] = bool(re.fullmatch(r"\D+|.*ImportId.*", text))
    heading[0] |= heading.any()
    trial = np.zeros(len(table), bool)
    if "status" in table.slugs:
        which, texts = table.distinct(table.slugs.index("status"))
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


def without_averages(table: Table, questions: Container[int]) -> Table:
    """A quiz export ends in rows with only a label and a grade, where others have a student."""
    which, texts = table.distinct(0)
    average = np.array([bool(re.match(r"(?i)(overall|group) average", t)) for t in texts])[which]
    details = np.sum(
        [table.filled(at) & (at not in questions) for at in range(len(table.slugs))], 0
    )
    foot = np.logical_and.accumulate(details[::-1] <= 2)[::-1]
    if not foot.all() and details[~foot].min() > 3:
        average |= foot
    if average.all():
        raise InputError(f"{table.source} has averages but no attempts. Export it again.")
    return table.where(~average)


UNKNOWN, NO_ANSWER, WRONG, RIGHT = -2, -1, 0, 1


@dataclass(frozen=True)
class Layout:
    name: str = ""
    known_by: str = ""
    """Headers that such a file has, as `key_of` spells them."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Role -> header, where the usual names do not tell. `a + b` joins two columns."""
    codes: Mapping[str, int] = field(default_factory=dict)
    """The score that each code stands for."""
    question: str = ""
    """A pattern for the headers of a wide file's items, with the groups `item` and `marks`."""
    scores_beside: bool = False
    """A question's scores are in the next column, under its marks."""
    no_items: str = ""
    """A pattern for the headers of a wide file that are the program's own, and no items."""
    version: str = ""
    """The column that tells which version of a quiz a student had."""
    tidy: Callable[[Table], Table] = lambda table: table
    """Mends what such a file does differently from a plain table."""
    item_model: str | None = None
    time_unit: str | None = None


_UNMARKED = dict.fromkeys(("-", "requires grading", "not yet graded"), NO_ANSWER)
_OUTCOMES = {"correct": RIGHT, "incorrect": WRONG, "hint": WRONG, "unknown": NO_ANSWER}
_STEPS = {"item": "Problem Name + Step Name"}
_SEQUENCES = {"student": "uid", "correct": "responses", "seconds": "usetimes"}
_QUALTRICS = (
    r"(?i)(Start|End|Recorded).?Date|Status|IP.?Address|Progress|Duration\W.*|Finished|SC0"
    r"|Response.?(Id|Set)|Recipient.*|External.*Reference|Location.?(Latitude|Longitude|Accuracy)"
    r"|Distribution.?Channel|User.?Language|Q_(Recaptcha|RelevantID|BallotBox|Total|DataPolicy).*"
    r"|.*_((?-i:TEXT|DO|DO_.*)|NPS_GROUP|(First|Last).Click|Page.Submit|Click.Count|Browser|Version"
    r"|Operating.System|Resolution)"
)

RESPONSES = (
    Layout("Moodle", question=MOODLE_QUESTION.pattern, codes=_UNMARKED),
    Layout("Canvas", "ncorrect nincorrect", question=r"(?P<item>\d+):(\s.*)?", scores_beside=True),
    Layout(
        "ZipGrade",
        "prikey1",
        question=r"(?i)Mark(?P<item>\d+)",
        codes={"c": RIGHT, "x": WRONG},
        version="keyversion",
    ),
    Layout(
        "Qualtrics",
        "responseid startdate enddate",
        {"student": "ResponseId"},
        no_items=_QUALTRICS,
        tidy=respondents,
    ),
    Layout(
        "pyKT",
        "uid questions responses",
        _SEQUENCES | {"item": "questions", "concept": "concepts"},
        time_unit="ms",
    ),
    Layout("pyKT", "uid concepts responses", _SEQUENCES | {"item": "concepts"}, time_unit="ms"),
    Layout("py-irt", "subjectid", question=r"responses\.(?P<item>.+)"),
    Layout(
        "DataShop steps",
        "problemname stepname firstattempt",
        _STEPS | {"correct": "First Attempt", "order": "First Transaction Time"},
        _OUTCOMES,
        tidy=with_knowledge_components,
    ),
    Layout(
        "DataShop transactions",
        "problemname stepname outcome",
        _STEPS | {"correct": "Outcome", "order": "Time"},
        _OUTCOMES,
        tidy=with_knowledge_components,
    ),
    Layout(
        "KDD Cup 2010",
        "problemname stepname correctfirstattempt",
        _STEPS | {"correct": "Correct First Attempt", "order": "First Transaction Time"},
        tidy=with_knowledge_components,
    ),
)

BANKS = (
    Layout("catR's graded response model", "betaj1", item_model="graded"),
    Layout("catR's partial credit model", "deltaj1", item_model="gpcm"),
)


def layout_of(header: list[str], layouts: Iterable[Layout]) -> Layout:
    """The first that the header fits, or else one that says nothing."""
    keys = set(map(slugify, header))
    for layout in layouts:
        asks = (re.fullmatch(layout.question, name, re.DOTALL) for name in header)
        if keys.issuperset(layout.known_by.split()) and (not layout.question or any(asks)):
            return layout
    return Layout()
