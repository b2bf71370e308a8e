"""Chooses the scale on which the network reads a history: linear, or logs after a shift."""

import numpy as np

from rnncast.data.ragged import Floats
from rnncast.networks.additive_growth import detect_additive_growth

SHIFT_BASE = 4  # shifts are whole powers of it, so that nearby origins choose the same one
MIN_SHIFT, CHANGE_SHIFT = 0.01, 0.5  # as multiples of the level, and of the typical change
MAX_ZERO_FRACTION = 0.3


def choose_log_shifts(windows: Floats, minima: Floats, units: Floats, short_period: int) -> Floats:
    """Return the shift of each of `windows` [window, time], or NaN for the linear scale.

    `minima` are those of the whole histories, or -inf for a signed one. A shift is a power of
    SHIFT_BASE times `units`, and just so large that a value near zero is no outlier in logs.
    """
    counts = np.sum(~np.isnan(windows), axis=1)
    changes = np.abs(np.diff(windows, axis=1))
    # The squared mean of square roots is robust to spikes and to a level shift.
    typical_change = (np.nansum(np.sqrt(changes), axis=1) / np.maximum(counts - 1, 1)) ** 2
    level = (np.nansum(np.sqrt(np.abs(windows)), axis=1) / counts) ** 2
    lowest = np.fmin.reduce(windows, axis=1)
    shifts = np.maximum(
        CHANGE_SHIFT * typical_change - lowest,
        MIN_SHIFT * np.minimum(level, np.maximum(lowest, typical_change)),
    )
    is_log = (minima >= 0) & (shifts > 0) & (units > 0)
    is_log &= np.sum(windows == 0, axis=1) <= MAX_ZERO_FRACTION * counts
    is_log &= ~detect_additive_growth(windows, short_period)
    ratios = np.divide(shifts, units, out=np.full(len(shifts), np.nan), where=is_log)
    return units * SHIFT_BASE ** np.round(np.log(ratios) / np.log(SHIFT_BASE) + 0.123)
