"""Scenarios, the studies that they describe, and the runner. Importing registers the built-ins."""

import cat_sim.models
import cat_sim.selection  # noqa: F401
