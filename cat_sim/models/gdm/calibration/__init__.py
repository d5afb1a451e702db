"""Estimating item parameters from answers, by maximising the marginal likelihood times a prior.

Start with `estimation.py`, which runs variational EM and then, where it can, L-BFGS.
"""
