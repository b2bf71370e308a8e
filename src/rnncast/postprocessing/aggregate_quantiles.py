"""Predictive distributions of totals, from their series' quantiles and error correlations."""

from dataclasses import replace
from typing import Any

import numpy as np

from rnncast.data import metrics
from rnncast.data.forecast import Forecast, compute_log_odds
from rnncast.data.ragged import Floats, divide_or_nan
from rnncast.postprocessing.backtest_residuals import BacktestResiduals
from rnncast.postprocessing.distribution import compute_expected_abs_error, get_quantiles
from rnncast.postprocessing.hierarchy import Hierarchy, apply_summing_matrix

DEFAULT_CORRELATION = 0.1  # used where there are no backtest residuals
GROUPING_PRIOR_WEIGHT = 4  # sample size that the grouping's mean correlation counts as


def aggregate_forecast(
    forecast: Forecast, hierarchy: Hierarchy, matrix: Any, residuals: BacktestResiduals
) -> Forecast:
    """Return the [total, step] forecast of the sums that `matrix` [total, series] defines.

    Points and means are additive. Quantiles are only additive for comonotonic errors, so their sums
    are narrowed according to the error correlation estimated from `residuals`.
    """
    summed = replace(forecast, notes=()).map_arrays(
        lambda values: apply_summing_matrix(matrix, values)
    )
    abs_errors = compute_expected_abs_error(
        forecast, forecast.mean_or_point if residuals.uses_mean else forecast.point
    )
    correlation = residuals.interpolate_to_steps(
        _estimate_error_correlations(hierarchy, matrix, residuals), abs_errors.shape[1]
    )
    comonotonic_error, independent_error = matrix @ abs_errors, np.sqrt(matrix @ abs_errors**2)
    width_ratio = np.sqrt(
        correlation
        + (1 - correlation)
        * np.nan_to_num(divide_or_nan(independent_error, comonotonic_error)) ** 2
    )
    center = (summed.mean_or_point if residuals.uses_mean else summed.point)[..., None]

    # The series' skew diminishes as their errors cancel: blend with a logistic of equal width.
    quantiles, width_ratio = get_quantiles(summed), width_ratio[..., None]
    symmetric_offsets = (
        comonotonic_error[..., None] * compute_log_odds(forecast.probabilities) / np.log(4)
    )
    total_quantiles = center + width_ratio * (
        width_ratio * (quantiles - center) + (1 - width_ratio) * symmetric_offsets
    )
    summed = replace(
        summed, quantiles=total_quantiles.clip(quantiles[..., :1], quantiles[..., -1:])
    )
    if not residuals.uses_mean:
        return summed
    return replace(summed, point=get_quantiles(summed.interpolate_quantiles((0.5,)))[..., 0])


def _estimate_error_correlations(
    hierarchy: Hierarchy, matrix: Any, residuals: BacktestResiduals
) -> Floats:
    """Return [total, horizon bucket] equicorrelations that match the totals' absolute errors."""
    errors, matrix = np.nan_to_num(residuals.errors), matrix[:, residuals.series]
    # Normalize per date, or one volatile date, such as a first Christmas, would dominate.
    date_scales = np.abs(errors).sum(axis=0)
    errors = np.nan_to_num(
        divide_or_nan(errors, date_scales + 0.2 * metrics.nanmean(date_scales.ravel()))
    )
    series_errors, total_errors = (
        np.abs(values).sum(axis=1) @ residuals.bucket_weights
        for values in (errors, apply_summing_matrix(matrix, errors))
    )
    comonotonic_variance = (matrix @ series_errors) ** 2
    independent_variance = matrix @ series_errors**2
    correlations = divide_or_nan(
        total_errors**2 - independent_variance,
        np.where(
            comonotonic_variance > (1 + 1e-9) * independent_variance,
            comonotonic_variance - independent_variance,
            0,
        ),
    )
    correlations = correlations.clip(-1, 1)
    weight = residuals.effective_sample_sizes / (
        residuals.effective_sample_sizes + GROUPING_PRIOR_WEIGHT
    )
    for grouping in map(hierarchy.get_grouping_slice, hierarchy.groupings_finest_first):
        grouping_mean = np.nan_to_num(
            metrics.nanmean(correlations[grouping], 0), nan=DEFAULT_CORRELATION
        ).clip(0)
        correlations[grouping] = grouping_mean + weight * np.nan_to_num(
            correlations[grouping] - grouping_mean
        )
    return correlations.clip(0, 1)
