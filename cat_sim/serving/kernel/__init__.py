"""The compiled kernel, which moves requests between two of SimPy's events.

Its state is a few tables of records. Each *action* is a short function that changes them, and
returns the action that follows at the same instant, so no function calls up into a higher layer.
With `NUMBA_DISABLE_JIT=1` it all runs as plain Python.
"""
