"""What the load does to the measurement."""

from collections.abc import Iterator

from cat_sim.report.page import Headline, Part
from cat_sim.report.platform.cases import Cases
from cat_sim.report.plots import ZERO
from cat_sim.report.results import where
from cat_sim.report.wording import and_list, sentence

_SCORES = ("log_loss", "rmse")
_HARM = ("items_lost", "log_loss_change", "rmse_change")
_LEAST_ITEMS, _LEAST_CHANGE = 0.005, 0.0005
"""Harm below these is too small to quote."""


def measurement(cases: Cases) -> Iterator[Part]:
    results = cases.results
    if len(cases.all) > 1 and not results.keys:
        yield from cases.chart("scores", "Measurement", [*results.own_metrics, *_SCORES])
    yield Headline(_harm(cases))
    if len(cases.all) > 1 and (where(cases.summary, metric=[*_HARM])["mean"].abs() > 1e-9).any():
        caption = "Against the same students on an unloaded platform."
        yield from cases.chart("harm", "The harm to measurement", _HARM, caption, ZERO)


def _harm(cases: Cases) -> str:
    """Say what the students of the worst case lose, against an unloaded platform."""
    results = cases.results
    case = max(cases.all, key=lambda case: (abs(case.mean("items_lost", 0)), case is cases.hardest))
    lost, told = case.value("items_lost"), []
    if lost and abs(lost.mean) >= _LEAST_ITEMS:
        items = results.metric("items_lost").text(abs(lost.mean))
        told.append(f"students {'lose' if lost.mean > 0 else 'gain'} {items} items each on average")
    changes = {results.metric(m): value for m in _SCORES if (value := case.value(f"{m}_change"))}
    for metric, change in changes.items():
        if abs(change.mean) >= _LEAST_CHANGE:
            size = metric.with_interval(abs(change))
            if change.has_interval and not change.excludes_zero:
                size = f"{metric.text(abs(change.mean))} (within noise)"
            told.append(f"{metric.label} {'rises' if change.mean > 0 else 'falls'} by {size}")
    if told:
        against = "against the same students on an unloaded platform"
        return sentence(case.phrase, against, and_list(told))
    if not lost:
        return ""
    almost = "almost" if any(value.mean for value in (lost, *changes.values())) else ""
    unchanged = f"and the measurement is {almost} unchanged" if changes else ""
    return sentence(f"students lose {almost} no items to the load", unchanged)
