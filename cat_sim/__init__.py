"""Simulate adaptive tests, and the platform that serves them.

The names here, with the classes in `cat_sim.models` and `cat_sim.selection`, are the public ones.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cat_sim.api import *  # noqa: F403

__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `cat-sim --help` waits for no numerical library.
    if name in ("models", "selection"):
        return importlib.import_module(f"cat_sim.{name}")
    if name == "__all__" or not (
        name.startswith("_") or importlib.util.find_spec(f"cat_sim.{name}")
    ):
        api = importlib.import_module("cat_sim.api")
        if name in ("__all__", *api.__all__):
            return getattr(api, name)
    raise AttributeError(f"module 'cat_sim' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted([*globals(), *__getattr__("__all__")])
