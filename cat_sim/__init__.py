"""Simulate adaptive tests, and the platform that serves them.

Most work is one call. `run` takes a scenario, as a file or a mapping, and gives a `Result` whose
tables are DataFrames:

    >>> result = cat_sim.run({
    ...     "study": "cold_start",
    ...     "data": {"bank": {"items": 30}},
    ...     "population": {"use": "synthetic", "students": 50},
    ...     "k": [5],
    ...     "strategies": {"cat": {"then": "d_rule"}},
    ... })
    >>> "rmse" in set(result.summary["metric"])
    True

The parts also work on their own, and `help()` describes each:

    Read data           `read_dataset`, `read_bank`, `load_dataset`, `Bank.of`, `write_bank`
    Fit a model         `GDM`, `ICDM`, `calibrate`, `save_model`, `load_model`
    Use a saved model   `diagnoses`, `worksheets`
    Design a test       `Strategy`, `prepare_release`, `save_release`, `load_release`
    Give a test         `Session` for one real student, `administer` for simulated ones
    Write a plug-in     `ItemRule`, `FirstStage`, `StopRule`, `Model`, `Tracker`, `Diagnoser`,
                        `Metric`, `PopulationSource`, `Behavior`, `Controller`, `check_component`

`cat_sim.selection` has the built-in rules, and `cat_sim.models` the built-in models. Every other
module is private. Bad input raises `InputError`, and a note on a result is a warning of the class
`Note`.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cat_sim.api.public import *  # noqa: F403

__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    """Load a public name on first use, so that `cat-sim --help` waits for no numerical library."""
    if name in ("models", "selection"):
        return importlib.import_module(f"cat_sim.{name}")
    # Python asks here first for a submodule that it has yet to import, which must load nothing.
    is_internal = name.startswith("_") or importlib.util.find_spec(f"cat_sim.{name}")
    if name == "__all__" or not is_internal:
        public = importlib.import_module("cat_sim.api.public")
        if name in ("__all__", *public.__all__):
            return getattr(public, name)
    raise AttributeError(f"module 'cat_sim' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted([*globals(), *__getattr__("__all__")])
