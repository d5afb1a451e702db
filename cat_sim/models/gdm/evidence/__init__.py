"""The evidence on a calibration: standard errors, likelihood and item fit."""
