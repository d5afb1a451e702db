"""The keys of a study of new items."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from cat_sim.config.scenario import MAX_REPLICATIONS, Lengths, NewItems, StrategyScenario
from cat_sim.data.source import Inputs
from cat_sim.errors import InputError
from cat_sim.metrics.new_items import NEW_ITEM_METRICS


class NewItemsScenario(StrategyScenario):
    """Find how many answers a new item needs, and who should give them."""

    METRICS: ClassVar[tuple[str, ...]] = tuple(NEW_ITEM_METRICS)

    study: Literal["new_items"]
    """Which study this is."""
    replications: Annotated[int, Field(ge=1, le=MAX_REPLICATIONS)] = 4
    """How often the study is repeated. With a number of `new_items`, each takes the next ones."""
    new_items: NewItems
    """How many of the items count as new, or their ids. The models know only their concepts."""
    k: Lengths = Field(default=[0, 5, 10, 20, 50, 100], min_length=1, max_length=100)
    """The numbers of answers for each new item at which to score."""

    @model_validator(mode="after")
    def _check_study(self) -> Self:
        for key, strategy in self.strategies_by_key().items():
            if strategy.pretest is None or not strategy.pretest.slots:
                problem = "this test asks no new items. Add `pretest: {slots: 2}`."
                raise InputError(problem, key=key)
        self.check_tests_end()
        if self.held_out is not None or self.students.returning:
            key = "population.returning" if self.held_out is None else "held_out"
            problem = "this study scores new students on the new items alone. Remove this key."
            raise InputError(problem, key=key)
        if self.own_metrics:
            problem = f"this study takes none of your own. Choose from: {', '.join(self.METRICS)}."
            raise InputError(problem, key="metrics")
        return self

    @property
    def recorded_held_out(self) -> float:
        return 0.0

    def hide_new_items(self, inputs: Inputs) -> Inputs:
        """Hide none yet, since each replication has new items of its own."""
        return inputs
