"""The platform study: tests served under load."""
