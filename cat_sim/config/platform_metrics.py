"""The metrics of a platform study, in the order of its summary."""

from collections.abc import Collection

from cat_sim.metrics.metric import names_without
from cat_sim.metrics.platform import POOL_METRICS, REQUEST_METRICS
from cat_sim.serving.records import KINDS, OUTCOMES

LATENCIES = ("latency_mean", "latency_p50", "latency_p95", "latency_p99", "worst_latency_p95")
BY_KIND, BY_POOL = tuple(REQUEST_METRICS), tuple(POOL_METRICS)
OF_PEAKS = ("worst_utilization", "peak_demand", "peak_load")
OF_COST = ("worker_hours", "cost")
EXPOSURE = ("max_exposure", "worst_exposure", "overlap", "pool_utilization")
HARM = {"log_loss_change": "log_loss", "rmse_change": "rmse"}
LACKS = ("everyone", "all_answers", "retest", "clock")
"""What a metric may need, and a platform never has."""
SCORES = tuple(name for name in names_without(*LACKS) if name not in ("test_length", *EXPOSURE))


def metrics_of(kinds: Collection[str], pools: Collection[str]) -> tuple[str, ...]:
    """Those of one kind of request, or of one pool, end in a dot and its name."""
    return (
        *("arrivals", *OUTCOMES, "completion_rate", "overload", "miss_rate"),
        *BY_KIND,
        *(f"{name}.{kind}" for kind in kinds for name in BY_KIND),
        *("requests", "timeouts", "retries", "refusals", "reconnects"),
        *BY_POOL[:4],
        *(f"{name}.{pool}" for pool in pools for name in BY_POOL),
        *BY_POOL[4:],
        *("admission_wait_mean", "admission_wait_p95"),
        *("time_to_diagnosis_mean", "time_to_diagnosis_p95", "fallback_rate", "retrainings"),
        *("test_length", "items_lost", *HARM, *SCORES, *EXPOSURE),
    )


METRICS = metrics_of(KINDS, ["diagnosis"])
