"""ICDM's options, and the check that they suit the chosen variant."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cat_sim.models.neural.options import Layers, TrainingOptions, Width

_EDGE_RATES = ("edge_dropout_start", "edge_dropout_step")
_PAPER_ONLY = (
    *("hidden", "student_concepts", "edge_dropout", "transformation"),
    *("student_vectors", "aggregator", "penalty", "dropout", *_EDGE_RATES),
)
_Rate = Annotated[float, Field(ge=0, le=0.95)]


class ICDMOptions(TrainingOptions):
    """What the networks read of an `ICDM`."""

    variant: Literal["default", "monotone", "paper"] = "default"
    """`default` has monotone mastery, and `monotone` monotone predictions too. `paper` is the
    published model."""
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
    student_vectors: bool | None = None
    """Paper variant: give each training student a vector of their own, which a newcomer lacks.
    By default only a fit for newcomers on more than 30,000 answers goes without."""
    aggregator: Literal["mean", "pool", "gat", "gatv2"] = "mean"
    """Paper variant: a node takes its neighbours' mean, their maximum, or attends to them."""
    penalty: Annotated[float, Field(ge=0, le=1000)] = 0.001
    """Paper variant: the weight of the penalty on the nodes' squared vectors, its lambda."""
    edge_dropout_start: _Rate = 0.1
    """Paper variant: the share of edges that training drops on the first hop, its alpha."""
    edge_dropout_step: _Rate = 0.2
    """Paper variant: what each further hop adds to that share, its beta."""
    dropout: _Rate = 0.3
    """Paper variant: the dropout rate in the interaction's hidden layers."""

    @property
    def edge_dropout_rates(self) -> list[float]:
        """The share of edges that training drops on each hop."""
        return [self.edge_dropout_start + self.edge_dropout_step * hop for hop in range(self.depth)]

    @model_validator(mode="after")
    def _suit_the_variant(self) -> Self:
        if self.variant == "paper":
            if self.interaction == "linear":
                raise ValueError("`interaction: linear` needs `variant: default`. Remove either.")
            if self.dimensions and not self.transformation:
                raise ValueError("`transformation: false` fixes `dimensions`. Remove either.")
            if self._given("hidden", "dropout") and self.interaction == "mirt":
                raise ValueError(
                    "`interaction: mirt` has no `hidden` layers, and so no `dropout`. "
                    "Remove those keys, or choose another interaction."
                )
            if not self.edge_dropout and (rates := self._given(*_EDGE_RATES)):
                raise ValueError(f"`edge_dropout: false` has no `{rates[0]}`. Remove either.")
            if max(self.edge_dropout_rates, default=0) >= 1:
                raise ValueError(
                    f"hop {self.depth} would drop every edge. Lower `edge_dropout_start`, "
                    "`edge_dropout_step` or `depth`."
                )
            return self
        given = self._given(*_PAPER_ONLY)
        if self.interaction not in (None, "linear"):
            given.append(f"interaction: {self.interaction}")
        if given:
            raise ValueError(f"`{given[0]}` belongs to the paper's model. Add `variant: paper`.")
        return self

    def _given(self, *keys: str) -> list[str]:
        """List those of the keys that differ from their defaults."""
        return [key for key in keys if getattr(self, key) != ICDMOptions.model_fields[key].default]
