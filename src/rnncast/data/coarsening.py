"""Rounds statistics that would otherwise put single observations into a model file."""

import numpy as np

from rnncast.data.ragged import Floats

MIN_LEVEL_COUNT = 5  # occurrences from which a value is a level of its column, not an observation


def round_to_log_grid(values: Floats, steps_per_octave: int) -> Floats:
    """Round the magnitudes of `values` to a geometric grid that contains no round number."""
    exponents = np.log2(np.where(values == 0, 1, np.abs(values))) * steps_per_octave
    return np.sign(values) * 2 ** ((np.floor(exponents) + 0.5) / steps_per_octave)


def compute_coarse_range(values: Floats) -> tuple[float, float]:
    """Return the minimum and maximum of `values`; a rare one is moved outward to a round number."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if low == high:
        return low, high
    decimals = 1 - int(np.floor(np.log10(high - low)))
    step = 10.0**-decimals
    if low and np.count_nonzero(values == low) < MIN_LEVEL_COUNT:
        low = round(float(np.floor(low / step) * step), decimals)
    if high and np.count_nonzero(values == high) < MIN_LEVEL_COUNT:
        high = round(float(np.ceil(high / step) * step), decimals)
    return low, high
