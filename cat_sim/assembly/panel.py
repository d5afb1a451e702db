"""A panel: the fixed modules of a multistage test, and the routes between them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cat_sim.assembly.tables import FileOrList, required
from cat_sim.data.options import Count, Options
from cat_sim.data.read_options import DEFAULTS
from cat_sim.data.tables.files import read_table
from cat_sim.data.tables.names import ITEM, slugify
from cat_sim.data.tables.table import Table


class Module(Options):
    """A fixed set of items that are asked together."""

    module: str
    """Its name."""
    stage: Count
    """The stage at which it may be given, from 1."""
    items: Annotated[list[str], Field(min_length=1)]
    """Its item ids, in the order in which they are asked."""


class Route(Options):
    """A choice between two modules. Several rows from one module give more choices."""

    after: str = Field(alias="from")
    """The module that was just answered."""
    lower_module: str
    """Where a student goes below the cut."""
    upper_module: str | None = None
    """Where a student goes at or above the cut. Without it, everyone goes to the lower one."""
    theta_cut: float | None = None
    """The cut on the ability scale, for `route: ability`."""
    score_cut: float | None = None
    """The cut on the total score over all stages so far, for `route: score`."""


class Panel(Options):
    """A multistage test of fixed modules."""

    modules: FileOrList[Module]
    """A table with the columns `module`, `stage` and `item`, or a list."""
    routing: FileOrList[Route] | None = None
    """A table of the routes, or a list. Without it, a module leads to all of the next stage."""
    route: Literal["information", "ability", "score"] = "information"
    """Go to the module with the most information at the estimate, or by one of the two cuts."""

    @model_validator(mode="after")
    def _has_cuts(self) -> Self:
        if self.routing is None and self.route != "information":
            raise ValueError(f"routing by {self.route} needs cuts. Give them in `routing`.")
        return self

    def inlined(self) -> "Panel":
        """With the rows of its files in place of their names."""
        modules, routing = self.modules, self.routing
        return Panel(
            modules=_read_modules(modules) if isinstance(modules, Path) else modules,
            routing=_read_routing(routing) if isinstance(routing, Path) else routing,
            route=self.route,
        )


def _read_modules(path: Path) -> list[Module]:
    table = read_table(path, "modules", DEFAULTS)
    header = "module, stage, item"
    names = _ids(table, required(table, ["module"], header), "module")
    items = _ids(table, required(table, ["item", *ITEM, "id"], header), "item")
    column, cure = required(table, ["stage"], header), "Number the stages from 1."
    stages = table.numbers(column, cure)
    if (odd := ~(stages >= 1) | (stages % 1 > 0)).any():
        row = int(odd.argmax())
        raise table.error(row, column, f"{table.quoted(row, column)} is no stage. {cure}")
    modules: dict[str, tuple[int, list[str]]] = {}
    for row, (name, stage, item) in enumerate(zip(names, stages, items, strict=True)):
        its_stage, its_items = modules.setdefault(name, (int(stage), []))
        if stage != its_stage:
            problem = f"module {name} is also in stage {its_stage}. Give each its own name."
            raise table.error(row, column, problem)
        its_items.append(item)
    return [Module(module=name, stage=stage, items=its) for name, (stage, its) in modules.items()]


def _read_routing(path: Path) -> list[Route]:
    table = read_table(path, "routing", DEFAULTS)
    header = "from, lower_module, upper_module, theta_cut, score_cut"
    cells: dict[str, list[Any]] = {
        name: _ids(table, required(table, [name], header), "module")
        for name in ("from", "lower_module")
    }
    if (upper := table.find(["uppermodule"])) is not None:
        texts = table.columns[upper].to_pylist()
        cells["upper_module"] = np.where(table.has_value(upper), texts, np.array(None)).tolist()
    for name in ("theta_cut", "score_cut"):
        if (column := table.find([slugify(name)])) is not None:
            cuts = table.numbers(column, "Write a number, or leave it empty.")
            cells[name] = [None if np.isnan(cut) else cut for cut in cuts]
    rows = zip(*cells.values(), strict=True)
    return [Route.model_validate(dict(zip(cells, row, strict=True))) for row in rows]


def _ids(table: Table, column: int, what: str) -> list[str]:
    which, ids = table.ids(column, what)
    return ids[which].tolist()
