"""The inductive cognitive diagnosis model, as a scenario spells it."""

from typing import Annotated

from pydantic import Field

from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws
from cat_sim.models.training import Trained
from cat_sim.plugins import register
from cat_sim.protocols import Diagnoser


@register("diagnoser", "icdm")
class ICDM(Trained):
    """Inductive cognitive diagnosis: a graph model that takes a new student without retraining."""

    dimensions: Annotated[int, Field(ge=1, le=1024)] = 8
    """Length of a node's vector."""
    depth: Annotated[int, Field(ge=0, le=8)] = 3
    """How many hops a message travels in the graph."""

    @property
    def width(self) -> int:
        return self.dimensions

    @property
    def hops(self) -> int:
        return self.depth

    def fit(self, data: Dataset, draws: Draws) -> Diagnoser:
        from cat_sim.models.icdm.monotone_network import fit_monotone

        return fit_monotone(data, self, draws)
