"""Whether a measurement agrees with its prediction."""

TOLERANCE, COUNT_TOLERANCE = 0.15, 0.05
"""A measurement outside the predicted range still agrees if it is this close, relatively."""
SHARE_TOLERANCE, WIDEST_SHARE_GAP = 0.01, 0.15

_COUNTS = ("arrivals", "requests")
_LOGGED_SECONDS = 0.001


def agrees(metric: str, measured: float, predicted: float, low: float, high: float) -> bool:
    """`low` and `high` are the range in which 95% of single runs are expected to fall.

    A share is judged by those who fail. A collapse can end almost anywhere, so two agree only if
    about as many students get through, however wide that range is.
    """
    name, gap = metric.partition(".")[0], abs(predicted - measured)
    if name.endswith("_rate"):
        if gap > WIDEST_SHARE_GAP:
            return False
        failed = 1 - measured if name == "completion_rate" else measured
        margin = max(SHARE_TOLERANCE, TOLERANCE * failed)
    elif name in _COUNTS:
        margin = COUNT_TOLERANCE * measured
    else:
        margin = max(TOLERANCE * measured, _LOGGED_SECONDS / 2)
    return bool(gap <= margin or low <= measured <= high)
