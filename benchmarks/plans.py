"""Whether a plan's answer holds, and what it takes: `python -m benchmarks.plans SCENARIO`.

For each seed, the scenario is planned. A platform then runs at the answer on replications that the
plan never saw. A cold start is swept round its answer, which must be the sweep's to within one
step, and hold on ten times the students. CPU seconds are those of this process, so they leave
out the workers of `--jobs`.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from cat_sim.cli.arguments import parse_changes
from cat_sim.config.loading import Document
from cat_sim.studies.planning.plan import Plan, make_plan
from cat_sim.studies.planning.search_space import keep_strategies
from cat_sim.studies.runner import Runner
from cat_sim.studies.targets import missed_targets
from cat_sim.studies.workers import open_workers

MAX_RISK = 0.05
UNSEEN = 50_000
"""Above the numbers of a run's replications, and below those of a search's."""
SWEPT = range(-3, 2)


def holds_on_new_seeds(
    document: Document, plan: Plan, count: int, runner: Runner
) -> tuple[bool, str]:
    answer = {**plan.chosen, plan.parameter: plan.value, "replications": 1}
    jobs = runner.make_tasks(runner.open_jobs(document.with_changes(answer)))
    missed = sum(
        any(
            missed_targets(
                job.study.uncertainty.apply(task.for_replication(number), quantiles).trial(targets),
                targets,
            )
            for job in jobs
            for quantiles in [job.study.uncertainty.quantiles(number)]
            for task in job.tasks
            for targets in [task.scenario.targets_of(task.name)]
        )
        for number in range(UNSEEN, UNSEEN + count)
    )
    return missed <= MAX_RISK * count, f"{missed} of {count} fresh replications miss"


def agrees_with_a_sweep(document: Document, plan: Plan, runner: Runner) -> tuple[bool, str]:
    """For the least whole number, where the strategies are the only alternatives."""
    assert plan.value is not None
    name, more = (
        plan.chosen["name"],
        {"replications": 10 * document.cells()[0].scenario.replications},
    )
    [cell] = runner.evaluate(
        keep_strategies(document, [name]).with_changes(more | {plan.parameter: plan.value})
    )
    if not cell.table("targets")["met"].all():
        return False, f"{name} does not hold on more students"
    for value in (plan.value + step for step in SWEPT):
        [cell] = runner.evaluate(document.with_changes({plan.parameter: value}))
        meets = cell.table("targets").groupby("name")["met"].all()
        if meets.any():
            names = list(meets.index[meets])
            agrees = abs(value - plan.value) <= 1 and name in names
            return agrees, f"{name} holds; a sweep gives {value} for {', '.join(names)}"
    return False, "a sweep finds no answer nearby"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--fresh", type=int, default=200, help="replications at each answer")
    parser.add_argument("--jobs", type=int, default=1)
    options, held = parser.parse_args(), True
    print(" seed   answer  values  replications  confirmations  wall s  CPU s  check")
    for seed in range(1, options.seeds + 1):
        document = Document.open(options.scenario, {**parse_changes(options.set), "seed": seed})
        wall, cpu = time.perf_counter(), time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            plan = make_plan(document, Path(folder), jobs=options.jobs)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        if plan.value is None or plan.confirmation is None:
            print(f"{seed:5}  {plan}")
            return 1
        with open_workers() as workers:
            if "name" in plan.chosen:
                passed, told = agrees_with_a_sweep(document, plan, Runner(workers))
            else:
                passed, told = holds_on_new_seeds(document, plan, options.fresh, Runner(workers))
        held &= passed
        print(
            f"{seed:5}{plan.value:9g}{len(plan.points):8}{plan.replications:14}"
            f"{plan.confirmation['attempts']:15}{wall:8.0f}{cpu:7.0f}  {told}",
            flush=True,
        )
    print(f"every answer holds: {'yes' if held else 'NO'}")
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
