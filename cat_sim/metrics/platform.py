"""The metrics of a platform, and what each is called."""

from dataclasses import replace

from cat_sim.metrics.metric import ABILITY_SDS, Metric
from cat_sim.metrics.tally import POSITIVE, SHARE


def _table(*metrics: Metric) -> dict[str, Metric]:
    return {one.name: one for one in metrics}


def _time(name: str, label: str) -> Metric:
    return Metric(name, label, "s", "lower", POSITIVE)


REQUEST_METRICS = _table(
    _time("wait_mean", "mean wait in the queue"),
    _time("latency_mean", "mean latency"),
    _time("latency_p50", "median latency"),
    _time("latency_p95", "p95 latency"),
    _time("latency_p99", "p99 latency"),
    _time("worst_latency_p95", "worst-window p95 latency"),
    Metric("error_rate", "error rate", "%", "lower", SHARE),
)
"""Each is also had for one kind of request, as in `latency_p95.login`."""

POOL_METRICS = _table(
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
"""Each is also had for one pool, as in `utilization.db`."""

_OF_THE_WHOLE = _table(
    *(
        Metric(name, name, "students", None, POSITIVE)
        for name in ("arrivals", "completed", "abandoned", "rejected", "unfinished")
    ),
    Metric("completion_rate", "completion rate", "%", "higher", SHARE),
    Metric("overload", "share of replications overloaded", "%", "lower", SHARE),
    Metric("miss_rate", "share of replications that miss a target", "%", "lower", SHARE),
    Metric("requests", "requests", "count", None, POSITIVE),
    *(
        Metric(name, name, "attempts", "lower", POSITIVE)
        for name in ("timeouts", "retries", "refusals")
    ),
    Metric("reconnects", "reconnections", "count", "lower", POSITIVE),
    _time("admission_wait_mean", "mean wait for admission"),
    _time("admission_wait_p95", "p95 wait for admission"),
    _time("time_to_diagnosis_mean", "mean time to diagnosis"),
    _time("time_to_diagnosis_p95", "p95 time to diagnosis"),
    Metric("fallback_rate", "share given the fallback", "%", "lower", SHARE),
    Metric("retrainings", "retrainings", "count", None, POSITIVE),
    Metric("items_lost", "items lost per student", "count", "lower"),
    Metric("log_loss_change", "change in log-loss", "nats", "lower"),
    Metric("rmse_change", "change in RMSE", ABILITY_SDS, "lower"),
    Metric("worst_exposure", "worst-window item exposure", "%", "lower", SHARE),
)


def platform_metric(name: str) -> Metric | None:
    """By its whole name, which may end in a kind of request or a pool."""
    base, _, part = name.partition(".")
    found = (REQUEST_METRICS | POOL_METRICS | _OF_THE_WHOLE).get(base)
    if found is None or not part:
        return found
    whose = f"the {part} pool" if base in POOL_METRICS else f"{part.replace('_', '-')} requests"
    return replace(found, name=name, label=f"{found.label} of {whose}")
