"""Sessions as a pure function of (release, student, seed). The engine knows no clock."""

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
