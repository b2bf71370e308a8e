"""Synthetic tables of any size for timings: seasonality, a random-walk level and noise."""

import numpy as np
import pandas as pd


def generate_table(series_count, length, freq, season, first_id=0):
    """Return a long table (unique_id, ds, y). Ids start at `first_id`, which is also the seed."""
    rng, shape = np.random.default_rng(first_id), (series_count, length)
    seasonal = np.sin(2 * np.pi * (np.arange(length) / season + rng.random((series_count, 1))))
    level = rng.normal(5, 1, (series_count, 1)) + rng.normal(0, 0.3 / length**0.5, shape).cumsum(
        axis=1
    )
    log_values = level + rng.random((series_count, 1)) * seasonal / 3 + rng.normal(0, 0.08, shape)
    return pd.DataFrame(
        {
            "unique_id": np.repeat(np.arange(first_id, first_id + series_count), length),
            "ds": np.tile(pd.date_range("2015-01-01", periods=length, freq=freq), series_count),
            "y": np.exp(log_values).ravel(),
        }
    )


def generate_monthly_table(series_count, first_id=0):
    """Return `series_count` monthly series of 100 points."""
    return generate_table(series_count, 100, "MS", 12, first_id)
