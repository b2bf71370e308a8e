"""Synthetic series of all frequencies: the only pretraining data of the seasonal RNN."""
