"""1,000 tests of each pool, with and without a cap, checked: `python -m benchmarks.blueprints`."""

import sys
import time
from collections import Counter

import numpy as np

from benchmarks.example_pools import Checker, bank_of, file
from cat_sim.api.running import administer
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws
from cat_sim.engine import Strategy, prepare_release
from cat_sim.errors import collect_notes
from cat_sim.models.gdm import FittedGDM

STUDENTS = 1000
CASES = [("science", None), ("science", 0.25), ("reading", None), ("reading", 0.5)]


def check(pool: str, cap: float | None) -> int:
    """How many constraints were broken, over all tests."""
    bank, checker, started = bank_of(pool), Checker(pool), time.process_time()
    constraints, exposure = file("constraints", pool), cap and {"max": cap}
    with collect_notes():
        strategy = Strategy(then="max_info", constraints=constraints, exposure=exposure)
        release = prepare_release(FittedGDM(bank, "eap"), strategy)
    tests = administer(release, SyntheticStudents(bank, STUDENTS, Draws())).items
    seconds = time.process_time() - started
    broken = Counter(name for test in tests for name in checker.broken(list(bank.items[test])))
    peaks = np.sort(np.bincount(tests.ravel()))[:-5:-1] / STUDENTS
    print(f"{pool}, cap {cap}: {broken.total()} broken in {len(tests):,} tests", *broken)
    print(f"  {seconds:.0f} CPU seconds; the highest item exposures are", *peaks, flush=True)
    return broken.total()


if __name__ == "__main__":
    sys.exit(sum(check(*case) for case in CASES) > 0)
