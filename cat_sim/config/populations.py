"""A scenario's `population:` block."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import (
    Field,
    PlainSerializer,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from cat_sim.behaviors import Behaviors
from cat_sim.data.bank import Bank, correlation_matrix
from cat_sim.data.options import Options, Share
from cat_sim.data.populations import SyntheticStudents
from cat_sim.data.source import DataSource
from cat_sim.data.user_population import UserPopulation
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.plugins import built_ins, component, dump_component, register
from cat_sim.protocols import Population

MAX_STUDENTS = 100_000_000

_PILOT_STUDENTS = 10_000
_Spread = Annotated[float, Field(ge=0, le=10)]


class Students(Options):
    """Who is tested. Options for students who are `made_up` have the methods `draw` and `pilot`."""

    made_up: ClassVar[bool] = False
    has_profiles: ClassVar[bool] = False
    """Whether each student either masters a concept or does not."""

    returning: bool = False
    """Known students are tested too, with their past, so that a share `p_n` of all is new."""
    past: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The share of a returning student's answers that they gave before."""
    behaviors: Behaviors = ()
    """What made-up students do in a test that the model does not expect. They act in this order."""

    @model_validator(mode="after")
    def _check_behaviors(self) -> Self:
        if self.behaviors and (self.returning or not self.made_up):
            who, advice = "replayed", "Use {use: synthetic, students: 1000}"
            if self.made_up:
                who, advice = "returning", "Remove `returning`"
            raise InputError(
                f"{who} students give their recorded answers, which already hold whatever they did "
                f"and cannot change. {advice}, or remove this key.",
                key="behaviors",
            )
        return self

    @property
    def differ_by_replication(self) -> bool:
        """Whether each replication has other people."""
        return self.made_up

    def with_defaults_from(self, data: DataSource) -> Self:
        return self


@register("population", "replay")
class Replay(Students):
    """The students of the data, who give their recorded answers."""


@register("population", "synthetic")
class Synthetic(Students):
    """Made-up students who follow the generating model, unless an option makes them differ."""

    made_up: ClassVar[bool] = True

    students: Annotated[int, Field(ge=1, le=MAX_STUDENTS)] = 1000
    """How many students there are in each replication."""
    shift: Annotated[float, Field(ge=-1000, le=1000)] = 0.0
    """How far their mean ability lies above the one that the model assumes."""
    sd: Annotated[float, Field(ge=0, le=1000)] | None = None
    """The standard deviation of their abilities; the model's by default."""
    grid: Annotated[tuple[float, ...], Field(max_length=200)] = ()
    """True abilities over which they are split evenly, in place of a normal distribution."""
    covariate: Annotated[float, Field(ge=-1, le=1)] | None = None
    """Gives them a column `covariate`, which has this correlation with their overall ability.
    By default it is that of `data.synthetic`."""
    correlation: float | list[list[float]] | None = None
    """The true correlation of their abilities: one number or a matrix."""
    slope_error: _Spread = 0.0
    """True slopes are the model's times a lognormal error with this SD."""
    intercept_error: _Spread = 0.0
    """True intercepts are the model's plus a normal error with this SD."""
    guess: Share = 0.0
    """The chance that a wrong answer turns out right."""
    slip: Share = 0.0
    """The chance that a right answer turns out wrong."""

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.guess + self.slip >= 1:
            raise ValueError("`guess` and `slip` add up to 1 or more. Lower one of them.")
        if self.grid and (self.shift or self.sd is not None or self.correlation is not None):
            raise ValueError(
                "a `grid` fixes the abilities. Remove `shift`, `sd` and `correlation`."
            )
        if len(set(self.grid)) < len(self.grid):
            raise ValueError("an ability is in the `grid` twice. Remove one.")
        if self.students < len(self.grid):
            raise ValueError(
                f"the `grid` has {len(self.grid)} points. Give at least as many students."
            )
        return self

    def with_defaults_from(self, data: DataSource) -> Self:
        if self.covariate is None and data.synthetic is not None:
            return self.model_copy(update={"covariate": data.synthetic.covariate})
        return self

    def draw(self, bank: Bank, draws: Draws, held_out: float | None = None) -> SyntheticStudents:
        return SyntheticStudents(
            self._true_bank(bank, draws),
            self.students,
            draws,
            held_out=held_out,
            shift=self.shift,
            conjunctive=self.has_profiles,
            sd=self.sd,
            grid=self.grid,
            covariate=self.covariate,
        )

    def pilot(self, bank: Bank, draws: Draws, held_out: float | None) -> Population:
        """Draw other students like these, for whom the items behave in the same way."""
        tested = self.draw(bank, draws, held_out)
        return replace(tested, size=_PILOT_STUDENTS, draws=draws.aside("pilot"))

    def _true_bank(self, bank: Bank, draws: Draws) -> Bank:
        """Change the model's bank into the one by which these students really answer."""
        binary = bank.pool.top_scores == 1
        if self.has_profiles and not binary.all():
            raise InputError(
                "DINA students are right or wrong, and some items have more scores. Use "
                "`synthetic`, or cut the scores in two with `data.pass_mark`.",
                key="use",
            )
        if (self.guess or self.slip) and not binary.any():
            key = "guess" if self.guess else "slip"
            raise InputError("only right-or-wrong items have it, and none is. Remove it.", key=key)
        generator = draws.generator("parameter errors")
        intercepts = bank.intercepts + generator.normal(0, self.intercept_error, len(bank))
        slopes = bank.slopes.copy()
        needed = slopes != 0
        slopes[needed] *= generator.lognormal(0, self.slope_error, needed.sum())
        guess, span = self.guess * binary, 1 - (self.guess + self.slip) * binary
        correlation = bank.correlation if self.correlation is None else self.correlation
        return replace(
            bank,
            slopes=slopes,
            intercepts=intercepts,
            lower=guess + span * bank.lower,
            upper=np.minimum(guess + span * bank.upper, 1),
            correlation=correlation_matrix(correlation, bank.dimensions),
        )


@register("population", "dina")
class Dina(Synthetic):
    """DINA students, who know an item only if every ability that it needs is above the mean."""

    has_profiles: ClassVar[bool] = True

    guess: Share = 0.2
    """The chance of a right answer without knowing."""
    slip: Share = 0.1
    """The chance of a wrong answer despite knowing."""

    @model_validator(mode="after")
    def _check_no_parameter_errors(self) -> Self:
        if self.slope_error or self.intercept_error:
            raise ValueError("DINA students have no slopes or intercepts. Remove their errors.")
        return self


class OwnStudents(Students):
    """A user's object, which either draws a population or is one."""

    made_up: ClassVar[bool] = True

    source: Any

    @classmethod
    def of(cls, source: Any, behaviors: Any = (), context: Any = None) -> "OwnStudents":
        shared = {key: getattr(source, key) for key in ("returning",) if hasattr(source, key)}
        return cls.model_validate(
            shared | {"source": source, "behaviors": behaviors}, context=context
        )

    @property
    def differ_by_replication(self) -> bool:
        return hasattr(self.source, "draw")

    def draw(self, bank: Bank, draws: Draws, held_out: float | None = None) -> Population:
        if held_out is not None:
            raise InputError(
                "a population of your own decides which items it holds out. Remove `held_out`.",
                key="use",
            )
        if hasattr(self.source, "check"):
            self.source.check(bank)
        drawn = self.source.draw(bank, draws) if self.differ_by_replication else self.source
        return UserPopulation.of(drawn, bank.pool, type(self.source).__qualname__)

    def pilot(self, bank: Bank, draws: Draws, held_out: float | None) -> Population:
        return self.draw(bank, draws.aside("pilot"), held_out)


def _with_behaviors(value: Any, build: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """Build a population. A user's class knows nothing of `behaviors`, so they are kept apart."""
    options = dict(value) if isinstance(value, Mapping) else {}
    if "behaviors" not in options or str(options.get("use", "replay")) in built_ins()["population"]:
        return build(value)
    behaviors = options.pop("behaviors")
    return OwnStudents.of(build(options), behaviors, info.context)


def _dump(students: Any) -> dict[str, Any]:
    if not isinstance(students, OwnStudents):
        return dump_component("population", students)
    behaviors = [dump_component("behavior", one) for one in students.behaviors]
    return dump_component("population", students.source) | {"behaviors": behaviors}


AnyStudents = Annotated[
    Any,
    component("population", "draw", "cohort", default="replay"),
    WrapValidator(_with_behaviors),
    PlainSerializer(_dump, when_used="unless-none"),
]
