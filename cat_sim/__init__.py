"""Simulate adaptive tests, and the platform that serves them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cat_sim.api import CellsFailed, Result, run
    from cat_sim.errors import InputError

__version__ = "0.1.0"

__all__ = ["CellsFailed", "InputError", "Result", "run"]


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `cat-sim --help` waits for no numerical library.
    if name not in __all__:
        raise AttributeError(f"module 'cat_sim' has no attribute '{name}'")
    return getattr(importlib.import_module("cat_sim.api"), name)
