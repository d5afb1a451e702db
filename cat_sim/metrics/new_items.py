"""What a study of new items measures. Its independent unit is the item, and not the student."""

from dataclasses import replace

from cat_sim.metrics.metric import BUILT_IN, Metric
from cat_sim.metrics.tally import POSITIVE, SHARE

NEW_ITEM_METRICS = {
    one.name: one
    for one in (
        replace(BUILT_IN["log_loss"], needs=()),
        replace(BUILT_IN["accuracy"], needs=()),
        Metric("students_needed", "students needed", "count", "lower", POSITIVE),
        Metric("slope_rmse", "RMSE of slopes", "", "lower", POSITIVE, root=True),
        Metric("intercept_rmse", "RMSE of intercepts", "", "lower", POSITIVE, root=True),
        Metric("parameter_coverage", "coverage of the parameters' intervals", "%", None, SHARE),
    )
}

PREDICTION_METRICS = ("log_loss", "accuracy")
PARAMETER_METRICS = ("slope_rmse", "intercept_rmse", "parameter_coverage")
"""These three need the true parameters, and a model that estimates them."""
