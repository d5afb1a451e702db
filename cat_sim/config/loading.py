"""From a file, a shipped name or a mapping to the checked cells of a sweep."""

import itertools
import math
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cat_sim.config.dotted import overlap, with_value
from cat_sim.config.scenario import SCENARIO_FORMAT, Scenario
from cat_sim.config.validation_errors import place_of, problems_in
from cat_sim.config.yaml_file import Place, YamlFile, read_yaml
from cat_sim.data.source import DataSource
from cat_sim.errors import InputError, suggestion

SCHEMAS = {
    "cold_start": "cat_sim.config.cold_start:ColdStartScenario",
    "diagnosis": "cat_sim.config.diagnosis:DiagnosisScenario",
    "new_items": "cat_sim.config.new_items:NewItemsScenario",
    "platform": "cat_sim.config.platform:PlatformScenario",
}

MAX_CELLS = 10_000
MAX_REPLICATIONS_IN_ALL = 100_000
_MAX_PROBLEMS_SHOWN = 5
_NEVER_SWEPT = ("study", "format", "title", "k", "keep", "sweep", "plan", "published")

ScenarioSource = str | Path | Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    """One combination of a sweep's values, and the scenario that they make."""

    swept: dict[str, Any]
    scenario: Scenario


@dataclass(frozen=True)
class Document:
    """A scenario as it was written, with any changes from `--set`."""

    name: str
    origin: str
    """What messages call it."""
    folder: Path
    """Where its relative paths start."""
    file: YamlFile
    changed: tuple[str, ...] = ()

    @classmethod
    def open(cls, source: ScenarioSource, changes: Mapping[str, Any] | None = None) -> "Document":
        if isinstance(source, Mapping):
            document = cls("scenario", "scenario", Path.cwd(), YamlFile(dict(source)))
        else:
            path = _locate(source)
            # A shipped scenario names no files, so those given to it lie where the user works.
            folder = path.resolve().parent if Path(source).is_file() else Path.cwd()
            document = cls(path.stem, str(source), folder, read_yaml(path))
        if not isinstance(document.values, dict):
            raise InputError(
                f"{document.origin}: a scenario is a set of keys, starting with `study:`. "
                "`cat-sim init` writes one."
            )
        return document.with_changes(changes or {})

    @property
    def values(self) -> dict[str, Any]:
        return self.file.values

    def with_changes(self, changes: Mapping[str, Any]) -> "Document":
        """Set new values under dotted keys. Such a key is then neither swept nor uncertain."""
        values = self.values
        for key, value in changes.items():
            if isinstance(values.get("sweep"), Mapping) and key in values["sweep"]:
                values = with_value(values, f"sweep.{key}", [value])
            if isinstance(ranges := values.get("uncertain"), Mapping) and key in ranges:
                values = values | {"uncertain": {k: one for k, one in ranges.items() if k != key}}
            values = with_value(values, key, value)
        return replace(self.with_values(values), changed=(*self.changed, *changes))

    def with_values(self, values: dict[str, Any]) -> "Document":
        """Replace all the values. Messages still point at the lines of the original file."""
        return replace(self, file=replace(self.file, values=values))

    @property
    def schema(self) -> type[Scenario]:
        """The class of its study's keys, which is imported only now."""
        name = self.values.get("study")
        if not isinstance(name, str) or name not in SCHEMAS:
            problem = "missing" if name is None else f"there is no study '{name}'"
            raise self.error(("study",), f"{problem}. {suggestion(name, SCHEMAS)}")
        return pkgutil.resolve_name(SCHEMAS[name])

    @property
    def sweep(self) -> dict[str, list[Any]]:
        sweep = self.values.get("sweep") or {}
        if not isinstance(sweep, Mapping):
            raise self.error(("sweep",), "give each key its values, as in `p_n: [0.2, 0.5]`.")
        for key, values in sweep.items():
            if not isinstance(values, list | tuple) or not values:
                raise self.error(("sweep", str(key)), "give a list of values, such as [1, 2].")
            if str(key).partition(".")[0] in _NEVER_SWEPT:
                problem = "this key cannot be swept. Set it outside `sweep`."
                raise self.error(("sweep", key), problem)
        if (cells := math.prod(map(len, sweep.values()))) > MAX_CELLS:
            problem = f"{cells:,} cells are above the limit of {MAX_CELLS:,}. Sweep fewer values."
            raise self.error(("sweep",), problem)
        for key, values in sweep.items():
            if len(set(map(repr, values))) < len(values):
                raise self.error(("sweep", str(key)), "a value is listed twice. Remove one.")
        return {str(key): list(values) for key, values in sweep.items()}

    def cells(self) -> list[Cell]:
        """Build and check every combination of the sweep."""
        if self.values.get("format", SCENARIO_FORMAT) != SCENARIO_FORMAT:
            problem = f"this cat-sim reads scenario format {SCENARIO_FORMAT}. Upgrade it."
            raise self.error(("format",), problem)
        schema, sweep, cells = self.schema, self.sweep, []
        # A user's own strategies lie beside their scenario, or where they work.
        sys.path += [path for path in map(str, (self.folder, Path.cwd())) if path not in sys.path]
        for combination in itertools.product(*sweep.values()):
            swept = dict(zip(sweep, combination, strict=True))
            with self.locate_errors():
                values = self.with_changes(swept).values
            try:
                rest = {key: value for key, value in values.items() if key != "sweep"}
                scenario = schema.model_validate(rest, context={"folder": self.folder})
            except ValidationError as error:
                raise self._explain(error, values) from None
            cells.append(Cell(swept, scenario))
        if (runs := sum(cell.scenario.replications for cell in cells)) > MAX_REPLICATIONS_IN_ALL:
            problem = f"{runs:,} over all cells are above the limit of {MAX_REPLICATIONS_IN_ALL:,}."
            raise self.error(("replications",), f"{problem} Ask for fewer.")
        return cells

    def error(self, place: Place, problem: str) -> InputError:
        """Make an error that names a key and where it was set: on a line, or by `--set`."""
        dotted = ".".join(place)
        swept = self.values.get("sweep")
        if any(overlap(dotted, key) for key in self.changed):
            return InputError(problem, key=dotted, where=f"{self.origin}, as changed by --set")
        if isinstance(swept, Mapping):
            place = next((("sweep", key) for key in swept if overlap(dotted, str(key))), place)
        line = self.file.line(place)
        where = f"{self.origin}, line {line}" if line else self.origin
        return InputError(problem, key=dotted, where=where)

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Add the file and the line to an InputError about a key of this scenario."""
        try:
            yield
        except InputError as error:
            raise self.error(place_of(error), error.problem) from None

    def _explain(self, error: ValidationError, values: Any) -> InputError:
        problems = problems_in(error, values)
        for key in DataSource.model_fields:
            if (key,) in problems:
                problems[key,] = f"this key goes under `data`, as data.{key}."
        first, *others = (self.error(*found) for found in problems.items())
        lines = [first.problem, *map(str, others)][:_MAX_PROBLEMS_SHOWN]
        return InputError("\n".join(lines), key=first.key, where=first.where)


def shipped_scenarios() -> dict[str, Path]:
    """Find each by its name. A wheel has them inside the package, and a checkout beside it."""
    inside, beside = (folder / "scenarios" for folder in Path(__file__).resolve().parents[1:3])
    folder = inside if inside.is_dir() else beside
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _locate(source: str | Path) -> Path:
    path, shipped = Path(source), shipped_scenarios()
    if not path.is_file() and str(source) in shipped:
        return shipped[str(source)]
    if not path.exists():
        hint = "Check the path." if path.suffix else suggestion(source, shipped)
        raise InputError(f"{source}: there is no such file or shipped scenario. {hint}")
    return path
