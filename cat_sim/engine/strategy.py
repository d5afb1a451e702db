"""A strategy: how a test starts, goes on and ends, and the constraints that it keeps."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from cat_sim.assembly.constraints import Constraint
from cat_sim.assembly.panel import Panel
from cat_sim.data.bank import Bank
from cat_sim.data.options import FileOrList, Options
from cat_sim.engine.balance import Balance
from cat_sim.engine.content import ContentBound
from cat_sim.engine.exposure import Exposure
from cat_sim.errors import InputError
from cat_sim.plugins import component
from cat_sim.protocols import FirstStage, ItemRule, Model, StopRule, traits


class Pretest(Options):
    """Unscored new items, at random places in each test."""

    slots: Annotated[int, Field(ge=0, le=1000)]
    """How many new items each test holds, on top of its length."""
    assign: Annotated[ItemRule, component("assign", "scores")] = Field(
        default="random", validate_default=True
    )
    """Who gets which new item; `random` by default."""

    def check(self, bank: Bank) -> None:
        """Refuse a bank that has too few new items."""
        new = len(bank.new_items or ())
        if self.slots and not new:
            raise InputError(
                "there are no new items to pretest. Add rows without parameters to the bank file, "
                "or say under `new_items` which of the items are to count as new.",
                key="pretest",
            )
        if self.slots > new:
            raise InputError(
                f"a test cannot hold {self.slots} different new items, since there "
                f"{'is' if new == 1 else 'are'} only {new}. Lower it, or add new items.",
                key="pretest.slots",
            )


class Strategy(Options):
    """One way to give a test.

    It needs `first`, `then` or both, or else a `panel`.

    Example:
        A component is a name or a dict, as in a scenario, or an object from `cat_sim.selection`.

        >>> from cat_sim.selection import InitialD
        >>> hybrid = cat_sim.Strategy(first=InitialD(k=4), then="d_rule", stop={"length": 12})
        >>> hybrid.bundle, hybrid.longest
        (4, 12)
    """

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
    def _check_parts(self) -> Self:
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
        """The number of items in the first stage, or None if the strategy does not fix it."""
        return traits(self.first).k

    @property
    def stage(self) -> int | None:
        """The number of items in each later stage, which is 1 under an item rule."""
        return 1 if isinstance(self.then, ItemRule) else traits(self.then).k

    @property
    def ends(self) -> bool:
        """Whether anything can end the test. If constraints do, only the bank can confirm it."""
        limits = self.longest, self.then and self.stop, self.constraints, self.panel
        return any(limit is not None for limit in limits)

    @property
    def fixed_length(self) -> bool:
        """Whether the stop rule ends every test at the same length."""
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
        """The item ids of a fixed form. The list is empty if `first` is not one."""
        is_form = traits(self.first).form_order is not None
        return list(dict.fromkeys(getattr(self.first, "items", ()))) if is_form else []

    @property
    def form_is_in_order(self) -> bool:
        """Whether `first` is a fixed form that is asked as it is listed."""
        return traits(self.first).form_order == "listed"

    @property
    def longest(self) -> int | None:
        """The most items that a test can have, or None if the strategy does not say."""
        limits = [traits(self.stop).max_length, None if self.then else self.bundle]
        return min((limit for limit in limits if limit is not None), default=None)

    def earliest_stop(self, longest: int) -> int:
        """Return the length from which the stop rule may end a test.

        Args:
            longest: The test's greatest length, which is the answer if no rule can end it sooner.
        """
        if self.stop is None or self.fixed_length:
            return longest
        return traits(self.stop).min_length or 0
