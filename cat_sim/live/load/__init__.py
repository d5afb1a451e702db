"""The load generator. Locust patches the standard library, so it has a process of its own.

Only `messages` may be imported from outside this package.
"""
