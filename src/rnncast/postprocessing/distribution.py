"""Operations on the distribution that a forecast's quantiles define: CDF, clipping, shifting."""

from dataclasses import replace

import numpy as np

from rnncast.data.forecast import Forecast, Probabilities, compute_log_odds
from rnncast.data.ragged import Floats, Mask

INTEGRATION_POINT_COUNT = 2000  # equiprobable points for numerical integration


def get_quantiles(forecast: Forecast) -> Floats:
    assert forecast.quantiles is not None
    return forecast.quantiles


def make_probability_midpoints(count: int) -> Floats:
    """Return the midpoints of `count` equal subintervals of [0, 1]."""
    return (np.arange(count) + 0.5) / count


def compute_interpolation_weights(source: Probabilities, target: Floats) -> Floats:
    """Return [source, target] weights that interpolate quantiles linearly in log odds.

    Within the range of `source` they agree with `Forecast.interpolate_quantiles`.
    """
    source_odds, target_odds = compute_log_odds(source), compute_log_odds(target)
    return np.array([np.interp(target_odds, source_odds, row) for row in np.eye(len(source))])


def _compute_quantile_masses(forecast: Forecast) -> Floats:
    return compute_interpolation_weights(
        forecast.probabilities, make_probability_midpoints(INTEGRATION_POINT_COUNT)
    ).mean(axis=1)


def compute_expected_abs_error(forecast: Forecast, center: Floats) -> Floats:
    """Return E|Y - `center`| under `forecast`, as [series, step]."""
    return np.abs(get_quantiles(forecast) - center[..., None]) @ _compute_quantile_masses(forecast)


def evaluate_cdf(values: Floats, forecast: Forecast) -> Floats:
    """Return the probability integral transform of `values`; the midpoint where quantiles tie."""
    quantiles, grid, values = get_quantiles(forecast), forecast.probabilities, values[..., None]
    odds, gaps, offsets = compute_log_odds(grid), np.diff(quantiles), values - quantiles[..., :-1]
    fractions = np.clip(offsets / np.where(gaps > 0, gaps, 1), 0, 1)
    limits = [
        odds[0] + np.where(gaps > 0, fractions, is_above) @ np.diff(odds)
        for is_above in (offsets > 0, offsets >= 0)
    ]
    probabilities = np.mean(1 / (1 + np.exp(-np.array(limits))), axis=0)
    return np.where(np.isnan(values[..., 0]), np.nan, probabilities)


def clip_distribution(forecast: Forecast, floor: float, cap: float) -> Forecast:
    """Return `forecast` censored to [`floor`, `cap`]. Its mean requires the full quantile grid."""
    clipped = forecast.map_arrays(lambda values: values.clip(floor, cap))
    if forecast.mean is None:
        return clipped
    # The bounds usually fall between two quantiles, so integrate on a finer grid.
    quantiles = get_quantiles(forecast)
    weights = compute_interpolation_weights(forecast.probabilities, make_probability_midpoints(200))
    mean = forecast.mean.copy()
    cells = np.argwhere((quantiles[..., 0] < floor) | (quantiles[..., -1] > cap))
    for block in np.array_split(cells, len(cells) // 5000 + 1):
        indices = tuple(block.T)
        unclipped = quantiles[indices] @ weights
        bounded = unclipped.clip(floor, cap)
        # The model's mean differs from this integral; the gap scales with the unclipped mass.
        gap = (mean[indices] - unclipped.mean(axis=1)) * np.mean(bounded == unclipped, axis=1)
        mean[indices] = bounded.mean(axis=1) + gap
    return replace(clipped, mean=mean.clip(floor, cap))


def recenter_forecast(
    forecast: Forecast, old_center: Floats, new_center: Floats, is_nonnegative: Mask
) -> Forecast:
    """Move `forecast` to `new_center`: by scaling in `is_nonnegative` rows, else by shifting."""
    is_scaled = is_nonnegative[:, None] & (old_center > 0)
    factor = np.where(is_scaled, new_center / np.where(is_scaled, old_center, 1), 1)[..., None]
    shift = np.where(is_scaled, 0, new_center - old_center)[..., None]
    return forecast.map_arrays(lambda values: values * factor + shift)
