"""Which strategy measures best."""

from collections.abc import Iterator

from cat_sim.report.cold_start.costs import spread, unequal_lengths
from cat_sim.report.cold_start.decisions import DECIDING, Decisions
from cat_sim.report.comparison import ERRORS
from cat_sim.report.parts import Part, sentences
from cat_sim.report.prose import Prose
from cat_sim.report.ranking import along_lengths, compared, opening, rankings
from cat_sim.report.results import END, where
from cat_sim.report.rivals import Standings

_AT_A_GLANCE = ("test_length", "max_exposure", "pool_utilization")

_say = Prose("cold_start/leaders")


class Leaders(Standings):
    @property
    def heading(self) -> str:  # type: ignore[override]
        return "Measurement" if self._decides else ""

    def findings(self) -> Iterator[str]:
        results, comparison = self.results, self.comparison
        if not results.metric(comparison.main).better:
            yield spread(comparison, comparison.main, comparison.k)
        elif not (self._decides and comparison.main == DECIDING):
            yield from self._leaders()
        if not self._decides and comparison.main != "test_length":
            yield unequal_lengths(comparison, comparison.k)
        if len(comparison.at_k) == 1 and not self._decides:
            for other in [name for name in self._errors[1:] if name != "distance"][:1]:
                if second := rankings(results, other).get((comparison.cell, comparison.k)):
                    yield second.told()
        if results.has_diagnoser:
            # The decisions and the error come first, since they are what a reader compares.
            names = results.having([DECIDING, *comparison.metrics])
            yield _say(
                "whose",
                [results.plain_label(m) for m in names if results.judges_estimates(m)],
            )

    def parts(self) -> Iterator[Part]:
        results, comparison = self.results, self.comparison
        own = [name for name in comparison.metrics if results.metric(name).own]
        yield from self.against_k(comparison.main)
        yield from self.table_by_k()
        if len(comparison.lengths) < 2:
            ends = where(results.summary, metric="test_length", k=END)["mean"]
            lengths = ["test_length"] * (ends.nunique() > 1 and not self._decides)
            shown = [*self._errors, *own, *lengths, "max_exposure"]
            shown = [name for name in results.having(shown) if name != "distance"] or self._errors
            yield from self.side_by_side("scores", comparison.k, shown)
        for name in dict.fromkeys([*self._errors[1:], *own]):
            yield from self.against_k(name) if name != comparison.main else ()
        asked = comparison.metrics if results.asked else []
        yield from self.sweeps(results.having([comparison.main, "max_exposure", *asked]))
        glance = [*self._errors[:2], *own, *results.asked, *_AT_A_GLANCE]
        yield from self.at_a_glance(comparison.k, glance)

    @property
    def _decides(self) -> bool:
        return Decisions(self.results).applies()

    @property
    def _errors(self) -> list[str]:
        """The main metric, and the others like it that its rivals all have."""
        main, rivals = self.comparison.main, self.comparison.rivals
        others = (m for m in self.comparison.metrics if m in ERRORS and rivals[m] >= rivals[main])
        return list(dict.fromkeys([main, *others]))

    def _leaders(self) -> Iterator[str]:
        results, comparison = self.results, self.comparison
        at_k, when = comparison.at_k, comparison.opening(comparison.k)
        if len(results.names) > 1 and len(results.table("targets")):
            when = ", ".join(filter(None, ["targets aside", when]))
        if self._decides:
            yield from compared(results, at_k, when)
            return
        *told, last = opening(results, at_k, when)
        yield from told
        if len(at_k) == 1 and len(comparison.lengths) > 1:
            own = [one for one in comparison.ranked.values() if one.cell == comparison.cell]
            last = sentences(last, along_lengths(own))
        yield last
