"""Whether a plan's answer holds, and what it takes: `python -m benchmarks.plans SCENARIO`.

For each seed, the scenario is planned and then run at the answer on replications that the search
never saw. CPU seconds are those of this process, so they leave out the workers of `--jobs`.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from cat_sim.config.loading import Document
from cat_sim.studies.platform import plan_capacity
from cat_sim.studies.platform.trials import Trial
from cat_sim.studies.runner import Session
from cat_sim.studies.targets import misses
from cat_sim.studies.workers import open_workers

MAX_RISK = 0.05
UNSEEN = 50_000
"""Above the numbers of a run's replications, and below those of a confirmation's."""


def missed_afresh(document: Document, count: int) -> int:
    with open_workers() as (workers, _):
        cases = Trial(document, Session(workers)).cases
    return sum(
        any(misses(case.task(number).trial(case.targets), case.targets) for case in cases)
        for number in range(UNSEEN, UNSEEN + count)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--fresh", type=int, default=200, help="replications at each answer")
    parser.add_argument("--jobs", type=int, default=1)
    options, held = parser.parse_args(), True
    print(" seed   answer  values  replications  wall s  CPU s  missed")
    for seed in range(1, options.seeds + 1):
        document = Document.open(options.scenario, {"seed": seed})
        wall, cpu = time.perf_counter(), time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            plan = plan_capacity(document, Path(folder), jobs=options.jobs)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        if plan.value is None:
            print(f"{seed:5}  {plan}")
            return 1
        missed = missed_afresh(document.changing({plan.parameter: plan.value}), options.fresh)
        held &= missed <= MAX_RISK * options.fresh
        spent = sum(point["replications"] for point in plan.points)
        print(
            f"{seed:5}{plan.value:9g}{len(plan.points):8}{spent:14}{wall:8.0f}{cpu:7.0f}"
            f"  {missed} of {options.fresh}",
            flush=True,
        )
    print(f"at most {MAX_RISK:.0%} of fresh replications miss: {'yes' if held else 'NO'}")
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
