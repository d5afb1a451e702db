"""Who leads on a metric, and whether the paired differences bear that out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from cat_sim.report.results import END, Results, value_of, where
from cat_sim.report.wording import (
    LOWER,
    Quantity,
    Value,
    and_list,
    commas,
    count,
    quote,
    quote_list,
    sentence,
)

_TIE = 1e-9
_MAX_WINNERS = 3


@dataclass(frozen=True)
class Ranking:
    """The names of one cell at one k, with the best first."""

    cell: int
    k: int
    metric: Quantity
    values: dict[str, Value]
    leads: dict[str, Value]
    """How far the leader is ahead of each rival."""

    @property
    def leader(self) -> str:
        return next(iter(self.values))

    @property
    def best(self) -> Value:
        return self.values[self.leader]

    @property
    def tied(self) -> list[str]:
        return [name for name, lead in self.leads.items() if lead.mean < _TIE]

    @property
    def beaten(self) -> list[str]:
        """The rivals that are behind by more than noise."""
        return [name for name, lead in self.leads.items() if lead.low > 0 and lead.mean >= _TIE]

    @property
    def close(self) -> list[str]:
        """The rivals that are behind, but not beaten."""
        return [name for name in self.leads if name not in (*self.tied, *self.beaten)]

    @property
    def is_clear(self) -> bool:
        return len(self.beaten) == len(self.leads)

    @property
    def has_intervals(self) -> bool:
        return all(lead.has_interval for lead in self.leads.values())

    @property
    def nearest(self) -> str:
        """The best of the rivals that are not beaten, or else the runner-up."""
        return min(self.leads, key=self.beaten.__contains__)

    def verdict(self, *openings: str) -> str:
        """Say who leads, in one sentence that starts with phrases such as `after 8 items`."""
        metric, leader = self.metric, quote(self.leader)
        best = f"the {metric.best}, {metric.text(self.best.mean)}"
        if not self.leads:
            text = f"the {metric.label} of {leader} is {metric.with_interval(self.best)}"
        elif self.is_clear:
            text = f"{leader} leads with {best}"
        elif self.tied:
            text = f"{quote_list([self.leader, *self.tied])} tie for {best}"
        else:
            doubt = "is within noise" if self.has_intervals else "has no interval and may be noise"
            text = f"{leader} has {best}, but its lead over {quote_list(self.close, 4)} {doubt}"
        return sentence(*openings, text)

    def margins(self) -> str:
        """Say by how much it leads, in one sentence."""
        gaps = {name: self.metric.difference.with_interval(by) for name, by in self.leads.items()}
        if gaps and self.is_clear:
            second, last = next(iter(gaps)), next(reversed(gaps))
            to_last = f"and {gaps[last]} over the last, {quote(last)}" if last != second else ""
            return sentence(f"the lead is {gaps[second]} over {quote(second)}", to_last)
        near = behind = ""
        if self.close and not self.tied:
            pair, gap = quote_list([self.leader, self.close[0]]), gaps[self.close[0]]
            near = f"the gap in {self.metric.label} between {pair} is {gap}"
        elif self.close and self.has_intervals:
            near = f"the gap to {quote_list(self.close)} is within noise"
        if beaten := self.beaten:
            who = f"the other {len(beaten)}" if len(beaten) > 4 else quote_list(beaten)
            behind = f"{'and ' if near else ''}{who} {'are' if beaten[1:] else 'is'} clearly behind"
        return sentence(near, behind)


def rankings(results: Results, name: str) -> dict[tuple[int, int], Ranking]:
    """Rank the names on one metric, for each cell and k."""
    metric = results.metric(name)
    sign = -(metric.better or LOWER)
    paired = {
        (row.cell, row.k, row.name, row.versus): value_of(row)
        for row in where(results.table("differences"), metric=name).itertuples()
        if not math.isnan(row.mean)
    }
    found: dict[tuple[int, int], dict[str, Value]] = {}
    for row in where(results.summary, metric=name).itertuples():
        found.setdefault((row.cell, row.k), {})[row.name] = value_of(row)
    ranked = {}
    for (cell, k), unordered in found.items():
        values = dict(sorted(unordered.items(), key=lambda pair: sign * pair[1].mean))
        leader, *rivals = values
        leads = {}
        for rival in rivals:
            unpaired = Value(values[rival].mean - values[leader].mean)
            gap = paired.get((cell, k, rival, leader), unpaired)
            leads[rival] = gap if sign > 0 else -gap
        ranked[cell, k] = Ranking(cell, k, metric, values, leads)
    return ranked


def describe_leaders(results: Results, ranked: Sequence[Ranking], when: str = "") -> list[str]:
    """Sum up the rankings of the cells in a few sentences, with the most telling first."""
    first, metric = ranked[0], ranked[0].metric
    if len(ranked) == 1:
        return [*filter(None, [first.verdict(results.setting(first.cell), when), first.margins()])]
    if not any(one.leads for one in ranked):
        return _range_over_cells(results, ranked, when)
    wins: dict[str, list[Ranking]] = {}
    for one in ranked:
        if one.leads and not one.tied:
            wins.setdefault(one.leader, []).append(one)
    winners = sorted(wins.values(), key=len, reverse=True)
    told = [_wins(results, won) for won in winners[:_MAX_WINNERS]]
    if len(winners) > 1 and not any(one.is_clear for one in ranked if one.leads):
        told.insert(0, f"none is clearly ahead of all the others on {metric.label}, in any setting")
    if others := len(winners[_MAX_WINNERS:]):
        told.append(f"{count(others, 'other')} also came first somewhere")
    if ties := [one.cell for one in ranked if one.tied]:
        told.append(f"first place on {metric.label} is a tie {results.among(ties)}")
    return [sentence(when, told[0]), *map(sentence, told[1:])]


def describe_lengths(ranked: Sequence[Ranking]) -> list[str]:
    """Say at which of one cell's lengths someone leads by more than noise."""
    in_order = sorted((one for one in ranked if one.k != END), key=lambda one: one.k)
    if not any(one.leads for one in in_order):
        metric, ends = in_order[0].metric, (in_order[0], in_order[-1])
        start, end = (f"{metric.text(one.best.mean)} at k = {one.k}" for one in ends)
        return [f"The {metric.label} goes from {start} to {end}."]
    lengths: dict[str | None, list[str]] = {}
    for leader, run in groupby(in_order, lambda one: one.leader if one.is_clear else None):
        ks = [str(one.k) for one in run]
        lengths.setdefault(leader, []).extend(ks if len(ks) < 3 else [f"{ks[0]} to {ks[-1]}"])
    unclear = lengths.pop(None, [])
    if not lengths:
        return ["At no length scored is one clearly ahead of all the others."]
    if len(lengths) == 1 and not unclear:
        return [f"{quote(in_order[0].leader)} is clearly ahead at every length scored."]
    clear = [
        f"{quote(name)} {'' if place else 'is clearly ahead'} at k = {and_list(ks)}"
        for place, (name, ks) in enumerate(lengths.items())
    ]
    rest = f"At k = {and_list(unclear)} there is no clear leader." if unclear else ""
    return [sentence(and_list(clear)), rest]


def _range_over_cells(results: Results, ranked: Sequence[Ranking], when: str) -> list[str]:
    """Give a lone name's least and greatest value over the sweep, and where it has them."""
    in_order, metric = sorted(ranked, key=lambda one: one.best.mean), ranked[0].metric
    least, most = in_order[0], in_order[-1]
    low, high = metric.text(least.best.mean), metric.text(most.best.mean)
    if low == high:
        return [sentence(when, f"the {metric.label} is {low} in all {len(ranked):,} settings")]
    at_least, at_most = results.setting(least.cell), results.setting(most.cell)
    doubt = "but the 95% intervals of those two overlap" if least.best.high >= most.best.low else ""
    if len(results.keys) == 1:
        span = f"from {low} {at_least} to {high} {at_most}"
        return [sentence(when, f"the {metric.label} runs {span}", doubt)]
    # Two settings of several keys each would bury the figures, so they get a sentence of their own.
    span = f"from {low} to {high} over the {len(ranked):,} settings"
    cause = doubt or f"and depends most on {_most_influential_key(results, ranked)}"
    return [
        sentence(when, f"the {metric.label} runs {span}", cause),
        f"The {metric.label} is lowest {at_least}, and highest {at_most}.",
    ]


def _most_influential_key(results: Results, ranked: Sequence[Ranking]) -> str:
    """Label the swept key with the greatest main effect: the range of the means at its values."""
    means = pd.Series([one.best.mean for one in ranked])
    swept = pd.DataFrame([results.manifest.cells[one.cell] for one in ranked]).astype(str)
    effects = {key: np.ptp(means.groupby(swept[key]).mean()) for key in results.keys}
    return results.keys[max(effects, key=effects.__getitem__)].label


def _wins(results: Results, won: Sequence[Ranking]) -> str:
    """Say in which cells one name comes first, and how far it leads its nearest rival there."""
    metric, clear = won[0].metric, [one for one in won if one.is_clear]
    gap, leads = metric.difference, [one.leads[one.nearest] for one in clear or won]
    sizes = [lead.mean for lead in leads]
    size = gap.interval(Value(math.nan, min(sizes), max(sizes))) or gap.text(sizes[0])
    text = f"{quote(won[0].leader)} has the {metric.best} {results.among([o.cell for o in won])}"
    if not clear:
        nearest = quote_list(dict.fromkeys(one.nearest for one in won), 3, "or")
        doubt = "is within noise" if any(one.has_interval for one in leads) else "has no interval"
        behind = [name for name in won[0].beaten if all(name in one.beaten for one in won)]
        others = f"with {quote_list(behind, 3)} clearly behind" if behind else ""
        return commas(text, f"but its lead of {size} over {nearest} {doubt}", others)
    size = size if len(leads) > 1 else gap.with_interval(leads[0])
    rival, *other_rivals = {one.nearest for one in clear}
    size += "" if other_rivals else f" over {quote(rival)}"
    if len(clear) == len(won):
        return f"{text}, and leads clearly, by {size}"
    # A sentence has room for one list of settings.
    among = f"in {len(clear):,} of these {len(won):,} settings"
    if len(won) == len(results.cells):
        among = results.among([one.cell for one in clear])
    return f"{text}; it leads clearly {among}, by {size}, and in the others within noise"
