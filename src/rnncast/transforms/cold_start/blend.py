"""Averages a target's augmented forecasts, and widens the quantiles by the match uncertainty."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rnncast.data.forecast import Forecast, compute_log_odds
from rnncast.data.ragged import Floats, divide_or_nan
from rnncast.transforms.cold_start.augmented_series import AugmentedSeries

# The scale of a logistic distribution with the 80% interval of a standard normal one. Its tails
# are heavier.
STD_PER_LOG_ODDS = 0.583
MIN_NOISE_OBSERVATIONS = 16  # of a target, from which the inner forecast reflects its noise
# Upper bounds on the added variance of the log, beyond which quantiles and mean are implausible.
MAX_QUANTILE_LOG_VARIANCE, MAX_MEAN_LOG_VARIANCE = 4, 1


def combine_donor_forecasts(
    augmented: AugmentedSeries,
    donor_forecasts: Forecast,
    aggregate_steps: Callable[[Floats, str], Floats],
) -> Forecast:
    """Return a row per `augmented.target_rows`, from a row per `augmented.origins`.

    `aggregate_steps` is `ColdStartWrapper.aggregate_steps`.
    """
    forecast, unit = donor_forecasts.map_arrays(augmented.average_over_donors), augmented.unit
    counts, noise_variances, scale_variances = (array[:, None] for array in augmented.uncertainty)
    assert forecast.quantiles is not None
    centre, (low, high) = forecast.mean_or_point, forecast.intervals[80]
    scales = (
        np.full_like(centre, unit)
        if unit
        else np.abs(centre) + 0.1 * aggregate_steps(np.abs(centre), "mean")
    )
    deviations = donor_forecasts.mean_or_point[augmented.origin_indices] - centre[:, None]
    deviations = np.nan_to_num(divide_or_nan(deviations, scales[:, None]))
    standard_width = 2 * STD_PER_LOG_ODDS * compute_log_odds(0.9)
    inner_variances = np.nan_to_num(divide_or_nan(high - low, scales) / standard_width) ** 2

    # The inner quantiles omit the variance between donors, the variance of the estimated scale,
    # and the excess noise of a small target over its larger donors.
    variances = np.einsum("od,ods->os", augmented.weights, deviations**2)
    sample_variances = np.maximum(noise_variances, aggregate_steps(inner_variances, "min"))
    variances += np.where(counts > 0, sample_variances / counts.clip(1), scale_variances)
    noise_variances = noise_variances * np.minimum(MIN_NOISE_OBSERVATIONS / counts.clip(1), 1)
    variances += np.maximum(noise_variances - aggregate_steps(inner_variances, "median"), 0)

    total_stds = np.sqrt(inner_variances + np.minimum(variances, MAX_QUANTILE_LOG_VARIANCE))
    added_scales = STD_PER_LOG_ODDS * (total_stds - np.sqrt(inner_variances))
    shifts = added_scales[..., None] * compute_log_odds(forecast.probabilities)
    if unit:
        return replace(forecast, quantiles=forecast.quantiles + unit * shifts)
    quantiles = forecast.quantiles * np.exp(shifts * np.sign(forecast.quantiles))
    # The scale is log-normal, so its mean exceeds its median.
    mean_factors = np.exp(np.minimum(scale_variances, MAX_MEAN_LOG_VARIANCE) / 2)
    return replace(forecast, quantiles=quantiles, mean=centre * mean_factors)
