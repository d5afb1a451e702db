"""The report of a cold-start study."""
