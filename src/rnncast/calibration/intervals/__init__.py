"""Quantiles and a mean for a point forecaster, calibrated on its holdout errors."""
