"""What a real system did, in the tables that a simulated run has."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from cat_sim.serving.traffic import Traffic


@dataclass(frozen=True, eq=False)
class Measurement:
    sessions: pd.DataFrame
    """Empty where a log does not say whose each request was."""
    requests: pd.DataFrame
    answers: pd.DataFrame = field(default_factory=pd.DataFrame)
    conduct: dict[str, float] = field(default_factory=dict)
    """How a drive itself went: its lag, and whether it was sound or ended early."""
    unknown: tuple[str, ...] = ()
    """The metrics that the source cannot show."""

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic.from_tables(self.sessions, self.requests)

    def metrics(self, window: float, kinds: Iterable[str] = ()) -> dict[str, float]:
        """Those that it can show. It has no requests of any further `kinds`."""
        none = {f"requests.{kind}": 0.0 for kind in kinds}
        found = (none | compared_metrics(self.traffic, window)).items()
        return {n: value for n, value in found if {n, n.partition(".")[0]}.isdisjoint(self.unknown)}


def compared_metrics(traffic: Traffic, window: float) -> dict[str, float]:
    """A run's metrics, and its number of requests of each kind."""
    counts = np.bincount(traffic.requests["kind"], minlength=len(traffic.kinds))
    by_kind = zip(traffic.kinds, counts.tolist(), strict=True)
    return traffic.metrics(window) | {f"requests.{kind}": count for kind, count in by_kind}
