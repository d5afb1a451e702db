"""What a platform's plan adds to that of any study: its price and its risk."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cat_sim.report import plan
from cat_sim.report.parts import Chart, Table
from cat_sim.report.platform import risk
from cat_sim.report.platform.cases import Cases

_ALIKE = 0.1
"""Costs that differ by less than this share do not tell the values apart."""


class Recommendation(plan.Recommendation):
    def confirmed(self) -> str:
        cases = self.results.shared(Cases)
        dearest = max(cases.all, key=lambda case: case.mean(plan.cost_metric(self.plan), 0))
        return self.say("price_and_risk", self.plan, dearest, cases.uncertain)

    def parts(self) -> Iterator[Chart | Table]:
        yield from self._alternatives()
        if self.plan["replications"]:
            yield self._risks()
        yield from self._search()
        yield self._points()

    def _risks(self) -> Chart:
        """Against cost, unless every value costs much the same, as when the load is searched."""
        best, metric = self.alternatives[0], plan.cost_metric(self.plan)
        near = self.near(best.points)
        costs = [point.stored.get(metric) or 0 for point in near]
        by_cost = bool(np.ptp(costs) > _ALIKE * max(costs)) and self.plan["find"] == "least"
        options = []
        for point, cost in zip(near, costs, strict=True):
            is_answer = point.value == best.value
            counted = self.plan["confirmation"] if is_answer else point.stored
            label = self.key.text(point.value) * (by_cost or is_answer)
            look = risk.ANSWER if is_answer else risk.TRIED if point.met else risk.MISSES
            place = cost if by_cost else point.value
            options.append(
                risk.Option(label, place, counted["missed"], counted["replications"], look)
            )
        axis = self.results.metric(metric).axis if by_cost else self.key.axis
        title = self.say("risk_title", by_cost, self.key)
        uncertain = self.results.shared(Cases).uncertain
        caption = self.say("risk_caption", by_cost, self.key, best, near, uncertain)
        return Chart("risk", title, caption, partial(risk.draw, options, axis))
