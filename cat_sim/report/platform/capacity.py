"""What a platform costs, how likely it is to miss, and how much room each pool has."""

from collections.abc import Iterator
from functools import partial

from cat_sim.metrics.verdicts import risk_upper_bound
from cat_sim.report import tables
from cat_sim.report.parts import Chart, Entry, Table, sentences
from cat_sim.report.platform import risk
from cat_sim.report.platform.cases import Case, PlatformSection

_OF_POOLS = ("peak_load", "worst_utilization", "queue_max", "wasted_share", "worker_hours", "cost")
_LOOKS = {True: risk.MEETS, False: risk.MISSES, None: risk.UNDECIDED}


class Capacity(PlatformSection):
    heading = "Cost, risk and headroom"
    template = "platform/capacity"

    def findings(self) -> Iterator[str]:
        """Of the cheapest case that holds, where cases differ in cost, and else of the hardest."""
        cases, chosen = self.cases, self.cases.hardest
        holding = [case for case in cases.all if case.holds and case.value("cost")]
        price = ""
        if not self.results.plan:
            if cheapest := bool(holding and cases.varying(["cost"])):
                chosen = min(holding, key=lambda case: case.mean("cost"))
            misses = _misses(chosen)
            bound = risk_upper_bound(*misses) if misses else None
            among = len(holding) * cheapest
            price = self.say("price_and_risk", chosen, among, misses, bound, cases.uncertain)
        room = self.say("headroom", chosen, "" if price else chosen.phrase) if chosen.loads else ""
        yield sentences(price, room)

    def parts(self) -> Iterator[Chart | Table]:
        if not self.results.plan:
            yield from self._risks()
        if any(len(case.pools) > 1 for case in self.cases.shown):
            yield from self._pools()

    def _risks(self) -> Iterator[Chart]:
        cases = self.cases
        for cost in cases.varying(["cost"]):
            options = [
                risk.Option(case.label, case.mean(cost), *misses, _LOOKS[case.holds])
                for case in cases.shown
                if (misses := _misses(case)) and case.value(cost)
            ]
            if len(options) > 1:
                draw = partial(risk.draw, options, self.results.metric(cost).axis)
                caption = sentences(self.say("risk_caption"), cases.omitted)
                yield Chart("risk", "Cost against risk", caption, draw)

    def _pools(self) -> Iterator[Table]:
        metrics = [self.results.metric(name) for name in _OF_POOLS]
        rows = [
            [Entry(case.label), Entry(pool or "main"), *entries]
            for case in self.cases.shown
            for pool in case.pools
            for values in [[case.value(case.of_pool(name, pool)) for name in _OF_POOLS]]
            if any(values)
            for entries in [map(tables.entry, metrics, values)]
        ]
        if rows:
            header = ["", "Pool", *map(tables.heading, metrics)]
            caption = sentences(self.say("pools_caption"), self.cases.omitted)
            yield tables.bounded("The pools", caption, header, rows, 2)


def _misses(case: Case) -> tuple[int, int] | None:
    """The replications that miss a target, and how many there are."""
    count = max((target.n for target in case.targets), default=0)
    if count < 2 or not case.value("miss_rate"):
        return None
    return round(case.mean("miss_rate") * count), count
