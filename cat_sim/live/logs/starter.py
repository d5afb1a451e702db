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
    """A scenario's YAML, and its tables."""

    text: str
    tables: dict[str, pd.DataFrame]
    """The files that it names, which belong beside it."""


def side_files(stem: str) -> tuple[str, str]:
    """Name the files of a scenario's arrivals, and of the times that no formula fits."""
    return f"{stem}-arrivals.csv", f"{stem}-times.csv"


def starter_scenario(
    visits: LoggedVisits, stem: str, data: list[str], workers: int | None = None
) -> Starter:
    """Write a scenario called `stem`. `data` are lines of YAML, and `workers` may be known."""
    arrivals_file, times_file = side_files(stem)
    workload, requests, rows = LoggedWorkload.of(visits), visits.requests, visits.rows
    served = rows[~rows["failed"]] if rows["failed"].any() else rows
    has_times = visits.has_latencies and len(served) > 0
    fit = fit_server(served, visits.stamps, workers) if has_times else None
    _note_assumptions(visits, fit, workers)
    counts = requests["kind"].value_counts().loc[lambda count: count > 0]
    background = [kind for kind in counts.index if kind not in visits.shape.waited_for]
    kinds = [*_awaited_kinds(visits, workload, LOGIN in counts), *background]
    times = _DistributionWriter(times_file)
    visit = _visit_pages(visits, workload, times)
    delay, outcomes = fit.server.delay if fit else 0.0, visits.sessions["outcome"]
    template = (files(__package__) / "scenario.yaml.j2").read_text("utf-8")
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"quoted": json.dumps, "duration": _duration, "count": "{:,}".format}
    text = environment.from_string(template).render(
        visits=visits,
        paths=[*visits.kinds.items()][:_MAX_PATHS_SHOWN],
        ends_in_an_item=DIAGNOSIS in counts and DIAGNOSIS not in visits.kinds.values(),
        data=data,
        workload=workload,
        arrivals_file=arrivals_file,
        think=times.to_yaml("think time", workload.think, len(workload.think)),
        assumed_think=ASSUMED_THINK,
        fit=fit,
        workers=workers or (fit.server.at_once if fit else _enough_workers(requests["sent"])),
        given=bool(workers),
        is_crowded=fit and fit.quiet_share < _MIN_QUIET_SHARE,
        services={kind: _service(kind, fit, counts, times) for kind in kinds},
        delay=delay and _duration(delay),
        short_form=not delay and set(kinds) <= Service.model_fields.keys(),
        visit=visit,
        every={kind: _timer(kind, requests, workload) for kind in background},
        slowest=_round_up(1.5 * requests["latency"].quantile(0.95)),
        completes=outcomes.empty or (outcomes == "completed").mean() >= 0.99,
    )
    arrivals = pd.DataFrame({"time": (workload.arrivals - workload.arrivals.min()).round(3)})
    return Starter(text + "\n", {arrivals_file: arrivals} | times.tables())


class _DistributionWriter:
    """Writes distributions as YAML, and keeps those that no formula fits for a table."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._samples: dict[str, Floats] = {}

    def to_yaml(self, name: str, seconds: Floats, observed: int) -> str:
        """Return a constant, a lognormal or samples, whichever is the simplest that fits.

        The more times were `observed`, the closer a lognormal must come to their percentiles.
        """
        if not len(seconds):
            return ""
        seconds = np.maximum(quantiles_of(seconds), 1e-5)
        mean, shares = seconds.mean(), np.array([0.5, 0.95, 0.99])
        if seconds.std() < 0.01 * mean:
            return _duration(mean)
        percentiles = np.quantile(seconds, shares)
        # Each lognormal that is tried has the right mean, which decides how busy the workers are.
        sigmas = np.linspace(0.01, _MAX_SIGMA - 0.1, 500)[:, None]
        lognormal = mean * np.exp(sigmas * ndtri(shares) - sigmas**2 / 2)
        allowed = 0.06 + 0.5 / np.sqrt(observed * (1 - shares))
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


def _awaited_kinds(visits: LoggedVisits, workload: LoggedWorkload, has_login: bool) -> list[str]:
    """List the kinds of request that the scenario's students wait for."""
    is_made = {
        LOGIN: has_login,
        FIRST_STAGE: workload.stage > 0,
        NEXT_ITEM: workload.length > workload.stage,
        DIAGNOSIS: True,
    }
    further = dict.fromkeys(kind for kinds in visits.shape.steps.values() for kind in kinds)
    return [*(kind for kind in is_made if is_made[kind]), *further]


def _visit_pages(
    visits: LoggedVisits, workload: LoggedWorkload, times: _DistributionWriter
) -> dict[str, list[str]]:
    """Write the lists under `visit`, with the pauses that students make before and after a test."""
    steps = visits.shape.steps

    def pause_after(kind: str) -> list[str]:
        if (seconds := workload.pauses.get(kind)) is None:
            return []
        return [f"{{pause: {times.to_yaml(f'pause after {kind}', seconds, len(seconds))}}}"]

    def with_pauses(kinds: list[str]) -> list[str]:
        return [page for kind in kinds for page in (json.dumps(kind), *pause_after(kind))]

    pages = {
        "start": pause_after(LOGIN) + with_pauses(steps.get("start", [])),
        "answer": [json.dumps(kind) for kind in steps.get("answer", [])],
        "end": pause_after(DIAGNOSIS) + with_pauses(steps["end"]) if "end" in steps else [],
    }
    return {place: listed for place, listed in pages.items() if listed}


def _service(
    kind: str, fit: ServerFit | None, counts: pd.Series, times: _DistributionWriter
) -> tuple[str, int]:
    """Write a kind's service time, and count the requests that it was fitted to.

    A kind that was never served gets the time of the commonest one that was.
    """
    if fit is None:
        return _duration(_ASSUMED_SECONDS), 0
    like = kind if kind in fit.services else counts[[*fit.services]].idxmax()
    observed = counts[like] if like == kind else 0
    return times.to_yaml(kind, fit.services[like], counts[like]), observed


def _timer(kind: str, requests: pd.DataFrame, workload: LoggedWorkload) -> str:
    interval, share = workload.fit_timer(requests.loc[requests["kind"] == kind, "student"])
    every = _duration(interval)
    return every if share > 0.98 else f"{{interval: {every}, share: {_three_digits(share)}}}"


def _three_digits(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def _duration(seconds: float) -> str:
    return f"{_three_digits(seconds * 1000)}ms" if seconds < 1 else f"{_three_digits(seconds)}s"


def _round_up(seconds: float) -> int:
    """Round up to a limit that a person would choose."""
    return next((one for one in (1, 2, 3, 5, 10, 20, 30) if one >= seconds), math.ceil(seconds))


def _enough_workers(sent: pd.Series) -> int:
    """Return the workers that the busiest minute keeps half busy, at the assumed service time."""
    return math.ceil(2 * (sent // 60).value_counts().max() / 60 * _ASSUMED_SECONDS)


def _note_assumptions(visits: LoggedVisits, fit: ServerFit | None, workers: int | None) -> None:
    source, how_many = visits.source, "How many requests can your system serve at once?"
    if not visits.has_students:
        note(
            f"{source} does not say whose each request is, so the arrivals, the test's length and "
            "the think times are assumed. If a column does, add --set columns.student=HEADER."
        )
    if fit is None:
        note(
            f"{source} has no latencies, so the service times are assumed. Log nginx's "
            "$request_time, or name the column with --set columns.latency=HEADER."
        )
        if not workers:
            note(f"{how_many} The log cannot tell your workers. {_GIVE_WORKERS}")
        return
    if fit.quiet_share < _MIN_QUIET_SHARE:
        note(
            f"{source} has almost no quiet periods. It shows how many requests a second your "
            "system serves, but hardly the service times behind that. "
            + ("Check them at low load." if workers else f"{how_many} {_GIVE_WORKERS}")
        )
    elif fit.most is None:
        note(
            f"{how_many} No request can be seen to wait, so the log cannot tell: it shows only "
            f"that the number of workers is at least {fit.least:,}. {_GIVE_WORKERS}"
        )
    elif fit.most > _WIDE_RANGE * fit.least:
        note(
            f"{how_many} The log cannot tell well: it fits from {fit.least:,} to "
            f"{fit.most:,} workers. {_GIVE_WORKERS}"
        )
