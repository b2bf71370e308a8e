"""Backtests, significance tests and tuning."""
