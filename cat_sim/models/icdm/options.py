"""The inductive cognitive diagnosis model, as a scenario spells it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cat_sim.data.dataset import Dataset
from cat_sim.draws import SEED_ZERO, Draws
from cat_sim.models.doubtful import note_doubtful_items
from cat_sim.models.training import Layers, Trained, Width, note_rank_scale
from cat_sim.plugins import register
from cat_sim.protocols import Diagnoser

_PAPER_ONLY = ("hidden", "student_concepts", "edge_dropout", "transformation")


@register("diagnoser", "icdm")
class ICDM(Trained):
    """Inductive cognitive diagnosis: a graph model that takes a new student without retraining."""

    variant: Literal["default", "paper"] = "default"
    """`default` is monotone and has no penalty for being new. `paper` is the published model."""
    interaction: Literal["linear", "glif", "ncdm", "kancd", "mirt"] | None = None
    """`linear` in the default variant. The paper's takes the others, by default `glif`."""
    dimensions: Width | None = None
    """Length of a node's vector: 8 in the default variant, and 64 in the paper's."""
    depth: Annotated[int, Field(ge=0, le=5)] = 3
    """How many hops a message travels in the graph."""
    hidden: Layers | None = None
    """Paper variant: widths of the interaction's hidden layers, by default 64 and 32."""
    student_concepts: bool = True
    """Paper variant: link students to the concepts they met. False is the ablation w.o.C."""
    edge_dropout: bool = True
    """Paper variant: drop edges in training, more on each hop. False is the ablation w.o.Drop."""
    transformation: bool = True
    """Paper variant: map vectors to the concepts. False, the ablation w.o.tf, sets d to Z."""

    @model_validator(mode="after")
    def _fit_the_variant(self) -> Self:
        if self.variant == "paper":
            if self.interaction == "linear":
                raise ValueError("`interaction: linear` needs `variant: default`. Remove either.")
            if self.dimensions and not self.transformation:
                raise ValueError("`transformation: false` fixes `dimensions`. Remove either.")
            if self.hidden and self.interaction == "mirt":
                raise ValueError("`interaction: mirt` has no `hidden` layers. Remove either.")
            return self
        given = [key for key in _PAPER_ONLY if getattr(self, key) != ICDM.model_fields[key].default]
        if self.interaction not in (None, "linear"):
            given.append(f"interaction: {self.interaction}")
        if given:
            raise ValueError(f"`{given[0]}` belongs to the paper's model. Add `variant: paper`.")
        return self

    def fit(self, data: Dataset, draws: Draws = SEED_ZERO) -> Diagnoser:
        if self.variant == "paper":
            from cat_sim.models.icdm.paper_network import fit_paper

            note_rank_scale()
            return fit_paper(data, self, draws)
        from cat_sim.models.icdm.monotone_network import fit_monotone

        note_doubtful_items(data)
        return fit_monotone(data, self, draws)

    def fit_known(self, data: Dataset, draws: Draws) -> Diagnoser:
        """For the students of `data` alone. The default variant keeps nothing about them."""
        if self.variant == "default":
            return self.fit(data, draws)
        from cat_sim.models.icdm.paper_network import fit_paper_known

        note_rank_scale()
        return fit_paper_known(data, self, draws)
