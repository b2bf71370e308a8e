"""Missing-value imputation, as in the global RNN paper."""

import numpy as np
import pandas as pd

from rnncast.data.ragged import Floats, Ints, Ragged


def impute_missing(
    method: str, values: Floats, ragged: Ragged, fit_lengths: Ints, season: int
) -> Floats:
    """Return `values` with NaN kept ("mask"), zeroed, or set to the series' median at that phase.

    Medians use only the first `fit_lengths` points.
    """
    is_missing = np.isnan(values)
    if method == "mask" or not is_missing.any():
        return values
    if method == "zero":
        return np.where(is_missing, 0.0, values)
    history = pd.Series(ragged.mask_after(values, fit_lengths))
    series = ragged.repeat_per_series(np.arange(len(ragged.lengths)))
    by_phase = history.groupby(series * season + ragged.step_indices % season).transform("median")
    medians = by_phase.fillna(history.groupby(series).transform("median"))
    return np.where(is_missing, medians.to_numpy(), values)
