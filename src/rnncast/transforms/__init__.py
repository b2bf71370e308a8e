"""Wrappers that transform a predictor's input history and its forecasts."""
