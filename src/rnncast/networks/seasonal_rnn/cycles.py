"""Detects a cycle that nobody declared, by the normalized difference function of YIN.

De Cheveigné and Kawahara (2002) made it to estimate the pitch of a sound.
"""

import numpy as np
import scipy.fft

from rnncast.data.ragged import Floats, Ints

MAX_PERIOD = 400
MIN_CYCLE_COUNT, MIN_OBSERVATION_COUNT = 3.5, 36
# Upper bounds on the mean squared difference at a period: over its mean at all shorter lags, and
# over its value at the declared periods.
MAX_NORMALIZED_DIFFERENCE, MAX_RELATIVE_DIFFERENCE = 0.42, 0.55


def detect_periods(windows: Floats, short_period: int, long_period: int) -> Ints:
    """Return the short and the long period [window, 2] of `windows` [window, time].

    They are the declared ones, unless another lag repeats the window much better.
    """
    periods = np.tile([short_period, long_period], (len(windows), 1))
    max_period = min(MAX_PERIOD, int(windows.shape[1] / MIN_CYCLE_COUNT))
    if windows.shape[1] < MIN_OBSERVATION_COUNT:
        return periods
    counts = np.sum(~np.isnan(windows), axis=1, keepdims=True)
    differences = _compute_mean_squared_differences(windows, 2 * max_period + 1)
    lags = np.arange(2, max_period + 1)
    shorter_means = np.nancumsum(differences[:, 1:max_period], axis=1) / (lags - 1)
    # A cycle repeats at twice its period too, which two stray spikes do not.
    at_lags = (differences[:, lags] + differences[:, 2 * lags]) / 2
    is_cycle = at_lags < MAX_NORMALIZED_DIFFERENCE * shorter_means
    is_cycle &= (MIN_CYCLE_COUNT * lags <= counts) & (counts >= MIN_OBSERVATION_COUNT)
    for period in {short_period, long_period} - {1}:
        if period < differences.shape[1]:
            is_cycle &= ~(at_lags >= MAX_RELATIVE_DIFFERENCE * differences[:, [period]])
        is_cycle &= period % lags != 0
    rows = np.flatnonzero(is_cycle.any(axis=1))
    scores = np.where(is_cycle[rows], at_lags[rows], np.inf)
    # The first dip that is about as deep as the deepest, which may be at a multiple of the period.
    depth = scores.min(axis=1, keepdims=True)
    is_deep = scores <= 1.3 * depth + 0.02 * shorter_means[rows]
    is_dip = scores <= np.pad(scores[:, 1:], ((0, 0), (0, 1)), constant_values=np.inf)
    detected = lags[np.argmax(is_deep & is_dip, axis=1)]
    is_multiple = (detected % short_period == 0) & (short_period > 1)
    periods[rows] = np.column_stack([np.where(is_multiple, short_period, detected), detected])
    return periods


def _compute_mean_squared_differences(windows: Floats, lag_count: int) -> Floats:
    """Return [window, lag] from lag 0, of signed square roots, so that no spike dominates."""
    mask = ~np.isnan(windows)
    values = np.where(mask, windows, 0)
    values = (values - values.sum(axis=1, keepdims=True) / mask.sum(axis=1, keepdims=True)) * mask
    values /= np.abs(values).max(axis=1, keepdims=True) + 1e-300
    values = (np.sign(values) * np.sqrt(np.abs(values))).astype(np.float32)
    size = scipy.fft.next_fast_len(windows.shape[1] + lag_count, real=True)
    linear, squared, present = scipy.fft.rfft([values, values**2, mask.astype(np.float32)], size)
    spectra = [2 * ((squared * present.conj()).real - np.abs(linear) ** 2), np.abs(present) ** 2]
    totals, pair_counts = scipy.fft.irfft(spectra, size)[..., :lag_count]
    return np.where(
        pair_counts > 7.5, np.maximum(totals, 0) / np.maximum(pair_counts, 1) + 1e-5, np.nan
    )
