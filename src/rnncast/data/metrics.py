"""Accuracy metrics. All reduce the last axis, skip missing actuals, and are NaN if undefined."""

import numpy as np

from rnncast.data.ragged import Floats, Ragged, divide_or_nan


def nanmean(values: Floats, axis: int = -1) -> Floats:
    """Return `np.nanmean(values, axis)` without its warning on all-NaN slices."""
    return divide_or_nan(np.nansum(values, axis), np.sum(~np.isnan(values), axis))


def compute_smape(forecast: Floats, actual: Floats) -> Floats:
    """Return the symmetric mean absolute percentage error in [0, 200], with 0 / 0 = 0."""
    denominator = np.abs(forecast) + np.abs(actual)
    return nanmean(200 * np.abs(forecast - actual) / np.where(denominator == 0, 1, denominator))


def compute_smape_near_zero(forecast: Floats, actual: Floats) -> Floats:
    """Return the global RNN paper's modified sMAPE, whose denominator is at least 0.6."""
    denominator = np.maximum(np.abs(forecast) + np.abs(actual) + 0.1, 0.6)
    return nanmean(200 * np.abs(forecast - actual) / denominator)


def compute_mae(forecast: Floats, actual: Floats) -> Floats:
    return nanmean(np.abs(forecast - actual))


def compute_rmse(forecast: Floats, actual: Floats) -> Floats:
    return np.sqrt(nanmean((forecast - actual) ** 2))


def compute_wape(forecast: Floats, actual: Floats) -> Floats:
    """Return the weighted absolute percentage error: 100 * MAE / mean(|actual|)."""
    return 100 * divide_or_nan(compute_mae(forecast, actual), nanmean(np.abs(actual)))


def compute_bias(forecast: Floats, actual: Floats) -> Floats:
    """Return the mean error, which is positive when `forecast` is too high."""
    return nanmean(forecast - actual)


def compute_mase_scale(history: Floats, ragged: Ragged, season: int) -> Floats:
    """Return MASE's denominator per series: the in-sample MAE of the seasonal naive forecast."""
    return ragged.mean(np.abs(history - ragged.lag(history, season)))


def compute_mase(forecast: Floats, actual: Floats, scale: Floats) -> Floats:
    return divide_or_nan(compute_mae(forecast, actual), scale)


def compute_coverage(low: Floats, high: Floats, actual: Floats) -> Floats:
    """Return the percentage of `actual` within [`low`, `high`]."""
    return nanmean(np.where(np.isnan(actual), np.nan, 100.0 * ((low <= actual) & (actual <= high))))


def compute_pinball_loss(quantile: Floats, actual: Floats, probability: float) -> Floats:
    """Return twice the pinball loss, which equals the MAE at `probability` 0.5."""
    error = actual - quantile
    return nanmean(2 * np.maximum(probability * error, (probability - 1) * error))
