"""Tests whether a series grows additively, in which case logs do not suit it."""

import numpy as np

from rnncast.data.ragged import Floats, Mask

COMPARED_POINT_COUNT = 96
MAX_LOG_ERROR = 0.3  # or one level shift would look like additive growth
MAX_ADDITIVE_ERROR_RATIO = 0.85


def detect_additive_growth(windows: Floats, short_period: int) -> Mask:
    """Return which `windows` [window, time] extrapolate clearly better linearly than in logs."""
    lag = short_period * (3 // short_period + 1)
    recent = windows[:, -COMPARED_POINT_COUNT - 2 * lag :]
    recent = np.where(recent > 0, recent, np.nan)
    first, second, third = recent[:, : -2 * lag], recent[:, lag:-lag], recent[:, 2 * lag :]
    additive, geometric = (
        np.nansum(np.abs(np.log(third / forecast)).clip(max=MAX_LOG_ERROR), axis=1)
        for forecast in (np.maximum(2 * second - first, second / 100), second * (second / first))
    )
    return additive < MAX_ADDITIVE_ERROR_RATIO * geometric
