"""The SimPy processes that watch a running platform and change it."""
