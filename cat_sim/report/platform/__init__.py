"""The report of a platform study: first what a manager decides on, then what an engineer needs."""

from cat_sim.report.constraints import Constraints
from cat_sim.report.coverage import Coverage
from cat_sim.report.platform.capacity import Capacity
from cat_sim.report.platform.comparisons import Harm, Sweeps
from cat_sim.report.platform.course import OverTime
from cat_sim.report.platform.detail import Detail
from cat_sim.report.platform.outcomes import Outcomes
from cat_sim.report.platform.plan import Recommendation
from cat_sim.report.platform.sensitivity import Sensitivity
from cat_sim.report.platform.verdict import Verdict
from cat_sim.report.platform.visits import Visits
from cat_sim.report.published import Published

SECTIONS = (
    *(Recommendation, Verdict, Capacity, Sensitivity, OverTime, Sweeps),
    *(Outcomes, Harm, Coverage, Constraints, Visits, Detail, Published),
)
