"""What a user can say about their files, where the files alone leave doubt."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from cat_sim.data.options import Options
from cat_sim.errors import InputError, listing


def _as_texts(values: Any) -> Any:
    """One value stands for a list of one. YAML reads `true` as a boolean and `null` as None."""
    if isinstance(values, str) and "," in values:
        raise ValueError(f"write [{values}] for several values, or ['{values}'] for one.")
    listed = values if isinstance(values, list | tuple) else [values]
    return [str(v) if isinstance(v, bool) else "" if v is None else v for v in listed]


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


def code_of(text: str) -> str:
    """One spelling of an answer's code, so that `1,0` is `1` and `True` is `true`."""
    code = text.strip().casefold()
    if "_" in code:  # Python alone reads 0_1 as a number.
        return code
    try:
        return repr(float(code.replace(",", ".")) + 0.0).removesuffix(".0")
    except ValueError:
        return code


class ReadOptions(Options):
    """How to read response, Q-matrix and bank files."""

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
    right: Texts = ()
    """The codes of a right answer, if not 1 and TRUE. Without 1 here, `wrong` replaces 0 too."""
    wrong: Texts = ()
    """The codes of a wrong answer, besides 0 and FALSE. `""` is an empty cell."""
    missing: Texts = ()
    """The codes of no answer, besides an empty cell and NA."""
    pass_mark: float | None = Field(default=None, gt=0)
    """The least score that counts as right. In a Moodle export, a share of the item's marks."""
    encoding: str | None = None
    """The encoding of text files, where it is not UTF-8, UTF-16 or Windows-1252."""
    sheet: str | None = None
    """The sheet of a workbook that holds the responses."""
    qmatrix_sheet: str | None = None
    """The sheet of a workbook that holds the Q-matrix."""
    bank_sheet: str | None = None
    """The sheet of a workbook that holds the bank."""
    scaling: float = Field(default=1.0, gt=0, le=10)
    """The constant D that a bank's logits are multiplied by: 1.702 for the normal metric."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            codecs.encode("", encoding or "utf-8").decode(encoding or "utf-8")
        except (LookupError, TypeError) as error:
            raise ValueError(f"there is no encoding '{encoding}'. Try utf-8 or cp1250.") from error
        return encoding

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
        return self


DEFAULTS = ReadOptions()


@contextmanager
def placing_options(hint: str) -> Iterator[None]:
    """An error that names a reading option also says where to give it. `hint` takes its name."""
    try:
        yield
    except InputError as error:
        named = [
            key for key in re.findall(r"`(\w+)", str(error)) if key in ReadOptions.model_fields
        ]
        if not named:
            raise
        raise InputError(f"{error} {hint.format(named[0])}") from None
