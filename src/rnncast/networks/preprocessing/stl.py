"""Periodic STL, as R's `stl(s.window = "periodic")` gives it, for all series at once.

With a periodic window and no robustness, the subseries smoother is the mean of each phase and the
low-pass filter is their average. That leaves only the trend's loess to compute.
"""

import math

import numpy as np

from rnncast.data.ragged import Floats, Ints, Ragged

INNER_ITERATIONS = 2
MAX_REMAINDER_RATIO = 0.5  # a ratio of mean squared remainders


def decompose_stl(
    values: Floats, ragged: Ragged, fit_lengths: Ints, period: int
) -> tuple[Floats, Floats]:
    """Return the seasonal and trend components [point], fitted on the first `fit_lengths` points.

    Later points repeat the cycle, and have the trend of a fit that ends at them. A series shorter
    than two periods has a zero seasonal component and equals its trend.
    """
    seasonal, trend = np.zeros_like(values), values.copy()
    is_eligible = (fit_lengths >= 2 * period) & (period > 1)
    if not is_eligible.any():
        return seasonal, trend
    is_decomposed = ragged.repeat_per_series(is_eligible)
    is_fitted = is_decomposed & (ragged.step_indices < ragged.repeat_per_series(fit_lengths))
    phase_ids = (
        ragged.repeat_per_series(np.cumsum(is_eligible) - 1) * period + ragged.step_indices % period
    )
    weights = _compute_loess_weights(math.ceil(1.5 * period + 0.01) | 1)

    history = values[is_fitted]
    fitted_phase_ids = phase_ids[is_fitted]
    layout = Ragged(fit_lengths[is_eligible])

    def run_inner_loop(smooth: Floats) -> tuple[Floats, Floats, Floats]:
        for _ in range(INNER_ITERATIONS):
            means = np.bincount(fitted_phase_ids, history - smooth) / np.bincount(fitted_phase_ids)
            cycles = means - np.repeat(means.reshape(-1, period).mean(axis=1), period)
            smooth = _smooth_loess(history - cycles[fitted_phase_ids], layout, weights)
        return cycles, smooth, layout.mean((history - cycles[fitted_phase_ids] - smooth) ** 2)

    # R starts from a zero trend, which leaks a steep, noiseless trend into the seasonal as a
    # sawtooth. Starting from the mean slope avoids that; other series keep R's result.
    cycles, smooth, remainder = run_inner_loop(np.zeros(len(history)))
    slope = layout.mean(history - layout.lag(history, period)) / period
    sloped_cycles, sloped_smooth, sloped_remainder = run_inner_loop(
        layout.repeat_per_series(slope) * layout.step_indices
    )
    prefers_sloped = sloped_remainder < MAX_REMAINDER_RATIO * remainder
    cycles = np.where(np.repeat(prefers_sloped, period), sloped_cycles, cycles)
    smooth = np.where(layout.repeat_per_series(prefers_sloped), sloped_smooth, smooth)
    seasonal[is_decomposed] = cycles[phase_ids[is_decomposed]]
    trend[is_decomposed] = np.convolve(values - seasonal, weights[-1, ::-1])[: len(values)][
        is_decomposed
    ]
    trend[is_fitted] = smooth
    return seasonal, trend


def _compute_loess_weights(span: int) -> Floats:
    """Return [span, span]: row i gives the tricube-weighted local linear fit at neighbour i."""
    distance = np.arange(span) - np.arange(span)[:, None]
    tricube = (1 - (np.abs(distance) / np.abs(distance).max(axis=1, keepdims=True)) ** 3) ** 3
    tricube /= tricube.sum(axis=1, keepdims=True)
    centre = np.sum(tricube * distance, axis=1, keepdims=True)
    variance = np.sum(tricube * (distance - centre) ** 2, axis=1, keepdims=True)
    return tricube * (1 - centre * (distance - centre) / variance)


def _smooth_loess(values: Floats, ragged: Ragged, weights: Floats) -> Floats:
    span, half = len(weights), len(weights) // 2
    smooth = np.convolve(values, weights[half], "same")
    start = ragged.offsets[:, None] + np.arange(span)
    end = start + ragged.lengths[:, None] - span
    smooth[start[:, :half]] = values[start] @ weights[:half].T
    smooth[end[:, -half:]] = values[end] @ weights[-half:].T
    # R evaluates the loess only at every `t.jump`-th point and interpolates linearly.
    is_last = ragged.step_indices == ragged.repeat_per_series(ragged.lengths) - 1
    knots = np.flatnonzero((ragged.step_indices % math.ceil(span / 10) == 0) | is_last)
    return np.interp(np.arange(len(values)), knots, smooth[knots])
