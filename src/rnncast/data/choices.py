"""Allowed values of options. Those of the table reader are in `rnncast.io`."""

from typing import Literal

Preset = Literal["fast", "default", "best"]
PointStatistic = Literal["mean", "median"]
Aggregation = Literal["sum", "mean", "max", "min", "last"]
Tuner = Literal["tpe", "smac"]
