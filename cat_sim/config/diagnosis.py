"""The keys of a diagnosis scenario."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from cat_sim.config.scenario import DiagnoserModel, Label, Lengths, OneOrMore, Scenario
from cat_sim.errors import InputError, suggestion
from cat_sim.metrics.metric import names_without


def retrained_label(label: str) -> str:
    return f"{label}_retrained"


class DiagnosisScenario(Scenario):
    """Compare models on how well they diagnose students from their logged answers."""

    METRICS: ClassVar[tuple[str, ...]] = names_without("test")

    study: Literal["diagnosis"]
    """Which study this is."""
    diagnosers: Annotated[dict[Label, DiagnoserModel], Field(min_length=1, max_length=100)]
    """The models to compare, each under its label."""
    setting: Literal["inductive", "transductive"] = "inductive"
    """`inductive` scores the new students. `transductive` trains on all and scores all."""
    retrained: Annotated[list[Label], OneOrMore] = Field(default_factory=list)
    """Diagnosers that are also trained with the new students, and scored as `LABEL_retrained`."""
    k: Annotated[Lengths, Field(max_length=1000)] = Field(default_factory=list)
    """Also score the predictions from only this many of a new student's answers, at random."""

    @model_validator(mode="after")
    def _check_study(self) -> Self:
        for label in self.retrained:
            if label not in self.diagnosers:
                hint = suggestion(label, self.diagnosers)
                raise InputError(f"no diagnoser has the label '{label}'. {hint}", key="retrained")
            if retrained_label(label) in self.diagnosers:
                raise InputError(
                    f"the label '{retrained_label(label)}' is taken. Rename that diagnoser.",
                    key="retrained",
                )
        if self.students.returning or self.students.behaviors:
            key = "population.returning" if self.students.returning else "population.behaviors"
            raise InputError("a diagnosis study gives no test. Remove it.", key=key)
        if self.keep:
            problem = "a diagnosis study runs no sessions to log. Remove this key."
            raise InputError(problem, key="keep")
        transductive = self.setting == "transductive"
        if transductive and (self.retrained or self.k):
            raise InputError(
                "in the transductive setting every model trains on all that a student shows. "
                "Remove this key, or use `setting: inductive`.",
                key="k" if self.k else "retrained",
            )
        if self.trains_on_scored and (self.data.bank is not None or self.students.made_up):
            raise InputError(
                "this trains on the tested students, so it needs replayed ones and no `data.bank`. "
                "`data.synthetic` makes some up.",
                key="setting" if transductive else "retrained",
            )
        return self

    @property
    def trains_on_scored(self) -> bool:
        return self.setting == "transductive" or bool(self.retrained)
