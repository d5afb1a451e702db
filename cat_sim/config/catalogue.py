"""Everything that a scenario can name, for `cat-sim list`, the JSON Schema and the reference."""

import inspect
import pkgutil

from cat_sim.config.loading import SCHEMAS
from cat_sim.config.scenario import Scenario
from cat_sim.plugins import built_ins, installed

KINDS = {
    "first": "First stages (first)",
    "rule": "Adaptive rules (then)",
    "stop": "Stop rules (stop)",
    "assign": "Assignments of new items (pretest.assign)",
    "model": "Trackers (model)",
    "diagnoser": "Diagnosers (diagnoser, diagnosers)",
    "population": "Populations (population)",
    "behavior": "Behaviours (population.behaviors)",
    "arrivals": "Arrivals (arrivals)",
    "think_time": "Think times (think_time)",
    "distribution": "Service times (platform.service)",
}
"""Each kind of component, with the keys that take it."""


def scenario_classes() -> dict[str, type[Scenario]]:
    """Return the class of each study's keys."""
    return {name: pkgutil.resolve_name(path) for name, path in SCHEMAS.items()}


def component_classes() -> dict[str, dict[str, type]]:
    """Return the class of every built-in component, by its kind and its name."""
    scenario_classes()  # Each study's module registers the components that it takes.
    return built_ins()


def components() -> dict[str, dict[str, str]]:
    """Describe every component in a line, by its kind's heading and its name."""
    known = component_classes()
    return {
        heading: {name: summary(cls) for name, cls in known[kind].items()}
        | dict.fromkeys(installed(kind), "From an installed package.")
        for kind, heading in KINDS.items()
    }


def summary(cls: type) -> str:
    return (inspect.getdoc(cls) or "").partition("\n")[0]
