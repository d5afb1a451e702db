"""Estimating students' abilities on a bank whose parameters are known."""
