"""Whether the platform holds."""

from collections.abc import Iterator

from cat_sim.report import tables
from cat_sim.report.parts import Entry, Table
from cat_sim.report.platform.cases import ENOUGH_COMPLETE, Case, PlatformSection
from cat_sim.report.targets import targets_table

_MAIN = ("completion_rate", "latency_p95", "cost", "worst_utilization", "items_lost", "log_loss")


class Verdict(PlatformSection):
    heading = "The verdict"
    template = "platform/verdict"

    def applies(self) -> bool:
        return True

    def findings(self) -> Iterator[str]:
        cases = self.cases.all
        holding, failing = ([case for case in cases if case.holds is it] for it in (True, False))
        undecided = [case for case in cases if case.holds is None and case.undecided]
        if self.cases.is_empty:
            yield self.say("nobody")
        elif self.results.plan and not failing:
            return
        elif undecided:
            unsettled = [target for case in undecided for target in case.undecided]
            yield self.say("undecided", cases, holding, failing, unsettled)
        elif not holding and not failing:
            yield self.say("unknown")
        elif len(cases) == 1:
            yield self.say("alone", cases[0], ENOUGH_COMPLETE)
        elif len(holding) == len(cases):
            least = min(case.mean("completion_rate", ENOUGH_COMPLETE) for case in cases)
            yield self.say("all_hold", cases, least, ENOUGH_COMPLETE)
        elif len(holding) + len(failing) < len(cases):
            yield self.say("some_unknown", cases, holding, failing)
        elif len(cases) == 2:
            yield self.say("two", [*holding, *failing], ENOUGH_COMPLETE)
        elif holding:
            yield self._where(holding, failing)
        else:
            yield self.say("none_holds", cases, self.cases.easiest, ENOUGH_COMPLETE)

    def parts(self) -> Iterator[Table]:
        yield self._overview()
        if labelled := [(case.label, one) for case in self.cases.all for one in case.targets]:
            yield targets_table(self.results, labelled)

    def _where(self, holding: list[Case], failing: list[Case]) -> str:
        results = self.results
        cells = {name: [c.cell for c in holding if c.name == name] for name in results.names}
        if len({tuple(own) for own in cells.values()}) > 1:
            return self.say("by_strategy", results, cells)
        held, failed = cells[results.names[0]], list(dict.fromkeys(case.cell for case in failing))
        return self.say("by_setting", results, held, failed, self._can_name(held, failed))

    def _can_name(self, held: list[int], failed: list[int]) -> bool:
        """Whether naming the failing settings adds to naming those that hold, and is short."""
        swept = self.results.manifest.cells
        by_one_key = any(
            {swept[cell][key] for cell in held}.isdisjoint(swept[cell][key] for cell in failed)
            for key in self.results.keys
        )
        return len(held) <= 3 if len(failed) == 1 else by_one_key

    def _overview(self) -> Table:
        results, cases = self.results, self.cases
        own = [name for name in results.metrics if results.metric(name).own]
        waits = ["time_to_diagnosis_p95"] * cases.retrains
        metrics = results.having([*cases.aims, *own, *waits, *_MAIN, "rmse"]) or results.metrics
        metrics, several = metrics[: tables.MAX_COLUMNS - 1], len(results.names) > 1
        rows = [
            [
                Entry(results.label(case.cell) if several else ""),
                Entry(case.name if several else case.label or case.name),
                _verdict(case),
                *(tables.entry(results.metric(name), case.value(name)) for name in metrics),
            ]
            for case in cases.all
        ]
        who = "Strategy" if several or not results.keys else "Setting"
        header = ["", who, "Verdict", *(tables.heading(results.metric(m)) for m in metrics)]
        caption = self.say("meaning", bool(cases.aims), ENOUGH_COMPLETE)
        return tables.bounded("At a glance", caption, header, rows, 3)


def _verdict(case: Case) -> Entry:
    if case.holds is None:
        return Entry("undecided" if case.undecided else "")
    overload = "overloaded" * case.overloaded
    if case.holds:
        return Entry("holds", overload, "good")
    if case.targets:
        return Entry("misses a target", overload, "bad")
    return Entry(overload or "loses students", tone="bad")
