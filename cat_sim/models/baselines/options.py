"""The baselines, as a scenario names them."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Literal, cast

import numpy as np

from cat_sim.data.dataset import Dataset
from cat_sim.draws import SEED_ZERO, Draws
from cat_sim.models.baselines.newcomers import ClosestStudent, EstimatedStudent, MeanStudent
from cat_sim.models.neural.fitted import EmbeddingModel, MIRTHead
from cat_sim.models.neural.options import Layers, TrainingOptions, Width
from cat_sim.plugins import register


class Baseline(TrainingOptions):
    """A model that learns parameters for each training student."""

    network: ClassVar[str]
    """Its key in `networks.NETWORKS`. That module imports torch, so only a fit loads it."""

    def fit(self, data: Dataset, draws: Draws = SEED_ZERO) -> EmbeddingModel:
        """Train a model that can diagnose any student from their answers.

        Args:
            data: The training students' right-or-wrong answers.
            draws: The seed of the starting weights and of the batches.

        Returns:
            The fitted model, a `Diagnoser`.
        """
        return self._for_newcomers(data, draws)

    def fit_known(self, data: Dataset, draws: Draws) -> EmbeddingModel:
        """Train a model for the students of `data` alone, who each keep their own parameters."""
        from cat_sim.models.baselines.networks import fit_known

        return fit_known(self.network, data, self, draws)

    @abstractmethod
    def _for_newcomers(self, data: Dataset, draws: Draws) -> EmbeddingModel: ...


class BorrowingBaseline(Baseline):
    """A baseline whose newcomers borrow the parameters of old students."""

    newcomers: Literal["closest", "mean"] = "closest"
    """Lend a newcomer the row of the `closest` old student, or the `mean` row."""

    def _for_newcomers(self, data: Dataset, draws: Draws) -> EmbeddingModel:
        known = self.fit_known(data, draws)
        rows = known.encoder.states(data.answers)
        if not len(data.answers.item):
            return replace(known, encoder=MeanStudent(np.zeros(rows.shape[1])))
        answered = np.flatnonzero(data.answers.counts)
        if self.newcomers == "mean":
            return replace(known, encoder=MeanStudent(rows[answered].mean(axis=0)))
        old = data.answers.take(answered)
        return replace(known, encoder=ClosestStudent(old, rows[answered], len(data.pool)))


@register("diagnoser", "mirt")
class MIRT(BorrowingBaseline):
    """Multidimensional item response theory, with latent abilities that ignore the Q-matrix."""

    network = "mirt"

    newcomers: Literal["estimate", "closest", "mean"] = "estimate"  # type: ignore[assignment]
    """`estimate` a newcomer's abilities from the frozen items, or lend them an old row."""
    dimensions: Width = 16
    """The number of latent abilities."""

    def _for_newcomers(self, data: Dataset, draws: Draws) -> EmbeddingModel:
        if self.newcomers != "estimate":
            return super()._for_newcomers(data, draws)
        known = self.fit_known(data, draws)
        head = cast(MIRTHead, known.head)
        return replace(known, encoder=EstimatedStudent(head.slopes, head.intercepts))


@register("diagnoser", "dina")
class DINA(BorrowingBaseline):
    """An item needs all of its concepts, but for a chance to guess and a chance to slip."""

    network = "dina"


@register("diagnoser", "ncdm")
class NCDM(BorrowingBaseline):
    """Neural cognitive diagnosis: a monotone network reads mastery minus difficulty."""

    network = "ncdm"

    hidden: Layers = (512, 256)
    """Widths of the network's hidden layers."""


@register("diagnoser", "kancd")
class KaNCD(NCDM):
    """NCDM with low-rank mastery, so that answers on one concept inform the others."""

    network = "kancd"

    dimensions: Width = 40
    """Length of the vectors of students, items and concepts."""


@register("diagnoser", "rcd")
class RCD(BorrowingBaseline):
    """Relation-map driven diagnosis: graph attention between students, items and concepts."""

    network = "rcd"


@register("diagnoser", "kscd")
class KSCD(BorrowingBaseline):
    """Knowledge-sensed diagnosis: learned concept vectors shape mastery and the interaction."""

    network = "kscd"

    dimensions: Width = 20
    """Length of the vectors of students, items and concepts."""


@register("diagnoser", "imcgae")
class IMCGAE(Baseline):
    """A graph autoencoder. It knows a newcomer by which items they answered, and not by how."""

    network = "imcgae"

    interaction: Literal["glif", "ncdm", "mirt"] = "glif"
    """The interaction function, as in the paper's variant of ICDM."""
    dimensions: Width = 64
    """Length of each of a node's three vectors: its own, its role's, and one that all share."""

    def _for_newcomers(self, data: Dataset, draws: Draws) -> EmbeddingModel:
        from cat_sim.models.baselines.networks import fit_imcgae

        return fit_imcgae(data, self, draws)
