"""Earlier cycles, such as days, as precedents: how like the latest, and what followed."""

import numpy as np

from rnncast.data.column_statistics import (
    compute_observed_mask,
    compute_weighted_means,
    fill_nan,
    take_lagged,
)
from rnncast.data.ragged import Floats, Ints
from rnncast.networks.candidate.history import History

CYCLES = 21
OFFSETS = 5  # the first of a cycle's features
FEATURES = OFFSETS + 7
_AGES = np.arange(CYCLES, 0, -1)  # in cycles, the oldest first


def compared(history: History) -> Floats:
    """[feature, cycle, origin]. An offset is how much higher the latest cycle ended."""
    scales, origins = history.scales, len(history.noise)
    width = max(round(scales.short_period), 4)
    points = np.arange(width)[:: -(width // 96 + 1)][::-1]  # the last among them
    back = width - 1 - points
    rows = len(history.values) - 1 - back[:, None] - np.r_[_lags(history), 0]
    grid = history.values[np.maximum(rows, 0)] / history.noise  # [point, cycle, origin]
    grid[rows < 0] = np.nan

    place = np.arange(len(back))[::-1]
    lately, whole = back < max(width / 4, 2), back >= 0
    spans = np.array([place == 0, place == 1, place < 3, lately, whole], np.float32)
    apart = grid[:, -1:] - grid[:, :-1]
    apart, present = fill_nan(apart), compute_observed_mask(apart)
    offsets = compute_weighted_means(spans, apart, present)
    offsets[:2] = np.where(present[[-1, -2]] > 0, offsets[:2], offsets[-2])
    distances = [
        compute_weighted_means(spans[[each]], np.abs(apart - offsets[each]), present)[0]
        for each in (3, 4)
    ]

    # Whether the cycle that followed was like the one that is expected now: no weekend, no outlier.
    expected = history.baseline(points[:, None].repeat(origins, axis=1)) / history.noise
    missed = expected[:, None] - grid[:, 1:]
    missed, followed = fill_nan(missed), compute_observed_mask(missed)
    level = compute_weighted_means(spans[-1:], missed, followed)[0]
    shape = compute_weighted_means(spans[-1:], np.abs(missed - level), followed)[0]

    fixed = [_AGES % (scales.days or CYCLES + 1) == 0, np.log(_AGES)]
    fixed = [np.broadcast_to(each[:, None], level.shape) for each in fixed]
    return np.array([*offsets, *distances, level, shape, present.mean(axis=0), *fixed], np.float32)


def followed(history: History, steps: Ints) -> Floats:
    """[cycle, step, origin]: the value so many steps after each cycle; NaN if there is none yet."""
    return take_lagged(history.values, _lags(history)[:, None, None] - 1 - steps)


def _lags(history: History) -> Ints:
    return np.round(_AGES * history.scales.short_period).astype(int)
