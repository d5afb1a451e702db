"""The engine, which gives tests. A test is a pure function of a release, a student and a seed.

`prepare_release` turns a `Strategy` into a `Release`. `run_sessions` then tests a cohort, and
`Session` one real student. Both step through a test by the functions in `transitions`.
"""

from cat_sim.engine.batch import cohort_size, run_sessions
from cat_sim.engine.live_session import Session
from cat_sim.engine.preparation import prepare_release
from cat_sim.engine.records import SessionRecords
from cat_sim.engine.release import Release
from cat_sim.engine.strategy import Strategy

__all__ = [
    "Release",
    "Session",
    "SessionRecords",
    "Strategy",
    "cohort_size",
    "prepare_release",
    "run_sessions",
]
