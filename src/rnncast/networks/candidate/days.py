"""What a forecast of daily means adds to one of hours, whose window is too short for the year."""

import numpy as np

from rnncast.data.column_statistics import fill_nan
from rnncast.data.ragged import Floats, Ints, Mask, divide_or_nan
from rnncast.networks.candidate.outputs import MEAN_COLUMN, QUANTILE_COLUMNS
from rnncast.networks.candidate.time_scales import TimeScales

NEAR_WEEKS = 2  # that are forecast step by step
DAYS_SHARE = 1 / 3  # in the level of a day that both forecast; chosen with bench/everyday.py


def daily_means(values: Floats, width: int) -> Floats:
    """From a window [time, origin] of whole days. The last counts however little of it is there."""
    days = values.reshape(-1, width, values.shape[1])
    counts = np.sum(~np.isnan(days), axis=1)
    means = divide_or_nan(fill_nan(days).sum(axis=1), counts)
    means[:-1][counts[:-1] < 0.75 * width] = np.nan
    return means


def following_days(
    near: Floats, days: Floats, steps: Ints, scales: TimeScales, positive: Mask
) -> Floats:
    """`near` drawn toward `days`, and then its last week again and again, moving as they do.

    Both are [origin, step or day, column]. `steps` is [step, origin], and may reach further.
    """
    count, width, week = near.shape[1], round(scales.short_period), round(scales.long_period)
    # Means are compared, since the medians of hours do not add up to that of their day.
    rows, day, means = np.arange(len(near))[:, None], steps.T // width, [MEAN_COLUMN]
    # The margin keeps a day near zero from giving a huge factor.
    margin = np.abs(near[:, :width, means]).mean(axis=1, keepdims=True) / 20
    margin += np.abs(days[:, :1, means]) / 20 + 1e-300

    def moved(values: Floats, old: Floats, new: Floats) -> Floats:
        factors = (np.abs(new) + margin) / (np.abs(old) + margin)
        return np.where(positive[:, None, None], values * factors, values + new - old)

    own = near[..., means].reshape(len(near), -1, width).mean(axis=2).repeat(width, axis=1)
    theirs = days[rows, day[:, width // 2 : count : width], means].repeat(width, axis=1)
    # The first hours know best from the latest ones.
    share = DAYS_SHARE * np.minimum(np.arange(1, count + 1) / width, 1)
    near = moved(near, own[..., None], (own + share * (theirs - own))[..., None])

    source = count - week + np.arange(len(steps) - count) % week
    far = moved(near[:, source], days[rows, day[:, source]], days[rows, day[:, count:]])
    far[..., QUANTILE_COLUMNS].sort()
    return np.concatenate([near, far], axis=1)
