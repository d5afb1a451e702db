"""How the pool is used: its exposure, and the information that it has to give."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from cat_sim.report import plots
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.cold_start.costs import metric_range, trade_off
from cat_sim.report.comparison import RivalComparison
from cat_sim.report.constraints import audit_rows
from cat_sim.report.page import Caveat, Chart, Headline, Part
from cat_sim.report.plots import MAX_PANELS, Marks, Subplot
from cat_sim.report.results import END, Results, longest_tests, where
from cat_sim.report.wording import (
    SHARE,
    Quantity,
    Value,
    and_list,
    count,
    left_out,
    number,
    paragraph,
    quote,
    sentence,
)

_PEAK = "max_exposure"
_MAX_CAPS_TOLD = 3


class _Cap(NamedTuple):
    """A strategy's exposure cap, and how its longest test kept it."""

    name: str
    setting: str
    limit: float
    peak: Value | None
    worst: Any
    """Its row of conditional.csv with the highest exposure, or None."""
    broken: Any
    """The first of its rows of constraints.csv in which the cap does not hold, or None."""
    is_audited: bool

    def __str__(self) -> str:
        text = f"{quote(self.name)} has an exposure cap of {SHARE.limit(self.limit)}"
        if self.broken and self.broken.constraint == "exposure":
            reach = SHARE.text(self.broken.highest)
            text += f", which does not hold: its most used item reaches {reach} of all students"
        elif self.broken:
            text += ", which does not hold in every band of ability: in one, an item reaches "
            text += f"{SHARE.text(self.broken.highest)} of the students"
        elif self.peak:
            text += f": its most used item reaches {SHARE.text(self.peak.mean)} of all students"
            if self.peak.mean > self.limit:
                text += (
                    " (an excess that chance explains)" if self.is_audited else " (over the cap)"
                )
        if worst := self.worst:
            text += f", and at worst one item reaches {SHARE.text(worst.mean)} of the "
            text += (
                f"{count(worst.n, 'student')} with a true ability near {number(worst.ability, 2)}"
            )
        return sentence(self.setting, text)


def exposure(comparison: RivalComparison) -> Iterator[Part]:
    results, caps = comparison.results, _caps(comparison.results)
    overall = ""
    if comparison.main != _PEAK and len(caps) < len(results.names) * len(results.cells):
        overall = metric_range(comparison, _PEAK, comparison.k)
    measured = list(where(results.summary, metric=_PEAK)["cell"])
    askable = min(where(results.table("replay"), cell=measured).get("share", ()), default=1)
    if askable < 0.99 and (overall or caps):
        yield paragraph(
            overall,
            f"A replayed student could be asked only {SHARE.text(askable)} of the bank, so this is "
            "the replay's exposure. With the whole bank open it can be far higher.",
        )
    else:
        yield Headline(overall)
    yield paragraph(*map(str, caps[:_MAX_CAPS_TOLD]), *_other_caps(caps))
    for cap in caps:
        if not cap.is_audited and cap.peak and cap.peak.low > cap.limit:
            yield Caveat("an item's exposure is over its cap")
    yield from trade_off(comparison, _PEAK, comparison.k, "exposure")
    yield from _exposure_by_item(comparison)


def pool_information(comparison: RivalComparison) -> Iterator[Chart]:
    results, cell = comparison.results, comparison.cell
    if (rows := where(results.table("information"), cell=cell).fillna({"name": ""})).empty:
        return
    # Strategies that share a tracker share its curve, so the first stands for them.
    curves = rows.groupby("name", sort=False)["information"].agg(tuple)
    names = list(curves.drop_duplicates().index)
    rows = where(rows, name=names[:MAX_PANELS])
    concepts = list(rows["concept"].unique())
    rows = where(rows, concept=concepts[:MAX_SERIES])
    series = rows["concept"] if len(concepts) > 1 else ""
    rows = rows.assign(x=rows["ability"], mean=rows["information"], series=series)
    panels = [
        Subplot(str(name) if len(names) > 1 else "", Quantity("information"), part)
        for name, part in rows.groupby("name", sort=False)
    ]
    caption = paragraph(
        "The Fisher information of all the items together. Where it is low, the pool has few items "
        "that suit the student, and no selection rule can measure well.",
        sentence(results.setting(cell)),
        left_out(MAX_SERIES, len(concepts), "concepts", "information.csv"),
    )
    draw = partial(plots.curves, panels, "Ability", uprights=cut_marks(results, cell))
    yield Chart("information", "The pool's information", caption, draw)


def cap_marks(results: Results, cell: int) -> Marks:
    caps = results.strategy_option(cell, "exposure.max").values()
    return [("exposure cap", cap) for cap in sorted(set(caps))]


def cut_marks(results: Results, cell: int) -> Marks:
    return [("cut", cut) for cut in results.cuts(cell)]


def _caps(results: Results) -> list[_Cap]:
    """List every strategy's cap in every cell, with the worst kept first."""
    audit, found = where(audit_rows(results), kind="cap"), []
    for cell in results.cells:
        for name, limit in results.strategy_option(cell, "exposure.max").items():
            ks = set(where(results.summary, cell=cell, name=name)["k"])
            k = END if END in ks else max(ks, default=END)
            bands = where(results.table("conditional"), cell=cell, name=name, metric=_PEAK, k=k)
            worst = max(bands.itertuples(), key=lambda row: row.mean, default=None)
            verdicts = where(audit, cell=cell, name=name)
            broken = next(where(verdicts, met=0).itertuples(), None)
            peak, setting = results.value(cell, name, _PEAK, k), results.setting(cell)
            found.append(_Cap(name, setting, limit, peak, worst, broken, len(verdicts) > 0))
    return sorted(found, key=lambda cap: (not cap.broken, -cap.worst.mean if cap.worst else 0))


def _other_caps(caps: list[_Cap]) -> Iterator[str]:
    """Sum up the caps that are not told one by one, and say what the run cannot show."""
    if broken := sum(bool(cap.broken) for cap in caps[_MAX_CAPS_TOLD:]):
        yield f"The tables of constraints show {count(broken, 'other')} that do not hold."
    if caps and not any(cap.worst for cap in caps):
        yield (
            "Students of like ability may share far more items than that. This run cannot tell: it "
            "takes synthetic students, and peak exposure among the metrics."
        )
    elif caps[_MAX_CAPS_TOLD:] and not any(cap.broken for cap in caps):
        yield "Under the other caps, exposure at one ability is no higher."


def _exposure_by_item(comparison: RivalComparison) -> Iterator[Chart]:
    rows = longest_tests(comparison.rows(MAX_SERIES, "exposure", cell=comparison.cell))
    if rows.empty:
        return
    rank = rows.groupby("name", sort=False)["exposure"].rank(method="first", ascending=False)
    share = Quantity("share of students who met the item", "%")
    marks = cap_marks(comparison.results, comparison.cell)
    panel = Subplot("", share, rows.assign(x=rank, mean=rows["exposure"]), marks)
    unused = (rows["exposure"] == 0).groupby(rows["name"], sort=False).mean()
    told = [f"{SHARE.text(part)} under {quote(name)}" for name, part in unused.items() if part]
    k = END if END in set(rows["k"]) else rows["k"].max()
    caption = paragraph(
        comparison.one_cell_caption(k, MAX_SERIES, "exposure.csv"),
        f"The share of the pool that is never used is {and_list(told, MAX_SERIES)}."
        if told
        else "",
    )
    draw = partial(plots.curves, [panel], "Items, from the most used to the least")
    yield Chart("item_exposure", "Exposure by item", caption, draw)
