"""Checking a platform scenario against its data, cutting it up, and joining the results."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.config import platform_metrics
from cat_sim.config.platform import PlatformScenario
from cat_sim.config.scenario import Detail
from cat_sim.data.source import Inputs
from cat_sim.draws import Draws
from cat_sim.engine import Strategy
from cat_sim.engine.audit import AuditResult
from cat_sim.errors import InputError, note
from cat_sim.metrics.metric import NEEDS
from cat_sim.metrics.platform import platform_metric
from cat_sim.metrics.verdicts import replications_needed
from cat_sim.serving.workload.arrivals import (
    end_of_arrivals,
    expected_before,
    expected_total,
    is_steady,
)
from cat_sim.serving.workload.distributions import mean_time
from cat_sim.serving.workload.think_times import ThinkTimeModel
from cat_sim.studies import promises, targets
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.model_checks import check_model, outline
from cat_sim.studies.platform import summary
from cat_sim.studies.platform.task import PlatformTask, Result
from cat_sim.studies.platform.uncertainty import Uncertainty
from cat_sim.studies.replication import replications_of
from cat_sim.studies.study import Fit
from cat_sim.studies.tables import add_tallies

MAX_RETRAININGS = 1000
MAX_ANSWERS = 400_000_000
MAX_BACKGROUND_REQUESTS = 400_000_000


class PlatformStudy:
    def __init__(self, scenario: PlatformScenario, inputs: Inputs) -> None:
        self.scenario, self.inputs, self.bank = scenario, inputs, outline(inputs)
        self.replications = replications_of(scenario, inputs)
        check_model("diagnoser", scenario.diagnoser, inputs)
        self.arrivals = expected_total(scenario.arrivals, scenario.until, Draws(scenario.seed))
        checked = [self._checked(*placed) for placed in scenario.strategies_by_key().items()]
        self.longest = max(length for length, _ in checked)
        self.thinking = ThinkTimeModel.of(
            scenario.think_time, len(self.bank), inputs.dataset, Draws(scenario.seed)
        )
        self.requests = self.arrivals * (self.longest + 1 + self._other_requests())
        """The most that one replication of one strategy is expected to make."""
        self.kept = scenario.kept(self._rows())
        lacks = [
            *platform_metrics.LACKS,
            *([] if any(bound for _, bound in checked) else ["constraints"]),
        ]
        self.measuring = MetricSet.of(self.replications[0], lacks, scenario.aims)
        self.uncertainty = Uncertainty(scenario, inputs)
        self._check_metrics()
        self._check_returning()
        self._check_retraining()
        self._check_closing()

    def fits(self) -> dict[Hashable, Fit]:
        scenario, metrics = self.scenario, self.measuring.metrics.values()
        diagnoses = any(one.own or "predictions" in one.needs for one in metrics)
        diagnoses |= "log_loss_change" in scenario.wanted_metrics or "sessions" in self.kept
        diagnoser = scenario.diagnoser if diagnoses else None
        return {key: fit for one in self.replications for key, fit in one.fits(diagnoser).items()}

    def tasks(self, models: Mapping[Hashable, Any]) -> list[PlatformTask]:
        """Where `replications` has been cut short, later ones borrow the earlier ones' models."""
        fitted, first = {one: one.fitted(models) for one in self.replications}, self.replications[0]
        self.measuring = self.measuring.on_scale_of(first, fitted[first])
        own = [
            PlatformTask(
                scenario=self.scenario,
                name=name,
                replication=replication,
                tracker=its.trackers[name],
                diagnoser=its.diagnoser,
                truth=its.truth,
                measuring=self.measuring,
                thinking=self.thinking,
                kept=self.kept,
                draws=replication.draws,
            )
            for name in self.scenario.strategies
            for replication, its in fitted.items()
        ]
        return [
            self.uncertainty.applied(
                task if number < len(fitted) else task.for_replication(number),
                self.uncertainty.shares(number),
            )
            for start in range(0, len(own), len(fitted))
            for number in range(self.scenario.replications)
            for task in [own[start + number % len(fitted)]]
        ]

    def tables(self, results: Iterator[Result]) -> Iterator[tuple[str, pd.DataFrame]]:
        scenario, found, judged = self.scenario, defaultdict(list), defaultdict(list)
        overloads: dict[str, str] = {}
        audits: dict[tuple[str, int | None], AuditResult] = {}
        for result in results:
            found[result.name].append(result.metrics)
            judged[result.name].append(result.judged)
            add_tallies(audits, result.audits)
            if result.overload:
                overloads.setdefault(result.name, result.overload)
            for pieces in (result.tables.items(), result.logs.pieces()):
                for name, table in pieces:
                    table.insert(0, "name", pd.Categorical([result.name]).repeat(len(table)))
                    table.insert(1, "replication", result.replication)
                    yield name, table
        yield (
            "metrics",
            self.measuring.descriptions(
                filter(None, map(platform_metric, scenario.wanted_metrics))
            ),
        )
        yield "summary", summary.summary(found, scenario)
        yield "differences", summary.differences(found, scenario.wanted_metrics)
        yield "replications", summary.replications(found, scenario.wanted_metrics)
        yield "targets", targets.targets_table(targets.judge_replications(judged, scenario))
        yield from self.uncertainty.tables(found)
        yield "constraints", promises.constraints_table(audits)
        self._note(overloads)

    def _note(self, overloads: Mapping[str, str]) -> None:
        scenario = self.scenario
        workers = scenario.platform.workers
        for name, cause in overloads.items():
            setting = f"With `workers: {workers}`" if workers else "On these pools"
            note(f"{setting}, {name} is overloaded: {cause}.")
        if overloads:
            whole = ", and `warm_up` leaves nothing out of them" if scenario.warm_up else ""
            note(f"Latencies under overload grow while it lasts. They are no steady state{whole}.")
        if scenario.warm_up and not is_steady(scenario.arrivals):
            note("`warm_up` is ignored: only Poisson arrivals at one rate reach a steady state.")
        if scenario.replications == 1 and any(not one.risk for one in scenario.targets.values()):
            note("One replication gives no interval, so targets are judged on its value alone.")
        for metric, target in scenario.targets.items():
            if target.risk and scenario.replications < (n := replications_needed(target.risk)):
                note(
                    f"targets.{metric}: a risk of {target.risk:g} can only be shown with "
                    f"`replications: {n}` or more."
                )
        scenario.note_unkept(self._rows())

    def _rows(self) -> dict[Detail, float]:
        runs = self.scenario.replications * len(self.scenario.strategies)
        visits, requests = self.arrivals * runs, self.requests * runs
        return {"sessions": visits, "answers": visits * self.longest, "requests": requests}

    def _other_requests(self) -> float:
        """The logins, further requests and background requests of one visit."""
        platform, thinking = self.scenario.platform, self.thinking
        pages = platform.pages
        further = len(pages.start) + self.longest * len(pages.answer) + len(pages.end)
        if self.arrivals * further > MAX_BACKGROUND_REQUESTS:
            raise InputError(
                f"about {self.arrivals * further:,.0f} requests are above the limit of "
                f"{MAX_BACKGROUND_REQUESTS:,} in a run. List fewer, or shorten the arrivals.",
                key="platform.visit",
            )
        count = float(platform.gives("login") + further)
        ends = platform.time_limit, platform.closes, self.scenario.until
        for kind, timer in platform.every.items():
            pace = np.exp(thinking.item_effects + thinking.student_sigma**2 / 2).mean()
            limit = min(end or np.inf for end in ends)
            thought = min(self.longest * mean_time(thinking.base) * pace, limit)
            count += timer.share * thought / timer.interval
            if self.arrivals * count > MAX_BACKGROUND_REQUESTS:
                raise InputError(
                    f"about {self.arrivals * count:,.0f} requests are above "
                    f"the limit of {MAX_BACKGROUND_REQUESTS:,} in a run. Send them less often.",
                    key=f"platform.every.{kind}",
                )
        return count

    def _checked(self, place: str, strategy: Strategy) -> tuple[int, bool]:
        """The greatest length of its tests, and whether they have constraints."""
        found = promises.checked(self.replications[0], place, self.scenario.with_cut(strategy))
        length = min(found.length, len(self.bank))
        if self.arrivals * length > MAX_ANSWERS:
            raise InputError(
                f"{self.arrivals:,.0f} tests of up to {length} items are above the limit "
                f"of {MAX_ANSWERS:,} answers in a run. Shorten the test, or the arrivals.",
                key=place,
            )
        return length, found.has_constraints

    def _check_metrics(self) -> None:
        scenario, lacking = self.scenario, {}
        for name in scenario.wanted_metrics:
            if (need := self.measuring.lack_of(platform_metrics.HARM.get(name, name))) is not None:
                lacking[name] = f"{name} needs {NEEDS[need]}"
        for metric in lacking.keys() & scenario.aims.keys():
            raise InputError(f"{lacking[metric]}. Choose another.", key=scenario.aims[metric])
        if len(lacking) == len(scenario.wanted_metrics):
            raise InputError(f"{next(iter(lacking.values()))}. Add log_loss.", key="metrics")

    def _check_closing(self) -> None:
        scenario, closes = self.scenario, self.scenario.platform.closes
        if closes is None:
            return
        everyone = expected_total(scenario.arrivals, None, Draws(scenario.seed))
        [in_time] = expected_before(scenario.arrivals, np.array([closes]), Draws(scenario.seed))
        if not in_time:
            raise InputError(
                "the exam would close before anyone arrives. It is a time since the start of the "
                "run, so raise it. For the length of a test, give `time_limit`.",
                key="platform.closes",
            )
        if everyone - in_time >= 0.5:
            note(
                f"platform.closes: about {everyone - in_time:,.0f} students arrive after it. They "
                "take no test, and count as `unfinished`."
            )

    def _check_returning(self) -> None:
        scenario = self.scenario
        for replication in self.replications if scenario.students.returning else ():
            if not len(replication.returners().students):
                raise InputError(
                    "it leaves no known student a past. Raise it.", key="population.past"
                )
            if scenario.p_n > 0 and not replication.size:
                raise InputError(f"{scenario.p_n:g} leaves no student new. Raise it.", key="p_n")

    def _check_retraining(self) -> None:
        scenario, retraining = self.scenario, self.scenario.platform.retraining
        if retraining is None:
            return
        if self.inputs.bank is not None:
            raise InputError(
                "with `data.bank` nothing is fitted. Give responses in place of the bank.",
                key="platform.retraining",
            )
        if not retraining.tracker and scenario.diagnoser is None:
            raise InputError(
                "without a `diagnoser` there is nothing else to "
                "refit. Name one, or set this to true.",
                key="platform.retraining.tracker",
            )
        count = self.arrivals / (retraining.after or 1)
        gap, closing = (
            max(retraining.every or 0, retraining.duration),
            end_of_arrivals(scenario.arrivals),
        )
        if gap and closing:
            count = min(count, closing / gap)
        if count > MAX_RETRAININGS:
            raise InputError(
                f"about {count:,.0f} real refits are above the limit of "
                f"{MAX_RETRAININGS:,}. Retrain less often.",
                key="platform.retraining",
            )
