"""Calibration of prediction intervals on holdout errors."""
