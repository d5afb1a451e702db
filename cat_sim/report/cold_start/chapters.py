"""The chapters of a cold start's report, in the order in which their findings matter."""

from itertools import chain

from cat_sim.report import rivals, validity
from cat_sim.report.cold_start.behaviors import behaviors, time_limit
from cat_sim.report.cold_start.breakdowns import by_ability, by_group
from cat_sim.report.cold_start.costs import length_costs
from cat_sim.report.cold_start.item_pool import exposure, pool_information
from cat_sim.report.cold_start.leaders import decisions, leaders
from cat_sim.report.cold_start.pilot import pilot
from cat_sim.report.cold_start.targets import plan, targets
from cat_sim.report.comparison import RivalComparison
from cat_sim.report.constraints import constraints
from cat_sim.report.page import Chapters
from cat_sim.report.published import published
from cat_sim.report.results import Results
from cat_sim.report.students import step_by_step


def chapters(results: Results) -> Chapters:
    comparison = RivalComparison(results)
    of_pilot = {"The size of the pilot": pilot(comparison)}
    sweeps_pilot = any(key.startswith("data.calibration") for key in results.keys)
    return {
        "Whether the answers help": validity.no_gain(results),
        "The plan": plan(results),
        "The targets": targets(comparison),
        "Behaviours": behaviors(comparison),
        **(of_pilot if sweeps_pilot else {}),
        "Decisions": decisions(comparison),
        "Measurement": leaders(comparison),
        "The time limit": time_limit(results),
        **of_pilot,
        "How far the figures can be believed": chain(
            validity.sparse_replay(results),
            validity.coverage(results),
            validity.ability_grid(results, comparison.cell),
        ),
        "Published values": published(results),
        "How sure the lead is": rivals.differences(comparison),
        "Test length": length_costs(comparison),
        "By true ability": by_ability(comparison),
        "Groups of students": by_group(comparison),
        "The item pool": chain(exposure(comparison), pool_information(comparison)),
        "Constraints": constraints(results),
        "Students, one by one": step_by_step(comparison),
        "In detail": rivals.every_metric(comparison),
    }
