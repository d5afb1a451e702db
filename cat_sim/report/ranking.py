"""Who leads, and whether the paired differences bear it out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from cat_sim.report.results import END, Results, value_of, where
from cat_sim.report.vocabulary import LOWER, Value, capital, counted, joined, metric, quoted

MOST_TOLD = 3
"""With more settings than this, the finding counts them instead of telling each."""

_TIE = 1e-9


@dataclass(frozen=True)
class Ranking:
    """The names of one cell at one k, the best first."""

    cell: int
    k: int
    metric: str
    values: dict[str, Value]
    leads: dict[str, Value]
    """Rival -> how far the leader is ahead of it."""

    @property
    def leader(self) -> str:
        return next(iter(self.values))

    @property
    def tied(self) -> list[str]:
        return [name for name, lead in self.leads.items() if lead.mean < _TIE]

    @property
    def beaten(self) -> list[str]:
        """The rivals that are behind by more than noise."""
        return [name for name, lead in self.leads.items() if lead.low > 0 and lead.mean >= _TIE]

    @property
    def clear(self) -> bool:
        return len(self.beaten) == len(self.leads)

    @property
    def nearest(self) -> str:
        """The best of the rivals that are not beaten, or else the runner-up."""
        return min(self.leads, key=self.beaten.__contains__)

    def verdict(self, rival: str) -> str:
        if rival in self.tied:
            return "tie"
        if not self.leads[rival].has_interval:
            return "no interval"
        return "clear" if rival in self.beaten else "within noise"

    def told(self) -> str:
        """One or two sentences, to follow an opening such as `After 8 items, `."""
        measure, leader, value = metric(self.metric), quoted(self.leader), self.values[self.leader]
        if not self.leads:
            return f"the {measure.label} of {leader} is {measure.told(value)}."
        best = f"the {measure.best} {measure.label}, {measure.text(value.mean)}"
        close = [name for name in self.leads if name not in (*self.tied, *self.beaten)]
        if self.clear:
            (second, lead), *others = self.leads.items()
            gaps = [f"{quoted(second)} by {measure.gap.told(lead)}"]
            gaps += [f"{quoted(n)}, the last, by {measure.gap.told(v)}" for n, v in others[-1:]]
            return f"{leader} leads with {best}. It is ahead of {', and of '.join(gaps)}."
        if self.tied:
            text = f"{joined(map(quoted, [self.leader, *self.tied]))} tie for {best}."
            if close and all(self.leads[name].has_interval for name in close):
                text += f" The gap to {joined(map(quoted, close))} is within noise."
        else:
            lead = self.leads[close[0]]
            gap = f"lead of {measure.gap.told(lead)} over {quoted(close[0])}"
            if not lead.has_interval:
                return f"{leader} has {best}. Its {gap} has no interval, so it may be noise."
            also = f", as is that over {joined(map(quoted, close[1:]))}" if close[1:] else ""
            text = f"{leader} has {best}, but its {gap} is within noise{also}."
        if len(self.beaten) > MOST_TOLD:
            text += f" The other {len(self.beaten)} are clearly behind."
        elif self.beaten:
            verb = "is" if len(self.beaten) == 1 else "are"
            text += f" {joined(map(quoted, self.beaten))} {verb} clearly behind."
        return text


def rankings(results: Results, name: str) -> dict[tuple[int, int], Ranking]:
    """(cell, k) -> its ranking on one metric."""
    sign = -(metric(name).better or LOWER)
    paired = {
        (row.cell, row.k, row.name, row.versus): value_of(row)
        for row in where(results.table("differences"), metric=name).itertuples()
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
            gap = unpaired if math.isnan(gap.mean) else gap
            leads[rival] = gap if sign > 0 else -gap
        ranked[cell, k] = Ranking(cell, k, name, values, leads)
    return ranked


def compared(
    results: Results, ranked: Sequence[Ranking], when: str = "", most: int = MOST_TOLD
) -> Iterator[str]:
    """The rankings of every cell, in a few sentences. `when` is such as `after 8 items`."""
    if len(ranked) <= most:
        for one in ranked:
            yield opened(when, results.setting(one.cell), text=one.told())
    elif any(one.leads for one in ranked):
        yield opened(when, text=_tallied(results, ranked))
    else:
        yield opened(when, text=_extremes(results, ranked))


def overall(ranked: Sequence[Ranking]) -> str:
    """One sentence on several cells."""
    measure, leaders = metric(ranked[0].metric), {one.leader for one in ranked}
    everywhere = "both settings" if len(ranked) == 2 else f"all {len(ranked)} settings"
    clear = sum(one.clear for one in ranked)
    if not clear:
        level = [name for name in ranked[0].values if not any(name in o.beaten for o in ranked)]
        if len(level) > 1 and all(v.has_interval for one in ranked for v in one.leads.values()):
            return (
                f"{joined(map(quoted, level))} have the {measure.best} {measure.label}, or are "
                f"within noise of it, in {everywhere}."
            )
        return f"none is clearly ahead of all the others on {measure.label}, in any setting."
    if len(leaders) > 1:
        return f"which has the {measure.best} {measure.label} depends on the setting."
    doubt = "" if clear == len(ranked) else f", but clearly so in only {clear}"
    return f"{quoted(*leaders)} has the {measure.best} {measure.label} in {everywhere}{doubt}."


def _extremes(results: Results, ranked: Sequence[Ranking]) -> str:
    """The range of a lone name's values over the sweep."""
    measure = metric(ranked[0].metric)
    ends = sorted(ranked, key=lambda one: one.values[one.leader].mean)
    low, high = (measure.text(one.values[one.leader].mean) for one in (ends[0], ends[-1]))
    least, most = (one.values[one.leader] for one in (ends[0], ends[-1]))
    overlap = ", and those two intervals overlap" * (least.high >= most.low)
    if low == high:
        return f"the {measure.label} is {low} in all {len(ranked):,} settings."
    return (
        f"the {measure.label} runs from {low} with {results.label(ends[0].cell)} "
        f"to {high} with {results.label(ends[-1].cell)}{overlap}."
    )


def along_lengths(ranked: Sequence[Ranking]) -> str:
    """Where, among the lengths of one cell, someone leads by more than noise."""
    stretches: dict[str | None, list[str]] = {}
    in_order = sorted((one for one in ranked if one.k != END), key=lambda one: one.k)
    for leader, run in groupby(in_order, lambda one: one.leader if one.clear else None):
        ks = [str(one.k) for one in run]
        stretches.setdefault(leader, []).extend(ks if len(ks) < 3 else [f"{ks[0]} to {ks[-1]}"])
    undecided = stretches.pop(None, [])
    if not stretches:
        return "At no length scored is one clearly ahead of all the others."
    if len(stretches) == 1 and not undecided:
        return f"{quoted(str(*stretches))} is clearly ahead at every length scored."
    told = [
        f"{quoted(str(name))} {'' if number else 'is clearly ahead '}at k = {joined(ks)}"
        for number, (name, ks) in enumerate(stretches.items())
    ]
    rest = f" At k = {joined(undecided)} there is no clear leader." if undecided else ""
    return f"{joined(told, 4)}.{rest}"


def opened(*openings: str, text: str) -> str:
    start = ", ".join(filter(None, openings))
    return capital(f"{start}, {text}" if start else text)


def _tallied(results: Results, ranked: Sequence[Ranking]) -> str:
    measure = metric(ranked[0].metric)
    wins: dict[str, list[Ranking]] = {}
    for one in ranked:
        if one.leads and not one.tied:
            wins.setdefault(one.leader, []).append(one)
    if not wins:
        return f"first place on {measure.label} is a tie in every setting."
    told = [
        f"{quoted(name)} has the {measure.best} {measure.label} "
        f"{results.among([one.cell for one in won])}{_margin(results, won)}."
        for name, won in sorted(wins.items(), key=lambda pair: -len(pair[1]))[:MOST_TOLD]
    ]
    if len(wins) > MOST_TOLD:
        told.append(f"{counted(len(wins) - MOST_TOLD, 'other')} also came first somewhere.")
    if ties := [one.cell for one in ranked if one.tied]:
        told.append(f"There is a tie {results.among(ties)}.")
    return " ".join(told)


def _margin(results: Results, won: Sequence[Ranking]) -> str:
    """By how much one name leads its nearest rival, in the cells that it wins."""
    gap, clear = metric(won[0].metric).gap, [one for one in won if one.clear]
    leads = [one.leads[one.nearest] for one in clear or won]
    sizes = sorted(lead.mean for lead in leads)
    size = gap.text(sizes[0])
    if size != gap.text(sizes[-1]):
        size = gap.span(Value(math.nan, sizes[0], sizes[-1]))
    if not clear:
        unknown = not any(lead.has_interval for lead in leads)
        seconds = joined(map(quoted, dict.fromkeys(one.nearest for one in won)), 3, "or")
        doubt = "has no interval" if unknown else "is within noise"
        behind = [name for name in won[0].beaten if all(name in one.beaten for one in won)]
        rest = f", with {joined(map(quoted, behind), 3)} clearly behind" if behind else ""
        return f", but its lead of {size} over {seconds} {doubt}{rest}"
    size = gap.told(leads[0]) if len(leads) == 1 else size
    if len(clear) == len(won):
        return f", and leads clearly, by {size}"
    where_clear = results.among([one.cell for one in clear])
    return f". It leads clearly {where_clear}, by {size}, and elsewhere within noise"
