"""The keys of a cold-start scenario."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from cat_sim.config.scenario import Label, Lengths, OneOrMore
from cat_sim.config.targets import TargetScenario
from cat_sim.engine import Strategy
from cat_sim.errors import InputError
from cat_sim.metrics.metric import names_without
from cat_sim.selection import Length
from cat_sim.serving.units import Period
from cat_sim.serving.workload.think_times import ThinkTime


class Administration(NamedTuple):
    """One test that every student takes under a strategy."""

    name: str
    strategy: Strategy
    limit: int | None
    """The length at which the test is cut off."""
    scored_at: list[int | None]
    """The lengths at which it is scored. None is the test's end."""
    bundle_size: int | None = None
    """The length, where the strategy gives a test with a new set of items for each length."""
    is_longest: bool = True
    """Whether it is the longest of its strategy's tests."""


class ColdStartScenario(TargetScenario):
    """Compare strategies on new students."""

    METRICS: ClassVar[tuple[str, ...]] = names_without("everyone")

    study: Literal["cold_start"]
    """Which study this is."""
    folds: Annotated[int, Field(ge=2, le=1000)] | None = None
    """The number of folds of a stratified cross-validation over students, in place of `p_n`."""
    k: Annotated[Lengths, Field(max_length=1000)] = Field(default_factory=list)
    """The test lengths to score. Without it, each test is scored where it ends."""
    groups: Annotated[list[Label], OneOrMore] = Field(default_factory=list)
    """Covariates of the students, by which `by_group.csv` breaks the results down."""
    think_time: ThinkTime | None = None
    """The time on each item. By default fitted to the data's `seconds`, or lognormal(30s, 0.6)."""
    time_limit: Period | None = None
    """How long a student may think in all. A test that runs out of time is scored as it stands."""

    @model_validator(mode="after")
    def _check_study(self) -> Self:
        if not self.k:
            self.check_tests_end("List the lengths under `k`, or add")
        if self.folds and self.population is not None and self.students.made_up:
            problem = "synthetic students are all new, so folds have no use. Remove it."
            raise InputError(problem, key="folds")
        for metric, target in self.targets.items():
            if target.risk:
                raise InputError(
                    "a cold start is judged on its interval over students, and not replication by "
                    "replication. Remove this key.",
                    key=f"targets.{metric}.risk",
                )
        return self

    @property
    def reports_time(self) -> bool:
        return self.think_time is not None or self.time_limit is not None

    @property
    def grid(self) -> tuple[float, ...]:
        return getattr(self.students, "grid", ())

    @property
    def is_design_study(self) -> bool:
        """Whether all the tables of a design study are wanted, whatever `metrics` lists."""
        capped = any(strategy.exposure for strategy in self.strategies.values())
        return bool(self.metrics is None or self.grid or self.classifies or capped)

    def administrations(self) -> Iterator[Administration]:
        lengths = sorted(set(self.k))
        for name, written in self.strategies.items():
            strategy = self.with_cut(written)
            if lengths and strategy.first and strategy.then is None and strategy.longest is None:
                for k in lengths:
                    yield Administration(name, strategy, k, [k], k, k == lengths[-1])
                continue
            varies = strategy.stop is not None and not isinstance(strategy.stop, Length)
            # Targets judge the whole test, also where it goes on past the last k.
            if varies or not lengths or (self.targets and (strategy.longest or 0) > lengths[-1]):
                yield Administration(name, strategy, None, [*lengths, None])
            else:
                yield Administration(
                    name, strategy, _end_of_stage(strategy, lengths[-1]), [*lengths]
                )


def _end_of_stage(strategy: Strategy, length: int) -> int:
    """Round a length up to the end of its stage, since a smaller stage would hold other items."""
    if strategy.content or strategy.constraints:  # Their minimums are due by the last k.
        return length
    bundle, stage = strategy.bundle or 0, strategy.stage or 1
    return bundle + stage * -(-max(length - bundle, 0) // stage)
