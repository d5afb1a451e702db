"""How well an item is known after k students have answered it."""

from cat_sim.studies.new_items.study import NewItemsStudy

__all__ = ["NewItemsStudy"]
