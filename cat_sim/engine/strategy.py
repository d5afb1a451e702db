"""A strategy: how a test starts, goes on and ends, and the constraints that it keeps."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from cat_sim.assembly.constraints import Constraint
from cat_sim.assembly.panel import Panel
from cat_sim.assembly.tables import FileOrList
from cat_sim.data.options import Options
from cat_sim.engine.balance import Balance
from cat_sim.engine.content import ContentBound
from cat_sim.engine.exposure import Exposure
from cat_sim.engine.pretest import Pretest
from cat_sim.plugins import component
from cat_sim.protocols import FirstStage, ItemRule, Model, StopRule, traits


class Strategy(Options):
    """One way to give a test."""

    first: Annotated[FirstStage, component("first", "choose")] | None = None
    """A bundle of `k` items, asked at once."""
    then: Annotated[ItemRule | FirstStage, component("rule", "scores", "choose")] | None = None
    """The rule that goes on adaptively."""
    stop: Annotated[StopRule, component("stop", "done", default="length")] | None = None
    """When the test ends. A cold-start study otherwise stops at its largest `k`."""
    exposure: Exposure | None = None
    """A cap on each student's chance of meeting an item."""
    content: dict[str, ContentBound] = Field(default_factory=dict)
    """Concept -> the least and the most items on it."""
    enemies: list[Annotated[list[str], Field(min_length=2)]] = Field(default_factory=list)
    """Groups of item ids. A student meets at most one item of a group."""
    balance: Balance | None = None
    """Content balancing: the next item comes from the category that is furthest behind."""
    constraints: FileOrList[Constraint] | None = None
    """A blueprint that shadow tests keep: a file in TestDesign's form, or a list."""
    panel: Panel | None = None
    """A multistage test of fixed modules, in place of `first` and `then`."""
    pretest: Pretest | None = None
    """Unscored new items, which count towards no length, constraint or estimate."""
    model: Annotated[Model, component("model", "fit", default="gdm")] | None = None
    """This strategy's own tracker, in place of the scenario's."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.panel is not None:
            for key in type(self).model_fields:
                if key not in ("panel", "stop", "pretest", "model") and getattr(self, key):
                    raise ValueError(f"the modules of a `panel` are fixed. Remove `{key}`.")
        elif self.first is None and self.then is None:
            raise ValueError("nothing picks items. Give `first`, `then` or both.")
        if self.first is not None and self.then is not None and self.bundle is None:
            raise ValueError("`first` needs its size before `then`, as in {use: initiald, k: 4}.")
        if self.then is not None and not isinstance(self.then, ItemRule) and self.stage is None:
            raise ValueError("a `then` that picks bundles needs their size. Give it `k`.")
        for size in (self.bundle, self.stage):
            if size is not None and (type(size) is not int or size < 0):
                raise ValueError(f"a bundle cannot have {size!r} items. Make `k` a whole number.")
        if self.balance is not None and self.constraints is not None:
            raise ValueError(
                "`balance` and `constraints` do not go together. Write each share as a constraint, "
                'such as {where: "AREA == 1", min: 5, max: 7}.'
            )
        if self.stage == 0:
            raise ValueError("later bundles cannot be empty. Give `then` a `k` of 1 or more.")
        return self

    @property
    def bundle(self) -> int | None:
        """The size of the first bundle, where the strategy fixes it."""
        return traits(self.first).k

    @property
    def stage(self) -> int | None:
        """How many items each later request asks."""
        return 1 if isinstance(self.then, ItemRule) else traits(self.then).k

    @property
    def ends(self) -> bool:
        """Whether anything ends the test. Constraints may, which only the bank can tell."""
        limits = self.longest, self.then and self.stop, self.constraints, self.panel
        return any(limit is not None for limit in limits)

    @property
    def fixed_length(self) -> bool:
        """Whether the stop rule has nothing to say but the length."""
        stop = traits(self.stop)
        return stop.max_length is not None and stop.min_length == stop.max_length

    @property
    def shortest(self) -> int:
        """The fewest items that the stop rule, or a first stage that stands alone, promises."""
        if self.stop is None and self.then is None:
            return self.bundle or 0
        return traits(self.stop).min_length or 0

    @property
    def form(self) -> list[str]:
        """The item ids of a fixed form, or none."""
        is_form = traits(self.first).form_order is not None
        return list(dict.fromkeys(getattr(self.first, "items", ()))) if is_form else []

    @property
    def form_is_in_order(self) -> bool:
        return traits(self.first).form_order == "listed"

    def first_size(self, length: int) -> int:
        """The size of the first stage in a test of at most `length` items, or 0."""
        if self.first is None:
            return 0
        return length if self.bundle is None else min(self.bundle, length)

    @property
    def longest(self) -> int | None:
        """The most items that a test can have, where the strategy says."""
        limits = [traits(self.stop).max_length, None if self.then else self.bundle]
        return min((limit for limit in limits if limit is not None), default=None)
