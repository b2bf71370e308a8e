"""Forecasting methods, the fitting loop and the fitted `Forecaster`."""
