"""Whether the students' 95% intervals hold their true abilities as often as they should."""

from collections.abc import Iterator

import numpy as np

from cat_sim.metrics.tally import wilson_interval
from cat_sim.report.results import END, value_of, where
from cat_sim.report.section import Section

_USUAL = (0.93, 0.975)
_NEAR_NOMINAL = (0.94, 0.96)
"""Coverage is clearly off if it is not the usual, and its interval does not reach this range."""


class Coverage(Section):
    template = "coverage"

    def applies(self) -> bool:
        return "coverage" in self.results.metrics

    def findings(self) -> Iterator[str]:
        results = self.results
        rows = where(results.summary, metric="coverage").query("k != 0")
        mean, low, high = rows["mean"], rows["low"], rows["high"]
        if results.manifest.study != "platform":
            # Student's interval has no width where a few students are all covered.
            least, most = wilson_interval(mean, rows["n"])
            low, high = np.fmin(low, least), np.fmax(high, most)
        for off, too_narrow in (
            (rows[(mean < _USUAL[0]) & (high < _NEAR_NOMINAL[0])], True),
            (rows[(mean > _USUAL[1]) & (low > _NEAR_NOMINAL[1])], False),
        ):
            for worst in off.sort_values("mean", ascending=too_narrow)[:1].itertuples():
                k, setting = None if worst.k == END else worst.k, results.setting(worst.cell)
                others = len(off[["cell", "name"]].drop_duplicates()) - 1
                told = results.metric("coverage").told(value_of(worst))
                yield self.say("finding", k, setting, worst.name, told, too_narrow, others)
