"""Forecast reconciliation: shrink bottom-level forecasts toward direct forecasts of totals.

An aggregate reveals a common trend that the noise of its individual series hides.
"""

from dataclasses import replace

import numpy as np

from rnncast.data.forecast import Forecast
from rnncast.data.notes import Note
from rnncast.data.panel import Panel
from rnncast.data.ragged import Floats, Ints, divide_or_nan
from rnncast.postprocessing.backtest_residuals import BacktestResiduals, has_dynamic_covariates
from rnncast.postprocessing.distribution import compute_expected_abs_error, recenter_forecast
from rnncast.postprocessing.hierarchy import Hierarchy, allocate_discrepancies, apply_summing_matrix
from rnncast.transforms.bounds import apply_floors, compute_floor

SHRINKAGE_PRIOR_STD = 1.5  # of the zero-mean prior on the fraction of a discrepancy to remove


def reconcile_forecasts(
    panel: Panel, hierarchy: Hierarchy, residuals: BacktestResiduals, forecast: Forecast
) -> Forecast:
    """Return `forecast` moved toward its totals' forecasts, as far as `residuals` support it."""
    end, typical_length = (
        panel.ends.max(),
        np.quantile(panel.ends - panel.first_observed_positions, 0.75),
    )
    # Exclude series that start late or end early: they are level shifts in their totals.
    stable_series = np.flatnonzero(
        (panel.ends == end) & (end - panel.first_observed_positions >= 0.75 * typical_length)
    )
    has_residuals = np.isin(residuals.series, stable_series)
    # Direct forecasts of totals cannot use the covariates of their series.
    if has_dynamic_covariates(panel) or has_residuals.sum() < 2:
        return forecast
    subhierarchy, total_history = _build_subhierarchy(panel, hierarchy, stable_series)
    if has_residuals.sum() < len(stable_series):
        backtested = _build_subhierarchy(panel, hierarchy, residuals.series[has_residuals])
    else:
        backtested = subhierarchy, total_history
    shrinkage_factors = _estimate_grouping_shrinkage(
        *backtested, subhierarchy.groupings_finest_first, residuals, residuals.errors[has_residuals]
    )
    if not any(shrinkage_factors.values()):
        return forecast

    old_center = forecast.mean_or_point if residuals.uses_mean else forecast.point
    center, abs_errors = (
        old_center[stable_series],
        compute_expected_abs_error(forecast, old_center)[stable_series],
    )
    total_forecasts = residuals.forecast_from_end(total_history, center.shape[1])
    for grouping, factor in shrinkage_factors.items():
        rows = subhierarchy.get_grouping_slice(grouping)
        matrix = subhierarchy.summing_matrix[rows]
        center = center + factor * allocate_discrepancies(
            matrix, total_forecasts[rows] - matrix @ center, abs_errors
        )
    floors, new_center = compute_floor(panel, panel.ragged.min(panel.values)), old_center.copy()
    new_center[stable_series] = apply_floors(center, floors[stable_series])
    return recenter_forecast(forecast, old_center, new_center, floors == 0).with_notes(
        _build_reconciliation_notes(old_center, new_center)
    )


def _build_subhierarchy(
    panel: Panel, hierarchy: Hierarchy, series: Ints
) -> tuple[Hierarchy, Panel]:
    """Return the hierarchy of `series`, and its totals' history since all of them started."""
    hierarchy, subset = (
        hierarchy.select_series(series)[0],
        replace(panel.take(series), ignored_values=None),
    )
    total_history = hierarchy.aggregate_history(subset)
    is_incomplete = total_history.ragged.get_prefix_mask(
        subset.first_observed_positions.max() - total_history.starts
    )
    return hierarchy, replace(
        total_history, values=np.where(is_incomplete, np.nan, total_history.values)
    )


def _estimate_grouping_shrinkage(
    hierarchy: Hierarchy,
    total_history: Panel,
    groupings: list[int],
    residuals: BacktestResiduals,
    errors: Floats,
) -> dict[int, float]:
    """Return a shrinkage factor per grouping, fitted sequentially to the remaining `errors`."""
    errors, direct_errors, shrinkage_factors = (
        np.nan_to_num(errors),
        residuals.compute_errors(total_history),
        {},
    )
    error_scales = np.abs(errors).sum(axis=1, keepdims=True)
    for grouping in groupings:
        rows = hierarchy.get_grouping_slice(grouping)
        matrix = hierarchy.summing_matrix[rows]
        bottom_up_errors = apply_summing_matrix(matrix, errors)
        discrepancies = np.nan_to_num(bottom_up_errors - direct_errors[rows])
        shrinkage_factors[grouping] = _estimate_shrinkage_factor(
            bottom_up_errors,
            discrepancies,
            residuals.effective_sample_sizes.mean() * np.sqrt(len(bottom_up_errors)),
        )
        errors = errors - shrinkage_factors[grouping] * allocate_discrepancies(
            matrix, discrepancies, error_scales
        )
    return shrinkage_factors


def _estimate_shrinkage_factor(errors: Floats, discrepancies: Floats, sample_size: float) -> float:
    """Return the ridge regression slope of `errors` on `discrepancies`, clipped to [0, 1]."""
    scale = np.sqrt(np.mean(errors**2, axis=(1, 2), keepdims=True))
    errors, discrepancies = (
        np.nan_to_num(divide_or_nan(values, scale)) for values in (errors, discrepancies)
    )
    covariance, variance = np.mean(errors * discrepancies), np.mean(discrepancies**2)
    if not covariance > 0:
        return 0.0
    noise_variance = (np.mean(errors**2) - covariance**2 / variance) / sample_size
    return float(min(covariance / (variance + noise_variance / SHRINKAGE_PRIOR_STD**2), 1))


def _build_reconciliation_notes(old_center: Floats, new_center: Floats) -> list[Note]:
    relative_change = np.nan_to_num(
        divide_or_nan(np.abs(new_center - old_center).sum(), np.abs(old_center).sum())
    )
    text = (
        f"The series' forecasts moved by {relative_change:.1%} toward those of their totals, "
        "which did better from earlier dates."
    )
    return [Note(text)] if relative_change >= 0.0005 else []
