"""Variance stabilisation: per-series scaling and an optional log transform."""

import numpy as np

from rnncast.data.power_transform import PowerTransform
from rnncast.data.ragged import Floats, Ragged


def fit_stabiliser(
    method: str, shift: float, history: Floats, ragged: Ragged, is_signed: bool = False
) -> PowerTransform:
    """Return the transform `method` for `history`, with arrays of shape [series]."""
    low, high = np.nan_to_num(ragged.min(history)), np.nan_to_num(ragged.max(history))
    if method == "minmax":
        scale = _replace_nonpositive((high - low) / 2)
        return PowerTransform(scale, -(high + low) / 2 / scale, low, np.zeros(len(low), bool))
    # A series that can be negative has no log, so it is only scaled.
    is_logged = (low >= 0) & (method != "scaled" and not is_signed)
    mean_magnitude = _replace_nonpositive(ragged.mean(np.abs(history)))
    # The paper logs the values as they are, but log(y + 1) would flatten a series far below 1.
    scale = np.where(is_logged & (method == "log"), np.minimum(mean_magnitude, 1), mean_magnitude)
    shifts = np.where(is_logged, np.where((low == 0) & (shift == 0), 1.0, shift), 0.0)
    # The floor keeps the log finite if a later value is below the training minimum.
    return PowerTransform(scale, shifts, np.where(shifts > 0, shifts, low / scale / 10), is_logged)


def _replace_nonpositive(scales: Floats) -> Floats:
    return np.where(scales > 0, scales, 1.0)
