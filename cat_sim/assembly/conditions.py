"""Conditions such as `LEVEL == 3 & TYPE %in% c("MC", "CR")`: parsed, and never run as code.

They have R's meaning. A comparison with a missing value is neither true nor false, so neither it
nor its negation matches. That is Kleene's logic, held here as 0, 1/2 and 1.
"""

import operator
import re
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from cat_sim.arrays import Floats, Mask
from cat_sim.assembly.columns import Column
from cat_sim.data.attributes import Attributes
from cat_sim.errors import InputError, note

_TOKEN = re.compile(
    r"""(?:
        (?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)L?(?!\w)
      | ["\u201c\u201e](?P<text>[^"\u201c\u201d]*)["\u201c\u201d] | '(?P<single>[^']*)'
      | `(?P<quoted>[^`]+)` | (?P<name>[^\W\d][\w.]*)
      | (?P<sign>%in%|[=!<>]=|&&?|\|\|?|[<>!(),:\[\]])
      | (?P<stray>\w+|\S)
    )""",
    re.VERBOSE,
)
_KINDS = {"single": "text", "quoted": "name"}
_SIGNS = {"and": "&", "&&": "&", "or": "|", "||": "|", "not": "!", "in": "%in%"}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TRUTHS = {"TRUE": 1.0, "FALSE": 0.0}
_SHORT_TRUTHS = {"T": "TRUE", "F": "FALSE"}
_UNKNOWN = 0.5
_MAX_DEPTH = 50
_EXAMPLE = 'Write a condition such as LEVEL >= 3 & TYPE %in% c("MC", "CR").'


class _Token(NamedTuple):
    kind: str
    text: str


_END = _Token("end", "")


def matching(condition: str, table: Attributes, place: str) -> Mask:
    """Mark the rows of `table` for which the condition is true. Errors begin with `place`."""
    return _Parser(condition, table, place).evaluate() == 1


class _Parser:
    """Evaluates a condition by recursive descent, from the loosest operator to the tightest."""

    def __init__(self, condition: str, table: Attributes, place: str) -> None:
        self.condition, self.table, self.place = condition, table, place
        tokens = (_token(found, table) for found in _TOKEN.finditer(normalize("NFC", condition)))
        self.ahead = [_END, *reversed(list(tokens))]
        """The tokens that are still to be read. The next one is last."""

    def evaluate(self) -> Floats:
        truth = self._or(0)
        if self.ahead[-1] != _END:
            raise self._unexpected("&, | or the end")
        return truth

    def _or(self, depth: int) -> Floats:
        truth = self._and(depth)
        while self._skip("|"):
            truth = np.maximum(truth, self._and(depth))
        return truth

    def _and(self, depth: int) -> Floats:
        truth = self._term(depth)
        while self._skip("&"):
            truth = np.minimum(truth, self._term(depth))
        return truth

    def _term(self, depth: int) -> Floats:
        if depth > _MAX_DEPTH:
            raise self._error(f"is nested more than {_MAX_DEPTH} deep. Simplify it.")
        if self._skip("!"):
            return 1 - self._term(depth + 1)
        if self._skip("("):
            truth = self._or(depth + 1)
            self._expect(")")
            return truth
        if self._skip("is.na", "name"):
            self._expect("(")
            column = self._operand()
            self._expect(")")
            return self._for_each_row(column.missing)
        return self._comparison()

    def _comparison(self) -> Floats:
        left_token, left = self.ahead[-1], self._operand()
        if self._skip("%in%"):
            return self._for_each_row(self._among(left))
        if (sign := self.ahead[-1]).kind != "sign" or sign.text not in _COMPARISONS:
            if (truths := _truths(left)) is None or sign.kind == "stray":
                raise self._unexpected("a comparison such as ==")
            return self._for_each_row(np.where(np.isnan(truths), _UNKNOWN, truths))
        self.ahead.pop()
        right_token, right = self.ahead[-1], self._operand()
        compare, kinds = _COMPARISONS[sign.text], {left_token.kind, right_token.kind}
        ordering = sign.text not in ("==", "!=")
        # An id in quotes stays as it was typed: "1.10" is not "1.1".
        as_text = not ordering and ("text" in kinds or _is_code(left, right))
        values = (None, None) if as_text else (left.numbers, right.numbers)
        if "truth" in kinds:
            values = _truths(left), _truths(right)
        if values[0] is not None and values[1] is not None:
            unknown = np.isnan(values[0] + values[1])
            return self._for_each_row(np.where(unknown, _UNKNOWN, compare(values[0], values[1])))
        if ordering and "number" in kinds:
            token, column = (left_token, left) if left.numbers is None else (right_token, right)
            raise self._error(f"compares {token.text} with a number. {explain_not_numeric(column)}")
        unknown = left.not_available | right.not_available
        return self._for_each_row(np.where(unknown, _UNKNOWN, compare(left.texts, right.texts)))

    def _among(self, column: Column) -> Mask:
        """Read the list after `%in%`, and mark the cells that are in it."""
        if self._skip("["):
            closing = "]"
        elif self._skip("c", "name"):
            self._expect("(")
            closing = ")"
        else:
            return self._member(column)
        found = self._member(column)
        while self._skip(","):
            found = found | self._member(column)
        self._expect(closing)
        return found

    def _member(self, column: Column) -> Mask:
        """Read one value of a list, or a range such as 2:5, and mark the cells that match it."""
        if (token := self.ahead[-1]).kind not in ("number", "text", "truth", "na"):
            raise self._unexpected("a number, or text in quotes,")
        value = self._operand()
        if token.kind == "na":
            return column.not_available
        if token.kind == "truth" and (truths := _truths(column)) is not None:
            return truths == _TRUTHS[token.text]
        if token.kind != "number" or _is_code(column, value) or column.numbers is None:
            if not (found := column.texts == token.text).any():
                note(f"{self.place}: nothing has the value {token.text!r}. Check its spelling.")
            return found
        if not self._skip(":"):
            return column.numbers == float(token.text)
        if self.ahead[-1].kind != "number":
            raise self._unexpected("the end of the range")
        low, high = sorted((float(token.text), float(self.ahead.pop().text)))
        return (column.numbers >= low) & (column.numbers <= high) & (column.numbers % 1 == low % 1)

    def _operand(self) -> Column:
        if (token := self.ahead[-1]).kind not in ("name", "number", "text", "truth", "na"):
            raise self._unexpected("a column, a number, or text in quotes,")
        self.ahead.pop()
        if token.kind != "name":
            return Column(np.array([token.text], object))
        if self.ahead[-1] == _Token("sign", "("):
            raise self._error(f"calls {token.text}(), and conditions run no code. {_EXAMPLE}")
        try:
            return Column.of(self.table, token.text, self.place)
        except InputError as error:
            raise error.with_advice(f'Text goes in quotes, as in "{token.text}".') from None

    def _for_each_row(self, truth: Floats | Mask) -> Floats:
        return np.broadcast_to(truth.astype(float), len(self.table))

    def _skip(self, text: str, kind: str = "sign") -> bool:
        """Consume the next token if it is this one."""
        if found := self.ahead[-1] == _Token(kind, text):
            self.ahead.pop()
        return found

    def _expect(self, sign: str) -> None:
        if not self._skip(sign):
            raise self._unexpected(f"'{sign}'")

    def _unexpected(self, wanted: str) -> InputError:
        found = "ends" if self.ahead[-1] == _END else f"has {self.ahead[-1].text!r}"
        return self._error(f"{found} where {wanted} should come. {_EXAMPLE}")

    def _error(self, problem: str) -> InputError:
        shown = self.condition if len(self.condition) <= 80 else f"{self.condition[:80]}..."
        return InputError(f"{self.place}: the condition `{shown}` {problem}")


def explain_not_numeric(column: Column) -> str:
    """Say why a column of text cannot serve as numbers, and how to mend it."""
    texts = column.texts[~column.missing]
    odd = next(text for text in texts if not Column(np.array([text], object)).numeric)
    return f"It holds {odd!r}, which is no number. Correct that cell, or empty it."


def _is_code(one: Column, other: Column) -> bool:
    """Whether a value such as 1.10 is set beside a column that tells it from 1.1."""
    pairs = ((one, other), (other, one))
    return any(codes.has_codes and "." in value.texts[0] for codes, value in pairs)


def _token(found: re.Match[str], table: Attributes) -> _Token:
    kind = found.lastgroup or "stray"
    text = found[kind]
    if kind in ("name", "sign") and text in _SIGNS:
        return _Token("sign", _SIGNS[text])
    # As in R, a column that is called T or F hides the short form.
    if kind == "name" and text in _SHORT_TRUTHS and table.position(text) is None:
        text = _SHORT_TRUTHS[text]
    if kind == "name" and text in (*_TRUTHS, "NA"):
        return _Token("na" if text == "NA" else "truth", text)
    return _Token(_KINDS.get(kind, kind), text)


def _truths(column: Column) -> Floats | None:
    """Read a column of TRUE and FALSE, T and F, or 1 and 0 as numbers. Any other gives None."""
    codes = _TRUTHS | {"T": 1.0, "F": 0.0, "1": 1.0, "0": 0.0}
    truths = np.array([codes.get(text.upper(), np.nan) for text in column.texts])
    return truths if (np.isnan(truths) == column.missing).all() else None
