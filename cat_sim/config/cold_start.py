"""The keys of a cold-start scenario."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from cat_sim.config.scenario import Label, Lengths, OneOrMore
from cat_sim.config.targets import Targeted
from cat_sim.engine import Strategy
from cat_sim.errors import InputError
from cat_sim.metrics.metric import names_without
from cat_sim.selection import Length
from cat_sim.serving.units import Period
from cat_sim.serving.workload.think_times import ThinkTime


class Test(NamedTuple):
    """One run of a strategy, and the lengths at which it is scored. None is the test's end."""

    name: str
    strategy: Strategy
    limit: int | None
    scored_at: list[int | None]
    redrawn: int | None = None
    """The length, where a new bundle is drawn for each."""
    is_longest: bool = True
    """Of the strategy's tests."""


class ColdStartScenario(Targeted):
    """Compare strategies on new students."""

    METRICS: ClassVar[tuple[str, ...]] = names_without("everyone")

    study: Literal["cold_start"]
    """Which study this is."""
    folds: Annotated[int, Field(ge=2, le=1000)] | None = None
    """Stratified cross-validation over students, in place of `p_n`."""
    k: Annotated[Lengths, Field(max_length=1000)] = Field(default_factory=list)
    """The test lengths to score. Without it, each test is scored where it ends."""
    groups: Annotated[list[Label], OneOrMore] = Field(default_factory=list)
    """Covariates of the students, by which `by_group.csv` breaks the results down."""
    think_time: ThinkTime | None = None
    """The time on each item. By default fitted to the data's `seconds`, or lognormal(30s, 0.6)."""
    time_limit: Period | None = None
    """How long a student may think in all. A test that runs out of time is scored as it stands."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        for name, strategy in self.strategies.items():
            if not self.k and not strategy.ends:
                raise InputError(
                    "nothing ends this test. List the lengths under `k`, or "
                    "add `stop: {length: 20}`.",
                    key=f"strategies.{name}",
                )
        if self.folds and self.population is not None and self.students.made_up:
            raise InputError(
                "synthetic students are all new, so folds have no use. Remove it.", key="folds"
            )
        for metric in (metric for metric, target in self.targets.items() if target.risk):
            raise InputError(
                "a cold start is judged on its interval over students, and not replication by "
                "replication. Remove this key.",
                key=f"targets.{metric}.risk",
            )
        self.check_targets([*self.METRICS, *(one.name for one in self.own_metrics)])
        return self

    @property
    def keeps_time(self) -> bool:
        return self.think_time is not None or self.time_limit is not None

    @property
    def grid(self) -> tuple[float, ...]:
        return getattr(self.students, "grid", ())

    @property
    def studies_a_design(self) -> bool:
        """Whether all the tables of a design study are wanted, whatever `metrics` lists."""
        capped = any(strategy.exposure for strategy in self.strategies.values())
        return bool(self.metrics is None or self.grid or self.decides or capped)

    def tests(self) -> Iterator[Test]:
        lengths = sorted(set(self.k))
        for name, stated in self.strategies.items():
            strategy = self.with_cut(stated)
            if lengths and strategy.first and strategy.then is None and strategy.longest is None:
                yield from (Test(name, strategy, k, [k], k, k == lengths[-1]) for k in lengths)
                continue
            varies = strategy.stop is not None and not isinstance(strategy.stop, Length)
            # Targets judge the whole test, also where it goes on past the last k.
            whole = not lengths or (self.targets and (strategy.longest or 0) > lengths[-1])
            ends: list[int | None] = [None] if varies or whole else []
            limit = None if ends else _whole_bundles(strategy, lengths[-1])
            yield Test(name, strategy, limit, [*lengths, *ends])


def _whole_bundles(strategy: Strategy, length: int) -> int:
    """A k inside a bundle scores a part of it, so the last k must not shrink the bundle."""
    if strategy.content or strategy.constraints:  # Minimums are due by the last k.
        return length
    bundle, stage = strategy.bundle or 0, strategy.stage or 1
    return bundle + stage * -(-max(length - bundle, 0) // stage)
