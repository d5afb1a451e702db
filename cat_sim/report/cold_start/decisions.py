"""Pass-or-fail decisions, with which a study that has a cut opens."""

from collections.abc import Iterator
from functools import cached_property

from cat_sim.report.cold_start.costs import unequal_lengths
from cat_sim.report.parts import Part, sentences
from cat_sim.report.prose import Prose
from cat_sim.report.ranking import Ranking, opening, rankings
from cat_sim.report.results import END, Results
from cat_sim.report.rivals import Standings

DECIDING = "classification_accuracy"
_WRONG = ("false_pass", "false_fail")
_FIGURES = (*_WRONG, "decision_consistency")

_say = Prose("cold_start/decisions")


class Decisions(Standings):
    heading = "Decisions"

    def applies(self) -> bool:
        results = self.results
        return DECIDING in results.metrics and any(cuts(results, c) for c in results.cells)

    def findings(self) -> Iterator[str]:
        results, first = self.results, self._ranked[0]
        used = sorted({cut for cell in results.cells for cut in cuts(results, cell)})
        if any(len(cuts(results, cell)) > 1 for cell in results.cells):
            yield _say("several_cuts", used)
            return
        when = _say("at_cut", used, self.comparison.opening(first.k))
        *told, last = opening(results, self._ranked, when)
        if len(self._ranked) == 1:
            figures = [results.value(first.cell, first.leader, name, first.k) for name in _FIGURES]
            last = sentences(last, _say("errors", first, *figures))
        yield from (*told, last)
        yield unequal_lengths(self.comparison, first.k)

    def parts(self) -> Iterator[Part]:
        k = self._ranked[0].k
        if k == END or len(self.comparison.lengths) < 2:
            yield from self.side_by_side("decisions", k, [DECIDING, *_WRONG, "test_length"])
        elif self.comparison.main != DECIDING:
            yield from self.against_k(DECIDING)
        shown = [DECIDING, *_FIGURES, "pass_rate", "test_length"]
        yield from self.at_a_glance(k, shown, _say("title", self.comparison.when(k)))

    @cached_property
    def _ranked(self) -> list[Ranking]:
        """A decision is made where the test ends, so that is where it is judged, if all end."""
        ranked = list(rankings(self.results, DECIDING).values())
        k = max(ranked, key=lambda one: (len(one.values), one.k == END, one.k)).k
        return [one for one in ranked if one.k == k]


def cuts(results: Results, cell: int) -> set[float]:
    """The cut that a cell's students were classified at, if they pass or fail.

    Only in a folder of the first release can there be several: it scored each strategy at its own
    stop rule's cut, or else at 0.
    """
    if (written := results.scenario_of(cell).get("cut")) is not None:
        return {written}
    stops = (options.get("stop") for _, options in results.strategies(cell))
    own = {stop.get("cut") if isinstance(stop, dict) else None for stop in stops}
    given = {cut for cut in own if cut is not None}
    if not given and any(
        isinstance(stop := options.get("stop"), dict) and stop.get("use") == "classification"
        for _, options in results.strategies(cell)
    ):
        return {one["cut"] for one in results.described.values() if one.get("cut") is not None}
    return given | {0.0} if given and None in own and not results.described else given
