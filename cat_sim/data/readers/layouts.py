"""The files that other programs write. Another one is another entry here."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from cat_sim.data.readers import exports
from cat_sim.data.readers.names import MOODLE_QUESTION, key_of
from cat_sim.data.readers.table import Table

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
        tidy=exports.respondents,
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
        tidy=exports.with_knowledge_components,
    ),
    Layout(
        "DataShop transactions",
        "problemname stepname outcome",
        _STEPS | {"correct": "Outcome", "order": "Time"},
        _OUTCOMES,
        tidy=exports.with_knowledge_components,
    ),
    Layout(
        "KDD Cup 2010",
        "problemname stepname correctfirstattempt",
        _STEPS | {"correct": "Correct First Attempt", "order": "First Transaction Time"},
        tidy=exports.with_knowledge_components,
    ),
)

BANKS = (
    Layout("catR's graded response model", "betaj1", item_model="graded"),
    Layout("catR's partial credit model", "deltaj1", item_model="gpcm"),
)


def layout_of(header: list[str], layouts: Iterable[Layout]) -> Layout:
    """The first that the header fits, or else one that says nothing."""
    keys = set(map(key_of, header))
    for layout in layouts:
        asks = (re.fullmatch(layout.question, name, re.DOTALL) for name in header)
        if keys.issuperset(layout.known_by.split()) and (not layout.question or any(asks)):
            return layout
    return Layout()
