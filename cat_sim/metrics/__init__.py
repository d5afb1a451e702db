"""What is measured, with 95% intervals. Importing this package registers the built-in metrics."""

# isort: off
# The order of these imports is the order of a summary's rows.
from cat_sim.metrics import prediction, ability, diagnosis, usage  # noqa: F401

# isort: on
from cat_sim.metrics.metric import BUILT_IN, Metric

__all__ = ["BUILT_IN", "Metric"]
