"""The protocols of the plug-ins that cat-sim wraps in a class of its own before it uses them.

Those that the engine calls directly, such as an item rule, are in `protocols.py`.
"""

from collections.abc import Generator
from typing import Any, Protocol

import simpy

from cat_sim.arrays import Floats
from cat_sim.behaviors import Response
from cat_sim.data.bank import Bank
from cat_sim.draws import Draws, StudentDraws
from cat_sim.metrics.tested import Tested
from cat_sim.protocols import Population
from cat_sim.serving.processes.controllers import ControlledPlatform


class Metric(Protocol):
    """A metric of your own, which a scenario lists under `metrics`.

    It may also have the attributes `name`, `label`, `unit`, `better`, `limits`, `root` and `needs`,
    and a method `check(bank)`. The manual's page on results explains them.
    """

    def measure(self, tested: Tested) -> Floats:
        """Measure each student on their own.

        Args:
            tested: The students after their test. Its arrays must not be changed.

        Returns:
            A row for each student, and if you wish a column for each concept. NaN means that a
            student does not count.
        """


class PopulationSource(Protocol):
    """A population of your own, which a scenario names as `population`."""

    def draw(self, bank: Bank, draws: Draws) -> Population:
        """Make the students of one replication.

        Args:
            bank: The true items.
            draws: The only source of randomness.

        Returns:
            The students, such as `SyntheticStudents.of(bank, abilities, draws)`.
        """


class Behavior(Protocol):
    """A behaviour of your own, which a scenario lists under `population.behaviors`.

    One that has no use for time may set `timed = False`, which spares drawing it.
    """

    def respond(self, response: Response, draws: StudentDraws) -> Response:
        """Change how students respond to one item each. Keep no state between calls.

        Args:
            response: Their scores and times, as the earlier behaviours leave them.
            draws: Random numbers that are new for each student and item.

        Returns:
            The response, or one made from it by `scoring`, `lasting` or `weakened`.
        """


class Controller(Protocol):
    """A SimPy process of your own, which a scenario lists under `platform.controllers`."""

    def run(self, env: simpy.Environment, platform: ControlledPlatform) -> Generator[Any, Any, Any]:
        """Watch the platform and act on it, while a replication lasts.

        Args:
            env: The simulation's clock, in seconds.
            platform: Its `pools` can be read, resized and taken down.

        Returns:
            A generator of SimPy events, such as `env.timeout(10)`.
        """
