"""The exports of other programs. To support another one, add an entry to `RESPONSES`."""

import re
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc

from cat_sim.data.readers.answers.scoring import NO_ANSWER, RIGHT, WRONG
from cat_sim.data.tables.names import MOODLE_QUESTION, slugify
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing

_QUALTRICS_TRIAL = r"(?is).*(preview|test|spam).*|(1|2|8|9|12|17)([.,]0+)?"
"""The values of Qualtrics' `Status` for previews, tests and spam, in words or in numbers."""
_QUALTRICS_COLUMNS = (
    r"(?i)(Start|End|Recorded).?Date|Status|IP.?Address|Progress|Duration\W.*|Finished|SC0"
    r"|Response.?(Id|Set)|Recipient.*|External.*Reference|Location.?(Latitude|Longitude|Accuracy)"
    r"|Distribution.?Channel|User.?Language|Q_(Recaptcha|RelevantID|BallotBox|Total|DataPolicy).*"
    r"|.*_((?-i:TEXT|DO|DO_.*)|NPS_GROUP|(First|Last).Click|Page.Submit|Click.Count|Browser|Version"
    r"|Operating.System|Resolution)"
)
_KC_COLUMN = re.compile(r"(?i)KC ?[(\uff08](.+)[)\uff09]")
"""DataShop calls concepts knowledge components, and has several models of them."""
_AUTOMATIC_KC_MODELS = ("Single-KC", "Unique-step")


@dataclass(frozen=True)
class ExportLayout:
    """How one program's export differs from a plain table of answers."""

    name: str = ""
    known_by: str = ""
    """The slugs of headers that such a file always has, with spaces between."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The header for each role, where the usual names do not tell. `a + b` joins two columns."""
    codes: Mapping[str, int] = field(default_factory=dict)
    """The score that each code stands for."""
    question: str = ""
    """A pattern for the headers of a quiz's questions, with the groups `item` and `marks`."""
    scores_beside: bool = False
    """Whether a question's scores are in the next column, whose header is its marks."""
    no_items: str = ""
    """A pattern for the headers of a wide file that are the program's own, and no items."""
    version: str = ""
    """The column that tells which version of a quiz a student had."""
    tidy: Callable[[Table], Table] = lambda table: table
    """Mends the rows and columns before they are read."""
    time_unit: str | None = None


def layout_of(header: list[str], layouts: Iterable[ExportLayout]) -> ExportLayout:
    """Return the first layout that the header fits, or else that of a plain table."""
    slugs = set(map(slugify, header))
    for layout in layouts:
        questions = (re.fullmatch(layout.question, name, re.DOTALL) for name in header)
        if slugs.issuperset(layout.known_by.split()) and (not layout.question or any(questions)):
            return layout
    return ExportLayout()


def without_averages(table: Table, questions: Container[int]) -> Table:
    """Drop a quiz export's last rows, which have a label and a grade in place of a student."""
    average = table.apply(lambda text: bool(re.match(r"(?i)(overall|group) average", text)), 0)
    others = [at for at in range(len(table.header)) if at not in questions]
    details = sum((table.filled(at) for at in others), np.zeros(len(table), int))
    foot = np.logical_and.accumulate(details[::-1] <= 2)[::-1]
    if not foot.all() and details[~foot].min() > 3:
        average |= foot
    if average.all():
        raise InputError(f"{table.source} has averages but no attempts. Export it again.")
    return table.where(~average)


def default_kc_model(table: Table) -> str | None:
    """Return the header of DataShop's default model, or else of the first that a person made."""
    found = {
        match[1]: name
        for at, name in enumerate(table.header)
        if (match := _KC_COLUMN.fullmatch(name)) and table.filled(at).any()
    }
    made = [model for model in found if model not in _AUTOMATIC_KC_MODELS]
    if "Default" in made or not made:
        return found.get("Default")
    if len(made) > 1:
        table.note(
            f"the concepts are those of {found[made[0]]!r}. For another model, "
            f"set `columns: {{concept: {found[made[1]]}}}`."
        )
    return found[made[0]]


def _tidy_datashop(table: Table) -> Table:
    """Join the columns of each model into one, in which `add~~carry` is two concepts."""
    models: dict[str, list[int]] = {}
    for at, name in enumerate(table.header):
        if match := _KC_COLUMN.fullmatch(name):
            models.setdefault(match[1], []).append(at)
    columns = [*table.columns]
    for first, *others in models.values():
        if others:
            joined = pc.binary_join_element_wise(*(columns[at] for at in (first, *others)), "~~")
            single = pc.replace_substring_regex(joined, "(~~)+", "~~")
            columns[first] = pc.replace_substring_regex(single, "^~~|~~$", "")
    dropped = {at for _, *others in models.values() for at in others}
    kept = [at for at in range(len(columns)) if at not in dropped]
    return replace(table, columns=columns).only(kept)


def _tidy_qualtrics(table: Table) -> Table:
    """Drop the further header rows, and the previews, tests and spam."""
    # In place of a date, the row of the questions' texts has words, and the next an internal id.
    heading, trial = np.zeros((2, len(table)), bool)
    for row, text in enumerate(table.columns[table.slugs.index("startdate")][:2].to_pylist()):
        heading[row] = bool(re.fullmatch(r"\D+|.*ImportId.*", text))
    heading[0] |= heading.any()
    if "status" in table.slugs:
        status = table.slugs.index("status")
        trial = table.apply(lambda text: bool(re.fullmatch(_QUALTRICS_TRIAL, text)), status)
    if (heading | trial).all():
        raise InputError(
            f"{table.source} has no responses but previews, tests and spam. To read those, remove "
            "its column 'Status'."
        )
    if rows := listing(table.rows[trial & ~heading]):
        table.note(f"these rows are previews, tests or spam, and are left out: {rows}.")
    return table.where(~(heading | trial))


_UNMARKED = dict.fromkeys(("-", "requires grading", "not yet graded"), NO_ANSWER)
_OUTCOMES = {"correct": RIGHT, "incorrect": WRONG, "hint": WRONG, "unknown": NO_ANSWER}
_STEPS = {"item": "Problem Name + Step Name"}
_SEQUENCES = {"student": "uid", "correct": "responses", "seconds": "usetimes"}

RESPONSES = (
    ExportLayout("Moodle", question=MOODLE_QUESTION.pattern, codes=_UNMARKED),
    ExportLayout(
        "Canvas", "ncorrect nincorrect", question=r"(?P<item>\d+):(\s.*)?", scores_beside=True
    ),
    ExportLayout(
        "ZipGrade",
        "prikey1",
        question=r"(?i)Mark(?P<item>\d+)",
        codes={"c": RIGHT, "x": WRONG},
        version="keyversion",
    ),
    ExportLayout(
        "Qualtrics",
        "responseid startdate enddate",
        {"student": "ResponseId"},
        no_items=_QUALTRICS_COLUMNS,
        tidy=_tidy_qualtrics,
    ),
    ExportLayout(
        "pyKT",
        "uid questions responses",
        _SEQUENCES | {"item": "questions", "concept": "concepts"},
        time_unit="ms",
    ),
    ExportLayout(
        "pyKT", "uid concepts responses", _SEQUENCES | {"item": "concepts"}, time_unit="ms"
    ),
    ExportLayout("py-irt", "subjectid", question=r"responses\.(?P<item>.+)"),
    ExportLayout(
        "DataShop steps",
        "problemname stepname firstattempt",
        _STEPS | {"correct": "First Attempt", "order": "First Transaction Time"},
        _OUTCOMES,
        tidy=_tidy_datashop,
    ),
    ExportLayout(
        "DataShop transactions",
        "problemname stepname outcome",
        _STEPS | {"correct": "Outcome", "order": "Time"},
        _OUTCOMES,
        tidy=_tidy_datashop,
    ),
    ExportLayout(
        "KDD Cup 2010",
        "problemname stepname correctfirstattempt",
        _STEPS | {"correct": "Correct First Attempt", "order": "First Transaction Time"},
        tidy=_tidy_datashop,
    ),
)
