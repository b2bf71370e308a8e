"""Trains the seasonal RNN on generated series. Run `python -m pretraining --help`."""
