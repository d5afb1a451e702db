"""The study of new items: how well an item is known after k students have answered it."""
