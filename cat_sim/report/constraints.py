"""The audit of a run's tests: how each constraint and exposure cap was kept."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from cat_sim.report.page import Caveat, Headline, Part
from cat_sim.report.results import Results, longest_tests, where
from cat_sim.report.tables import Entry, ReportTable, Row
from cat_sim.report.wording import SHARE, count, number, paragraph, quote, quote_list, sentence

_MAX_UNFOLDED = 12


def constraints(results: Results) -> Iterator[Part]:
    """Say whether the tests keep their constraints and caps, and tabulate each strategy's."""
    rows = audit_rows(results)
    is_cap = rows["kind"] == "cap"
    if len(rows[~is_cap]):
        yield from _constraint_findings(results, rows[~is_cap])
    if broken := _broken(rows[is_cap]):
        names = quote_list(dict.fromkeys(row.name for row in broken), 3)
        yield Caveat(f"the exposure cap of {names} does not hold")
        if results.study != "cold_start":  # That tells of every cap under its item pool.
            worst = broken[0]
            told = (
                f"the exposure cap of {quote(worst.name)} is {SHARE.limit(worst.max)}, but one "
                f"item reaches {SHARE.text(worst.highest)} of the students"
            )
            yield paragraph(sentence(results.setting(worst.cell), told), _others(broken))
    worst = [(row.cell, row.name) for row in _broken(rows)[:1]]
    for (cell, name), own in rows.groupby(["cell", "name"], sort=False):
        # A sweep has many of these tables, so only the one with the worst breach stays open.
        in_sweep = len(results.cells) > 1 and (cell, name) not in worst
        yield _table(f"{quote(name)} {results.setting(cell)}".strip(), own, in_sweep)


def audit_rows(results: Results) -> pd.DataFrame:
    """Return the rows of constraints.csv for each strategy's longest test."""
    return longest_tests(results.table("constraints").fillna({"description": ""}))


def _constraint_findings(results: Results, rows: pd.DataFrame) -> Iterator[str]:
    if not (broken := _broken(rows)):
        names = list(rows["name"].unique())
        cut_short = where(results.summary, metric="out_of_time", name=names)["mean"].any()
        unless = "or would have if its time had not run out" if cut_short else ""
        yield Headline(
            sentence(f"every test of {quote_list(names)} keeps all its constraints", unless)
        )
        return
    worst, whose = broken[0], quote_list(dict.fromkeys(row.name for row in broken), 3)
    which = f"the constraint {quote(worst.description or worst.constraint)}"
    several = len({row.constraint for row in broken}) > 1
    share = SHARE.text(1 - worst.met)
    most = f"up to {share}" if broken[1:] else share
    yield Caveat(
        f"some tests of {whose} break constraints"
        if several
        else f"{most} of the tests of {whose} break {which}"
    )
    told = f"{share} of the tests of {quote(worst.name)} break {which}"
    yield paragraph(sentence(results.setting(worst.cell), told), _others(broken))


def _broken(rows: pd.DataFrame) -> list[Any]:
    """List the rows that some tests break, with the worst first."""
    return list(rows[rows["met"] < 1].sort_values("met", kind="stable").itertuples())


def _others(broken: list[Any]) -> str:
    return f"The tables show {count(len(broken) - 1, 'other')} like it." if broken[1:] else ""


def _table(whose: str, own: pd.DataFrame, folded: bool) -> ReportTable:
    kept = int((own["met"] == 1).sum())
    rows: list[Row] = []
    # The broken ones come first, so that a long blueprint cannot push them off the page.
    for row in own.sort_values("met", kind="stable").itertuples():
        verdict = SHARE.text(row.met) if row.kind != "cap" else "yes" if row.met else "no"
        rows.append(
            [
                str(row.constraint),
                str(row.description) if row.description != row.constraint else "",
                _range(row.min, row.max),
                _range(row.lowest, row.highest),
                _range(row.mean, row.mean),
                Entry(verdict, tone="good" if row.met == 1 else "bad"),
            ]
        )
    caption = paragraph(
        "“Seen” runs from the lowest count in any test to the highest, and “Kept” is the share of "
        "tests that keep the constraint.",
        "For a cap, “Seen” runs over the items' exposures. It is kept if chance explains any "
        "excess."
        if (own["kind"] == "cap").any()
        else "",
    )
    title = f"{whose} always keeps {kept} of its {len(own):,} constraints"
    if len(own) == 1:
        title = f"{whose} {'always keeps' if kept else 'does not always keep'} its constraint"
    header = ["Constraint", "Meaning", "Allowed", "Seen", "Mean", "Kept"]
    folded |= kept == len(own) > _MAX_UNFOLDED
    return ReportTable.of(title, header, rows, 2, caption, "constraints.csv", folded)


def _range(low: float, high: float) -> str:
    """Write a range, either end of which may be infinite or unknown."""
    if math.isfinite(low) and math.isfinite(high):
        return number(low, 4) if low == high else f"{number(low, 4)} to {number(high, 4)}"
    if math.isfinite(low):
        return f"at least {number(low, 4)}"
    return f"at most {number(high, 4)}" if math.isfinite(high) else ""
