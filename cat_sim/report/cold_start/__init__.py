"""The report of a cold-start study."""

from cat_sim.report.cold_start.behaviors import Behaviors, TimeLimit
from cat_sim.report.cold_start.conditional import ByAbility, Grid
from cat_sim.report.cold_start.costs import Savings, TestLength
from cat_sim.report.cold_start.decisions import Decisions
from cat_sim.report.cold_start.exposure import Exposure, PoolInformation
from cat_sim.report.cold_start.groups import Groups
from cat_sim.report.cold_start.leaders import Leaders
from cat_sim.report.cold_start.pilot import Pilot
from cat_sim.report.cold_start.targets import Targets
from cat_sim.report.cold_start.validity import NoGain, Replay
from cat_sim.report.constraints import Constraints
from cat_sim.report.coverage import Coverage
from cat_sim.report.plan import Recommendation
from cat_sim.report.published import Published
from cat_sim.report.rivals import Differences, EveryMetric
from cat_sim.report.students import StepByStep

SECTIONS = (
    NoGain,
    Recommendation,
    Targets,
    Behaviors,
    Decisions,
    Leaders,
    TimeLimit,
    Replay,
    Pilot,
    Coverage,
    Grid,
    Published,
    Differences,
    TestLength,
    Savings,
    ByAbility,
    Groups,
    Exposure,
    PoolInformation,
    Constraints,
    StepByStep,
    EveryMetric,
)
