"""Every metric, for a few of the cases."""

from collections.abc import Iterator

from cat_sim.metrics.platform import POOL_METRICS, REQUEST_METRICS
from cat_sim.report import tables
from cat_sim.report.parts import Entry, Table, left_out, sentences
from cat_sim.report.platform.cases import PlatformSection

_MAX_CASES = 5
_FEW_METRICS = 30


class Detail(PlatformSection):
    heading = "Every metric"
    template = "platform/students"

    def parts(self) -> Iterator[Table]:
        results, cases = self.results, self.cases.some(_MAX_CASES)
        few, aims = len(results.metrics) < _FEW_METRICS, self.cases.aims
        names = [name for name in results.metrics if few or name in aims or not _minor(name)]
        zero = [name for name in names if all(case.mean(name) == 0 for case in cases)]
        zero = zero if len(zero) < len(names) else []
        rows = [
            [
                Entry(tables.heading(results.metric(name))),
                *(tables.entry(results.metric(name), case.value(name)) for case in cases),
            ]
            for name in names
            if name not in zero
        ]
        caption = sentences(
            self.say("detail", [results.metric(name).label for name in zero]),
            self.cases.left_out(cases),
            left_out(len(names), len(results.metrics), "metrics"),
        )
        header = ["Metric", *(case.label or case.name for case in cases)]
        yield tables.bounded("In detail", caption, header, rows, 1, folded=True)


def _minor(name: str) -> bool:
    """Pools have a table of their own, and of each kind of request only the p95 is listed."""
    base, _, part = name.partition(".")
    if part:
        return base in POOL_METRICS or (base in REQUEST_METRICS and base != "latency_p95")
    return name.startswith("tracker_") and name != "tracker_log_loss"
