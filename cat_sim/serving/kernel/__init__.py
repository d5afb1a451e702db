"""The compiled kernel, which moves requests between two of SimPy's events.

A student's *visit* makes *requests*. Each *attempt* at a request goes along the *hops* of its
route, and each hop is a *job* for a *replica*. The layers are `visits`, `clients`, `routes` and
`stations`, and each calls only those after it.

The state is a few tables of records. An *action* is a short function that changes them, and returns
the action that follows at the same instant. So there is no recursion, and the kernel can pause
between any two actions. With `NUMBA_DISABLE_JIT=1` it all runs as plain Python.
"""
