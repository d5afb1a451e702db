"""A platform scenario from a request log, with comments on what was assumed."""

import json
import math
from dataclasses import dataclass
from importlib.resources import files

import jinja2
import numpy as np
import pandas as pd
from scipy.special import ndtri

from cat_sim.arrays import Floats
from cat_sim.errors import note
from cat_sim.live.logs.kinds import DIAGNOSIS, FIRST_STAGE, NEXT_ITEM
from cat_sim.live.logs.server_fit import ServerFit, fit_server, quantiles_of
from cat_sim.live.logs.visits import LoggedVisits
from cat_sim.live.logs.workload import ASSUMED_THINK, LoggedWorkload
from cat_sim.serving.options import Service
from cat_sim.serving.records import LOGIN

_ASSUMED_SECONDS = 0.05
_MAX_SIGMA = 3
_MAX_PATHS_SHOWN = 30
_MIN_QUIET_SHARE = 0.12
_WIDE_RANGE = 1.5
_GIVE_WORKERS = "Write your own number into the scenario, or give it to init as --set workers=N."


@dataclass(frozen=True, eq=False)
class Starter:
    text: str
    tables: dict[str, pd.DataFrame]
    """The files that it names, which belong beside it."""


def side_files(stem: str) -> tuple[str, str]:
    """The names of a scenario's arrivals, and of the times that no formula fits."""
    return f"{stem}-arrivals.csv", f"{stem}-times.csv"


def starter_scenario(
    visits: LoggedVisits, stem: str, data: list[str], workers: int | None = None
) -> Starter:
    """`stem` is the scenario's name, `data` are lines of YAML, and `workers` may be known."""
    arrivals_file, times_file = side_files(stem)
    habits, requests, times = LoggedWorkload.of(visits), visits.requests, _Times(times_file)
    counts = requests["kind"].value_counts().loc[lambda count: count > 0]
    steps = [kind for listed in visits.shape.steps.values() for kind in listed]
    background = [kind for kind in counts.index if kind not in visits.shape.waited_for]
    asks = [FIRST_STAGE] * bool(habits.stage) + [NEXT_ITEM] * (habits.length > habits.stage)
    kinds = [*[LOGIN] * (LOGIN in counts), *asks, DIAGNOSIS, *dict.fromkeys(steps), *background]
    served = visits.rows[~visits.rows["failed"]] if visits.rows["failed"].any() else visits.rows
    capacity = None
    if visits.has_latencies and len(served):
        capacity = fit_server(served, visits.stamps, workers)
    _say_what_is_assumed(visits, capacity, workers)

    def service(kind: str) -> tuple[str, int]:
        if capacity is None:
            return _duration(_ASSUMED_SECONDS), 0
        like = kind if kind in capacity.services else counts[[*capacity.services]].idxmax()
        return times.spelt(kind, capacity.services[like], counts[like]), counts[like] * (
            like == kind
        )

    def with_pauses(first: str, place: str) -> list[str]:
        pages = []
        for kind in (first, *visits.shape.steps.get(place, ())):
            pages += [json.dumps(kind)] * (kind != first)
            if (pause := habits.pauses.get(kind)) is not None:
                pages += [f"{{pause: {times.spelt(f'pause after {kind}', pause, len(pause))}}}"]
        return pages

    def timer(kind: str) -> str:
        interval, share = habits.timer(requests.loc[requests["kind"] == kind, "student"])
        every = _duration(interval)
        return every if share > 0.98 else f"{{interval: {every}, share: {_rounded(share)}}}"

    visit = {
        "start": with_pauses(LOGIN, "start"),
        "answer": [*map(json.dumps, visits.shape.steps.get("answer", ()))],
        "end": with_pauses(DIAGNOSIS, "end") if "end" in visits.shape.steps else [],
    }
    delay = capacity.server.delay if capacity else 0.0
    outcomes = visits.sessions["outcome"]
    template = (files(__package__) / "scenario.yaml.j2").read_text("utf-8")
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"quoted": json.dumps, "duration": _duration, "count": "{:,}".format}
    text = environment.from_string(template).render(
        visits=visits,
        paths=[*visits.kinds.items()][:_MAX_PATHS_SHOWN],
        ends_in_an_item=DIAGNOSIS in counts and DIAGNOSIS not in visits.kinds.values(),
        data=data,
        habits=habits,
        arrivals_file=arrivals_file,
        think=times.spelt("think time", habits.think, len(habits.think)),
        assumed_think=ASSUMED_THINK,
        capacity=capacity,
        workers=workers or (capacity.server.at_once if capacity else _enough(requests["sent"])),
        given=bool(workers),
        is_crowded=capacity and capacity.quiet_share < _MIN_QUIET_SHARE,
        services={kind: service(kind) for kind in kinds},
        delay=delay and _duration(delay),
        short_form=not delay and set(kinds) <= Service.model_fields.keys(),
        visit={place: pages for place, pages in visit.items() if pages},
        every={kind: timer(kind) for kind in background},
        slowest=_round_up(1.5 * requests["latency"].quantile(0.95)),
        completes=outcomes.empty or (outcomes == "completed").mean() >= 0.99,
    )
    arrivals = pd.DataFrame({"time": (habits.arrivals - habits.arrivals.min()).round(3)})
    return Starter(text + "\n", {arrivals_file: arrivals} | times.tables())


class _Times:
    """Spells distributions, and keeps those that no formula fits for a file of their own."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._samples: dict[str, Floats] = {}

    def spelt(self, name: str, seconds: Floats, observed: int) -> str:
        """The more times were `observed`, the closer a formula must come to their percentiles."""
        if not len(seconds):
            return ""
        seconds = np.maximum(quantiles_of(seconds), 1e-5)
        mean, shown = seconds.mean(), np.array([0.5, 0.95, 0.99])
        if seconds.std() < 0.01 * mean:
            return _duration(mean)
        # The mean decides how busy the workers are, so it is always kept.
        percentiles = np.quantile(seconds, shown)
        sigmas = np.linspace(0.01, _MAX_SIGMA - 0.1, 500)[:, None]
        lognormal = mean * np.exp(sigmas * ndtri(shown) - sigmas**2 / 2)
        allowed = 0.06 + 0.5 / np.sqrt(observed * (1 - shown))
        misses = np.abs(np.log(lognormal / percentiles)) / allowed
        best = (misses**2).sum(axis=1).argmin()
        if misses[best].max() <= 1:
            median, p95 = map(_duration, lognormal[best, :2])
            return f"{{use: lognormal, median: {median}, p95: {p95}}}"
        self._samples[name] = seconds.round(6)
        file, kind = json.dumps(self._file), json.dumps(name)
        return f"{{use: samples, file: {file}, where: {{kind: {kind}}}, time_unit: s}}"

    def tables(self) -> dict[str, pd.DataFrame]:
        table = pd.DataFrame(self._samples).melt(var_name="kind", value_name="seconds")
        return {self._file: table} if self._samples else {}


def _rounded(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def _duration(seconds: float) -> str:
    return f"{_rounded(seconds * 1000)}ms" if seconds < 1 else f"{_rounded(seconds)}s"


def _round_up(seconds: float) -> int:
    """To a limit that a person would choose."""
    return next((one for one in (1, 2, 3, 5, 10, 20, 30) if one >= seconds), math.ceil(seconds))


def _enough(sent: pd.Series) -> int:
    """The workers that the busiest minute would keep half busy, at the assumed service time."""
    return math.ceil(2 * (sent // 60).value_counts().max() / 60 * _ASSUMED_SECONDS)


def _say_what_is_assumed(
    visits: LoggedVisits, capacity: ServerFit | None, workers: int | None
) -> None:
    source, how_many = visits.source, "How many requests can your system serve at once?"
    if not visits.has_students:
        note(
            f"{source} does not say whose each request is, so the arrivals, the test's length and "
            "the think times are assumed. If a column does, add --set columns.student=HEADER."
        )
    if capacity is None:
        note(
            f"{source} has no latencies, so the service times are assumed. Log nginx's "
            "$request_time, or name the column with --set columns.latency=HEADER."
        )
        if not workers:
            note(f"{how_many} The log cannot tell your workers. {_GIVE_WORKERS}")
        return
    if capacity.quiet_share < _MIN_QUIET_SHARE:
        note(
            f"{source} has almost no quiet periods. It shows how many requests a second your "
            "system serves, but hardly the service times behind that. "
            + ("Check them at low load." if workers else f"{how_many} {_GIVE_WORKERS}")
        )
    elif capacity.most is None:
        note(
            f"{how_many} No request can be seen to wait, so the log cannot tell: it shows only "
            f"that the number of workers is at least {capacity.least:,}. {_GIVE_WORKERS}"
        )
    elif capacity.most > _WIDE_RANGE * capacity.least:
        note(
            f"{how_many} The log cannot tell well: it fits from {capacity.least:,} to "
            f"{capacity.most:,} workers. {_GIVE_WORKERS}"
        )
