"""The cold-start study: strategies compared on new students, with no clock."""
