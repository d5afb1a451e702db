"""The promises that a behaviour of your own must keep."""

import pickle
from typing import Any

import cloudpickle
import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.behaviors import BehavingStudents, needs_time
from cat_sim.data.bank import Bank
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws
from cat_sim.serving.workload.think_times import ThinkTimeModel

_STUDENTS, _STEPS = 40, 60
_SECONDS_A_STEP = 120.0


def behavior_fault(plugin: Any, bank: Bank) -> str | None:
    """The first promise that it breaks."""
    students = np.arange(_STUDENTS)
    first = _portrait(plugin, bank, students)
    if not np.allclose(first, _portrait(plugin, bank, students)):
        return (
            "gave other responses the second time. Take randomness from `draws`, and keep no "
            "state: a response has its `step` and `elapsed`."
        )
    for some in (students[::-1], students[-1:], students[::2]):
        if not np.allclose(first[some], _portrait(plugin, bank, some)):
            return "let a response depend on who else responds. Treat each entry on its own."
    if not np.allclose(first, _portrait(plugin, bank, students, backwards=True)):
        return "remembers earlier responses. Go by `step` and `elapsed`, and keep no state."
    if not needs_time([plugin]) and not np.allclose(
        first[:, :, 0], _portrait(plugin, bank, students, pace=0.0)[:, :, 0]
    ):
        return "says `timed = False`, and yet its scores depend on the time. Remove that line."
    if not np.allclose(first, _portrait(pickle.loads(cloudpickle.dumps(plugin)), bank, students)):
        return "changes when it is sent to another process. Keep its options in attributes."
    return None


def _portrait(
    plugin: Any, bank: Bank, students: Ints, backwards: bool = False, pace: float = _SECONDS_A_STEP
) -> Floats:
    """(students, steps, 2) scores and seconds. Students are at different steps, as in a test."""
    inner, thinking = (
        SyntheticStudents(bank, _STUDENTS, Draws()),
        ThinkTimeModel.of(None, 0, None, Draws()),
    )
    cohort = BehavingStudents(inner, bank, Draws(), thinking, (plugin,)).cohort(students)
    found, rows = np.empty((len(students), _STEPS, 2)), np.arange(len(students))
    for turn in reversed(range(_STEPS)) if backwards else range(_STEPS):
        step = (turn + students) % _STEPS
        items = ((7 * step + students) % len(bank)).astype(np.int32)
        found[:, turn, 0], found[:, turn, 1] = cohort.respond(rows, items, step, pace * step)
    return found
