"""Readers of the request logs that servers and load tests write."""
