"""The baselines, as a scenario spells them."""

from dataclasses import replace
from typing import Literal, cast

import numpy as np

from cat_sim.data.dataset import Dataset
from cat_sim.draws import SEED_ZERO, Draws
from cat_sim.models.baselines.newcomers import ClosestStudent, EstimatedStudent, MeanStudent
from cat_sim.models.neural.fitted import EmbeddingModel, MIRTHead
from cat_sim.models.neural.options import Layers, TrainingOptions, Width
from cat_sim.plugins import register


class Baseline(TrainingOptions):
    """A model with parameters for each training student, and a stand-in for those of a new one."""

    newcomers: Literal["closest", "mean"] = "closest"
    """Lend a newcomer the row of the `closest` old student, or the `mean` row."""

    def fit(self, data: Dataset, draws: Draws = SEED_ZERO) -> EmbeddingModel:
        known = self.fit_known(data, draws)
        rows = known.encoder.states(data.answers)
        if not len(data.answers.item):
            return replace(known, encoder=MeanStudent(np.zeros(rows.shape[1])))
        answered = np.flatnonzero(data.answers.counts)
        if self.newcomers == "mean":
            return replace(known, encoder=MeanStudent(rows[answered].mean(axis=0)))
        old, items = data.answers.take(answered), len(data.qmatrix.items)
        return replace(known, encoder=ClosestStudent(old, rows[answered], items))

    def fit_known(self, data: Dataset, draws: Draws) -> EmbeddingModel:
        """For the students of `data` alone, each with their own row."""
        from cat_sim.models.baselines.networks import fit_baseline

        return fit_baseline(data, self, draws)


@register("diagnoser", "mirt")
class MIRT(Baseline):
    """Multidimensional item response theory, with latent abilities that ignore the Q-matrix."""

    newcomers: Literal["estimate", "closest", "mean"] = "estimate"  # type: ignore[assignment]
    """`estimate` a newcomer's abilities from the frozen items, or lend them an old row."""
    dimensions: Width = 16
    """The number of latent abilities."""

    def fit(self, data: Dataset, draws: Draws = SEED_ZERO) -> EmbeddingModel:
        if self.newcomers != "estimate":
            return super().fit(data, draws)
        known = self.fit_known(data, draws)
        head = cast(MIRTHead, known.head)
        return replace(known, encoder=EstimatedStudent(head.slopes, head.intercepts))


@register("diagnoser", "dina")
class DINA(Baseline):
    """An item needs all of its concepts, but for a chance to guess and a chance to slip."""


@register("diagnoser", "ncdm")
class NCDM(Baseline):
    """Neural cognitive diagnosis: a monotone network reads mastery minus difficulty."""

    hidden: Layers = (512, 256)
    """Widths of the network's hidden layers."""


@register("diagnoser", "kancd")
class KaNCD(NCDM):
    """NCDM with low-rank mastery, so that answers on one concept inform the others."""

    dimensions: Width = 40
    """Length of the vectors of students, items and concepts."""


@register("diagnoser", "rcd")
class RCD(Baseline):
    """Relation-map driven diagnosis: graph attention between students, items and concepts."""


@register("diagnoser", "kscd")
class KSCD(Baseline):
    """Knowledge-sensed diagnosis: learned concept vectors shape mastery and the interaction."""

    dimensions: Width = 20
    """Length of the vectors of students, items and concepts."""


@register("diagnoser", "imcgae")
class IMCGAE(TrainingOptions):
    """A graph autoencoder. It knows a newcomer by which items they answered, and not by how."""

    interaction: Literal["glif", "ncdm", "mirt"] = "glif"
    """The interaction function, as in the paper's variant of ICDM."""
    dimensions: Width = 64
    """Length of each of a node's three vectors: its own, its role's, and one that all share."""

    def fit(self, data: Dataset, draws: Draws = SEED_ZERO) -> EmbeddingModel:
        from cat_sim.models.baselines.networks import fit_imcgae

        return fit_imcgae(data, self, draws)

    def fit_known(self, data: Dataset, draws: Draws) -> EmbeddingModel:
        """For the students of `data` alone, each with their own row."""
        from cat_sim.models.baselines.networks import fit_baseline

        return fit_baseline(data, self, draws)
