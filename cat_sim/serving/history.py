"""What happened in a run, as flat records. Every statistic is derived from them afterwards."""

import numpy as np
from numpy.typing import NDArray

KINDS = ("first_stage", "next_item", "diagnosis")
"""The requests of a test. A platform's other kinds are numbered after them, `login` first."""
FIRST_STAGE, NEXT_ITEM, DIAGNOSIS = range(3)
LOGIN = "login"
NO_REQUEST = -1
"""In place of a kind, for an item that came with an earlier one, in a stage."""

OUTCOMES = ("completed", "abandoned", "rejected", "unfinished")
COMPLETED, ABANDONED, REJECTED, UNFINISHED = range(4)

Records = NDArray[np.void]

REQUEST = np.dtype(
    [
        ("arrival", "<i4"),
        ("step", "<i4"),  # items answered before it
        ("kind", "u1"),
        ("outcome", "u1"),
        ("attempts", "u1"),
        ("refused", "u1"),  # attempts that found the queue full
        ("timeouts", "u1"),  # attempts that timed out
        ("ended", "<f8"),
        ("latency", "<f8"),
        ("wait", "<f8"),  # in the queue, over all attempts
    ]
)

VISIT = np.dtype(
    [
        ("admitted", "f8"),  # NaN for a student who never left the waiting room
        ("finished", "f8"),  # when the test was handed in, or NaN
        ("diagnosed", "f8"),
        ("left", "f8"),
        ("outcome", "u1"),
        ("fallback", "?"),
        ("timed_out", "?"),  # a deadline ended the test
        ("seen", "i4"),
        ("answered", "i4"),
        ("release", "i4"),  # how many retrainings came before the models that steered the test
        ("diagnosed_by", "i4"),  # and before those that diagnosed it
        ("reconnects", "u1"),
    ]
)
