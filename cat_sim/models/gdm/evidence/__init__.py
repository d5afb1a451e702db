"""The evidence on a calibration: standard errors, likelihood, item fit and information."""
