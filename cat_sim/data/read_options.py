"""What a user can say about their files, where the files alone leave doubt."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import pandas as pd
from pydantic import (
    BeforeValidator,
    Field,
    GetPydanticSchema,
    PlainSerializer,
    TypeAdapter,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from cat_sim.data.bank import MAX_SCORE
from cat_sim.data.numerals import code_of
from cat_sim.data.options import InputPath, Options
from cat_sim.errors import InputError, listing, suggestion


def _as_texts(values: Any) -> Any:
    """Take one value as a list of one, and undo YAML's reading of `true` and `null`."""
    if isinstance(values, str) and "," in values:
        raise ValueError(f"write [{values}] for several values, or ['{values}'] for one.")
    listed = values if isinstance(values, list | tuple) else [values]
    return [str(v) if isinstance(v, bool) else "" if v is None else v for v in listed]


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


def _path_or_frame(value: Any, as_path: ValidatorFunctionWrapHandler) -> Any:
    return value if isinstance(value, pd.DataFrame) else as_path(value)


def _describe_frame(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return f"<DataFrame of {len(value)} rows and {value.shape[1]} columns>"
    return value


TableSource = Annotated[
    Path | pd.DataFrame,
    GetPydanticSchema(lambda _, schema_of: schema_of(InputPath)),
    WrapValidator(_path_or_frame),
    PlainSerializer(_describe_frame),
]


def _id_or_file(value: Any, as_text: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    if isinstance(value, pd.DataFrame):
        return value
    key = value if isinstance(value, Path) else as_text(value)
    if isinstance(key, dict):
        return key
    path = TypeAdapter(InputPath).validate_python(key, context=info.context)
    return path if isinstance(key, Path) or path.is_file() else key


Key = Annotated[
    str | dict[str, tuple[str, ...]] | Path | pd.DataFrame,
    GetPydanticSchema(lambda _, schema_of: schema_of(str | dict[str, Texts])),
    WrapValidator(_id_or_file),
    PlainSerializer(_describe_frame),
]
"""A row's id, each item's right options, or a table of them."""


class TableOptions(Options):
    """The options that any table of the user's may need."""

    roles: ClassVar[tuple[str, ...]] = ()
    """What `columns` can name. `a#` is a, a1, a2 and so on."""
    aliases: ClassVar[dict[str, str]] = {}

    columns: dict[str, Texts] = Field(default_factory=dict)
    """Role -> header or position, such as `{student: subj, item: word}`. It overrides any guess."""
    header: bool | None = None
    """False for files without a header, whose columns are then named by position, from 1."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """The unit of times taken. It is seconds, unless the header or the layout names another."""
    encoding: str | None = None
    """The encoding of text files, where it is not UTF-8, UTF-16 or Windows-1252."""
    sheet: str | None = None
    """The sheet of a workbook that holds the responses, or the times."""

    @field_validator("columns")
    @classmethod
    def _known_roles(cls, columns: dict[str, Texts]) -> dict[str, Texts]:
        columns = {cls.aliases.get(role, role): headers for role, headers in columns.items()}
        for role, headers in columns.items():
            if not {role, re.sub("[0-9]*$", "#", role, count=1)} & set(cls.roles):
                advice = suggestion(role, (known.rstrip("#") for known in cls.roles))
                raise ValueError(f"there is no role '{role}'. Write {{ROLE: HEADER}}. {advice}")
            if not headers:
                raise ValueError(f"the role '{role}' has no column. Name one.")
        return columns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            codecs.encode("", encoding or "utf-8").decode(encoding or "utf-8")
        except (LookupError, TypeError) as error:
            raise ValueError(f"there is no encoding '{encoding}'. Try utf-8 or cp1250.") from error
        return encoding

    def named(self, *roles: str) -> dict[str, tuple[str, ...]]:
        """Return the headers that `columns`, or an option such as `item_column`, gives roles."""
        single = {role: (one,) for role in roles if (one := getattr(self, f"{role}_column", None))}
        return single | {role: self.columns[role] for role in roles if role in self.columns}


class LogOptions(TableOptions):
    """How to read a trace, measured times or a request log."""

    roles = ("time", "date", "student", "kind", "latency", "status", "count")
    aliases: ClassVar = {"seconds": "latency", "path": "kind"}

    where: dict[str, Texts] = Field(default_factory=dict)
    """Column or role -> one value or several. Only the rows that have them are read."""
    log_format: str | None = Field(default=None, max_length=5000)
    """A request log's format, as nginx's `log_format` or Apache's `LogFormat` has it."""


class Ability(Options):
    """A normal population, on the scale of a bank's parameters."""

    mean: float = Field(default=0.0, ge=-1e6, le=1e6)
    """The mean ability."""
    sd: float = Field(default=1.0, ge=1e-6, le=1e6)
    """The standard deviation of ability."""


class ReadOptions(TableOptions):
    """How to read response, Q-matrix and bank files.

    A clean file needs no option. Where a file leaves doubt, the error names the option to set.
    An option that takes a list also takes a single value.

    Example:
        >>> cat_sim.ReadOptions(missing=[8, 9], columns={"student": "Pupil"}).missing
        ('8', '9')
    """

    roles = (
        *("student", "item", "items", "correct", "seconds", "order", "concept", "passage"),
        *("model", "a#", "b#", "c", "d#", "g", "u"),
    )
    aliases: ClassVar = {"score": "correct", "answer": "correct", "lower": "g", "upper": "u"}

    attempts: Literal["first", "last"] = "first"
    """Which answer counts when a student answered an item more than once."""
    layout: Literal["long", "wide"] | None = None
    """Responses have a row per answer (long) or per student (wide). The header usually tells."""
    student_column: str | None = None
    """The column of student ids."""
    item_column: str | None = None
    """The column of item ids, in long responses, and in a Q-matrix or bank that has it."""
    correct_column: str | None = None
    """The column of answers, in long responses."""
    seconds_column: str | None = None
    """The column of seconds taken over each answer, in long responses."""
    order_column: str | None = None
    """The column of dates or numbers that puts a student's attempts in order."""
    concept_column: str | None = None
    """The column of concepts, in a long Q-matrix, or in long responses without a Q-matrix."""
    ignore_columns: Texts = ()
    """Columns to leave out, such as a total score."""
    only_columns: Texts = ()
    """The item columns of a wide file, as names or patterns such as `Q*`. No other is an item."""
    scores: Texts = ()
    """The answers in words, from the lowest to the highest: `[Disagree, Neutral, Agree]`."""
    key: Key | None = None
    """The id of the row that holds the right options, a file that does, or item -> option."""
    right: Texts = ()
    """The codes of a right answer, if not 1 and TRUE. Without 1 here, `wrong` replaces 0 too."""
    wrong: Texts = ()
    """The codes of a wrong answer, besides 0 and FALSE. `""` is an empty cell."""
    missing: Texts = ()
    """The codes of no answer, besides an empty cell and NA."""
    pass_mark: float | None = Field(default=None, gt=0)
    """The least score that counts as right. In a Moodle export, a share of the item's marks."""
    lowest_score: int = Field(default=0, ge=-100, le=100)
    """The code of the lowest score: 1 for a scale that is coded from 1."""
    reverse: Texts = ()
    """Items that are worded the other way round, so that their highest code is the lowest score."""
    item_model: Literal["rasch", "2pl", "3pl", "graded", "gpcm"] | None = None
    """The response model to calibrate or draw (2pl by default), or of a bank that leaves doubt."""
    first_id: int | None = Field(default=None, ge=0, le=1)
    """The id of the first row of a Q-matrix or bank without ids: 0 or 1."""
    qmatrix_sheet: str | None = None
    """The sheet of a workbook that holds the Q-matrix."""
    bank_sheet: str | None = None
    """The sheet of a workbook that holds the bank."""
    scaling: float = Field(default=1.0, gt=0, le=10)
    """The constant D that a bank's logits are multiplied by: 1.702 for the normal metric."""
    ability: Ability | None = None
    """The population on a bank's scale. It sets the prior and synthetic students."""
    attributes: TableSource | None = None
    """A table with an item id and any other columns, such as a content area or a passage."""
    passages: TableSource | None = None
    """A table with a passage id and any other columns."""
    students: TableSource | None = None
    """A table with a student id and covariates, beside any that the responses have."""

    @model_validator(mode="after")
    def _one_meaning_for_each_code(self) -> Self:
        right, wrong, missing = (
            set(map(code_of, codes)) for codes in (self.right, self.wrong, self.missing)
        )
        if twice := sorted(right & wrong | right & missing | wrong & missing):
            raise ValueError(
                f"the code {listing(map(repr, twice))} has two meanings. "
                "List it under only one of `right`, `wrong` and `missing`."
            )
        if self.scores:
            self._check_scale(missing)
        return self

    def _check_scale(self, missing: set[str]) -> None:
        scale = Counter(map(code_of, self.scores))
        if twice := [code for code, count in scale.items() if count > 1 or code in missing]:
            raise ValueError(
                f"the code {listing(map(repr, twice))} has two meanings. "
                "List it once, under either `scores` or `missing`."
            )
        if not 2 <= len(scale) <= MAX_SCORE + 1:
            raise ValueError(
                f"`scores` needs 2 to {MAX_SCORE + 1} answers. List the whole scale, from the "
                "lowest to the highest."
            )
        if self.key is not None:
            raise ValueError("`scores` and `key` cannot go together. Remove one.")


DEFAULTS = ReadOptions.model_construct()  # Validating it would build the schema on import.


@contextmanager
def option_hints(hint: str) -> Iterator[None]:
    """Add `hint` to any error that a reading option solves, with the option's name for `{}`."""
    try:
        yield
    except InputError as error:
        if error.option is None:
            raise
        raise error.with_advice(hint.format(error.option)) from None
