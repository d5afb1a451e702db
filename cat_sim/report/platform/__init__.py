"""The report of a platform study."""
