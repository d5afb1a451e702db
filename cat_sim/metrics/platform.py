"""The metrics of a platform study: their names, their descriptions and their order."""

from collections.abc import Collection
from dataclasses import replace

from cat_sim.metrics.metric import ABILITY_SDS, Metric, names_without
from cat_sim.metrics.tally import POSITIVE, SHARE


def _by_name(*metrics: Metric) -> dict[str, Metric]:
    return {one.name: one for one in metrics}


def _time(name: str, label: str) -> Metric:
    return Metric(name, label, "s", "lower", POSITIVE)


_STUDENT_METRICS = _by_name(
    *(
        Metric(name, name, "students", None, POSITIVE)
        for name in ("arrivals", "completed", "abandoned", "rejected", "unfinished")
    ),
    Metric("completion_rate", "completion rate", "%", "higher", SHARE),
    Metric("overload", "share of replications overloaded", "%", "lower", SHARE),
    Metric("miss_rate", "share of replications that miss a target", "%", "lower", SHARE),
)
REQUEST_METRICS = _by_name(
    _time("wait_mean", "mean wait in the queue"),
    _time("latency_mean", "mean latency"),
    _time("latency_p50", "median latency"),
    _time("latency_p95", "p95 latency"),
    _time("latency_p99", "p99 latency"),
    _time("worst_latency_p95", "worst-window p95 latency"),
    Metric("error_rate", "error rate", "%", "lower", SHARE),
)
"""Each also exists for one kind of request, as in `latency_p95.login`."""
_ATTEMPT_METRICS = _by_name(
    Metric("requests", "requests", "count", None, POSITIVE),
    *(
        Metric(name, name, "attempts", "lower", POSITIVE)
        for name in ("timeouts", "retries", "refusals")
    ),
    Metric("reconnects", "reconnections", "count", "lower", POSITIVE),
)
POOL_METRICS = _by_name(
    Metric("utilization", "utilisation", "%", None, SHARE),
    Metric("queue_mean", "mean queue", "requests", "lower", POSITIVE),
    Metric("queue_max", "longest queue", "requests", "lower", POSITIVE),
    Metric("wasted_share", "wasted work", "%", "lower", SHARE),
    Metric("cpu_utilization", "CPU utilisation", "%", None, SHARE),
    Metric("worst_utilization", "worst-window utilisation", "%", None, SHARE),
    Metric("peak_demand", "peak demand", "workers", None, POSITIVE),
    Metric("peak_load", "peak load", "%", None, POSITIVE),
    Metric("worker_hours", "worker time", "hours", "lower", POSITIVE),
    Metric("cost", "cost", "money", "lower", POSITIVE),
)
"""Each also exists for one pool, as in `utilization.db`."""
_VISIT_METRICS = _by_name(
    _time("admission_wait_mean", "mean wait for admission"),
    _time("admission_wait_p95", "p95 wait for admission"),
    _time("time_to_diagnosis_mean", "mean time to diagnosis"),
    _time("time_to_diagnosis_p95", "p95 time to diagnosis"),
    Metric("fallback_rate", "share given the fallback", "%", "lower", SHARE),
    Metric("retrainings", "retrainings", "count", None, POSITIVE),
)
_HARM_METRICS = _by_name(
    Metric("items_lost", "items lost per student", "count", "lower"),
    Metric("log_loss_change", "change in log-loss", "nats", "lower"),
    Metric("rmse_change", "change in RMSE", ABILITY_SDS, "lower"),
)
_ALL = _by_name(Metric("worst_exposure", "worst-window item exposure", "%", "lower", SHARE))
_ALL |= _STUDENT_METRICS | REQUEST_METRICS | _ATTEMPT_METRICS | POOL_METRICS
_ALL |= _VISIT_METRICS | _HARM_METRICS

PEAK_METRICS = ("worst_utilization", "peak_demand", "peak_load")
COST_METRICS = ("worker_hours", "cost")
EXPOSURE_METRICS = ("max_exposure", "worst_exposure", "overlap", "pool_utilization")
CHANGE_METRICS = {"log_loss_change": "log_loss", "rmse_change": "rmse"}
"""Each is the change in a score that the load causes, and is listed with that score."""
PLATFORM_LACKS = ("everyone", "all_answers", "retest", "clock")
"""The needs of a metric that a platform never meets."""


def platform_metric(name: str) -> Metric | None:
    """Look up a metric by its whole name, which may end in a kind of request or a pool."""
    base, _, part = name.partition(".")
    if (found := _ALL.get(base)) is None or not part:
        return found
    whose = f"the {part} pool" if base in POOL_METRICS else f"{part.replace('_', '-')} requests"
    return replace(found, name=name, label=f"{found.label} of {whose}")


def platform_metric_names(kinds: Collection[str], pools: Collection[str]) -> tuple[str, ...]:
    """List the metrics of a platform with these requests and pools, in its summary's order."""
    placed_apart = ("test_length", *EXPOSURE_METRICS)
    return (
        *_STUDENT_METRICS,
        *REQUEST_METRICS,
        *(f"{name}.{kind}" for kind in kinds for name in REQUEST_METRICS),
        *_ATTEMPT_METRICS,
        *list(POOL_METRICS)[:4],
        *(f"{name}.{pool}" for pool in pools for name in POOL_METRICS),
        *list(POOL_METRICS)[4:],
        *_VISIT_METRICS,
        "test_length",
        *_HARM_METRICS,
        *(name for name in names_without(*PLATFORM_LACKS) if name not in placed_apart),
        *EXPOSURE_METRICS,
    )
