"""The methods, from the resolved scenario and the manifest."""

from typing import Any, NamedTuple

from cat_sim.data.public_datasets import DATASETS
from cat_sim.data.splits import RECORDED_HELD_OUT
from cat_sim.report import settings
from cat_sim.report.prose import Prose
from cat_sim.report.results import Results

_PACKAGES = {"python": "Python", "numpy": "NumPy", "scipy": "SciPy", "numba": "Numba"}
_KINDS = {"replay": "replayed", "synthetic": "synthetic", "dina": "synthetic"}

_say = Prose("methods")


class Methods(NamedTuple):
    paragraphs: list[str]
    terms: dict[str, str]
    """Each component or setting that the paragraphs name -> what it is."""


def methods(results: Results) -> Methods:
    scenario, packages = settings.setting_of(results), results.manifest.packages
    used = [f"{label} {packages[name]}" for name, label in _PACKAGES.items() if name in packages]
    counts = sorted({*results.summary.groupby("cell")["n"].max().dropna().astype(int)})
    paragraphs = [
        _say("origins", scenario, results, used, _datasets(results.scenario)),
        _say("design", scenario, results),
        _say("scoring", scenario, results, counts, _tested(results), RECORDED_HELD_OUT),
    ]
    return Methods([text for text in paragraphs if text], settings.terms(scenario))


def _tested(results: Results) -> list[str]:
    """The kinds of student in the run, each of which has its own default for `held_out`."""
    kinds = set()
    for scenario in map(results.scenario_of, results.cells):
        data, population = scenario.get("data", {}), scenario.get("population")
        use = population.get("use") if isinstance(population, dict) else population
        if use is None:
            recorded = any(map(data.get, ("dataset", "responses", "synthetic")))
            use = "replay" if recorded else "synthetic"
        kinds.add(_KINDS.get(use, "other"))
    return sorted(kinds)


def _datasets(scenario: dict[str, Any]) -> list[Any]:
    """Each named dataset that the run used."""
    sweep = scenario.get("sweep") or {}
    names = [data.get("dataset") for data in (scenario.get("data", {}), *sweep.get("data", ()))]
    return [DATASETS[n] for n in dict.fromkeys([*names, *sweep.get("data.dataset", ())]) if n]
